"""Tensors that are made from a shape or a few numbers."""

import math
from typing import Any

import numpy as np

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.layout import ceil_div
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, FLOAT64, INT64
from anydml.onnx.converters.composition import integers
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, computed, constant, full
from anydml.onnx.model.types import FLOAT_TYPES, to_dtype, to_element_type
from anydml.symbolic import is_symbol, larger, one_instruction


@converts("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    value = np.zeros((), FLOAT32) if value is None else value
    return full(integers(shape), value.reshape(()), to_dtype(to_element_type(value.dtype), "value"))


@converts("Range")
def arithmetic_range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    """Each float is rounded once from float64, which is as exact as any `stash_type` asks."""
    require_one_type(start, limit, delta)
    if not start.is_float and not start.is_constant and (step := delta.item()):
        # Only the length is read, so one stage serves every position.
        count: int = larger(ceil_div((limit.astype(INT64) - start.astype(INT64)).item(), step), 0)
        return _multiples(count, step, INT64).astype(start.dtype) + start.reshape(())
    first = start.item()
    end = limit.item()
    step = delta.item()
    count = _range_length(start.dtype, first, end, step)
    wide = FLOAT64 if start.is_float else INT64
    return (_multiples(count, step, wide) + start.reshape(()).astype(wide)).astype(start.dtype)


def _multiples(count: int, step: float, dtype: DType) -> Tensor:
    positions = arange(count).astype(dtype)
    return positions if step == 1 else positions * step


@one_instruction
def _range_length(dtype: DType, first: Any, end: Any, step: Any) -> int:
    """A float32 distance is rounded to float32, as it is in the programs that models come from."""
    if step == 0 or not all(map(math.isfinite, (first, end, step))):
        raise ValidationError(
            "The range", actual=(first, end, step), expected="finite numbers, and a step other than 0"
        )
    distance: Any = float(np.float32(end) - np.float32(first)) if dtype == FLOAT32 else end - first
    return max(math.ceil(distance / step) if dtype in FLOAT_TYPES else ceil_div(distance, step), 0)


def arange(count: int) -> Tensor:
    """0 to count - 1 in INT64, within the limit on constants."""
    builder = current_builder()
    builder.count_constant(count * INT64.itemsize)
    return computed(builder.positions(count)) if is_symbol(count) and count > 1 else constant(np.arange(count), INT64)


@converts("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    if x.rank != 2:
        raise ValidationError("The input", verb="has rank", actual=x.rank, expected=2)
    rows, columns = map(arange, x.shape)
    return (rows[:, None] + k).equals(columns).astype(x.dtype if dtype is None else to_dtype(dtype, "dtype"))
