"""Finds convolutions for depth-first (fused-layer) tiling: a few layers run together, one tile of rows at a time.

The results between the layers then stay in the cache. An inverted residual block is such a group: it expands, filters
each channel, and projects. Neighbouring tiles both compute the rows of their halo. Each sum keeps its order, so no bit
of the result depends on the tiles.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.convolution import MIN_WEIGHTS
from anydml.backends.cpu.convolution.depthwise import suits_depthwise
from anydml.backends.cpu.convolution.direct import suits_direct
from anydml.backends.cpu.convolution.winograd_launch import suits_winograd
from anydml.backends.cpu.products.microkernel import K_BLOCK
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import CHANNELS, SPATIAL, has_channels_last, suits_matmuls
from anydml.ir.plan import AnyStep, Step
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer, Role, View
from anydml.symbolic import gcd, one_instruction, opaque_result

MAX_CONVOLUTIONS = 4
# With fewer pixels in a row or fewer output channels, a tile's matmul would get a kernel that adds in another order.
MIN_PIXELS = 4
MIN_OUTPUTS = 4
# These were chosen by MobileNetV2 on Sapphire Rapids.
TILE_BYTES = 512 << 10  # of a tile's intermediate results, which stay in a core's L2
MAX_WEIGHT_BYTES = 512 << 10  # each thread reads them all
MAX_WORK = 1.15  # the work with the halos, relative to that of the untiled convolutions

RowTile = tuple[tuple[int, int], ...]  # the first row and the end row of the first source, and of each target


class TileShape(NamedTuple):
    """Row tiles that differ only in where they start, and so share their launches."""

    parts: Sequence[Convolution]  # the convolutions for the first of these tiles, in the first image
    tile_count: int


class DepthFirstGroup(NamedTuple):
    convolutions: Sequence[Convolution]
    shapes: Sequence[TileShape]
    # For each row tile of an image: its shape's index, and how many rows after that shape's first tile it starts.
    row_tiles: Sequence[tuple[int, int]]
    tile_count: int


class _Layer(NamedTuple):
    """How a convolution reads along the rows."""

    start: int
    stride: int
    window_extent: int  # from the first tap to the last, which is negative in a flipped filter
    source_rows: int


class _Tiling(NamedTuple):
    shapes: tuple[tuple[RowTile, int], ...]  # the first tile of each shape, and the number of such tiles
    row_tiles: Sequence[tuple[int, int]]  # as in a `DepthFirstGroup`


class ConvolutionChain(NamedTuple):
    """Each convolution is the only reader of the one before. Their sizes decide whether they are tiled together."""

    convolutions: Sequence[Convolution]


def with_convolution_chains(primitives: Sequence[AnyStep], target: Target) -> list[AnyStep | ConvolutionChain]:
    """Replaces convolutions by chains. A chain takes the position of its last convolution."""
    parts: dict[int, AnyStep | ConvolutionChain] = dict(enumerate(primitives))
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


def _narrowed(convolution: Convolution, source_rows: tuple[int, int], rows: tuple[int, int]) -> Convolution:
    """The convolution for some rows of the first image, which read no more than `source_rows`."""
    first, *others = convolution.window_axes
    return replace(
        convolution,
        source=_rows_of(convolution.source, *source_rows),
        target=_rows_of(convolution.target, *rows),
        window_axes=(first._replace(start=first.start + rows[0] * first.stride - source_rows[0]), *others),
        epilogue=convolution.epilogue.with_axes(lambda view: _rows_of(view, *rows)),
    )


def _rows_of(view: View, start: int, stop: int) -> View:
    sizes = (1, *view.sizes[1:SPATIAL], stop - start, *view.sizes[SPATIAL + 1 :])
    return replace(view, sizes=sizes, offset=view.offset + start * view.strides[SPATIAL])


def _sequences(primitives: Sequence[Step], target: Target) -> Iterator[dict[int, Convolution]]:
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
    count = round_up(ceil_div(edge_bytes, TILE_BYTES), threads // gcd(threads, images))
    if count > height or sum(convolution.weights.nbytes for convolution in convolutions) > MAX_WEIGHT_BYTES:
        return None
    tiling = _tiling(tuple(map(_layer_of, convolutions)), height, count)
    shapes = [
        TileShape(list(map(_narrowed, convolutions, tile, tile[1:])), tile_count)
        for tile, tile_count in _shapes_of(tiling)
    ]
    tiled_work = sum(shape.tile_count * _work(shape.parts) for shape in shapes)
    if tiled_work > MAX_WORK * _work(convolutions):
        return None
    if not all(_has_fixed_summation_order(part, target) for shape in shapes for part in shape.parts):
        return None
    return DepthFirstGroup(convolutions, shapes, _row_tiles_of(tiling), count)


def _work(convolutions: Sequence[Convolution]) -> int:
    """The multiply-adds for one image."""
    return sum(math.prod(c.target.sizes[1:]) * math.prod(c.weights.sizes[CHANNELS:]) for c in convolutions)


def _layer_of(convolution: Convolution) -> _Layer:
    start, stride, dilation, _ = convolution.window_axes[0]
    window_extent = (convolution.weights.sizes[SPATIAL] - 1) * dilation
    return _Layer(start, stride, window_extent, convolution.source.sizes[SPATIAL])


@opaque_result
def _tiling(layers: Sequence[_Layer], height: int, count: int) -> _Tiling:
    """Cuts an image into `count` row tiles. A record holds only their few shapes, so it serves any number of tiles."""
    bounds = np.arange(count + 1) * height // count
    start, stop = bounds[:-1], bounds[1:]
    rows = [start, stop]  # of the first source and of each target, for every tile
    traits = [stop - start]  # what the tiles of one shape share: their numbers of rows, and where their windows start
    for layer in reversed(layers):
        first_window = start * layer.stride + layer.start
        last_window_end = stop * layer.stride + (layer.start - layer.stride + max(layer.window_extent, 0) + 1)
        start = np.minimum(np.maximum(first_window + min(layer.window_extent, 0), 0), layer.source_rows - 1)
        stop = np.minimum(np.maximum(last_window_end, 1), layer.source_rows)
        rows[:0] = start, stop
        traits += stop - start, first_window - start
    numbers: dict[Hashable, int] = {}
    shapes = [numbers.setdefault(tuple(own), len(numbers)) for own in np.array(traits).T.tolist()]
    firsts = np.array(rows).T[list(map(shapes.index, range(len(numbers))))].tolist()
    tiles = [tuple(zip(first[::2], first[1::2], strict=True)) for first in firsts]
    return _Tiling(
        shapes=tuple((tile, shapes.count(number)) for number, tile in enumerate(tiles)),
        row_tiles=[(shape, row - firsts[shape][-2]) for shape, row in zip(shapes, bounds[:-1].tolist(), strict=True)],
    )


@one_instruction
def _shapes_of(tiling: _Tiling) -> tuple[tuple[RowTile, int], ...]:
    return tiling.shapes


@opaque_result
def _row_tiles_of(tiling: _Tiling) -> Sequence[tuple[int, int]]:
    return tiling.row_tiles
