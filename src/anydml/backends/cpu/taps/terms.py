"""The table of the innermost axis, cut into vectors of outputs. Each vector is then a sum of *terms*.

Where the table repeats, so do the terms, and only one period of them and the two edges are planned.
The period is then copied to fill one segment of a row, so that the kernel's loops need not know of it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.values import I64, Value
from anydml.backends.cpu.taps.growing import GrowingArray
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div
from anydml.core.memo import memoized
from anydml.core.tensor import DType
from anydml.ir.tap_matrix import TapMatrix, in_multiples, starts_of
from anydml.ir.tap_tables import Repeat, TapTable, count_taps, pieces_of, with_copies

MAX_SPAN = 8192  # source elements behind one vector of outputs
EARLY = 1 / 16  # of a table. From here on, terms that are on course to be too large are given up
FAR = 1 << 40  # beyond any source element


class TermFormat(NamedTuple):
    dtype: DType
    lanes: int
    has_narrow_picks: bool
    waits_on_terms: bool = False  # they have narrow picks, since they come from memory, and serve only one row


class Vectors(NamedTuple):
    """Some rows of a table."""

    indices: Array  # for each tap, and then one more that is FAR and has weight 0
    weights: Array
    first_taps: Array  # for each vector and lane
    end_taps: Array
    low: Array  # for each vector, the first source element that it reads, or FAR


class TermArrays(NamedTuple):
    counts: Array  # of terms, for each vector
    offsets: Array  # for each term, the source element from which its picks count
    picks: Array  # for each term and lane
    weights: Array


TermPlanner = Callable[[Vectors, TermFormat], TermArrays | None]


@dataclass(frozen=True)
class Terms:
    starts: Array  # for each stored vector, its first term; then the end
    zeros: Array  # what each sum starts from. Adding to -0 keeps the sign of any term
    offsets: Array  # in bytes
    picks: Array
    weights: Array
    low: Array  # for each stored vector, the first source element that it or any later one reads
    high: Array  # likewise the end of what it and the earlier ones read
    widest: int  # the most source elements behind one vector

    @property
    def arrays(self) -> list[Array]:
        return [self.starts, self.zeros, self.offsets, self.picks, self.weights]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.arrays, self.low, self.high))


@memoized
def plan_terms(
    table: TapTable, period: Repeat, planner: TermPlanner, form: TermFormat, most_bytes: float
) -> Terms | None:
    """The terms of a folded table, whose period is counted in vectors. None where vectors cannot serve."""
    counts, zeros, offsets, picks, weights, lows, highs = (GrowingArray() for _ in range(7))
    widest = rows = taps = nbytes = 0
    for piece in in_multiples(pieces_of(table), form.lanes):
        vectors, high = _in_vectors(piece, form)
        widest = max(widest, int((high - vectors.low).max()))
        if widest > MAX_SPAN or (terms := planner(vectors, form)) is None:
            return None
        rows, taps = rows + piece.size, taps + len(piece.index)
        of_rows = rows / table.size
        of_taps = taps / count_taps(table).total if of_rows < 1 else 1
        nbytes += terms.picks.nbytes + terms.weights.nbytes
        if nbytes > most_bytes * max(of_taps, EARLY):
            return None
        counts.extend(terms.counts, of_rows)
        zeros.extend(np.where(vectors.first_taps < vectors.end_taps, -0.0, 0.0).astype(form.dtype), of_rows)
        lows.extend(vectors.low, of_rows)
        highs.extend(high, of_rows)
        offsets.extend(terms.offsets * form.dtype.itemsize, of_taps)
        picks.extend(terms.picks, of_taps)
        weights.extend(terms.weights, of_taps)
    low, high = _bounds(lows.finish(), highs.finish(), period)
    starts = starts_of(counts.finish())
    return Terms(starts, zeros.finish(), offsets.finish(), picks.finish(), weights.finish(), low, high, widest)


def _in_vectors(rows: TapMatrix, form: TermFormat) -> tuple[Vectors, Array]:
    """Also returns the end of the source elements that each vector reads."""
    count, taps = ceil_div(rows.size, form.lanes), len(rows.index)
    bounds = np.full(count * form.lanes + 1, taps)
    bounds[: rows.size] = rows.start[:-1]
    first, end = bounds[:-1].reshape(count, -1), bounds[1:].reshape(count, -1)
    index, weight = np.empty(taps + 1, np.int64), np.empty(taps + 1, form.dtype)
    index[:-1], index[-1], weight[:-1], weight[-1] = rows.index, FAR, rows.weight, 0
    has_taps = first < end
    low = index[first].min(axis=1, where=has_taps, initial=FAR)
    high = index[end - 1].max(axis=1, where=has_taps, initial=-1) + 1
    return Vectors(index, weight, first, end, low), high


def _bounds(low: Array, high: Array, period: Repeat) -> tuple[Array, Array]:
    """Makes each vector's bounds hold for its neighbours too, including those in other repeats of the period."""
    if period.sources:
        stored = slice(period.first, period.first + period.rows)
        low[stored.stop - 1] = min(low[stored.stop - 1], low[stored].min() + period.sources)
        high[stored.start] = max(high[stored.start], high[stored].max() - period.sources)
    return np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)


def plan_segments(terms: Terms, repeat: Repeat, lanes: int, segment: int) -> tuple[Array, int, int]:
    """Groups neighbouring vectors into segments of about `segment` elements, in the source and in the target.

    Returns the fields of a `Segment` for each, and the most source elements and the most vectors that one has.
    """
    count = len(terms.low) + repeat.count * repeat.rows
    start, stop = int(terms.low[0]), int(terms.high[-1]) + repeat.count * repeat.sources
    start = min(start - start % lanes, stop)
    step = max((stop - start) // count, lanes)
    most = max((segment - terms.widest) // step + 1, 1)
    if count <= most:
        return np.array([[0, count, start, stop, 0, start]]), stop - start, count

    def at(bounds: Array, vectors: Array) -> Array:
        repeats = repeat.before(vectors)
        return np.asarray(bounds[vectors - repeats * repeat.rows] + repeats * repeat.sources)

    length = ceil_div(count, ceil_div(count, most))
    first = np.arange(0, count, length)
    end = np.minimum(first + length, count)
    stops = at(terms.high, end - 1)
    starts = np.minimum(at(terms.low, first) // lanes * lanes, stops)
    skipped = repeat.split(length)[1].before(first)
    fields = first, end, starts, stops, first - skipped * repeat.rows, starts - skipped * repeat.sources
    return np.stack(fields, axis=1), int((stops - starts).max()), length


def unfolded_terms(terms: Terms, repeat: Repeat, lanes: int) -> list[Array]:
    """The terms' arrays, with the repeats written out."""
    if not (count := repeat.count):
        return terms.arrays
    first, end = repeat.first, repeat.first + repeat.rows
    first_term, end_term = int(terms.starts[first]), int(terms.starts[end])
    return [
        with_copies(terms.starts, first, end, count, end_term - first_term),
        with_copies(terms.zeros, first * lanes, end * lanes, count),
        with_copies(terms.offsets, first_term, end_term, count, repeat.sources * terms.weights.itemsize),
        with_copies(terms.picks, first_term * lanes, end_term * lanes, count),
        with_copies(terms.weights, first_term * lanes, end_term * lanes, count),
    ]


class Segment(NamedTuple):
    """The part of a row that a task resamples, as the generated code sees it."""

    first_vector: Value
    end_vector: Value
    first: Value  # source element
    end: Value
    stored_vector: Value  # whose terms the first vector uses
    origin: Value  # the source element that those terms have in place of `first`


class ResamplingPass(NamedTuple):
    """`Terms` as the generated code sees them."""

    first_vector: Value
    end_vector: Value
    origin: Value
    starts: Value
    zeros: Value
    offsets: Value
    picks: Value
    weights: Value

    def terms(self, f: Function, vector: Value) -> tuple[Value, Value]:
        return f.load(I64, self.starts + 8 * vector), f.load(I64, self.starts + 8 * vector + 8)
