"""A convolution has no kernel of its own: that of the matmul reads its windows from a padded source."""

import math
from collections.abc import Iterator

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.matmul import HALVES, select_parts
from anydml.backends.cuda.target import VECTOR_BYTES, Target
from anydml.backends.rewrites.convolutions import SPATIAL, as_loops, as_products, suits_products
from anydml.backends.rewrites.operands import Form
from anydml.ir.convolution import Convolution

FEWEST_WEIGHTS = 16  # to a tap of a group. With fewer, a tile would be nearly empty


def select_convolution(convolution: Convolution, target: Target) -> Iterator[Launch]:
    if not suits_products(convolution, FEWEST_WEIGHTS):
        return select_parts(as_loops(convolution), target)
    source, vector = convolution.source, VECTOR_BYTES // convolution.source.dtype.itemsize
    # Tiles are read as vectors. Those of a single tap can also run along the source's planes.
    has_one_tap = math.prod(convolution.weights.sizes[SPATIAL:]) == 1
    reads_planes = (
        has_one_tap
        and source.sizes[SPATIAL:] == convolution.target.sizes[SPATIAL:]
        and source[0, 0, 0].count % vector == 0
    )
    form = HALVES if convolution.is_integral else Form(source.dtype, vector)
    return select_parts(as_products(convolution, form, channels_last=not reads_planes), target)
