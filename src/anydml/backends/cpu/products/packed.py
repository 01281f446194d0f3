"""The general matmul kernel: it passes tiles of rows to the micro-kernel, and their sums to the target."""

from collections.abc import Iterator
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import emit_formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, LaneStep, prefetch_vectors, vector_type
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import BOOL, POINTER, Type, Value
from anydml.backends.cpu.launch import Kernel, Task, walk_grid
from anydml.backends.cpu.products.microkernel import K_BLOCK, MicroKernel, multiply, tile_rows
from anydml.backends.cpu.products.packing import PackingBlock, PackWeights
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.ir.expr import Expr, Op

TRANSPOSED_ROWS = 48  # rows that are transposed at a time: a whole number of vectors, and of tiles


@dataclass(frozen=True)
class PackedMatmul(Kernel):
    """A task takes a block of panels and some rows. Each tile of rows stays in L1 while it meets all those panels.

    The task passes over them once for each K-block. Column-major rows, as in the gradient of a layer's weights, are
    first transposed into the worker's memory.
    """

    code: MicroKernel
    target: Access
    transposed: Access | None
    packing: PackWeights | None  # where each task packs its own block, which is then in its core's cache
    epilogue: Expr | None
    loads: tuple[Access, ...]

    @property
    def pitch(self) -> int:
        """The bytes from one transposed row to the next."""
        return K_BLOCK * self.code.dtype.itemsize + CACHE_LINE

    def tile_bytes(self, target: Target) -> int:
        """What a worker needs before its block of panels."""
        spare = tile_rows(target, self.code.vectors) * self.code.vectors * target.vector_bytes
        return spare + (TRANSPOSED_ROWS * self.pitch if self.transposed else 0)

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _PackedEmitter(f, task, self)
        group = TRANSPOSED_ROWS if self.transposed else emitter.rows
        for start in f.range(0, emitter.k_size, emitter.k_block_size):
            length = (emitter.k_size - start).minimum(emitter.k_block_size)
            if self.packing:
                emitter.pack(self.packing, start, length)
            for first in f.range(emitter.first_row, emitter.end_row, group):
                end = (first + group).minimum(emitter.end_row)
                if self.transposed:
                    emitter.transpose_rows(self.transposed, first, end, start, length)
                for tile in f.range(first, end, emitter.rows):
                    count = emitter.list_rows(tile, (tile + emitter.rows).minimum(end), tile - first, start)
                    emitter.emit_tile(count, start, length)


class _PackedEmitter:
    def __init__(self, f: Function, task: Task, kernel: PackedMatmul) -> None:
        self.f = f
        self.task = task
        self.kernel = kernel
        self.dtype = kernel.code.dtype
        self.rows = tile_rows(f.target, kernel.code.vectors)
        self.type = vector_type(self.dtype, f.target.lanes(self.dtype))
        self.width = kernel.code.vectors * self.type.lanes
        self.panel_row_bytes = kernel.code.vectors * self.type.nbytes
        extents = task.integers("extents")
        row_count, self.columns, self.k_size, self.k_block_size, block_columns, blocks, tasks_per_block = extents
        block = task.number // tasks_per_block
        self.batch = block // blocks
        self.first_column = block % blocks * block_columns
        self.end_column = (self.first_column + block_columns).minimum(self.columns)
        self.panels = (self.end_column - self.first_column + self.width - 1) // self.width
        self.first_row, self.end_row = (
            self.batch * row_count + row for row in task.share(row_count, task.number % tasks_per_block)
        )
        # A tile that cannot go straight to the target, as at its edge, goes through this spare tile.
        self.spare = task.worker_memory()
        self.transposed_rows = self.spare + self.rows * self.panel_row_bytes
        self.upcoming = f.variable(self.spare)  # the next of the column-major rows' lines to prefetch
        self.own_panels = self.spare + kernel.tile_bytes(f.target)
        # Tables of the tile's addresses. `outputs` has the target's, then those of the epilogue's loads.
        self.sources, self.spares, *self.outputs = (
            f.stack_memory(Type("ptr", self.rows)) for _ in range(3 + len(kernel.loads))
        )
        for number in range(self.rows):
            f.store(self.spares + 8 * number, self.spare + number * self.panel_row_bytes)

    def pack(self, packing: PackWeights, start: Value, length: Value) -> None:
        *batch_strides, unit_stride, k_stride = self.task.integers("weight_strides")
        sizes = self.task.integers("sizes")[: len(batch_strides)]
        weights = self.task.pointers("weights")
        units = self.end_column - self.first_column
        for _, (first,) in walk_grid(self.f, sizes, weights, [batch_strides], (self.batch, self.batch + 1)):
            block = PackingBlock(
                source=first + self.first_column * unit_stride + start * k_stride,
                packed=self.own_panels,
                first_panel=0,
                end_panel=self.panels,
                k_size=length,
                vectors=self.kernel.code.vectors,
                units=units,
                panel_units=self.width,
                vector_units=self.type.lanes,
                gate_stride=0,
                unit_stride=unit_stride,
                k_stride=k_stride,
            )
            packing.emit_block(self.f, block)

    def transpose_rows(self, access: Access, first: Value, end: Value, start: Value, length: Value) -> None:
        stride = self.task.integer("k_stride")
        size = access.dtype.itemsize
        source = Matrix(access, self.task.pointer("views") + start * stride + first * size, stride)
        target = Matrix(Access(self.dtype), self.transposed_rows, self.kernel.pitch)
        copy_transposed(source, target, length, end - first, self.type.lanes)
        is_last = end.equals(self.end_row)
        next_start, next_first = is_last.select(start + length, start), is_last.select(self.first_row, end)
        self.upcoming.value = self.task.pointer("views") + next_start * stride + next_first * size

    def _prefetch_upcoming(self, access: Access) -> None:
        """Prefetches one multiplication's share of the rows to be transposed next. All at once would stall the core."""
        multiplications = self.panels * (TRANSPOSED_ROWS // self.rows)
        for _ in self.f.range(0, (self.k_block_size + multiplications - 1) // multiplications):
            prefetch_vectors(self.upcoming.value, TRANSPOSED_ROWS * access.dtype.itemsize + CACHE_LINE - 1)
            self.upcoming.value += self.task.integer("k_stride")

    def list_rows(self, first: Value, end: Value, first_transposed: Value, start: Value) -> Value:
        """Fills the tables, and returns their length."""
        f = self.f
        task = self.task
        count = self.f.variable(0)
        sizes = task.integers("sizes")
        starts = task.pointers("views")
        for _, (source, *addresses) in walk_grid(f, sizes, starts, task.table("strides", len(starts)), (first, end)):
            if self.kernel.transposed:
                source = self.transposed_rows + (first_transposed + count.value) * self.kernel.pitch
            elif not self.kernel.code.is_indexed:
                source += start * self.dtype.itemsize
            for table, address in zip([self.sources, *self.outputs], [source, *addresses], strict=True):
                f.store(table + 8 * count.value, address)
            count.value += 1
        return count.value

    def emit_tile(self, count: Value, start: Value, length: Value) -> None:
        """With several K-blocks, the target holds the partial sums between them, so it must have their type."""
        f = self.f
        kernel = self.kernel
        task = self.task
        size = self.dtype.itemsize
        target = kernel.target
        step = task.integer("lane_strides")
        holds_sums = kernel.target.dtype == self.dtype
        is_plain = f.constant(holds_sums and target.step == LaneStep.CONTIGUOUS, BOOL)
        needs_epilogue = (start + length).equals(self.k_size) & (kernel.epilogue is not None)
        offsets = [task.pointer("offsets") + 8 * start] if kernel.code.is_indexed else []
        for column in f.range(self.first_column, self.end_column, self.width):
            is_direct = is_plain & (column + self.width <= self.columns)
            for row in f.range(0, count):
                first = target.advance(f.load(POINTER, self.outputs[0] + 8 * row), column, step)
                prefetch_vectors(first, self.width * target.dtype.itemsize, level=1, to_write=True)
            if kernel.transposed:
                self._prefetch_upcoming(kernel.transposed)
            if holds_sums:
                with f.when(~is_direct & (start > 0)):
                    for spare, (address, *_), left in self._each_vector(count, column):
                        f.store(spare, target.load(address, self.type.lanes, step, left))
            if kernel.packing:
                panel = self.own_panels + (column - self.first_column) * length * size
            else:
                panel = task.pointer("weights") + column * self.k_size * size + start * self.panel_row_bytes
            table = is_direct.select(self.outputs[0], self.spares)
            offset = is_direct.select(column * size, 0)
            bias = start.equals(0).select(task.pointer("bias") + column * size, Value(f, "null", POINTER))
            multiply(
                task.pointer("code"),
                self.sources,
                table,
                count=count,
                panel=panel,
                bias=bias,
                k_size=length,
                offset=offset,
                vector_stride=self.type.nbytes,
                upcoming=self._row_prefetch(count, column) if kernel.code.prefetches else (),
                offsets=offsets,
            )
            with f.when(~is_direct | needs_epilogue):
                for spare, addresses, left in self._each_vector(count, column):
                    sums = f.load(self.type, is_direct.select(addresses[0], spare))
                    target.store(
                        addresses[0], self._apply_epilogue(sums, addresses[1:], left, needs_epilogue), step, left
                    )

    def _row_prefetch(self, count: Value, column: Value) -> tuple[Value, Value]:
        """One panel's share of the memory after the tile's last row, which is where the next tile's usually lie."""
        size = self.dtype.itemsize
        pace = (self.rows * size + self.panels - 1) // self.panels
        last_row = self.f.load(POINTER, self.sources + 8 * (count - 1))
        return last_row + self.k_size * (size + (column - self.first_column) // self.width * pace), pace

    def _each_vector(self, count: Value, column: Value) -> Iterator[tuple[Value, list[Value], Value | None]]:
        """Yields each vector of a tile.

        A vector has its address in the spare tile, its addresses in the outputs, and the count of columns that are
        left, or None if the vector is whole.
        """
        f = self.f
        accesses = (self.kernel.target, *self.kernel.loads)
        steps = self.task.integers("lane_strides")
        for at in f.range(column, (column + self.width).minimum(self.columns), self.type.lanes):
            left = self.columns - at
            for is_whole in f.either(left >= self.type.lanes):
                for row in f.range(0, count):
                    starts = (f.load(POINTER, table + 8 * row) for table in self.outputs)
                    addresses = [
                        access.advance(start, at, step)
                        for access, start, step in zip(accesses, starts, steps, strict=True)
                    ]
                    spare = self.spare + row * self.panel_row_bytes + (at - column) * self.dtype.itemsize
                    yield spare, addresses, None if is_whole else left

    def _apply_epilogue(self, sums: Value, addresses: list[Value], left: Value | None, needs_epilogue: Value) -> Value:
        if self.kernel.epilogue is None:
            return sums
        steps = self.task.integers("lane_strides")[1:]

        def leaf(node: Expr) -> Value:
            if node.op == Op.PRODUCT:
                return sums
            return self.kernel.loads[node.index].load(addresses[node.index], self.type.lanes, steps[node.index], left)

        (value,) = emit_formulas(self.f, self.type.lanes, [self.kernel.epilogue], leaf, {})
        return needs_epilogue.select(value, sums) if self.kernel.target.dtype == self.dtype else value
