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
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Task
from anydml.backends.cpu.taps.outer_tables import MAX_SHORT
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, extent
from anydml.core.memo import memoized
from anydml.ir.tap_tables import TapTable, folded, pieces_of
from anydml.ir.taps import Taps
from anydml.symbolic import as_int, float_sum, one_instruction

LEAD_BYTES = 32768  # beyond the furthest tap; chosen by the 2x gradients on Zen 4
_FRACTION_BITS = 10  # the cursor is a fixed-point count of bytes, so that it does not drift


@dataclass(frozen=True)
class InnerLoop:
    iterations: int  # in the whole launch
    cycles: float  # roughly, for each


def plan_cursor(taps: Taps, width: int, loops: Sequence[InnerLoop]) -> tuple[tuple[int, ...], list[int]]:
    """Returns how many lines each loop prefetches in an iteration, and the argument "cursor".

    `width` is how many elements of a source row are worked on at a time.
    """
    source = taps.source
    tabled = [(table, stride) for table, stride in zip(taps.tables[:-1], source.strides, strict=False) if table]
    is_swept = (
        source.nbytes > PREFETCHING_BYTES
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
    lead = sum(stride * _sweep(table).reach for table, stride in tabled) * source.dtype.itemsize + LEAD_BYTES
    row_pace = nbytes * taps.target.sizes[-1] // taps.target.count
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
    def __init__(self, f: Function, task: Task, lines: tuple[int, ...], first_row: Value) -> None:
        lead, row_pace, *self._paces = task.integers("cursor")
        self._lines = lines
        self._start = task.pointer("source") + lead
        self._progress = f.variable(first_row * row_pace)

    def advance(self, loop: int) -> None:
        prefetch_vectors(self._start + (self._progress.value >> _FRACTION_BITS), self._lines[loop] * CACHE_LINE)
        self._progress.value += self._paces[loop]
