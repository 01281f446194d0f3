"""The loop kernel for sums that run across rows, as in NHWC: each lane has a group of its own."""

from dataclasses import dataclass, replace

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, Step, vector_type, vectors
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Launch, Task, byte_strides
from anydml.backends.cpu.loops import accumulators as arithmetic
from anydml.backends.cpu.loops.body import (
    Body,
    Emitter,
    LoopKernel,
    Pass,
    Slot,
    grid_arguments,
    launch_loop,
    prefetch_leads,
)
from anydml.backends.cpu.loops.splitting import LONG_ROW
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import Expr, compute_type
from anydml.ir.loop import Loop

# Rows are summed in bands, bands in blocks, and blocks in float64, so the rounding error does not grow with the size.
BAND_ROWS = 4  # these also share one load of the group's values
BLOCK_ROWS = 32
TURNED_COLUMNS = 128
_TILE_PITCH = 8 * TURNED_COLUMNS + CACHE_LINE
_TILE_BYTES = BLOCK_ROWS * _TILE_PITCH
_SLOT_BYTES = 8 * LONG_ROW + 2 * CACHE_LINE  # the odd lines keep slots out of each other's cache sets


@dataclass(frozen=True)
class ColumnReduction(LoopKernel):
    """A block of columns at a time, with their values and running sums in L1. Limited by memory traffic.

    A view that runs down the columns, as NCHW does beside NHWC, is *turned*: the body sees a transposed copy of the
    current block of rows.
    """

    turned: tuple[tuple[int, Access], ...]

    @property
    def slot_count(self) -> int:
        return sum(len(work.group_values) + 3 * len(work.sums) for work in self.body.passes())

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        memory = task.worker_memory()
        free = [memory + number * _SLOT_BYTES for number in range(self.slot_count)]
        tiles = [memory + self.slot_count * _SLOT_BYTES + number * _TILE_BYTES for number in range(len(self.turned))]
        turned = {view: (access, tile) for (view, access), tile in zip(self.turned, tiles, strict=True)}
        for block, width in emit.walk("outer", task.pointers("views"), emit.share()):
            totals: dict[Expr, Slot] = {}
            for work in self.body.passes():
                values, band_sums, block_sums = (
                    {node: Slot(free.pop(), vector_type(node.dtype, emit.lanes)) for node in nodes}
                    for nodes in (work.group_values, work.sums, work.sums)
                )
                new_totals = {n: Slot(free.pop(), vector_type(arithmetic.total_type(n), emit.lanes)) for n in work.sums}
                for column in f.range(0, width, emit.lanes):
                    computed = emit.compute(work.group_values, _rounded(totals, column), block, column, width - column)
                    for slot, value in zip(values.values(), computed, strict=True):
                        slot.store(column, value)
                    for level in band_sums, block_sums, new_totals:
                        for node, slot in level.items():
                            slot.store(column, arithmetic.start(f, node, emit.lanes, level is new_totals))
                totals |= new_totals
                _PassEmitter(emit, work, width, values, band_sums, block_sums, totals, turned).emit_block(block)
            for column in f.range(0, width, emit.lanes):
                emit.run(Pass(self.body.group_stores, [], []), _rounded(totals, column), block, column, width - column)
        emit.finish()


def _rounded(totals: dict[Expr, Slot], column: Value) -> dict[Expr, Value]:
    return {node: arithmetic.rounded(node, slot.load(column)) for node, slot in totals.items()}


@dataclass(frozen=True)
class _PassEmitter:
    emit: Emitter
    work: Pass
    width: Value
    values: dict[Expr, Slot]
    band_sums: dict[Expr, Slot]
    block_sums: dict[Expr, Slot]
    totals: dict[Expr, Slot]
    turned: dict[int, tuple[Access, Value]]  # with its tile

    def emit_block(self, block: list[Value]) -> None:
        f, task = self.emit.f, self.emit.task
        rows, strides = task.integer("rows"), task.integers("row_strides")
        pitches = [f.constant(_TILE_PITCH) if view in self.turned else stride for view, stride in enumerate(strides)]
        for starts, _ in self.emit.walk("inner", block):
            for first in f.range(0, rows, BLOCK_ROWS):
                count = (rows - first).minimum(BLOCK_ROWS)
                firsts = [start + first * stride for start, stride in zip(starts, strides, strict=True)]
                seen = [self.turned[view][1] if view in self.turned else start for view, start in enumerate(firsts)]
                for view in sorted(self.turned.keys() & self.work.loads):
                    copy_transposed(
                        *self._turning(view, firsts), self.width, count, f.target.lanes(self.turned[view][0].dtype)
                    )
                for number in f.range(0, count, BAND_ROWS):
                    self._emit_band(seen, pitches, number, (number + BAND_ROWS).minimum(count))
                for view in sorted(self.turned.keys() & self.work.stores):
                    block_of_view, tile = self._turning(view, firsts)
                    copy_transposed(tile, block_of_view, count, self.width, f.target.lanes(self.turned[view][0].dtype))
                self._move(self.block_sums, self.totals)

    def _turning(self, view: int, firsts: list[Value]) -> tuple[Matrix, Matrix]:
        """A turned view's current block, and its tile."""
        (access, tile), stride = self.turned[view], self.emit.task.integer("lane_strides", view)
        block = Matrix(access, firsts[view], stride, prefetch_lead=BLOCK_ROWS * access.dtype.itemsize)
        return block, Matrix(self.emit.body.accesses[view], tile, _TILE_PITCH)

    def _emit_band(self, starts: list[Value], strides: list[Value], first: Value, end: Value) -> None:
        """Its rows go together where they can, or else one by one. Both ways add in the same order."""
        f = self.emit.f
        is_whole = (end - first).equals(BAND_ROWS)
        for together in f.either(is_whole & self._fills_lines(starts, strides)) if self._may_go_together() else [False]:
            if together:
                self._emit_rows(starts, strides, first, BAND_ROWS, self.block_sums)
                continue
            for number in f.range(first, end):
                self._emit_rows(starts, strides, number, 1, self.band_sums)
            self._move(self.band_sums, self.block_sums)

    def _move(self, sources: dict[Expr, Slot], targets: dict[Expr, Slot]) -> None:
        """Adds the sums of one level to the next, and clears them."""
        for column in self.emit.f.range(0, self.width, self.emit.lanes) if sources else ():
            for node, source in sources.items():
                target = targets[node]
                target.store(column, arithmetic.join(node, target.load(column), source.load(column)))
                source.store(column, arithmetic.start(self.emit.f, node, self.emit.lanes))

    def _may_go_together(self) -> bool:
        def suits(access: Access) -> bool:
            fills_a_line = self.emit.lanes * access.dtype.itemsize >= CACHE_LINE
            return not access.is_slow and (fills_a_line or not access.streaming)

        return all(map(suits, self.emit.body.accesses))

    def _vectors_at_once(self) -> int:
        """As many as fill a line, so that each line is asked for once."""
        return 1 if self.emit.body.vectors > 1 else CACHE_LINE // self.emit.f.target.vector_bytes

    def _fills_lines(self, starts: list[Value], strides: list[Value]) -> Value:
        """Whether each streaming store is of one whole line. With several lines half filled, they run at half speed."""
        offsets = self.emit.f.constant(0)
        for access, start, stride in zip(self.emit.body.accesses, starts, strides, strict=True):
            offsets |= start.convert("ptrtoint", "i64") | stride if access.streaming else 0
        return (offsets % CACHE_LINE).equals(0)

    def _emit_rows(
        self, starts: list[Value], strides: list[Value], first: Value, count: int, sums: dict[Expr, Slot]
    ) -> None:
        emit = self.emit
        rows = [
            [start + (first + n) * stride for start, stride in zip(starts, strides, strict=True)] for n in range(count)
        ]
        for columns, left in vectors(emit.f, self.width, emit.lanes, self._vectors_at_once()):
            known = [{node: slot.load(column) for node, slot in self.values.items()} for column in columns]
            band: list[list[Value]] = [[] for _ in columns]
            for row in rows:
                emit.prefetch(self.work, row, columns[0], len(columns))
                for column, own, so_far in zip(columns, known, band, strict=True):
                    terms = emit.run(self.work, own, row, column, left)
                    so_far[:] = map(arithmetic.join, sums, so_far, terms) if so_far else terms
            for column, so_far in zip(columns, band, strict=True):
                for (node, slot), total in zip(sums.items(), so_far, strict=True):
                    slot.store(column, arithmetic.join(node, slot.load(column), total))


def launch_column_sums(loop: Loop, threads: int) -> Launch:
    body, views, columns = Body.of(loop), loop.reads + loop.writes, loop.sizes[-1]
    turned = {
        number: Access(view.dtype)
        for number, view in enumerate(views)
        if loop.reduced and body.accesses[number].step == Step.STRIDED and view.strides[loop.reduced[-1]] == 1
        if not view.is_counter and view not in loop.indirect_views
    }
    seen = [Access(compute_type(a.dtype)) if number in turned else a for number, a in enumerate(body.accesses)]
    if turned or columns > LONG_ROW:  # what follows in memory belongs to another block
        seen = [replace(access, is_far=False) for access in seen]
    kernel = ColumnReduction(replace(body, accesses=tuple(seen)), tuple(turned.items()))
    kept = [axis for axis in range(len(loop.sizes)) if axis not in loop.reduced]
    most = TURNED_COLUMNS if turned else LONG_ROW
    width = round_up(ceil_div(columns, ceil_div(columns, most)), 32)
    more = grid_arguments(loop, "outer", kept, width) | grid_arguments(loop, "inner", loop.reduced[:-1], width)
    more |= prefetch_leads(loop, max(loop.reduced, default=None), width)
    more["leads"] = [0 if number in turned else lead for number, lead in enumerate(more["leads"])]
    more["rows"] = [loop.sizes[loop.reduced[-1]] if loop.reduced else 1]
    more["row_strides"] = [sum(byte_strides(view, loop.reduced[-1:])) for view in views]
    worker_bytes = kernel.slot_count * _SLOT_BYTES + len(turned) * _TILE_BYTES
    return launch_loop(kernel, loop, width, more, threads, worker_bytes)
