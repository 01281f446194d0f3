"""ONNX's Resize and Upsample, against ONNX Runtime and PyTorch."""

import numpy as np
import pytest
import torch

import anydml as dml
from tests.support.onnx_models import agree, assert_close, explanation, model, node, session

X = np.random.default_rng(0).standard_normal((1, 2, 10, 14)).astype(np.float32)
SCALES = {"scales": np.float32([1, 1, 0.7, 1.6])}
TRANSFORMATIONS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def run(device, resize, feeds, weights):
    return session(device, model([resize], feeds, "y", weights)).run(None, feeds)[0]


@pytest.mark.parametrize("transformation", [*TRANSFORMATIONS, "tf_half_pixel_for_nn"])
def test_nearest_picks_the_same_pixels_at_awkward_scales(device, transformation):
    """Exact arithmetic would pick other pixels at several of these."""
    nodes, weights = [], {f"size{size}": np.int64([size]) for size in (1, 9, 18, 34, 60, 82)}
    for rounding in "round_prefer_floor", "round_prefer_ceil", "floor", "ceil":
        attributes = {"nearest_mode": rounding, "coordinate_transformation_mode": transformation}
        nodes += [node("Resize", f"x - - {size}", f"{rounding}_{size}", **attributes) for size in weights]
    outputs = " ".join(resize.output[0] for resize in nodes)
    agree(device, nodes, {"x": np.arange(30, dtype=np.float32)}, outputs, weights, tolerance=0)


@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_scales_that_are_not_the_ratio_of_the_sizes(device, mode, transformation):
    resize = node("Resize", "x - scales", mode=mode, coordinate_transformation_mode=transformation)
    assert agree(device, resize, {"x": X}, "y", SCALES)[0].shape == (1, 2, 7, 22)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing(device, mode):
    resize = node("Resize", "x - - sizes", mode=mode, antialias=1, exclude_outside=1, cubic_coeff_a=-0.5, axes=[-1, -2])
    expected = torch.nn.functional.interpolate(torch.tensor(X), (3, 17), mode=f"bi{mode}", antialias=True)
    assert_close(run(device, resize, {"x": X}, {"sizes": np.int64([17, 3])}), expected.numpy())


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("name", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_old_forms(device, name, opset, mode):
    scales = [1.0, 1.0, 0.6 if name == "Resize" else 2.0, 1.5]
    old = node(name, "x", mode=mode, scales=scales) if opset == 7 else node(name, "x scales", mode=mode)
    agree(device, old, {"x": X}, "y", {"scales": np.float32(scales)}, opset)


def test_empty_inputs_stand_for_absent_ones(device):
    weights = {"none": np.float32([]), "sizes": np.int64([1, 2, 20, 28])}
    agree(device, node("Resize", "x none none sizes"), {"x": X}, "y", weights, opset=11)


def test_scales_that_change_no_size_copy(device):
    agree(device, node("Resize", "x - scales", mode="linear"), {"x": X}, "y", {"scales": np.float32([1, 1, 1.05, 1])})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_crop_takes_its_region_as_data(device, mode):
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0, "axes": [2, 3]}
    feeds, weights = {"x": X, "roi": np.float32([-0.2, 0.3, 0.8, 1.1])}, {"sizes": np.int64([6, 5])}
    (y,) = agree(device, node("Resize", "x roi - sizes", mode=mode, **attributes), feeds, "y", weights)
    assert (y == 7).any()


def test_a_crop_to_the_same_size_still_crops(device):
    resize = node("Resize", "x roi - sizes", mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    y = run(device, resize, {"x": np.float32([0, 4, 8])}, {"roi": np.float32([0, 0.5]), "sizes": np.int64([3])})
    assert y.tolist() == [0, 2, 4]


def test_integers_are_rounded_and_saturate(device):
    x = np.uint8([[[[0, 255, 255, 0, 100]]]])
    y = run(device, node("Resize", "x - - sizes", mode="cubic"), {"x": x}, {"sizes": np.int64([1, 1, 1, 11])})
    expected = torch.nn.functional.interpolate(torch.tensor(x).double(), (1, 11), mode="bicubic")
    assert_close(y, expected.round().clamp(0, 255).byte().numpy())


@pytest.mark.parametrize("dtype", [np.bool_, np.int64, np.float16])
def test_nearest_takes_any_type(device, dtype):
    x = np.array([0, 1, 1, 0, 1]).astype(dtype)
    assert_close(run(device, node("Resize", "x - scales"), {"x": x}, {"scales": np.float32([2])}), x.repeat(2))


def test_doubling_is_one_resampling():
    proto = model([node("Resize", "x - scales")], {"x": X}, "y", {"scales": np.float32([1, 1, 2, 2])})
    assert explanation(session(dml.Device("cpu"), proto), {"x": X}).count("Taps") == 1


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ("x", {}, "both absent"),
        ("x - scales", {"axes": [2, 3]}, "2 finite numbers"),
        ("x - scales", {"mode": "area"}, "mode"),
        ("x - scales", {"coordinate_transformation_mode": "tf_crop_and_resize"}, "roi"),
        ("x - huge", {}, "resized axis"),
    ],
)
def test_refusals(device, inputs, attributes, message):
    with pytest.raises(dml.ValidationError, match=message):
        run(device, node("Resize", inputs, **attributes), {"x": X}, SCALES | {"huge": np.float32([1, 1, 1, 1e12])})
