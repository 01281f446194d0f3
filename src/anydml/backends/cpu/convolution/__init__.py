"""A convolution has no kernel of its own: the micro-kernel reads its windows in place, whatever their layout."""

from collections.abc import Iterator, Sequence

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.products.matmul import select_parts
from anydml.backends.cpu.target import Target
from anydml.backends.rewrites import convolutions
from anydml.backends.rewrites.matmuls import with_plain_sums
from anydml.backends.rewrites.operands import PAIRS, Form
from anydml.ir.convolution import Convolution
from anydml.ir.expr import FLOAT32
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul

FEWEST_WEIGHTS = 8  # to a tap of a group. With fewer, most lanes of a product would be idle


def select_convolution(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    parts = _as_products if convolutions.suits_products(convolution, FEWEST_WEIGHTS) else _as_loops
    return select_parts(parts(convolution), target, threads)


def _as_products(convolution: Convolution) -> Sequence[Loop | Matmul]:
    form, result, last = PAIRS if convolution.is_integral else Form(convolution.sum_type), convolution.target, []
    if any(reach.spacing > 1 for reach in convolution.reaches) and not convolutions.has_channels_last(result):
        convolution, turning = with_plain_sums(convolution, convolutions.channels_last_order(result))
        last.append(turning)  # once for all phases, each of which would write with gaps
    return [*convolutions.as_products(convolution, form, channels_last=False), *last]


def _as_loops(convolution: Convolution) -> Sequence[Loop]:
    first: list[Loop] = []
    if convolution.is_integral and convolutions.is_short(convolution) and convolutions.can_be_padded(convolution):
        first, convolution = convolutions.with_staged_source(convolution, Form(FLOAT32))  # not again for each tap
    return [*first, *convolutions.as_loops(convolution)]
