"""Tap tables that are made from others, by merging axes or by cutting long rows into blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anydml.core.layout import ceil_div
from anydml.core.memo import memoized
from anydml.ir.tap_matrix import TapMatrix, starts_of
from anydml.ir.tap_tables import PIECE_TAPS, DerivedTable, Period, TapTable, folded, pieces_of, row_lengths
from anydml.symbolic import one_instruction


def repeated(table: TapTable, count: int) -> TapTable:
    """The table for an axis merged with an untouched one outside it."""
    return RepeatedTable(table.source_size * count, table.size * count, table)


def interleaved(table: TapTable, channels: int) -> TapTable:
    """The table for an axis merged with an untouched one inside it."""
    return InterleavedTable(table.source_size * channels, table.size * channels, table, channels)


def in_blocks(table: TapTable, length: int) -> tuple[TapTable, TapTable]:
    """Factors a table in two: the first adds up each row's taps `length` at a time, the second those sums."""
    count = _blocks_before(table, length, table.size)
    return BlockTable(table.source_size, count, table, length), BlockSumTable(count, table.size, table, length)


@dataclass(frozen=True)
class RepeatedTable(DerivedTable):
    """For small planes, so it is built in one piece."""

    def pieces(self) -> Iterator[TapMatrix]:
        rows, count = TapMatrix.stacked(list(pieces_of(self.original))), self.size // self.original.size
        index = np.add.outer(np.arange(count) * self.original.source_size, rows.index).ravel()
        yield TapMatrix(starts_of(np.tile(rows.lengths, count)), index, np.tile(rows.weight, count))


@dataclass(frozen=True)
class InterleavedTable(DerivedTable):
    channels: int

    def pieces(self) -> Iterator[TapMatrix]:
        channels, channel = self.channels, np.arange(self.channels)
        for piece in pieces_of(self.original):
            for rows in _in_pieces(piece, channels):
                row, index = (np.add.outer(own * channels, channel).ravel() for own in (rows.row, rows.index))
                yield TapMatrix.from_taps(row, index, rows.weight.repeat(channels), rows.size * channels)

    def period(self) -> Period | None:
        period = self.original.period()
        return period and Period(*(number * self.channels for number in period))


@dataclass(frozen=True)
class BlockTable(DerivedTable):
    """Has a row for every `length` taps of each row of the original."""

    length: int

    def pieces(self) -> Iterator[TapMatrix]:
        for piece in pieces_of(self.original):
            if count := len(piece.index):
                blocks = -(-piece.lengths // self.length)
                starts = TapMatrix.from_ranges(piece.start[:-1], blocks, self.length).index
                yield from _in_pieces(TapMatrix(np.append(starts, count), piece.index, piece.weight))

    def period(self) -> Period | None:
        if (period := _whole_period(self.original)) is None:
            return None
        rows = period.first, period.first + period.rows, period.end
        first, second, end = (_blocks_before(self.original, self.length, row) for row in rows)
        return Period(second - first, period.sources, first, end)


@dataclass(frozen=True)
class BlockSumTable(DerivedTable):
    """Adds up the rows of a `BlockTable` that come from the same row of the original."""

    length: int

    def pieces(self) -> Iterator[TapMatrix]:
        done = 0
        for lengths in row_lengths(self.original):
            start = starts_of(-(-lengths // self.length))
            yield from _in_pieces(TapMatrix(start, done + np.arange(start[-1]), np.ones(start[-1])))
            done += start[-1]

    def period(self) -> Period | None:
        if (period := _whole_period(self.original)) is None:
            return None
        rows = period.first, period.first + period.rows
        first, second = (_blocks_before(self.original, self.length, row) for row in rows)
        return period._replace(sources=second - first)


def _in_pieces(rows: TapMatrix, growth: int = 1) -> Iterator[TapMatrix]:
    """Cuts rows into pieces that are still small when each tap has become `growth` taps."""
    step = ceil_div(rows.size, len(rows.index) * growth // PIECE_TAPS + 1)
    return (rows.rows(first, min(first + step, rows.size)) for first in range(0, rows.size, step))


def _whole_period(table: TapTable) -> Period | None:
    period = table.period()
    return period if period and period.first + period.rows <= period.end else None


@one_instruction
def _blocks_before(table: TapTable, length: int, row: int) -> int:
    stored, repeat = folded(table)
    repeats = min(max(row - repeat.first, 0) // repeat.rows, repeat.count)
    blocks = _stored_blocks_before(stored, length, row - repeats * repeat.rows)
    if repeats:
        first, end = (_stored_blocks_before(stored, length, repeat.first + rows) for rows in (0, repeat.rows))
        blocks += repeats * (end - first)
    return blocks


@memoized
def _stored_blocks_before(table: TapTable, length: int, row: int) -> int:
    blocks = 0
    for lengths in row_lengths(table):
        blocks -= int((-lengths[:row] // length).sum())
        if (row := row - len(lengths)) <= 0:
            break
    return blocks
