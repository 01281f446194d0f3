"""Cuts a matmul into the K-blocks and tasks of the shape-specialised kernel."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.argument_tables import grid_offsets
from anydml.backends.cpu.launch import Argument, Launch, byte_strides, split_work
from anydml.backends.cpu.products.epilogue import VectorEpilogue
from anydml.backends.cpu.products.microkernel import K_BLOCK, product_nanoseconds
from anydml.backends.cpu.products.packing import pack_batch
from anydml.backends.cpu.products.register_tile import FETCH_ROWS, RegisterTile
from anydml.backends.cpu.products.specialized import SpecializedMatmul
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.matmul import Matmul
from anydml.symbolic import gcd, larger, one_instruction, opaque_result, smaller

# All chosen by ResNet-50 and MobileNetV2, on Zen 5 and Sapphire Rapids.
RESIDENT_BYTES = 300 << 10  # of weights that stay in a core's L2 while all the rows pass
CACHED_BYTES = 512 << 10  # A tensor of this size that only one thread uses is probably in its L2 already.
# Resident weights are not prefetched, so a thread's first tile stalls while it fetches them all. That is cheap only if
# the weights are small, or if each thread has enough rows to amortise the stall.
SMALL_WEIGHT_BYTES = 16 << 10
AMORTIZING_ROWS = 300
CHUNK_BYTES = 64 << 10  # larger weights are multiplied in chunks of this size, while the next is prefetched
# With less work than this, a second thread saves less than it costs to pass the rows between the cores.
BRIEF_NANOSECONDS = 4000
MAX_BLOCK_ROWS = 256
MIN_BLOCK_ROWS = 96  # enough rows to hide the fetching of large weights behind their multiply-adds


class TaskShape(NamedTuple):
    """A task takes a block of `block_tiles` tiles of rows, and a block of `block_panels` panels."""

    block_tiles: int
    block_panels: int


class KDivision(NamedTuple):
    """How K is cut into contiguous segments, and how those are gathered into K-blocks."""

    segments: Array  # for each segment of a row, its first byte and its end
    blocks: Array  # for each K-block, the index of its first segment and its first k. A last pair marks the end
    block_count: int
    first_block_size: int
    longest_segment: int
    segment_gcd: int  # the greatest common divisor of the segments' lengths


def launch_specialized(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    if not matmul.batch:
        matmul = matmul.with_outer_axes(lambda view: view[(None,)])
    weights = matmul.weights.with_rank(3)
    batch, columns, k_size = weights.sizes
    rows = math.prod(matmul.target.sizes[1:-1])
    k_division = _divide_k(matmul)
    constant_k = 0 if matmul.has_non_constant_weights else batch * k_size
    tile = RegisterTile.for_shape(target, matmul.accumulator_type, rows, columns, constant_k)
    if rows < FETCH_ROWS and weights.nbytes > threads * CACHED_BYTES:
        tile = tile.with_streams(target, columns, ceil_div(threads, batch))
    width = tile.width(target)
    panel_row_bytes = tile.panel_row_bytes(target)
    tiles = ceil_div(rows, tile.rows)
    panels = ceil_div(columns, width)
    nanoseconds = product_nanoseconds(rows, panels * width * k_size, target.lanes(matmul.accumulator_type))
    if threads > 1 and weights.nbytes <= 2 * SMALL_WEIGHT_BYTES and batch * nanoseconds < BRIEF_NANOSECONDS:
        threads = 1
    block_tiles, block_panels = _divide(
        tile_rows=tile.rows,
        tiles=tiles,
        panels=panels,
        panel_bytes=k_size * panel_row_bytes,
        k_block_bytes=k_division.first_block_size * panel_row_bytes,
        nanoseconds=nanoseconds,
        threads=ceil_div(threads, batch),
    )
    row_blocks = ceil_div(tiles, block_tiles)
    column_blocks = ceil_div(panels, block_panels)
    share = block_tiles * tile.rows
    has_k_blocks = k_division.block_count > 1
    prefetching_tiles = block_tiles if has_k_blocks or column_blocks > 1 else 0
    tile = tile.with_inner_loop(target, k_division.segment_gcd, prefetching_tiles)

    packing = pack_batch(weights, tile.panel_vectors, target, threads)
    (packed,) = packing.outputs
    views = [matmul.rows, matmul.target, *matmul.epilogue.loads]
    outer = range(len(matmul.target.sizes) - 1)
    epilogue = VectorEpilogue.of(matmul.target[0], matmul.epilogue.with_axes(lambda view: view[0]))
    kernel = SpecializedMatmul(
        tile,
        epilogue,
        is_flat=len(outer) == 2,
        is_ragged=columns % width > 0,
        has_k_blocks=has_k_blocks,
        has_short_segments=k_division.longest_segment == tile.unroll,
    )
    before_partials = tile.rows * panel_row_bytes + round_up(8 * len(views) * share, CACHE_LINE)
    partial_bytes = share * block_panels * panel_row_bytes if has_k_blocks else 0
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "weights": packed,
        "batch_bytes": byte_strides(packed, [0]),
        "views": views,
        "sizes": list(matmul.target.sizes[1:-1]),
        "strides": [stride for view in views for stride in byte_strides(view, outer)],
        "lane_strides": [stride for view in views[1:] for stride in byte_strides(view, [-1])],
        "segments": k_division.segments,
        "k_blocks": k_division.blocks,
        "extents": [rows, columns, k_size, k_division.block_count, ceil_div(panel_row_bytes, block_tiles)],
        "division": [block_panels * width, column_blocks, row_blocks],
        "share": share,
        "prefetches_outputs": 1 if threads > 1 or matmul.target.buffer.nbytes > CACHED_BYTES else 0,
        "partials_offset": before_partials,
    }
    yield packing
    yield Launch(
        kernel,
        arguments,
        reads=(matmul.rows, packed, *matmul.epilogue.loads),
        outputs=(matmul.target,),
        tasks=batch * row_blocks * column_blocks,
        nanoseconds=batch * nanoseconds,
        threads=threads,
        worker_bytes=before_partials + partial_bytes,
        flops=2 * matmul.target.count * k_size,
        summary=matmul,
    )


def _divide_k(matmul: Matmul) -> KDivision:
    """A row consists of stretches of contiguous elements. A stretch longer than a K-block is several segments."""
    rows = matmul.rows
    size = matmul.accumulator_type.itemsize
    axes = list(range(-matmul.k_rank, 0))
    length = rows.sizes[axes.pop()] if rows.strides[-1] == 1 else 1
    sizes = [rows.sizes[axis] for axis in axes]
    stretches = math.prod(sizes)
    stretches_per_block = larger(K_BLOCK // length, 1)
    longest = smaller(length, K_BLOCK)
    return KDivision(
        segments=_segments(grid_offsets(sizes, [rows.strides[axis] for axis in axes]), length, size),
        blocks=_k_blocks(stretches, length, stretches_per_block),
        block_count=ceil_div(stretches * ceil_div(length, K_BLOCK), stretches_per_block),
        first_block_size=longest * smaller(stretches, stretches_per_block),
        longest_segment=longest,
        segment_gcd=gcd(length, longest),
    )


@opaque_result
def _segments(stretch_offsets: Array, length: int, itemsize: int) -> Array:
    bounds = [(first, min(first + K_BLOCK, length)) for first in range(0, length, K_BLOCK)]
    segments: Array = (stretch_offsets[:, None, None] + np.array(bounds, np.int64)).reshape(-1, 2) * itemsize
    return segments


@opaque_result
def _k_blocks(stretches: int, length: int, stretches_per_block: int) -> Array:
    firsts = range(0, length, K_BLOCK)
    pairs = [
        (stretch * len(firsts) + number, stretch * length + first)
        for stretch in range(0, stretches, stretches_per_block)
        for number, first in enumerate(firsts)
    ]
    return np.array([*pairs, (stretches * len(firsts), stretches * length)], np.int64)


@one_instruction
def _divide(
    tile_rows: int, tiles: int, panels: int, panel_bytes: int, k_block_bytes: int, nanoseconds: float, threads: int
) -> TaskShape:
    max_tiles = MAX_BLOCK_ROWS // tile_rows
    nbytes = panels * panel_bytes
    first_fetch_is_cheap = nbytes <= SMALL_WEIGHT_BYTES or tiles * tile_rows >= threads * AMORTIZING_ROWS
    if nbytes <= RESIDENT_BYTES and first_fetch_is_cheap and (tiles >= 4 * threads or panels == 1):
        return TaskShape(min(split_work(tiles, nanoseconds, threads)[1], max_tiles), panels)
    # Each block of rows fetches all the weights, and each thread that shares a block of rows fetches all its rows.
    row_blocks = ceil_div(tiles, max_tiles)
    if tiles * tile_rows >= threads * MIN_BLOCK_ROWS or panels * row_blocks < threads:
        row_blocks = round_up(row_blocks, threads)
    _, share = split_work(panels, nanoseconds / row_blocks, ceil_div(threads, row_blocks))
    return TaskShape(ceil_div(tiles, row_blocks), min(max(CHUNK_BYTES // k_block_bytes, 1), share))
