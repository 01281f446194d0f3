"""Rewrites a convolution as matrix products whose rows are its windows, or as a loop.

The windows are an overlapping view of the source, so no element is stored twice. At most there is one copy of the
source, with its padding.
"""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anydml.backends.rewrites.matmuls import loops_of, merged
from anydml.backends.rewrites.operands import Form, centred, staged
from anydml.core.layout import Sizes, memory_order
from anydml.ir.convolution import Convolution, Reach
from anydml.ir.expr import (
    FLOAT32,
    INT32,
    Expr,
    Op,
    cast,
    compute_type,
    constant,
    is_integer,
    leaf,
    multiply_add,
    rewrite,
    where,
)
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import Index, LoopBuilder
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.view import View

CHANNELS, SPATIAL = 2, 3  # axes of all three views
MOST_PHASES = 256  # each is a launch of its own
UNROLLED_TERMS = 64


def suits_products(convolution: Convolution, fewest_weights: int) -> bool:
    """Not with fewer weights than that to a tap of a group."""
    has_weights = math.prod(convolution.weights.sizes[1:SPATIAL]) >= fewest_weights
    return has_weights and _phase_count(convolution) <= MOST_PHASES and can_be_padded(convolution)


def can_be_padded(convolution: Convolution) -> bool:
    """Not where the padding would outgrow all the windows."""
    source, weights, target = convolution.source, convolution.weights, convolution.target
    padded = math.prod(source.sizes[:SPATIAL]) * math.prod(map(len, spans_of([convolution])))
    return padded <= 4 * source.distinct + target.count // weights.sizes[1] * weights[0, 0].count


def has_channels_last(view: View) -> bool:
    return any(
        size > 1 and stride == 1 for size, stride in zip(view.sizes[1:SPATIAL], view.strides[1:SPATIAL], strict=True)
    )


def channels_last_order(view: View) -> Sizes:
    return (0, *range(SPATIAL, len(view.sizes)), 1, CHANNELS)


def with_staged_source(
    convolution: Convolution, form: Form, order: Sizes | None = None
) -> tuple[list[Loop], Convolution]:
    """The loop that copies the source with its padding, and the convolution of that copy."""
    p, spans, (source_zero, weight_zero) = Program({}, {}), spans_of([convolution]), convolution.zero_points
    source = staged(p, convolution.source, source_zero, form, CHANNELS, order, spans)
    reaches = tuple(
        r._replace(start=r.start - span.start * r.spacing) for r, span in zip(convolution.reaches, spans, strict=True)
    )
    return loops_of(p), replace(convolution, source=source, reaches=reaches, zero_points=(None, weight_zero))


def in_floats(convolution: Convolution) -> tuple[list[Loop], Convolution]:
    """For integers whose sums are short enough to be exact in float32: the loops that convert them, and the rest."""
    loops, convolution = with_staged_source(convolution, Form(FLOAT32))
    weights = staged(p := Program({}, {}), convolution.weights, convolution.zero_points[1], Form(FLOAT32), CHANNELS)
    sums, value = cast(leaf(Op.PRODUCT, 0, FLOAT32), INT32), convolution.epilogue.value
    value = sums if value is None else rewrite([value], lambda node: sums if node.op == Op.PRODUCT else node)[0]
    epilogue = replace(convolution.epilogue, value=value)
    return [*loops, *loops_of(p)], Convolution(
        convolution.source, weights, convolution.target, convolution.reaches, epilogue
    )


def as_products(convolution: Convolution, form: Form, channels_last: bool) -> list[Loop | Matmul]:
    """`channels_last` asks for windows and weights in which the channels of a tap lie side by side."""
    p, source, (source_zero, weight_zero) = Program({}, {}), convolution.source, convolution.zero_points
    if not (phases := phases_of(p, convolution)):
        return [*loops_of(p)]
    spans, channels = spans_of(phases), source.sizes[CHANNELS]
    is_in_form = source.dtype == form.dtype and form.channels(channels) == channels
    is_inside = all(
        span.start >= 0 and span.stop <= size for span, size in zip(spans, source.sizes[SPATIAL:], strict=True)
    )
    if is_in_form and is_inside and not (channels_last and channels > 1 and source.strides[CHANNELS] != 1):
        spans = list(map(range, source.sizes[SPATIAL:]))
    else:
        order = channels_last_order(source) if channels_last else None
        source = staged(p, source, source_zero, form, CHANNELS, order, spans)
    products = []
    for phase in phases:
        weights, tap_axes = phase.weights, range(SPATIAL, len(source.sizes))
        depth_axes = [axis for axis in memory_order(weights.sizes, weights.strides) if axis >= CHANNELS]
        depth_axes = [*tap_axes, CHANNELS] if channels_last else depth_axes
        has_its_form = not is_integer(weights.dtype)  # a back end widens floats as it reads or packs them
        is_matrix = len(merged(weights.pick_axes(depth_axes), 0).sizes) == 1
        if not (is_matrix and has_its_form and form.channels(channels) == channels):
            weights = staged(p, weights, weight_zero, form.of_weights, CHANNELS, (0, 1, *depth_axes))
        products.append(_product(replace(phase, source=source, weights=weights), spans, depth_axes))
    return [*loops_of(p), *products]


def as_matrix(p: Program, weights: View) -> View:
    """Of floats: a row for each channel of the target, in which the channels of a tap lie side by side."""
    order = (0, 1, *range(SPATIAL, len(weights.sizes)), CHANNELS)
    if not (weights.can_merge(0) and len(merged(weights.pick_axes(order), CHANNELS).sizes) == SPATIAL):
        weights = staged(p, weights, None, Form(compute_type(weights.dtype)), CHANNELS, order)
    return merged(weights.pick_axes(order), CHANNELS).merge(0)


def with_product_axes(view: View) -> View:
    return view.pick_axes([1, 0, *range(SPATIAL, len(view.sizes)), CHANNELS])


def _product(phase: Convolution, spans: Sequence[range], depth_axes: Sequence[int]) -> Matmul:
    """The groups are the batch."""
    source, spatial = phase.source, range(SPATIAL, len(phase.source.sizes))
    reaches, starts = dict(zip(spatial, phase.reaches, strict=True)), [span.start for span in spans]
    outer = [(source.sizes[axis], source.strides[axis]) for axis in (1, 0)]
    outer += [(phase.target.sizes[axis], source.strides[axis] * reaches[axis].stride) for axis in spatial]
    depth = [
        (phase.weights.sizes[axis], source.strides[axis] * (reaches[axis].dilation if axis in reaches else 1))
        for axis in depth_axes
    ]
    first = source[:, :, :, *(reach.start - start for reach, start in zip(phase.reaches, starts, strict=True))]
    sizes, strides = zip(*outer, *depth, strict=True)
    return Matmul(
        replace(first, sizes=sizes, strides=strides),
        merged(phase.weights.pick_axes([0, 1, *depth_axes]), 2),
        None,
        with_product_axes(phase.target),
        phase.epilogue.with_axes(with_product_axes),
        len(depth_axes),
        phase.is_integral,
        is_fitted=True,
        has_fresh_weights=phase.has_fresh_weights,
    )


def spans_of(parts: Sequence[Convolution]) -> list[range]:
    """For each spatial axis, the indices that any of them reads, inside the source or not."""

    def ends(part: Convolution, axis: int) -> list[int]:
        (start, stride, dilation, spacing), taps = part.reaches[axis], part.weights.sizes[SPATIAL + axis]
        corners = itertools.product((0, part.target.sizes[SPATIAL + axis] - 1), (0, taps - 1))
        return [(start + position * stride + tap * dilation) // spacing for position, tap in corners]

    reads = ([end for part in parts for end in ends(part, axis)] for axis in range(len(parts[0].reaches)))
    return [range(min(own), max(own) + 1) for own in reads]


def _phase_count(convolution: Convolution) -> int:
    sizes = convolution.target.sizes[SPATIAL:]
    return math.prod(min(reach.spacing, size) for reach, size in zip(convolution.reaches, sizes, strict=True))


def phases_of(p: Program, convolution: Convolution) -> list[Convolution]:
    """Positions that lie a spacing apart have terms for the same taps, and so form a convolution without spacing.

    Those that have no terms at all are filled at once.
    """
    phases, sizes = [], convolution.target.sizes[SPATIAL:]
    counts = [min(reach.spacing, size) for reach, size in zip(convolution.reaches, sizes, strict=True)]
    for firsts in np.ndindex(*counts):
        key = (
            *[slice(None)] * SPATIAL,
            *(slice(f, None, r.spacing) for f, r in zip(firsts, convolution.reaches, strict=True)),
        )
        target, epilogue = convolution.target[key], convolution.epilogue.with_axes(operator.itemgetter(key))
        axes = list(filter(None, map(_phase_axis, convolution.reaches, firsts, convolution.weights.sizes[SPATIAL:])))
        if len(axes) == len(sizes):
            taps, reaches = zip(*axes, strict=True)
            weights = convolution.weights[:, :, :, *taps]
            phases.append(replace(convolution, weights=weights, target=target, reaches=reaches, epilogue=epilogue))
        else:
            with p.loop(target.sizes) as k:
                k.store(target, epilogue.within(k, constant(0, convolution.sum_type)))
    return phases


def _phase_axis(reach: Reach, first: int, taps: int) -> tuple[slice, Reach] | None:
    """The taps that have terms, and their reach."""
    start, stride, dilation, spacing = reach
    shared = math.gcd(dilation, spacing)
    step = spacing // shared
    tap = -(start + first) // shared * pow(dilation // shared, -1, step) % step
    if (start + first) % shared or tap >= taps:
        return None
    return slice(tap, None, step), Reach((start + first + tap * dilation) // spacing, stride, dilation // shared)


def as_loops(convolution: Convolution) -> list[Loop]:
    """For few channels to a group, as in a depthwise convolution. Vectors run along the target's innermost axis."""
    p = Program({}, {})
    for phase in phases_of(p, convolution) if _phase_count(convolution) <= MOST_PHASES else [convolution]:
        (_add_unrolled if is_short(phase) else _add_reducing)(p, phase)
    return loops_of(p)


def is_short(convolution: Convolution) -> bool:
    """Whether its sums are written out term by term. Float32 holds such a sum of products of bytes exactly."""
    return math.prod(convolution.weights.sizes[CHANNELS:]) <= UNROLLED_TERMS


def _add_unrolled(p: Program, convolution: Convolution) -> None:
    target, (source_zero, weight_zero), weights = convolution.target, convolution.zero_points, convolution.weights
    dtype = FLOAT32 if convolution.is_integral else convolution.sum_type
    if convolution.is_integral or has_channels_last(target):
        order = (*range(CHANNELS, len(weights.sizes)), 0, 1)
        weights = staged(p, weights, weight_zero, Form(dtype), CHANNELS, order)
    spread = (None, slice(None), slice(None), *[None] * len(convolution.reaches))
    with p.loop(target.sizes) as k:
        terms = np.ndindex(weights.sizes[CHANNELS:])
        first, *others = (
            _term(k, convolution, source_zero, term, k.load(weights[:, :, *term][spread])) for term in terms
        )
        sums = operator.mul(*first)
        for value, weight in others:
            sums = multiply_add(value, weight, sums)
        k.store(target, convolution.epilogue.within(k, cast(sums, convolution.sum_type)))


def _add_reducing(p: Program, convolution: Convolution) -> None:
    target, (source_zero, weight_zero), weights = convolution.target, convolution.zero_points, convolution.weights
    terms, rank = weights.sizes[CHANNELS:], len(target.sizes)
    summed = range(rank, rank + len(terms))
    widened = operator.itemgetter((*[slice(None)] * rank, *[None] * len(terms)))
    spread = (None, slice(None), slice(None), *[None] * len(convolution.reaches))
    with p.loop(target.sizes + terms, reduce=summed) as k:
        weight = centred(k, weights[spread], weight_zero and weight_zero[spread])
        value, weight = _term(k, convolution, source_zero and widened(source_zero), list(map(k.index, summed)), weight)
        k.store(widened(target), convolution.epilogue.with_axes(widened).within(k, k.sum(value * weight)))


def _term(
    k: LoopBuilder, convolution: Convolution, zero_point: View | None, term: Sequence[Index], weight: Expr
) -> tuple[Expr, Expr]:
    """The two factors for a channel and a tap, in a loop whose first axes are the target's."""
    channel, *taps = term
    indices, conditions = [k.index(0), k.index(1), channel], []
    for axis, (tap, (start, stride, dilation, spacing)) in enumerate(
        zip(taps, convolution.reaches, strict=True), SPATIAL
    ):
        index = k.index(axis) * stride + tap * dilation + start
        indices.append(index if spacing == 1 else index / spacing)
        conditions += [] if spacing == 1 else [(index % spacing).equals(0)]
    value = cast(centred(k, convolution.source, zero_point, indices), weight.dtype)
    if not conditions:
        return value, weight
    has_term = functools.reduce(operator.and_, conditions)
    return where(has_term, value, 0), where(has_term, weight, 0)
