"""Rewrites a convolution as matrix products whose rows are its windows.

The windows are an overlapping view of the source, so no element is stored twice. At most there is one copy of the
source, with its padding.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from anydml.core.layout import memory_order
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions.geometry import (
    CHANNELS,
    SPATIAL,
    can_be_padded,
    channels_last_order,
    input_ranges,
    phases_of,
)
from anydml.ir.decompositions.matmuls import loops_of, merged
from anydml.ir.decompositions.operands import OperandFormat, staged
from anydml.ir.expr import is_integer
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.view import View


def suits_matmuls(convolution: Convolution, fewest_weights: int) -> bool:
    """Not with fewer weights than that to a tap of a group."""
    has_weights = math.prod(convolution.weights.sizes[1:SPATIAL]) >= fewest_weights
    return has_weights and can_be_padded(convolution)


def as_matmuls(convolution: Convolution, form: OperandFormat, channels_last: bool) -> list[Loop | Matmul]:
    """`channels_last` asks for windows and weights in which the channels of a tap lie side by side."""
    p, source, (source_zero, weight_zero) = Program({}, {}), convolution.source, convolution.zero_points
    if not (phases := phases_of(p, convolution)):
        return [*loops_of(p)]
    spans, channels = input_ranges(phases), source.sizes[CHANNELS]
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


def with_matmul_axes(view: View) -> View:
    return view.pick_axes([1, 0, *range(SPATIAL, len(view.sizes)), CHANNELS])


def _product(phase: Convolution, spans: Sequence[range], depth_axes: Sequence[int]) -> Matmul:
    """The groups are the batch."""
    source, spatial = phase.source, range(SPATIAL, len(phase.source.sizes))
    window_axes, starts = dict(zip(spatial, phase.window_axes, strict=True)), [span.start for span in spans]
    outer = [(source.sizes[axis], source.strides[axis]) for axis in (1, 0)]
    outer += [(phase.target.sizes[axis], source.strides[axis] * window_axes[axis].stride) for axis in spatial]
    depth = [
        (phase.weights.sizes[axis], source.strides[axis] * (window_axes[axis].dilation if axis in window_axes else 1))
        for axis in depth_axes
    ]
    first = source[
        :, :, :, *(window_axis.start - start for window_axis, start in zip(phase.window_axes, starts, strict=True))
    ]
    sizes, strides = zip(*outer, *depth, strict=True)
    return Matmul(
        replace(first, sizes=sizes, strides=strides),
        merged(phase.weights.pick_axes([0, 1, *depth_axes]), 2),
        None,
        with_matmul_axes(phase.target),
        phase.epilogue.with_axes(with_matmul_axes),
        len(depth_axes),
        phase.is_integral,
        is_specialized=True,
        has_non_constant_weights=phase.has_non_constant_weights,
    )
