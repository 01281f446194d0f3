"""What the random cases of the elementwise operators may miss: corners, refusals, in-place work and the functions."""

import dataclasses
import math

import ml_dtypes
import numpy as np
import pytest

import anydml as dml
from anydml import TensorDesc, ops
from anydml.schema.fields import Kind
from tests.support import guarded
from tests.support.accuracy import assert_same_bits
from tests.support.examples import arrays_for, example, noise, refused

INF, NAN = math.inf, math.nan
LEAST, GREATEST = -(2**63), 2**63 - 1


def run(device, kind, *arrays, **attributes):
    """Runs an operator as its function would, but on any device."""
    desc = kind.describe(*(TensorDesc(array.dtype, array.shape) for array in arrays), **attributes).desc
    (result,) = guarded.run(device, desc, dict(zip(desc.tensors(Kind.INPUT), arrays, strict=True))).values()
    return result


def assert_same_values(actual, expected):
    """Zeros must have the same sign."""
    expected = np.array(expected, actual.dtype)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


HALVES = [-2.5, -1.5, -0.5, -0.0, 0.49999997, 0.5, 2.5, 2**23 + 1, -INF]
# The operator, its attributes, a type, each input, and the output.
CORNERS = [
    # From the reference pages.
    (ops.ElementWiseBitCount, {}, "uint32", [0, 123, 456, 789], [0, 6, 4, 5]),
    (ops.ElementWiseBitNot, {}, "uint8", [0, 128, 42, 255], [255, 127, 213, 0]),
    (ops.ElementWiseIf, {}, "uint8", [1, 0, 1, 1], [1, 2, 3, 4], [9, 8, 7, 6], [1, 8, 3, 4]),
    (ops.ElementWiseSign, {}, "float32", [-3, -0.0, NAN, 1e-45], [-1, 0, 0, 1]),
    (ops.ElementWiseClip, {"min": 3, "max": 1}, "float32", [0, 2, 5, NAN], [3, 3, 3, NAN]),
    (ops.ElementWiseClip, {"min": -1.9, "max": 1e9}, "int8", [-128, -2, -1, 127], [-1, -1, -1, 127]),
    (ops.ElementWiseClipGrad, {"min": 0, "max": 2}, "float32", [0, 1, 2, 3], [NAN, 6, 7, INF], [0, 6, 0, 0]),
    (ops.ElementWiseRound, {}, "float32", HALVES, [-2, -2, -0.0, -0.0, 0, 0, 2, 2**23 + 1, -INF]),
    (
        *(ops.ElementWiseRound, {"rounding_mode": "toward_infinity"}, "float32", HALVES),
        [-3, -2, -1, -0.0, 0, 1, 3, 2**23 + 1, -INF],
    ),
    (
        *(ops.ElementWiseRound, {"rounding_mode": "toward_zero"}, "float32", HALVES),
        [-2, -1, -0.0, -0.0, 0, 0, 2, 2**23 + 1, -INF],
    ),
    # Integers.
    (ops.ElementWiseDivide, {}, "int64", [7, -7, 7, LEAST, GREATEST], [2, 2, 0, -1, 1], [3, -3, 0, LEAST, GREATEST]),
    (ops.ElementWiseDivide, {}, "int32", [-(2**31), 2**31 - 1], [-1, 2**31 - 2], [-(2**31), 1]),
    (ops.ElementWiseModulusFloor, {}, "int64", [7, -7, 7, LEAST], [-2, 2, 0, -1], [-1, 1, 0, 0]),
    (ops.ElementWiseModulusTruncate, {}, "int8", [7, -7, 7, -128], [-2, 2, 0, -1], [1, -1, 0, 0]),
    (ops.ElementWiseMean, {}, "int32", [2**31 - 1, -3, 3], [2**31 - 1, 0, 0], [2**31 - 1, -1, 1]),
    (ops.ElementWiseAbs, {}, "int8", [-128, -127], [-128, 127]),
    (ops.ElementWiseAbs, {"scale_bias": (2, 0.5)}, "int8", [-100, -3, 3], [127, 5, 6]),
    (ops.ElementWiseIdentity, {"scale_bias": (1, 0)}, "int64", [GREATEST - 1], [GREATEST - 1]),
    (ops.ElementWiseClip1, {"min": 2**63 + 1, "max": 2**64 - 2}, "uint64", [0, 2**64 - 1], [2**63 + 1, 2**64 - 2]),
    (ops.ElementWiseBitShiftLeft, {}, "uint64", [1, 1, 1], [63, 64, 2**32], [2**63, 0, 0]),
    (ops.ElementWisePow, {}, "int32", [3, 2, -1, 0, 0, 2], [19, 32, -5, -1, 0, -1], [3**19, 0, -1, 0, 1, 0]),
    # Floats.
    (ops.ElementWiseCeil, {}, "float32", [-0.5, 0.0, 1e-45], [-0.0, 0, 1]),
    (ops.ElementWiseMax, {}, "float32", [NAN, 1, -INF], [1, NAN, -INF], [NAN, NAN, -INF]),
    (ops.ElementWiseMean, {}, "float32", [3e38, 1e-45, INF], [3e38, 1e-45, 1], [3e38, 1e-45, INF]),
    (ops.ElementWiseModulusFloor, {}, "float32", [4, -4, -1, 1], [-2, 2, INF, 0], [-0.0, 0, INF, NAN]),
    (ops.ElementWiseModulusTruncate, {}, "float32", [2**100, -4], [7, 2], [2**100 % 7, -0.0]),
    (ops.ElementWiseConstantPow, {"exponent": 0.5}, "float32", [-0.0, -INF, -1, 9], [0, INF, NAN, 3]),
    (ops.ElementWiseConstantPow, {"exponent": -2}, "float32", [-0.0, 2.0**70, -2], [INF, 2.0**-140, 0.25]),
]


@pytest.mark.parametrize("corner", CORNERS, ids=lambda corner: f"{corner[0].type_name}-{corner[2]}")
def test_corners(device, corner):
    kind, attributes, dtype, *inputs, expected = corner
    assert_same_values(run(device, kind, *(np.array(x, dtype) for x in inputs), **attributes), expected)


def test_exponents_of_another_type(device):
    huge_and_odd = np.array([2**24 + 1, 2**24 + 2, 2**31 - 1], np.int32)
    assert_same_values(run(device, ops.ElementWisePow, np.float32([-1, -1, -2]), huge_and_odd), [-1, 1, -INF])
    bases, exponents = np.int32([3, 7, 16, 10, -2, 2]), np.float32([2, 11, 0.5, 20, 0.5, -1])
    assert_same_values(run(device, ops.ElementWisePow, bases, exponents), [9, 7**11, 4, 2**31 - 1, 0, 0])


@pytest.mark.parametrize("exponent", [2, 2.5, NAN])
def test_one_exponent_for_a_whole_tensor(device, rng, exponent):
    x = np.float32([-0.0, -INF, NAN, -3, 2.0**-70, *rng.uniform(0, 9, 3000)])
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float64) ** exponent
    t, single = TensorDesc("float32", x.shape), TensorDesc("float32", x.shape, (0,))
    power = device.compile(ops.ElementWisePow(InputTensor=t, ExponentTensor=single, OutputTensor=t))
    actual = power(InputTensor=x, ExponentTensor=np.float32([exponent]))["OutputTensor"]
    np.testing.assert_allclose(actual, expected.astype(np.float32), rtol=3e-7)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_quotients_just_short_of_a_whole_number(device, rng, dtype):
    """Each row has its own number of bits, since small numbers are divided in another way than large ones."""
    tops = 1 << np.arange(4, np.iinfo(dtype).bits - 1)[:, None]
    b = rng.integers(1, tops >> rng.integers(1, 4, (len(tops), 64))) >> rng.integers(0, 20, 64) | 1
    a = (tops - 1) // b * b - rng.integers(0, 2, b.shape)
    signs = rng.choice([1, -1] if dtype[0] == "i" else [1], (2, *b.shape))
    operands = (np.array([a, b]) * signs).astype(dtype)
    np.testing.assert_array_equal(run(device, ops.ElementWiseDivide, *operands), a // b * signs.prod(0))


# float32 would round each of the first three on to a tie.
CASTS = [
    ("float64", [1 + 2**-11 + 2**-40, 2**-25 + 2**-60, 65520 - 2**-30], "float16", [1 + 2**-10, 2**-24, 65504]),
    ("float64", [1 + 2**-11, 1 + 3 * 2**-11, -1e-300, 1e300, NAN], "float16", [1, 1 + 2**-9, -0.0, INF, NAN]),
    ("int32", [2**30 + 2**22 + 1, 2**30 + 2**22], ml_dtypes.bfloat16, [2**30 + 2**23, 2**30]),
    ("float32", [-1, 255.9, 1e10, NAN, -0.9], "uint8", [0, 255, 255, 0, 0]),
    ("float32", [-INF, 2.0**63, -1.9, NAN], "int64", [LEAST, GREATEST, -1, 0]),
    ("int32", [-1, 256 + 7], "uint8", [255, 7]),
    ("int8", [-1], "uint64", [2**64 - 1]),
]


@pytest.mark.parametrize(("source", "values", "target", "expected"), CASTS)
def test_casts(device, source, values, target, expected):
    assert_same_values(run(device, ops.Cast, np.array(values, source), data_type=target), expected)


@pytest.mark.parametrize(("source", "power", "sign"), [("i8", 53, 1), ("i8", 62, 1), ("i8", 62, -1), ("u8", 63, 1)])
def test_long_integers_round_once_to_bfloat16(device, source, power, sign):
    """bfloat16 values are 2^(power - 7) apart here. One tie rounds down to even, and the next rounds up."""
    base, step = 2**power, 2 ** (power - 7)
    x = [sign * (base + ties * step // 2 + off) for ties in (1, 3) for off in (-1, 0, 1)]
    expected = [sign * (base + steps * step) for steps in (0, 0, 1, 1, 2, 2)]
    assert list(map(int, run(device, ops.Cast, np.array(x, source), data_type="bfloat16").astype("f8"))) == expected


def test_moving_keeps_the_bits_of_nan(device):
    x = np.uint16([0x7C01, 0xFE55, 0x8000]).view(np.float16)
    assert_same_bits(run(device, ops.ElementWiseIdentity, x), x)
    assert_same_bits(run(device, ops.ElementWiseIf, np.uint8([1, 0, 9]), x, x), x)
    assert_same_bits(run(device, ops.ElementWiseBitOr, x, x), x)


@pytest.mark.parametrize(
    ("kind", "in_place"),
    [
        (ops.ElementWiseSubtract, {"OutputTensor": "BTensor"}),
        (ops.ElementWiseSin, {"OutputTensor": "InputTensor"}),
        (
            ops.AdamOptimizer,
            {f"Output{n}Tensor": f"Input{n}Tensor" for n in ("Parameters", "FirstMoment", "SecondMoment")},
        ),
        (ops.AdamOptimizer, {"OutputParametersTensor": "GradientTensor"}),
    ],
)
def test_in_place(device, kind, in_place):
    inputs = arrays_for(desc := example(kind))
    apart, together = guarded.run(device, desc, inputs), guarded.run(device, desc, inputs, in_place=in_place)
    for name, expected in apart.items():
        assert_same_bits(together[name], expected, name)


@pytest.mark.parametrize(("sizes", "other"), [((8, 64, 7, 7), (64, 1, 1)), ((700, 97), (97,)), ((300, 1), (1, 301))])
def test_broadcasting_in_large_tensors(device, sizes, other):
    a, b = noise(*sizes), noise(*other, seed=1)
    desc = ops.ElementWiseSubtract.describe(TensorDesc("float32", sizes), TensorDesc("float32", other)).desc
    inputs = dict(zip(("ATensor", "BTensor"), np.broadcast_arrays(a, b), strict=True))
    assert_same_bits(guarded.run(device, desc, inputs)["OutputTensor"], a - b)


def test_the_functions_broadcast_and_keep_the_memory_order():
    image, bias = noise(2, 4, 5, 3).transpose(0, 3, 1, 2), noise(3, 1, 1)
    total = dml.element_wise_add(bias, image)
    assert total.strides == image.strides
    assert_same_bits(total, bias + image)
    is_less = dml.element_wise_logical_less_than(image, bias)
    assert_same_bits(is_less, (image < bias).astype(np.uint8))
    assert_same_bits(dml.element_wise_if(is_less, image, bias), np.minimum(image, bias))
    assert dml.element_wise_is_nan(image, data_type="uint32").dtype == np.uint32
    assert_same_bits(dml.element_wise_add1(image, bias, fused_activation=ops.ActivationRelu()), total.clip(min=0))
    assert_same_bits(dml.value_scale_2d(image, scale=2, bias=bias.ravel()), 2 * image + bias)
    assert_same_bits(dml.cast(image, data_type=np.float16), image.astype(np.float16))


def test_adams_first_step_moves_each_parameter_by_the_rate():
    x, zeros, gradient = noise(5, 7), np.zeros((5, 7), np.float32), noise(5, 7, seed=1)
    result = dml.adam_optimizer(x, zeros, zeros, gradient, np.uint32([1]), learning_rate=0.25, epsilon=0)
    np.testing.assert_allclose(result.output_parameters, x - 0.25 * np.sign(gradient), atol=3e-7)


def test_the_functions_name_a_bad_argument():
    x = noise(2, 3)
    with refused("BTensor"):
        dml.element_wise_add(x, noise(2, 4))
    with refused("BTensor", actual="FLOAT64", expected="FLOAT32"):
        dml.element_wise_add(x, x.astype(float))
    with refused("data_type"):
        dml.cast(x, data_type="complex64")
    with refused("Min"):
        dml.element_wise_clip1(x.astype(np.int8), min=-129, max=0)
    with refused("ScaleBias"):
        dml.element_wise_exp(x, scale_bias=(1,))


OTHER = TensorDesc("float32", (2, 3, 4, 5))
REFUSALS = [
    (ops.ElementWiseMultiply, "BTensor", TensorDesc("float32", (2, 3, 4, 1))),
    (ops.ElementWiseLogicalEquals, "OutputTensor", TensorDesc("float32", (2, 3, 4, 6))),
    (ops.ElementWiseIf, "ConditionTensor", TensorDesc("uint32", (2, 3, 4, 6))),
    (ops.ElementWisePow, "ExponentTensor", OTHER),
    (ops.ElementWiseAdd1, "FusedActivation", ops.ElementWiseClip(Min=0, Max=6)),
    (ops.ElementWiseClip, "InputTensor", None),
    (ops.ElementWiseClip1, "MinMaxDataType", "float16"),
    (ops.ElementWiseClipGrad1, "MinMaxDataType", "float16"),
    (ops.ValueScale2d, "Bias", [1, 2]),
    (ops.ValueScale2d, "InputTensor", TensorDesc("float32", (3,))),
    (ops.AdamOptimizer, "TrainingStepTensor", OTHER),
    (ops.AdamOptimizer, "OutputSecondMomentTensor", OTHER),
]


@pytest.mark.parametrize(("kind", "field", "value"), REFUSALS)
def test_refusals(kind, field, value):
    with refused(field, operator=kind.type_name):
        dml.Device("reference").compile(dataclasses.replace(example(kind), **{field: value}))


def test_only_strict_limits_the_channels_of_value_scale():
    desc = ops.ValueScale2d.describe(TensorDesc("float32", (1, 2, 3, 3)), scale=1, bias=[1, 2]).desc
    dml.Device("reference").compile(desc)
    with refused("ChannelCount", actual=2):
        dml.Device("reference", strict=True).compile(desc)
