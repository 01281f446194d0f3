"""The loop kernel for sums that run across rows, as in NHWC: each lane has a group of its own."""

from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, Step, vector_type, vectors
from anydml.backends.cpu.codegen.values import Type, Value
from anydml.backends.cpu.launch import Kernel, Launch, Task, byte_strides
from anydml.backends.cpu.loops.body import Body, Emitter, Pass, grid_arguments, launch_loop, prefetch_leads
from anydml.backends.cpu.loops.splitting import LONG_ROW
from anydml.backends.cpu.target import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import FLOAT64, Expr
from anydml.ir.loop import Loop

# Rows are summed in bands, bands in blocks, and blocks in float64, so the rounding error does not grow with the size.
BAND_ROWS = 4  # these also share one load of the group's values
BLOCK_ROWS = 32
_SLOT_BYTES = 8 * LONG_ROW + 2 * CACHE_LINE  # the odd lines keep slots out of each other's cache sets


@dataclass(frozen=True)
class _Slot:
    """A value for each column, in the worker's memory."""

    start: Value
    type: Type

    def load(self, column: Value) -> Value:
        return self.start.function.load(self.type, self.start + column * (self.type.bits // 8))

    def store(self, column: Value, value: Value | float) -> None:
        value = value if isinstance(value, Value) else self.start.function.constant(value, self.type)
        self.start.function.store(self.start + column * (self.type.bits // 8), value)


@dataclass(frozen=True)
class ColumnSums(Kernel):
    """A block of columns at a time, with their values and running sums in L1. Limited by memory traffic."""

    body: Body

    @property
    def slot_count(self) -> int:
        return sum(len(work.group_values) + 3 * len(work.sums) for work in self.body.passes())

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        memory = task.worker_memory()
        free = [memory + number * _SLOT_BYTES for number in range(self.slot_count)]
        for block, width in emit.walk("outer", task.pointers("views"), shared=True):
            totals: dict[Expr, _Slot] = {}
            for work in self.body.passes():
                values, band_sums, block_sums = (
                    {node: _Slot(free.pop(), vector_type(node.dtype, emit.lanes)) for node in nodes}
                    for nodes in (work.group_values, work.sums, work.sums)
                )
                new_totals = {node: _Slot(free.pop(), vector_type(FLOAT64, emit.lanes)) for node in work.sums}
                for column in f.range(0, width, emit.lanes):
                    computed = emit.compute(work.group_values, _rounded(totals, column), block, column, width - column)
                    for slot, value in zip(values.values(), computed, strict=True):
                        slot.store(column, value)
                    for slot in (*band_sums.values(), *block_sums.values(), *new_totals.values()):
                        slot.store(column, 0)
                totals |= new_totals
                _PassEmitter(emit, work, width, values, band_sums, block_sums, totals).emit_block(block)
            for column in f.range(0, width, emit.lanes):
                emit.run(Pass(self.body.group_stores, [], []), _rounded(totals, column), block, column, width - column)
        emit.finish()


def _rounded(totals: dict[Expr, _Slot], column: Value) -> dict[Expr, Value]:
    return {node: slot.load(column).to_float(vector_type(node.dtype, 0).element) for node, slot in totals.items()}


@dataclass(frozen=True)
class _PassEmitter:
    emit: Emitter
    work: Pass
    width: Value
    values: dict[Expr, _Slot]
    band_sums: dict[Expr, _Slot]
    block_sums: dict[Expr, _Slot]
    totals: dict[Expr, _Slot]

    def emit_block(self, block: list[Value]) -> None:
        f, task = self.emit.f, self.emit.task
        rows, strides = task.integer("rows"), task.integers("row_strides")
        for starts, _ in self.emit.walk("inner", block):
            for first in f.range(0, rows, BLOCK_ROWS):
                for number in f.range(first, (first + BLOCK_ROWS).minimum(rows), BAND_ROWS):
                    self._emit_band(starts, strides, number, (number + BAND_ROWS).minimum(rows))
                self._move(self.block_sums, self.totals)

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

    def _move(self, sources: dict[Expr, _Slot], targets: dict[Expr, _Slot]) -> None:
        """Adds the sums of one level to the next, and clears them."""
        for column in self.emit.f.range(0, self.width, self.emit.lanes) if sources else ():
            for node, source in sources.items():
                target = targets[node]
                target.store(column, target.load(column) + source.load(column).to_float(target.type.element))
                source.store(column, 0)

    def _may_go_together(self) -> bool:
        def suits(access: Access) -> bool:
            fills_a_line = self.emit.lanes * access.dtype.itemsize >= CACHE_LINE
            return access.step != Step.STRIDED and (fills_a_line or not access.streaming)

        return all(map(suits, self.emit.body.accesses))

    def _fills_lines(self, starts: list[Value], strides: list[Value]) -> Value:
        """Whether each streaming store is of one whole line. With several lines half filled, they run at half speed."""
        offsets = self.emit.f.constant(0)
        for access, start, stride in zip(self.emit.body.accesses, starts, strides, strict=True):
            offsets |= start.convert("ptrtoint", "i64") | stride if access.streaming else 0
        return (offsets % CACHE_LINE).equals(0)

    def _emit_rows(
        self, starts: list[Value], strides: list[Value], first: Value, count: int, sums: dict[Expr, _Slot]
    ) -> None:
        emit = self.emit
        rows = [
            [start + (first + n) * stride for start, stride in zip(starts, strides, strict=True)] for n in range(count)
        ]
        for (column,), left in vectors(emit.f, self.width, emit.lanes):
            known = {node: slot.load(column) for node, slot in self.values.items()}
            for row in rows:
                emit.prefetch(self.work, row, column, 1)
            terms = [emit.run(self.work, known, row, column, left) for row in rows]
            for slot, own in zip(sums.values(), zip(*terms, strict=True), strict=True):
                slot.store(column, slot.load(column) + sum(own[1:], start=own[0]))


def launch_column_sums(loop: Loop, threads: int) -> Launch:
    kernel, columns = ColumnSums(Body.of(loop)), loop.sizes[-1]
    kept = [axis for axis in range(len(loop.sizes)) if axis not in loop.reduced]
    width = round_up(ceil_div(columns, ceil_div(columns, LONG_ROW)), 32)
    more = grid_arguments(loop, "inner", loop.reduced[:-1], width)
    more |= prefetch_leads(loop, max(loop.reduced, default=None), width)
    more["rows"] = [loop.sizes[loop.reduced[-1]] if loop.reduced else 1]
    more["row_strides"] = [sum(byte_strides(view, loop.reduced[-1:])) for view in loop.reads + loop.writes]
    return launch_loop(kernel, loop, kept, width, more, threads, kernel.slot_count * _SLOT_BYTES)
