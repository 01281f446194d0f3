"""The taps primitive: a separable sparse resampling, with a CSR matrix for each axis.

Each output element is a weighted sum, or the maximum, of the source elements that those matrices pick.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, Op, compute_type, is_integer
from anydml.ir.view import View

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class TapTable:
    """A CSR matrix: out[i] = sum of weight[t] * source[index[t]], for t in start[i]:start[i + 1].

    A row's indices ascend. Rows keep their own lengths, since padding with zero weights would turn an infinity into
    NaN. An empty row gives 0.
    """

    start: Indices
    index: Indices
    weight: NDArray[np.float64]
    source_size: int

    @classmethod
    def from_taps(
        cls, row: Indices, index: Indices, weight: NDArray[np.float64], size: int, source_size: int
    ) -> "TapTable":
        """Builds a table from COO form. The taps of any one row must be listed in ascending order of index."""
        order = np.argsort(row, kind="stable")
        start = np.concatenate([[0], np.cumsum(np.bincount(row, minlength=size))])
        return cls(start, index[order], weight[order], source_size)

    @classmethod
    def from_ranges(cls, first: Indices, lengths: Indices, step: int, source_size: int) -> "TapTable":
        """Builds a table in which each row has evenly spaced taps of weight 1."""
        start = np.concatenate([[0], np.cumsum(lengths)])
        index = np.repeat(first - start[:-1] * step, lengths) + np.arange(start[-1]) * step
        return cls(start, index, np.ones(len(index)), source_size)

    @property
    def size(self) -> int:
        return len(self.start) - 1

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.start)

    @cached_property
    def row(self) -> Indices:
        """The row of each tap."""
        return np.repeat(np.arange(self.size), self.lengths)

    @property
    def is_identity(self) -> bool:
        square = self.size == self.source_size == len(self.index)
        return square and bool(np.all((self.lengths == 1) & (self.index == self.row) & (self.weight == 1)))

    def transposed(self) -> "TapTable":
        """The table of the gradient."""
        return TapTable.from_taps(self.index, self.row, self.weight, self.source_size, self.size)

    def in_blocks(self, length: int) -> tuple["TapTable", "TapTable"]:
        """Factors the table in two: the first adds up each row's taps `length` at a time, the second those sums."""
        blocks = (self.lengths + length - 1) // length
        count = int(blocks.sum())
        first_block = np.cumsum(blocks) - blocks
        block = first_block[self.row] + (np.arange(len(self.index)) - self.start[self.row]) // length
        owners = np.repeat(np.arange(self.size), blocks)
        first = TapTable.from_taps(block, self.index, self.weight, count, self.source_size)
        return first, TapTable.from_taps(owners, np.arange(count), np.ones(count), self.size, count)

    def repeated(self, count: int) -> "TapTable":
        """The table for this axis merged with an untouched one outside it."""
        index = np.add.outer(np.arange(count) * self.source_size, self.index).ravel()
        start = np.concatenate([[0], np.cumsum(np.tile(self.lengths, count))])
        return TapTable(start, index, np.tile(self.weight, count), self.source_size * count)

    def interleaved(self, channels: int) -> "TapTable":
        """The table for this axis merged with an untouched one inside it."""
        channel = np.arange(channels)
        row = np.add.outer(self.row * channels, channel).ravel()
        index = np.add.outer(self.index * channels, channel).ravel()
        weight = np.repeat(self.weight, channels)
        return TapTable.from_taps(row, index, weight, self.size * channels, self.source_size * channels)


@dataclass(frozen=True)
class Taps:
    """Applies one table along each axis, or None to leave the axis as it is.

    For MAXIMUM_OF every weight is 1, and an empty row gives minus infinity. Integers of up to 16 bits are worked on
    as floats, and stored rounded to even and saturated.
    """

    source: View
    target: View
    tables: tuple[TapTable | None, ...]
    reduction: Op = Op.SUM

    @staticmethod
    def takes(dtype: DType) -> bool:
        return not is_integer(dtype) or dtype.itemsize <= 2

    @property
    def dtype(self) -> DType:
        """The type in which the arithmetic is done."""
        return FLOAT32 if is_integer(self.source.dtype) else compute_type(self.source.dtype)

    @property
    def is_maximum(self) -> bool:
        return self.reduction == Op.MAXIMUM_OF

    def with_axes(self, change: Callable[[View], View], tables: Iterable[TapTable | None]) -> "Taps":
        return Taps(change(self.source), change(self.target), tuple(tables), self.reduction)

    @property
    def reads(self) -> tuple[View, ...]:
        return (self.source,)

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)
