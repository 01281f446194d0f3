"""Kernels for the taps primitive.

Each output element has one writer, which gathers its taps: no atomics, no clearing pass, and the same bits at any
thread count. Both kernels are limited by memory traffic.
"""

from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.taps.across import launch_across
from anydml.backends.cpu.taps.along import launch_along
from anydml.backends.cpu.taps.permutations import plan_permutations
from anydml.backends.cpu.target import Target
from anydml.core.layout import memory_order
from anydml.ir.expr import compute_type
from anydml.ir.taps import Table, Taps
from anydml.ir.view import temporary

BLOCK = 32  # taps; longer sums are taken in blocks, which bounds their rounding error


def select_taps(taps: Taps, target: Target, threads: int) -> Iterator[Launch]:
    taps = _arranged(taps)
    blocks = [
        table.in_blocks(BLOCK) if table and table.lengths.max() > BLOCK else (table, None) for table in taps.tables
    ]
    first, second = zip(*blocks, strict=True)
    if not any(second):
        yield _launch(taps, target, threads)
        return
    sizes = tuple(table.size if table else size for table, size in zip(first, taps.source.sizes, strict=True))
    sums = temporary("block sums", compute_type(taps.source.dtype), sizes)
    yield _launch(Taps(taps.source, sums, first), target, threads)
    yield from select_taps(Taps(sums, taps.target, second), target, threads)


def _launch(taps: Taps, target: Target, threads: int) -> Launch:
    dtype = compute_type(taps.source.dtype)
    rows = _with_channels_in_rows(taps, target.lanes(dtype))
    if (table := rows.tables[-1]) and (permutations := plan_permutations(table, dtype, target)):
        return launch_along(rows, permutations, target, threads)
    if taps.tables[-1] is None:
        return launch_across(taps, target, threads)
    whole = (slice(None),) * len(taps.tables)
    single = Taps(taps.source[(*whole, None)], taps.target[(*whole, None)], (*taps.tables, None))
    reason = "one element at a time, since the taps of the innermost axis are too many or too far apart for vectors"
    return replace(launch_across(single, target, threads), slow_paths=[reason])


def _arranged(taps: Taps) -> Taps:
    """In the memory order of the larger view, without idle unit axes, and with untouched neighbours merged."""
    larger = max(taps.source, taps.target, key=lambda view: view.distinct)
    order = memory_order(larger.sizes, larger.strides)
    order = tuple(
        sorted((a for a in order if taps.tables[a] or larger.sizes[a] > 1), key=lambda a: larger.sizes[a] > 1)
    )
    taps = Taps(taps.source.pick_axes(order), taps.target.pick_axes(order), tuple(taps.tables[a] for a in order))
    for axis in reversed(range(len(order) - 1)):
        if taps.tables[axis : axis + 2] == (None, None) and _can_merge(taps, axis):
            taps = _merged(taps, axis, None)
    return taps


def _with_channels_in_rows(taps: Taps, lanes: int) -> Taps:
    """Too few channels to fill a vector become part of the resampled axis outside them."""
    axis, channels = len(taps.tables) - 2, taps.target.sizes[-1]
    if axis < 0 or taps.tables[-1] or channels > lanes // 2 or not _can_merge(taps, axis):
        return taps
    table = taps.tables[axis]
    return _merged(taps, axis, table and table.interleaved(channels))


def _can_merge(taps: Taps, axis: int) -> bool:
    return taps.source.can_merge(axis) and taps.target.can_merge(axis)


def _merged(taps: Taps, axis: int, table: Table | None) -> Taps:
    return Taps(
        taps.source.merge(axis), taps.target.merge(axis), (*taps.tables[:axis], table, *taps.tables[axis + 2 :])
    )
