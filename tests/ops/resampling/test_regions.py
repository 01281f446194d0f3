"""The operators on regions of interest: ONNX Runtime, the documented example, extreme regions and refusals."""

import dataclasses

import numpy as np
import pytest

import anydml as dml
from anydml import TensorDesc, ops
from tests.support.accuracy import assert_close, assert_same_bits, wide
from tests.support.applying import applied
from tests.support.examples import counting, example, noise, refused
from tests.support.oracles import Draw, check, oracles, regions

EXTREME = [np.nan, np.inf, -np.inf, 1e30, -1e30, 3e38, 4e9, -7, 0, 2.5]


def boxes(rng, count):
    """Regions that are upright and at least a pixel in size once halved. Some lie partly outside the image."""
    corners = rng.uniform(-6, 20, (count, 2))
    return np.hstack([corners, corners + rng.uniform(2, 25, (count, 2))]).astype(np.float32)


@pytest.fixture
def run_node():
    pytest.importorskip("onnxruntime")
    return pytest.importorskip("tests.support.onnx_runtime").run_node


@pytest.mark.parametrize(("mode", "offset"), [("half_pixel", 0.5), ("output_half_pixel", 0)])
@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align_and_its_oracle_against_onnx_runtime(run_node, rng, mode, offset, samples):
    x, corners, images = noise(2, 3, 9, 12), boxes(rng, 20), rng.integers(2, size=20)
    in_onnx = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "coordinate_transformation_mode": mode}
    (expected,) = run_node("RoiAlign", [x, corners, images], sampling_ratio=samples, **in_onnx)
    attributes = {"sizes": expected.shape, "spatial_scale_x": 0.5, "spatial_scale_y": 0.5, "input_pixel_offset": offset}
    attributes |= {"minimum_samples_per_output": samples or 1, "maximum_samples_per_output": samples or 2**32 - 1}
    arrays = x, corners, images.astype(np.uint64)
    assert_close(dml.roi_align1(*arrays, **attributes), expected, 1e-5)
    desc, _ = ops.RoiAlign1.describe(*(TensorDesc(array.dtype, array.shape) for array in arrays), **attributes)
    assert_close(expected, regions.roi_align(desc, wide(x), wide(corners), images, (3, 2)), 1e-5)


def test_roi_pooling_and_its_oracle_against_onnx_runtime(run_node, rng):
    x, both = noise(2, 3, 9, 12), np.column_stack([rng.integers(2, size=30), boxes(rng, 30).round()]).astype(np.float32)
    (expected,) = run_node("MaxRoiPool", [x, both], pooled_shape=[4, 2], spatial_scale=0.5)
    assert_close(dml.roi_pooling(x, both, pooled_size=(2, 4), spatial_scale=0.5), expected)
    assert_close(expected, regions.roi_pool(x, both, 0.5, 4, 2))
    desc, _ = ops.RoiPooling.describe(*(TensorDesc("float32", a.shape) for a in (x, both)), pooled_size=(2, 4))
    as_onnx_runtime_has_it = dataclasses.replace(desc, PooledSize=(4, 2), SpatialScale=0.5)
    assert_close(
        dml.Device("cpu").compile(as_onnx_runtime_has_it)(InputTensor=x, ROITensor=both)["OutputTensor"], expected
    )


def test_the_documented_example(device):
    """The example states no offsets. The ones here are also what RESAMPLE_GRAD's example needs."""
    x, corners = (
        counting(1, 1, 4, 4) + 1,
        np.array([[0, 0, 2, 2], [2, 0, 4, 2], [0, 2, 2, 4], [2, 2, 4, 4]], np.float32),
    )
    given = corners, np.zeros(4, np.uint32)
    options = {"interpolation_mode": "nearest_neighbor", "output_pixel_offset": 0, "maximum_samples_per_output": 1}
    (crops,) = applied(device, ops.RoiAlign1, x, *given, sizes=(4, 1, 1, 3), **options)
    assert crops.reshape(4, 3).tolist() == [[1, 1, 2], [3, 3, 4], [9, 9, 10], [11, 11, 12]]
    (gradient,) = applied(device, ops.RoiAlignGrad, x, counting(4, 1, 1, 3) + 1, *given, **options)
    assert gradient[0, 0].tolist() == [[3, 3, 9, 6], [0, 0, 0, 0], [15, 9, 21, 12], [0, 0, 0, 0]]


def test_regions_aligned_to_corners_as_tensorflow_passes_them(device):
    x, corners = counting(1, 1, 2, 2) + 1, np.array([[0, 0, 1, 1], [1, 1, 0, 0], [-1, -1, 1, 1]], np.float32)
    options = {"input_pixel_offset": 0, "output_pixel_offset": 0, "maximum_samples_per_output": 1}
    options |= {"align_regions_to_corners": True, "out_of_bounds_input_value": -9}
    given = x, corners, np.zeros(3, np.uint32)
    upright, mirrored, outside = applied(device, ops.RoiAlign1, *given, sizes=(3, 1, 3, 3), **options)[0][:, 0].tolist()
    assert upright == [[1, 1.5, 2], [2, 2.5, 3], [3, 3.5, 4]]
    assert mirrored == [[4, 3.5, 3], [3, 2.5, 2], [2, 1.5, 1]]
    assert outside == [[-9, -9, -9], [-9, 1, 2], [-9, 3, 4]]
    assert applied(device, ops.RoiAlign1, *given, sizes=(3, 1, 1, 1), **options)[0].ravel().tolist() == [2.5, 2.5, 1]


def test_extreme_regions_stay_in_bounds_and_end_quickly(device, rng):
    x, corners = np.ones((2, 3, 5, 6), np.float32), rng.choice(EXTREME, (200, 4)).astype(np.float32)
    images = rng.choice([0, 1, 2, 2**31, 2**32 - 1], 200).astype(np.uint32)
    (crops,) = applied(device, ops.RoiAlign, x, corners, images, sizes=(200, 3, 2, 2), out_of_bounds_input_value=3)
    assert ((crops > 0.999) & (crops < 3.001)).all()
    assert (crops[~np.isfinite(corners).all(1)] == 3).all()
    pixels, moves = applied(device, ops.RoiAlignGrad, x, crops, corners, images, with_roi_gradient=True)
    assert np.isfinite(pixels).all() and not moves.any()
    both = np.column_stack([rng.choice(EXTREME, 200), corners]).astype(np.float32)[None, None]
    assert set(applied(device, ops.RoiPooling, x, both, pooled_size=3)[0].ravel()) == {0, 1}


@pytest.mark.parametrize("kind", [ops.RoiAlign1, ops.RoiAlignGrad, ops.RoiPooling])
def test_many_regions_and_channels(device, rng, kind):
    check(device, oracles()[kind](Draw(rng, plain=True), kind, (2, 19, 12, 17), 70), rng)


def test_the_gradient_has_the_same_bits_on_any_threads(rng):
    given = noise(2, 32, 9, 12), noise(100, 32, 3, 3), boxes(rng, 100), rng.integers(2, size=100, dtype=np.uint32)
    devices = (dml.Device("cpu", threads=threads) for threads in (1, 3))
    for pair in zip(*(applied(d, ops.RoiAlignGrad, *given, with_roi_gradient=True) for d in devices), strict=True):
        assert_same_bits(*pair)


def floats(*sizes):
    return TensorDesc("float32", sizes)


@pytest.mark.parametrize(
    ("kind", "changes", "field"),
    [
        (ops.RoiAlign1, {"ROITensor": floats(3, 5)}, "ROITensor"),
        (ops.RoiAlign1, {"BatchIndicesTensor": TensorDesc("uint32", (3, 1))}, "BatchIndicesTensor"),
        (ops.RoiAlign1, {"OutputTensor": floats(3, 4, 2, 2)}, "OutputTensor"),
        (ops.RoiAlign1, {"InputTensor": floats(1, 3, 1, 2**24 + 1)}, "InputTensor"),
        (ops.RoiAlign1, {"ReductionFunction": "sum"}, "ReductionFunction"),
        (ops.RoiAlign1, {"MinimumSamplesPerOutput": 2**32 - 1}, "MinimumSamplesPerOutput"),
        (ops.RoiAlign1, {"MinimumSamplesPerOutput": 3, "MaximumSamplesPerOutput": 2}, "MaximumSamplesPerOutput"),
        (ops.RoiAlign1, {"SpatialScaleY": np.nan}, "SpatialScaleY"),
        (ops.RoiAlignGrad, {"InputTensor": None}, "InputTensor"),
        (ops.RoiAlignGrad, {"OutputGradientTensor": None, "OutputROIGradientTensor": None}, "OutputGradientTensor"),
        (ops.RoiAlignGrad, {"OutputROIGradientTensor": floats(4, 3)}, "OutputROIGradientTensor"),
        (ops.RoiPooling, {"ROITensor": floats(1, 1, 3, 4)}, "ROITensor"),
        (ops.RoiPooling, {"PooledSize": (2, 7)}, "OutputTensor"),
        (ops.RoiPooling, {"PooledSize": (0, 2)}, "PooledSize"),
    ],
)
def test_refusals(kind, changes, field):
    with refused(field):
        dml.Device("reference").compile(dataclasses.replace(example(kind), **changes))
