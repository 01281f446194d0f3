"""The shape-specialised matmul kernel, for packed weights and a known shape, as in the layers of a network.

It is limited by multiply-adds, provided that the next weights are prefetched while others are multiplied, and that a
short sum goes from the registers straight through its epilogue.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import LaneStep, prefetch_vectors, vector_type
from anydml.backends.cpu.codegen.values import I64, POINTER, Value
from anydml.backends.cpu.launch import Kernel, Task, walk_grid
from anydml.backends.cpu.products.epilogue import VectorEpilogue
from anydml.backends.cpu.products.register_tile import RegisterTile, TileAccumulators, WeightPrefetch


@dataclass(frozen=True)
class SpecializedMatmul(Kernel):
    """A task takes a block of rows and a block of panels, and passes over them once for each K-block.

    A K-block is one or more segments, in which the elements of a row are contiguous. A convolution has a segment for
    each row of its window. A tile at the end repeats the last row.
    """

    tile: RegisterTile
    epilogue: VectorEpilogue
    is_flat: bool  # the rows are evenly spaced, so their addresses need no tables
    is_ragged: bool  # the last panel is not full
    has_k_blocks: bool  # more than one
    has_short_segments: bool  # each segment is one iteration of the inner loop

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _SpecializedEmitter(f, task, self)
        for k_block in f.range(0, emitter.k_block_count):
            for first in f.range(0, emitter.row_count, self.tile.rows):
                addresses = [emitter.row_addresses(first + row) for row in range(self.tile.rows)]
                for column in f.range(emitter.first_column, emitter.end_column, emitter.width):
                    emitter.emit_tile(k_block, first, column, addresses)


class _SpecializedEmitter:
    def __init__(self, f: Function, task: Task, kernel: SpecializedMatmul) -> None:
        self.f = f
        self.task = task
        self.kernel = kernel
        self.tile = kernel.tile
        self.type = vector_type(self.tile.dtype, f.target.lanes(self.tile.dtype))
        self.width = self.tile.width(f.target)
        self.panel_row_bytes = self.tile.panel_row_bytes(f.target)
        rows, self.columns, self.k_size, self.k_block_count, self.prefetch_pace = task.integers("extents")
        self.block_columns, column_blocks, row_blocks = task.integers("division")
        batch = task.number // (column_blocks * row_blocks)
        row_block = task.number // column_blocks % row_blocks
        self.first_row, end_row = task.share(rows, row_block)
        self.row_count = end_row - self.first_row
        self.first_column = task.number % column_blocks * self.block_columns
        self.end_column = (self.first_column + self.block_columns).minimum(self.columns)
        self.weights = task.pointer("weights") + batch * task.integer("batch_bytes")
        # The views are the rows, the target and the epilogue's loads.
        self.by_row = (True, *kernel.epilogue.by_row)
        self.steps = task.integers("lane_strides")
        self.strides = task.table("strides", len(self.by_row))
        self.starts = [start + batch * own[0] for start, own in zip(task.pointers("views"), self.strides, strict=True)]
        self.spare = task.worker_memory()
        self.tables = self.spare + self.tile.rows * self.panel_row_bytes
        self.partials = self.spare + task.integer("partials_offset")
        if not kernel.is_flat:
            self._fill_tables()

    def _fill_tables(self) -> None:
        entry = self.f.variable(self.tables)
        rows = (self.first_row, self.first_row + self.row_count)
        strides = [own[1:] for own in self.strides]
        for _, addresses in walk_grid(self.f, self.task.integers("sizes"), self.starts, strides, rows):
            for view, address in enumerate(addresses):
                if self.by_row[view]:
                    self.f.store(entry.value + 8 * view, address)
            entry.value += 8 * len(addresses)

    def row_addresses(self, row: Value) -> list[Value]:
        """Where the row starts in each view."""
        return [self._row_address(view, row) for view in range(len(self.starts))]

    def _row_address(self, view: int, row: Value) -> Value:
        if not self.by_row[view]:
            return self.starts[view]
        row = row.minimum(self.row_count - 1)
        if self.kernel.is_flat:
            return self.starts[view] + (self.first_row + row) * self.strides[view][1]
        return self.f.load(POINTER, self.tables + 8 * (row * len(self.starts) + view))

    def _panels(self, column: Value, k: Value) -> list[Value]:
        """The weights of each stream, from `k` on. Streams past the end repeat the last panel."""
        width = self.width // self.tile.streams
        last = (self.columns - 1) // width * width
        columns = [column, *((column + stream * width).minimum(last) for stream in range(1, self.tile.streams))]
        return [self.weights + (own * self.k_size + k * width) * self.tile.dtype.itemsize for own in columns]

    def emit_tile(self, k_block: Value, first: Value, column: Value, addresses: Sequence[Sequence[Value]]) -> None:
        f = self.f
        sources = [row[0] for row in addresses]
        outputs = [row[1:] for row in addresses]
        size = self.tile.dtype.itemsize
        k_blocks = self.task.pointer("k_blocks") + 16 * k_block
        first_segment, start, end_segment, end = (f.load(I64, k_blocks + 8 * word) for word in range(4))
        panel = self.weights + column * self.k_size * size
        is_last = k_block + 1 >= self.k_block_count
        next_weights = is_last.select(
            panel + self.block_columns * self.k_size * size, panel + end * self.panel_row_bytes
        )
        weight_prefetch = WeightPrefetch(
            next_weights + first // self.tile.rows * self.prefetch_pace * (end - start), self.prefetch_pace
        )
        with f.when(is_last & (self.task.integer("prefetches_outputs") > 0)):
            self._prefetch_outputs(outputs, column)
        sums = TileAccumulators(f, self.tile, self._panels(column, start), weight_prefetch)
        for segment in f.range(first_segment, end_segment):
            ends = self.task.pointer("segments") + 16 * segment
            if self.kernel.has_short_segments:
                sums.add_iteration(sources, f.load(I64, ends))
            else:
                sums.add_segment(sources, f.load(I64, ends), f.load(I64, ends + 8))
        if not self.kernel.has_k_blocks:
            self._emit_epilogue(sums.values, first, outputs, column)
            return
        partial = self.partials + (first * self.block_columns + (column - self.first_column) * self.tile.rows) * size
        so_far = (k_block > 0).select(partial, f.zeros(self.tile.rows * self.panel_row_bytes))
        totals = [
            [f.load(self.type, so_far + at) + value for at, value in row] for row in self._with_offsets(sums.values)
        ]
        for is_complete in f.either(is_last):
            if is_complete:
                self._emit_epilogue(totals, first, outputs, column)
            else:
                self._store(partial, totals)

    def _prefetch_outputs(self, outputs: Sequence[Sequence[Value]], column: Value) -> None:
        epilogue = self.kernel.epilogue
        for row in outputs:
            for view, access in enumerate(epilogue.accesses):
                if epilogue.by_row[view] and access.step == LaneStep.CONTIGUOUS:
                    address = row[view] + column * access.dtype.itemsize
                    prefetch_vectors(address, self.width * access.dtype.itemsize, 1, to_write=view == 0)

    def _with_offsets(self, sums: list[list[Value]]) -> Iterator[list[tuple[int, Value]]]:
        """Each sum, with its offset in a tile in memory."""
        for row, values in enumerate(sums):
            yield [(row * self.panel_row_bytes + v * self.type.nbytes, value) for v, value in enumerate(values)]

    def _store(self, row_address: Value, sums: list[list[Value]]) -> None:
        for offset, value in (item for row in self._with_offsets(sums) for item in row):
            self.f.store(row_address + offset, value)

    def _emit_epilogue(
        self, sums: list[list[Value]], first: Value, outputs: Sequence[Sequence[Value]], column: Value
    ) -> None:
        f = self.f
        epilogue = self.kernel.epilogue
        lanes = self.type.lanes
        for is_whole in f.either(column + self.width <= self.columns) if self.kernel.is_ragged else [True]:
            if is_whole and epilogue.is_short:
                for row, values in zip(outputs, sums, strict=True):
                    for vector, value in enumerate(values):
                        epilogue.emit(value, row, column + vector * lanes, self.steps)
                continue
            self._store(self.spare, sums)
            for spare_row in f.range(0, self.tile.rows):
                row = self.row_addresses(first + spare_row)[1:]
                for vector in range(self.tile.vectors):
                    at = column + vector * lanes
                    value = f.load(self.type, self.spare + spare_row * self.panel_row_bytes + vector * self.type.nbytes)
                    epilogue.emit(value, row, at, self.steps, None if is_whole else (self.columns - at).maximum(0))
