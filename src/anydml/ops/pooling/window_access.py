"""Ways to visit what a sliding window covers: as tables for the taps primitive, and inside a loop's formulas.

A loop here has the axes batch, channel and then the spatial ones. A window far larger than its axis is mostly padding,
so the work is bounded by the axis and never by the window alone.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from anydml.core.layout import Sizes, ceil_div
from anydml.core.tensor import DType
from anydml.ir.expr import ALWAYS, Expr, Op, cast, compute_type, constant, identity, maximum, minimum
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.taps import Taps, TapTable
from anydml.ir.view import View
from anydml.ops.pooling.window import AxisWindow, Window

MAX_PHASES = 9  # `collect` writes out its formula once for each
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


def collect(p: Program, target: View, window: Window, term: Callable[[LoopBuilder, Meeting], Expr]) -> None:
    """The transpose of pooling: each element is the sum of a term for every window that holds it.

    Elements that are a stride apart meet the same taps. So where strides are short, the loop steps by them and takes
    each such phase on its own, with no division and with contiguous loads.
    """
    lengths, steps = target.sizes[2:], [slide.stride for slide in window]
    steps = steps if math.prod(steps) <= MAX_PHASES else [1] * len(steps)
    with p.loop((*target.sizes[:2], *map(ceil_div, lengths, steps))) as k:

        def nest(outer: Meeting, phase: Sizes, total: Expr) -> Sequence[Expr]:
            if (axis := len(outer.taps)) == len(window):
                return [total + term(k, outer)]
            count, meet = _holders(window[axis], lengths[axis], k.index(2 + axis), steps[axis], phase[axis])
            return k.iterate(count, lambda turn, total: nest(outer.on_next_axis(*meet(turn)), phase, total), total)

        for phase in itertools.product(*map(range, map(min, steps, lengths))):
            (total,) = nest(Meeting(), phase, constant(0, compute_type(target.dtype)))
            elements = (k.index(2 + axis) * steps[axis] + offset for axis, offset in enumerate(phase))
            if max(steps) > 1:
                k.scatter(target, (*planes(k), *elements), total)
            else:
                k.store(target, total)


def _holders(
    slide: AxisWindow, length: int, index: Expr, step: int, phase: int
) -> tuple[int, Callable[[Expr], list[Expr]]]:
    """For the element index * step + phase: how many windows may hold it, and `on_next_axis`'s arguments for each."""
    element, positions = index * step + phase, slide.positions(length)
    if step == slide.stride and slide.size <= step * positions:
        period, reach = step // math.gcd(step, slide.dilation), phase + slide.start_padding
        first = next((tap for tap in range(period) if (reach - tap * slide.dilation) % step == 0), slide.size)

        def by_tap(turn: Expr) -> list[Expr]:
            position = index + (reach - first * slide.dilation) // step - turn * (period * slide.dilation // step)
            return [element, position, first + turn * period, _is_below(position, positions)]

        return len(range(first, slide.size, period)), by_tap

    def by_position(turn: Expr) -> list[Expr]:
        position = minimum((element + slide.start_padding) / slide.stride, positions - 1) - turn
        distance = element - slide.element(position, 0)
        conditions = [position >= 0, distance < slide.extent]
        if slide.dilation == 1:
            return [element, position, distance, *conditions]
        return [element, position, distance / slide.dilation, *conditions, (distance % slide.dilation).equals(0)]

    return min(ceil_div(slide.extent, slide.stride), positions), by_position


def count_inside(window: Window, lengths: Sizes, positions: Sequence[Expr], dtype: DType) -> Expr:
    """The taps of a window that are not in the padding."""
    count = constant(1, dtype)
    for slide, length, position in zip(window, lengths, positions, strict=True):
        first, end = (_taps_before(slide, position, element) for element in (0, length))
        count *= cast(end - first, dtype) if slide.is_padded else slide.size
    return count


def divisor(window: Window, lengths: Sizes, positions: Sequence[Expr], dtype: DType, counts_padding: bool) -> Expr:
    """Of an average. That of nothing but padding is 0."""
    if not counts_padding:
        return maximum(count_inside(window, lengths, positions, dtype), 1)
    count = constant(math.prod(slide.size for slide in window if not slide.overhang), dtype)
    for slide, length, position in zip(window, lengths, positions, strict=True):
        if slide.overhang:
            count *= cast(maximum(_taps_before(slide, position, slide.padding_end(length)), 1), dtype)
    return count


def pool(
    p: Program, source: View, target: View, window: Window, reduction: Op, counts_padding: bool | None = None
) -> None:
    """The sum or the maximum in each window, or with `counts_padding` the average. Integers are summed as floats."""
    lengths, dtype = source.sizes[2:], compute_type(target.dtype)
    has_tables = not _is_global(window, lengths) and Taps.takes(source.dtype)
    if has_tables and (tables := _tables(window, lengths, counts_padding)):
        p.add(Taps(source, target, tables, reduction))
        return

    def formula(k: LoopBuilder, value: Expr, positions: Sequence[Expr]) -> Expr:
        result = k.max(value) if reduction == Op.MAXIMUM_OF else k.sum(cast(value, dtype))
        return result if counts_padding is None else result / divisor(window, lengths, positions, dtype, counts_padding)

    reduce_windows(p, source, target, window, identity(reduction, source.dtype), formula)


def reduce_windows(
    p: Program,
    source: View,
    target: View,
    window: Window,
    padding: float,
    formula: Callable[[LoopBuilder, Expr, Sequence[Expr]], Expr],
) -> None:
    """A loop whose groups are the windows. The formula takes an element, and its window's position on each axis."""
    lengths, rank = source.sizes[2:], len(source.sizes)
    is_global = _is_global(window, lengths)
    sizes = source.sizes if is_global else (*target.sizes, *map(_turns, window, lengths))
    with p.loop(sizes, reduce=range(len(sizes) - len(window), len(sizes))) as k:
        if is_global:
            meeting, value = Meeting(positions=(constant(0, k.index_type),) * len(window)), k.load(source)
        else:
            meeting, target = Meeting(), target[(*[slice(None)] * rank, *[None] * len(window))]
            for axis, (slide, length) in enumerate(zip(window, lengths, strict=True)):
                meeting = _meet(meeting, slide, length, k.index(2 + axis), k.index(rank + axis))
            value = k.gather(source, (*planes(k), *meeting.elements), padding, meeting.when)
        k.store(target, formula(k, value, meeting.positions))


def spread_averages(p: Program, source: View, target: View, window: Window, counts_padding: bool) -> None:
    """The gradient of the average."""
    lengths, dtype = target.sizes[2:], compute_type(target.dtype)

    def share(k: LoopBuilder, meeting: Meeting) -> Expr:
        gradient = k.gather(source, (*planes(k), *meeting.positions), when=meeting.when)
        return gradient / divisor(window, lengths, meeting.positions, dtype, counts_padding)

    if _is_global(window, lengths):
        with p.loop(target.sizes) as k:
            k.store(target, k.load(source) / math.prod(lengths))
    elif tables := _tables(window, lengths, counts_padding):
        p.add(Taps(source, target, tuple(table and table.transposed() for table in tables)))
    else:
        collect(p, target, window, share)


def _is_global(window: Window, lengths: Sizes) -> bool:
    return all(slide.size == length and not slide.is_padded for slide, length in zip(window, lengths, strict=True))


def _tables(window: Window, lengths: Sizes, counts_padding: bool | None) -> tuple[TapTable | None, ...] | None:
    """None where one would be too large, or empty."""
    tables: list[TapTable | None] = [None, None]
    for slide, length in zip(window, lengths, strict=True):
        if slide.positions(length) * _turns(slide, length) > MAX_TABLE:
            return None
        origins = np.arange(slide.positions(length)) * slide.stride - slide.start_padding
        bounds = 0, length, slide.padding_end(length)
        first, end, with_padding = (np.clip(-((origins - bound) // slide.dilation), 0, slide.size) for bound in bounds)
        table = TapTable.from_ranges(origins + first * slide.dilation, end - first, slide.dilation, length)
        if not len(table.index):
            return None
        if counts_padding is not None:
            table = replace(table, weight=table.weight / (with_padding if counts_padding else table.lengths)[table.row])
        tables.append(table)
    return tuple(tables)


def _turns(slide: AxisWindow, length: int) -> int:
    """The most taps that can lie on the axis."""
    return min(slide.size, ceil_div(length, slide.dilation))


def _meet(outer: Meeting, slide: AxisWindow, length: int, position: Expr, turn: Expr) -> Meeting:
    tap, conditions = turn, []
    if _turns(slide, length) < slide.size:
        tap = turn + _taps_before(slide, position, 0)
        conditions.append(tap < slide.size)
    element = slide.element(position, tap)
    return outer.on_next_axis(element, position, tap, *conditions, *[_is_below(element, length)] * slide.is_padded)


def _taps_before(slide: AxisWindow, position: Expr, element: int) -> Expr:
    distance = maximum(element - slide.element(position, 0), 0)
    return minimum((distance + (slide.dilation - 1)) / slide.dilation, slide.size)


def _is_below(index: Expr, size: int) -> Expr:
    """Taken as unsigned, a negative index is too large."""
    return cast(index, np.dtype(f"u{index.dtype.itemsize}")) < size
