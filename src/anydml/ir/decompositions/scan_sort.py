"""Scans and sorts of long lines, as loops around scans and sorts of shorter ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anydml.core.layout import memory_order
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT64, INT64, UINT32, Expr, Op, cast, is_integer, limits, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Primitive, Program
from anydml.ir.scan_sort import Scan, Sort
from anydml.ir.view import View, temporary


@dataclass(frozen=True)
class ContinuedScan(Scan):
    """It starts from a total for each line, in the `scan_accumulator_type`, with size 1 on the last axis."""

    start: View | None = None

    @property
    def reads(self) -> tuple[View, ...]:
        return (self.source, self.start) if self.start else (self.source,)


def scan_accumulator_type(dtype: DType) -> DType:
    """Floats run in float64, so that a narrower result is as good as rounded once, however long its line is."""
    return dtype if is_integer(dtype) else FLOAT64


def coalesced_rows(views: Sequence[View]) -> list[View]:
    """With the axes of lines in the first view's memory order, and merged as far as they go. One is always left."""
    *sizes, _ = views[0].sizes
    order = [axis for axis in memory_order(sizes, views[0].strides[:-1]) if sizes[axis] > 1]
    views = [view.pick_axes([*order, -1]) if order else view.pick_axes([-1])[(None,)] for view in views]
    for axis in reversed(range(len(order) - 1)):
        if all(view.can_merge(axis) for view in views):
            views = [view.merge(axis) for view in views]
    return list(views)


def has_interleaved_rows(view: View, least: int) -> bool:
    """Whether at least so many neighbouring lines lie closer together than the elements of one. It is arranged."""
    return view.sizes[-2] >= least and (abs(view.strides[-2]) < abs(view.strides[-1]) or view.sizes[-1] == 1)


def scan_in_chunks(scan: Scan, length: int) -> Iterator[Primitive]:
    """The total of each chunk, then a scan of the totals, from which all chunks go on at once."""
    source, axis, dtype = scan.source, len(scan.source.sizes) - 1, scan_accumulator_type(scan.source.dtype)
    chunks, left = divmod(source.sizes[-1], length)
    order = memory_order(source.sizes, source.strides)
    # One more than the whole chunks, for what is left over. An exclusive scan makes no use of its last element.
    starts = temporary("chunk totals", dtype, (*source.sizes[:-1], chunks + (left > 0)), order)

    def whole(view: View, size: int) -> View:
        return view.along(axis, slice(chunks * size)).split(axis, chunks, size)

    def rest(view: View, size: int) -> View:
        return view.along(axis, slice(chunks * size, None))

    p = Program({}, {})
    with p.loop(whole(source, length).sizes, reduce=[axis + 1]) as k:
        terms = cast(k.load(whole(source, length)), dtype)
        k.store(whole(starts, 1), k.sum(terms) if scan.reduction == Op.SUM else k.product(terms))
    yield from p.primitives
    yield Scan(starts, starts, scan.reduction, exclusive=True)
    for part in (whole, rest) if left else (whole,):
        views = part(source, length), part(scan.target, length)
        yield ContinuedScan(*views, scan.reduction, scan.exclusive, part(starts, 1))


def sort_key(bits: Expr, sort: Sort) -> Expr:
    """From an element's bits, a number that is less for those that come first. It has no more bits than they have."""
    dtype, largest = sort.source.dtype, 256**sort.source.dtype.itemsize - 1
    key, sign = cast(bits, UINT32) if dtype.itemsize < 4 else bits, largest // 2 + 1
    if dtype.kind == "i":
        key ^= sign
    elif dtype.kind != "u":
        magnitude, infinity = key & (sign - 1), int(np.array(math.inf, dtype).view(bits.dtype))
        key = where(magnitude > infinity, largest, where(key < sign, key + sign, sign - magnitude))
    return key ^ largest if sort.descending else key


def sort_best_groups(sort: Sort) -> list[Primitive]:
    """The first K elements of a line lie in the K groups of neighbours whose own first elements come first.

    So one pass finds the first of each group, and then only about sqrt(K * length) elements are sorted, twice.
    """
    source, p = sort.source.as_bits(), Program({}, {})
    (*lines, length), kept, axis = source.sizes, sort.values.sizes[-1], len(source.sizes) - 1
    size = 1 << (length // kept).bit_length() // 2
    groups, left = divmod(length, size)
    grouped = source.along(axis, slice(groups * size)).split(axis, groups, size)
    firsts = temporary("first of each group", source.dtype, (*lines, groups))
    with p.loop(grouped.sizes, reduce=[axis + 1]) as k:
        k.store(firsts.split(axis, groups, 1), k.min(sort_key(k.load(grouped), sort)))
    chosen = _sort_keys(p, _sort_keys(p, firsts, kept).indices, kept).values  # in their own order, which settles ties

    def position(k: LoopBuilder, slot: Expr, within: Expr) -> Expr:
        """The short group at the end is always a candidate."""
        return cast(gather_in_row(k, chosen, slot, outside=groups), INT64) * size + cast(within, INT64)

    candidates = temporary("candidates", source.dtype, (*lines, (kept + (left > 0)) * size))
    with p.loop((*lines, kept + (left > 0), size)) as k:
        place = position(k, k.index(axis), k.index(axis + 1))
        key = where(place < length, sort_key(gather_in_row(k, source, place), sort), limits(source.dtype)[1])
        k.store(candidates.split(axis, kept + (left > 0), size), key)
    order = _sort_keys(p, candidates, kept).indices
    with p.loop(order.sizes) as k:
        store_sorted(k, sort, position(k, k.load(order) / size, k.load(order) % size))
    return p.primitives


def sort_by_halves(sort: Sort) -> list[Primitive]:
    """Keys of 64 bits are sorted by their low half, and then by their high half."""
    source, p = sort.source.as_bits(), Program({}, {})
    low, high = (temporary(name, UINT32, source.sizes) for name in ("low halves", "high halves"))
    with p.loop(source.sizes) as k:
        k.store(low, sort_key(k.load(source), sort))
    by_low = _sort_keys(p, low, source.sizes[-1]).indices
    with p.loop(source.sizes) as k:
        k.store(high, sort_key(gather_in_row(k, source, k.load(by_low)), sort) >> 32)
    by_high = _sort_keys(p, high, sort.values.sizes[-1]).indices
    with p.loop(by_high.sizes) as k:
        store_sorted(k, sort, gather_in_row(k, by_low, k.load(by_high)))
    return p.primitives


def _sort_keys(p: Program, keys: View, kept: int) -> Sort:
    sizes = (*keys.sizes[:-1], kept)
    p.add(sort := Sort(keys, temporary("sorted keys", keys.dtype, sizes), temporary("order", UINT32, sizes), False))
    return sort


def row_indices(k: LoopBuilder, view: View, position: Expr) -> list[Expr]:
    """For a loop whose first axes are those of the lines."""
    return [*map(k.index, range(len(view.sizes) - 1)), position]


def gather_in_row(k: LoopBuilder, view: View, position: Expr, outside: int = 0) -> Expr:
    return k.gather(view, row_indices(k, view, position), outside)


def store_sorted(k: LoopBuilder, sort: Sort, index: Expr) -> None:
    k.store(sort.indices, index)
    k.store(sort.values.as_bits(), gather_in_row(k, sort.source.as_bits(), index))
