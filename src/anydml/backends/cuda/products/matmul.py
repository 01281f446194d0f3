"""Chooses how a matmul is multiplied, and in which tiles. The code is in `kernel` and `presplit_kernel`.

Unless the matmul is shape-specialised, no kernel depends on its outermost size, which is a sequence's length. With
transposed rows that length is K instead, and the product uses `split_k`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.launch import Launch, Products
from anydml.backends.cuda.loops import select_loop
from anydml.backends.cuda.products.hi_lo_split import LONGEST_HALF_SUM, HiLoSplit, split_rows
from anydml.backends.cuda.products.kernel import MatmulTile
from anydml.backends.cuda.products.presplit_kernel import PresplitTile
from anydml.backends.cuda.products.split_k import chunk_length, launch_split_k_reduction
from anydml.backends.cuda.products.tilings import (
    FEW_ROWS_TILE,
    FLOAT64_TILE,
    HALF_TILE,
    LONG_HALF_TILE,
    SMALL_TILE,
    SPLIT_TILE,
    MatmulTiling,
    specialized_tiling,
    splits_ahead,
    streams_one_row,
)
from anydml.backends.cuda.target import VECTOR_BYTES, Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.decompositions import matmuls
from anydml.ir.decompositions.operands import OperandFormat
from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.expr import FLOAT32, FLOAT64
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul, is_transposed
from anydml.ir.view import View, temporary
from anydml.symbolic import larger, smaller

LARGE_PRODUCT = 1 << 23  # multiplications for each index of the outermost axis
FEW_WEIGHTS = 1 << 18  # so few that a long sequence can afford to read them again for each tile of few rows
LARGE_TARGET = 1 << 18  # elements, for a split-K product
# Up to this K a large presplit tile is mostly its epilogue, which small tiles overlap with one another's loads.
SHORT_ROW = 128

MIN_SPLIT_K_SIZE = 1024  # from this K on, a shape-specialised product with few tiles uses split-K
HALVES = OperandFormat(np.dtype(np.float16), VECTOR_BYTES // 2)  # Float16 holds the difference of two bytes exactly


def select_decomposition(parts: Sequence[Loop | Matmul], target: Target) -> Iterator[Launch]:
    for part in parts:
        yield from select_loop(part, target) if isinstance(part, Loop) else select_matmul(part, target, {})


def select_matmul(matmul: Matmul, target: Target, splits: dict[View, HiLoSplit]) -> Iterator[Launch]:
    """`splits` supplies the operands that already have a hi/lo split, and collects the new ones."""
    if not matmul.is_specialized:
        yield from _for_any_length(matmul, target, splits)
    elif matmuls.is_vector_product(matmul) and not streams_one_row(matmul):
        yield from select_loop(matmuls.as_loop(matmul), target)
    elif any(matmul.zero_points) or np.uint8 in (matmul.rows.dtype, matmul.weights.dtype):
        loops, centred = matmuls.in_format(matmul, HALVES)
        yield from select_decomposition([*loops, centred], target)
    else:
        yield from _specialized(matmuls.canonicalized(matmul), target, splits)


def _for_any_length(matmul: Matmul, target: Target, splits: dict[View, HiLoSplit]) -> Iterator[Launch]:
    matmul = replace(matmul, rows=_as_if_longer(matmul.rows))
    rows, weights, result, dtype = matmul.rows, matmul.weights, matmul.target, matmul.rows.dtype
    in_chunks = len(rows.sizes) == 2 and is_transposed(rows) and not matmul.bias and matmul.epilogue == NO_EPILOGUE
    is_large = result.count >= LARGE_TARGET if in_chunks else rows[0].count * weights.sizes[0] >= LARGE_PRODUCT
    if dtype != FLOAT32:
        large = LONG_HALF_TILE if not in_chunks and _adds_outside(matmul, in_chunks) else HALF_TILE
    elif in_chunks or rows.sizes[-1] > SHORT_ROW:
        large = SPLIT_TILE
    else:
        large = SMALL_TILE
    may_be_one_row = rows.sizes[1:-1] == (1,) and weights.count <= FEW_WEIGHTS  # as when a stream goes step by step
    small = FEW_ROWS_TILE if may_be_one_row else SMALL_TILE
    preferred = large if is_large else small
    tiling = (FLOAT64_TILE if dtype == FLOAT64 else preferred).within(target, matmul)
    room = target.multiprocessors * min(int(target.shared_bytes // tiling.shared_bytes(matmul)), 4)
    chunk = chunk_length(rows.sizes[-1], tiling.count(matmul), room) if in_chunks else None
    chunks = ceil_div(rows.sizes[-1], chunk or rows.sizes[-1])
    partials = temporary("partial products", matmul.accumulator_type, (chunks, *result.sizes)) if chunks > 1 else None
    yield from _launches(matmul, tiling, chunk, partials, target, splits if dtype == FLOAT32 else None)
    if partials:
        yield launch_split_k_reduction(partials, result, target)


def _specialized(matmul: Matmul, target: Target, splits: dict[View, HiLoSplit]) -> Iterator[Launch]:
    tiling = specialized_tiling(matmul, target)
    length = matmul.weights.sizes[-1]
    own_splits = splits if splits_ahead(matmul) else None
    chunks = smaller(target.multiprocessors // tiling.count(matmul), 4 * length // MIN_SPLIT_K_SIZE)
    chunk = round_up(ceil_div(length, larger(chunks, 1)), tiling.k_block)
    if length < MIN_SPLIT_K_SIZE or chunk >= length:
        yield from _launches(matmul, tiling, chunk=None, partials=None, target=target, splits=own_splits)
        return
    partials, adding = matmuls.split_k(matmul, ceil_div(length, chunk))
    yield from _launches(matmul, tiling, chunk, partials, target, own_splits)
    yield from select_loop(adding, target)


def _launches(
    matmul: Matmul,
    tiling: MatmulTiling,
    chunk: int | None,
    partials: View | None,
    target: Target,
    splits: dict[View, HiLoSplit] | None,
) -> Iterator[Launch]:
    """With `splits`, the operands get their hi/lo split beforehand. With `partials`, each chunk's sums go there."""
    rows = matmul.rows
    weights = matmul.weights
    parts = []
    if splits is not None:
        for view in rows, weights:
            splits[view], launches = _earlier_split(view, splits) or split_rows(view, target)
            parts.append(splits[view])
            yield from launches
    views = [*matmul.reads, partials or matmul.target, *(split.hi_lo for split in parts)]
    k = Builder("matmul", target, (partials.sizes[0] if partials else 1) * tiling.count(matmul), tiling.warps, views)
    own = replace(matmul, target=partials[0], epilogue=NO_EPILOGUE) if partials else matmul
    tile = (PresplitTile if parts else MatmulTile)(k, own, tiling, chunk)
    if isinstance(tile, PresplitTile):
        tile.emit_split(*parts)
    elif tiling.height == 1:
        tile.emit_one_row()
    elif rows.dtype == FLOAT32:
        tile.emit_tf32()
    elif matmul.is_integral and rows.dtype.itemsize > 1:
        tile.emit_integral()
    else:
        tile.emit_direct(_adds_outside(matmul, in_chunks=chunk is not None))
    products = Products(2 * matmul.target.count * weights.sizes[-1], rows.dtype)
    yield k.launch(matmul, stages=tiling.stages, registers=tiling.registers, products=products)


def _adds_outside(matmul: Matmul, in_chunks: bool) -> bool:
    """Whether the sums of half-precision operands are too long for the tensor cores to accumulate."""
    # A shape-specialised product's target has the type of its fused epilogue, which must not change the sums.
    is_wide = (matmul.rows if matmul.is_specialized else matmul.target).dtype.itemsize > 2
    is_long = in_chunks or matmul.weights.sizes[-1] > LONGEST_HALF_SUM
    return is_long and is_wide and not matmul.is_integral


def _earlier_split(view: View, splits: dict[View, HiLoSplit]) -> tuple[HiLoSplit, list[Launch]] | None:
    """An existing split of `view`, or of a view that starts with its rows."""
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
