"""Turns the table of the innermost axis into vector operations, so that one kernel serves every scale.

Each vector of outputs is a sum of *terms*. A term loads a window of the source row, lets each lane pick one element of
it, and multiplies by a weight for each lane. A lane with weight 0 sits the term out.
"""

from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.ir.plan import Array
from anydml.ir.taps import Table

SEGMENT = 4096  # elements of a row, in source or target, that are worked on at a time, which bounds the scratch
MAX_SPAN = 8192  # source elements behind one vector of outputs
MAX_TERMS = 512  # for one vector
MAX_TABLE_BYTES = 64 << 20


@dataclass(frozen=True)
class Permutations:
    window: int  # elements
    segments: Array  # for each: first vector, end vector, first source element, end source element
    starts: Array  # for each vector, its first term; then the end
    zeros: Array  # for each vector, what its sum starts from
    offsets: Array  # for each term, where its window starts in its segment's source
    picks: Array
    weights: Array


def window_vectors(dtype: DType, target: Target) -> int:
    """AVX-512 can pick from two vectors at once."""
    return 2 if target.vector_bytes == 64 and dtype == FLOAT32 else 1


def plan_permutations(table: Table, dtype: DType, target: Target) -> Permutations | None:
    """None where the terms would be too many."""
    lanes = target.lanes(dtype)
    window, vectors = lanes * window_vectors(dtype, target), ceil_div(table.size, lanes)
    bounds = np.pad(table.start, (0, vectors * lanes - table.size), mode="edge")
    cursor, end = bounds[:-1].reshape(vectors, lanes).copy(), bounds[1:].reshape(vectors, lanes)
    has_taps = cursor < end
    index = np.append(table.index, 0)
    low = np.where(has_taps, index[cursor], table.source_size).min(axis=1)
    high = np.where(has_taps, index[end - 1] + 1, 0).max(axis=1)
    if (high - low).max() > MAX_SPAN:
        return None

    terms: list[tuple[Array, ...]] = []
    budget = MAX_TABLE_BYTES // (2 * lanes * dtype.itemsize)
    while (live := np.flatnonzero((cursor < end).any(axis=1))).size:
        budget -= live.size
        if budget < 0 or len(terms) == MAX_TERMS:
            return None
        pending = cursor[live] < end[live]
        wanted = np.where(pending, index[cursor[live]], table.source_size + window)
        first = wanted.min(axis=1, keepdims=True)
        taken = pending & (wanted < first + window)
        aligned = first - first % lanes  # loads quicker, so it is preferred where it serves the same lanes
        first = np.where((taken & (wanted >= aligned + window)).any(axis=1, keepdims=True), first, aligned)
        weights = np.where(taken, table.weight[np.where(taken, cursor[live], 0)], 0)
        terms.append((live, first[:, 0], np.where(taken, wanted - first, 0), weights))
        cursor[live] += taken

    vector, first, picks, weights = map(np.concatenate, zip(*terms, strict=True))
    order = np.argsort(vector, kind="stable")
    segments = _segments(low - low % lanes, high, lanes)
    origin = np.repeat(segments[:, 2], segments[:, 1] - segments[:, 0])
    return Permutations(
        window=window,
        segments=segments,
        starts=np.concatenate([[0], np.cumsum(np.bincount(vector, minlength=vectors))]),
        zeros=np.where(has_taps, -0.0, 0.0).astype(dtype),  # adding to -0 keeps the sign of any term
        offsets=(first - origin[vector])[order] * dtype.itemsize,
        picks=picks[order].astype(np.int32),
        weights=weights[order].astype(dtype),
    )


def _segments(low: Array, high: Array, lanes: int) -> Array:
    """Runs of vectors, given the source elements that each reads."""
    widest = max(int((high - low).max()), 1)
    step = max(int(high.max() - low.min()) // len(low), lanes)
    length = max((SEGMENT - widest) // step + 1, 1)
    first = np.arange(0, len(low), ceil_div(len(low), ceil_div(len(low), length)))
    start, stop = np.minimum.reduceat(low, first), np.maximum.reduceat(high, first)
    return np.stack([first, np.append(first[1:], len(low)), np.minimum(start, stop), stop], axis=1)
