"""Writing at indices. Known indices are checked, and an update at any other that is out of range is dropped."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import BOOL, FLOAT64, INT64
from anydml.onnx.converters.composition import (
    apply,
    checked_indices,
    concatenate,
    maximum,
    minimum,
    require_one_of,
    take,
    where,
    with_type_of,
)
from anydml.onnx.converters.elementwise.arithmetic import modulus
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.converters.indexing.gather import addressable_slices
from anydml.onnx.converters.indexing.slice_update import block_of, update_slice
from anydml.onnx.converters.indexing.sort import sort, starts_of_runs
from anydml.onnx.evaluation.folding import can_fold
from anydml.onnx.evaluation.operand_checks import require_one_type, require_shape
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.requirements import require_indices
from anydml.onnx.evaluation.tensor import Tensor, constant, full
from anydml.schema.arguments import to_axis

Combine = Callable[[Tensor, Tensor], Tensor]

_NUMERIC_COMBINERS: dict[str, Combine] = {"add": operator.add, "mul": operator.mul, "max": maximum, "min": minimum}
_BOOLEAN_COMBINERS: dict[str, Combine] = {"add": maximum, "mul": minimum, "max": maximum, "min": minimum}
_REDUCTIONS = ("none", *_NUMERIC_COMBINERS, "mean")


@converts("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    require_one_of("reduction", reduction, *_REDUCTIONS)
    if not indices.rank or indices.shape[-1] > x.rank:
        raise ValidationError(
            "indices", verb="has shape", actual=indices.shape, expected=f"a last size of at most {x.rank}"
        )
    indexed = x.shape[: indices.shape[-1]]
    inner = x.shape[indices.shape[-1] :]
    _check_updates(updates, x, indices.shape[:-1] + inner)
    if not updates.size:
        return x
    tuples = indices.reshape((math.prod(indices.shape[:-1]), len(indexed)))
    if indexed and (indices.known is not None or not x.size):
        block = block_of(checked_indices(tuples.read(), indexed), x.shape)
        if block and reduction != "mean":
            old = x[block]
            new = updates.reshape(old.shape)
            return update_slice(x, block, new if reduction == "none" else _combiner(reduction, x)(old, new))
    rows = _row_numbers([tuples[:, axis] for axis in range(len(indexed))], indexed).broadcast_to(tuples.shape[:1])
    width = math.prod(inner)
    return _scatter_rows(x.reshape((-1, width)), rows, updates.reshape((-1, width)), reduction).reshape(x.shape)


@converts("ScatterElements", "Scatter")
def scatter_elements(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none") -> Tensor:
    require_one_of("reduction", reduction, *_REDUCTIONS)
    axis = to_axis(axis, x.rank)
    addressable_slices(indices, x, axis)
    _check_updates(updates, x, indices.shape)
    if not updates.size:
        return x
    coordinates = [indices if own == axis else _along(size, own, x.rank) for own, size in enumerate(indices.shape)]
    rows = _row_numbers(coordinates, x.shape).reshape((-1,))
    return _scatter_rows(x.reshape((-1, 1)), rows, updates.reshape((-1, 1)), reduction).reshape(x.shape)


@converts("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, write_indices: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    """Each batch's update is written from its own index on. The indices stay data, since they change at each call."""
    require_one_of("mode", mode, "linear", "circular")
    if (axis := to_axis(axis, cache.rank)) == 0:
        raise ValidationError("axis", actual=axis, expected="one after the axis of batches")
    length = cache.shape[axis]
    steps = min(update.shape[axis], length) if update.rank == cache.rank else length
    _check_updates(update, cache, (*cache.shape[:axis], steps, *cache.shape[axis + 1 :]))
    if not update.size:
        return cache
    if write_indices is None:
        return update_slice(cache, [slice(steps)], update, axis)
    require_shape("write_indices", write_indices, cache.shape[:1])
    positions = write_indices.reshape((-1, *[1] * (cache.rank - 1))) + _along(steps, axis, cache.rank)
    if mode == "circular":
        positions = modulus(positions, constant(length, INT64))
    require_indices(positions, length)
    return with_type_of(
        apply(dml.scatter_elements, cache, positions.broadcast_to(update.shape), update, axis=axis), cache
    )


def _check_updates(updates: Tensor, x: Tensor, shape: Sequence[int]) -> None:
    require_one_type(x, updates)
    require_shape("updates", updates, shape)


def _combiner(reduction: str, x: Tensor) -> Combine:
    return (_BOOLEAN_COMBINERS if x.dtype == BOOL else _NUMERIC_COMBINERS)[reduction]


def _along(size: int, axis: int, rank: int) -> Tensor:
    """The positions on one axis, in a shape that broadcasts over the others."""
    return arange(size).reshape((size, *[1] * (rank - axis - 1)))


def _row_numbers(coordinates: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    """Row-major positions, with one past the last wherever a coordinate is out of range."""
    rows = constant(0, INT64)
    is_inside = constant(True)
    for coordinate, size in zip(coordinates, sizes, strict=True):
        require_indices(coordinate, size)
        if coordinate.known is not None or not size:
            index = constant(checked_indices(coordinate.read(), size))
        else:
            index = coordinate.astype(INT64)
            is_inside &= (index >= -size) & (index < size)
            index = where(index < 0, index + size, index)
        rows = rows * size + index
    return where(is_inside, rows, math.prod(sizes))


def _scatter_rows(x: Tensor, rows: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """Updates the rows of a matrix. Sorting brings those of one row together, so that each row is written once."""
    if reduction == "none":
        if can_fold([x, rows, updates], x.size):
            result = x.read().copy()
            result[rows.read()] = updates.read()
            return constant(result)
        # Backwards, the first of each run is the last update, which wins.
        rows, order = sort(rows[::-1])
        values = take(updates, (rows.size - 1) - order, 0)
    else:
        rows, order = sort(rows)
        old = take(x, rows, 0).widened()
        new = take(updates, order, 0).widened()
        if reduction == "mean":
            values = _mean_of_runs(rows, old, new, x.shape[0])
        else:
            combine = _combiner(reduction, x)
            values = combine(old, _reduce_runs(rows, new, combine))
    targets = where(starts_of_runs(rows), rows, x.shape[0])
    return with_type_of(apply(dml.scatter_nd, x, targets[:, None], values.astype(x.dtype)), x)


def _mean_of_runs(keys: Tensor, old: Tensor, new: Tensor, key_count: int) -> Tensor:
    """The mean of each key's updates and old value. Integers round down. Terms are divided first against overflow."""
    if old.dtype == BOOL:
        raise ValidationError("The data", verb="has type", actual=BOOL, expected="a type of numbers, for a mean")
    wide_integer = old.dtype if old.dtype.itemsize == 8 else INT64
    wide = FLOAT64 if old.is_float else wide_integer
    totals = _scatter_rows(full((key_count, 1), 1, INT64), keys, full((keys.size, 1), 1, INT64), "add")
    counts = take(totals, keys, 0).astype(wide)
    old = old.astype(wide)
    new = new.astype(wide)
    quotients = old / counts + _reduce_runs(keys, new / counts, operator.add)
    if old.is_float:
        return quotients
    rest = old - old / counts * counts + _reduce_runs(keys, new - new / counts * counts, operator.add)
    return quotients + (rest - modulus(rest, counts)) / counts


def _take_clamped(x: Tensor, rows: Tensor) -> Tensor:
    return with_type_of(apply(dml.gather, x, rows, axis=0), x)


def _reduce_runs(keys: Tensor, values: Tensor, combine: Combine) -> Tensor:
    """A segmented suffix scan: combines each row with the later rows of its key. Recursive halving keeps it linear.

    The results at even positions are those for the rows merged in pairs. One at an odd position follows from the next.
    """
    count = keys.size
    if count == 1 or (keys.known is not None and np.diff(keys.known).all()):
        return values
    positions = arange(count).read()
    run_continues = ~concatenate([starts_of_runs(keys)[1:], constant([True])], 0)[:, None]
    evens = values[::2]
    odds = _take_clamped(values, constant(positions[::2] + 1))
    at_evens = _reduce_runs(keys[::2], where(run_continues[::2], combine(evens, odds), evens), combine)
    ahead = _take_clamped(at_evens, constant((positions + 1) // 2))
    return where(constant(positions[:, None] % 2 == 0), ahead, where(run_continues, combine(values, ahead), values))
