"""Scans and sorts of long rows, as loops around scans and sorts of shorter rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anydml.core.layout import ceil_div, memory_order
from anydml.core.tensor import DType
from anydml.ir.coalesce import coalesce
from anydml.ir.expr import FLOAT64, INT64, UINT32, Expr, Op, cast, is_integer, limits, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Primitive
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.view import View, temporary


@dataclass(frozen=True)
class ContinuedScan(Scan):
    """A scan with a carry-in: each row's accumulator starts from a given value."""

    start: View | None = None  # in the `scan_accumulator_type`, with size 1 on the last axis

    @property
    def reads(self) -> tuple[View, ...]:
        return (self.source, self.start) if self.start else (self.source,)


def scan_accumulator_type(dtype: DType) -> DType:
    """Floats accumulate in float64, so that a narrower result is as good as rounded once, however long its row is."""
    return dtype if is_integer(dtype) else FLOAT64


def coalesced_rows(views: Sequence[View]) -> list[View]:
    """The views with their outer axes in the first view's memory order, and coalesced. One outer axis always stays."""
    *sizes, _ = views[0].sizes
    order = [axis for axis in memory_order(sizes, views[0].strides[:-1]) if sizes[axis] > 1]
    if not order:
        return [view.pick_axes([-1])[(None,)] for view in views]
    return coalesce((view.pick_axes([*order, -1]) for view in views), range(len(order) - 1)).views


def has_interleaved_rows(view: View, least: int) -> bool:
    """Whether at least `least` adjacent rows lie closer together in memory than the elements of one row.

    The view must come from `coalesced_rows`.
    """
    return view.sizes[-2] >= least and (abs(view.strides[-2]) < abs(view.strides[-1]) or view.sizes[-1] == 1)


def scan_in_chunks(scan: Scan, length: int) -> Iterator[Primitive]:
    """Reduce-then-scan: reduces each chunk, scans those results, and then scans all chunks in parallel from them."""
    source = scan.source
    axis = len(source.sizes) - 1
    dtype = scan_accumulator_type(source.dtype)
    chunks, remainder = divmod(source.sizes[-1], length)
    order = memory_order(source.sizes, source.strides)
    # A partial last chunk needs a start too. It is not reduced, since an exclusive scan ignores its last element.
    starts = temporary("chunk totals", dtype, (*source.sizes[:-1], ceil_div(source.sizes[-1], length)), order)

    def full_chunks(view: View, size: int) -> View:
        return view.along(axis, slice(chunks * size)).split(axis, chunks, size)

    def partial_chunk(view: View, size: int) -> View:
        return view.along(axis, slice(chunks * size, None))

    k = LoopBuilder(full_chunks(source, length).sizes, reduce=[axis + 1])
    terms = cast(k.load(full_chunks(source, length)), dtype)
    k.store(full_chunks(starts, 1), k.sum(terms) if scan.reduction == Op.SUM else k.product(terms))
    yield k.build()
    yield Scan(starts, starts, scan.reduction, exclusive=True)
    for select in (full_chunks, partial_chunk) if remainder else (full_chunks,):
        yield ContinuedScan(
            source=select(source, length),
            target=select(scan.target, length),
            reduction=scan.reduction,
            exclusive=scan.exclusive,
            start=select(starts, 1),
        )


def sort_key(bits: Expr, sort: Sort) -> Expr:
    """Maps an element's bits to an unsigned key, no wider than the element, that ascends in the sort's order."""
    dtype = sort.source.dtype
    largest = 256**dtype.itemsize - 1
    sign = largest // 2 + 1
    key = cast(bits, UINT32) if dtype.itemsize < 4 else bits
    if dtype.kind == "i":
        key ^= sign
    elif dtype.kind != "u":
        magnitude = key & (sign - 1)
        infinity = int(np.array(math.inf, dtype).view(bits.dtype))
        key = where(magnitude > infinity, largest, where(key < sign, key + sign, sign - magnitude))
    return key ^ largest if sort.descending else key


def sort_best_groups(sort: Sort) -> list[Primitive]:
    """Top-K by groups of adjacent elements: a row's top K lie in the K groups with the least minimum keys.

    One pass finds the minimum of each group. Then only about sqrt(K * length) elements are sorted, twice.
    """
    source = sort.source.as_bits()
    *outer_sizes, length = source.sizes
    kept = sort.values.sizes[-1]
    axis = len(outer_sizes)
    group_size = 1 << ((length // kept).bit_length() // 2)
    groups, remainder = divmod(length, group_size)
    grouped = source.along(axis, slice(groups * group_size)).split(axis, groups, group_size)
    minima = temporary("first of each group", source.dtype, (*outer_sizes, groups))
    k = LoopBuilder(grouped.sizes, reduce=[axis + 1])
    k.store(minima.split(axis, groups, 1), k.min(sort_key(k.load(grouped), sort)))
    find_minima = k.build()
    choose_groups = _sort_keys(minima, kept)
    order_groups = _sort_keys(choose_groups.indices, kept)  # back in their original order, which keeps the sort stable

    def source_index(k: LoopBuilder, candidate_group: Expr, offset: Expr) -> Expr:
        """The partial group at the end of the row is always the last candidate."""
        group = gather_in_row(k, order_groups.values, candidate_group, outside=groups)
        return cast(group, INT64) * group_size + cast(offset, INT64)

    candidate_groups = kept + 1 if remainder else kept
    candidates = temporary("candidates", source.dtype, (*outer_sizes, candidate_groups * group_size))
    k = LoopBuilder((*outer_sizes, candidate_groups, group_size))
    index = source_index(k, k.index(axis), k.index(axis + 1))
    key = where(index < length, sort_key(gather_in_row(k, source, index), sort), limits(source.dtype)[1])
    k.store(candidates.split(axis, candidate_groups, group_size), key)
    gather_candidates = k.build()
    sort_candidates = _sort_keys(candidates, kept)

    order = sort_candidates.indices
    k = LoopBuilder(order.sizes)
    _store_sorted(k, sort, source_index(k, k.load(order) / group_size, k.load(order) % group_size))
    return [find_minima, choose_groups, order_groups, gather_candidates, sort_candidates, k.build()]


def sort_by_halves(sort: Sort) -> list[Primitive]:
    """An LSD radix sort of 64-bit keys in two passes: by the low half, and then by the high half."""
    source = sort.source.as_bits()
    low = temporary("low halves", UINT32, source.sizes)
    k = LoopBuilder(source.sizes)
    k.store(low, sort_key(k.load(source), sort))
    take_low = k.build()
    by_low = _sort_keys(low, source.sizes[-1])

    high = temporary("high halves", UINT32, source.sizes)
    k = LoopBuilder(source.sizes)
    k.store(high, sort_key(gather_in_row(k, source, k.load(by_low.indices)), sort) >> 32)
    take_high = k.build()
    by_high = _sort_keys(high, sort.values.sizes[-1])

    k = LoopBuilder(by_high.indices.sizes)
    _store_sorted(k, sort, gather_in_row(k, by_low.indices, k.load(by_high.indices)))
    return [take_low, by_low, take_high, by_high, k.build()]


def _sort_keys(keys: View, kept: int) -> Sort:
    sizes = (*keys.sizes[:-1], kept)
    values = temporary("sorted keys", keys.dtype, sizes)
    return Sort(keys, values, indices=temporary("order", UINT32, sizes), descending=False)


def row_indices(k: LoopBuilder, view: View, position: Expr) -> list[Expr]:
    """The indices of `position` in the current row, in a loop whose first axes are the view's outer axes."""
    return [*map(k.index, range(len(view.sizes) - 1)), position]


def gather_in_row(k: LoopBuilder, view: View, position: Expr, outside: int = 0) -> Expr:
    return k.gather(view, row_indices(k, view, position), outside)


def _store_sorted(k: LoopBuilder, sort: Sort, index: Expr) -> None:
    k.store(sort.indices, index)
    k.store(sort.values.as_bits(), gather_in_row(k, sort.source.as_bits(), index))
