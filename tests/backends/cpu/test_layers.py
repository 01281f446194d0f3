"""The kernels for the layers of networks: with constant weights, on guarded buffers, against PyTorch."""

import re
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml.core.layout import packed_strides
from tests.support.guarded import run
from tests.support.processors import PROCESSORS, use_processor

TOLERANCES = {np.float32: 1e-6, np.float64: 1e-14, np.float16: 2.0**-10, ml_dtypes.bfloat16: 2.0**-7}


class Layer(NamedTuple):
    kernel: str
    channels: int
    outputs: int
    sizes: tuple
    taps: tuple
    padding: tuple = (0, 0)  # before and after, on every axis
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    batch: int = 1
    mode: str = "cross_correlation"
    is_planar: bool = False  # the input is NCHW

    def operands(self, rng, dtype):
        shapes = {
            "InputTensor": (self.batch, self.channels, *self.sizes),
            "FilterTensor": (self.outputs, self.channels // self.groups, *self.taps),
            "BiasTensor": (1, self.outputs, *[1] * len(self.sizes)),
        }
        return {name: rng.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}

    def sums(self, inputs):
        x, weights, bias = (torch.from_numpy(array.astype(np.float64)) for array in inputs.values())
        weights = weights.flip([*range(2, weights.ndim)]) if self.mode == "convolution" else weights
        convolve, padded = getattr(F, f"conv{len(self.sizes)}d"), F.pad(x, self.padding * len(self.sizes))
        return convolve(padded, weights, bias.ravel(), self.stride, 0, self.dilation, self.groups).numpy()

    def describe(self, inputs, output_sizes, activation=None, output_is_last=True):
        dtype, rank = inputs["InputTensor"].dtype, len(self.sizes)
        tensors = {name: dml.TensorDesc(dtype, array.shape) for name, array in inputs.items()}
        if not self.is_planar:
            tensors["InputTensor"] = channels_last(dtype, inputs["InputTensor"].shape)
        return dml.ops.Convolution(
            **tensors,
            OutputTensor=(channels_last if output_is_last else dml.TensorDesc)(dtype, output_sizes),
            Mode=self.mode,
            Direction="forward",
            Strides=[self.stride] * rank,
            Dilations=[self.dilation] * rank,
            StartPadding=[self.padding[0]] * rank,
            EndPadding=[self.padding[1]] * rank,
            OutputPadding=[0] * rank,
            GroupCount=self.groups,
            FusedActivation=activation,
        )


def channels_last(dtype, sizes):
    return dml.TensorDesc(dtype, sizes, packed_strides(sizes, (0, *range(2, len(sizes)), 1)))


LAYERS = {
    "pointwise": Layer("SpecializedMatmul", 24, 67, (9, 7), (1, 1), batch=2),
    "deep pointwise": Layer("SpecializedMatmul", 1100, 200, (5, 5), (1, 1)),
    "one pixel": Layer("SpecializedMatmul", 300, 1111, (1, 1), (1, 1)),
    "two pixels": Layer("SpecializedMatmul", 100, 3001, (1, 2), (1, 1)),
    "stem": Layer("SpecializedMatmul", 3, 32, (21, 18), (7, 7), (3, 3), stride=2),
    "strided": Layer("SpecializedMatmul", 40, 24, (9, 10), (3, 3), (1, 0), stride=2),
    "grouped": Layer("SpecializedMatmul", 64, 80, (6, 7), (2, 3), (1, 1), dilation=2, groups=2),
    "narrow groups": Layer("SpecializedMatmul", 96, 48, (6, 7), (3, 3), (1, 1), groups=6, batch=2),
    "depthwise": Layer("DepthwiseConvolution", 37, 37, (11, 19), (3, 3), (1, 1), groups=37, batch=2),
    "strided depthwise": Layer("DepthwiseConvolution", 32, 32, (12, 23), (5, 5), (1, 2), stride=2, groups=32),
    "flipped depthwise": Layer(
        "DepthwiseConvolution", 16, 16, (40,), (4,), (7, 0), dilation=3, groups=16, mode="convolution"
    ),
    "deep depthwise": Layer("DepthwiseConvolution", 9, 9, (3, 4, 2), (2, 3, 3), (2, 2), groups=9),
    "pairs": Layer("DepthwiseConvolution", 26, 26, (7, 9), (3, 3), (1, 1), groups=13),
    "planes": Layer("PlanarDepthwise", 7, 7, (37, 131), (3, 3), (1, 1), groups=7, batch=2, is_planar=True),
    "strided planes": Layer("PlanarDepthwise", 3, 6, (22, 69), (5, 4), (3, 1), stride=2, groups=3, is_planar=True),
    "flipped planes": Layer(
        "PlanarDepthwise", 5, 5, (6, 3), (2, 3), (0, 7), dilation=2, groups=5, mode="convolution", is_planar=True
    ),
    "to an image": Layer("DirectConvolution", 40, 2, (9, 37), (3, 3), (1, 1), batch=2),
    "to a signal": Layer("DirectConvolution", 10, 4, (301,), (9,), (0, 5), dilation=2, groups=2, mode="convolution"),
    "winograd": Layer("Winograd", 32, 64, (14, 14), (3, 3), (1, 1)),
    "ragged winograd": Layer("Winograd", 19, 37, (9, 12), (3, 3), (3, 0), batch=2, mode="convolution"),
    "deep winograd": Layer("Winograd", 300, 100, (13, 11), (3, 3), (1, 1)),
    "grouped winograd": Layer("Winograd", 57, 69, (9, 12), (3, 3), (1, 1), groups=3, batch=2),
}
ONE_OF_EACH = ["deep pointwise", "depthwise", "planes", "to an image", "ragged winograd", "grouped winograd"]
CONSTANTS = ("FilterTensor", "BiasTensor")


def check(device, rng, layer, dtype, activation=None, function=lambda sums: sums, **layout):
    sums = layer.sums(inputs := layer.operands(rng, dtype))
    desc = layer.describe(inputs, sums.shape, activation, **layout)
    actual = run(device, desc, inputs, rng, constants=CONSTANTS)["OutputTensor"].astype(np.float64)
    np.testing.assert_allclose(actual, function(sums), rtol=0, atol=TOLERANCES[dtype] * np.abs(sums).max())
    return device.compile(desc, constants={name: inputs[name] for name in CONSTANTS}).explain()


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", LAYERS)
def test_layers(rng, monkeypatch, processor, name):
    activation, function = dml.ops.ActivationRelu(), lambda sums: np.maximum(sums, 0)
    explanation = check(use_processor(processor, monkeypatch), rng, LAYERS[name], np.float32, activation, function)
    assert LAYERS[name].kernel in explanation


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_other_types(rng, name, dtype):
    check(dml.Device("cpu"), rng, LAYERS[name], dtype)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_long_epilogue_and_an_output_in_planes(rng, name):
    activation, function = dml.ops.ActivationSoftplus(Steepness=1), lambda sums: np.logaddexp(sums, 0)
    for output_is_last in True, False:
        check(dml.Device("cpu"), rng, LAYERS[name], np.float32, activation, function, output_is_last=output_is_last)


@pytest.mark.parametrize("name", [*ONE_OF_EACH, "deep winograd", "one pixel"])
def test_the_thread_count_changes_no_bit(rng, name):
    layer = LAYERS[name]._replace(batch=3)
    desc = layer.describe(inputs := layer.operands(rng, np.float32), layer.sums(inputs).shape)
    one, *others = (run(dml.Device("cpu", threads=n), desc, inputs, constants=CONSTANTS) for n in (1, 2, 7))
    for other in others:
        np.testing.assert_array_equal(other["OutputTensor"], one["OutputTensor"])


@pytest.mark.parametrize(("threads", "least_tasks"), [(16, 16), (64, 32)])
def test_a_small_picture_is_cut_finer_for_many_threads(rng, threads, least_tasks):
    layer = Layer("Winograd", 128, 256, (14, 14), (3, 3), (1, 1))
    explanation = check(dml.Device("cpu", threads=threads), rng, layer, np.float32)
    assert int(re.search(r"Winograd \((\d+) tasks", explanation)[1]) >= least_tasks


@pytest.mark.parametrize("name", ["winograd", "ragged winograd", "grouped winograd", "depthwise", "pairs", "planes"])
@pytest.mark.parametrize("value", [np.inf, np.nan, 3e38])
def test_an_extreme_value_reaches_only_its_own_windows(rng, name, value):
    """Winograd's sums of pixels overflow where the products of small weights do not."""
    layer = LAYERS[name]
    inputs = layer.operands(rng, np.float32)
    inputs["FilterTensor"] = np.abs(inputs["FilterTensor"]) / 64
    inputs["InputTensor"][0, 5, 3:5, 4:6] = value
    sums = layer.sums(inputs)
    actual = run(dml.Device("cpu"), layer.describe(inputs, sums.shape), inputs, constants=CONSTANTS)["OutputTensor"]
    np.testing.assert_allclose(actual, sums, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize(("name", "dtype", "zero"), [("depthwise", np.uint8, 250), ("pairs", np.int8, -128)])
def test_depthwise_bytes_are_exact(rng, monkeypatch, processor, name, dtype, zero):
    layer = LAYERS[name]
    x, weights, bias = (rng.integers(256, size=a.shape).astype(dtype) for a in layer.operands(rng, np.float32).values())
    weight_zeros = bias.reshape(-1, 1, 1, 1)
    expected = layer.sums({"x": x.astype(int) - zero, "weights": weights.astype(int) - weight_zeros, "bias": 0 * bias})
    inputs = {
        "InputTensor": x,
        "InputZeroPointTensor": np.full((1, 1, 1, 1), zero, dtype),
        "FilterTensor": weights,
        "FilterZeroPointTensor": bias,
    }
    tensors = {name: dml.TensorDesc(dtype, array.shape) for name, array in inputs.items()}
    desc = dml.ops.ConvolutionInteger(
        **tensors | {"InputTensor": channels_last(dtype, x.shape)},
        OutputTensor=channels_last(np.int32, expected.shape),
        Strides=[1, 1],
        Dilations=[1, 1],
        StartPadding=[1, 1],
        EndPadding=[1, 1],
        GroupCount=layer.groups,
    )
    device = use_processor(processor, monkeypatch)
    np.testing.assert_array_equal(run(device, desc, inputs, rng)["OutputTensor"], expected)
    assert "DepthwiseConvolution" in device.compile(desc).explain()
