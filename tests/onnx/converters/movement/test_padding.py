"""ONNX's Pad and Crop, and the operators that move an image's pixels."""

import ml_dtypes
import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import agree, assert_close, model, node, session

X = np.arange(96, dtype=np.float32).reshape(1, 4, 4, 6)
PADS = np.int64([0, 0, -1, 2, 0, 1, 2, -2])


def run(device, pad, x, weights=None):
    return session(device, model([pad], {"x": x}, "y", weights)).run(None, {"x": x})[0]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_negative_amounts_crop_first(device, mode):
    (y,) = agree(device, node("Pad", "x pads", mode=mode), {"x": X}, "y", {"pads": PADS})
    folded = model([node("Pad", "x pads", mode=mode)], {}, "y", {"x": X, "pads": PADS})
    assert_close(session(device, folded).run(None, {}), [y], 0)


@pytest.mark.parametrize(
    "value", [np.True_, np.int64(2**62 + 1), np.float64(0.1), np.float32(-np.inf), ml_dtypes.bfloat16(1.5)], ids=repr
)
def test_the_value_is_exact(device, value):
    x = np.zeros(3, value.dtype)
    y = run(device, node("Pad", "x pads value"), x, {"pads": np.int64([1, 0]), "value": value})
    assert y.dtype == x.dtype
    assert y.tolist() == [value.item(), 0, 0, 0]


def test_a_value_as_data(device):
    weights = {"pads": np.int64([1, 0, 2, 3]), "axes": np.int64([-1, 1])}
    agree(device, node("Pad", "x pads value axes"), {"x": X, "value": np.float32(7)}, "y", weights)


def test_an_empty_input(device):
    agree(device, node("Pad", "x pads value"), {"x": X[:, :0], "value": np.float32(7)}, "y", {"pads": abs(PADS)})


@pytest.mark.parametrize(
    ("pads", "mode", "message"),
    [([1, 1, 1], "constant", "two for each"), ([-4, -3], "constant", "remove no more"), ([-6, 1], "edge", "elements")],
)
def test_refusals(device, pads, mode, message):
    with pytest.raises(dml.ValidationError, match=message):
        run(device, node("Pad", "x pads", mode=mode), X[0, 0, 0], {"pads": np.int64(pads)})


@pytest.mark.parametrize("scale", [None, [3, 2]])
def test_crop(device, scale):
    agree(device, node("Crop", "x", border=[2, 1, 1, 0], scale=scale), {"x": X}, opset=9)


def test_image_scaler(device):
    agree(device, node("ImageScaler", "x", scale=0.5, bias=[1.0, 2.0, 3.0, 4.0]), {"x": X}, opset=9)


def test_blocks_of_booleans_go_there_and_back(device):
    x = X % 3 == 0
    wide = run(device, node("DepthToSpace", "x", blocksize=2), x)
    assert_close(wide, x.reshape(1, 2, 2, 4, 6).transpose(0, 3, 1, 4, 2).reshape(1, 1, 8, 12))
    assert_close(run(device, node("SpaceToDepth", "x", blocksize=2), wide), x)
