"""Software prefetch for the taps kernels' source.

Taps jump about and repeat, which defeats the hardware prefetcher. So a cursor runs ahead of them and prefetches each
line once, in order. Every inner loop moves it on, in proportion to its cost, so that memory is never left idle.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import PREFETCHING_BYTES, prefetch_vectors
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Task
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, extent
from anydml.ir.tap_tables import TapTable
from anydml.ir.taps import Taps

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
    is_swept = extent(source.sizes, source.strides) == source.count and 2 * width > source.sizes[-1]
    is_swept &= source.strides[-1] == 1 and all(np.bincount(t.index, minlength=t.source_size).all() for t, _ in tabled)
    nbytes = source.nbytes << _FRACTION_BITS if is_swept and source.nbytes > PREFETCHING_BYTES else 0
    cycles = sum(loop.iterations * loop.cycles for loop in loops)
    paces = [int(nbytes * loop.cycles / cycles) for loop in loops]
    lead = sum(stride * _furthest_reach(table) for table, stride in tabled) * source.dtype.itemsize + LEAD_BYTES
    row_pace = nbytes * taps.target.sizes[-1] // taps.target.count
    return tuple(ceil_div(pace, CACHE_LINE << _FRACTION_BITS) for pace in paces), [lead, row_pace, *paces]


def _furthest_reach(table: TapTable) -> int:
    """How far a tap may lie ahead of an even progress through the source."""
    return int((table.index + 1 - table.row * table.source_size // table.size).max())


class Cursor:
    def __init__(self, f: Function, task: Task, lines: tuple[int, ...], first_row: Value) -> None:
        lead, row_pace, *self._paces = task.integers("cursor")
        self._lines = lines
        self._start = task.pointer("source") + lead
        self._progress = f.variable(first_row * row_pace)

    def advance(self, loop: int) -> None:
        prefetch_vectors(self._start + (self._progress.value >> _FRACTION_BITS), self._lines[loop] * CACHE_LINE)
        self._progress.value += self._paces[loop]
