"""Brings a matmul into a form that the kernel in `tiles` takes, and divides it into tasks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from anydml.backends.cpu.codegen.memory import Access, Step
from anydml.backends.cpu.launch import Argument, Launch, byte_strides, split_work
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.products.microkernel import (
    DEPTH_BLOCK,
    MicroKernel,
    panel_vectors,
    product_nanoseconds,
    tile_rows,
)
from anydml.backends.cpu.products.packed import PackedMatmul
from anydml.backends.cpu.products.packing import PackWeights, pack
from anydml.backends.cpu.products.specialized_launch import launch_fitted
from anydml.backends.cpu.products.vector_matrix import launch_one_row, suits_one_row
from anydml.backends.cpu.products.zero_points import corrected, form_of_bytes
from anydml.backends.cpu.target import Target
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.decompositions import matmuls
from anydml.ir.decompositions.operands import QUADS, OperandFormat, staged
from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.expr import INT32
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul, is_transposed

BLOCK_BYTES = 400 << 10  # of weights, which stay in a core's L2 while the rows pass
LONGEST_ROW = 4 * DEPTH_BLOCK  # longer ones are multiplied a span at a time
SHORTEST_SWAPPED = 32  # rows that become the columns of each of a batch of products
MANY_ROWS = 512  # threads may divide so many among them, and then share weights that a step of their own has packed


def select_parts(parts: Sequence[Loop | Matmul], target: Target, threads: int) -> Iterator[Launch]:
    for part in parts:
        yield from select_loop(part, threads) if isinstance(part, Loop) else select_matmul(part, target, threads)


def select_matmul(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    if matmuls.is_vector_product(matmul) and not _has_packed_row(matmul):
        yield from _select_vector_product(matmul, threads)
    elif parts := _plainer(matmul, target):
        yield from select_parts(parts, target, threads)
    elif _suits_fitted(matmul):
        yield from launch_fitted(matmul, target, threads)
    else:
        yield from _launches(matmul, target, threads)


def _suits_fitted(matmul: Matmul) -> bool:
    is_packed_ahead = not matmul.has_non_constant_weights or not _packs_in_tasks(matmul)
    return matmul.is_specialized and is_packed_ahead and len(matmul.batch) <= 1 and not _is_turned(matmul)


def _has_packed_row(matmul: Matmul) -> bool:
    """Whether one row is best multiplied by packed weights. Those of half precision would be twice as large."""
    is_prepared = not matmul.has_non_constant_weights and math.prod(matmul.batch) == 1 and matmul.target.sizes[-1] > 1
    return is_prepared and matmul.weights.dtype.itemsize != 2


def _select_vector_product(matmul: Matmul, threads: int) -> Iterator[Launch]:
    if matmul.is_integral or not suits_one_row(tidy := matmuls.canonicalized(matmul)):
        yield from select_loop(matmuls.as_loop(matmul), threads)
    elif tidy.epilogue == NO_EPILOGUE and tidy.target.dtype == tidy.accumulator_type and tidy.target.strides[-1] == 1:
        yield launch_one_row(tidy, threads)
    else:
        plain, finishing = matmuls.with_separate_epilogue(tidy)
        yield launch_one_row(plain, threads)
        yield from select_loop(finishing, threads)


def _plainer(matmul: Matmul, target: Target) -> list[Loop | Matmul]:
    """One step towards what the kernel takes, or nothing if it is there."""
    rows, result, dtype = matmul.rows, matmul.target, matmul.accumulator_type
    if matmul.is_integral and rows.dtype != INT32:
        loops, packed = matmuls.in_format(matmul, form := form_of_bytes(target))
        dtypes = rows.dtype, matmul.weights.dtype
        return [*loops, *(corrected(packed, dtypes, matmul.zero_points) if form == QUADS else [packed])]
    if matmul.is_specialized and (tidy := matmuls.canonicalized(matmul)) != matmul:
        return [tidy]
    is_across = matmul.is_specialized and result.strides[-1] > 1 and 1 in result.strides[:-1]
    can_swap = is_across and matmul.k_rank == 1 and result.strides[-2] == 1 and 1 in rows.strides[-2:]
    can_swap &= not (matmul.is_integral and target.multiplies_bytes)  # only the rows' bytes are unsigned
    can_swap = can_swap and (
        matmul.has_non_constant_weights or rows.strides[-2] == 1
    )  # or the rows would be turned to pack
    if can_swap and result.sizes[-2] >= min(matmul.row_count, SHORTEST_SWAPPED):
        return [matmuls.transposed(matmul)]
    if is_across or (_span(matmul) < matmul.weights.sizes[-1] and result.dtype != dtype):
        return [*matmuls.with_separate_epilogue(matmul)]
    is_readable = matmul.k_rank > 1 or Access.along(rows, -1).step == Step.CONTIGUOUS
    if not _is_turned(matmul) and (rows.dtype != dtype or not is_readable):
        rank = len(rows.sizes)
        loop, copy = staged(rows, OperandFormat(dtype), channel_axis=rank - 1, order=range(rank))
        return [loop, replace(matmul, rows=copy)]
    return []


def _is_turned(matmul: Matmul) -> bool:
    return len(matmul.rows.sizes) == 2 and is_transposed(matmul.rows)


def _packs_in_tasks(matmul: Matmul) -> bool:
    return bool(matmul.batch) or (matmul.has_non_constant_weights and matmul.row_count < MANY_ROWS)


def _span(matmul: Matmul) -> int:
    """It decides the order of the sums, so it may not depend on the threads."""
    depth = matmul.weights.sizes[-1]
    return min(depth, DEPTH_BLOCK) if _is_turned(matmul) or depth > LONGEST_ROW else depth


def _offsets(matmul: Matmul) -> Array:
    """Of each element in a row, in bytes."""
    axes = range(-matmul.k_rank, 0)
    steps = (
        np.arange(matmul.rows.sizes[a]) * stride
        for a, stride in zip(axes, byte_strides(matmul.rows, axes), strict=True)
    )
    return np.asarray(sum(np.ix_(*steps)), np.int64)


def _launches(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    rows, weights, result, dtype = matmul.rows, matmul.weights, matmul.target, matmul.accumulator_type
    (columns, depth), span, lanes, is_turned = (
        weights.sizes[-2:],
        _span(matmul),
        target.lanes(dtype),
        _is_turned(matmul),
    )
    vectors, views = panel_vectors(target, columns, lanes), [rows, result, *matmul.epilogue.loads]
    kernel = PackedMatmul(
        MicroKernel(dtype, vectors, matmul.k_rank > 1),
        Access.along(result, -1),
        Access(rows.dtype) if is_turned else None,
        PackWeights.suiting(weights) if _packs_in_tasks(matmul) else None,
        matmul.epilogue.value,
        tuple(Access.along(view, -1) for view in matmul.epilogue.loads),
    )
    width, batch, row_count = vectors * lanes, math.prod(matmul.batch), matmul.row_count
    panels, panel_bytes = ceil_div(columns, width), span * width * dtype.itemsize
    arguments: dict[str, Argument | Sequence[Argument]]
    if kernel.packing:
        bias, reads = np.zeros(panels * width, dtype), [weights]
        arguments = {
            "weights": weights,
            "bias": bias,
            "weight_strides": byte_strides(weights, range(len(weights.sizes))),
        }
    else:
        packed = pack(weights, matmul.bias, vectors, target, threads)
        yield from packed.launches
        arguments, reads = {"weights": packed.weights, "bias": packed.bias}, list(packed.views)

    nanoseconds = product_nanoseconds(row_count, panels * width * depth, lanes)
    own_threads, blocks = ceil_div(threads, batch), ceil_div(panels * panel_bytes, BLOCK_BYTES)
    # Threads divide the weights before the rows, so that each has fewer to cache, unless each would turn them again.
    divides_rows = is_turned or (matmul.is_specialized and row_count >= 2 * columns and not kernel.packing)
    block_panels = ceil_div(panels, blocks if divides_rows else round_up(blocks, own_threads))
    blocks = ceil_div(panels, block_panels)
    share = split_work(row_count, nanoseconds / blocks, ceil_div(own_threads, blocks))[1]
    if kernel.packing:  # each task packs its block anew
        share = ceil_div(row_count, ceil_div(own_threads, blocks))
    elif span < depth:  # each task fetches its weights from afar
        share = ceil_div(row_count, threads // math.gcd(threads, blocks))
    share = round_up(share, lanes if is_turned else tile_rows(target, vectors))
    tasks_per_block, outer = ceil_div(row_count, share), range(len(result.sizes) - 1)
    arguments |= {
        "code": kernel.code,
        "views": views,
        "sizes": result.sizes[:-1],
        "strides": [stride for view in views for stride in byte_strides(view, outer)],
        "depth_stride": byte_strides(rows, [-1]),
        "offsets": [_offsets(matmul)] if kernel.code.is_indexed else [],
        "lane_strides": [stride for view in views[1:] for stride in byte_strides(view, [-1])],
        "extents": [row_count, columns, depth, span, block_panels * width, blocks, tasks_per_block],
        "share": share,
    }
    yield Launch(
        kernel,
        arguments,
        (rows, *reads, *matmul.epilogue.loads),
        (result,),
        batch * blocks * tasks_per_block,
        batch * nanoseconds,
        threads=threads,
        worker_bytes=kernel.tile_bytes(target) + bool(kernel.packing) * block_panels * panel_bytes,
        flops=2 * result.count * depth,
        summary=matmul,
    )
