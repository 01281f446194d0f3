"""Sums of integers that pass 32 bits on their way to a float or a quantised value."""

import numpy as np
import pytest

from anydml import TensorDesc, ops
from tests.support import guarded

ONE = np.float32([1])


def run(device, kind, *arrays, constants=(), **attributes):
    desc = kind.describe(*(None if a is None else TensorDesc(a.dtype, a.shape) for a in arrays), **attributes).desc
    given = zip(kind.tensor_names()[0], arrays, strict=False)
    inputs = {name: a.reshape(desc.tensor(name).Sizes) for name, a in given if a is not None}
    return guarded.run(device, desc, inputs, constants=constants)["OutputTensor"]


@pytest.mark.parametrize(("batch", "rows", "k_size"), [((), 1, 34_000), ((), 3, 65_536), ((2,), 2, 70_001)], ids=str)
@pytest.mark.parametrize("constants", [(), ("BTensor",)], ids=["fresh", "constant"])
def test_matrix_products(device, rng, batch, rows, k_size, constants):
    a = rng.integers(254, 256, (*batch, rows, k_size), np.uint8)
    b, b_zero = rng.integers(-128, -126, (*batch, k_size, 3), np.int8), np.int8([127, -128, 126])
    a_zero = np.arange(rows, dtype=np.uint8)
    exact = (a - a_zero[:, None].astype(np.int64)) @ (b - b_zero.astype(np.int64))
    assert exact.min() < -(2**31)
    operands = a, ONE, a_zero, b, ONE, b_zero
    y = run(device, ops.MatrixMultiplyIntegerToFloat, *operands, constants=constants)
    np.testing.assert_array_equal(y, exact.astype(np.float32))
    y = run(device, ops.QuantizedLinearMatrixMultiply, *operands, ONE * 2**26, np.int8([0]), constants=constants)
    np.testing.assert_array_equal(y, np.rint(exact / 2**26))


@pytest.mark.parametrize(
    ("dtype", "value", "k_size"), [("uint8", 255, 33_025), ("uint8", 255, 33_026), ("int8", -128, 2**17)]
)
def test_the_first_k_that_passes_32_bits(device, dtype, value, k_size):
    a = np.full((1, k_size), value, dtype)
    y = run(device, ops.MatrixMultiplyIntegerToFloat, a, ONE, None, a.T, ONE)
    assert y.item() == np.float32(value * value * k_size)


@pytest.mark.parametrize(("channels", "bias"), [(3800, -(2**28)), (3600, 2**29), (8, 2**31 - 1)])
def test_a_quantised_convolution_and_its_bias(device, channels, bias):
    x, w = np.full((1, channels, 3, 3), 255, np.uint8), np.full((2, channels, 3, 3), 127, np.int8)
    operands = x, ONE, None, w, ONE, np.int8([-128]), np.int32([bias, 0]), ONE * 2**24, np.uint8([0])
    y = run(device, ops.QuantizedLinearConvolution, *operands, start_padding=(0, 1))
    exact = 255 * 255 * channels * np.array([6, 9]) + np.array([[bias], [0]])
    np.testing.assert_array_equal(y[0, :, 0], np.rint(exact / 2**24))


def test_a_quantised_average(device_name, device):
    if device_name == "interpreter":
        pytest.skip("nine million elements take the interpreter too long")
    x = np.full((1, 1, 3000, 3000), 255, np.uint8)
    y = run(device, ops.QuantizedLinearAveragePooling, x, ONE, None, ONE, window_size=3000, include_padding=False)
    assert y.item() == 255
