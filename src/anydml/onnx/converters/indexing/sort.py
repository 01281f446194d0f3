"""TopK and Unique, which work by sorting."""

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT64
from anydml.onnx.converters.composition import apply, apply_multi_output, concatenate, take, with_type_of
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.evaluation.folding import can_fold
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, empty, full
from anydml.schema.arguments import to_axis


@converts("TopK")
def top_k(x: Tensor, k: Tensor | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Tensor, Tensor]:
    """The results are always in order, which `sorted=0` allows. Of equal values the earlier comes first."""
    axis = to_axis(axis, x.rank)
    count = k.item() if isinstance(k, Tensor) else k
    if not 0 <= count <= x.shape[axis]:
        raise ValidationError("k", actual=count, expected=f"one from 0 to {x.shape[axis]}")
    if 0 in (shape := (*x.shape[:axis], count, *x.shape[axis + 1 :])):
        return empty(shape, x.dtype), empty(shape, INT64)
    direction = "decreasing" if largest else "increasing"
    values, indices = apply_multi_output(dml.top_k1, x, k=count, axis=axis, axis_direction=direction)
    return with_type_of(values, x), indices.astype(INT64)


def sort(x: Tensor) -> tuple[Tensor, Tensor]:
    """A stable ascending sort along the last axis. Returns the values and their original indices."""
    if not x.is_float and can_fold([x], x.size):
        return constant(np.sort(x.read())), constant(np.argsort(x.read(), kind="stable"), INT64)
    return top_k(x, x.shape[-1], largest=0)


def starts_of_runs(ordered: Tensor) -> Tensor:
    """Whether each value differs from the one before it on the last axis. NaN counts as one value, which is last."""
    before = ordered[..., :-1]
    after = ordered[..., 1:]
    return concatenate([full((*ordered.shape[:-1], 1), True, bool), ~before.equals(after) & before.equals(before)], -1)


@converts("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The distinct slices, where each first occurs, which of them each slice is, and how often each occurs."""
    x, axis = (x.reshape((x.size,)), 0) if axis is None else (x, to_axis(axis, x.rank))
    if not (length := x.shape[axis]):
        return x, empty((0,), INT64), empty((0,), INT64), empty((0,), INT64)
    keys = _keys(x.move_axis(axis, -1).reshape((x.size // length, length)))
    ordered, order = sort(keys)
    groups = _run_numbers(ordered)
    count = groups[-1].item() + 1

    # Only the first of each run writes its position, since the others' indices are out of range.
    targets = groups + (~starts_of_runs(ordered)).astype(INT64) * count
    starts = _scattered(arange(length), targets, count)
    firsts = take(order, starts, 0)
    inverse = _scattered(groups, order, length)
    counts = concatenate([starts[1:], full((1,), length, INT64)], 0) - starts
    if not sorted:
        firsts, by_occurrence = sort(firsts)
        counts = take(counts, by_occurrence, 0)
        inverse = take(_scattered(arange(count), by_occurrence, count), inverse, 0)
    return take(x, firsts, axis), firsts, inverse, counts


def _keys(columns: Tensor) -> Tensor:
    """One number for each column, which sorts as the columns do. Each round merges pairs of rows by their ranks."""
    length = columns.shape[1]
    while (rows := columns.shape[0]) > 1:
        ordered, order = sort(columns)
        ranks = _scattered(_run_numbers(ordered), order, length)
        paired = rows - rows % 2
        columns = concatenate([ranks[:paired:2] * length + ranks[1:paired:2], ranks[paired:]], 0)
    return columns[0] if rows else full((length,), 0, INT64)


def _run_numbers(ordered: Tensor) -> Tensor:
    return apply(dml.cumulative_summation, starts_of_runs(ordered).astype(INT64), axis=-1) - 1


def _scattered(values: Tensor, positions: Tensor, length: int) -> Tensor:
    """Rows of zeros of this length, into which each value is scattered at its position."""
    rows = full((*values.shape[:-1], length), 0, values.dtype)
    return apply(dml.scatter_elements, rows, positions, values, axis=-1)
