"""Resamples rows by permuting their vectors, so that one kernel serves every scale.

A term loads a window of the source row, lets each lane pick one element of it, and multiplies by a weight for each
lane. A lane with weight 0 is masked out of the term.
"""

from collections.abc import Sequence

import numpy as np

from anydml.backends.cpu.codegen.values import I64, Type, Value, concatenate
from anydml.backends.cpu.taps.outer_axes import OuterTapsEmitter
from anydml.backends.cpu.taps.terms import FAR, ResamplingPass, TermArrays, TermFormat, Vectors
from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32

MAX_TERMS = 512  # for one vector


def window_vectors(dtype: DType, lanes: int, waits_on_terms: bool = False) -> int:
    """AVX-512 can pick from two vectors at once. AVX2 takes three steps, which pays only by halving the terms."""
    return 2 if dtype == FLOAT32 and (lanes == 16 or (lanes == 8 and waits_on_terms)) else 1


def plan_permutations(vectors: Vectors, form: TermFormat) -> TermArrays | None:
    """Each round gives every unfinished vector a term, for the lanes whose next taps lie near the earliest one.

    Returns None where the terms would be too many.
    """
    lanes, count = form.lanes, len(vectors.low)
    window = lanes * window_vectors(form.dtype, lanes, form.waits_on_terms)
    vector, cursor, end = np.arange(count), vectors.first_taps, vectors.end_taps
    rounds: list[tuple[Array, ...]] = []
    while True:
        taps = np.where(cursor < end, cursor, -1)
        wanted = vectors.indices[taps]
        first = wanted.min(axis=1, keepdims=True)
        if first.max() == FAR:
            live = np.flatnonzero(first < FAR)
            vector, cursor, end, taps, wanted, first = (a[live] for a in (vector, cursor, end, taps, wanted, first))
        taken = wanted < first + window
        rounds.append((vector, first, np.where(taken, taps, -1).astype(np.int32)))
        cursor = cursor + taken
        if not (cursor < end).any():
            break
        if len(rounds) == MAX_TERMS:
            return None

    vector, first, taps = map(np.concatenate, zip(*rounds, strict=True))
    order = vector.argsort(kind="stable")
    first, taps = first[order], taps[order]
    wanted = np.where(taps < 0, -1, vectors.indices[taps])
    aligned = first - first % lanes  # loads quicker, so it is preferred where it serves the same lanes
    first = np.where(wanted.max(axis=1, keepdims=True) < aligned + window, aligned, first)
    picks = np.maximum(wanted - first, 0).astype(np.uint8 if form.has_narrow_picks else np.int32)
    return TermArrays(np.bincount(vector, minlength=count), first, picks, vectors.weights[taps])


def emit_permutations(
    emitter: OuterTapsEmitter,
    passes: Sequence[ResamplingPass],
    rows: Value,
    spare: Value,
    pitch: Value,
    count: int,
    has_narrow_picks: bool,
) -> Value:
    """Returns which of the two areas holds the resampled rows. The rows share each load of a term's tables."""
    for resampling in passes:
        start = rows + -resampling.origin * emitter.dtype.itemsize
        sources, targets = ([area + row * pitch for row in range(count)] for area in (start, spare))
        _emit_pass(emitter, resampling, sources, targets, emitter.type.of("i8" if has_narrow_picks else "i32"))
        rows, spare = spare, rows
    return rows


def _emit_pass(
    emitter: OuterTapsEmitter, resampling: ResamplingPass, sources: list[Value], targets: list[Value], pick_type: Type
) -> None:
    f = emitter.f
    type = emitter.type
    parts = window_vectors(emitter.dtype, emitter.lanes, pick_type.element == "i8" and len(sources) == 1)
    for vector in f.range(resampling.first_vector, resampling.end_vector):
        start = emitter.least if emitter.is_maximum else f.load(type, resampling.zeros + vector * type.nbytes)
        accumulators = [f.variable(start) for _ in sources]
        for term in f.range(*resampling.terms(f, vector)):
            emitter.cursor.advance(1)
            offset = f.load(I64, resampling.offsets + 8 * term)
            picks = f.load(pick_type, resampling.picks + term * pick_type.nbytes)
            if pick_type.element != "i32":
                picks = picks.convert("zext", "i32")
            weights = f.load(type, resampling.weights + term * type.nbytes)
            takes_part = takes_part_by(weights)
            for accumulator, source in zip(accumulators, sources, strict=True):
                window = [f.load(type, source + offset + part * type.nbytes) for part in range(parts)]
                accumulator.value = takes_part.select(
                    emitter.join(accumulator.value, pick(window, picks), weights), accumulator.value
                )
        for target, accumulator in zip(targets, accumulators, strict=True):
            f.store(target + (vector - resampling.first_vector) * type.nbytes, accumulator.value)


def takes_part_by(weights: Value) -> Value:
    """One comparison, since with a negated one LLVM blends after the multiply-add, rather than mask it."""
    return weights.compare("ne", "une", 0)


def pick(window: list[Value], picks: Value) -> Value:
    f = picks.function
    type = window[0].type
    if len(window) == 2 and type.nbytes < 64:
        within = picks & type.lanes - 1
        return (picks < type.lanes).select(pick(window[:1], within), pick(window[1:], within))
    if len(window) == 2:
        return f.call("llvm.x86.avx512.vpermi2var.ps.512", type, window[0], picks, window[1])
    # LLVM knows this pattern, and uses the processor's permutation where it has one.
    lanes = (f.emit(Type(type.element), f"extractelement {window[0]}, {picks.lane(i)}") for i in range(type.lanes))
    return concatenate([lane.splat(1) for lane in lanes])
