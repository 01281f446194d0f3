"""The quantising operators against ONNX Runtime, with ties, 4-bit buffers and refusals."""

import dataclasses

import ml_dtypes
import numpy as np
import pytest

import anydml as dml
from anydml import TensorDesc, ops
from tests.support import guarded
from tests.support.accuracy import assert_same_bits
from tests.support.examples import example, noise, refused


@pytest.fixture(scope="module")
def run_node():
    pytest.importorskip("onnxruntime")
    from tests.support.onnx_runtime import run_node

    return run_node


def run(device, kind, *arrays, **attributes):
    """Runs an operator as its function would, on any device. The arrays after the first may fill an array field."""
    tensors = [TensorDesc(array.dtype, array.shape) for array in arrays]
    tensors = [tensors[0], tensors[1:]] if kind in (ops.Quantize, ops.Dequantize) else tensors
    desc = kind.describe(*tensors, **attributes).desc
    named = zip(desc.tensors().items(), arrays, strict=False)
    return [*guarded.run(device, desc, {name: np.broadcast_to(a, t.Sizes) for (name, t), a in named}).values()]


def on_a_grid(*sizes):
    """Quotients by powers of two are exact in any precision, and many are ties."""
    return np.round(noise(*sizes) * 400) / 8


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_a_scale_for_each_row(device, run_node, dtype):
    x, scale, zero_point = on_a_grid(70, 1001), np.float32(2.0 ** (np.arange(70) % 4 - 2)), np.arange(70, dtype=dtype)
    (q,) = run(device, ops.ElementWiseQuantizeLinear, x, scale[:, None], zero_point[:, None])
    assert_same_bits(q, *run_node("QuantizeLinear", [x, scale, zero_point], axis=0))
    (y,) = run(device, ops.ElementWiseDequantizeLinear, q, scale[:, None], zero_point[:, None])
    assert_same_bits(y, *run_node("DequantizeLinear", [q, scale, zero_point], axis=0))


@pytest.mark.parametrize(("low", "high"), [(-20, 43.75), (3, 63.75), (-63.75, -1), (0, 0)])
def test_dynamic_quantization(device, run_node, low, high):
    x = on_a_grid(301, 299).clip(low, high)
    outputs = run(device, ops.DynamicQuantizeLinear, x)
    for actual, expected in zip(outputs, run_node("DynamicQuantizeLinear", [x], 3), strict=True):
        assert_same_bits(actual, expected.reshape(actual.shape))


def test_quantized_add_of_every_pair(device, run_node):
    a, b = np.mgrid[:256, :256].astype(np.uint8)
    inputs = [a, np.float32([0.75]), np.uint8([9]), b, np.float32([0.5]), np.uint8([200])]
    inputs += [np.float32([1]), np.uint8([20])]  # even, since ONNX Runtime adds it before rounding
    expected = run_node("QLinearAdd", [array.squeeze() for array in inputs], domain="com.microsoft")
    assert_same_bits(*run(device, ops.ElementWiseQuantizedLinearAdd, *inputs), *expected)


def test_halves_go_to_even_before_the_zero_point_is_added(device):
    x = np.float32([-2.5, -0.5, 0.5, 1.5, 2.5, 1e30, -np.inf, np.nan])
    (q,) = run(device, ops.ElementWiseQuantizeLinear, x, np.float32([1]), np.int8([1]))
    assert q.tolist() == [-1, 1, 1, 3, 3, 127, -128, 0]


def test_the_zero_point_of_wide_integers_is_taken_exactly(device):
    x, zero_point = np.int32([2**31 - 1, -(2**31)]), np.int32([2**31 - 4, 2**31 - 1])
    (y,) = run(device, ops.ElementWiseDequantizeLinear, x, np.float32([2]), zero_point)
    assert y.tolist() == [6, -(2.0**33)]


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_blocks_of_four_bit_weights(device, rng, dtype):
    limits = ml_dtypes.iinfo(dtype)
    q, zero_point = (rng.integers(limits.min, limits.max + 1, (129, n)).astype(dtype) for n in (33 * 32, 33))
    scale = rng.uniform(0.01, 1, zero_point.shape).astype(np.float32)
    steps = q.astype(np.float32) - zero_point.astype(np.float32).repeat(32, axis=1)
    (x,) = run(device, ops.Dequantize, q, scale, zero_point)
    assert_same_bits(x, steps * scale.repeat(32, axis=1))
    np.testing.assert_array_equal(*run(device, ops.Quantize, x, scale, zero_point), q)


@pytest.mark.parametrize("host", ["cpu", "reference"])
@pytest.mark.parametrize(("strides", "expected"), [(None, [0xE1, 0xA7]), ((3,), [0xA1, 0xEA, 0xAA, 0xA7])])
def test_the_low_bits_come_first_and_other_bits_stay(host, strides, expected):
    desc = ops.Quantize(
        InputTensor=TensorDesc("float32", (3,)),
        QuantizationType="scale",
        QuantizationTensors=[TensorDesc("float32", (1,))],
        OutputTensor=TensorDesc("int4", (3,), strides),
    )
    constants = {"InputTensor": np.float32([1, -2, 99]), "QuantizationTensors[0]": np.float32([1])}
    dml.Device(host).compile(desc, constants=constants)(OutputTensor=(buffer := bytearray(b"\xaa" * 4)))
    assert list(buffer) == [*expected, 0xAA, 0xAA][:4]


@pytest.mark.parametrize(
    ("dtype", "integers", "reals"),
    [
        (ml_dtypes.uint4, [0, 8, 15, 7], [-4, 0, 3.5, -0.5]),
        (np.uint8, [0, 128, 255, 7], [-64, 0, 63.5, -60.5]),
        (ml_dtypes.int4, [-8, 0, 7, 1], [-4, 0, 3.5, 0.5]),
        (np.int8, [-128, 0, 127, 1], [-64, 0, 63.5, 0.5]),
    ],
)
def test_blocks_without_a_zero_point_take_the_midpoint(dtype, integers, reals):
    scale = np.float32([0.5])
    assert dml.dequantize(np.array(integers).astype(dtype), [scale]).tolist() == reals
    assert dml.quantize(np.float32(reals), [scale], data_type=np.dtype(dtype).name).tolist() == integers


def test_the_elementwise_operators_without_a_zero_point_take_0():
    assert dml.element_wise_dequantize_linear(np.uint8([0, 200]), np.float32([0.5])).tolist() == [0, 100]
    assert dml.element_wise_quantize_linear(np.float32([0, 100]), np.float32([0.5])).tolist() == [0, 200]


def test_the_functions():
    x, scale = np.float32([[0, 1, 2, 3], [4, 5, 6, 7]]), np.float32([0.5, 2])
    assert_same_bits(dml.quantize(x, [scale]), 128 + np.uint8([[0, 2, 1, 2], [8, 10, 3, 4]]))
    four_bit = dml.quantize(x, [scale], data_type="int4")
    assert dml.dequantize(four_bit, [scale]).tolist() == [[0, 1, 2, 4], [3.5, 3.5, 6, 8]]
    assert dml.element_wise_quantize_linear(x, scale[:1], np.int8([-3])).dtype == np.int8
    q, step, zero_point = dml.dynamic_quantize_linear(x)
    np.testing.assert_allclose(dml.element_wise_dequantize_linear(q, step, zero_point), x, atol=7 / 255 / 2)
    assert_same_bits(dml.element_wise_quantized_linear_add(q, step, None, q, step, None, 2 * step), q)
    with refused("QuantizationTensors"):
        dml.dequantize(q, [])
    with refused("ScaleTensor"):
        dml.element_wise_quantize_linear(x, scale)


def single(dtype, *sizes):
    return TensorDesc(dtype, (1,) * (4 - len(sizes)) + sizes)


SCALE, ZERO_POINT = single("float32"), single("int8")
REFUSALS = [
    (ops.ElementWiseQuantizeLinear, "ScaleTensor", SCALE, ""),
    (ops.ElementWiseQuantizeLinear, "ScaleTensor", single("float16", 2, 3, 4, 6), ""),
    (ops.ElementWiseDequantizeLinear, "ZeroPointTensor", single("int8", 2, 3, 4, 6), ""),
    (ops.ElementWiseQuantizedLinearAdd, "BScaleTensor", single("float32", 6), ""),
    (ops.DynamicQuantizeLinear, "OutputZeroPointTensor", single("int8", 2), ""),
    (ops.Quantize, "QuantizationType", "none", ""),
    (ops.Quantize, "QuantizationTensors", [SCALE], ""),
    (ops.Dequantize, "QuantizationTensors", [single("float32", 4), single("int8", 4)], "[0]"),
    (ops.Dequantize, "QuantizationTensors", [ZERO_POINT, SCALE], "[0]"),
    (ops.Dequantize, "QuantizationTensors", [SCALE, SCALE], "[1]"),
    (ops.Dequantize, "QuantizationTensors", [SCALE, single("int8", 2)], "[1]"),
]


@pytest.mark.parametrize(("kind", "field", "value", "slot"), REFUSALS)
def test_refusals(kind, field, value, slot):
    with refused(field + slot, operator=kind.type_name):
        dml.Device("reference").compile(dataclasses.replace(example(kind), **{field: value}))
