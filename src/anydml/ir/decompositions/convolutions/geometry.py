"""A convolution's axes, the part of its source that it reads, and its phases."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anydml.core.layout import Sizes
from anydml.ir.convolution import Convolution, WindowAxis
from anydml.ir.expr import constant
from anydml.ir.program import Program
from anydml.ir.view import View

CHANNELS, SPATIAL = 2, 3  # axes of all three views


def can_be_padded(convolution: Convolution) -> bool:
    """Not where the padding would outgrow all the windows."""
    source, weights, target = convolution.source, convolution.weights, convolution.target
    padded = math.prod(source.sizes[:SPATIAL]) * math.prod(map(len, input_ranges([convolution])))
    return padded <= 4 * source.distinct + target.count // weights.sizes[1] * weights[0, 0].count


def has_channels_last(view: View) -> bool:
    return any(
        size > 1 and stride == 1 for size, stride in zip(view.sizes[1:SPATIAL], view.strides[1:SPATIAL], strict=True)
    )


def channels_last_order(view: View) -> Sizes:
    return (0, *range(SPATIAL, len(view.sizes)), 1, CHANNELS)


def input_ranges(parts: Sequence[Convolution]) -> list[range]:
    """For each spatial axis, the indices that any of them reads, inside the source or not."""

    def ends(part: Convolution, axis: int) -> list[int]:
        (start, stride, dilation, spacing), taps = part.window_axes[axis], part.weights.sizes[SPATIAL + axis]
        corners = itertools.product((0, part.target.sizes[SPATIAL + axis] - 1), (0, taps - 1))
        return [(start + position * stride + tap * dilation) // spacing for position, tap in corners]

    reads = ([end for part in parts for end in ends(part, axis)] for axis in range(len(parts[0].window_axes)))
    return [range(min(own), max(own) + 1) for own in reads]


def phase_count(convolution: Convolution) -> int:
    return math.prod(_phases_by_axis(convolution))


def _phases_by_axis(convolution: Convolution) -> list[int]:
    sizes = convolution.target.sizes[SPATIAL:]
    return [min(window_axis.spacing, size) for window_axis, size in zip(convolution.window_axes, sizes, strict=True)]


def phases_of(p: Program, convolution: Convolution) -> list[Convolution]:
    """Positions that lie a spacing apart have terms for the same taps, and so form a convolution without spacing.

    Those that have no terms at all are filled at once.
    """
    phases, counts = [], _phases_by_axis(convolution)
    for firsts in np.ndindex(*counts):
        key = (
            *[slice(None)] * SPATIAL,
            *(slice(f, None, r.spacing) for f, r in zip(firsts, convolution.window_axes, strict=True)),
        )
        target, epilogue = convolution.target[key], convolution.epilogue.with_axes(operator.itemgetter(key))
        axes = list(
            filter(None, map(_phase_axis, convolution.window_axes, firsts, convolution.weights.sizes[SPATIAL:]))
        )
        if len(axes) == len(counts):
            taps, window_axes = zip(*axes, strict=True)
            weights = convolution.weights[:, :, :, *taps]
            phases.append(
                replace(convolution, weights=weights, target=target, window_axes=window_axes, epilogue=epilogue)
            )
        else:
            with p.loop(target.sizes) as k:
                k.store(target, epilogue.apply(k, constant(0, convolution.accumulator_type)))
    return phases


def _phase_axis(window_axis: WindowAxis, first: int, taps: int) -> tuple[slice, WindowAxis] | None:
    """The taps that have terms, and their reach."""
    start, stride, dilation, spacing = window_axis
    shared = math.gcd(dilation, spacing)
    step = spacing // shared
    tap = -(start + first) // shared * pow(dilation // shared, -1, step) % step
    if (start + first) % shared or tap >= taps:
        return None
    return slice(tap, None, step), WindowAxis((start + first + tap * dilation) // spacing, stride, dilation // shared)
