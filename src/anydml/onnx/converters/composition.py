"""The building blocks of all converters: anydml's functions applied to `Tensor`s, and NumPy-like helpers."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import strides_of
from anydml.ir.expr import BOOL
from anydml.onnx.evaluation.elements import numbered, picked
from anydml.onnx.evaluation.folding import can_fold, can_fold_elements
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.requirements import require_indices
from anydml.onnx.evaluation.tensor import (
    Concatenation,
    Operand,
    Tensor,
    computed,
    constant,
    elementwise,
    empty,
    from_elements,
    full,
)
from anydml.onnx.model.types import stored_type
from anydml.schema.arguments import to_axis
from anydml.schema.validation import MAX_RANK
from anydml.symbolic import is_symbol


def apply(function: Callable[..., Any], /, *operands: Tensor | Sequence[Tensor] | None, **attributes: Any) -> Tensor:
    """Calls a function that has one result. A scalar goes in with the shape (1,), and booleans go as UINT8."""
    return computed(function(*map(_expressions, operands), **attributes))


def apply_multi_output(
    function: Callable[..., Any], *operands: Tensor | Sequence[Tensor] | None, **attributes: Any
) -> list[Tensor]:
    """Calls a function that has several results, and returns those that are present."""
    results = function(*map(_expressions, operands), **attributes)
    return [computed(result) for result in results if result is not None]


def _expressions(operand: Tensor | Sequence[Tensor] | None) -> Any:
    if isinstance(operand, Tensor):
        return operand.expression
    return None if operand is None else [tensor.expression for tensor in operand]


def with_type_of(result: Tensor, source: Tensor) -> Tensor:
    """Gives the result of a data movement its source's type, where the graph stores that type as bytes."""
    is_plain = source.dtype == stored_type(source.dtype)
    return result if is_plain else computed(result.expression, result.shape, source.dtype)


def integers(values: Tensor | Sequence[int]) -> Sizes:
    """Reads axes, sizes or the like, which older opsets have as an attribute and newer ones as an input."""
    if not isinstance(values, Tensor):
        return tuple(values)
    if values.is_float or values.rank > 1:
        raise ValidationError("An input", actual=values, expected="a list of integers")
    return values.read_elements()


def distinct_axes(axes: Tensor | Sequence[int], rank: int) -> Sizes:
    """Normalises axes, where negative ones count from the end, and refuses repeats."""
    result = tuple(to_axis(axis, rank, "axes") for axis in integers(axes))
    if len(set(result)) < len(result):
        raise ValidationError("axes", actual=integers(axes), expected="each axis at most once")
    return result


def is_all(x: Tensor, number: float) -> bool:
    """Whether every element is known to equal the number, which may be a symbol."""
    x = x.repeated or x
    if x.elements is not None:
        return all(element == number for element in x.elements)
    if x.known is None:
        return False
    return not x.size or (bool((x.known == x.known.flat[0]).all()) and x.known.flat[0].item() == number)


def require_one_of(name: str, value: Any, *allowed: Any) -> None:
    """Refuses a value of an attribute that is not among those allowed."""
    if value not in allowed:
        raise ValidationError(name, actual=repr(value), expected=" or ".join(map(repr, allowed)))


def as_tensor_like(template: Tensor, operand: Operand) -> Tensor:
    """Converts a number to a scalar of the template's type. A tensor is returned as it is."""
    return operand if isinstance(operand, Tensor) else full((), operand, template.dtype)


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    """NumPy's `where`. At least one of `a` and `b` must be a tensor."""
    template = a if isinstance(a, Tensor) else b
    assert isinstance(template, Tensor)
    a = as_tensor_like(template, a)
    b = as_tensor_like(template, b)
    require_one_type(a, b)
    return elementwise(dml.element_wise_if, condition, a, b, fold=np.where, dtype=template.dtype)


def maximum(a: Tensor, b: Operand) -> Tensor:
    require_one_type(a, b := as_tensor_like(a, b))
    return elementwise(dml.element_wise_max, a, b, fold=np.maximum)


def minimum(a: Tensor, b: Operand) -> Tensor:
    require_one_type(a, b := as_tensor_like(a, b))
    return elementwise(dml.element_wise_min, a, b, fold=np.minimum)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = parts[0]
    axis = to_axis(axis, first.rank)
    require_one_type(*parts)
    before = first.shape[:axis]
    after = first.shape[axis + 1 :]
    if any(part.rank != first.rank or (part.shape[:axis], part.shape[axis + 1 :]) != (before, after) for part in parts):
        shapes = [part.shape for part in parts]
        raise ValidationError(
            "The inputs", verb="have shapes", actual=shapes, expected=f"shapes that differ only on axis {axis}"
        )
    shape = (*before, sum(part.shape[axis] for part in parts), *after)
    parts = [part for part in parts if part.size]
    if len(parts) <= 1:
        return parts[0] if parts else empty(shape, first.dtype)
    if can_fold(parts, math.prod(shape)):
        return constant(np.concatenate([part.read() for part in parts], axis))
    if can_fold_elements(parts, math.prod(shape)):
        firsts = itertools.accumulate((part.size for part in parts), initial=0)
        numbers = np.concatenate([numbered(part.shape, at) for part, at in zip(parts, firsts, strict=False)], axis)
        elements = [element for part in parts for element in part.read_elements()]
        return from_elements(picked(elements, numbers), shape, first.dtype)
    joined = with_type_of(apply(dml.join, parts, axis=axis), first)
    joined.join = Concatenation(axis, parts, [0, *itertools.accumulate(part.shape[axis] for part in parts[:-1])])
    return joined


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    axis = to_axis(axis, parts[0].rank + 1)
    return concatenate([part.reshape((*part.shape[:axis], 1, *part.shape[axis:])) for part in parts], axis)


def split(x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    axis = to_axis(axis, x.rank)
    if any(size < 0 for size in sizes) or sum(sizes) != x.shape[axis]:
        raise ValidationError("The split", actual=tuple(sizes), expected=f"sizes that add up to {x.shape[axis]}")
    ends = itertools.accumulate(sizes)
    return [x.along(axis, slice(end - size, end)) for size, end in zip(sizes, ends, strict=True)]


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """NumPy's `take`. Known indices are checked, and evenly spaced ones become a view. Others are clamped."""
    axis = to_axis(axis, x.rank)
    length = x.shape[axis]
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if indices.is_float or indices.dtype == BOOL:
        raise ValidationError("indices", verb="has type", actual=indices.dtype, expected="an integer type")
    if 0 in shape:
        return empty(shape, x.dtype)
    if indices.elements is not None and indices.size == 1:
        return x.along(axis, indices.item()).reshape(shape)
    if indices.known is not None or not length:
        positions = checked_indices(indices.read(), length)
        if x.elements is not None and can_fold_elements([x], math.prod(shape)):
            return x.rearranged(lambda numbers: np.take(numbers, positions, axis))
        if can_fold([x, indices], math.prod(shape)):
            return constant(np.take(x.read(), positions, axis))
        if (key := as_slice(positions.ravel())) is not None:
            return x.along(axis, key).reshape(shape)
        if len(shape) <= MAX_RANK and (steps := _even_steps(positions)):
            return _strided(x.along(axis, slice(int(positions.flat[0]), None)), axis, shape, steps)
    gathered = apply(dml.gather, x, indices.reshape((-1,)), axis=axis)
    return with_type_of(gathered, x).reshape(shape)


def checked_take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`take`, for indices that come from the model and may be out of range."""
    require_indices(indices, x.shape[to_axis(axis, x.rank)])
    return take(x, indices, axis)


def _even_steps(positions: Any) -> list[int] | None:
    """The step along each axis of positions that rise evenly along all, as in the windows of an exported unfold."""
    steps = [int(np.diff(positions, axis=axis).max(initial=0)) for axis in range(positions.ndim)]
    ramps = np.ix_(*(np.arange(size) * step for size, step in zip(positions.shape, steps, strict=True)))
    return steps if np.array_equal(positions, sum(ramps, positions.flat[0])) else None


def _strided(x: Tensor, axis: int, shape: Sizes, steps: Sequence[int]) -> Tensor:
    strides = list(strides_of(x.expression.tensor))
    strides[axis : axis + 1] = [strides[axis] * step for step in steps]
    return computed(x.expression.reinterpret(shape, strides), dtype=x.dtype)


def checked_indices(indices: Any, length: Any) -> Any:
    """Checks known indices, and wraps the negative ones. `length` may be an array that broadcasts with them."""
    indices = np.asarray(indices, np.int64)
    if is_symbol(length) and indices.size and indices.min() >= 0 and int(indices.max()) < length:
        return indices
    if (outside := (indices < -np.asarray(length)) | (indices >= length)).any():
        raise ValidationError("An index", actual=indices[outside].flat[0], expected=f"one within a size of {length}")
    return np.where(indices < 0, indices + length, indices)


def as_slice(positions: Any) -> slice | None:
    """The slice that picks these positions, if they are evenly spaced."""
    first = int(positions[0])
    last = int(positions[-1])
    step = int(positions[1]) - first if len(positions) > 1 else 1
    if step == 0 or (np.diff(positions) != step).any():
        return None
    return slice(first, None if last + step < 0 else last + step, step)
