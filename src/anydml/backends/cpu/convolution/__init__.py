"""A convolution has no kernel of its own: the micro-kernel reads its windows in place, whatever their layout."""

from collections.abc import Iterator, Sequence

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.products.matmul import select_parts
from anydml.backends.cpu.products.quads import corrected, form_of_bytes
from anydml.backends.cpu.target import Target
from anydml.backends.rewrites import convolutions
from anydml.backends.rewrites.matmuls import with_plain_sums
from anydml.backends.rewrites.operands import QUADS, Form
from anydml.ir.convolution import Convolution
from anydml.ir.expr import FLOAT32
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul

FEWEST_WEIGHTS = 8  # to a tap of a group. With fewer, most lanes of a product would be idle


def select_convolution(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    if not convolutions.suits_products(convolution, FEWEST_WEIGHTS):
        return select_parts(_as_loops(convolution), target, threads)
    form = form_of_bytes(target) if convolution.is_integral else Form(convolution.sum_type)
    parts = _as_products(convolution, form)
    return select_parts([*_corrected(parts, convolution)] if form == QUADS else parts, target, threads)


def _corrected(parts: Sequence[Loop | Matmul], convolution: Convolution) -> Iterator[Loop | Matmul]:
    source_zero, weight_zero = convolution.zero_points
    zero_points = (
        source_zero and convolutions.with_product_axes(source_zero),
        weight_zero and weight_zero.pick_axes(range(convolutions.SPATIAL)),
    )
    dtypes = convolution.source.dtype, convolution.weights.dtype
    for part in parts:
        yield from corrected(part, dtypes, zero_points) if isinstance(part, Matmul) else [part]


def _as_products(convolution: Convolution, form: Form) -> Sequence[Loop | Matmul]:
    result, last = convolution.target, []
    if any(reach.spacing > 1 for reach in convolution.reaches) and not convolutions.has_channels_last(result):
        convolution, turning = with_plain_sums(convolution, convolutions.channels_last_order(result))
        last.append(turning)  # once for all phases, each of which would write with gaps
    return [*convolutions.as_products(convolution, form, channels_last=False), *last]


def _as_loops(convolution: Convolution) -> Sequence[Loop]:
    first: list[Loop] = []
    if convolution.is_integral and convolutions.is_short(convolution) and convolutions.can_be_padded(convolution):
        first, convolution = convolutions.with_staged_source(convolution, Form(FLOAT32))  # not again for each tap
    return [*first, *convolutions.as_loops(convolution)]
