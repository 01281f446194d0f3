"""The kernel for the matmul primitive."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, Step, prefetch_vectors, vector_type
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import BOOL, POINTER, Type, Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.products.microkernel import (
    DEPTH_BLOCK,
    MicroKernel,
    multiply,
    panel_vectors,
    product_nanoseconds,
    tile_rows,
)
from anydml.backends.cpu.products.packing import pack
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import compute_type
from anydml.ir.loop import copying
from anydml.ir.matmul import Matmul, is_transposed
from anydml.ir.view import temporary

BLOCK_BYTES = 400 << 10  # of weights, which stay in a core's L2 while the rows pass
LONGEST_ROW = 4 * DEPTH_BLOCK  # longer ones are multiplied a span at a time
TURNED_ROWS = 48  # that are transposed at a time: whole vectors, and whole tiles


@dataclass(frozen=True)
class PackedMatmul(Kernel):
    """A task takes a block of panels and some rows. Each tile of rows stays in L1 while it meets all those panels.

    It passes over them once for each *span* of their length. Rows that lie side by side, as in the gradient of a
    layer's weights, are *turned*: transposed into the worker's memory first.
    """

    target: Access
    vectors: int
    turned: Access | None

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _Emitter(f, task, self)
        first_row, end_row = task.share(emitter.row_count, task.number % emitter.tasks_per_block)
        for start in f.range(0, emitter.depth, emitter.span):
            length = (emitter.depth - start).minimum(emitter.span)
            for first in f.range(first_row, end_row, TURNED_ROWS if self.turned else emitter.rows):
                end = (first + (TURNED_ROWS if self.turned else emitter.rows)).minimum(end_row)
                if self.turned:
                    emitter.turn(self.turned, first, end, start, length)
                for tile in f.range(first, end, emitter.rows):
                    count = emitter.list_rows(tile, (tile + emitter.rows).minimum(end), tile - first, start)
                    emitter.emit_tile(count, start, length)


class _Emitter:
    def __init__(self, f: Function, task: Task, kernel: PackedMatmul) -> None:
        self.f, self.task, self.kernel, self.dtype = f, task, kernel, compute_type(kernel.target.dtype)
        self.rows, self.type = tile_rows(f.target, kernel.vectors), vector_type(self.dtype, f.target.lanes(self.dtype))
        self.row_count, self.columns, self.depth, self.span, block_columns, self.tasks_per_block = task.integers(
            "extents"
        )
        self.first_column = task.number // self.tasks_per_block * block_columns
        self.end_column = (self.first_column + block_columns).minimum(self.columns)
        self.line_bytes, self.pitch = kernel.vectors * self.type.nbytes, DEPTH_BLOCK * self.dtype.itemsize + CACHE_LINE
        # A tile that cannot go straight to the target, at its edge or in another type, goes through here.
        self.spare = task.worker_memory()
        self.turned_rows = self.spare + self.rows * self.line_bytes
        self.sources, self.targets, self.spares = (f.stack_memory(Type("ptr", self.rows)) for _ in range(3))
        for number in range(self.rows):
            f.store(self.spares + 8 * number, self.spare + number * self.line_bytes)

    def turn(self, access: Access, first: Value, end: Value, start: Value, length: Value) -> None:
        stride, size = self.task.integer("depth_stride"), access.dtype.itemsize
        source = Matrix(
            access, self.task.pointer("views") + start * stride + first * size, stride, None, TURNED_ROWS * size
        )
        target = Matrix(Access(self.dtype), self.turned_rows, self.pitch)
        copy_transposed(source, target, length, end - first, self.type.lanes)

    def list_rows(self, first: Value, end: Value, first_turned: Value, start: Value) -> Value:
        """Fills the tables of sources and targets, and returns their length."""
        f, task, count = self.f, self.task, self.f.variable(0)
        sizes, starts, strides = task.integers("sizes"), task.pointers("views"), task.table("strides", 2)
        for _, (source, target) in walk_grid(f, sizes, starts, strides, (first, end)):
            turned = self.turned_rows + (first_turned + count.value) * self.pitch
            f.store(
                self.sources + 8 * count.value, turned if self.kernel.turned else source + start * self.dtype.itemsize
            )
            f.store(self.targets + 8 * count.value, target)
            count.value += 1
        return count.value

    def emit_tile(self, count: Value, start: Value, length: Value) -> None:
        f, target, size, line_bytes = self.f, self.kernel.target, self.dtype.itemsize, self.line_bytes
        code, weights, bias = map(self.task.pointer, ("code", "weights", "bias"))
        width, step = self.kernel.vectors * self.type.lanes, self.task.integer("lane_stride")
        is_plain = f.constant(target.dtype == self.dtype and target.step == Step.CONTIGUOUS, BOOL)

        def through_spare(rows: Value, column: Value) -> Iterator[tuple[Value, Value, Value]]:
            for row in f.range(0, rows):
                for at in f.range(column, (column + width).minimum(self.columns), self.type.lanes):
                    place = target.advance(f.load(POINTER, self.targets + 8 * row), at, step)
                    yield self.spare + row * line_bytes + (at - column) * size, place, self.columns - at

        for column in f.range(self.first_column, self.end_column, width):
            is_direct, panel = is_plain & (column + width <= self.columns), column // width
            for row in f.range(0, count):
                prefetch_vectors(
                    target.advance(f.load(POINTER, self.targets + 8 * row), column, step), line_bytes, 1, True
                )
            for spare, place, left in through_spare((is_direct | start.equals(0)).select(0, count), column):
                f.store(spare, target.load(place, self.type.lanes, step, left))
            table, offset = is_direct.select(self.targets, self.spares), is_direct.select(column * size, 0)
            own_weights = weights + (panel * self.depth + start) * line_bytes
            own_bias = start.equals(0).select(bias + panel * line_bytes, Value(f, "null", POINTER))
            multiply(code, self.sources, table, count, own_weights, own_bias, length, offset, self.type.nbytes)
            for spare, place, left in through_spare(is_direct.select(0, count), column):
                target.store(place, f.load(self.type, spare), step, left)


def select_matmul(matmul: Matmul, target: Target, threads: int) -> Iterator[Launch]:
    rows, result = matmul.rows, matmul.target
    dtype, depth, is_turned = compute_type(rows.dtype), rows.sizes[-1], len(rows.sizes) == 2 and is_transposed(rows)
    span = DEPTH_BLOCK if is_turned or depth > LONGEST_ROW else depth
    if span < depth and result.dtype != dtype:  # it would be rounded after each span
        sums = temporary("sums", dtype, result.sizes)
        yield from select_matmul(replace(matmul, target=sums), target, threads)
        yield from select_loop(copying(sums, result), threads)
        return
    if not is_turned and (rows.dtype != dtype or Access.along(rows, -1).step != Step.CONTIGUOUS):
        rows = temporary(f"{rows.buffer.name} as {dtype}", dtype, rows.sizes)
        yield from select_loop(copying(matmul.rows, rows), threads)
    lanes = target.lanes(dtype)
    vectors = panel_vectors(target, result.sizes[-1], lanes)
    packed = pack(matmul.weights, matmul.bias, vectors, target, threads)
    yield from packed.launches

    panels, row_count, tile = packed.weights.sizes[0], math.prod(rows.sizes[:-1]), tile_rows(target, vectors)
    nanoseconds = product_nanoseconds(row_count, packed.weights.count, lanes)
    blocks = ceil_div(packed.weights[:, :span].nbytes, BLOCK_BYTES)
    # Threads divide the weights before the rows, so that each has fewer to cache, unless each would turn them again.
    block_panels = ceil_div(panels, blocks if is_turned else round_up(blocks, threads))
    blocks = ceil_div(panels, block_panels)
    share = split_work(row_count, nanoseconds / blocks, ceil_div(threads, blocks))[1]
    if span < depth:  # each task fetches all of its block's weights from afar
        share = ceil_div(row_count, threads // math.gcd(threads, blocks))
    share = round_up(share, lanes if is_turned else tile)
    tasks_per_block = ceil_div(row_count, share)
    outer = range(len(rows.sizes) - 1)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "code": MicroKernel(dtype, vectors),
        "weights": packed.weights,
        "bias": packed.bias,
        "views": [rows, result],
        "sizes": rows.sizes[:-1],
        "strides": byte_strides(rows, outer) + byte_strides(result, outer),
        "depth_stride": byte_strides(rows, [-1]),
        "lane_stride": byte_strides(result, [-1]),
        "extents": [row_count, result.sizes[-1], depth, span, block_panels * vectors * lanes, tasks_per_block],
        "share": share,
    }
    turned_bytes = is_turned * TURNED_ROWS * (DEPTH_BLOCK * dtype.itemsize + CACHE_LINE)
    yield Launch(
        PackedMatmul(Access.along(result, -1), vectors, Access(rows.dtype) if is_turned else None),
        arguments,
        (rows, *packed.views),
        (result,),
        blocks * tasks_per_block,
        nanoseconds,
        threads=threads,
        worker_bytes=tile * vectors * target.vector_bytes + turned_bytes,
        summary=matmul,
    )
