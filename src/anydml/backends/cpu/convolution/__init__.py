"""A convolution has no kernel of its own: the micro-kernel reads its windows in place, whatever their layout."""

from collections.abc import Iterator

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.products.matmul import select_parts
from anydml.backends.cpu.target import Target
from anydml.backends.rewrites.convolutions import as_loops, as_products, suits_products
from anydml.backends.rewrites.operands import PAIRS, Form
from anydml.ir.convolution import Convolution

FEWEST_WEIGHTS = 8  # to a tap of a group. With fewer, most lanes of a product would be idle


def select_convolution(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    if suits_products(convolution, FEWEST_WEIGHTS):
        form = PAIRS if convolution.is_integral else Form(convolution.sum_type)
        return select_parts(as_products(convolution, form, channels_last=False), target, threads)
    return select_parts(as_loops(convolution), target, threads)
