"""Chooses how to convolve. In general that is a product whose rows are the windows, read in place.

The choice decides the order of the sums, so neither the epilogue nor the target's layout has a say in it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from anydml.backends.cpu.convolution.depthwise import launch_narrow_groups, suits_narrow_groups
from anydml.backends.cpu.convolution.direct import launch_planes, suits_planes
from anydml.backends.cpu.convolution.winograd_launch import launch_winograd, suits_winograd
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.products.matmul import select_parts
from anydml.backends.cpu.products.zero_points import corrected, form_of_bytes
from anydml.backends.cpu.target import Target
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions import convolutions
from anydml.ir.decompositions.matmuls import with_separate_epilogue
from anydml.ir.decompositions.operands import QUADS, OperandFormat, staged
from anydml.ir.expr import FLOAT32
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul

FEWEST_WEIGHTS = 8  # to a tap of a group. With fewer, most lanes of a product would be idle


def select_convolution(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    if suits_winograd(convolution) or suits_narrow_groups(convolution, target):
        return _select_by_pixel(convolution, target, threads)
    if not convolutions.suits_matmuls(convolution, FEWEST_WEIGHTS):
        return _select_sparse(convolution, target, threads)
    if suits_planes(convolution, target):
        return _select_planes(convolution, target, threads)
    form = form_of_bytes(target) if convolution.is_integral else OperandFormat(convolution.accumulator_type)
    parts = _as_products(convolution, form)
    return select_parts([*_corrected(parts, convolution)] if form == QUADS else parts, target, threads)


def _select_by_pixel(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    """For the kernels whose vectors run along the channels, of the source and of the target."""
    source, result = convolution.source, convolution.target
    first: list[Loop] = []
    last: list[Loop] = []
    order = convolutions.channels_last_order(result)
    can_merge_groups = all(view.can_merge(1) for view in (result, *convolution.epilogue.loads))
    if not convolutions.has_channels_last(result) or not can_merge_groups:
        convolution, turning = with_separate_epilogue(convolution, order)
        last.append(turning)
    if suits_winograd(convolution):
        if not convolutions.has_channels_last(source):
            copy, source = staged(source, OperandFormat(FLOAT32), channel_axis=convolutions.CHANNELS, order=order)
            first.append(copy)
        launches = launch_winograd(replace(convolution, source=source), target, threads)
    else:
        first, matrix = convolutions.as_matrix(convolution.weights)
        launches = launch_narrow_groups(convolution, matrix, target, threads)
    yield from select_parts(first, target, threads)
    yield from launches
    yield from select_parts(last, target, threads)


def _select_planes(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    form = OperandFormat(convolution.accumulator_type)
    axes = tuple(range(len(convolution.source.sizes)))
    padding, convolution = convolutions.with_staged_source(convolution, form, axes)
    loops, phases = convolutions.phases_of(convolution)
    for number, phase in enumerate(phases):
        copy, weights = staged(phase.weights, form, channel_axis=1, order=(0, *axes[2:], 1))
        loops.append(copy)
        phases[number] = replace(phase, weights=weights)
    yield from select_parts([*padding, *loops], target, threads)
    yield from (launch_planes(phase, target, threads) for phase in phases)


def _corrected(parts: Sequence[Loop | Matmul], convolution: Convolution) -> Iterator[Loop | Matmul]:
    source_zero, weight_zero = convolution.zero_points
    zero_points = (
        source_zero and convolutions.with_matmul_axes(source_zero),
        weight_zero and weight_zero.pick_axes(range(convolutions.SPATIAL)),
    )
    dtypes = convolution.source.dtype, convolution.weights.dtype
    for part in parts:
        yield from corrected(part, dtypes, zero_points) if isinstance(part, Matmul) else [part]


def _as_products(convolution: Convolution, form: OperandFormat) -> Sequence[Loop | Matmul]:
    result, last = convolution.target, []
    if any(window_axis.spacing > 1 for window_axis in convolution.window_axes) and not convolutions.has_channels_last(
        result
    ):
        convolution, turning = with_separate_epilogue(convolution, convolutions.channels_last_order(result))
        last.append(turning)  # once for all phases, each of which would write with gaps
    channels_last = convolutions.has_channels_last(convolution.source) and not convolution.has_non_constant_weights
    return [*convolutions.as_matmuls(convolution, form, channels_last), *last]


def _select_sparse(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    """For groups with too few weights to fill a product."""
    if convolution.is_integral and convolutions.is_unrolled(convolution) and convolutions.can_be_padded(convolution):
        loops, floats = convolutions.in_floats(convolution)
        yield from select_parts(loops, target, threads)
        yield from select_convolution(floats, target, threads)
    else:
        yield from select_parts(convolutions.as_loops(convolution), target, threads)
