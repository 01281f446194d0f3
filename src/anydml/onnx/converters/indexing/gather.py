"""Gathers by element and by index tuple, with OneHot, Trilu, Tile and ReverseSequence."""

import math

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT64
from anydml.onnx.converters.composition import (
    apply,
    checked_indices,
    integers,
    is_all,
    require_one_of,
    take,
    where,
    with_type_of,
)
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.evaluation.folding import can_fold, can_fold_elements
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.requirements import require_indices, require_range
from anydml.onnx.evaluation.tensor import Tensor, constant, empty
from anydml.schema.arguments import to_axis
from anydml.symbolic import as_int


@converts("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = to_axis(axis, x.rank)
    x = x[addressable_slices(indices, x, axis)]
    if not indices.size:
        return empty(indices.shape, x.dtype)
    require_indices(indices, x.shape[axis])
    if indices.known is not None or not x.size:
        positions = checked_indices(indices.read(), x.shape[axis])
        if can_fold([x, indices], indices.size):
            return constant(np.take_along_axis(x.read(), positions, axis))
    return with_type_of(apply(dml.gather_elements, x, indices, axis=axis), x)


def addressable_slices(indices: Tensor, x: Tensor, axis: int) -> tuple[slice, ...]:
    """The part of the data that indices of elements can reach, since they may be shorter on the other axes."""
    if indices.rank != x.rank or any(indices.shape[own] > x.shape[own] for own in range(x.rank) if own != axis):
        expected = f"one within the data's {x.shape}, except on axis {axis}"
        raise ValidationError("indices", verb="has shape", actual=indices.shape, expected=expected)
    return tuple(slice(None if own == axis else size) for own, size in enumerate(indices.shape))


@converts("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not 0 <= batch_dims < min(x.rank, indices.rank):
        raise ValidationError(
            "batch_dims", actual=batch_dims, expected="one below the ranks of the data and the indices"
        )
    batches = indices.shape[:batch_dims]
    end = batch_dims + indices.shape[-1]
    if end > x.rank or batches != x.shape[:batch_dims]:
        expected = f"the batches of the data's {x.shape}, and at most one index for each of its other axes"
        raise ValidationError("indices", verb="has shape", actual=indices.shape, expected=expected)
    indexed = x.shape[batch_dims:end]
    shape = indices.shape[:-1] + x.shape[end:]
    if 0 in shape:
        return empty(shape, x.dtype)
    if not indexed:
        return x.reshape(batches + (1,) * (indices.rank - 1 - batch_dims) + x.shape[end:]).broadcast_to(shape)
    tuples = indices.reshape((math.prod(batches), -1, len(indexed)))
    if indices.known is not None or not x.size:
        rows = np.ravel_multi_index(tuple(np.moveaxis(checked_indices(tuples.read(), indexed), -1, 0)), indexed)
        rows += np.arange(len(rows))[:, None] * math.prod(indexed)
        return take(x.reshape((-1, *x.shape[end:])), constant(rows.reshape(indices.shape[:-1])), 0)
    for axis, length in enumerate(indexed):
        require_indices(tuples[..., axis], length)
    blocks = x.reshape((tuples.shape[0], *indexed, -1))
    return with_type_of(apply(dml.gather_nd1, blocks, tuples, batch_dimension_count=1), x).reshape(shape)


@converts("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    axis = to_axis(axis, indices.rank + 1)
    classes = as_int(depth.item())
    if classes < 1:
        raise ValidationError("depth", actual=classes, expected="at least 1")
    if values.shape != (2,):
        raise ValidationError(
            "values", verb="has shape", actual=values.shape, expected="two elements, for off and for on"
        )
    picked = indices.astype(INT64).reshape((*indices.shape[:axis], 1, *indices.shape[axis:]))
    if indices.dtype.kind != "u":
        picked = where(picked < 0, picked + classes, picked)
    labels = arange(classes).reshape((classes, *[1] * (indices.rank - axis)))
    return where(picked.equals(labels), values[1], values[0])


@converts("Trilu", "com.microsoft.Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    if x.rank < 2:
        raise ValidationError("The input", verb="has rank", actual=x.rank, expected="at least 2")
    rows, columns = map(arange, x.shape[-2:])
    diagonals = columns - rows[:, None]
    offset = 0 if k is None else k.reshape(())
    return where(diagonals >= offset if upper else diagonals <= offset, x, 0)


@converts("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    times = integers(repeats)
    if len(times) != x.rank or any(count < 0 for count in times):
        raise ValidationError("repeats", actual=times, expected=f"a count for each of the {x.rank} axes")
    shape = tuple(size * count for size, count in zip(x.shape, times, strict=True))
    if 0 in shape:
        return empty(shape, x.dtype)
    if all(size == 1 or count == 1 for size, count in zip(x.shape, times, strict=True)):
        return x.broadcast_to(shape)
    if x.elements is not None and can_fold_elements([x], math.prod(shape)):
        return x.rearranged(lambda numbers: np.tile(numbers, times))
    if can_fold([x], math.prod(shape)):
        return constant(np.tile(x.read(), times))
    return with_type_of(apply(dml.tile, x, repeats=times), x)


@converts("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    require_one_of("The pair of batch_axis and time_axis", (batch_axis, time_axis), (0, 1), (1, 0))
    if x.rank < 2 or lengths.shape != (x.shape[batch_axis],):
        expected = f"one length for each sequence of {x.shape}"
        raise ValidationError("sequence_lens", verb="has shape", actual=lengths.shape, expected=expected)
    if not x.size:
        return x
    steps = x.shape[time_axis]
    require_range(lengths, 0, steps, "A length")
    if is_all(lengths, steps):
        return x.along(time_axis, slice(None, None, -1))
    counts = where(lengths < 0, 0, lengths).astype(np.uint64)
    counts = counts.reshape([-1 if axis == batch_axis else 1 for axis in range(x.rank)])
    return with_type_of(apply(dml.reverse_subsequences, x, counts, axis=time_axis), x)
