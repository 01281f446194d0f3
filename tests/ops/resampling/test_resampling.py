import math
import warnings
from fractions import Fraction

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import ops
from anydml.schema.fields import Kind
from tests.support.accuracy import SUM, assert_close, epsilon, wide
from tests.support.guarded import run
from tests.support.layouts import fit, normal, pick, pick_float_type, pick_sizes
from tests.support.onnx_runtime import run_node
from tests.support.resampling import HALF, Axis, axes_between, describe, expected_output

pytestmark = pytest.mark.filterwarnings("error")

SAMPLINGS = {
    ops.Resample: ("linear", "nearest"),
    ops.Resample1: ("linear", "nearest"),
    ops.Resample2: ("linear", "floor", "ceiling"),
    ops.ResampleGrad: ("linear", "nearest"),
    ops.ResampleGrad1: ("linear", "floor", "ceiling"),
}
SCALES = [Fraction(text) for text in ("2", "2", "3", "8", "3/2", "5/3", "7/10", "1/2", "1/3", "1/8")]
OFFSETS = [(HALF, -HALF), (0, 0), (HALF, 0), (0, -HALF), (Fraction(1, 3), Fraction(-5, 4)), (-2, 3)]

# The original sizes, the resized ones, and the layout.
SHAPES = {
    "2x": ((2, 5, 28, 28), (2, 5, 56, 56), "packed"),
    "2x odd": ((1, 3, 17, 33), (1, 3, 34, 66), "packed"),
    "2x tiny planes": ((3, 50, 2, 3), (3, 50, 4, 6), "packed"),
    "8x": ((1, 3, 9, 19), (1, 3, 72, 152), "packed"),
    "1.5x": ((2, 3, 26, 50), (2, 3, 39, 75), "packed"),
    "3x": ((1, 4, 11, 21), (1, 4, 33, 63), "padded"),
    "ragged": ((1, 3, 37, 53), (1, 3, 61, 131), "packed"),
    "half": ((2, 3, 64, 70), (2, 3, 32, 35), "packed"),
    "eighth": ((1, 2, 64, 264), (1, 2, 8, 33), "packed"),
    "up and down": ((1, 2, 100, 19), (1, 2, 23, 90), "packed"),
    "from one pixel": ((2, 9, 1, 1), (2, 9, 13, 17), "packed"),
    "to one pixel": ((2, 9, 13, 17), (2, 9, 1, 1), "packed"),
    "rows only": ((2, 3, 10, 45), (2, 3, 25, 45), "packed"),
    "wide": ((1, 1, 3, 2500), (1, 1, 5, 4099), "packed"),
    "volume": ((1, 2, 5, 6, 18), (1, 2, 10, 9, 36), "packed"),
    "nhwc 3 2x": ((2, 3, 20, 21), (2, 3, 40, 42), "nhwc"),
    "nhwc 3 ragged": ((1, 3, 45, 50), (1, 3, 31, 77), "nhwc"),
    "nhwc 64 2x": ((2, 64, 7, 9), (2, 64, 14, 18), "nhwc"),
    "nhwc 67 ragged": ((1, 67, 11, 9), (1, 67, 7, 22), "nhwc"),
}


def kind_name(value):
    return getattr(value, "__name__", None)


def apply(device, desc, values, rng=None):
    ((name, tensor),) = desc.tensors(Kind.INPUT).items()
    (result,) = run(device, desc, {name: fit(tensor, values)}, rng).values()
    return result


def noise(rng, desc):
    return normal(rng, *desc.tensors(Kind.INPUT).values(), mean=0.5)


def check(device, rng, kind, axes, sampling, dtype="float32", layouts=("packed", "packed")):
    desc = describe(rng, kind, axes, sampling, dtype, layouts)
    values = noise(rng, desc)
    assert_close(apply(device, desc, values, rng), *expected_output(kind, axes, sampling, values))


def random_axes(rng, rank, offsets=OFFSETS):
    """Up to three axes are resampled, at times to sizes that disagree with their scales."""
    axes = [Axis(size, size) for size in pick_sizes(rng, rank, 1500)]
    for number in rng.permutation(rank)[: rng.integers(1, 4)]:
        source_size, scale = axes[number].source_size, pick(rng, SCALES)
        size = max(1, math.floor(source_size * scale) + pick(rng, [0, 0, 0, -2, 3]))
        axes[number] = Axis(source_size, size, pick(rng, [scale, scale, None]), *pick(rng, offsets))
    return axes


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("kind", SAMPLINGS, ids=kind_name)
def test_random_axes_scales_offsets_and_layouts(device, rng, kind, seed):
    axes = random_axes(rng, 1 + seed % 8, OFFSETS[:1] if kind is ops.Resample else OFFSETS)
    check(device, rng, kind, axes, pick(rng, SAMPLINGS[kind]), pick_float_type(rng), ("any input", "any output"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sampling", ["linear", "nearest"])
@pytest.mark.parametrize("kind", [ops.Resample1, ops.ResampleGrad], ids=kind_name)
def test_typical_shapes(device, rng, kind, sampling, shape):
    original, resized, layout = SHAPES[shape]
    check(device, rng, kind, axes_between(original, resized), sampling, layouts=(layout, layout))


@pytest.mark.parametrize("shape", ["2x odd", "1.5x", "ragged", "nhwc 3 2x", "nhwc 67 ragged"])
@pytest.mark.parametrize("sampling", ["linear", "nearest"])
def test_half_precision_gradients_round_once(device, rng, sampling, shape):
    original, resized, layout = SHAPES[shape]
    check(device, rng, ops.ResampleGrad, axes_between(original, resized), sampling, "float16", (layout, layout))


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65, 3001])
def test_widths_round_the_vector_width(device, rng, width):
    check(device, rng, ops.ResampleGrad, axes_between((3, width), (6, 2 * width)), "linear")


@pytest.mark.parametrize("sampling", ["linear", "nearest"])
@pytest.mark.parametrize("resized", [(3, 20_000), (20_000, 3)], ids=str)
def test_long_sums_do_not_drift(device, rng, resized, sampling):
    axes = axes_between((3, 3), resized)
    desc = describe(rng, ops.ResampleGrad, axes, sampling)
    dy = normal(rng, desc.InputGradientTensor, 1.1, 0.01)
    assert_close(apply(device, desc, dy, rng), *expected_output(ops.ResampleGrad, axes, sampling, dy))


@pytest.mark.parametrize("size", [(26, 38), (20, 57), (7, 5)], ids=str)
@pytest.mark.parametrize("mode", ["bilinear", "corners", "nearest", "nearest-exact"])
def test_agrees_with_pytorch_and_its_autograd(device, rng, mode, size):
    x = wide(rng.normal(size=(2, 3, 13, 19))).requires_grad_()
    options = {"mode": "bilinear", "align_corners": True} if mode == "corners" else {"mode": mode}
    y = torch.nn.functional.interpolate(x, size, **options)
    dy = wide(rng.normal(size=y.shape))
    make_axis = {"corners": Axis.aligning_corners, "nearest": lambda *sizes: Axis(*sizes, None, 0, 0)}.get(mode, Axis)
    axes = [Axis(2, 2), Axis(3, 3), *map(make_axis, x.shape[2:], size)]
    sampling = {"nearest": "floor", "nearest-exact": "nearest"}.get(mode, "linear")
    kinds = (ops.Resample2, ops.ResampleGrad1) if sampling == "floor" else (ops.Resample1, ops.ResampleGrad)
    for kind, given, expected in zip(kinds, (x, dy), (y, *torch.autograd.grad(y, x, dy)), strict=True):
        actual = apply(device, describe(rng, kind, axes, sampling, "float64"), given.detach().numpy())
        assert_close(actual, expected.detach(), 1e-12)


@pytest.mark.parametrize(
    ("transformation", "nearest_mode", "sampling", "offsets"),
    [
        ("half_pixel", "floor", "linear", (HALF, -HALF)),
        ("asymmetric", "floor", "linear", (0, 0)),
        ("asymmetric", "round_prefer_ceil", "nearest", (0, 0)),
        ("asymmetric", "round_prefer_floor", "ceiling", (HALF, 0)),
        ("half_pixel", "floor", "floor", (HALF, -HALF)),
        ("half_pixel", "ceil", "ceiling", (HALF, -HALF)),
    ],
)
def test_agrees_with_onnx_runtime(device, rng, transformation, nearest_mode, sampling, offsets):
    """The scales are powers of two, at which float32 coordinates are exact too."""
    axes = [Axis(1, 1), Axis(2, 2), Axis(12, 6, None, *offsets), Axis(9, 36, None, *offsets)]
    desc = describe(rng, ops.Resample1 if sampling == "nearest" else ops.Resample2, axes, sampling)
    x, mode = noise(rng, desc), "linear" if sampling == "linear" else "nearest"
    options = {"mode": mode, "coordinate_transformation_mode": transformation, "nearest_mode": nearest_mode}
    (expected,) = run_node("Resize", [x, None, np.array(desc.Scales, np.float32)], **options)
    assert_close(apply(device, desc, x), expected, 2 * SUM * epsilon(x.dtype) * abs(x).max())


@pytest.mark.parametrize("sampling", ["nearest", "floor", "ceiling"])
def test_coordinates_are_exact_for_every_small_pair_of_sizes(rng, sampling):
    """Every device takes its tables from one function, so the reference device, which compiles nothing, serves."""
    device, kind = dml.Device("reference"), ops.Resample1 if sampling == "nearest" else ops.Resample2
    for source_size, size in np.ndindex(23, 23):
        for axis in Axis(source_size + 1, size + 1), Axis.aligning_corners(source_size + 2, size + 2):
            x = np.arange(axis.source_size, dtype=np.float32)
            y = device.compile(describe(rng, kind, [axis], sampling))(InputTensor=x)["OutputTensor"]
            assert_close(y, *expected_output(kind, [axis], sampling, x), name=str(axis))


@pytest.mark.parametrize(
    "axis",
    [Axis(14, 41), Axis(1000, 3001), Axis.aligning_corners(1999, 1333), Axis(300, 200, Fraction(7, 10), 0, 0)],
    ids=["14 to 41", "1000 to 3001", "corners", "seven tenths"],
)
@pytest.mark.parametrize("sampling", ["floor", "ceiling"])
def test_coordinates_are_exact_where_float32_would_miss(device, rng, axis, sampling):
    check(device, rng, ops.Resample2, [axis], sampling)


def test_nearest_ties_go_up(device, rng):
    halving, doubling = [Axis(4, 2)], [Axis(3, 6, None, 0, 0)]
    assert apply(device, describe(rng, ops.Resample, halving, "nearest"), [1, 2, 3, 4]).tolist() == [2, 4]
    assert apply(device, describe(rng, ops.ResampleGrad, halving, "nearest"), [5, 6]).tolist() == [0, 5, 0, 6]
    assert apply(device, describe(rng, ops.Resample1, doubling, "nearest"), [1, 2, 3]).tolist() == [1, 2, 2, 3, 3, 3]


def test_the_example_in_directml_s_documentation(device, rng):
    desc = describe(rng, ops.ResampleGrad, [Axis(2, 1, None, HALF, 0), Axis(2, 3, None, HALF, 0)], "nearest")
    assert apply(device, desc, [[4, 5, 6]]).tolist() == [[9, 6], [0, 0]]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("forward", "gradient"),
    [(ops.Resample, ops.ResampleGrad), (ops.Resample1, ops.ResampleGrad), (ops.Resample2, ops.ResampleGrad1)],
    ids=kind_name,
)
def test_the_gradient_is_the_adjoint(device, rng, forward, gradient, seed):
    """<R x, dy> = <x, R' dy>, also for scales and offsets that stand for no simple fraction."""
    sampling, axes = SAMPLINGS[forward][seed % len(SAMPLINGS[forward])], []
    for size in pick_sizes(rng, 3, 300):
        scale, offsets = rng.uniform(0.4, 3), () if forward is ops.Resample else rng.uniform(-1, 1, 2)
        axes.append(Axis(size, math.ceil(size * scale), scale, *offsets))
    descs = [describe(rng, kind, axes, sampling) for kind in (forward, gradient)]
    x, dy = (abs(noise(rng, desc)) for desc in descs)
    y, dx = apply(device, descs[0], x, rng), apply(device, descs[1], dy, rng)
    left, right = (float((wide(a) * wide(b)).sum()) for a, b in ((y, dy), (x, dx)))
    assert left == pytest.approx(right, rel=2 * (SUM + 3) * epsilon(x.dtype))


@pytest.mark.parametrize("layout", ["packed", "nhwc"])
@pytest.mark.parametrize("resized", [(21, 57), (14, 38), (5, 30)], ids=str)
@pytest.mark.parametrize("sampling", ["linear", "nearest"])
@pytest.mark.parametrize("kind", [ops.Resample1, ops.ResampleGrad], ids=kind_name)
def test_an_infinity_reaches_only_where_its_weight_is_above_zero(device, rng, kind, sampling, resized, layout):
    axes = axes_between((1, 3, 7, 19), (1, 3, *resized))
    desc = describe(rng, kind, axes, sampling, layouts=(layout, layout))
    values = noise(rng, desc)
    infinite = rng.random(values.shape) < 0.02
    infinite[0, 0, 0, 0] = infinite[0, -1, -1, -1] = True
    expected, error = expected_output(kind, axes, sampling, values)
    reached = expected_output(kind, axes, sampling, infinite)[0] > 0
    actual = apply(device, desc, np.where(infinite, np.inf, values), rng)
    assert_close(actual, torch.where(reached, np.inf, expected), error)


@pytest.mark.parametrize("kind", [ops.ResampleGrad, ops.ResampleGrad1], ids=kind_name)
def test_exchanged_offsets_are_taken_as_given_with_a_warning(device, rng, kind):
    assert apply(device, describe(rng, kind, [Axis(2, 4)], "linear"), [1, 2, 3, 4]).tolist() == [3.25, 6.75]
    with pytest.warns(UserWarning, match="InputPixelOffsets 0.5 and OutputPixelOffsets -0.5"):
        dx = apply(device, describe(rng, kind, [Axis(2, 4, None, -HALF, HALF)], "linear"), [1, 2, 3, 4])
    assert dx.tolist() == [1.25, 8.75]


def test_no_warning_for_an_unscaled_axis_or_a_forward_operator(device, rng):
    with warnings.catch_warnings(record=True, action="always") as caught:
        device.compile(describe(rng, ops.ResampleGrad, [Axis(4, 4, None, -HALF, HALF)], "linear"))
        device.compile(describe(rng, ops.Resample1, [Axis(2, 4, None, -HALF, HALF)], "linear"))
    assert not caught


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    ("sampling", "resized", "layout"),
    [("linear", (20, 11), "nhwc"), ("linear", (13, 50), "padded"), ("nearest", (13, 50), "packed")],
    ids=str,
)
def test_integers(device, rng, dtype, sampling, resized, layout):
    axes = axes_between((1, 3, 10, 22), (1, 3, *resized))
    desc = describe(rng, ops.Resample1, axes, sampling, dtype, (layout, layout))
    x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, desc.InputTensor.Sizes, dtype, endpoint=True)
    assert_close(apply(device, desc, x, rng), *expected_output(ops.Resample1, axes, sampling, x))


@pytest.mark.parametrize(
    ("dtype", "x", "expected"),
    [
        ("uint8", [0, 1, 1, 2, 2, 3, 254, 255], [0, 2, 2, 254]),
        ("int8", [0, -1, -1, -2, -127, -128, 126, 127], [0, -2, -128, 126]),
    ],
)
def test_integers_round_halves_to_even(device, rng, dtype, x, expected):
    assert apply(device, describe(rng, ops.Resample, [Axis(8, 4)], "linear", dtype), x).tolist() == expected
