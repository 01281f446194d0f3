"""Finds convolutions for depth-first (fused-layer) tiling: a few layers run together, one tile of rows at a time.

The results between the layers then stay in the cache. An inverted residual block is such a group: it expands, filters
each channel, and projects. Neighbouring tiles both compute the rows of their halo. Each sum keeps its order, so no bit
of the result depends on the tiles.
"""

import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from anydml.backends.cpu.convolution import MIN_WEIGHTS
from anydml.backends.cpu.convolution.depthwise import suits_depthwise
from anydml.backends.cpu.convolution.direct import suits_direct
from anydml.backends.cpu.convolution.winograd_launch import suits_winograd
from anydml.backends.cpu.products.microkernel import K_BLOCK
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import CHANNELS, SPATIAL, has_channels_last, suits_matmuls
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer, Role

MAX_CONVOLUTIONS = 4
# With fewer pixels in a row or fewer output channels, a tile's matmul would get a kernel that adds in another order.
MIN_PIXELS = 4
MIN_OUTPUTS = 4
# These were chosen by MobileNetV2 on Sapphire Rapids.
TILE_BYTES = 512 << 10  # of a tile's intermediate results, which stay in a core's L2
MAX_WEIGHT_BYTES = 512 << 10  # each thread reads them all
MAX_WORK = 1.15  # the work with the halos, relative to that of the untiled convolutions

RowTile = tuple[range, ...]  # the rows of the first source, and of each target


class DepthFirstGroup(NamedTuple):
    convolutions: Sequence[Convolution]
    row_tiles: Sequence[RowTile]  # of one image


class ConvolutionChain(NamedTuple):
    """Each convolution is the only reader of the one before. Their sizes decide whether they are tiled together."""

    convolutions: Sequence[Convolution]


def with_convolution_chains(primitives: Sequence[Primitive], target: Target) -> list[Primitive | ConvolutionChain]:
    """Replaces convolutions by chains. A chain takes the position of its last convolution."""
    parts: dict[int, Primitive | ConvolutionChain] = dict(enumerate(primitives))
    for sequence in _sequences(primitives, target):
        if len(sequence) > 1:
            *earlier, last = sequence
            parts[last] = ConvolutionChain(tuple(sequence.values()))
            for index in earlier:
                del parts[index]
    return list(parts.values())


def depth_first_or_apart(
    chain: ConvolutionChain, target: Target, threads: int
) -> Sequence[Primitive | DepthFirstGroup]:
    group = _tiled(chain.convolutions, target, threads)
    return [group] if group else chain.convolutions


def narrowed(convolution: Convolution, source_rows: range, rows: range) -> Convolution:
    """The convolution for some rows of the first image, which read no more than `source_rows`."""
    first, *others = convolution.window_axes
    whole = slice(None)
    source, target = ((slice(1), whole, whole, slice(own.start, own.stop)) for own in (source_rows, rows))
    return replace(
        convolution,
        source=convolution.source[source],
        target=convolution.target[target],
        window_axes=(first._replace(start=first.start + rows.start * first.stride - source_rows.start), *others),
        epilogue=convolution.epilogue.with_axes(operator.itemgetter(target)),
    )


def _sequences(primitives: Sequence[Primitive], target: Target) -> Iterator[dict[int, Convolution]]:
    """Sequences of convolutions in which each feeds only the next, keyed by their indices among the primitives.

    A sequence ends before a convolution that expands, so the tensors between sequences are the small ones.
    """
    uses = Counter(view.buffer for primitive in primitives for view in primitive.reads + primitive.writes)
    ending_in: dict[Buffer, dict[int, Convolution]] = {}
    for index, convolution in enumerate(primitives):
        if not isinstance(convolution, Convolution) or not _has_fixed_summation_order(convolution, target):
            continue
        source = convolution.source
        sequence = {}
        if source.buffer in ending_in and source.buffer.role == Role.EDGE and uses[source.buffer] == 2:
            *_, before = (earlier := ending_in[source.buffer]).values()
            is_same = source.can_merge(1) and before.target.merge(1) == source.merge(1)
            if is_same and convolution.target.count <= source.count and len(earlier) < MAX_CONVOLUTIONS:
                sequence = ending_in.pop(source.buffer)
        if convolution.target.buffer not in ending_in:
            ending_in[convolution.target.buffer] = sequence | {index: convolution}
    return iter(ending_in.values())


def _has_fixed_summation_order(convolution: Convolution, target: Target) -> bool:
    """Whether the convolution gets a kernel that adds in the same order for any part of the image."""
    c = convolution
    weights = convolution.weights
    result = convolution.target
    is_special = c.is_integral or c.has_non_constant_weights or suits_winograd(c)
    is_plain = not is_special and all(axis.spacing == 1 for axis in c.window_axes)
    has_rows = len(c.window_axes) > 1 and result.sizes[-1] >= MIN_PIXELS
    if not (is_plain and has_rows and has_channels_last(result) and result.can_merge(1)):
        return False
    is_one_segment = weights[0, 0, 0].count == 1 and c.source.strides[CHANNELS] == 1
    is_product = suits_matmuls(c, MIN_WEIGHTS) and result.sizes[CHANNELS] >= MIN_OUTPUTS
    is_product = is_product and not suits_direct(c, target)
    return suits_depthwise(c, target) or (is_product and (is_one_segment or weights[0, 0].count <= K_BLOCK))


def _tiled(convolutions: Sequence[Convolution], target: Target, threads: int) -> DepthFirstGroup | None:
    images, _, _, height, *_ = convolutions[-1].target.sizes
    edge_bytes = sum(convolution.target[0].nbytes for convolution in convolutions[:-1])
    count = round_up(ceil_div(edge_bytes, TILE_BYTES), threads // math.gcd(threads, images))
    if count > height or sum(convolution.weights.nbytes for convolution in convolutions) > MAX_WEIGHT_BYTES:
        return None
    row_tiles = [_row_tile(convolutions, range(n * height // count, (n + 1) * height // count)) for n in range(count)]
    row_work = [c.target[0, :, :, 0].count * c.weights[0, 0].count for c in convolutions]
    tiled_work = sum(work * len(rows) for tile in row_tiles for work, rows in zip(row_work, tile[1:], strict=True))
    untiled_work = sum(work * c.target.sizes[SPATIAL] for work, c in zip(row_work, convolutions, strict=True))
    parts = (part for tile in row_tiles for part in map(narrowed, convolutions, tile, tile[1:]))
    if tiled_work > MAX_WORK * untiled_work or not all(_has_fixed_summation_order(part, target) for part in parts):
        return None
    return DepthFirstGroup(convolutions, row_tiles)


def _row_tile(convolutions: Sequence[Convolution], rows: range) -> RowTile:
    tile = [rows]
    for convolution in reversed(convolutions):
        start, stride, dilation, _ = convolution.window_axes[0]
        size = convolution.source.sizes[SPATIAL]
        window_extent = (convolution.weights.sizes[SPATIAL] - 1) * dilation
        first = start + tile[0][0] * stride + min(window_extent, 0)
        last = start + tile[0][-1] * stride + max(window_extent, 0)
        tile.insert(0, range(min(max(first, 0), size - 1), min(max(last, 0), size - 1) + 1))
    return tuple(tile)
