"""Resamples rows by transposing them, for processors whose permutations are narrow, slow or missing.

As many rows as there are lanes are transposed, so that a vector holds one column of them all. A tap is then one
multiply-add, however far it reaches. The results are transposed back.
"""

from collections.abc import Sequence

import numpy as np

from anydml.backends.cpu.codegen.transposing import transposed
from anydml.backends.cpu.codegen.values import I32, I64, Type, Value
from anydml.backends.cpu.taps.outer_axes import OuterTapsEmitter
from anydml.backends.cpu.taps.terms import ResamplingPass, TermArrays, TermFormat, Vectors
from anydml.ir.tap_matrix import starts_of


def plan_transposed(vectors: Vectors, form: TermFormat) -> TermArrays:
    """A term is the next tap of each output of a vector. A vector's terms all have the same offset.

    The picks are the columns' distances from there, in bytes. An output whose taps have run out picks the column before
    the first, which the kernel fills with the reduction's identity for as long as it works on the vector.
    """
    counts = (vectors.end_taps - vectors.first_taps).max(axis=1)
    vector = np.arange(len(counts)).repeat(counts)
    taps = vectors.first_taps[vector] + (np.arange(len(vector)) - starts_of(counts)[vector])[:, None]
    taps = np.where(taps < vectors.end_taps[vector], taps, -1)
    columns = np.where(taps < 0, -1, vectors.indices[taps] - vectors.low[vector, None])
    picks = (columns * (form.lanes * form.dtype.itemsize)).astype(np.int32)
    return TermArrays(counts, vectors.low[vector], picks, vectors.weights[taps])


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


def _reduce_taps(emitter: OuterTapsEmitter, resampling: ResamplingPass, vector: Value, source: Value) -> list[Value]:
    f = emitter.f
    type = emitter.type
    lanes = emitter.lanes

    def broadcast(array: Value, vector_index: Value, lane: int) -> Value:
        return f.load(Type(type.element), array + vector_index * type.nbytes + lane * (type.bits // 8)).splat(lanes)

    accumulators = [
        f.variable(emitter.least if emitter.is_maximum else broadcast(resampling.zeros, vector, n))
        for n in range(lanes)
    ]
    first, end = resampling.terms(f, vector)
    has_terms = first < end
    start = f.load(I64, resampling.offsets + 8 * has_terms.select(first, 0)) * lanes - resampling.origin * type.nbytes
    columns = source + has_terms.select(start, 0)
    borrowed = f.load(type, columns + -type.nbytes)
    f.store(columns + -type.nbytes, emitter.least if emitter.is_maximum else f.constant(-0.0, type))
    for term in f.range(first, end):
        emitter.cursor.advance(1)
        for lane, accumulator in enumerate(accumulators):
            offset = f.load(I32, resampling.picks + 4 * lanes * term + 4 * lane).convert("sext", "i64")
            accumulator.value = emitter.join(
                accumulator.value, f.load(type, columns + offset), broadcast(resampling.weights, term, lane)
            )
    f.store(columns + -type.nbytes, borrowed)
    return [accumulator.value for accumulator in accumulators]
