"""The tables of the outer axes, in CSR form.

A short table is stored whole, with offsets in bytes, which is the quickest to read. A long one that repeats finds its
rows a page at a time, so that pages can share them. If many rows must be stored even so, they have 32-bit indices.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.values import I32, I64, Type, Value
from anydml.backends.cpu.launch import Argument, Task
from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.memo import memoized
from anydml.core.tensor import DType
from anydml.ir.tap_matrix import TapMatrix
from anydml.ir.tap_tables import TapTable, count_taps, folded, pieces_of, unfolded
from anydml.symbolic import items_of, one_instruction, opaque_result

MAX_SHORT = 1 << 16  # rows
PAGE_BITS = 10
PERIOD_MULTIPLE = 8  # NumPy is slow to copy a shorter period


class TableFormat(NamedTuple):
    has_pages: bool
    is_narrow: bool


@one_instruction
def table_format(table: TapTable) -> TableFormat:
    if table.size <= MAX_SHORT:
        return TableFormat(has_pages=False, is_narrow=False)
    stored, repeat = folded(table, PERIOD_MULTIPLE)
    return TableFormat(has_pages=repeat.count > 0, is_narrow=stored.size > MAX_SHORT)


def table_arguments(table: TapTable, form: TableFormat, stride: int, dtype: DType) -> list[Argument]:
    """What `OuterTable` reads. The stride is in bytes."""
    return [stride, *items_of(_arrays(table, form, stride, dtype), 4 if form.has_pages else 3)]


@opaque_result
def _arrays(table: TapTable, form: TableFormat, stride: int, dtype: DType) -> list[Array]:
    """After the matrix come two offsets in bytes for each page, if there are pages: for the starts and the source."""
    stored, repeat = folded(table, PERIOD_MULTIPLE)
    written, left = repeat.split(1 << PAGE_BITS if form.has_pages else table.size)
    rows = unfolded(_narrowed(stored, dtype) if form.is_narrow else TapMatrix.stacked(list(pieces_of(stored))), written)
    arrays = [rows.start, rows.index if form.is_narrow else rows.index * stride, np.asarray(rows.weight, dtype)]
    if form.has_pages:
        skipped = left.before(np.arange(0, table.size, 1 << PAGE_BITS))
        arrays.append(skipped[:, None] * [-left.rows * rows.start.itemsize, left.sources * stride])
    return arrays


@memoized
def _narrowed(table: TapTable, dtype: DType) -> TapMatrix:
    total = count_taps(table).total
    start = aligned_bytes(4 * (table.size + 1)).view(np.int32)
    index = aligned_bytes(4 * total).view(np.int32)
    weight = aligned_bytes(dtype.itemsize * total).view(dtype)
    row = tap = 0
    for piece in pieces_of(table):
        start[row + 1 : row + piece.size + 1] = tap + piece.start[1:]
        index[tap : tap + len(piece.index)] = piece.index
        weight[tap : tap + len(piece.index)] = piece.weight
        row, tap = row + piece.size, tap + len(piece.index)
    return TapMatrix(start, index, weight)  # type: ignore[arg-type]


class OuterTable:
    """A table as the generated code sees it."""

    def __init__(self, f: Function, task: Task, name: str, form: TableFormat, weight: Type) -> None:
        self._f, self._form, self._weight = f, form, weight
        self._integer = I32 if form.is_narrow else I64
        self._stride = task.integer(name)
        self._starts, self._indices, self._weights, *self._pages = task.pointers(name)[1:]

    def locate(self, row: Value, source: Value) -> tuple[tuple[Value, Value], Value]:
        """The row's range of taps, and `source` moved to where their offsets count from."""
        starts = self._starts
        if self._form.has_pages:
            page = self._pages[0] + 16 * (row >> PAGE_BITS)
            starts += self._f.load(I64, page)
            source += self._f.load(I64, page + 8)
        return (self._load(starts, row), self._load(starts + self._integer.nbytes, row)), source

    def taps(self, first: Value, end: Value) -> Iterator[tuple[Value, Value]]:
        """Visits a range of taps. Yields each one's offset in bytes, and its weight."""
        for tap in self._f.range(first, end):
            weight = self._f.load(self._weight, self._weights + tap * self._weight.nbytes)
            index = self._load(self._indices, tap)
            yield index * self._stride if self._form.is_narrow else index, weight

    def _load(self, array: Value, position: Value) -> Value:
        value = self._f.load(self._integer, array + position * self._integer.nbytes)
        return value.convert("zext", "i64") if self._form.is_narrow else value
