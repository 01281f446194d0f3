"""Kernels for the taps primitive: a separable sparse resampling, with a CSR matrix for each axis.

Each output element has one writer, which gathers its taps: no atomics, no clearing pass, and the same bits on every
run. The kernels are limited by memory traffic, and rely on the L1 cache for the elements that neighbours share.
"""

from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.taps.across import launch_across
from anydml.backends.cuda.taps.along import NARROW_LOAD_BYTES, launch_along, plan_windows
from anydml.backends.cuda.taps.band_tiling import tile_in_bands
from anydml.backends.cuda.taps.banded import launch_banded
from anydml.backends.cuda.taps.flat import launch_flat, suits_memory_order
from anydml.backends.cuda.taps.padded import MAX_SHORT
from anydml.backends.cuda.taps.sizes import vector_length
from anydml.backends.cuda.target import VECTOR_BYTES, Target
from anydml.core.layout import extent
from anydml.ir.decompositions.taps import BLOCK, in_short_reductions, with_channels_in_rows
from anydml.ir.expr import FLOAT32, is_integer
from anydml.ir.tap_tables import TapTable, count_taps
from anydml.ir.taps import Taps
from anydml.ir.view import View
from anydml.symbolic import larger, pinned

# With up to this many channels, or this many that make no wide vectors, a pixel's channels become part of its row.
FEW_CHANNELS = 3
FEW_ODD_CHANNELS = 48
SHORT_BLOCK = 4  # taps, in place of BLOCK where a few long rows would make the padded table too large
MAX_PADDED_TABLE = 1 << 24  # entries, once every row is as long as the longest
MIN_ODD_PICTURES = 1 << 22  # elements, from which odd sizes repay a kernel that is compiled for them alone


def select_taps(taps: Taps, target: Target) -> Iterator[Launch]:
    taps = replace(taps, tables=pinned(taps.tables))  # the code depends on what the tables hold
    is_skewed = any(_is_skewed(table) for table in taps.tables if table)
    for part in in_short_reductions(taps, SHORT_BLOCK if is_skewed else BLOCK):
        is_odd = vector_length(part.source, part.target) * part.source.dtype.itemsize < VECTOR_BYTES // 2
        rows = with_channels_in_rows(part, FEW_ODD_CHANNELS if is_odd else FEW_CHANNELS)
        windows = plan_windows(rows)
        # A row's last segment may leave many threads without an output.
        fills_rows = bool(windows and 3 * rows.target.sizes[-1] >= 2 * windows.count * windows.segment)
        if launch := _launch_odd_pictures(part, fills_rows, target):
            yield launch
        else:
            yield launch_along(rows, windows, target) if windows else launch_across(part, target)


def _launch_odd_pictures(taps: Taps, fills_rows: bool, target: Target) -> Launch | None:
    """The kernels for many pictures of floats whose rows allow only narrow vectors. None for any other taps."""
    tables = [table for table in taps.tables if table]
    views = taps.source, taps.target
    if len(tables) != 2 or taps.is_maximum or taps.dtype != FLOAT32 or any(is_integer(view.dtype) for view in views):
        return None
    if larger(*(view.count for view in views)) < MIN_ODD_PICTURES or not all(map(_is_narrow_and_near, views)):
        return None
    if any(max(table.size, table.source_size) > MAX_SHORT for table in tables):
        return None
    if taps.tables[0]:
        taps = taps.with_axes(lambda view: view[(None,)], (None, *taps.tables))
    if taps.tables[-1]:
        taps = taps.with_axes(lambda view: view[(*[slice(None)] * len(view.sizes), None)], (*taps.tables, None))
    if len(taps.tables) != 4:
        return None
    if suits_memory_order(taps, fills_rows):
        return launch_flat(taps, target)
    shares_sources = all(count_taps(table).total > table.source_size for table in tables)
    tiling = tile_in_bands(taps) if shares_sources and taps.source.count >= taps.target.count else None
    return launch_banded(tiling, target) if tiling else None


def _is_narrow_and_near(view: View) -> bool:
    """Near means that a load's constant offset, which counts bytes in 32 bits, reaches every element."""
    is_near = larger(view.count, extent(view.sizes, view.strides)) * view.dtype.itemsize < 1 << 31
    return is_near and vector_length(view) * view.dtype.itemsize <= NARROW_LOAD_BYTES


def _is_skewed(table: TapTable) -> bool:
    counts = count_taps(table)
    return table.size * min(counts.longest, BLOCK) > MAX_PADDED_TABLE + 4 * counts.total
