"""Resamples rows that halve, as in the gradient of 2x upsampling or in pooling with stride 2, with AVX2.

Neighbouring outputs have taps two elements apart. So a pair of terms loads two vectors and splits them into their even
and odd elements, by one shuffle each. That shuffle stays within each half of a vector, which leaves the lanes in
another order until the sums are complete.
"""

import numpy as np

from anydml.backends.cpu.codegen.values import I64, Value
from anydml.backends.cpu.taps.outer_axes import OuterTapsEmitter
from anydml.backends.cpu.taps.terms import ResamplingPass, TermArrays, TermFormat, Vectors

LANE_ORDER = [0, 1, 4, 5, 2, 3, 6, 7]  # which is its own inverse


def deinterleaved(low: Value, high: Value, parity: int) -> Value:
    """The even or the odd elements of two vectors, in `LANE_ORDER`."""
    return low.shuffle([2 * lane + parity for lane in LANE_ORDER], high)


def plan_deinterleaved(vectors: Vectors, form: TermFormat) -> TermArrays:
    """In a term at some offset, lane n may take the element at `offset + 2 * n`. Its pick is -1 if it does, or else 0.

    Terms come in pairs, with consecutive offsets. A lane that takes nothing has the weight -0, which changes no sum.
    """
    vector, cursor, end = np.arange(len(vectors.low)), vectors.first_taps, vectors.end_taps
    rounds = [(vector[:0], vector[:0], cursor[:0])]
    while (live := (cursor < end).any(axis=1)).any():
        vector, cursor, end = vector[live], cursor[live], end[live]
        for parity in range(2):
            wanted = vectors.indices[np.where(cursor < end, cursor, -1)] - 2 * np.arange(form.lanes)
            offset = rounds[-1][1] + 1 if parity else wanted.min(axis=1)
            taken = wanted == offset[:, None]
            rounds.append((vector, offset, np.where(taken, cursor, -1)))
            cursor = cursor + taken
    vector, offsets, taps = map(np.concatenate, zip(*rounds, strict=True))
    order = vector.argsort(kind="stable")
    taps = np.ascontiguousarray(taps[order][:, LANE_ORDER])
    weights = np.where(taps < 0, -0.0, vectors.weights[taps])
    counts = np.bincount(vector, minlength=len(vectors.low))
    return TermArrays(counts, offsets[order], -(taps >= 0).astype(np.int32), weights)


def emit_deinterleaved(
    emitter: OuterTapsEmitter, resampling: ResamplingPass, rows: Value, spare: Value, pitch: Value, count: int
) -> Value:
    """Returns the area that holds the resampled rows. The rows share each load of a term's tables."""
    f, type = emitter.f, emitter.type
    sources = [rows + (row * pitch - resampling.origin * emitter.dtype.itemsize) for row in range(count)]
    nothing = emitter.least if emitter.is_maximum else 0
    for vector in f.range(resampling.first_vector, resampling.end_vector):
        zeros = f.load(type, resampling.zeros + vector * type.nbytes).shuffle(LANE_ORDER)
        accumulators = [f.variable(emitter.least if emitter.is_maximum else zeros) for _ in sources]
        for pair in f.range(*resampling.terms(f, vector), 2):
            emitter.cursor.advance(1)
            offset = f.load(I64, resampling.offsets + 8 * pair)
            entries = [(pair + parity) * type.nbytes for parity in range(2)]
            masks = [f.load(type.of("i32"), resampling.picks + entry) < 0 for entry in entries]
            weights = [f.load(type, resampling.weights + entry) for entry in entries]
            for accumulator, source in zip(accumulators, sources, strict=True):
                low, high = (f.load(type, source + offset + part * type.nbytes) for part in range(2))
                for parity in range(2):
                    value = masks[parity].select(deinterleaved(low, high, parity), nothing)
                    accumulator.value = emitter.join(accumulator.value, value, weights[parity])
        for row, accumulator in enumerate(accumulators):
            column = (vector - resampling.first_vector) * type.nbytes
            f.store(spare + (row * pitch + column), accumulator.value.shuffle(LANE_ORDER))
    return spare
