"""A number in an attribute keeps its value, or is refused."""

import math
import pickle

import ml_dtypes
import numpy as np
import pytest

import anydml as dml
from anydml import TensorDesc, abi, ops
from tests.support.applying import applied
from tests.support.examples import refused

PRIME = 1_000_000_007  # A FLOAT makes it 1,000,000,000.

HELD = [
    ("int32", PRIME),
    ("uint32", 2**32 - 2),
    ("int64", 2**31 - 1),
    ("int64", float(PRIME)),
    ("int64", np.int64(2**62 + 1)),
    ("uint64", 2**64 - 2),
    ("float64", 2**53 - 1),
    ("float64", 0.1),
    ("float64", 1e300),
    ("float64", 1e-300),
]

# Each function takes zeros, and has the number as its result's last element.
STORES = {
    "PaddingValue": lambda x, number, **out: dml.padding(x, end_padding=1, padding_value=number, **out),
    "Min": lambda x, number, **out: dml.element_wise_clip(x, min=number, max=math.inf, **out),
}


def in_a_graph(function, x):
    graph = dml.Graph()
    y = function(graph.input("x", TensorDesc(x.dtype, x.shape)))
    return pickle.loads(pickle.dumps(dml.Device("cpu").compile(graph, outputs={"y": y})))(x=x)["y"]


@pytest.mark.parametrize(("dtype", "number"), HELD)
@pytest.mark.parametrize("field", STORES)
def test_functions_carry_what_the_tensor_holds(dtype, number, field):
    x, function = np.zeros(2, dtype), STORES[field]
    y = function(x, number)
    assert y.tolist()[-1] == number
    assert function(x, number, out=np.zeros_like(y)).tolist()[-1] == number
    assert in_a_graph(lambda x: function(x, number), x).tolist()[-1] == number


@pytest.mark.parametrize(("dtype", "number"), HELD)
def test_a_diagonal_carries_it(dtype, number):
    y = dml.diagonal_matrix(sizes=(2, 3), data_type=dtype, offset=1, value=number)
    assert y.tolist() == [[0, number, 0], [0, 0, number]]


def test_bounds_are_carried(device):
    x = np.int32([-(2**31), PRIME - 1, PRIME, PRIME + 1, 2**31 - 1])
    for kind, arrays, bounds, expected in [
        (ops.ElementWiseClip, [x], {"min": -2.5, "max": PRIME}, x.clip(-2, PRIME)),
        (ops.ElementWiseClip, [x], {"min": PRIME, "max": 1e30}, x.clip(PRIME)),
        (ops.ElementWiseThreshold, [x], {"min": PRIME}, x.clip(PRIME)),
        (ops.ElementWiseClipGrad, [x, np.ones_like(x)], {"min": 0, "max": PRIME}, [0, 1, 0, 0, 0]),
        (ops.ElementWiseClipGrad, [x, np.ones_like(x)], {"min": -math.inf, "max": 2**31 - 1}, [1, 1, 1, 1, 0]),
    ]:
        np.testing.assert_array_equal(applied(device, kind, *arrays, **bounds)[0], expected)


def test_no_integer_is_at_a_bound_beyond_its_type(device):
    x = np.uint8([0, 9, 255])
    for low, high, expected in (-1, 256, [1, 1, 1]), (0, 300, [0, 1, 1]), (-1, 255, [1, 1, 0]):
        assert applied(device, ops.ElementWiseClipGrad, x, np.ones_like(x), min=low, max=high)[0].tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "number"),
    [
        ("int8", 300),
        ("int32", 2**31),
        ("int32", 1e10),
        ("int32", math.nan),
        ("uint64", 2**64),
        ("float16", 1e5),
        ("float16", 1e-8),
        (ml_dtypes.bfloat16, 3.4e38),
        ("float32", 1e39),
        ("float32", 1e-50),
        ("float64", 10**400),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_the_tensor_cannot_hold_is_refused(dtype, number):
    x, made = np.zeros(2, dtype), {"sizes": (2, 2), "data_type": dtype}
    for field, function in [
        *((field, lambda function=function: function(x, number)) for field, function in STORES.items()),
        ("Min", lambda: dml.element_wise_threshold(x, min=number)),
        ("Min", lambda: dml.element_wise_clip1(x, min=number, max=1)),
        ("Min", lambda: dml.element_wise_clip_grad(x, x, min=number, max=1)),
        ("Max", lambda: dml.element_wise_clip(x, min=0, max=-2 * number)),
        ("PaddingValue", lambda: dml.padding1(x, end_padding=1, padding_value=number)),
        ("Value", lambda: dml.diagonal_matrix(**made, value=number)),
        ("Value", lambda: dml.fill_value_constant(**made, value=number)),
        ("ValueDelta", lambda: dml.fill_value_sequence(**made, value_delta=number)),
    ]:
        with refused(field):
            function()


@pytest.mark.parametrize("function", [dml.element_wise_clip, dml.element_wise_clip1])
def test_bounds_beyond_a_type_of_floats_hold_nothing_back(function):
    x = np.float16([-65504, 1, 65504, math.inf])
    assert function(x, min=-1e9, max=1e9).tolist() == x.tolist()


def test_floats_are_still_rounded():
    assert dml.padding(np.ones(1, "f"), end_padding=1, padding_value=2**31 - 1)[1] == 2**31
    assert dml.activation_linear(np.zeros(1), alpha=1, beta=-1e12)[0] == np.float32(-1e12)


@pytest.mark.parametrize(
    ("field", "call"),
    [
        ("ScaleBias.Bias", lambda: dml.element_wise_identity(np.int64([1]), scale_bias=(1, PRIME))),
        ("ScaleBias.Scale", lambda: dml.element_wise_abs(np.int32([1]), scale_bias=(float(PRIME), 0))),
        ("ScaleBias.Scale", lambda: dml.element_wise_exp(np.float32([1]), scale_bias=(1e-50, 0))),
        ("Threshold", lambda: dml.activation_shrink(np.int32([1]), threshold=PRIME)),
        ("Beta", lambda: dml.activation_linear(np.zeros(1), alpha=1, beta=PRIME)),
        ("Exponent", lambda: dml.element_wise_constant_pow(np.float32([-1]), exponent=2**24 + 1)),
        ("Epsilon", lambda: dml.mean_variance_normalization2(np.ones(4), axes=0, epsilon=1e-50)),
        ("Max", lambda: dml.element_wise_clip_grad(np.uint32([0]), np.uint32([1]), min=-1, max=PRIME)),
    ],
)
def test_what_no_operator_carries_is_refused(field, call):
    with refused(field):
        call()


def clip(dtype, high):
    tensor = TensorDesc(dtype, (1,))
    return ops.ElementWiseClip(InputTensor=tensor, OutputTensor=tensor, Min=0, Max=high)


def test_a_description_refuses_what_its_struct_would_change():
    for dtype, high in ("int64", PRIME), ("int32", float(PRIME)), ("int64", 2**31 - 1), ("float64", PRIME):
        with refused("Max"):
            clip(dtype, high)
    with refused("Value"):
        ops.DiagonalMatrix(OutputTensor=TensorDesc("int8", (2, 2)), Value=300)


def test_a_float_in_a_struct_saturates():
    for high in 2**31 - 1, 1e30:
        desc = abi.from_struct(abi.to_struct(clip("int32", high)))
        assert dml.Device("cpu").compile(desc)(InputTensor=np.int32([2**31 - 1]))["OutputTensor"][0] == 2**31 - 1
    desc = abi.from_struct(abi.to_struct(ops.DiagonalMatrix(OutputTensor=TensorDesc("int8", (1, 1)), Value=1e9)))
    assert dml.Device("cpu").compile(desc)()["OutputTensor"].item() == 127


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("scale_bias", [(1, 1), (1, -1), (3, 2**40), (-1, 2**62), (2**70, 0), (0, 7)])
def test_a_whole_scale_and_bias_are_exact_for_64_bits(device, dtype, scale_bias):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([low, low + 1, 0, 2**53 + 1, 2**62 + 1, (high - 2**40) // 3, (high - 2**40) // 3 + 1, high], dtype)
    exact = [value * scale_bias[0] + scale_bias[1] for value in x.tolist()]
    (y,) = applied(device, ops.ElementWiseIdentity, x, scale_bias=scale_bias)
    assert y.tolist() == [min(max(value, low), high) for value in exact]
    (y,) = applied(device, ops.ElementWiseClip, x, min=1, max=2**62 + 3, scale_bias=scale_bias)
    assert y.tolist() == [min(max(value, 1), 2**62 + 3) for value in exact]


def test_bounds_are_exact_beside_a_fractional_scale(device):
    (y,) = applied(device, ops.ElementWiseClip1, np.int64([2**62]), min=0, max=2**60 + 1, scale_bias=(0.5, 0))
    assert y.item() == 2**60 + 1


def test_a_model_file_refuses_an_integer_that_would_change():
    source = clip("int64", 1).to_json()
    source["desc"]["Max"] = PRIME
    with refused("Max"):
        dml.from_json(source)
    source["desc"]["Max"] = 2**63 - 1
    assert dml.from_json(source).Max == 2**63
