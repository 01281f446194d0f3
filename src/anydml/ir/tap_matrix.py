"""Rows of a tap table, built as a CSR matrix."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class TapMatrix:
    """out[i] = sum of weight[t] * source[index[t]], for t in start[i]:start[i + 1].

    A row's indices ascend. Rows keep their own lengths, since padding with zero weights would turn an infinity into
    NaN. An empty row gives 0.
    """

    start: Indices
    index: Indices
    weight: NDArray[np.float64]

    @classmethod
    def from_taps(cls, row: Indices, index: Indices, weight: NDArray[np.float64], size: int) -> "TapMatrix":
        """Builds a matrix from COO form. The taps of any one row must be listed in ascending order of index."""
        order = row.argsort(kind="stable")
        return cls(starts_of(np.bincount(row, minlength=size)), index[order], weight[order])

    @classmethod
    def from_ranges(cls, first: Indices, lengths: Indices, step: int) -> "TapMatrix":
        """Builds a matrix in which each row has evenly spaced taps of weight 1."""
        start = starts_of(lengths)
        index = (first - start[:-1] * step).repeat(lengths) + np.arange(0, start[-1] * step, step)
        return cls(start, index, np.ones(len(index)))

    @classmethod
    def picking(cls, index: Indices) -> "TapMatrix":
        """Builds a matrix in which each row has one tap of weight 1."""
        return cls(np.arange(len(index) + 1), index, np.ones(len(index)))

    @classmethod
    def interpolating(cls, below: Indices, lower: NDArray[np.float64], upper: NDArray[np.float64]) -> "TapMatrix":
        """Builds a matrix in which each row weighs two neighbours. An upper one of weight zero is not read."""
        start = starts_of((upper > 0) + 1)
        index, weight = np.empty(start[-1], np.int64), np.empty(start[-1])
        first, last = start[:-1], start[1:] - 1
        index[last], weight[last] = below + 1, upper
        index[first], weight[first] = below, lower  # overwrites the above in rows of one tap
        return cls(start, index, weight)

    @classmethod
    def stacked(cls, pieces: Sequence["TapMatrix"]) -> "TapMatrix":
        if len(pieces) == 1:
            return pieces[0]
        lengths, index, weight = map(
            np.concatenate, zip(*((p.lengths, p.index, p.weight) for p in pieces), strict=True)
        )
        return cls(starts_of(lengths), index, weight)

    @property
    def size(self) -> int:
        return len(self.start) - 1

    @property
    def nbytes(self) -> int:
        return self.start.nbytes + self.index.nbytes + self.weight.nbytes

    @property
    def lengths(self) -> Indices:
        return self.start[1:] - self.start[:-1]

    @property
    def row(self) -> Indices:
        """The row of each tap."""
        return np.arange(self.size).repeat(self.lengths)

    def bounds(self, beyond: int) -> tuple[Indices, Indices]:
        """Each row's first and last index. For an empty row they are `beyond` and -1."""
        lengths, index = self.lengths, np.append(self.index, 0)
        return np.where(lengths, index[self.start[:-1]], beyond), np.where(lengths, index[self.start[1:] - 1], -1)

    def rows(self, first: int, end: int) -> "TapMatrix":
        taps = slice(self.start[first], self.start[end])
        return TapMatrix(self.start[first : end + 1] - taps.start, self.index[taps], self.weight[taps])


def starts_of(lengths: Indices) -> Indices:
    """Where each of some consecutive ranges starts, and then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def in_multiples(pieces: Iterable[TapMatrix], multiple: int) -> Iterator[TapMatrix]:
    """The same rows, cut so that every piece but the last has a multiple of `multiple` rows."""
    held: list[TapMatrix] = []
    for piece in pieces:
        count = sum(own.size for own in held)
        if count >= multiple:
            rows, whole = TapMatrix.stacked(held), count - count % multiple
            yield rows.rows(0, whole)
            held = [rows.rows(whole, count)]
        held.append(piece)
    yield TapMatrix.stacked(held)
