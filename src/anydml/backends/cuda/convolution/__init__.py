"""Forward convolutions in half precision have a kernel of their own. The others become matmuls or loops."""

import math
from collections.abc import Iterator
from dataclasses import replace

from anydml.backends.cuda.convolution.im2col import can_be_masked
from anydml.backends.cuda.convolution.kernel import launch_convolution
from anydml.backends.cuda.convolution.tilings import choose_tiling, pixel_axes
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.matmul import HALVES, select_decomposition
from anydml.backends.cuda.target import VECTOR_BYTES, Target
from anydml.core.layout import Sizes, packed_strides
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import (
    CHANNELS,
    SPATIAL,
    as_loops,
    as_matmuls,
    channels_last_order,
    suits_matmuls,
    with_staged_source,
)
from anydml.ir.decompositions.operands import OperandFormat, staged
from anydml.ir.loop import Loop
from anydml.ir.program import with_views
from anydml.ir.view import View

FEWEST_WEIGHTS = 16  # to a tap of a group. With fewer, a tile would be nearly empty
DEPTHWISE_CHANNELS = 4  # channels


def select_convolution(convolution: Convolution, target: Target, backwards: bool) -> Iterator[Launch]:
    if not suits_matmuls(convolution, FEWEST_WEIGHTS):
        yield from select_decomposition(as_loops(convolution), target)
        return
    if _suits_kernel(convolution):
        loops, prepared = _prepared(_tidied(convolution))
        if (tiling := choose_tiling(prepared, target)).chunks == 1 or target.clusters(tiling.chunks):
            yield from select_decomposition(loops, target)
            yield launch_convolution(prepared, tiling, target, backwards)
            return
    dtype = convolution.source.dtype
    form = HALVES if convolution.is_integral else OperandFormat(dtype, VECTOR_BYTES // dtype.itemsize)
    yield from select_decomposition(as_matmuls(convolution, form, channels_last=not _reads_planes(convolution)), target)


def _order_by_groups(convolution: Convolution) -> Sizes | None:
    """For a depthwise or nearly depthwise convolution, an axis order that gives each group its own plane.

    A program has one group, and with channels last it would use little of each cache line that it reads.
    """
    groups, _, channels, *taps = convolution.weights.sizes
    is_depthwise = groups > 1 and channels <= DEPTHWISE_CHANNELS
    return (0, 1, *range(SPATIAL, SPATIAL + len(taps)), CHANNELS) if is_depthwise and math.prod(taps) > 1 else None


def _reads_planes(convolution: Convolution) -> bool:
    """Whether a 1 x 1 convolution can load vectors along the source's planes, and so needs no channels-last copy."""
    source = convolution.source
    return (
        math.prod(convolution.weights.sizes[SPATIAL:]) == 1
        and source.sizes[SPATIAL:] == convolution.target.sizes[SPATIAL:]
        and source[0, 0, 0].count % (VECTOR_BYTES // source.dtype.itemsize) == 0
    )


def _suits_kernel(convolution: Convolution) -> bool:
    source = convolution.source
    is_forward = all(window_axis.spacing == 1 for window_axis in convolution.window_axes)
    is_half = source.dtype.itemsize == 2 and not convolution.is_integral and convolution.weights.dtype == source.dtype
    return is_half and is_forward and (source.strides[CHANNELS] == 1 or not _reads_planes(convolution))


def _tidied(convolution: Convolution) -> Convolution:
    """Zeroes the strides that never matter, since they may be too large for the kernel's constants."""

    def tidy(view: View) -> View:
        return replace(view, strides=view.steps)

    sizes = convolution.target.sizes[SPATIAL:]
    window_axes = tuple(
        r if n > 1 else r._replace(stride=0) for r, n in zip(convolution.window_axes, sizes, strict=True)
    )
    return replace(with_views(convolution, tidy), window_axes=window_axes)


def _prepared(convolution: Convolution) -> tuple[list[Loop], Convolution]:
    """The loops that give the source and the weights whole vectors of channels, and the convolution of those.

    A source that has to be copied gets its padding too, which saves the masks.
    """
    source, weights = convolution.source, convolution.weights
    channels = source.sizes[CHANNELS]
    vector = VECTOR_BYTES // source.dtype.itemsize
    form = OperandFormat(source.dtype, vector // 2 if 2 * channels <= vector else vector)
    steps = [source.strides[axis] for axis in (1, *pixel_axes(source))]
    has_vectors = source.strides[CHANNELS] == 1 and all(n % form.multiple == 0 for n in (channels, *steps))
    loops: list[Loop] = []
    if (by_groups := _order_by_groups(convolution)) or not has_vectors or not can_be_masked(convolution):
        loops, convolution = with_staged_source(convolution, form, by_groups or channels_last_order(source))
    order = (0, 1, *range(SPATIAL, len(weights.sizes)), CHANNELS)
    packed = replace(weights, strides=packed_strides(weights.sizes, order))
    if channels % form.multiple or packed.steps != weights.steps:
        copy, packed = staged(weights, form, channel_axis=CHANNELS, order=order)
        loops.append(copy)
    return loops, replace(convolution, weights=packed)
