"""Resamples rows by transposing them, for processors whose permutations are narrow, slow or missing.

As many rows as there are lanes are transposed, so that a vector holds one column of them all. A tap is then one
multiply-add, however far it reaches. The results are transposed back.
"""

from collections.abc import Sequence

import numpy as np

from anydml.backends.cpu.codegen.transposing import transposed
from anydml.backends.cpu.codegen.values import I32, I64, Type, Value
from anydml.backends.cpu.taps.outer_axes import OuterTapsEmitter
from anydml.backends.cpu.taps.terms import ResamplingPass, Terms, Vectors
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE

# Just before the columns lies one that holds the reduction's identity, for outputs whose taps have run out.
IDENTITY_OFFSET = -CACHE_LINE


def plan_transposed(vectors: Vectors, target: Target) -> Terms:
    """A term is the next tap of each output of a vector. Its picks are the columns' offsets, in bytes."""
    table = vectors.table
    counts = (vectors.end_taps - vectors.first_taps).max(axis=1)
    vector = np.repeat(np.arange(len(counts)), counts)
    starts = np.concatenate([[0], np.cumsum(counts)])
    taps = vectors.first_taps[vector] + (np.arange(len(vector)) - starts[vector])[:, None]
    is_real = taps < vectors.end_taps[vector]
    taps = np.where(is_real, taps, 0)
    offsets = (table.index[taps] - vectors.origins[vector, None]) * target.vector_bytes
    picks = np.where(is_real, offsets, IDENTITY_OFFSET).astype(np.int32)
    weights = np.where(is_real, table.weight[taps], 0).astype(vectors.dtype)
    return Terms(vectors, starts, np.zeros(1, np.int64), picks, weights)


def emit_transposed(
    emitter: OuterTapsEmitter, passes: Sequence[ResamplingPass], rows: Value, spare: Value, pitch: Value, columns: Value
) -> Value:
    """Returns which of the two areas holds the resampled rows."""
    f = emitter.f
    type = emitter.type
    lanes = emitter.lanes
    for column in f.range(0, columns, lanes):
        square = [f.load(type, rows + row * pitch + column * (type.bits // 8)) for row in range(lanes)]
        for lane, vector in enumerate(transposed(square)):
            f.store(spare + column * type.nbytes + lane * type.nbytes, vector)
    source = spare
    target = rows
    for resampling in passes:
        f.store(source + IDENTITY_OFFSET, emitter.least if emitter.is_maximum else f.constant(-0.0, type))
        for vector in f.range(resampling.first_vector, resampling.end_vector):
            results = _reduce_taps(emitter, resampling, vector, source)
            offset = (vector - resampling.first_vector) * type.nbytes
            if resampling is passes[-1]:
                for row, value in enumerate(transposed(results)):
                    f.store(target + (offset + row * pitch), value)
            else:  # the results stay transposed for the next pass
                for lane, value in enumerate(results):
                    f.store(target + (offset * lanes + lane * type.nbytes), value)
        source, target = target, source
    return source


def _reduce_taps(emitter: OuterTapsEmitter, resampling: ResamplingPass, vector: Value, columns: Value) -> list[Value]:
    f = emitter.f
    type = emitter.type
    lanes = emitter.lanes

    def broadcast(array: Value, vector_index: Value, lane: int) -> Value:
        return f.load(Type(type.element), array + vector_index * type.nbytes + lane * (type.bits // 8)).splat(lanes)

    accumulators = [
        f.variable(emitter.least if emitter.is_maximum else broadcast(resampling.zeros, vector, n))
        for n in range(lanes)
    ]
    for term in f.range(f.load(I64, resampling.starts + 8 * vector), f.load(I64, resampling.starts + 8 * vector + 8)):
        emitter.cursor.advance(1)
        for lane, accumulator in enumerate(accumulators):
            offset = f.load(I32, resampling.picks + 4 * lanes * term + 4 * lane).convert("sext", "i64")
            accumulator.value = emitter.join(
                accumulator.value, f.load(type, columns + offset), broadcast(resampling.weights, term, lane)
            )
    return [accumulator.value for accumulator in accumulators]
