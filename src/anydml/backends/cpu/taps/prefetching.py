"""Software prefetch for the taps kernels' source.

Taps jump about and repeat, which defeats the hardware prefetcher. So a cursor runs ahead of them and prefetches each
line once, in order. Every inner loop moves it on, in proportion to its cost, so that memory is never left idle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import PREFETCHING_BYTES, prefetch_vectors
from anydml.backends.cpu.codegen.values import Number
from anydml.backends.cpu.launch import Task
from anydml.backends.cpu.taps.outer_tables import MAX_SHORT
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, extent
from anydml.core.memo import memoized
from anydml.ir.tap_tables import TapTable, folded, pieces_of
from anydml.ir.taps import Taps
from anydml.symbolic import as_int, float_sum, one_instruction

LEAD_BYTES = 32768  # into L2, beyond the furthest tap; chosen by the 2x gradients on Zen 4
NEAR_LEAD_BYTES = 1536  # likewise into L1, on Zen 5
# On Zen 5, a smaller source is likely to be in L3, and prefetching it costs more than it gains.
FAR_BYTES = 8 << 20
_FRACTION_BITS = 10  # the cursor is a fixed-point count of bytes, so that it does not drift


@dataclass(frozen=True)
class InnerLoop:
    iterations: int  # in the whole launch
    cycles: float  # roughly, for each


class Reading(NamedTuple):
    """How a kernel goes through the source."""

    rows: int = 1  # neighbouring output rows at a time
    is_even: bool = False  # it reads at an even pace, so that the cursor can stay close, and prefetch into L1


ROW_BY_ROW = Reading()


def plan_cursor(
    taps: Taps, width: int, loops: Sequence[InnerLoop], reading: Reading, target: Target
) -> tuple[tuple[int, ...], list[int]]:
    """Returns how many lines each loop prefetches in an iteration, and the argument "cursor".

    `width` is how many elements of a source row are worked on at a time.
    """
    source = taps.source
    tabled = [(table, stride) for table, stride in zip(taps.tables[:-1], source.strides, strict=False) if table]
    is_eager = target.is_intel or target.vector_bytes < 64 or (reading.is_even and source.count >= taps.target.count)
    is_swept = (
        source.nbytes > (PREFETCHING_BYTES if is_eager else FAR_BYTES)
        and extent(source.sizes, source.strides) == source.count
        and 2 * width > source.sizes[-1]
        and source.strides[-1] == 1
        and all(_sweep(table).reads_everything for table, _ in tabled)
    )
    if not is_swept:
        return (0,) * len(loops), [0] * (2 + len(loops))
    nbytes = source.nbytes << _FRACTION_BITS
    cycles = float_sum(loop.iterations * loop.cycles for loop in loops)
    paces = [as_int(nbytes * loop.cycles / cycles) for loop in loops]
    lead = sum(stride * _sweep(table).reach for table, stride in tabled) * source.dtype.itemsize
    lead += NEAR_LEAD_BYTES if reading.is_even else LEAD_BYTES
    row_pace = nbytes * taps.target.sizes[-1] // taps.target.count
    if reading.rows > 1:
        length = taps.target.sizes[-2]
        row_pace = row_pace * length // ceil_div(length, reading.rows)
        lead += row_pace >> _FRACTION_BITS
    return tuple(ceil_div(pace, CACHE_LINE << _FRACTION_BITS) for pace in paces), [lead, row_pace, *paces]


class _Sweep(NamedTuple):
    reads_everything: bool
    reach: int  # how far a tap may lie ahead of an even progress through the source


@one_instruction
def _sweep(table: TapTable) -> _Sweep:
    return _sweep_of_stored(folded(table)[0] if table.size > MAX_SHORT else table)


@memoized
def _sweep_of_stored(table: TapTable) -> _Sweep:
    is_read = np.zeros(table.source_size, bool)
    row = reach = 0
    for piece in pieces_of(table):
        is_read[piece.index] = True
        ahead = piece.index + 1 - (row + piece.row) * table.source_size // table.size
        reach = int(ahead.max(initial=reach))
        row += piece.size
    return _Sweep(bool(is_read.all()), reach)


class Cursor:
    def __init__(self, f: Function, task: Task, lines: tuple[int, ...], first_row: Number) -> None:
        lead, row_pace, *self._paces = task.integers("cursor")
        self._lines = lines
        self._start = task.pointer("source") + lead
        self._progress = f.variable(first_row * row_pace)

    def advance(self, loop: int, shifts: Sequence[Number] = (0,), level: int = 2) -> None:
        """`shifts` are the offsets in bytes of the streams that the kernel reads side by side."""
        position = self._start + (self._progress.value >> _FRACTION_BITS)
        for shift in shifts:
            prefetch_vectors(position + shift, self._lines[loop] * CACHE_LINE, level)
        self._progress.value += self._paces[loop]
