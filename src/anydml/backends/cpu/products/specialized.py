"""The kernel for a product whose shape is known and whose weights are packed: the layers of a network.

Limited by multiply-adds, provided that weights arrive from memory while others are multiplied, and that a short sum
goes from the registers straight through its epilogue.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Step, prefetch_vectors, vector_type
from anydml.backends.cpu.codegen.values import I64, POINTER, Value
from anydml.backends.cpu.launch import Kernel, Task, walk_grid
from anydml.backends.cpu.products.epilogue import Finish
from anydml.backends.cpu.products.register_tile import Ahead, Sums, Tile


@dataclass(frozen=True)
class SpecializedMatmul(Kernel):
    """A task takes a band of rows and a block of panels, and passes over them once for each *span* of the depth.

    A span is one or more *runs*, in which the elements of a row lie side by side. A convolution has a run for each
    row of its window. A tile at the end repeats the last row.
    """

    tile: Tile
    finish: Finish
    is_flat: bool  # the rows are evenly spaced, so their addresses need no tables
    is_ragged: bool  # the last panel is not full
    has_spans: bool  # more than one
    has_short_runs: bool  # each is one turn of the loop

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _Emitter(f, task, self)
        for span in f.range(0, emitter.span_count):
            for first in f.range(0, emitter.row_count, self.tile.rows):
                sources = [emitter.address(0, first + row) for row in range(self.tile.rows)]
                for column in f.range(emitter.first_column, emitter.end_column, emitter.width):
                    emitter.emit_tile(span, first, column, sources)


class _Emitter:
    def __init__(self, f: Function, task: Task, kernel: SpecializedMatmul) -> None:
        self.f, self.task, self.kernel, self.tile = f, task, kernel, kernel.tile
        self.type = vector_type(self.tile.dtype, f.target.lanes(self.tile.dtype))
        self.width, self.line_bytes = self.tile.width(f.target), self.tile.line_bytes(f.target)
        rows, self.columns, self.depth, self.span_count, self.pace = task.integers("extents")
        self.block_columns, blocks, bands = task.integers("division")
        batch, band = task.number // (blocks * bands), task.number // blocks % bands
        self.first_row, end_row = task.share(rows, band)
        self.row_count, self.first_column = end_row - self.first_row, task.number % blocks * self.block_columns
        self.end_column = (self.first_column + self.block_columns).minimum(self.columns)
        self.weights = task.pointer("weights") + batch * task.integer("batch_bytes")
        # The views are the rows, the target and the epilogue's loads.
        self.by_row, self.steps = (True, *kernel.finish.by_row), task.integers("lane_strides")
        self.strides = task.table("strides", len(self.by_row))
        self.starts = [start + batch * own[0] for start, own in zip(task.pointers("views"), self.strides, strict=True)]
        self.spare = task.worker_memory()
        self.tables = self.spare + self.tile.rows * self.line_bytes
        self.partials = self.spare + task.integer("partials_offset")
        if not kernel.is_flat:
            self._fill_tables()

    def _fill_tables(self) -> None:
        entry, span = self.f.variable(self.tables), (self.first_row, self.first_row + self.row_count)
        strides = [own[1:] for own in self.strides]
        for _, places in walk_grid(self.f, self.task.integers("sizes"), self.starts, strides, span):
            for view, place in enumerate(places):
                if self.by_row[view]:
                    self.f.store(entry.value + 8 * view, place)
            entry.value += 8 * len(places)

    def address(self, view: int, row: Value) -> Value:
        if not self.by_row[view]:
            return self.starts[view]
        row = row.minimum(self.row_count - 1)
        if self.kernel.is_flat:
            return self.starts[view] + (self.first_row + row) * self.strides[view][1]
        return self.f.load(POINTER, self.tables + 8 * (row * len(self.starts) + view))

    def _outputs(self, row: Value) -> list[Value]:
        return [self.address(view, row) for view in range(1, len(self.starts))]

    def emit_tile(self, span: Value, first: Value, column: Value, sources: Sequence[Value]) -> None:
        f, size, spans = self.f, self.tile.dtype.itemsize, self.task.pointer("spans") + 16 * span
        first_run, start, end_run, end = (f.load(I64, spans + 8 * word) for word in range(4))
        panel, is_last = self.weights + column * self.depth * size, span + 1 >= self.span_count
        following = is_last.select(panel + self.block_columns * self.depth * size, panel + end * self.line_bytes)
        ahead = Ahead(following + first // self.tile.rows * self.pace * (end - start), self.pace)
        with f.when(is_last):
            self._prefetch_outputs(first, column)
        sums = Sums(f, self.tile, panel + start * self.line_bytes, ahead)
        for run in f.range(first_run, end_run):
            ends = self.task.pointer("runs") + 16 * run
            if self.kernel.has_short_runs:
                sums.add_turn(sources, f.load(I64, ends))
            else:
                sums.add_run(sources, f.load(I64, ends), f.load(I64, ends + 8))
        if not self.kernel.has_spans:
            self._finish(sums.values, first, column)
            return
        partial = self.partials + (first * self.block_columns + (column - self.first_column) * self.tile.rows) * size
        so_far = (span > 0).select(partial, f.zeros(self.tile.rows * self.line_bytes))
        totals = [[f.load(self.type, so_far + at) + value for at, value in row] for row in self._placed(sums.values)]
        for finishes in f.either(is_last):
            self._finish(totals, first, column) if finishes else self._store(partial, totals)

    def _prefetch_outputs(self, first: Value, column: Value) -> None:
        finish = self.kernel.finish
        for row in range(self.tile.rows):
            for view, access in enumerate(finish.accesses):
                if finish.by_row[view] and access.step == Step.CONTIGUOUS:
                    place = self.address(1 + view, first + row) + column * access.dtype.itemsize
                    prefetch_vectors(place, self.width * access.dtype.itemsize, 1, to_write=view == 0)

    def _placed(self, sums: list[list[Value]]) -> Iterator[list[tuple[int, Value]]]:
        """Each with its offset in a tile in memory."""
        for row, values in enumerate(sums):
            yield [(row * self.line_bytes + v * self.type.nbytes, value) for v, value in enumerate(values)]

    def _store(self, address: Value, sums: list[list[Value]]) -> None:
        for offset, value in (item for row in self._placed(sums) for item in row):
            self.f.store(address + offset, value)

    def _finish(self, sums: list[list[Value]], first: Value, column: Value) -> None:
        f, finish, lanes = self.f, self.kernel.finish, self.type.lanes
        for is_whole in f.either(column + self.width <= self.columns) if self.kernel.is_ragged else [True]:
            if is_whole and finish.is_brief:
                for row, values in enumerate(sums):
                    outputs = self._outputs(first + row)
                    for vector, value in enumerate(values):
                        finish.emit(value, outputs, column + vector * lanes, self.steps)
                continue
            self._store(self.spare, sums)
            for spare_row in f.range(0, self.tile.rows):
                outputs = self._outputs(first + spare_row)
                for vector in range(self.tile.vectors):
                    at = column + vector * lanes
                    value = f.load(self.type, self.spare + spare_row * self.line_bytes + vector * self.type.nbytes)
                    finish.emit(value, outputs, at, self.steps, None if is_whole else (self.columns - at).maximum(0))
