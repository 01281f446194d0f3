"""Tap tables: descriptions of the sparse matrix that resamples one axis.

A table holds only a few numbers, which may be symbols. Its rows are built when a back end asks for them, in pieces of
bounded size. Where exact arithmetic shows that they repeat, a back end builds one period and the two edges.
"""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.core.memo import memoized
from anydml.ir.tap_matrix import Indices, TapMatrix
from anydml.symbolic import one_instruction, pinned

PIECE_TAPS = 1 << 16  # about how many taps are built at a time


class Period(NamedTuple):
    """The rows from `first` to `end` belong to an endless pattern: row r + `rows` is row r, moved by `sources`."""

    rows: int
    sources: int
    first: int
    end: int


class Repeat(NamedTuple):
    """The `rows` stored rows from `first` on serve `count` more times, each time moved by another `sources`.

    So row r is stored row r - n * rows, moved by n * sources, where n is (r - first) // rows clamped to [0, count].
    """

    first: int = 0
    rows: int = 1
    sources: int = 0
    count: int = 0  # type: ignore[assignment]

    def split(self, length: int) -> tuple["Repeat", "Repeat"]:
        """Returns the repeats to write out, so that any `length` consecutive rows are stored together, and the rest."""
        written = min(ceil_div(length, self.rows), self.count)
        first, rows, sources, count = self
        return Repeat(first, rows, sources, written), Repeat(first, rows, sources, count - written)

    def before(self, rows: Indices) -> Indices:
        """The number n for each row."""
        return np.asarray(np.minimum(np.maximum(rows - self.first, 0) // self.rows, self.count))


@dataclass(frozen=True)
class TapTable:
    """A matrix with a row for each of `size` outputs. Apart from `transposed`, its methods need plain numbers."""

    source_size: int
    size: int

    def pieces(self) -> Iterator[TapMatrix]:
        """Builds all the rows, in order."""
        raise NotImplementedError

    def period(self) -> Period | None:
        return None

    def shortened(self, period: Period, count: int) -> Self:
        """The table with `count` periods cut out of its pattern, of which one at least must remain."""
        return replace(
            self, source_size=self.source_size - count * period.sources, size=self.size - count * period.rows
        )

    def transposed(self) -> "TapTable":
        """The table of the gradient."""
        raise NotImplementedError

    def matrix(self) -> TapMatrix:
        """Builds all the rows at once. This pins the table's numbers."""
        return TapMatrix.stacked(list(pinned(self).pieces()))


@dataclass(frozen=True)
class BandedTable(TapTable):
    """A table whose rows can be built in any order, and whose taps move forward from row to row."""

    def rows(self, first: int, end: int) -> TapMatrix:
        raise NotImplementedError

    def band(self, row: int) -> tuple[int, int]:
        """Inclusive bounds on a row's indices. Neither decreases from row to row, and both follow the period."""
        raise NotImplementedError

    def row_length(self) -> int:
        """About how many taps a row has."""
        return 2

    def pieces(self) -> Iterator[TapMatrix]:
        step = max(PIECE_TAPS // self.row_length(), 1)
        return (self.rows(first, min(first + step, self.size)) for first in range(0, self.size, step))

    def transposed(self) -> TapTable:
        return TransposedTable(self.size, self.source_size, self)


@dataclass(frozen=True)
class DerivedTable(TapTable):
    """A table that is made from another, and repeats as often."""

    original: TapTable

    def shortened(self, period: Period, count: int) -> Self:
        inner = self.original.period()
        assert inner is not None
        return replace(
            self,
            source_size=self.source_size - count * period.sources,
            size=self.size - count * period.rows,
            original=self.original.shortened(inner, count),
        )


@dataclass(frozen=True)
class TransposedTable(DerivedTable):
    original: BandedTable

    def pieces(self) -> Iterator[TapMatrix]:
        original = self.original
        if max(original.size * original.row_length(), self.size) <= PIECE_TAPS:
            rows = original.rows(0, original.size)
            yield TapMatrix.from_taps(rows.index, rows.row, rows.weight, self.size)
            return
        every_row = range(original.size)
        first = 0
        while first < self.size:
            first_row = bisect.bisect_left(every_row, first, key=lambda row: original.band(row)[1])
            end = min(first + PIECE_TAPS, self.size)
            if (last_row := first_row + PIECE_TAPS // original.row_length()) < original.size:
                end = min(max(original.band(last_row)[1], first + 1), end)
            end_row = bisect.bisect_left(every_row, end, first_row, key=lambda row: original.band(row)[0])
            yield self._columns(first, end, first_row, end_row)
            first = end

    def _columns(self, first: int, end: int, first_row: int, end_row: int) -> TapMatrix:
        """Transposes some columns of the original, given the rows that may read them."""
        step = max(PIECE_TAPS // self.original.row_length(), 1)  # One column alone may be read by more rows.
        parts = []
        for row in range(first_row, max(end_row, first_row + 1), step):
            rows = self.original.rows(row, min(row + step, end_row))
            kept = (rows.index >= first) & (rows.index < end)
            parts.append(((rows.index[kept] - first).astype(np.int32), rows.row[kept] + row, rows.weight[kept]))
        columns, index, weight = map(np.concatenate, zip(*parts, strict=True))
        if end == first + 1:
            return TapMatrix(np.array([0, len(index)]), index, weight)
        return TapMatrix.from_taps(columns, index, weight, end - first)

    def period(self) -> Period | None:
        """A column repeats if it lies beyond the reach of every row that does not."""
        if (period := self.original.period()) is None or period.first >= period.end:
            return None
        first, end = self.original.band(period.first)[1] + 1, self.original.band(period.end - 1)[0]
        return Period(period.sources, period.rows, first, end)


def folded(table: TapTable, multiple: int = 1, source_multiple: int = 1) -> tuple[TapTable, Repeat]:
    """A table as short as the period allows, and how to repeat it.

    `multiple` divides the repeat's `first` and `rows`, and `source_multiple` its `sources`.
    """
    if period := table.period():
        periods = math.lcm(
            multiple // math.gcd(multiple, period.rows), source_multiple // math.gcd(source_multiple, period.sources)
        )
        first, rows = round_up(period.first, multiple), period.rows * periods
        if (count := (period.end - first) // rows - 1) > 0:
            return table.shortened(period, count * periods), Repeat(first, rows, period.sources * periods, count)
    return table, Repeat()


def unfolded(rows: TapMatrix, repeat: Repeat) -> TapMatrix:
    """Writes out the repeats of some stored rows, which is quicker than building them."""
    if not repeat.count:
        return rows
    first, end = repeat.first, repeat.first + repeat.rows
    first_tap, end_tap = int(rows.start[first]), int(rows.start[end])
    return TapMatrix(
        with_copies(rows.start, first, end, repeat.count, end_tap - first_tap),
        with_copies(rows.index, first_tap, end_tap, repeat.count, repeat.sources),
        with_copies(rows.weight, first_tap, end_tap, repeat.count),
    )


def with_copies(values: Array, first: int, end: int, count: int, step: int = 0) -> Array:
    """Inserts `count` copies of values[first:end] after it. Each adds another `step`, as does all that follows it."""
    added = count * (end - first)
    result = np.empty(len(values) + added, values.dtype)
    result[:end] = values[:end]
    copies = result[end : end + added].reshape(count, end - first)
    if step:
        np.add(values[first:end], np.arange(step, (count + 1) * step, step)[:, None], out=copies)
        np.add(values[end:], count * step, out=result[end + added :])
    else:
        copies[:] = values[first:end]
        result[end + added :] = values[end:]
    return result


def pieces_of(table: TapTable) -> Iterator[TapMatrix]:
    """As `pieces`, but a short table is remembered, since planning looks at it several times."""
    if max(table.size, table.source_size) <= PIECE_TAPS and (only := _only_piece(table)):
        return iter([only])
    return table.pieces()


@memoized
def _only_piece(table: TapTable) -> TapMatrix | None:
    first = next(table.pieces())
    return first if first.size == table.size else None


def row_lengths(table: TapTable) -> Iterator[Indices]:
    """The rows' lengths, in pieces. Those of a table with few rows are remembered, since the rows may be very long."""
    return iter([_all_lengths(table)]) if table.size <= 4 * PIECE_TAPS else _checked_lengths(table)


@memoized
def _all_lengths(table: TapTable) -> Indices:
    return np.concatenate(list(_checked_lengths(table)))


def _checked_lengths(table: TapTable) -> Iterator[Indices]:
    for piece in pieces_of(table):
        is_inside = not len(piece.index) or 0 <= piece.index.min() <= piece.index.max() < table.source_size
        assert is_inside, "taps must stay inside their axis"
        yield piece.lengths


class TapCounts(NamedTuple):
    total: int
    shortest: int  # in a row
    longest: int


@one_instruction
def count_taps(table: TapTable) -> TapCounts:
    stored, repeat = folded(table)
    counts, in_period = _count_stored(stored, repeat.first, repeat.first + repeat.rows)
    return TapCounts(counts.total + repeat.count * in_period, counts.shortest, counts.longest)


@memoized
def _count_stored(table: TapTable, first: int, end: int) -> tuple[TapCounts, int]:
    """Also counts the taps in the rows from `first` to `end`."""
    total = between = row = 0
    extremes = []
    for lengths in row_lengths(table):
        extremes += [int(lengths.min()), int(lengths.max())]
        total += int(lengths.sum())
        between += int(lengths[max(first - row, 0) : max(end - row, 0)].sum())
        row += len(lengths)
    return TapCounts(total, min(extremes), max(extremes)), between


@one_instruction
def is_identity(table: TapTable) -> bool:
    return table.size == table.source_size and _is_identity(folded(table)[0])


@memoized
def _is_identity(table: TapTable) -> bool:
    row = 0
    for piece in pieces_of(table):
        is_diagonal = (piece.lengths == 1).all() and (piece.index == np.arange(row, row + piece.size)).all()
        if not (is_diagonal and (piece.weight == 1).all()):
            return False
        row += piece.size
    return table.size == table.source_size
