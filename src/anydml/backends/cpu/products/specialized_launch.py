"""Cuts a product into the spans and tasks of the fitted kernel."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.launch import Argument, Launch, byte_strides, split_work
from anydml.backends.cpu.products.epilogue import Finish
from anydml.backends.cpu.products.microkernel import DEPTH_BLOCK, product_nanoseconds
from anydml.backends.cpu.products.packing import pack_batch
from anydml.backends.cpu.products.register_tile import Tile
from anydml.backends.cpu.products.specialized import SpecializedMatmul
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.matmul import Matmul

# All chosen by ResNet-50 and MobileNetV2, on Zen 5 and Sapphire Rapids.
RESIDENT_BYTES = 300 << 10  # of weights that stay in a core's L2 while all the rows pass
# The first tile waits for all of those, which is cheap only for so few bytes, or beside so many rows to a thread.
SMALL_BYTES, PATIENT_ROWS = 16 << 10, 300
CHUNK_BYTES = 64 << 10  # of larger weights, that are multiplied while as many are fetched
BRIEF_NANOSECONDS = 4000  # sharing less work would save less than passing its rows between the cores costs
MOST_BAND_ROWS = 256
FEWEST_BAND_ROWS = 96  # that hide the fetching of large weights behind their multiply-adds


class Division(NamedTuple):
    """A task for each band of rows and each block of panels."""

    band_tiles: int
    block_panels: int


def launch_fitted(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    if not matmul.batch:
        matmul = matmul.with_outer_axes(lambda view: view[(None,)])
    weights = matmul.weights.with_rank(3)
    (batch, columns, depth), rows, size = (
        weights.sizes,
        math.prod(matmul.target.sizes[1:-1]),
        matmul.accumulator_type.itemsize,
    )
    runs, spans = _runs_and_spans(matmul)
    tile = Tile.fitting(target, matmul.accumulator_type, rows, columns)
    width, line_bytes = tile.width(target), tile.line_bytes(target)
    tiles, panels = ceil_div(rows, tile.rows), ceil_div(columns, width)
    nanoseconds = product_nanoseconds(rows, panels * width * depth, target.lanes(matmul.accumulator_type))
    if batch * nanoseconds < BRIEF_NANOSECONDS and weights.nbytes <= 2 * SMALL_BYTES:
        threads = 1
    sizes = tile.rows, tiles, panels, depth * line_bytes, int(spans[1, 1]) * line_bytes
    band_tiles, block_panels = _divide(*sizes, nanoseconds, ceil_div(threads, batch))
    bands, blocks, share = ceil_div(tiles, band_tiles), ceil_div(panels, block_panels), band_tiles * tile.rows
    lengths, has_spans = ((runs[:, 1] - runs[:, 0]) // size).tolist(), len(spans) > 2
    tile = tile.streaming(target, math.gcd(*lengths), band_tiles if blocks > 1 or has_spans else 0)

    packing = pack_batch(weights, tile.vectors, target, threads)
    (packed,), views = packing.outputs, [matmul.rows, matmul.target, *matmul.epilogue.loads]
    outer = range(len(matmul.target.sizes) - 1)
    finish = Finish.of(matmul.target[0], matmul.epilogue.with_axes(lambda view: view[0]))
    kernel = SpecializedMatmul(
        tile, finish, len(outer) == 2, columns % width > 0, has_spans, max(lengths) == tile.unroll
    )
    before_partials = tile.rows * line_bytes + round_up(8 * len(views) * share, CACHE_LINE)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "weights": packed,
        "batch_bytes": byte_strides(packed, [0]),
        "views": views,
        "sizes": list(matmul.target.sizes[1:-1]),
        "strides": [stride for view in views for stride in byte_strides(view, outer)],
        "lane_strides": [stride for view in views[1:] for stride in byte_strides(view, [-1])],
        "runs": runs,
        "spans": spans,
        "extents": [rows, columns, depth, len(spans) - 1, ceil_div(line_bytes, band_tiles)],
        "division": [block_panels * width, blocks, bands],
        "share": share,
        "partials_offset": before_partials,
    }
    yield packing
    yield Launch(
        kernel,
        arguments,
        (matmul.rows, packed, *matmul.epilogue.loads),
        (matmul.target,),
        batch * bands * blocks,
        batch * nanoseconds,
        threads=threads,
        worker_bytes=before_partials + has_spans * share * block_panels * line_bytes,
        flops=2 * matmul.target.count * depth,
        summary=matmul,
    )


def _runs_and_spans(matmul: Matmul) -> tuple[Array, Array]:
    """The first and the end byte of each run in a row. For each span and for the end, the runs and the depth before."""
    rows, size = matmul.rows, matmul.accumulator_type.itemsize
    axes = list(range(-matmul.k_rank, 0))
    length = rows.sizes[axes.pop()] if rows.strides[-1] == 1 else 1
    steps = [np.arange(rows.sizes[axis]) * rows.strides[axis] for axis in axes]
    lines = np.asarray(sum(np.ix_(*steps)), np.int64).reshape(-1, 1)
    firsts = np.arange(0, length, DEPTH_BLOCK)
    runs = np.stack([lines + firsts, lines + np.minimum(firsts + DEPTH_BLOCK, length)], -1).reshape(-1, 2)
    before = np.append(np.arange(0, len(runs), max(DEPTH_BLOCK // length, 1)), len(runs))
    return runs * size, np.stack([before, np.append(0, np.cumsum(runs[:, 1] - runs[:, 0]))[before]], -1)


def _divide(
    tile_rows: int, tiles: int, panels: int, panel_bytes: int, span_bytes: int, nanoseconds: float, threads: int
) -> Division:
    most_tiles = MOST_BAND_ROWS // tile_rows
    nbytes = panels * panel_bytes
    is_worth_waiting = nbytes <= SMALL_BYTES or tiles * tile_rows >= threads * PATIENT_ROWS
    if nbytes <= RESIDENT_BYTES and is_worth_waiting and (tiles >= 4 * threads or panels == 1):
        return Division(min(split_work(tiles, nanoseconds, threads)[1], most_tiles), panels)
    # Each band fetches all the weights, and each thread that shares a band fetches all its rows.
    bands = ceil_div(tiles, most_tiles)
    if tiles * tile_rows >= threads * FEWEST_BAND_ROWS or panels * bands < threads:
        bands = round_up(bands, threads)
    _, share = split_work(panels, nanoseconds / bands, ceil_div(threads, bands))
    return Division(ceil_div(tiles, bands), min(max(CHUNK_BYTES // span_bytes, 1), share))
