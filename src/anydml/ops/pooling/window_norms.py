"""The P-norm of each position of a sliding window."""

import math
from collections.abc import Sequence
from dataclasses import replace

from anydml.ir.expr import Expr, Op, compute_type, constant, maximum, power, sqrt, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary_like
from anydml.ops.pooling.window import Window, Window1d
from anydml.ops.pooling.window_access import TapAccess, over_taps, plane_indices, pool, reduce_windows

TINY_WINDOW = 4  # With more taps than this, it is faster to pool one axis at a time.
SMALL_WINDOW = 32  # A running sum of more taps than this would gather too much rounding error.


def pool_norms(p: Program, source: View, target: View, window: Window, order: int) -> None:
    """Lowers Lp pooling. Above order 2, powers soon overflow, so each window is first divided by its peak magnitude."""
    taps, is_global = math.prod(window1d.size for window1d in window), math.prod(target.sizes[2:]) == 1
    if order <= 2:
        _pool_unscaled(p, source, target, window, order)
    elif taps > max(TINY_WINDOW, *(window1d.size for window1d in window)) and not is_global:
        _pool_axis_by_axis(p, source, target, window, order)
    elif taps <= SMALL_WINDOW:
        _pool_tap_by_tap(p, source, target, window, order)
    else:

        def norm(k: LoopBuilder, x: Expr, _: Sequence[Expr]) -> Expr:
            scale = _scale(k.max(abs(x)))
            return scale * power(k.sum(_whole_power(abs(x) / scale, order)), 1 / order)

        reduce_windows(p, source, target, window, 0, norm)


def _pool_axis_by_axis(p: Program, source: View, target: View, window: Window, order: int) -> None:
    """Pools one axis at a time, since a window's norm is the norm of its rows' norms.

    The axis that shrinks most goes first.
    """
    pooled_axes = [axis for axis, window1d in enumerate(window, 2) if window1d != Window1d(1)]
    pooled_axes.sort(key=lambda axis: target.sizes[axis] / source.sizes[axis])
    for axis in pooled_axes:
        sizes = (*source.sizes[:axis], target.sizes[axis], *source.sizes[axis + 1 :])
        norms = target if axis == pooled_axes[-1] else temporary_like("norms", replace(source, sizes=sizes))
        one_axis = tuple(window1d if own == axis else Window1d(1) for own, window1d in enumerate(window, 2))
        pool_norms(p, source, norms, one_axis, order)
        source = norms


def _pool_unscaled(p: Program, source: View, target: View, window: Window, order: int) -> None:
    powers = temporary_like("powers", source)
    sums = temporary_like("sums", target) if order == 2 else target
    with p.loop(source.sizes) as k:
        x = k.load(source)
        k.store(powers, x * x if order == 2 else abs(x))
    pool(p, powers, sums, window, Op.SUM)
    if order == 2:
        with p.loop(target.sizes) as k:
            k.store(target, sqrt(k.load(sums)))


def _pool_tap_by_tap(p: Program, source: View, target: View, window: Window, order: int) -> None:
    """Loops over the taps of a small window, so that each vector lane has a window of its own."""
    zero, lengths = constant(0, compute_type(source.dtype)), source.sizes[2:]
    with p.loop(target.sizes) as k:

        def magnitude(access: TapAccess) -> Expr:
            return abs(k.gather(source, (*plane_indices(k), *access.elements), when=access.when))

        def add_power(access: TapAccess, total: Expr) -> list[Expr]:
            return [total + _whole_power(magnitude(access) / scale, order)]

        scale = _scale(*over_taps(k, window, lengths, lambda access, peak: [maximum(peak, magnitude(access))], zero))
        (total,) = over_taps(k, window, lengths, add_power, zero)
        k.store(target, scale * power(total, 1 / order))


def _scale(peak: Expr) -> Expr:
    """A peak of 0, infinity or NaN is the norm itself, which the unscaled powers then give."""
    return where((peak > 0) & (peak < math.inf), peak, 1)


def _whole_power(x: Expr, exponent: int) -> Expr:
    """Exponentiation by squaring. Its error grows with the exponent, and the root reduces it by as much again."""
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result
