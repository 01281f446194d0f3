"""Tensors that are made from a shape or a few numbers."""

import math

import numpy as np

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.layout import ceil_div
from anydml.onnx.converters.composition import integers
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, full, require_one_type
from anydml.onnx.model.types import FLOAT32, FLOAT64, INT64, to_dtype, to_element_type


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
        count = max(ceil_div((limit.astype(INT64) - start.astype(INT64)).item(), step), 0)
        return constant((step * arange(count)).astype(start.dtype)) + start.reshape(())
    first = start.item()
    end = limit.item()
    step = delta.item()
    if step == 0 or not all(map(math.isfinite, (first, end, step))):
        raise ValidationError(
            "The range", actual=(first, end, step), expected="finite numbers, and a step other than 0"
        )
    count = max(math.ceil(_distance(start, first, end) / step) if start.is_float else ceil_div(end - first, step), 0)
    return constant((first + step * arange(count).astype(FLOAT64 if start.is_float else INT64)).astype(start.dtype))


def _distance(start: Tensor, first: float, end: float) -> float:
    """The subtraction is rounded to float32 if the numbers are, as it is in the programs that models come from."""
    return float(np.float32(end) - np.float32(first)) if start.dtype == FLOAT32 else end - first


def arange(count: int) -> Array:
    """0 to count - 1, within the limit on constants."""
    current_builder().count_constant(count * INT64.itemsize)
    return np.arange(count, dtype=INT64)


@converts("EyeLike")
def eye_like(x: Tensor, *, dtype: int | None = None, k: int = 0) -> Tensor:
    if x.rank != 2:
        raise ValidationError("The input", verb="has rank", actual=x.rank, expected=2)
    rows, columns = (constant(arange(size)) for size in x.shape)
    return (rows[:, None] + k).equals(columns).astype(x.dtype if dtype is None else to_dtype(dtype, "dtype"))
