"""The P-norm of each position of a sliding window."""

import math
from collections.abc import Sequence
from dataclasses import replace

from anydml.ir.expr import Expr, Op, compute_type, constant, maximum, power, sqrt, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary_like
from anydml.ops.pooling.window import AxisWindow, Window
from anydml.ops.pooling.window_access import Meeting, over_taps, planes, pool, reduce_windows

TINY_WINDOW = 4  # taps. With more, it pays to take one axis at a time
SMALL_WINDOW = 32  # a running sum of more taps would drift


def pool_norms(p: Program, source: View, target: View, window: Window, order: int) -> None:
    """Above the order 2, powers soon leave the range of floats, so each window is first divided by its peak."""
    taps, is_global = math.prod(slide.size for slide in window), math.prod(target.sizes[2:]) == 1
    if order <= 2:
        _pool_unscaled(p, source, target, window, order)
    elif taps > max(TINY_WINDOW, *(slide.size for slide in window)) and not is_global:
        _pool_axis_by_axis(p, source, target, window, order)
    elif taps <= SMALL_WINDOW:
        _pool_tap_by_tap(p, source, target, window, order)
    else:

        def norm(k: LoopBuilder, x: Expr, _: Sequence[Expr]) -> Expr:
            scale = _scale(k.max(abs(x)))
            return scale * power(k.sum(_whole_power(abs(x) / scale, order)), 1 / order)

        reduce_windows(p, source, target, window, 0, norm)


def _pool_axis_by_axis(p: Program, source: View, target: View, window: Window, order: int) -> None:
    """A window's norm is the norm of its lines' norms. The axis that shrinks most goes first."""
    moving = [axis for axis, slide in enumerate(window, 2) if slide != AxisWindow(1)]
    moving.sort(key=lambda axis: target.sizes[axis] / source.sizes[axis])
    for axis in moving:
        sizes = (*source.sizes[:axis], target.sizes[axis], *source.sizes[axis + 1 :])
        norms = target if axis == moving[-1] else temporary_like("norms", replace(source, sizes=sizes))
        line = tuple(slide if own == axis else AxisWindow(1) for own, slide in enumerate(window, 2))
        pool_norms(p, source, norms, line, order)
        source = norms


def _pool_unscaled(p: Program, source: View, target: View, window: Window, order: int) -> None:
    powers, sums = temporary_like("powers", source), temporary_like("sums", target) if order == 2 else target
    with p.loop(source.sizes) as k:
        x = k.load(source)
        k.store(powers, x * x if order == 2 else abs(x))
    pool(p, powers, sums, window, Op.SUM)
    if order == 2:
        with p.loop(target.sizes) as k:
            k.store(target, sqrt(k.load(sums)))


def _pool_tap_by_tap(p: Program, source: View, target: View, window: Window, order: int) -> None:
    """Each lane has a window of its own."""
    zero, lengths = constant(0, compute_type(source.dtype)), source.sizes[2:]
    with p.loop(target.sizes) as k:

        def magnitude(meeting: Meeting) -> Expr:
            return abs(k.gather(source, (*planes(k), *meeting.elements), when=meeting.when))

        def add_power(meeting: Meeting, total: Expr) -> list[Expr]:
            return [total + _whole_power(magnitude(meeting) / scale, order)]

        scale = _scale(*over_taps(k, window, lengths, lambda meeting, peak: [maximum(peak, magnitude(meeting))], zero))
        (total,) = over_taps(k, window, lengths, add_power, zero)
        k.store(target, scale * power(total, 1 / order))


def _scale(peak: Expr) -> Expr:
    """A peak of 0, infinity or NaN is the norm itself, which the unscaled powers then give."""
    return where((peak > 0) & (peak < math.inf), peak, 1)


def _whole_power(x: Expr, exponent: int) -> Expr:
    """By squaring. Its error grows with the exponent, and the root takes as much away again."""
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result
