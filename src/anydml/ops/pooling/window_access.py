"""Ways to visit what a sliding window covers: as tables for the taps primitive, and inside a loop's formulas.

A loop here has the axes batch, channel and then the spatial ones. A window far larger than its axis is mostly padding,
so the work is bounded by the axis and never by the window alone.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from anydml.core.layout import Sizes, ceil_div
from anydml.core.tensor import DType
from anydml.ir.expr import ALWAYS, Expr, Op, cast, compute_type, constant, identity, maximum, minimum, number
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.tap_tables import TapTable, count_taps
from anydml.ir.taps import Taps
from anydml.ir.view import View
from anydml.ops.pooling.window import Window, Window1d
from anydml.ops.pooling.window_table import WindowTable
from anydml.symbolic import smaller

MAX_PHASES = 9  # `sum_over_windows` repeats its formula for each phase
MAX_TABLE = 1 << 20  # taps on one axis; with more, tables are slow to build and take more traffic than the data


class TapAccess(NamedTuple):
    """One tap of one window position, and the element that it reads. Each has an index for every spatial axis.

    The access is valid only where `when` holds.
    """

    elements: tuple[Expr, ...] = ()
    positions: tuple[Expr, ...] = ()
    taps: tuple[Expr, ...] = ()
    when: Expr = ALWAYS

    def on_next_axis(self, element: Expr, position: Expr, tap: Expr, *conditions: Expr) -> "TapAccess":
        when = self.when
        for condition in conditions:
            if condition is not ALWAYS:
                when = condition if when is ALWAYS else when & condition
        return TapAccess((*self.elements, element), (*self.positions, position), (*self.taps, tap), when)


Visit: TypeAlias = Callable[..., Sequence[Expr]]  # maps an access and the loop-carried values to the new values


def plane_indices(k: LoopBuilder) -> tuple[Expr, Expr]:
    """The loop's batch index and channel index."""
    return k.index(0), k.index(1)


def over_taps(k: LoopBuilder, window: Window, lengths: Sizes, visit: Visit, *initial: Expr) -> Sequence[Expr]:
    """Visits the elements of the current window, from the last to the first, in a loop over the window positions."""

    def nest(outer: TapAccess, *values: Expr) -> Sequence[Expr]:
        if (axis := len(outer.taps)) == len(window):
            return visit(outer, *values)
        window1d, length = window[axis], lengths[axis]
        count = _max_taps_inside(window1d, length)

        def step(iteration: Expr, *values: Expr) -> Sequence[Expr]:
            return nest(_access_on_axis(k, outer, window1d, length, k.index(2 + axis), count - 1 - iteration), *values)

        return k.iterate(count, step, *values)

    return nest(TapAccess(), *initial)


def sum_over_windows(p: Program, target: View, window: Window, term: Callable[[LoopBuilder, TapAccess], Expr]) -> None:
    """The transpose of pooling: each element is the sum of a term for every window that holds it.

    Elements that are a stride apart are read by the same taps. So where strides are short, the loop steps by them and
    handles each phase on its own (a polyphase decomposition), with no division and with contiguous loads.
    """
    lengths, steps = target.sizes[2:], [window1d.stride for window1d in window]
    steps = steps if math.prod(steps) <= MAX_PHASES else [1] * len(steps)
    with p.loop((*target.sizes[:2], *map(ceil_div, lengths, steps))) as k:

        def nest(outer: TapAccess, phase: Sizes, total: Expr) -> Sequence[Expr]:
            if (axis := len(outer.taps)) == len(window):
                return [total + term(k, outer)]
            count, access_of = _covering_windows(
                k, window[axis], lengths[axis], k.index(2 + axis), steps[axis], phase[axis]
            )
            return k.iterate(
                count, lambda iteration, total: nest(outer.on_next_axis(*access_of(iteration)), phase, total), total
            )

        for phase in itertools.product(*map(range, map(min, steps, lengths))):
            (total,) = nest(TapAccess(), phase, constant(0, compute_type(target.dtype)))
            elements = (k.index(2 + axis) * steps[axis] + offset for axis, offset in enumerate(phase))
            if max(steps) > 1:
                k.scatter(target, (*plane_indices(k), *elements), total)
            else:
                k.store(target, total)


def _covering_windows(
    k: LoopBuilder, window1d: Window1d, length: int, index: Expr, step: int, phase: int
) -> tuple[int, Callable[[Expr], list[Expr]]]:
    """Finds the windows that may cover the element index * step + phase.

    Returns how many there can be, and a function from an iteration to the arguments of `on_next_axis` for that window.
    """
    element, positions = index * step + phase, window1d.positions(length)
    if step == window1d.stride and window1d.size <= step * positions:
        period, reach = step // math.gcd(step, window1d.dilation), phase + window1d.start_padding
        first = next((tap for tap in range(period) if (reach - tap * window1d.dilation) % step == 0), window1d.size)

        def by_tap(iteration: Expr) -> list[Expr]:
            position = (
                index + (reach - first * window1d.dilation) // step - iteration * (period * window1d.dilation // step)
            )
            return [element, position, first + iteration * period, k.is_inside(position, positions)]

        return len(range(first, window1d.size, period)), by_tap

    def by_position(iteration: Expr) -> list[Expr]:
        position = minimum((element + window1d.start_padding) / window1d.stride, positions - 1) - iteration
        distance = element - window1d.element(position, 0)
        conditions = [position >= 0, distance < window1d.extent]
        if window1d.dilation == 1:
            return [element, position, distance, *conditions]
        return [element, position, distance / window1d.dilation, *conditions, (distance % window1d.dilation).equals(0)]

    return min(ceil_div(window1d.extent, window1d.stride), positions), by_position


def count_inside(window: Window, lengths: Sizes, positions: Sequence[Expr], dtype: DType) -> Expr:
    """The number of a window's taps that are not in the padding."""
    count = constant(1, dtype)
    for window1d, length, position in zip(window, lengths, positions, strict=True):
        first, end = (_taps_before(window1d, position, element) for element in (0, length))
        count *= cast(end - first, dtype) if window1d.is_padded else window1d.size
    return count


def divisor(window: Window, lengths: Sizes, positions: Sequence[Expr], dtype: DType, counts_padding: bool) -> Expr:
    """The divisor of an average. It is at least 1, so that a window of nothing but padding gives 0."""
    if not counts_padding:
        return maximum(count_inside(window, lengths, positions, dtype), 1)
    count = number(math.prod(window1d.size for window1d in window if not window1d.overhang), dtype)
    for window1d, length, position in zip(window, lengths, positions, strict=True):
        if window1d.overhang:
            count *= cast(maximum(_taps_before(window1d, position, window1d.padding_end(length)), 1), dtype)
    return count


def pool(
    p: Program, source: View, target: View, window: Window, reduction: Op, counts_padding: bool | None = None
) -> None:
    """Lowers the sum or the maximum of each window, or the average if `counts_padding` is not None.

    Integers are summed as floats.
    """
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
    """Adds a loop that reduces over each window.

    The formula takes an element, and the window's position on each axis.
    """
    lengths, rank = source.sizes[2:], len(source.sizes)
    is_global = _is_global(window, lengths)
    sizes = source.sizes if is_global else (*target.sizes, *map(_max_taps_inside, window, lengths))
    with p.loop(sizes, reduce=range(len(sizes) - len(window), len(sizes))) as k:
        if is_global:
            access, value = TapAccess(positions=(constant(0, k.index_type),) * len(window)), k.load(source)
        else:
            access, target = TapAccess(), target[(*[slice(None)] * rank, *[None] * len(window))]
            for axis, (window1d, length) in enumerate(zip(window, lengths, strict=True)):
                access = _access_on_axis(k, access, window1d, length, k.index(2 + axis), k.index(rank + axis))
            value = k.gather(source, (*plane_indices(k), *access.elements), padding, access.when)
        k.store(target, formula(k, value, access.positions))


def average_gradient(p: Program, source: View, target: View, window: Window, counts_padding: bool) -> None:
    """Lowers the gradient of average pooling."""
    lengths, dtype = target.sizes[2:], compute_type(target.dtype)

    def term(k: LoopBuilder, access: TapAccess) -> Expr:
        gradient = k.gather(source, (*plane_indices(k), *access.positions), when=access.when)
        return gradient / divisor(window, lengths, access.positions, dtype, counts_padding)

    if _is_global(window, lengths):
        with p.loop(target.sizes) as k:
            k.store(target, k.load(source) / math.prod(lengths))
    elif tables := _tables(window, lengths, counts_padding):
        p.add(Taps(source, target, tuple(table and table.transposed() for table in tables)))
    else:
        sum_over_windows(p, target, window, term)


def _is_global(window: Window, lengths: Sizes) -> bool:
    return all(
        not window1d.is_padded and window1d.size == length for window1d, length in zip(window, lengths, strict=True)
    )


def _tables(window: Window, lengths: Sizes, counts_padding: bool | None) -> tuple[TapTable | None, ...] | None:
    """The tap table of each axis, or None if any table would be too large or empty."""
    tables: list[TapTable | None] = [None, None]
    for window1d, length in zip(window, lengths, strict=True):
        table = WindowTable(length, window1d.positions(length), window1d, counts_padding)
        if table.size * smaller(window1d.size, ceil_div(length, window1d.dilation)) > MAX_TABLE:
            return None
        if window1d.is_padded and count_taps(table).total == 0:
            return None
        tables.append(table)
    return tuple(tables)


def _max_taps_inside(window1d: Window1d, length: int) -> int:
    """The most taps that can lie on the axis."""
    return min(window1d.size, ceil_div(length, window1d.dilation))


def _access_on_axis(
    k: LoopBuilder, outer: TapAccess, window1d: Window1d, length: int, position: Expr, iteration: Expr
) -> TapAccess:
    """Extends an access by one axis. The iteration counts from the first tap that can lie inside the axis."""
    tap, conditions = iteration, []
    if _max_taps_inside(window1d, length) < window1d.size:
        tap = iteration + _taps_before(window1d, position, 0)
        conditions.append(tap < window1d.size)
    element = window1d.element(position, tap)
    if window1d.is_padded:
        conditions.append(k.is_inside(element, length))
    return outer.on_next_axis(element, position, tap, *conditions)


def _taps_before(window1d: Window1d, position: Expr, element: int) -> Expr:
    """The number of a window's taps that lie before this element."""
    distance = maximum(element - window1d.element(position, 0), 0)
    return minimum((distance + (window1d.dilation - 1)) / window1d.dilation, window1d.size)
