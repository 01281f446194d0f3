"""Rewrites a convolution as loops, which gather its terms."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions.geometry import CHANNELS, SPATIAL, has_channels_last, phases_of
from anydml.ir.decompositions.matmuls import loops_of
from anydml.ir.decompositions.operands import OperandFormat, centered, staged
from anydml.ir.expr import FLOAT32, Expr, cast, multiply_add
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import Index, LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View

UNROLLED_TERMS = 64


def as_loops(convolution: Convolution) -> list[Loop]:
    """For few channels to a group, as in a depthwise convolution. Vectors run along the target's innermost axis."""
    p = Program({}, {})
    for phase in phases_of(p, convolution):
        (_add_unrolled if is_unrolled(phase) else _add_reducing)(p, phase)
    return loops_of(p)


def is_unrolled(convolution: Convolution) -> bool:
    """Whether its sums are written out term by term. Float32 holds such a sum of products of bytes exactly."""
    return math.prod(convolution.weights.sizes[CHANNELS:]) <= UNROLLED_TERMS


def _add_unrolled(p: Program, convolution: Convolution) -> None:
    target, (source_zero, weight_zero), weights = convolution.target, convolution.zero_points, convolution.weights
    dtype = FLOAT32 if convolution.is_integral else convolution.accumulator_type
    if convolution.is_integral or has_channels_last(target):
        order = (*range(CHANNELS, len(weights.sizes)), 0, 1)
        weights = staged(p, weights, weight_zero, OperandFormat(dtype), CHANNELS, order)
    spread = (None, slice(None), slice(None), *[None] * len(convolution.window_axes))
    with p.loop(target.sizes) as k:
        terms = np.ndindex(weights.sizes[CHANNELS:])
        first, *others = (
            _term(k, convolution, source_zero, term, k.load(weights[:, :, *term][spread])) for term in terms
        )
        sums = operator.mul(*first)
        for value, weight in others:
            sums = multiply_add(value, weight, sums)
        k.store(target, convolution.epilogue.apply(k, cast(sums, convolution.accumulator_type)))


def _add_reducing(p: Program, convolution: Convolution) -> None:
    target, (source_zero, weight_zero), weights = convolution.target, convolution.zero_points, convolution.weights
    terms, rank = weights.sizes[CHANNELS:], len(target.sizes)
    summed = range(rank, rank + len(terms))
    widened = operator.itemgetter((*[slice(None)] * rank, *[None] * len(terms)))
    spread = (None, slice(None), slice(None), *[None] * len(convolution.window_axes))
    with p.loop(target.sizes + terms, reduce=summed) as k:
        weight = centered(k, weights[spread], weight_zero and weight_zero[spread])
        value, weight = _term(k, convolution, source_zero and widened(source_zero), list(map(k.index, summed)), weight)
        k.store(widened(target), convolution.epilogue.with_axes(widened).apply(k, k.sum(value * weight)))


def _term(
    k: LoopBuilder, convolution: Convolution, zero_point: View | None, term: Sequence[Index], weight: Expr
) -> tuple[Expr, Expr]:
    """The two factors for a channel and a tap, in a loop whose first axes are the target's."""
    channel, *taps = term
    indices = [k.index(0), k.index(1), channel]
    for axis, (tap, window_axis) in enumerate(zip(taps, convolution.window_axes, strict=True), SPATIAL):
        indices.append(k.index(axis) * window_axis.stride + tap * window_axis.dilation + window_axis.start)
    return cast(centered(k, convolution.source, zero_point, indices), weight.dtype), weight
