"""ONNX's convolutions, against ONNX Runtime and PyTorch."""

import numpy as np
import pytest
import torch

import anydml as dml
from anydml.onnx.converters.windows.geometry import trim_padding_only_taps
from anydml.ops.pooling.window import Window1d
from tests.support.onnx_models import agree, assert_close, explanation, model, node, session


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


X, W, B = normal(2, 4, 7, 6), normal(6, 2, 3, 2), normal(6)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_automatic_padding(device, auto_pad):
    agree(device, node("Conv", "x w b", group=2, strides=[2, 1], auto_pad=auto_pad), {"x": X}, "y", {"w": W, "b": B})


def test_same_padding_counts_the_dilation(device):
    proto = model([node("Conv", "x w", group=2, dilations=[2, 2], auto_pad="SAME_UPPER")], {"x": X, "w": W})
    expected = torch.conv2d(torch.tensor(X), torch.tensor(W), padding="same", dilation=2, groups=2)
    assert_close(session(device, proto).run(None, {"x": X, "w": W}), [expected.numpy()])


@pytest.mark.parametrize(
    "attributes",
    [
        {"pads": [2, 0, 1, 3], "dilations": [2, 1], "output_padding": [1, 2]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [14, 18]},
    ],
)
def test_transposed(device, attributes):
    transposed = node("ConvTranspose", "x w b", group=2, strides=[2, 3], **attributes)
    agree(device, transposed, {"x": X}, "y", {"w": normal(4, 3, 3, 2), "b": B})


def test_transposed_with_pads_as_data(device):
    transposed = node("com.microsoft.ConvTransposeWithDynamicPads", "x w pads b", strides=[2, 2])
    agree(device, transposed, {"x": X, "pads": np.int64([1, 0, 0, 1])}, "y", {"w": normal(4, 6, 3, 2), "b": B})


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("Tanh", None), ("LeakyRelu", [0.1]), ("HardSigmoid", [0.3, 0.4]), ("Clip", [-1.0, 2.0])],
)
def test_fused_activation_follows_the_sum(device, activation, parameters):
    fused = node("com.microsoft.FusedConv", "x w b z", group=2, activation=activation, activation_params=parameters)
    agree(device, fused, {"x": X, "z": normal(2, 6, 5, 5)}, "y", {"w": W, "b": B})


def test_channels_last(device):
    x, w = np.moveaxis(X, 1, -1), np.moveaxis(W, 1, -1)
    proto = model([node("com.microsoft.NhwcConv", "x w b", group=2)], {"x": x}, "y", {"w": w, "b": B})
    expected = torch.conv2d(*map(torch.tensor, (X, W, B)), groups=2).permute(0, 2, 3, 1)
    assert_close(session(device, proto).run(None, {"x": x}), [expected.numpy()])


def test_an_empty_batch(device):
    proto = model([node("com.microsoft.FusedConv", "x w", group=2, activation="Relu")], {"x": X[:0]}, "y", {"w": W})
    assert session(device, proto).run(None, {"x": X[:0]})[0].shape == (0, 6, 5, 5)


@pytest.mark.parametrize(
    ("pads", "value", "mode"),
    [
        ([0, 0, 0, 1, 0, 0, 2, 3], 0, "constant"),
        ([0, 0, 0, 1, 0, 0, 2, 3], 5, "constant"),
        ([0, 0, 0, 1, 0, 0, 2, 3], 0, "edge"),
        ([0, 0, -1, 1, 0, 0, 2, 3], 0, "constant"),
        ([1, 0, 0, 1, 0, 0, 2, 3], 0, "constant"),
    ],
)
def test_a_pad_in_front(device, pads, value, mode):
    convolution = node("Conv", "padded w", group=2, pads=[1, 0, 0, 1])
    weights = {"w": W, "pads": np.int64(pads), "value": np.float32(value)}
    agree(device, [node("Pad", "x pads value", "padded", mode=mode), convolution], {"x": X}, "y", weights)
    old = node("Pad", "x", "padded", mode=mode, pads=pads, value=float(value))
    agree(device, [old, convolution], {"x": X}, "y", {"w": W}, opset=10)


def test_a_pad_of_zeros_costs_no_kernel():
    def kernels(*nodes):
        return explanation(session(dml.Device("cpu"), model(nodes, {"x": X}, "y", {"w": W}, opset=10)), {"x": X})

    apart = kernels(node("Pad", "x", "padded", pads=[0, 0, 0, 0, 0, 0, 1, 1]), node("Conv", "padded w", group=2))
    assert apart == kernels(node("Conv", "x w", group=2, pads=[0, 0, 1, 1]))


def test_columns_to_image(device):
    fold = node("Col2Im", "x image block", strides=[2, 1], pads=[1, 0, 0, 1], dilations=[1, 2])
    agree(device, fold, {"x": normal(2, 12, 12)}, "y", {"image": np.int64([6, 5]), "block": np.int64([3, 2])})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"kernel_shape": [3, 3]}, "kernel_shape"),
        ({"strides": [0, 1]}, "strides"),
        ({"pads": [1, 1]}, "pads"),
        ({"auto_pad": "SAME"}, "auto_pad"),
        ({"auto_pad": "VALID", "pads": [1, 1, 1, 1]}, "since auto_pad"),
        ({"activation": "Mish"}, "activation"),
        ({"activation": "Clip"}, "activation_params"),
    ],
)
def test_refusals(device, attributes, message):
    proto = model([node("com.microsoft.FusedConv", "x w", group=2, **attributes)], {"x": X}, "y", {"w": W})
    with pytest.raises(dml.ValidationError, match=message):
        session(device, proto).run(None, {"x": X})


def test_taps_that_meet_only_padding_are_left_out(device, rng):
    nodes, feeds, weights = [], {}, {}
    for number in range(40):
        length, size, stride, dilation = rng.integers(1, [4, 6, 4, 4]).tolist()
        start = int(rng.integers(8))
        end = max((size - 1) * dilation + 1 - start - length, 0) + int(rng.integers(3))
        feeds[f"x{number}"] = rng.standard_normal((1, 2, length), np.float32)
        weights[f"w{number}"] = rng.standard_normal((2, 2, size), np.float32)
        window = {"strides": [stride], "dilations": [dilation], "pads": [start, end]}
        nodes.append(node("Conv", f"x{number} w{number}", f"y{number}", **window))
    agree(device, nodes, feeds, " ".join(each.output[0] for each in nodes), weights)
    assert trim_padding_only_taps(Window1d(3, 1, 1, 1, 1), length=1) == (Window1d(1), slice(1, 2))
