"""Quantised tensors, and their conversion to and from floats."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, FLOAT64, INT32, UINT8
from anydml.onnx.converters.composition import concatenate, maximum, minimum
from anydml.onnx.evaluation.tensor import Tensor, computed, constant, elementwise, empty
from anydml.onnx.model.types import INT8, NARROW_TYPES, stored_type
from anydml.schema.arguments import to_axis

BYTES = (INT8, UINT8)
_WIDE_TYPES = (np.dtype(np.int16), np.dtype(np.uint16), INT32, np.dtype(np.uint32))


class Quantized(NamedTuple):
    """The real tensor (values - zero_point) * scale. The scale and the zero point broadcast to the values."""

    values: Tensor
    scale: Tensor
    zero_point: Tensor | None

    def dequantized(self) -> Tensor:
        """The real values, in the scale's type."""
        check_zero_point(self.values.dtype, self.zero_point)
        parameters = filter(None, (_float_scale(self.scale), none_if_zero(self.zero_point)))
        return elementwise(dml.element_wise_dequantize_linear, self.values, *parameters, dtype=self.scale.dtype)

    def transposed(self, axes: Sequence[int]) -> "Quantized":
        def transpose(x: Tensor) -> Tensor:
            return x.reshape((1,) * (len(axes) - x.rank) + x.shape).transpose(axes) if x.rank else x

        return Quantized(transpose(self.values), transpose(self.scale), self.zero_point and transpose(self.zero_point))


def per_tensor(values: Tensor, scale: Tensor, zero_point: Tensor | None) -> Quantized:
    return Quantized(values, as_scalar(scale), zero_point and as_scalar(zero_point))


def as_scalar(parameter: Tensor) -> Tensor:
    if parameter.size != 1:
        raise ValidationError(
            "A scale or a zero point", verb="has shape", actual=parameter.shape, expected="one element"
        )
    return parameter.reshape(())


def none_if_zero(zero_point: Tensor | None) -> Tensor | None:
    """Drops a zero point of zeros, as symmetric quantisation writes, so that the kernels need not subtract it."""
    is_zero = zero_point and zero_point.known is not None and not zero_point.known.astype(bool).any()
    return None if is_zero else zero_point


def as_bytes(x: Tensor) -> Tensor:
    """Retypes integers of under 8 bits as the bytes that hold them."""
    if x.dtype not in NARROW_TYPES:
        return x
    return computed(x.expression, x.shape) if x.known is None else constant(x.known.astype(NARROW_TYPES[x.dtype]))


def check_zero_point(dtype: DType, zero_point: Tensor | None) -> None:
    """Checks `dtype`, the type of the quantised values, and that the zero point has it too."""
    if dtype not in (*NARROW_TYPES, *BYTES, *_WIDE_TYPES):
        raise ValidationError(
            "The quantised tensor", verb="has type", actual=dtype, expected="an integer of 2 to 32 bits"
        )
    if zero_point and zero_point.dtype != dtype:
        raise ValidationError(
            "The zero point", verb="has type", actual=zero_point.dtype, expected=f"the quantised tensor's {dtype}"
        )


def _float_scale(scale: Tensor) -> Tensor:
    if not scale.is_float:
        raise ValidationError("The scale", verb="has type", actual=scale.dtype, expected="a float of 16 to 64 bits")
    return scale


def quantize(x: Tensor, scale: Tensor, zero_point: Tensor | None, dtype: DType) -> Tensor:
    """round(x / scale) + zero_point, with halves to even, held within the range of the type."""
    check_zero_point(dtype, zero_point)
    if not x.size:
        return empty(x.shape, dtype)
    real = FLOAT64 if FLOAT64 in (x.dtype, scale.dtype) else FLOAT32
    x = x.astype(real)
    scale = _float_scale(scale).astype(real)
    parameters = filter(None, (scale, none_if_zero(zero_point)))
    if dtype in _WIDE_TYPES:  # DirectML quantises only to bytes.
        whole = elementwise(dml.element_wise_round, x / scale)
        return (whole + zero_point.astype(real) if zero_point else whole).astype(dtype)
    byte = stored_type(dtype)
    y = elementwise(dml.element_wise_quantize_linear, x, *parameters, dtype=byte, data_type=byte.name)
    if dtype == byte:
        return y
    limits = ml_dtypes.iinfo(dtype)
    return computed(minimum(maximum(y, limits.min), limits.max).expression, x.shape, dtype)


def requantize(x: Tensor, scale: Tensor, zero_point: Tensor | None, default: DType) -> Tensor:
    """The last step of an operator on quantised tensors, with one scale and one zero point."""
    return quantize(
        x, as_scalar(scale), zero_point and as_scalar(zero_point), zero_point.dtype if zero_point else default
    )


def quantize_dynamically(x: Tensor) -> Quantized:
    """Quantises to uint8, with the scale and the zero point that just cover the values and 0."""
    if not x.size:
        return Quantized(empty(x.shape, UINT8), constant(1, FLOAT32), constant(0, UINT8))
    values, scale, zero_point = dml.dynamic_quantize_linear(x.expression)
    return Quantized(computed(values, x.shape), computed(scale, ()), computed(zero_point, ()))


def along_axis(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    """Reshapes a per-tensor or per-axis scale or zero point, so that it broadcasts to x."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = to_axis(axis, x.rank)
    if parameter.shape != (x.shape[axis],):
        expected = f"one element, or {(x.shape[axis],)} for axis {axis} of {x.shape}"
        raise ValidationError("A scale or a zero point", verb="has shape", actual=parameter.shape, expected=expected)
    return parameter.reshape(parameter.shape + (1,) * (x.rank - 1 - axis))


def by_blocks(
    function: Callable[..., Tensor], x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int
) -> Tensor:
    """Calls function(x, scale, zero_point) for blockwise quantisation along an axis. The last block may be short."""
    axis = to_axis(axis, x.rank)
    before = x.shape[:axis]
    length = x.shape[axis]
    after = x.shape[axis + 1 :]
    if block_size < 1:
        raise ValidationError("block_size", actual=block_size, expected="at least 1")
    shape = (*before, -(-length // block_size), *after)
    for parameter in filter(None, (scale, zero_point)):
        if parameter.shape != shape:
            why = f"Axis {axis} of {x.shape} is in blocks of {block_size}."
            raise ValidationError(
                "A scale or a zero point", verb="has shape", actual=parameter.shape, expected=shape, why=why
            )

    def blocks(first: int, count: int, size: int) -> Tensor:
        def cut(tensor: Tensor, start: int, each: int) -> Tensor:
            part = tensor.along(axis, slice(start, start + count * each))
            return part.reshape((math.prod(before), count, each, math.prod(after)))

        y = function(cut(x, first * block_size, size), cut(scale, first, 1), zero_point and cut(zero_point, first, 1))
        return y.reshape((*before, count * size, *after))

    whole, rest = divmod(length, block_size)
    if not (whole and rest):
        return blocks(0, shape[axis], rest or block_size)
    return concatenate([blocks(0, whole, block_size), blocks(whole, 1, rest)], axis)


def dequantize_blocks(x: Tensor, scale: Tensor, zero_point: Tensor | None, axis: int, block_size: int) -> Tensor:
    return by_blocks(lambda *operands: Quantized(*operands).dequantized(), x, scale, zero_point, axis, block_size)
