"""Kernels for the taps primitive: a separable sparse resampling, with a CSR matrix for each axis.

Each output element has one writer, which gathers its taps: no atomics, no clearing pass, and the same bits on every
run. Both kernels are limited by memory traffic, and rely on the L1 cache for the elements that neighbours share.
"""

from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.taps.across import launch_across
from anydml.backends.cuda.taps.along import launch_along, plan_windows
from anydml.backends.cuda.taps.sizes import vector_length
from anydml.backends.cuda.target import VECTOR_BYTES, Target
from anydml.ir.decompositions.taps import BLOCK, in_short_reductions, with_channels_in_rows
from anydml.ir.tap_tables import TapTable, count_taps
from anydml.ir.taps import Taps
from anydml.symbolic import pinned

# With up to this many channels, or this many that make no wide vectors, a pixel's channels become part of its row.
FEW_CHANNELS = 3
FEW_ODD_CHANNELS = 48
SHORT_BLOCK = 4  # taps, in place of BLOCK where a few long rows would make the padded table too large
MAX_PADDED_TABLE = 1 << 24  # entries, once every row is as long as the longest


def select_taps(taps: Taps, target: Target) -> Iterator[Launch]:
    taps = replace(taps, tables=pinned(taps.tables))  # the code depends on what the tables hold
    is_skewed = any(_is_skewed(table) for table in taps.tables if table)
    for part in in_short_reductions(taps, SHORT_BLOCK if is_skewed else BLOCK):
        is_odd = vector_length(part.source, part.target) * part.source.dtype.itemsize < VECTOR_BYTES // 2
        rows = with_channels_in_rows(part, FEW_ODD_CHANNELS if is_odd else FEW_CHANNELS)
        windows = plan_windows(rows)
        yield launch_along(rows, windows, target) if windows else launch_across(part, target)


def _is_skewed(table: TapTable) -> bool:
    counts = count_taps(table)
    return table.size * min(counts.longest, BLOCK) > MAX_PADDED_TABLE + 4 * counts.total
