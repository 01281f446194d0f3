"""A convolution's axes, the part of its source that it reads, and its polyphase decomposition."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anydml.core.layout import Interval, Sizes
from anydml.ir.convolution import Convolution, WindowAxis
from anydml.ir.expr import constant
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.view import View
from anydml.symbolic import larger

# These axes are the same in the source, the weights and the target.
CHANNELS = 2
SPATIAL = 3  # the first spatial axis


def can_be_padded(convolution: Convolution) -> bool:
    """Whether a padded copy of the source is affordable: no larger than four sources and all the windows."""
    source, weights, target = convolution.source, convolution.weights, convolution.target
    padded = math.prod(source.sizes[:SPATIAL]) * math.prod(own.length for own in input_ranges([convolution]))
    window_elements = target.count // weights.sizes[1] * weights[0, 0].count
    return padded <= 4 * source.distinct + window_elements


def has_channels_last(view: View) -> bool:
    return any(view.sizes[axis] > 1 and view.strides[axis] == 1 for axis in range(1, SPATIAL))


def channels_last_order(view: View) -> Sizes:
    return (0, *range(SPATIAL, len(view.sizes)), 1, CHANNELS)


def input_ranges(convolutions: Sequence[Convolution]) -> list[Interval]:
    """For each spatial axis, the source indices that any of the convolutions reads, padding included."""

    def read_by(convolution: Convolution, axis: int) -> Interval:
        start, stride, dilation, spacing = convolution.window_axes[axis]
        last_start = start + (convolution.target.sizes[SPATIAL + axis] - 1) * stride
        window_extent = (convolution.weights.sizes[SPATIAL + axis] - 1) * dilation
        return Interval((start + min(window_extent, 0)) // spacing, (last_start + max(window_extent, 0)) // spacing + 1)

    ranges = []
    for axis in range(len(convolutions[0].window_axes)):
        intervals = [read_by(convolution, axis) for convolution in convolutions]
        ranges.append(Interval(min(own.start for own in intervals), larger(*(own.stop for own in intervals))))
    return ranges


def phase_count(convolution: Convolution) -> int:
    return math.prod(_phases_by_axis(convolution))


def _phases_by_axis(convolution: Convolution) -> list[int]:
    sizes = convolution.target.sizes[SPATIAL:]
    return [min(axis.spacing, size) for axis, size in zip(convolution.window_axes, sizes, strict=True)]


def phases_of(convolution: Convolution) -> tuple[list[Loop], list[Convolution]]:
    """The polyphase decomposition: loops that fill the phases without any terms, and a convolution for each other.

    Positions that lie one spacing apart have terms for the same taps, so they form a convolution without spacing.
    """
    fills, phases = [], []
    counts = _phases_by_axis(convolution)
    for firsts in np.ndindex(*counts):
        positions = (slice(f, None, axis.spacing) for f, axis in zip(firsts, convolution.window_axes, strict=True))
        key = (*[slice(None)] * SPATIAL, *positions)
        target = convolution.target[key]
        epilogue = convolution.epilogue.with_axes(operator.itemgetter(key))
        tap_counts = convolution.weights.sizes[SPATIAL:]
        axes = list(filter(None, map(_phase_axis, convolution.window_axes, firsts, tap_counts)))
        if len(axes) == len(counts):
            taps, window_axes = zip(*axes, strict=True)
            weights = convolution.weights[:, :, :, *taps]
            phase = replace(convolution, weights=weights, target=target, window_axes=window_axes, epilogue=epilogue)
            phases.append(phase)
        else:
            k = LoopBuilder(target.sizes)
            k.store(target, epilogue.apply(k, constant(0, convolution.accumulator_type)))
            fills.append(k.build())
    return fills, phases


def _phase_axis(window_axis: WindowAxis, first: int, taps: int) -> tuple[slice, WindowAxis] | None:
    """For the phase that starts at position `first`: the taps that have terms, and where they read. None if no tap."""
    start, stride, dilation, spacing = window_axis
    divisor = math.gcd(dilation, spacing)
    step = spacing // divisor
    # The least solution of (start + first + tap * dilation) % spacing == 0, by the modular inverse.
    tap = -(start + first) // divisor * pow(dilation // divisor, -1, step) % step
    if (start + first) % divisor or tap >= taps:
        return None
    return slice(tap, None, step), WindowAxis((start + first + tap * dilation) // spacing, stride, dilation // divisor)
