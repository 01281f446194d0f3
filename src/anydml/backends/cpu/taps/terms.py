"""The table of the innermost axis, cut into vectors of outputs. Each vector is then a sum of *terms*."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.codegen.values import Value
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div
from anydml.core.tensor import DType
from anydml.ir.tap_tables import TapTable

MAX_SPAN = 8192  # source elements behind one vector of outputs


@dataclass(frozen=True)
class Vectors:
    table: TapTable
    dtype: DType
    first_taps: Array  # for each vector and lane
    end_taps: Array
    segments: Array  # for each: first vector, end vector, first source element, end source element

    @property
    def origins(self) -> Array:
        """For each vector, the first source element of its segment."""
        return np.repeat(self.segments[:, 2], self.segments[:, 1] - self.segments[:, 0])

    @property
    def zeros(self) -> Array:
        """What each sum starts from. Adding to -0 keeps the sign of any term."""
        return np.where(self.first_taps < self.end_taps, -0.0, 0.0).astype(self.dtype)


@dataclass(frozen=True)
class Terms:
    vectors: Vectors
    starts: Array  # for each vector, its first term; then the end
    offsets: Array  # for each term, where its picks count from, in bytes
    picks: Array  # for each term and lane
    weights: Array

    @property
    def arrays(self) -> list[Array]:
        return [self.starts, self.vectors.zeros, self.offsets, self.picks, self.weights]


class ResamplingPass(NamedTuple):
    """`Terms` as the generated code sees them."""

    first_vector: Value
    end_vector: Value
    starts: Value
    zeros: Value
    offsets: Value
    picks: Value
    weights: Value


def in_vectors(table: TapTable, dtype: DType, lanes: int, segment: int | None) -> Vectors | None:
    """Cuts a table into vectors, or returns None where a vector's taps lie too far apart.

    Segments have about `segment` elements. Without that, a segment is a whole row.
    """
    count = ceil_div(table.size, lanes)
    bounds = np.pad(table.starts, (0, count * lanes - table.size), mode="edge")
    first = bounds[:-1].reshape(count, lanes)
    end = bounds[1:].reshape(count, lanes)
    if segment is None:
        return Vectors(table, dtype, first, end, np.array([[0, count, 0, table.source_size]]))
    index = np.append(table.index, 0)
    low = np.where(first < end, index[first], table.source_size).min(axis=1)
    high = np.where(first < end, index[end - 1] + 1, 0).max(axis=1)
    if (high - low).max() > MAX_SPAN:
        return None
    return Vectors(table, dtype, first, end, _segments(low - low % lanes, high, lanes, segment))


def _segments(low: Array, high: Array, lanes: int, segment: int) -> Array:
    """Groups neighbouring vectors into segments, given the range of source elements that each reads."""
    widest = max(int((high - low).max()), 1)
    step = max(int(high.max() - low.min()) // len(low), lanes)
    length = max((segment - widest) // step + 1, 1)
    first = np.arange(0, len(low), ceil_div(len(low), ceil_div(len(low), length)))
    start = np.minimum.reduceat(low, first)
    stop = np.maximum.reduceat(high, first)
    return np.stack([first, np.append(first[1:], len(low)), np.minimum(start, stop), stop], axis=1)
