"""Rewrites a convolution as loops, which gather its terms."""

import math
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions.geometry import CHANNELS, SPATIAL, has_channels_last, phases_of
from anydml.ir.decompositions.operands import OperandFormat, centered, staged
from anydml.ir.expr import FLOAT32, Expr, cast, multiply_add
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import Index, LoopBuilder
from anydml.ir.view import View

UNROLLED_TERMS = 64


def as_loops(convolution: Convolution) -> list[Loop]:
    """A direct convolution, for groups of few channels such as depthwise. Vectors run along the target's inner axis."""
    loops, phases = phases_of(convolution)
    for phase in phases:
        if is_unrolled(phase):
            loops.extend(_unrolled_loops(phase))
        else:
            loops.append(_reducing_loop(phase))
    return loops


def is_unrolled(convolution: Convolution) -> bool:
    """Whether the sums are written out term by term. Float32 holds such a sum of products of bytes exactly."""
    return math.prod(convolution.weights.sizes[CHANNELS:]) <= UNROLLED_TERMS


def _unrolled_loops(convolution: Convolution) -> Iterator[Loop]:
    target, weights = convolution.target, convolution.weights
    source_zero, weight_zero = convolution.zero_points
    if convolution.is_integral or has_channels_last(target):
        form = OperandFormat(FLOAT32 if convolution.is_integral else convolution.accumulator_type)
        order = (*range(CHANNELS, len(weights.sizes)), 0, 1)
        copy, weights = staged(weights, form, channel_axis=CHANNELS, zero_point=weight_zero, order=order)
        yield copy
    over_target = (None, slice(None), slice(None), *[None] * len(convolution.window_axes))
    k = LoopBuilder(target.sizes)
    first, *others = (
        _factors(k, convolution, source_zero, term, k.load(weights[:, :, *term][over_target]))
        for term in np.ndindex(weights.sizes[CHANNELS:])
    )
    sums = first[0] * first[1]
    for value, weight in others:
        sums = multiply_add(value, weight, sums)
    k.store(target, convolution.epilogue.apply(k, cast(sums, convolution.accumulator_type)))
    yield k.build()


def _reducing_loop(convolution: Convolution) -> Loop:
    target, weights = convolution.target, convolution.weights
    source_zero, weight_zero = convolution.zero_points
    terms = weights.sizes[CHANNELS:]
    rank = len(target.sizes)
    summed = range(rank, rank + len(terms))
    with_term_axes = operator.itemgetter((*[slice(None)] * rank, *[None] * len(terms)))
    over_target = (None, slice(None), slice(None), *[None] * len(convolution.window_axes))
    k = LoopBuilder(target.sizes + terms, reduce=summed)
    weight = centered(k, weights[over_target], weight_zero and weight_zero[over_target])
    term = [k.index(axis) for axis in summed]
    value, weight = _factors(k, convolution, source_zero and with_term_axes(source_zero), term, weight)
    k.store(with_term_axes(target), convolution.epilogue.with_axes(with_term_axes).apply(k, k.sum(value * weight)))
    return k.build()


def _factors(
    k: LoopBuilder, convolution: Convolution, zero_point: View | None, term: Sequence[Index], weight: Expr
) -> tuple[Expr, Expr]:
    """The source value and the weight for a channel and a tap, in a loop whose first axes are the target's."""
    channel, *taps = term
    indices = [k.index(0), k.index(1), channel]
    for axis, (tap, window_axis) in enumerate(zip(taps, convolution.window_axes, strict=True), SPATIAL):
        indices.append(k.index(axis) * window_axis.stride + tap * window_axis.dilation + window_axis.start)
    return cast(centered(k, convolution.source, zero_point, indices), weight.dtype), weight
