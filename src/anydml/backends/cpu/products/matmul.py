"""Chooses a matmul's kernel, rewrites the matmul into a form that the kernel takes, and divides it into tasks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from anydml.backends.cpu.argument_tables import grid_offsets, zeros
from anydml.backends.cpu.codegen.memory import Access, LaneStep
from anydml.backends.cpu.launch import Argument, Launch, byte_strides, split_work
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.products.microkernel import (
    K_BLOCK,
    MicroKernel,
    panel_vectors,
    product_nanoseconds,
    tile_rows,
)
from anydml.backends.cpu.products.packed import PackedMatmul
from anydml.backends.cpu.products.packing import PackWeights, pack
from anydml.backends.cpu.products.specialized_launch import launch_specialized
from anydml.backends.cpu.products.unpacked_matmul import launch_unpacked, suits_unpacked
from anydml.backends.cpu.products.vector_matrix import launch_vector_matrix, suits_vector_matrix
from anydml.backends.cpu.products.zero_points import format_of_bytes, with_zero_point_correction
from anydml.backends.cpu.target import Target
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.decompositions import matmuls
from anydml.ir.decompositions.operands import QUADS, OperandFormat, staged
from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.expr import INT32
from anydml.ir.loop import Loop
from anydml.ir.matmul import Matmul, is_transposed
from anydml.symbolic import gcd, smaller

BLOCK_BYTES = 400 << 10  # of weights, which stay in a core's L2 while the rows pass
LONGEST_ROW = 4 * K_BLOCK  # longer rows are multiplied a K-block at a time
K_BLOCKED_ROWS = 192  # the most in such a task, so that their partial sums stay in L2 between K-blocks
MIN_SWAPPED_ROWS = 32  # in a batch, the operands are swapped only if this many rows become columns
# With this many rows, threads divide the rows among them, and share weights that a separate step has packed.
MANY_ROWS = 512


def select_parts(parts: Sequence[Loop | Matmul], target: Target, threads: int) -> Iterator[Launch]:
    for part in parts:
        if isinstance(part, Loop):
            yield from select_loop(part, target, threads)
        else:
            yield from select_matmul(part, target, threads)


def select_matmul(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    if matmuls.is_vector_product(matmul) and not _has_packed_row(matmul):
        yield from _select_vector_product(matmul, target, threads)
    elif _is_outer_product(matmul):
        yield from select_loop(matmuls.as_loop(matmul), target, threads)
    elif parts := _legalized(matmul, target):
        yield from select_parts(parts, target, threads)
    elif _suits_specialized(matmul):
        yield from launch_specialized(matmul, target, threads)
    elif suits_unpacked(matmul) and not _transposes_rows(matmul):
        yield launch_unpacked(matmul, target, threads)
    else:
        yield from _launches(matmul, target, threads)


def _is_outer_product(matmul: Matmul) -> bool:
    """As for the gradient of weights that met one row. A loop writes it in memory order, and packs nothing."""
    is_plain = not (matmul.is_specialized or matmul.is_integral or matmul.bias) and matmul.k_rank == 1
    return is_plain and matmul.has_non_constant_weights and matmul.weights.sizes[-1] == 1


def _suits_specialized(matmul: Matmul) -> bool:
    is_packed_ahead = not matmul.has_non_constant_weights or not _packs_in_tasks(matmul)
    return matmul.is_specialized and is_packed_ahead and len(matmul.batch) <= 1 and not _transposes_rows(matmul)


def _has_packed_row(matmul: Matmul) -> bool:
    """Whether one row is best multiplied by packed weights. Packing would double the size of half-precision ones."""
    is_prepared = not matmul.has_non_constant_weights and math.prod(matmul.batch) == 1 and matmul.target.sizes[-1] > 1
    return is_prepared and matmul.weights.dtype.itemsize != 2


def _select_vector_product(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    if matmul.is_integral or not suits_vector_matrix(canonical := matmuls.canonicalized(matmul)):
        yield from select_loop(matmuls.as_loop(matmul), target, threads)
    elif (
        canonical.epilogue == NO_EPILOGUE
        and canonical.target.dtype == canonical.accumulator_type
        and canonical.target.strides[-1] == 1
    ):
        yield launch_vector_matrix(canonical, threads)
    else:
        plain, epilogue_loop = matmuls.with_separate_epilogue(canonical)
        yield launch_vector_matrix(plain, threads)
        yield from select_loop(epilogue_loop, target, threads)


def _legalized(matmul: Matmul, target: Target) -> list[Loop | Matmul]:
    """One rewrite towards a form that a kernel takes, or an empty list if the matmul has such a form."""
    rows = matmul.rows
    result = matmul.target
    dtype = matmul.accumulator_type
    if matmul.is_integral and rows.dtype != INT32:
        loops, packed = matmuls.in_format(matmul, operand_format := format_of_bytes(target))
        dtypes = rows.dtype, matmul.weights.dtype
        return [
            *loops,
            *(with_zero_point_correction(packed, dtypes, matmul.zero_points) if operand_format == QUADS else [packed]),
        ]
    if matmul.is_specialized and (canonical := matmuls.canonicalized(matmul)) != matmul:
        return [canonical]
    is_across = matmul.is_specialized and result.strides[-1] > 1 and 1 in result.strides[:-1]
    can_swap = is_across and matmul.k_rank == 1 and result.strides[-2] == 1 and 1 in rows.strides[-2:]
    can_swap &= not (matmul.is_integral and target.multiplies_bytes)  # only the rows' bytes are unsigned
    can_swap = can_swap and (
        matmul.has_non_constant_weights or rows.strides[-2] == 1
    )  # Otherwise packing the rows would have to transpose them.
    if can_swap and result.sizes[-2] >= smaller(matmul.row_count, MIN_SWAPPED_ROWS):
        return [matmuls.transposed(matmul)]
    if is_across or (_k_block_size(matmul) < matmul.weights.sizes[-1] and result.dtype != dtype):
        return [*matmuls.with_separate_epilogue(matmul)]
    is_readable = matmul.k_rank > 1 or Access.along(rows, -1).step == LaneStep.CONTIGUOUS
    if not _transposes_rows(matmul) and (rows.dtype != dtype or not is_readable):
        rank = len(rows.sizes)
        loop, copy = staged(rows, OperandFormat(dtype), channel_axis=rank - 1, order=range(rank))
        return [loop, replace(matmul, rows=copy)]
    return []


def _transposes_rows(matmul: Matmul) -> bool:
    return len(matmul.rows.sizes) == 2 and is_transposed(matmul.rows)


def _packs_in_tasks(matmul: Matmul) -> bool:
    packs_at_dispatch = matmul.is_specialized and matmul.has_non_constant_weights
    return bool(matmul.batch) or (packs_at_dispatch and matmul.row_count < MANY_ROWS)


def _k_block_size(matmul: Matmul) -> int:
    """The K-block decides the order of the sums, so it may not depend on the thread count."""
    k_size = matmul.weights.sizes[-1]
    return smaller(k_size, K_BLOCK) if _transposes_rows(matmul) or k_size > LONGEST_ROW else k_size


def _offsets(matmul: Matmul) -> Array:
    """The offset of each element in a row, in bytes."""
    return grid_offsets(matmul.rows.sizes[-matmul.k_rank :], byte_strides(matmul.rows, range(-matmul.k_rank, 0)))


def _launches(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    rows = matmul.rows
    weights = matmul.weights
    result = matmul.target
    dtype = matmul.accumulator_type
    columns, k_size = weights.sizes[-2:]
    k_block_size = _k_block_size(matmul)
    lanes = target.lanes(dtype)
    transposes_rows = _transposes_rows(matmul)
    vectors = panel_vectors(target, columns, lanes)
    prefetches_rows = matmul.k_rank == 1 and not transposes_rows and k_block_size == k_size
    views = [rows, result, *matmul.epilogue.loads]
    kernel = PackedMatmul(
        code=MicroKernel(dtype, vectors, is_indexed=matmul.k_rank > 1, prefetches=prefetches_rows),
        target=Access.along(result, -1),
        transposed=Access(rows.dtype) if transposes_rows else None,
        packing=PackWeights.suiting(weights) if _packs_in_tasks(matmul) else None,
        epilogue=matmul.epilogue.value,
        loads=tuple(Access.along(view, -1) for view in matmul.epilogue.loads),
    )
    width = vectors * lanes
    batch = math.prod(matmul.batch)
    row_count = matmul.row_count
    panels = ceil_div(columns, width)
    panel_bytes = k_block_size * width * dtype.itemsize
    arguments: dict[str, Argument | Sequence[Argument]]
    if kernel.packing:
        bias = zeros(panels * width, dtype)
        reads = [weights]
        arguments = {
            "weights": weights,
            "bias": bias,
            "weight_strides": byte_strides(weights, range(len(weights.sizes))),
        }
    else:
        packed = pack(weights, matmul.bias, vectors, target, threads)
        yield from packed.launches
        arguments = {"weights": packed.weights, "bias": packed.bias}
        reads = list(packed.views)

    nanoseconds = product_nanoseconds(row_count, panels * width * k_size, lanes)
    own_threads = ceil_div(threads, batch)
    blocks = ceil_div(panels * panel_bytes, BLOCK_BYTES)
    # Threads divide the weights first, so that each caches fewer, unless each would then transpose the rows again.
    divides_rows = transposes_rows or (matmul.is_specialized and row_count >= 2 * columns and not kernel.packing)
    block_panels = ceil_div(panels, blocks if divides_rows else round_up(blocks, own_threads))
    blocks = ceil_div(panels, block_panels)
    share = split_work(row_count, nanoseconds / blocks, ceil_div(own_threads, blocks))[1]
    if kernel.packing:  # each task packs its block anew
        share = ceil_div(row_count, ceil_div(own_threads, blocks))
    elif k_block_size < k_size:  # each task fetches its weights from beyond L2
        waves = ceil_div(row_count * gcd(threads, blocks), threads * K_BLOCKED_ROWS)
        share = ceil_div(row_count, waves * threads // gcd(threads, blocks))
    share = round_up(share, lanes if transposes_rows else tile_rows(target, vectors))
    tasks_per_block = ceil_div(row_count, share)
    outer = range(len(result.sizes) - 1)
    arguments |= {
        "code": kernel.code,
        "views": views,
        "sizes": result.sizes[:-1],
        "strides": [stride for view in views for stride in byte_strides(view, outer)],
        "k_stride": byte_strides(rows, [-1]),
        "offsets": [_offsets(matmul)] if kernel.code.is_indexed else [],
        "lane_strides": [stride for view in views[1:] for stride in byte_strides(view, [-1])],
        "extents": [row_count, columns, k_size, k_block_size, block_panels * width, blocks, tasks_per_block],
        "share": share,
    }
    packed_bytes = block_panels * panel_bytes if kernel.packing else 0
    yield Launch(
        kernel,
        arguments,
        reads=(rows, *reads, *matmul.epilogue.loads),
        outputs=(result,),
        tasks=batch * blocks * tasks_per_block,
        nanoseconds=batch * nanoseconds,
        threads=threads,
        worker_bytes=kernel.tile_bytes(target) + packed_bytes,
        flops=2 * result.count * k_size,
        summary=matmul,
    )
