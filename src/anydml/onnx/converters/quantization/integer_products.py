"""Matrix products and convolutions of quantised bytes. Their sums are exact, and are scaled afterwards."""

from typing import Any

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.ir.expr import FLOAT32, INT32
from anydml.onnx.converters.composition import apply
from anydml.onnx.converters.products.matmul import as_matrices, matmul, product_shape
from anydml.onnx.converters.quantization.quantized_tensor import (
    BYTES,
    Quantized,
    check_zero_point,
    none_if_zero,
    quantize,
)
from anydml.onnx.evaluation.tensor import Tensor

ROWS = -2
COLUMNS = -1


def on_matrix(parameter: Tensor, matrix: Tensor, axis: int) -> Tensor:
    """A scale or a zero point, in a shape that broadcasts to the matrix. It may vary by batch, and along `axis`."""
    if parameter.size == 1:
        return parameter.reshape(())
    reshaped = parameter[:, None] if parameter.rank == 1 and axis == ROWS else parameter
    if not suits_matrix(reshaped, matrix, axis):
        expected = f"one element, or one for each {'row' if axis == ROWS else 'column'} of {matrix.shape}"
        raise ValidationError("A scale or a zero point", verb="has shape", actual=parameter.shape, expected=expected)
    return reshaped


def suits_matrix(parameter: Tensor, matrix: Tensor, axis: int) -> bool:
    """Whether a scale or a zero point broadcasts to the matrix, and is constant along K."""
    if parameter.size == 1:
        return True
    sizes = list(matrix.shape)
    if not max(parameter.rank, 2) <= len(sizes):
        return False
    k_axis = COLUMNS if axis == ROWS else ROWS
    sizes[k_axis] = 1
    return all(own in (1, size) for own, size in zip(parameter.shape[::-1], sizes[::-1], strict=False))


def quantized_matrix(values: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int) -> Quantized:
    return Quantized(values, on_matrix(scale, values, axis), zero_point and on_matrix(zero_point, values, axis))


def integer_matmul(a: Tensor, a_zero: Tensor | None, b: Tensor, b_zero: Tensor | None) -> Tensor:
    """(a - a_zero) @ (b - b_zero) in int32. The zero points broadcast to their matrices."""
    shape, a_zero, b_zero = _check_operands(a, a_zero, b, b_zero)
    if not (a.size and b.size and _varies_only_along(a_zero, ROWS) and _varies_only_along(b_zero, COLUMNS)):
        return matmul(_centered(a, a_zero), _centered(b, b_zero))
    left, right = as_matrices(a, b)
    return apply(dml.matrix_multiply_integer, left, _flat(a_zero), right, _flat(b_zero)).reshape(shape)


def scaled_matmul(a: Quantized, b: Quantized) -> Tensor:
    """The product of the dequantised matrices, in float32."""
    shape, a_zero, b_zero = _check_operands(a.values, a.zero_point, b.values, b.zero_point)
    a_scale = a.scale.astype(FLOAT32)
    b_scale = b.scale.astype(FLOAT32)
    left, right = as_matrices(a.values, b.values)
    if not _suits_directml(a, b):
        return (integer_matmul(left, a_zero, right, b_zero).astype(FLOAT32) * (a_scale * b_scale)).reshape(shape)
    operands = left, _flat(a_scale), _flat(a_zero), right, _flat(b_scale), _flat(b_zero)
    return apply(dml.matrix_multiply_integer_to_float, *operands).reshape(shape)


def requantized_matmul(a: Quantized, b: Quantized, scale: Tensor, zero_point: Tensor) -> Tensor:
    """The product, quantised with one scale and one zero point."""
    if not _suits_directml(a, b):
        return quantize(scaled_matmul(a, b), scale, zero_point, zero_point.dtype)
    shape, a_zero, b_zero = _check_operands(a.values, a.zero_point, b.values, b.zero_point)
    left, right = as_matrices(a.values, b.values)
    a_scale, b_scale, scale = (each.astype(FLOAT32).reshape((-1,)) for each in (a.scale, b.scale, scale))
    operands = left, a_scale, _flat(a_zero), right, b_scale, _flat(b_zero), scale, zero_point
    return apply(dml.quantized_linear_matrix_multiply, *operands).reshape(shape)


def integer_convolution(
    x: Tensor, x_zero: Tensor | None, w: Tensor, w_zero: Tensor | None, **attributes: Any
) -> Tensor:
    """A convolution of bytes, in int32. The filter may have a zero point for each output channel."""
    require_bytes(x, x_zero)
    require_bytes(w, w_zero)
    return apply(dml.convolution_integer, x, none_if_zero(x_zero), w, _flat(none_if_zero(w_zero)), **attributes)


def require_bytes(values: Tensor, zero_point: Tensor | None) -> None:
    if values.dtype not in BYTES:
        raise ValidationError("A quantised input", verb="has type", actual=values.dtype, expected="int8 or uint8")
    check_zero_point(values.dtype, zero_point)


def _check_operands(
    a: Tensor, a_zero: Tensor | None, b: Tensor, b_zero: Tensor | None
) -> tuple[Sizes, Tensor | None, Tensor | None]:
    """Returns the product's shape and both zero points, with None for one that is known to be 0."""
    require_bytes(a, a_zero)
    require_bytes(b, b_zero)
    return product_shape(a, b), none_if_zero(a_zero), none_if_zero(b_zero)


def _suits_directml(a: Quantized, b: Quantized) -> bool:
    """Whether DirectML's operators apply. They take no empty matrix, and no parameter that varies by batch."""
    pairs = (a, ROWS), (b, COLUMNS)
    return all(
        x.values.size and _varies_only_along(x.scale, axis) and _varies_only_along(x.zero_point, axis)
        for x, axis in pairs
    )


def _varies_only_along(parameter: Tensor | None, axis: int) -> bool:
    return parameter is None or parameter.size == 1 or parameter.size == parameter.shape[axis]


def _flat(parameter: Tensor | None) -> Tensor | None:
    return parameter and parameter.reshape((-1,))


def _centered(values: Tensor, zero_point: Tensor | None) -> Tensor:
    return values.astype(INT32) - zero_point.astype(INT32) if zero_point else values.astype(INT32)
