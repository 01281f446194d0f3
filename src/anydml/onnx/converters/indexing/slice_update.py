"""Updates a slice of a tensor by concatenating slices, so that what is overwritten is never copied."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from anydml.core.arrays import Array
from anydml.onnx.converters.composition import as_slice, concatenate
from anydml.onnx.evaluation.tensor import Tensor
from anydml.schema.validation import MAX_RANK

MERGED_PARTS = 32  # a join of more is sliced whole, which keeps the time to convert a long chain of updates linear


def block_of(tuples: Array, shape: Sequence[int]) -> tuple[slice, ...] | None:
    """The slices that select just the elements that the index tuples do, in the same order, if there are any."""
    positions = [np.unique(column, return_counts=True)[0] for column in tuples.T]  # Alone, it imports numpy.ma.
    if math.prod(map(len, positions)) != len(tuples):
        return None
    if (np.diff(np.ravel_multi_index(tuple(tuples.T), shape[: len(positions)])) <= 0).any():
        return None
    block = [picked for picked in map(as_slice, positions) if picked is not None]
    strided_axes = sum(picked.step > 1 for picked in block)
    return tuple(block) if len(block) == len(positions) and len(shape) + strided_axes <= MAX_RANK else None


def update_slice(x: Tensor, block: Sequence[slice], values: Tensor, axis: int = 0) -> Tensor:
    """The tensor with `values` in place of a block. Its slices run forwards, and are for the axes from `axis` on."""
    if values.shape == x.shape:
        return values
    size = x.shape[axis]
    if values.shape[axis] == size:
        return update_slice(x, block[1:], values, axis + 1)
    picked = range(size)[block[0]]
    if picked.step == 1 or len(picked) == 1:
        start, stop = picked[0], picked[-1] + 1
        middle = update_slice(x.along(axis, slice(start, stop)), block[1:], values, axis + 1)
    elif len(picked) * picked.step <= size:  # as a matrix with a row for each step, of which one column is replaced
        start = min(picked[0], size - len(picked) * picked.step)
        stop = start + len(picked) * picked.step
        column = picked[0] - start
        segment = x.along(axis, slice(start, stop))
        matrix, columns = (_with_rows(tensor, axis, len(picked)) for tensor in (segment, values))
        middle = update_slice(matrix, [slice(column, column + 1), *block[1:]], columns, axis + 1).reshape(segment.shape)
    else:  # the last step is incomplete
        x = update_slice(
            x, [slice(picked[0], picked[-1], picked.step), *block[1:]], values.along(axis, slice(-1)), axis
        )
        return update_slice(
            x, [slice(picked[-1], picked[-1] + 1), *block[1:]], values.along(axis, slice(-1, None)), axis
        )
    return concatenate(
        [*_split_at_join_boundaries(x, axis, 0, start), middle, *_split_at_join_boundaries(x, axis, stop, size)], axis
    )


def _with_rows(x: Tensor, axis: int, rows: int) -> Tensor:
    return x.reshape((*x.shape[:axis], rows, -1, *x.shape[axis + 1 :]))


def _split_at_join_boundaries(x: Tensor, axis: int, start: int, stop: int) -> list[Tensor]:
    """A range of an axis, split where the tensor was concatenated, so that no slice reads the concatenation."""
    boundaries = x.join.starts if x.join and x.join.axis == axis and len(x.join.parts) <= MERGED_PARTS else ()
    bounds = [start, *(boundary for boundary in boundaries if start < boundary < stop), stop]
    return [x.along(axis, slice(*pair)) for pair in itertools.pairwise(bounds)]
