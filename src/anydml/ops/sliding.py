"""Ways to visit what a sliding window covers: as tables for the taps primitive, and inside a loop's formulas.

A loop here has the axes batch, channel and then the spatial ones. A window far larger than its axis is mostly padding,
so the work is bounded by the axis and never by the window alone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from anydml.core.layout import Sizes, ceil_div, memory_order
from anydml.core.tensor import DType
from anydml.ir.expr import ALWAYS, Expr, Op, cast, compute_type, constant, identity, maximum, minimum
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.taps import Table, Taps
from anydml.ir.view import View, temporary
from anydml.ops.window import Slide, Window

MAX_TABLE = 1 << 20  # taps on one axis; with more, tables are slow to build and take more traffic than the data


class Meeting(NamedTuple):
    """Of a window and an element, with one index for each spatial axis. It takes place only `when`."""

    elements: tuple[Expr, ...] = ()
    positions: tuple[Expr, ...] = ()
    taps: tuple[Expr, ...] = ()
    when: Expr = ALWAYS

    def on_next_axis(self, element: Expr, position: Expr, tap: Expr, *conditions: Expr) -> "Meeting":
        when = self.when
        for condition in conditions:
            when = condition if when is ALWAYS else when & condition
        return Meeting((*self.elements, element), (*self.positions, position), (*self.taps, tap), when)


Visit: TypeAlias = Callable[..., Sequence[Expr]]  # from a meeting and the carried values to their updates


def temporary_like(name: str, model: View, dtype: DType | None = None) -> View:
    """With the model's sizes and order in memory, and by default in its compute type."""
    return temporary(name, dtype or compute_type(model.dtype), model.sizes, memory_order(model.sizes, model.strides))


def planes(k: LoopBuilder) -> tuple[Expr, Expr]:
    return k.index(0), k.index(1)


def over_taps(k: LoopBuilder, window: Window, lengths: Sizes, visit: Visit, *initial: Expr) -> Sequence[Expr]:
    """In a loop over the positions: visits the elements in the window, from the last to the first."""

    def nest(outer: Meeting, *values: Expr) -> Sequence[Expr]:
        if (axis := len(outer.taps)) == len(window):
            return visit(outer, *values)
        slide, length = window[axis], lengths[axis]
        count = _turns(slide, length)

        def step(turn: Expr, *values: Expr) -> Sequence[Expr]:
            return nest(_meet(outer, slide, length, k.index(2 + axis), count - 1 - turn), *values)

        return k.iterate(count, step, *values)

    return nest(Meeting(), *initial)


def over_windows(k: LoopBuilder, window: Window, counts: Sizes, visit: Visit, *initial: Expr) -> Sequence[Expr]:
    """In a loop over the elements: visits the windows that hold one. `counts` are those of the positions."""

    def nest(outer: Meeting, *values: Expr) -> Sequence[Expr]:
        if (axis := len(outer.taps)) == len(window):
            return visit(outer, *values)
        slide, element = window[axis], k.index(2 + axis)
        padded, most = element + slide.start_padding, min(ceil_div(slide.extent, slide.stride), counts[axis])

        def by_tap(tap: Expr, *values: Expr) -> Sequence[Expr]:
            position, conditions = padded - tap * slide.dilation, []
            if slide.stride > 1:
                position, conditions = position / slide.stride, [(position % slide.stride).equals(0)]
            conditions.append(_is_below(position, counts[axis]))
            return nest(outer.on_next_axis(element, position, tap, *conditions), *values)

        def by_position(turn: Expr, *values: Expr) -> Sequence[Expr]:
            position = minimum(padded / slide.stride, counts[axis] - 1) - turn
            tap = padded - position * slide.stride
            conditions = [position >= 0, tap < slide.extent]
            if slide.dilation > 1:
                tap, conditions = tap / slide.dilation, [*conditions, (tap % slide.dilation).equals(0)]
            return nest(outer.on_next_axis(element, position, tap, *conditions), *values)

        return k.iterate(slide.size, by_tap, *values) if slide.size <= most else k.iterate(most, by_position, *values)

    return nest(Meeting(), *initial)


def count_inside(window: Window, lengths: Sizes, positions: Sequence[Expr], dtype: DType) -> Expr:
    """The taps of a window that are not in the padding."""
    count = constant(1, dtype)
    for slide, length, position in zip(window, lengths, positions, strict=True):
        first, end = (_taps_before(slide, position, element) for element in (0, length))
        count *= cast(end - first, dtype) if slide.is_padded else slide.size
    return count


def divisor(window: Window, lengths: Sizes, positions: Sequence[Expr], dtype: DType, counts_padding: bool) -> Expr:
    """Of an average. That of nothing but padding is 0."""
    if counts_padding:
        return constant(math.prod(slide.size for slide in window), dtype)
    return maximum(count_inside(window, lengths, positions, dtype), 1)


def pool(
    p: Program, source: View, target: View, window: Window, reduction: Op, counts_padding: bool | None = None
) -> None:
    """The sum or the maximum in each window, or with `counts_padding` the average. Integers are summed as floats."""
    lengths = source.sizes[2:]
    is_global = all(slide.size == n and not slide.is_padded for slide, n in zip(window, lengths, strict=True))
    if not is_global and Taps.takes(source.dtype) and (tables := _tables(window, lengths, counts_padding)):
        p.add(Taps(source, target, tables, reduction))
        return
    rank, dtype = len(source.sizes), compute_type(target.dtype)
    sizes = source.sizes if is_global else (*target.sizes, *map(_turns, window, lengths))
    with p.loop(sizes, reduce=range(len(sizes) - len(window), len(sizes))) as k:
        if is_global:
            meeting, value = Meeting(positions=(constant(0, k.index_type),) * len(window)), k.load(source)
        else:
            meeting, target = Meeting(), target[(*[slice(None)] * rank, *[None] * len(window))]
            for axis, (slide, length) in enumerate(zip(window, lengths, strict=True)):
                meeting = _meet(meeting, slide, length, k.index(2 + axis), k.index(rank + axis))
            value = k.gather(source, (*planes(k), *meeting.elements), identity(reduction, source.dtype), meeting.when)
        result = k.max(value) if reduction == Op.MAXIMUM_OF else k.sum(cast(value, dtype))
        if counts_padding is not None:
            result /= divisor(window, lengths, meeting.positions, dtype, counts_padding)
        k.store(target, result)


def spread_averages(p: Program, source: View, target: View, window: Window, counts_padding: bool) -> None:
    """The gradient of the average."""
    lengths, dtype = target.sizes[2:], compute_type(target.dtype)
    if math.prod(source.sizes[2:]) > 1 and (tables := _tables(window, lengths, counts_padding)):
        p.add(Taps(source, target, tuple(table and table.transposed() for table in tables)))
        return
    with p.loop(target.sizes) as k:

        def add(meeting: Meeting, total: Expr) -> list[Expr]:
            gradient = k.gather(source, (*planes(k), *meeting.positions), when=meeting.when)
            return [total + gradient / divisor(window, lengths, meeting.positions, dtype, counts_padding)]

        k.store(target, *over_windows(k, window, source.sizes[2:], add, constant(0, dtype)))


def _tables(window: Window, lengths: Sizes, counts_padding: bool | None) -> tuple[Table | None, ...] | None:
    """None where one would be too large, or empty."""
    tables: list[Table | None] = [None, None]
    for slide, length in zip(window, lengths, strict=True):
        if slide.positions(length) * _turns(slide, length) > MAX_TABLE:
            return None
        origins = np.arange(slide.positions(length)) * slide.stride - slide.start_padding
        first, end = (np.clip(-((origins - element) // slide.dilation), 0, slide.size) for element in (0, length))
        table = Table.from_runs(origins + first * slide.dilation, end - first, slide.dilation, length)
        if not len(table.index):
            return None
        if counts_padding is not None:
            table = replace(table, weight=table.weight / (slide.size if counts_padding else table.lengths[table.row]))
        tables.append(table)
    return tuple(tables)


def _turns(slide: Slide, length: int) -> int:
    """The most taps that can lie on the axis."""
    return min(slide.size, ceil_div(length, slide.dilation))


def _meet(outer: Meeting, slide: Slide, length: int, position: Expr, turn: Expr) -> Meeting:
    tap, conditions = turn, []
    if _turns(slide, length) < slide.size:
        tap = turn + _taps_before(slide, position, 0)
        conditions.append(tap < slide.size)
    element = slide.element(position, tap)
    return outer.on_next_axis(element, position, tap, *conditions, *[_is_below(element, length)] * slide.is_padded)


def _taps_before(slide: Slide, position: Expr, element: int) -> Expr:
    distance = maximum(element - slide.element(position, 0), 0)
    return minimum((distance + (slide.dilation - 1)) / slide.dilation, slide.size)


def _is_below(index: Expr, size: int) -> Expr:
    """Taken as unsigned, a negative index is too large."""
    return cast(index, np.dtype(f"u{index.dtype.itemsize}")) < size
