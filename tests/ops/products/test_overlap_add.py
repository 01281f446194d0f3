"""Backward convolutions with long strides or few frames, against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml import TensorDesc, ops
from tests.support.applying import applied
from tests.support.layouts import lay_out, pick
from tests.support.oracles import Draw, check
from tests.support.oracles.products import convolution_case

# The sizes of the input and the filter, and attributes.
CASES = {
    "inverse stft": ((1, 16, 1, 9), (16, 1, 1, 1024), {"strides": (1, 256)}),
    "ragged window": ((2, 18, 7), (18, 2, 400), {"strides": 160, "start_padding": 200, "end_padding": 199}),
    "gaps": ((1, 3, 5), (3, 2, 11), {"strides": 300, "output_padding": 299}),
    "coprime dilation": ((1, 9, 40), (9, 1, 70), {"strides": 32, "dilations": 31, "start_padding": 77}),
    "common factor": ((1, 2, 9), (2, 3, 50), {"strides": 36, "dilations": 8, "mode": "convolution"}),
    "depthwise": ((2, 3, 4, 5), (3, 1, 16, 15), {"strides": 8, "group_count": 3, "start_padding": 4}),
    "volume": ((1, 4, 2, 3, 2), (4, 9, 6, 5, 4), {"strides": 3, "group_count": 2}),
    "long overlap": ((1, 2, 90), (2, 1, 1500), {"strides": 20}),
    "few frames": ((1, 2, 3), (2, 1, 900), {"strides": 2}),
    "one pixel": ((3, 20, 1, 1), (20, 24, 4, 4), {"fused_activation": ops.ActivationRelu()}),
}


def backward(x, w, bias=None, **attributes):
    return ops.Convolution.describe(x, w, bias, direction="backward", **attributes).desc


@pytest.mark.parametrize("name", CASES)
def test_typical_cases(device, rng, name):
    sizes, filter_sizes, attributes = CASES[name]
    desc = backward(TensorDesc("float32", sizes), TensorDesc("float32", filter_sizes), **attributes)
    check(device, convolution_case(Draw(rng), desc), rng)


@pytest.mark.parametrize("seed", range(20))
def test_random_cases(device, rng, seed):
    rank, groups, dtype = 1 + seed % 3, pick(rng, [1, 1, 2]), pick(rng, ["float32", "float32", "float16", "float64"])
    channels, outputs, least = groups * pick(rng, [1, 2, 9]), pick(rng, [1, 2, 9]), (17, 5, 3)[rank - 1]
    frames, taps, strides = (
        rng.integers(low, high, rank) for low, high in ((1, 5), (1, 3 * least), (least, 2 * least))
    )
    dilations = [pick(rng, [1, 1, 2, 3, least + 1]) for _ in range(rank)]
    spare = ((frames - 1) * strides + (taps - 1) * dilations) // 2 + 1
    arrays = {"strides": strides, "dilations": dilations, "output_padding": rng.integers(strides)}
    arrays |= {"start_padding": rng.integers(spare), "end_padding": rng.integers(spare)}
    desc = backward(
        lay_out(rng, dtype, (pick(rng, [1, 2]), channels, *frames.tolist()), "any input"),
        lay_out(rng, dtype, (channels, outputs, *taps.tolist()), "any input"),
        TensorDesc(dtype, (groups * outputs,)),
        group_count=groups,
        mode=pick(rng, ["convolution", "cross_correlation"]),
        **{name: list(map(int, values)) for name, values in arrays.items()},
    )
    check(device, convolution_case(Draw(rng), desc), rng)


@pytest.mark.parametrize("channels", [1, 8])
def test_an_infinity_reaches_only_its_own_frame(device, channels):
    x, w = np.ones((1, channels, 6), np.float32), np.ones((channels, 1, 50), np.float32)
    x[0, 0, 2] = np.inf
    expected = np.zeros(250)
    for frame in range(6):
        expected[40 * frame :][:50] += x[0, :, frame].sum()
    np.testing.assert_array_equal(
        applied(device, ops.Convolution, x, w, direction="backward", strides=40)[0], [[expected]]
    )


def test_frames_too_large_to_store(rng):
    x, w = (torch.from_numpy(rng.integers(-3, 4, sizes).astype(np.float32)) for sizes in ((1, 2, 900), (2, 1, 5000)))
    op = dml.Device("cpu").compile(backward(TensorDesc("float32", x.shape), TensorDesc("float32", w.shape), strides=17))
    assert "frames" not in op.explain()
    y = op(InputTensor=x.numpy(), FilterTensor=w.numpy())["OutputTensor"]
    np.testing.assert_array_equal(y, F.conv_transpose1d(x, w, stride=17))


@pytest.mark.parametrize(("stride", "dilation"), [(64, 1), (1024, 1), (1024, 1023)])
def test_the_steps_are_few_and_add_no_terms(stride, dilation):
    x, w = TensorDesc("float32", (1, 16, 50)), TensorDesc("float32", (16, 1, 4 * stride))
    explanation = dml.Device("cpu").compile(backward(x, w, strides=stride, dilations=dilation)).explain()
    assert explanation.count("kernel ") <= 6 and "Sums" not in explanation


def test_a_vocoder_keeps_a_product_for_each_phase():
    desc = backward(TensorDesc("float32", (1, 64, 100)), TensorDesc("float32", (64, 32, 16)), strides=8)
    assert "overlapped" not in dml.Device("cpu").compile(desc).explain()
