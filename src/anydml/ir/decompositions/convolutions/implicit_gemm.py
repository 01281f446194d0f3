"""Implicit GEMM: rewrites a convolution as matmuls whose rows are its windows.

The windows are an overlapping view of the source, so unlike in im2col no element is stored twice. At most there is one
copy of the source, with its padding.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from anydml.core.layout import Interval, memory_order
from anydml.ir.coalesce import coalesce_from
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions.geometry import (
    CHANNELS,
    SPATIAL,
    can_be_padded,
    channels_last_order,
    input_ranges,
    phases_of,
)
from anydml.ir.decompositions.operands import OperandFormat, staged
from anydml.ir.expr import is_integer
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul
from anydml.ir.view import View


def suits_matmuls(convolution: Convolution, fewest_weights: int) -> bool:
    """Whether each tap of a group has at least `fewest_weights` weights, and the source can be padded."""
    has_weights = math.prod(convolution.weights.sizes[1:SPATIAL]) >= fewest_weights
    return has_weights and can_be_padded(convolution)


def as_matmuls(
    convolution: Convolution, form: OperandFormat, channels_last: bool, groups_apart: bool = False
) -> list[Loop | Matmul]:
    """`channels_last` asks for windows and weights in which the channels of a tap are adjacent.

    With `groups_apart`, a copy of such a source holds one group after another.
    """
    loops, phases = phases_of(convolution)
    if not phases:
        return [*loops]
    source = convolution.source
    source_zero, weight_zero = convolution.zero_points
    ranges = input_ranges(phases)
    channels = source.sizes[CHANNELS]
    keeps_channels = form.channels(channels) == channels
    is_inside = all(
        indices.start >= 0 and indices.stop <= size
        for indices, size in zip(ranges, source.sizes[SPATIAL:], strict=True)
    )
    needs_transpose = channels_last and channels > 1 and source.strides[CHANNELS] != 1
    if source.dtype == form.dtype and keeps_channels and is_inside and not needs_transpose:
        ranges = [Interval(0, size) for size in source.sizes[SPATIAL:]]
    else:
        by_group = (0, 1, *range(SPATIAL, len(source.sizes)), CHANNELS)
        order = (by_group if groups_apart else channels_last_order(source)) if channels_last else None
        copy, source = staged(source, form, channel_axis=CHANNELS, zero_point=source_zero, order=order, ranges=ranges)
        loops.append(copy)
    matmuls = []
    for phase in phases:
        weights = phase.weights
        if channels_last:
            k_axes = [*range(SPATIAL, len(source.sizes)), CHANNELS]
        else:
            k_axes = [axis for axis in memory_order(weights.sizes, weights.strides) if axis >= CHANNELS]
        is_float = not is_integer(weights.dtype)  # a back end widens floats as it reads or packs them
        is_matrix = len(coalesce_from(weights.pick_axes(k_axes), 0).sizes) == 1
        if not (is_matrix and is_float and keeps_channels):
            copy, weights = staged(
                weights, form.of_weights, channel_axis=CHANNELS, zero_point=weight_zero, order=(0, 1, *k_axes)
            )
            loops.append(copy)
        matmuls.append(_matmul(replace(phase, source=source, weights=weights), ranges, k_axes))
    return [*loops, *matmuls]


def with_matmul_axes(view: View) -> View:
    """A view with the target's axes, in the order (group, image, *position, channel)."""
    return view.pick_axes([1, 0, *range(SPATIAL, len(view.sizes)), CHANNELS])


def _matmul(phase: Convolution, ranges: Sequence[Interval], k_axes: Sequence[int]) -> Matmul:
    """The convolution's groups are the matmul's batch."""
    source = phase.source
    spatial = range(SPATIAL, len(source.sizes))
    window = dict(zip(spatial, phase.window_axes, strict=True))
    outer = [(source.sizes[axis], source.strides[axis]) for axis in (1, 0)]
    outer += [(phase.target.sizes[axis], source.strides[axis] * window[axis].stride) for axis in spatial]
    inner = [
        (phase.weights.sizes[axis], source.strides[axis] * (window[axis].dilation if axis in window else 1))
        for axis in k_axes
    ]
    starts = (axis.start - indices.start for axis, indices in zip(phase.window_axes, ranges, strict=True))
    sizes, strides = zip(*outer, *inner, strict=True)
    return Matmul(
        rows=replace(source[:, :, :, *starts], sizes=sizes, strides=strides),
        weights=coalesce_from(phase.weights.pick_axes([0, 1, *k_axes]), 2),
        bias=None,
        target=with_matmul_axes(phase.target),
        epilogue=phase.epilogue.with_axes(with_matmul_axes),
        k_rank=len(k_axes),
        is_integral=phase.is_integral,
        is_specialized=True,
        has_non_constant_weights=phase.has_non_constant_weights,
    )
