"""The tables of the outer axes, in CSR form.

A short table is stored whole, with offsets in bytes, which is the quickest to read. A long one has 32-bit indices, and
its rows are found a page at a time, so that all the pages in which it repeats can share their rows.
"""

from collections.abc import Iterator

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.values import I32, I64, Type, Value
from anydml.backends.cpu.launch import Argument, Task
from anydml.backends.cpu.taps.growing import GrowingArray
from anydml.core.arrays import Array
from anydml.core.memo import memoized
from anydml.core.tensor import DType
from anydml.ir.tap_matrix import TapMatrix
from anydml.ir.tap_tables import TapTable, folded, pieces_of, unfolded
from anydml.symbolic import items_of, larger, opaque_result

MAX_SHORT = 1 << 16  # elements of the source's axis and of the target's
PAGE_BITS = 10
PERIOD_MULTIPLE = 8  # NumPy is slow to copy a shorter period


def is_long(table: TapTable) -> bool:
    return larger(table.size, table.source_size) > MAX_SHORT


def table_arguments(table: TapTable, stride: int, dtype: DType) -> list[Argument]:
    """What `OuterTable` reads. The stride is in bytes."""
    if is_long(table):
        return [*items_of(_long_arrays(table, stride, dtype), 4), stride]
    return [*items_of(_short_arrays(table, stride, dtype), 3)]


@opaque_result
def _short_arrays(table: TapTable, stride: int, dtype: DType) -> list[Array]:
    stored, repeat = folded(table, PERIOD_MULTIPLE)
    rows = unfolded(TapMatrix.stacked(list(pieces_of(stored))), repeat)
    return [rows.start, rows.index * stride, rows.weight.astype(dtype)]


@opaque_result
def _long_arrays(table: TapTable, stride: int, dtype: DType) -> list[Array]:
    """The last one has two offsets in bytes for each page: for the rows' starts, and for the source."""
    stored, repeat = folded(table, PERIOD_MULTIPLE)
    written, repeat = repeat.split(1 << PAGE_BITS)
    rows = unfolded(_narrowed(stored, dtype), written)
    skipped = repeat.before(np.arange(0, table.size, 1 << PAGE_BITS))
    return [rows.start, rows.index, rows.weight, skipped[:, None] * [-4 * repeat.rows, repeat.sources * stride]]


@memoized
def _narrowed(table: TapTable, dtype: DType) -> TapMatrix:
    starts, indices, weights = GrowingArray(), GrowingArray(), GrowingArray()
    starts.extend(np.zeros(1, np.int32))
    count = 0
    for piece in pieces_of(table):
        starts.extend((count + piece.start[1:]).astype(np.int32))
        indices.extend(piece.index.astype(np.int32))
        weights.extend(piece.weight.astype(dtype))
        count += len(piece.index)
    return TapMatrix(starts.finish(), indices.finish(), weights.finish())


class OuterTable:
    """A table as the generated code sees it."""

    def __init__(self, f: Function, task: Task, name: str, is_long: bool, weight: Type) -> None:
        self._f, self._is_long, self._weight = f, is_long, weight
        self._starts, self._indices, self._weights = (task.pointer(name, number) for number in range(3))
        if is_long:
            self._pages = task.pointer(name, 3)
            self._stride = task.integer(name, 4)

    def locate(self, row: Value, source: Value) -> tuple[tuple[Value, Value], Value]:
        """The row's range of taps, and `source` moved to where their offsets count from."""
        if not self._is_long:
            entry = self._starts + 8 * row
            return (self._f.load(I64, entry), self._f.load(I64, entry + 8)), source
        page = self._pages + 16 * (row >> PAGE_BITS)
        entry = self._starts + (4 * row + self._f.load(I64, page))
        return (self._load_narrow(entry), self._load_narrow(entry + 4)), source + self._f.load(I64, page + 8)

    def taps(self, first: Value, end: Value) -> Iterator[tuple[Value, Value]]:
        """Visits a range of taps. Yields each one's offset in bytes, and its weight."""
        f = self._f
        for tap in f.range(first, end):
            weight = f.load(self._weight, self._weights + tap * self._weight.nbytes)
            if self._is_long:
                yield self._load_narrow(self._indices + 4 * tap) * self._stride, weight
            else:
                yield f.load(I64, self._indices + 8 * tap), weight

    def _load_narrow(self, address: Value) -> Value:
        return self._f.load(I32, address).convert("zext", "i64")
