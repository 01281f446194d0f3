"""Pooled sizes that were rounded up, as ONNX Runtime passes ceil_mode: with EndPadding unchanged."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import anydml as dml
from anydml import TensorDesc, ops
from anydml.ops.pooling import window_access
from tests.support import guarded
from tests.support.accuracy import assert_close, wide
from tests.support.examples import noise, refused
from tests.support.onnx_runtime import run_node
from tests.support.oracles import Draw, check, oracles
from tests.support.oracles.windows import Geometry, fields_of

# The image's height and width, the window, the stride and the padding.
GEOMETRIES = [
    ((8, 8), 3, 2, 0),
    ((9, 11), 4, 3, 1),
    ((5, 6), 2, 3, 1),  # PyTorch drops a last window that starts in the padding, here on one axis alone.
    ((2, 6), 3, 2, 0),  # The window is higher than the image.
]


def described(kind, window, stride, padding, dilation=1, **fields):
    fields = {name: TensorDesc(v.dtype, v.shape) if isinstance(v, np.ndarray) else v for name, v in fields.items()}
    return fields_of(kind, **Geometry.even((1,) * 4, window, stride, padding, dilation).fields, **fields)


def narrow(tensor):
    return tensor.detach().float().numpy()


@pytest.mark.parametrize(("image", "window", "stride", "padding"), GEOMETRIES)
@pytest.mark.parametrize("max_table", [window_access.MAX_TABLE, 0])
@pytest.mark.parametrize("includes", [True, False])
def test_averages_and_their_gradient(device, monkeypatch, image, window, stride, padding, max_table, includes):
    monkeypatch.setattr(window_access, "MAX_TABLE", max_table)
    x, geometry = noise(1, 2, *image), (window, stride, padding)
    leaf = wide(x).requires_grad_()
    y = functional.avg_pool2d(leaf, *geometry, ceil_mode=True, count_include_pad=includes)
    desc = described(ops.AveragePooling, *geometry, InputTensor=x, OutputTensor=narrow(y), IncludePadding=includes)
    assert_close(guarded.run(device, desc, {"InputTensor": x})["OutputTensor"], y.detach(), 1e-6)
    dy = noise(*y.shape)
    tensors = {"InputGradientTensor": dy, "OutputGradientTensor": x}
    desc = described(ops.AveragePoolingGrad, *geometry, **tensors, IncludePadding=includes)
    dx = guarded.run(device, desc, {"InputGradientTensor": dy})["OutputGradientTensor"]
    assert_close(dx, torch.autograd.grad(y, leaf, wide(dy))[0], 1e-6)


@pytest.mark.parametrize(("image", "window", "stride", "padding"), GEOMETRIES)
def test_maxima_their_indices_and_their_gradient(device, image, window, stride, padding):
    x, geometry = -abs(noise(1, 1, *image)), (window, stride, padding)
    leaf = wide(x).requires_grad_()
    y, indices = functional.max_pool2d(leaf, *geometry, ceil_mode=True, return_indices=True)
    tensors = {"InputTensor": x, "OutputTensor": narrow(y), "OutputIndicesTensor": indices.numpy().astype(np.uint32)}
    for kind in ops.MaxPooling, ops.MaxPooling1:
        for name, result in guarded.run(device, described(kind, *geometry, **tensors), {"InputTensor": x}).items():
            np.testing.assert_array_equal(result, tensors[name])
    inputs = {"InputTensor": x, "InputGradientTensor": noise(*y.shape)}
    desc = described(ops.MaxPoolingGrad, *geometry, **inputs, OutputGradientTensor=x)
    expected = torch.autograd.grad(y, leaf, wide(inputs["InputGradientTensor"]))[0]
    assert_close(guarded.run(device, desc, inputs)["OutputGradientTensor"], expected, 1e-6)


@pytest.mark.parametrize(
    ("kind", "node", "attributes"),
    [
        (ops.AveragePooling1, "AveragePool", {"count_include_pad": 1}),
        (ops.AveragePooling1, "AveragePool", {"count_include_pad": 0}),
        (ops.LpPooling1, "LpPool", {"p": 2}),
        (ops.MaxPooling2, "MaxPool", {}),
    ],
)
def test_dilated_windows_against_onnx_runtime(device, kind, node, attributes):
    x = noise(1, 2, 10, 11)
    window = {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1] * 4, "dilations": [2, 2]}
    (y,) = run_node(node, [x], **window, **attributes, ceil_mode=1)
    fields = {"IncludePadding": bool(attributes.get("count_include_pad")), "P": 2, "OutputIndicesTensor": None}
    desc = described(kind, 3, 3, 1, 2, InputTensor=x, OutputTensor=y, **fields)
    assert_close(guarded.run(device, desc, {"InputTensor": x})["OutputTensor"], y, 1e-6)


@pytest.mark.parametrize(
    "kind",
    [ops.AveragePooling1, ops.AveragePoolingGrad, ops.MaxPooling2, ops.LpPooling, ops.QuantizedLinearAveragePooling],
)
def test_a_last_window_that_starts_beyond_the_padding(device, rng, kind):
    """ONNX Runtime's DirectML provider keeps such a window."""
    geometry = Geometry((1, 3, 5, 8), [1, 3], [3, 2], [1, 1], [0, 1], [0, 1], rounds_up=True)
    assert geometry.pooled == (1, 3, 3, 5)
    check(device, oracles()[kind](Draw(rng), kind, geometry), rng)


@pytest.mark.parametrize("pooled", [(5, 4), (4, 2), (4,)])
def test_other_sizes_are_refused(pooled):
    desc = described(ops.MaxPooling, 3, 2, 0, InputTensor=noise(1, 1, 8, 8), OutputTensor=noise(1, 1, *pooled))
    with refused("OutputTensor"):
        dml.Device("reference").compile(desc)


def test_the_functions_round_down():
    assert dml.max_pooling(noise(1, 1, 8, 8), window_size=3, strides=2).shape == (1, 1, 3, 3)
    with refused("WindowSize"):
        dml.max_pooling(noise(1, 1, 2, 2), window_size=3, strides=2)
