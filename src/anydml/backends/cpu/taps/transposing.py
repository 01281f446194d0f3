"""Resamples rows by turning them, for processors whose permutations are narrow, slow or missing.

As many rows as there are lanes are transposed, so that a vector holds one column of them all. A tap is then one
multiply-add, however far it reaches. The results are transposed back.
"""

from collections.abc import Sequence

import numpy as np

from anydml.backends.cpu.codegen.transposing import transposed
from anydml.backends.cpu.codegen.values import I32, I64, Type, Value
from anydml.backends.cpu.taps.outer_axes import Blender
from anydml.backends.cpu.taps.terms import Pass, Terms, Vectors
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE

IDLE = -CACHE_LINE  # just before the columns lies one that changes no sum, for outputs whose taps have run out


def plan_turned(vectors: Vectors, target: Target) -> Terms:
    """A term is the next tap of each output of a vector. Its picks are the columns' places, in bytes."""
    table, counts = vectors.table, (vectors.end_taps - vectors.first_taps).max(axis=1)
    vector = np.repeat(np.arange(len(counts)), counts)
    starts = np.concatenate([[0], np.cumsum(counts)])
    taps = vectors.first_taps[vector] + (np.arange(len(vector)) - starts[vector])[:, None]
    is_real = taps < vectors.end_taps[vector]
    taps = np.where(is_real, taps, 0)
    places = (table.index[taps] - vectors.origins[vector, None]) * target.vector_bytes
    picks = np.where(is_real, places, IDLE).astype(np.int32)
    weights = np.where(is_real, table.weight[taps], 0).astype(vectors.dtype)
    return Terms(vectors, starts, np.zeros(1, np.int64), picks, weights)


def emit_turned(
    blender: Blender, passes: Sequence[Pass], rows: Value, spare: Value, pitch: Value, columns: Value
) -> Value:
    """Returns which of the two areas holds the resampled rows."""
    f, type, lanes = blender.f, blender.type, blender.lanes
    for column in f.range(0, columns, lanes):
        square = [f.load(type, rows + row * pitch + column * (type.bits // 8)) for row in range(lanes)]
        for lane, vector in enumerate(transposed(square)):
            f.store(spare + column * type.nbytes + lane * type.nbytes, vector)
    source, target = spare, rows
    for own in passes:
        f.store(source + IDLE, blender.least if blender.is_maximum else f.constant(-0.0, type))
        for vector in f.range(own.first_vector, own.end_vector):
            sums, place = _sums(blender, own, vector, source), (vector - own.first_vector) * type.nbytes
            if own is passes[-1]:
                for row, value in enumerate(transposed(sums)):
                    f.store(target + (place + row * pitch), value)
            else:  # they stay turned for the next pass
                for lane, value in enumerate(sums):
                    f.store(target + (place * lanes + lane * type.nbytes), value)
        source, target = target, source
    return source


def _sums(blender: Blender, own: Pass, vector: Value, columns: Value) -> list[Value]:
    f, type, lanes = blender.f, blender.type, blender.lanes

    def spread(array: Value, line: Value, lane: int) -> Value:
        return f.load(Type(type.element), array + line * type.nbytes + lane * (type.bits // 8)).splat(lanes)

    totals = [f.variable(blender.least if blender.is_maximum else spread(own.zeros, vector, n)) for n in range(lanes)]
    for term in f.range(f.load(I64, own.starts + 8 * vector), f.load(I64, own.starts + 8 * vector + 8)):
        blender.cursor.advance(1)
        for lane, total in enumerate(totals):
            place = f.load(I32, own.picks + 4 * lanes * term + 4 * lane).convert("sext", "i64")
            total.value = blender.join(total.value, f.load(type, columns + place), spread(own.weights, term, lane))
    return [total.value for total in totals]
