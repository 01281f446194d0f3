"""Chooses a convolution's kernel. The general case is an implicit GEMM, whose rows are the windows, read in place.

The choice decides the order of the sums, so it depends on neither the epilogue nor the target's layout.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from anydml.backends.cpu.convolution.depthwise import launch_depthwise, suits_depthwise
from anydml.backends.cpu.convolution.direct import is_planar_product, launch_direct, suits_direct
from anydml.backends.cpu.convolution.planar import launch_planar, suits_planar
from anydml.backends.cpu.convolution.winograd_launch import launch_winograd, suits_winograd
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.products.matmul import select_parts
from anydml.backends.cpu.products.zero_points import format_of_bytes, with_zero_point_correction
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions import convolutions
from anydml.ir.decompositions.matmuls import with_separate_epilogue
from anydml.ir.decompositions.operands import QUADS, OperandFormat, staged
from anydml.ir.expr import FLOAT32
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul

MIN_WEIGHTS = 8  # For each tap of a group. With fewer weights, most lanes of a matmul would be idle.
MIN_REORDERED_CHANNELS = 16  # of a group of integers. The gain was timed with 64 channels, on Zen 3


def select_convolution(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    if suits_winograd(convolution) or suits_depthwise(convolution, target):
        return _select_channels_last(convolution, target, threads)
    if not convolutions.suits_matmuls(convolution, MIN_WEIGHTS):
        return _select_tiny_groups(convolution, target, threads)
    if suits_direct(convolution, target):
        return _select_direct(convolution, target, threads)
    if _gains_from_channels_last(convolution):
        return _select_with_reordered_source(convolution, target, threads)
    operand_format = format_of_bytes(target) if convolution.is_integral else OperandFormat(convolution.accumulator_type)
    parts = _as_matmuls(convolution, operand_format)
    return select_parts([*_with_corrections(parts, convolution)] if operand_format == QUADS else parts, target, threads)


def _gains_from_channels_last(convolution: Convolution) -> bool:
    """Integers are copied anyway. With channels first, the inner loop would start again at each row of the window."""
    channels, *window = convolution.weights.sizes[convolutions.CHANNELS :]
    is_planar = not convolutions.has_channels_last(convolution.source)
    is_deep = channels >= MIN_REORDERED_CHANNELS and math.prod(window) > 1
    return convolution.is_integral and not convolution.has_non_constant_weights and is_planar and is_deep


def _select_with_reordered_source(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    """Copies the source so that its channels are last, and convolves the copy."""
    source = convolution.source
    order = convolutions.channels_last_order(source)
    copy, source = staged(source, OperandFormat(source.dtype), channel_axis=convolutions.CHANNELS, order=order)
    yield from select_parts([copy], target, threads)
    yield from select_convolution(replace(convolution, source=source), target, threads)


def _select_channels_last(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    """For the kernels whose vectors run along the channels, of the source and of the target."""
    source = convolution.source
    result = convolution.target
    first: list[Loop] = []
    afterwards: list[Loop] = []
    order = convolutions.channels_last_order(result)
    can_merge_groups = all(view.can_merge(1) for view in (result, *convolution.epilogue.loads))
    if not convolutions.has_channels_last(result) or not can_merge_groups:
        convolution, transpose = with_separate_epilogue(convolution, order)
        afterwards.append(transpose)
    if suits_winograd(convolution):
        if source.strides[convolutions.CHANNELS] != 1:
            copy, source = staged(source, OperandFormat(FLOAT32), channel_axis=convolutions.CHANNELS, order=order)
            first.append(copy)
        launches = launch_winograd(replace(convolution, source=source), target, threads)
    else:
        weights = convolution.weights
        if convolution.is_integral:
            copy, weights = staged(
                weights,
                OperandFormat(FLOAT32),
                channel_axis=convolutions.CHANNELS,
                zero_point=convolution.zero_points[1],
            )
            first.append(copy)
        copies, matrix = convolutions.as_matrix(weights)
        first += copies
        launches = launch_depthwise(convolution, matrix, target, threads)
    yield from select_parts(first, target, threads)
    yield from launches
    yield from select_parts(afterwards, target, threads)


def _select_direct(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    operand_format = OperandFormat(convolution.accumulator_type)
    axes = tuple(range(len(convolution.source.sizes)))
    padding: list[Loop] = []
    if not is_planar_product(convolution):
        padding, convolution = convolutions.with_staged_source(convolution, operand_format, axes)
    loops, phases = convolutions.phases_of(convolution)
    for number, phase in enumerate(phases):
        copy, weights = staged(phase.weights, operand_format, channel_axis=1, order=(0, *axes[2:], 1))
        loops.append(copy)
        phases[number] = replace(phase, weights=weights)
    yield from select_parts([*padding, *loops], target, threads)
    yield from (launch_direct(phase, target, threads) for phase in phases)


def _with_corrections(parts: Sequence[Loop | Matmul], convolution: Convolution) -> Iterator[Loop | Matmul]:
    source_zero, weight_zero = convolution.zero_points
    zero_points = (
        source_zero and convolutions.with_matmul_axes(source_zero),
        weight_zero and weight_zero.pick_axes(range(convolutions.SPATIAL)),
    )
    dtypes = convolution.source.dtype, convolution.weights.dtype
    for part in parts:
        yield from with_zero_point_correction(part, dtypes, zero_points) if isinstance(part, Matmul) else [part]


def _as_matmuls(convolution: Convolution, operand_format: OperandFormat) -> Sequence[Loop | Matmul]:
    result = convolution.target
    afterwards = []
    if any(window_axis.spacing > 1 for window_axis in convolution.window_axes) and not convolutions.has_channels_last(
        result
    ):
        convolution, transpose = with_separate_epilogue(convolution, convolutions.channels_last_order(result))
        afterwards.append(transpose)  # once for all phases, each of which would write with gaps
    channels_last = convolutions.has_channels_last(convolution.source) and not convolution.has_non_constant_weights
    # Threads divide the groups among them, so each should copy its own. Narrow groups would share cache lines.
    _, groups, channels, *_ = convolution.source.sizes
    groups_apart = groups > 1 and channels * convolution.source.dtype.itemsize % CACHE_LINE == 0
    return [*convolutions.as_matmuls(convolution, operand_format, channels_last, groups_apart), *afterwards]


def _select_tiny_groups(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    """For groups with too few weights to fill a product."""
    if convolution.is_integral and convolutions.is_unrolled(convolution) and convolutions.can_be_padded(convolution):
        loops, floats = convolutions.in_floats(convolution)
        yield from select_parts(loops, target, threads)
        yield from select_convolution(floats, target, threads)
    elif suits_planar(convolution, target):
        yield launch_planar(convolution, target, threads)
    else:
        yield from select_parts(convolutions.as_loops(convolution), target, threads)
