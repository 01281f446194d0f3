"""Copies a convolution's source or weights into the form that a kernel wants."""

from dataclasses import replace

from anydml.core.layout import Sizes
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions.geometry import CHANNELS, SPATIAL, input_ranges
from anydml.ir.decompositions.matmuls import loops_of, merged
from anydml.ir.decompositions.operands import OperandFormat, staged
from anydml.ir.expr import FLOAT32, INT32, Op, cast, compute_type, leaf, rewrite
from anydml.ir.loop import Loop
from anydml.ir.program import Program
from anydml.ir.view import View


def with_staged_source(
    convolution: Convolution, form: OperandFormat, order: Sizes | None = None
) -> tuple[list[Loop], Convolution]:
    """The loop that copies the source with its padding, and the convolution of that copy."""
    p, spans, (source_zero, weight_zero) = Program({}, {}), input_ranges([convolution]), convolution.zero_points
    source = staged(p, convolution.source, source_zero, form, CHANNELS, order, spans)
    window_axes = tuple(
        r._replace(start=r.start - span.start * r.spacing)
        for r, span in zip(convolution.window_axes, spans, strict=True)
    )
    return loops_of(p), replace(convolution, source=source, window_axes=window_axes, zero_points=(None, weight_zero))


def in_floats(convolution: Convolution) -> tuple[list[Loop], Convolution]:
    """For integers whose sums are short enough to be exact in float32: the loops that convert them, and the rest."""
    loops, convolution = with_staged_source(convolution, OperandFormat(FLOAT32))
    weights = staged(
        p := Program({}, {}), convolution.weights, convolution.zero_points[1], OperandFormat(FLOAT32), CHANNELS
    )
    sums, value = cast(leaf(Op.PRODUCT, 0, FLOAT32), INT32), convolution.epilogue.value
    value = sums if value is None else rewrite([value], lambda node: sums if node.op == Op.PRODUCT else node)[0]
    epilogue = replace(convolution.epilogue, value=value)
    return [*loops, *loops_of(p)], Convolution(
        convolution.source, weights, convolution.target, convolution.window_axes, epilogue
    )


def as_matrix(p: Program, weights: View) -> View:
    """Of floats: a row for each channel of the target, in which the channels of a tap lie side by side."""
    order = (0, 1, *range(SPATIAL, len(weights.sizes)), CHANNELS)
    if not (weights.can_merge(0) and len(merged(weights.pick_axes(order), CHANNELS).sizes) == SPATIAL):
        weights = staged(p, weights, None, OperandFormat(compute_type(weights.dtype)), CHANNELS, order)
    return merged(weights.pick_axes(order), CHANNELS).merge(0)
