"""The kernel for the matmul primitive."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, Step, prefetch_vectors, vector_type
from anydml.backends.cpu.codegen.values import BOOL, POINTER, Type
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.products.microkernel import MicroKernel, multiply, product_nanoseconds, tile_rows
from anydml.backends.cpu.products.packing import MATMUL_VECTORS, pack
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import compute_type
from anydml.ir.loop import copying
from anydml.ir.matmul import Matmul
from anydml.ir.view import temporary

BLOCK_BYTES = 400 << 10  # of weights, which stay in a core's L2 while the rows pass


@dataclass(frozen=True)
class PackedMatmul(Kernel):
    """A task takes a block of panels and some rows. Each tile of rows stays in L1 while it meets all those panels."""

    target: Access

    def emit_task(self, f: Function, task: Task) -> None:
        dtype, rows = compute_type(self.target.dtype), tile_rows(f.target, MATMUL_VECTORS)
        type = vector_type(dtype, f.target.lanes(dtype))
        width, line_bytes = MATMUL_VECTORS * type.lanes, MATMUL_VECTORS * type.nbytes
        row_count, columns, depth, block_columns, tasks_per_block = task.integers("extents")
        code, weights, bias, step = *map(task.pointer, ("code", "weights", "bias")), task.integer("lane_stride")
        first_column = task.number // tasks_per_block * block_columns
        end_column = (first_column + block_columns).minimum(columns)

        # A tile that cannot go straight to the target, at its edge or in another type, goes through here.
        spare = task.worker_memory()
        sources, targets, spares = (f.stack_memory(Type("ptr", rows)) for _ in range(3))
        for number in range(rows):
            f.store(spares + 8 * number, spare + number * line_bytes)
        is_plain = f.constant(self.target.dtype == dtype and self.target.step == Step.CONTIGUOUS, BOOL)

        sizes, starts, strides = task.integers("sizes"), task.pointers("views"), task.table("strides", 2)
        first_row, end_row = task.share(row_count, task.number % tasks_per_block)
        for first in f.range(first_row, end_row, rows):
            count = f.variable(0)
            for _, addresses in walk_grid(f, sizes, starts, strides, (first, (first + rows).minimum(end_row))):
                for table, address in zip((sources, targets), addresses, strict=True):
                    f.store(table + 8 * count.value, address)
                count.value += 1
            for column in f.range(first_column, end_column, width):
                is_direct, panel = is_plain & (column + width <= columns), column // width
                for row in f.range(0, count.value):
                    prefetch_vectors(
                        self.target.advance(f.load(POINTER, targets + 8 * row), column, step), line_bytes, 1, True
                    )
                table, offset = is_direct.select(targets, spares), is_direct.select(column * dtype.itemsize, 0)
                own_weights, own_bias = weights + panel * depth * line_bytes, bias + panel * line_bytes
                multiply(code, sources, table, count.value, own_weights, own_bias, depth, offset, type.nbytes)
                for row in f.range(0, is_direct.select(0, count.value)):
                    for at in f.range(column, (column + width).minimum(columns), type.lanes):
                        value = f.load(type, spare + row * line_bytes + (at - column) * dtype.itemsize)
                        place = self.target.advance(f.load(POINTER, targets + 8 * row), at, step)
                        self.target.store(place, value, step, columns - at)


def select_matmul(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    rows, result = matmul.rows, matmul.target
    dtype = compute_type(rows.dtype)
    if rows.dtype != dtype or Access.along(rows, -1).step != Step.CONTIGUOUS:
        rows = temporary(f"{rows.buffer.name} as {dtype}", dtype, rows.sizes)
        yield from select_loop(copying(matmul.rows, rows), threads)
    packed = pack(matmul.weights, matmul.bias, target, threads)
    yield from packed.launches

    panels, depth, _, lanes = packed.weights.sizes
    row_count, tile = math.prod(rows.sizes[:-1]), tile_rows(target, MATMUL_VECTORS)
    nanoseconds = product_nanoseconds(row_count, packed.weights.count, lanes)
    # Threads divide the weights before they divide the rows, so that each has fewer to keep in its cache.
    block_panels = ceil_div(panels, round_up(ceil_div(packed.weights.nbytes, BLOCK_BYTES), threads))
    blocks = ceil_div(panels, block_panels)
    share = round_up(split_work(row_count, nanoseconds / blocks, ceil_div(threads, blocks))[1], tile)
    tasks_per_block = ceil_div(row_count, share)
    outer = range(len(rows.sizes) - 1)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "code": MicroKernel(dtype, MATMUL_VECTORS),
        "weights": packed.weights,
        "bias": packed.bias,
        "views": [rows, result],
        "sizes": rows.sizes[:-1],
        "strides": byte_strides(rows, outer) + byte_strides(result, outer),
        "lane_stride": byte_strides(result, [-1]),
        "extents": [row_count, result.sizes[-1], depth, block_panels * MATMUL_VECTORS * lanes, tasks_per_block],
        "share": share,
    }
    yield Launch(
        PackedMatmul(Access.along(result, -1)),
        arguments,
        (rows, *packed.views),
        (result,),
        blocks * tasks_per_block,
        nanoseconds,
        threads=threads,
        worker_bytes=tile * MATMUL_VECTORS * target.vector_bytes,
        summary=matmul,
    )
