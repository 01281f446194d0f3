"""Resamples rows by permuting their vectors, so that one kernel serves every scale.

A term loads a window of the source row, lets each lane pick one element of it, and multiplies by a weight for each
lane. A lane with weight 0 is masked out of the term.
"""

from collections.abc import Sequence

import numpy as np

from anydml.backends.cpu.codegen.values import I64, Type, Value, concatenate
from anydml.backends.cpu.taps.outer_axes import OuterTapsEmitter
from anydml.backends.cpu.taps.terms import ResamplingPass, Terms, Vectors
from anydml.backends.cpu.target import Target
from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32

MAX_TERMS = 512  # for one vector
MAX_TABLE_BYTES = 64 << 20


def window_vectors(dtype: DType, target: Target) -> int:
    """AVX-512 can pick from two vectors at once."""
    return 2 if target.vector_bytes == 64 and dtype == FLOAT32 else 1


def plan_permutations(vectors: Vectors, target: Target) -> Terms | None:
    """Returns None where the terms would be too many."""
    table = vectors.table
    dtype = vectors.dtype
    cursor = vectors.first_taps.copy()
    end = vectors.end_taps
    lanes = target.lanes(dtype)
    index = np.append(table.index, 0)
    window = lanes * window_vectors(dtype, target)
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
    starts = np.concatenate([[0], np.cumsum(np.bincount(vector, minlength=len(end)))])
    offsets = (first - vectors.origins[vector])[order] * dtype.itemsize
    return Terms(vectors, starts, offsets, picks[order].astype(np.int32), weights[order].astype(dtype))


def emit_permutations(
    emitter: OuterTapsEmitter, passes: Sequence[ResamplingPass], rows: Value, spare: Value, pitch: Value, count: int
) -> Value:
    """Returns which of the two areas holds the resampled rows. The rows share each load of a term's tables."""
    for resampling in passes:
        _emit_pass(emitter, resampling, *([area + row * pitch for row in range(count)] for area in (rows, spare)))
        rows, spare = spare, rows
    return rows


def _emit_pass(
    emitter: OuterTapsEmitter, resampling: ResamplingPass, sources: list[Value], targets: list[Value]
) -> None:
    f = emitter.f
    type = emitter.type
    parts = window_vectors(emitter.dtype, f.target)
    for vector in f.range(resampling.first_vector, resampling.end_vector):
        start = emitter.least if emitter.is_maximum else f.load(type, resampling.zeros + vector * type.nbytes)
        accumulators = [f.variable(start) for _ in sources]
        for term in f.range(
            f.load(I64, resampling.starts + 8 * vector), f.load(I64, resampling.starts + 8 * vector + 8)
        ):
            emitter.cursor.advance(1)
            offset = f.load(I64, resampling.offsets + 8 * term)
            picks = f.load(type.of("i32"), resampling.picks + term * type.of("i32").nbytes)
            weights = f.load(type, resampling.weights + term * type.nbytes)
            takes_part = ~weights.equals(0)
            for accumulator, source in zip(accumulators, sources, strict=True):
                window = [f.load(type, source + offset + part * type.nbytes) for part in range(parts)]
                accumulator.value = takes_part.select(
                    emitter.join(accumulator.value, _pick(window, picks), weights), accumulator.value
                )
        for target, accumulator in zip(targets, accumulators, strict=True):
            f.store(target + (vector - resampling.first_vector) * type.nbytes, accumulator.value)


def _pick(window: list[Value], picks: Value) -> Value:
    f = picks.function
    type = window[0].type
    if len(window) == 2:
        return f.call("llvm.x86.avx512.vpermi2var.ps.512", type, window[0], picks, window[1])
    # LLVM knows this pattern, and uses the processor's permutation where it has one.
    lanes = (f.emit(Type(type.element), f"extractelement {window[0]}, {picks.lane(i)}") for i in range(type.lanes))
    return concatenate([lane.splat(1) for lane in lanes])
