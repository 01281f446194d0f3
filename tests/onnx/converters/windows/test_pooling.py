"""ONNX's pooling over windows and over regions, against ONNX Runtime."""

import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import agree, model, node, session

X = np.random.default_rng(0).standard_normal((2, 3, 7, 10)).astype(np.float32)
# Rounded up, the last window would start in the padding on the first axis, and is cut short on the second.
WINDOW = {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1}
REGIONS = np.float32([[0.1, 0.7, 7.1, 5.7], [-3, -2, 4.5, 3.3], [6.2, 3, 14, 9.5], [2.3, 2.1, 2.6, 2.4], [3, 3, 3, 5]])


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {"p": 3})],
)
def test_sizes_rounded_up(device, name, attributes):
    assert agree(device, node(name, "x", **WINDOW, **attributes), {"x": X}, opset=22)[0].shape == (2, 3, 4, 5)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_indices(device, storage_order):
    pool = node("MaxPool", "x", "y indices", storage_order=storage_order, dilations=[2, 1], **WINDOW)
    agree(device, pool, {"x": X}, "y indices", opset=22)


@pytest.mark.parametrize(("length", "count"), [(3, 1), (2, 0)])
def test_a_window_longer_than_the_axis(device, length, count):
    (y,) = agree(device, node("MaxPool", "x", kernel_shape=[4], strides=[2]), {"x": X[:, :, 0, :length]})
    assert y.shape == (2, 3, count)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float64])
def test_maxima_of_other_types(device, dtype):
    agree(device, node("MaxPool", "x", **WINDOW), {"x": (X * 20).astype(dtype)}, opset=22)


@pytest.mark.parametrize("name", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
def test_whole_planes(device, name):
    agree(device, node(name, "x"), {"x": X[:, :, 0]})


def test_unpooling_takes_the_indices_of_pooling(device):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [node("MaxPool", "x", "maxima i", **window), node("Shape", "x", "shape")]
    agree(device, [*nodes, node("MaxUnpool", "maxima i shape", **window)], {"x": X})


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("opset", "sampling_ratio"), [(10, 0), (16, 0), (16, 2)])
def test_aligned_regions(device, mode, opset, sampling_ratio):
    """Regions, including some partly outside, one smaller than a pixel, and one without an area."""
    align = node("RoiAlign", "x regions images", mode=mode, output_height=2, sampling_ratio=sampling_ratio)
    agree(device, align, {"x": X, "regions": REGIONS, "images": np.int64([0, 1, 1, 0, 1])}, opset=opset)


def test_no_regions(device):
    agree(device, node("RoiAlign", "x regions images"), {"x": X, "regions": REGIONS[:0], "images": np.int64([])})


def test_maxima_in_regions(device):
    regions = np.c_[np.float32([0, 1, 1, 0, 1]), REGIONS]
    agree(device, node("MaxRoiPool", "x regions", pooled_shape=[2, 3], spatial_scale=0.5), {"x": X, "regions": regions})


def test_a_wild_region_is_refused_where_every_sample_would_be_held(device):
    feeds = {"x": X, "regions": np.float32([[0, 0, 1e9, 1e9]]), "images": np.int64([0])}
    with pytest.raises(dml.ValidationError, match="far beyond the image"):
        session(device, model([node("RoiAlign", "x regions images", mode="max")], feeds)).run(None, feeds)
