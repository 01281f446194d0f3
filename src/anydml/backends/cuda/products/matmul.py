"""Chooses how a matmul is multiplied, and in which tiles. The kernel is in `tiles`.

Unless it is fitted, nothing depends on the outermost size, which is a sequence's length. Transposed rows have that
length as their depth instead, and are multiplied in `chunks`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops import select_loop
from anydml.backends.cuda.products.chunks import chunk_length, launch_adding
from anydml.backends.cuda.products.splitting import LONGEST_HALF_SUM, Split, split_rows
from anydml.backends.cuda.products.tiles import PLAIN_DEPTH, Tile, Tiling
from anydml.backends.cuda.target import VECTOR_BYTES, Target
from anydml.backends.rewrites import matmuls
from anydml.backends.rewrites.operands import Form
from anydml.core.layout import ceil_div, round_up
from anydml.ir.epilogue import PLAIN
from anydml.ir.expr import FLOAT32, FLOAT64
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul, is_transposed
from anydml.ir.printer import describe
from anydml.ir.view import View, temporary

# Chosen on an H100, by the GRU cases of the benchmark.
SMALL_TILE = Tiling(64, 64, 32, 4, 3, 128)
HALF_TILE = Tiling(128, 128, 64, 4, 3)
SPLIT_TILE = Tiling(128, 128, 64, 8, 3)
FLOAT64_TILE = SMALL_TILE._replace(depth=PLAIN_DEPTH)
LARGE_PRODUCT = 1 << 23  # multiplications for each index of the outermost axis
LARGE_TARGET = 1 << 18  # elements, for a product in chunks

# For fitted products, from the largest down. Chosen on an H100, by the GEMM and convolution workloads.
HALF_TILES = (
    Tiling(128, 256, 64, 8, 3),
    Tiling(128, 128, 64, 4, 3),
    Tiling(128, 64, 64, 4, 4),
    Tiling(64, 64, 128, 4, 4),
    Tiling(64, 32, 128, 4, 4),
)
SPLIT_TILES = (SPLIT_TILE, Tiling(128, 64, 64, 8, 3), Tiling(64, 64, 64, 4, 3), Tiling(64, 32, 64, 4, 4))
SPLITTING_TILES = (
    Tiling(128, 128, 32, 8, 3),
    Tiling(128, 64, 32, 4, 3),
    Tiling(64, 64, 32, 4, 4),
    Tiling(64, 32, 64, 4, 4),
)
SPLITS_AHEAD = 256  # rows and columns, from which on a pass that splits float32 operands pays
CHUNKED_DEPTH = 1024

HALVES = Form(np.dtype(np.float16), VECTOR_BYTES // 2)  # which hold the difference of two bytes exactly


def select_parts(parts: Sequence[Loop | Matmul], target: Target) -> Iterator[Launch]:
    for part in parts:
        yield from select_loop(part, target) if isinstance(part, Loop) else select_matmul(part, target, {})


def select_matmul(matmul: Matmul, target: Target, splits: dict[View, Split]) -> Iterator[Launch]:
    """`splits` supplies the operands that are already split, and collects the new ones."""
    if not matmul.is_fitted:
        yield from _for_any_length(matmul, target, splits)
    elif matmuls.is_vector_product(matmul):
        yield from select_loop(matmuls.as_loop(matmul), target)
    elif any(matmul.zero_points) or np.uint8 in (matmul.rows.dtype, matmul.weights.dtype):
        loops, centred = matmuls.in_form(matmul, HALVES)
        yield from select_parts([*loops, centred], target)
    else:
        yield from _fitted(matmuls.tidied(matmul), target, splits)


def _for_any_length(matmul: Matmul, target: Target, splits: dict[View, Split]) -> Iterator[Launch]:
    matmul = replace(matmul, rows=_as_if_longer(matmul.rows))
    rows, weights, result, dtype = matmul.rows, matmul.weights, matmul.target, matmul.rows.dtype
    in_chunks = len(rows.sizes) == 2 and is_transposed(rows) and not matmul.bias and matmul.epilogue == PLAIN
    is_large = result.count >= LARGE_TARGET if in_chunks else rows[0].count * weights.sizes[0] >= LARGE_PRODUCT
    large = SPLIT_TILE if dtype == FLOAT32 else HALF_TILE
    tiling = _within_shared_memory(
        FLOAT64_TILE if dtype == FLOAT64 else large if is_large else SMALL_TILE, matmul, target
    )
    room = target.multiprocessors * min(int(target.shared_bytes // tiling.shared_bytes(matmul)), 4)
    chunk = chunk_length(rows.sizes[-1], tiling.count(matmul), room) if in_chunks else None
    chunks = ceil_div(rows.sizes[-1], chunk or rows.sizes[-1])
    partials = temporary("partial products", matmul.sum_type, (chunks, *result.sizes)) if chunks > 1 else None
    yield from _launches(matmul, tiling, chunk, partials, target, splits if dtype == FLOAT32 else None)
    if partials:
        yield launch_adding(partials, result, target)


def _fitted(matmul: Matmul, target: Target, splits: dict[View, Split]) -> Iterator[Launch]:
    (columns, length), dtype = matmul.weights.sizes[-2:], matmul.rows.dtype
    splits_ahead = dtype == FLOAT32 and matmul.depth_rank == 1 and min(matmul.row_count, columns) >= SPLITS_AHEAD
    choices = SPLIT_TILES if splits_ahead else SPLITTING_TILES if dtype == FLOAT32 else HALF_TILES
    if matmul.is_integral and dtype.itemsize > 1:
        choices = choices[2:]  # it holds its sums twice
    tiling = _fitting([FLOAT64_TILE] if dtype == FLOAT64 else choices, matmul, target)
    chunks = min(target.multiprocessors // tiling.count(matmul), 4 * length // CHUNKED_DEPTH)
    if length < CHUNKED_DEPTH or chunks < 2:
        yield from _launches(matmul, tiling, None, None, target, splits if splits_ahead else None)
        return
    chunk = round_up(ceil_div(length, chunks), tiling.depth)
    partials, adding = matmuls.with_partial_sums(matmul, ceil_div(length, chunk))
    yield from _launches(matmul, tiling, chunk, partials, target, splits if splits_ahead else None)
    yield from select_loop(adding, target)


def _fitting(choices: Sequence[Tiling], matmul: Matmul, target: Target) -> Tiling:
    """The first that keeps most of the card busy, cut down to the product's sizes."""
    least_depth = 32 if matmul.rows.dtype.itemsize == 1 else 16
    for choice in choices:
        tiling = choice._replace(
            height=min(choice.height, max(power_of_two(matmul.row_count), 16)),
            width=min(choice.width, max(power_of_two(matmul.target.sizes[-1]), 16)),
            depth=min(choice.depth, max(power_of_two(matmul.weights.sizes[-1]), least_depth)),
        )
        if (tiling[:2] == choice[:2] or choice.warps <= 4) and 10 * tiling.count(matmul) >= 7 * target.multiprocessors:
            break
    return _within_shared_memory(tiling, matmul, target)


def _within_shared_memory(tiling: Tiling, matmul: Matmul, target: Target) -> Tiling:
    while tiling.shared_bytes(matmul) > target.shared_bytes:
        tiling = tiling._replace(depth=tiling.depth // 2)
    return tiling


def _launches(
    matmul: Matmul,
    tiling: Tiling,
    chunk: int | None,
    partials: View | None,
    target: Target,
    splits: dict[View, Split] | None,
) -> Iterator[Launch]:
    """With `splits`, the operands are split ahead. With `partials`, the sums of each chunk go there."""
    rows, weights, parts = matmul.rows, matmul.weights, []
    if splits is not None:
        for view in rows, weights:
            splits[view], launches = _earlier_split(view, splits) or split_rows(view, target)
            parts.append(splits[view])
            yield from launches
    views = [*matmul.reads, partials or matmul.target, *(split.parts for split in parts)]
    k = Builder("matmul", target, (partials.sizes[0] if partials else 1) * tiling.count(matmul), tiling.warps, views)
    tile = Tile(k, replace(matmul, target=partials[0], epilogue=PLAIN) if partials else matmul, tiling, chunk)
    if parts:
        tile.emit_split(*parts)
    elif rows.dtype == FLOAT32:
        tile.emit_splitting()
    elif matmul.is_integral and rows.dtype.itemsize > 1:
        tile.emit_integral()
    else:
        is_long = chunk is not None or weights.sizes[-1] > LONGEST_HALF_SUM
        tile.emit_direct(in_blocks=is_long and matmul.target.dtype.itemsize > 2 and not matmul.is_integral)
    yield k.launch(describe(matmul), stages=tiling.stages, registers=tiling.registers)


def _earlier_split(view: View, splits: dict[View, Split]) -> tuple[Split, list[Launch]] | None:
    """Of the same view, or of one that starts with its rows."""
    for other, split in splits.items():
        if other[: view.sizes[0]] == view:
            return split[: math.prod(view.sizes[:-1])], []
    return None


def _as_if_longer(view: View) -> View:
    """Gives axes of size 1 the strides of a packed tensor, so that a single step needs no kernels of its own."""
    strides = list(view.strides)
    for axis in reversed(range(len(strides) - 1)):
        if view.sizes[axis] == 1:
            strides[axis] = strides[axis + 1] * view.sizes[axis + 1]
    return replace(view, strides=tuple(strides))
