"""ONNX's GridSample and DeformConv, and AffineGrid and CenterCropPad, which run as their function bodies."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.support.onnx_models import agree, assert_close, model, node, session


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def sample(device, x, grid, **attributes):
    feeds = {"x": x, "grid": grid}
    return session(device, model([node("GridSample", "x grid", **attributes)], feeds)).run(None, feeds)[0]


@pytest.mark.parametrize(
    ("lengths", "mode", "padding", "aligned"),
    [
        ((4, 5), "bicubic", "reflection", False),
        ((4, 5), "bicubic", "border", True),
        ((1, 5), "bilinear", "reflection", True),
        ((4, 5), "nearest", "zeros", False),
        ((3, 4, 5), "bilinear", "zeros", False),
    ],
)
def test_points_far_outside(device, lengths, mode, padding, aligned):
    x, grid = normal(2, 3, *lengths), 2 * normal(2, *[4] * len(lengths), len(lengths))
    expected = functional.grid_sample(torch.tensor(x), torch.tensor(grid), mode, padding, aligned)
    assert_close(sample(device, x, grid, mode=mode, padding_mode=padding, align_corners=aligned), expected.numpy())


def test_infinities_stay_out_of_the_padding(device):
    x, grid = np.full((1, 1, 2, 2), np.inf, np.float32), np.float32([[[[3, 0], [np.inf, -np.inf], [0, 0]]]])
    assert sample(device, x, grid).ravel().tolist() == [0, 0, np.inf]


def test_half_precision_rounds_once(device):
    x, grid = normal(1, 2, 40, 50).astype(np.float16), (normal(1, 5, 6, 2) / 2).astype(np.float16)
    expected = functional.grid_sample(torch.tensor(x).double(), torch.tensor(grid).double(), align_corners=False)
    assert_close(sample(device, x, grid), expected.half().numpy(), 1e-3)


def test_deformable_convolution(device):
    deformed = node("DeformConv", "x w offset b mask", group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 0, 1])
    feeds = {"x": normal(2, 4, 6, 5), "offset": 2 * normal(2, 24, 3, 5), "mask": normal(2, 12, 3, 5)}
    agree(device, deformed, feeds, "y", {"w": normal(6, 2, 3, 2), "b": normal(6)})


def test_a_spatial_transformer(device):
    nodes = [node("AffineGrid", "theta size", "grid"), node("GridSample", "x grid")]
    agree(device, nodes, {"x": normal(2, 3, 5, 6), "theta": normal(2, 2, 3)}, "y", {"size": np.int64([2, 3, 4, 7])})


def test_cropping_and_padding_about_the_centre(device):
    crop = node("CenterCropPad", "x shape", axes=[0, 1])
    agree(device, crop, {"x": normal(7, 4, 3)}, "y", {"shape": np.int64([4, 7])})
