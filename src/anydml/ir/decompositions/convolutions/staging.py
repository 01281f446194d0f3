"""Copies a convolution's source or weights into the format that a kernel takes."""

from dataclasses import replace

from anydml.core.layout import Sizes
from anydml.ir.coalesce import coalesce_from
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions.geometry import CHANNELS, SPATIAL, input_ranges
from anydml.ir.decompositions.operands import OperandFormat, staged
from anydml.ir.expr import FLOAT32, INT32, Op, cast, compute_type, leaf, rewrite
from anydml.ir.loop import Loop
from anydml.ir.view import View


def with_staged_source(
    convolution: Convolution, form: OperandFormat, order: Sizes | None = None
) -> tuple[list[Loop], Convolution]:
    """The loop that copies the source with its padding, and the convolution of that copy."""
    ranges = input_ranges([convolution])
    source_zero, weight_zero = convolution.zero_points
    copy, source = staged(
        convolution.source, form, channel_axis=CHANNELS, zero_point=source_zero, order=order, ranges=ranges
    )
    window_axes = tuple(
        axis._replace(start=axis.start - indices.start * axis.spacing)
        for axis, indices in zip(convolution.window_axes, ranges, strict=True)
    )
    return [copy], replace(convolution, source=source, window_axes=window_axes, zero_points=(None, weight_zero))


def in_floats(convolution: Convolution) -> tuple[list[Loop], Convolution]:
    """The loops that convert integer operands to float32, and the convolution of those.

    The sums must be short enough to be exact in float32.
    """
    form = OperandFormat(FLOAT32)
    loops, convolution = with_staged_source(convolution, form)
    copy, weights = staged(convolution.weights, form, channel_axis=CHANNELS, zero_point=convolution.zero_points[1])
    sums = cast(leaf(Op.PRODUCT, 0, FLOAT32), INT32)
    value = sums
    if convolution.epilogue.value is not None:
        (value,) = rewrite([convolution.epilogue.value], lambda node: sums if node.op == Op.PRODUCT else node)
    converted = Convolution(
        source=convolution.source,
        weights=weights,
        target=convolution.target,
        window_axes=convolution.window_axes,
        epilogue=replace(convolution.epilogue, value=value),
    )
    return [*loops, copy], converted


def as_matrix(weights: View) -> tuple[list[Loop], View]:
    """Float weights as a matrix, after the loop that copies them if their layout needs one.

    The matrix has a row for each output channel, in which the input channels of a tap are adjacent.
    """
    order = (0, 1, *range(SPATIAL, len(weights.sizes)), CHANNELS)
    loops = []
    if not (weights.can_merge(0) and len(coalesce_from(weights.pick_axes(order), CHANNELS).sizes) == SPATIAL):
        copy, weights = staged(weights, OperandFormat(compute_type(weights.dtype)), channel_axis=CHANNELS, order=order)
        loops.append(copy)
    return loops, coalesce_from(weights.pick_axes(order), CHANNELS).merge(0)
