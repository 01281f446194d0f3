"""The loop kernel for reductions that run across rows, as in NHWC: each lane has a group of its own."""

import itertools
from dataclasses import dataclass, replace

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, LaneStep, lane_mask, prefetch, vector_type, vectors
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Launch, Task, byte_strides
from anydml.backends.cpu.loops import accumulators
from anydml.backends.cpu.loops.body import (
    Body,
    ColumnBuffer,
    Emitter,
    GroupPass,
    LoopKernel,
    grid_arguments,
    launch_loop,
    prefetch_leads,
)
from anydml.backends.cpu.loops.splitting import LONG_ROW
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import Expr, compute_type
from anydml.ir.loop import Loop

# Accumulators have three levels, so that a sum's rounding error does not grow with the size. The first takes a *set*
# of rows, the second a block of sets, and the final one, in float64, takes the blocks. Where the rows follow each other
# in memory, a set has a row from each quarter of them, since four streams are read more quickly than one.
SET_ROWS = 4  # which also share one load of the group's values
BLOCK_ROWS = 32
EDGE_LEAD_ROWS = 2  # how far ahead the line that two streamed rows share is prefetched
TRANSPOSED_COLUMNS = 128
_TILE_PITCH = 8 * TRANSPOSED_COLUMNS + CACHE_LINE
_TILE_BYTES = BLOCK_ROWS * _TILE_PITCH
_BUFFER_BYTES = 8 * LONG_ROW + 2 * CACHE_LINE  # the spare lines keep buffers out of each other's cache sets


@dataclass(frozen=True)
class ColumnReduction(LoopKernel):
    """Takes a block of columns at a time, with their values and accumulators in L1. Limited by memory traffic.

    A view that runs down the columns, as NCHW does beside NHWC, goes through a tile: the body sees a transposed copy of
    the current block of rows.
    """

    transposed: tuple[tuple[int, Access], ...]
    streams_side_by_side: bool

    @property
    def buffer_count(self) -> int:
        return sum(len(work.group_values) + 3 * len(work.reductions) for work in self.body.passes())

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        memory = task.worker_memory()
        free = [memory + number * _BUFFER_BYTES for number in range(self.buffer_count)]
        tiles = [
            memory + self.buffer_count * _BUFFER_BYTES + number * _TILE_BYTES for number in range(len(self.transposed))
        ]
        transposed = {view: (access, tile) for (view, access), tile in zip(self.transposed, tiles, strict=True)}
        for block, width in emit.walk("outer", task.pointers("views"), emit.share()):
            final_level: dict[Expr, ColumnBuffer] = {}
            for work in self.body.passes():
                values, first_level, second_level = (
                    {node: ColumnBuffer(free.pop(), vector_type(node.dtype, emit.lanes)) for node in nodes}
                    for nodes in (work.group_values, work.reductions, work.reductions)
                )
                new_final_level = {
                    n: ColumnBuffer(free.pop(), vector_type(accumulators.accumulator_type(n), emit.lanes))
                    for n in work.reductions
                }
                for column in f.range(0, width, emit.lanes):
                    results = _rounded(final_level, column)
                    computed = emit.compute(work.group_values, results, block, column, width - column)
                    for buffer, value in zip(values.values(), computed, strict=True):
                        buffer.store(column, value)
                    for node, buffer in new_final_level.items():
                        buffer.store(column, accumulators.start(f, node, emit.lanes, is_wide=True))
                final_level |= new_final_level
                pass_emitter = _PassEmitter(
                    emit=emit,
                    work=work,
                    width=width,
                    values=values,
                    first_level=first_level,
                    second_level=second_level,
                    final_level=final_level,
                    transposed=transposed,
                    streams_side_by_side=self.streams_side_by_side,
                )
                pass_emitter.emit_block(block)
            for column in f.range(0, width, emit.lanes):
                results = _rounded(final_level, column)
                emit.run(GroupPass(self.body.group_stores, [], []), results, block, column, width - column)
        emit.finish()


def _rounded(final_level: dict[Expr, ColumnBuffer], column: Value) -> dict[Expr, Value]:
    return {node: accumulators.rounded(node, buffer.load(column)) for node, buffer in final_level.items()}


@dataclass(frozen=True)
class _PassEmitter:
    emit: Emitter
    work: GroupPass
    width: Value
    values: dict[Expr, ColumnBuffer]
    first_level: dict[Expr, ColumnBuffer]
    second_level: dict[Expr, ColumnBuffer]
    final_level: dict[Expr, ColumnBuffer]
    transposed: dict[int, tuple[Access, Value]]  # with its tile
    streams_side_by_side: bool

    def emit_block(self, block: list[Value]) -> None:
        f = self.emit.f
        task = self.emit.task
        rows = task.integer("rows")
        strides = task.integers("row_strides")
        pitches = [
            f.constant(_TILE_PITCH) if view in self.transposed else stride for view, stride in enumerate(strides)
        ]
        for starts, _ in self.emit.walk("inner", block):
            for first in f.range(0, rows, BLOCK_ROWS):
                count = (rows - first).minimum(BLOCK_ROWS)
                firsts = [start + first * stride for start, stride in zip(starts, strides, strict=True)]
                seen = [
                    self.transposed[view][1] if view in self.transposed else start for view, start in enumerate(firsts)
                ]
                for view in sorted(self.transposed.keys() & self.work.loads):
                    copy_transposed(
                        *self._block_and_tile(view, firsts),
                        self.width,
                        count,
                        f.target.lanes(self.transposed[view][0].dtype),
                    )
                self._clear(self.second_level)
                if self.transposed:
                    self._emit_row_sets(seen, pitches, f.constant(0), count)
                else:
                    self._emit_row_sets(starts, strides, first, first + count)
                for view in sorted(self.transposed.keys() & self.work.stores):
                    block_of_view, tile = self._block_and_tile(view, firsts)
                    copy_transposed(
                        tile, block_of_view, count, self.width, f.target.lanes(self.transposed[view][0].dtype)
                    )
                self._join(self.second_level, self.final_level)

    def _block_and_tile(self, view: int, firsts: list[Value]) -> tuple[Matrix, Matrix]:
        """A transposed view's current block, and its tile."""
        access, tile = self.transposed[view]
        stride = self.emit.task.integer("lane_strides", view)
        block = Matrix(access, firsts[view], stride, prefetch_lead=BLOCK_ROWS * access.dtype.itemsize)
        return block, Matrix(self.emit.body.accesses[view], tile, _TILE_PITCH)

    def _emit_row_sets(self, starts: list[Value], strides: list[Value], first: Value, end: Value) -> None:
        """Reduces a block, unrolling each set where it can. Both ways add in the same order.

        `first` and `end` count rows. Those that are left over at the end make a smaller set.
        """
        f = self.emit.f
        set_step, member_step = self.emit.task.integers("set_steps")
        head, fills_lines = self._line_start(starts, strides)

        def row(number: Value) -> list[Value]:
            return [start + number * stride for start, stride in zip(starts, strides, strict=True)]

        for position in f.range(first, end, SET_ROWS):
            size = (end - position).minimum(SET_ROWS)
            is_whole = size.equals(SET_ROWS)
            number, step = is_whole.select(position // SET_ROWS * set_step, position), is_whole.select(member_step, 1)
            for is_unrolled in f.either(is_whole & fills_lines) if self._can_unroll_rows() else [False]:
                if is_unrolled:
                    members = [row(number + step * member) for member in range(SET_ROWS)]
                    if head is None:
                        self._emit_rows(members, self.second_level)
                    else:
                        self._emit_streamed_rows(members, strides, head)
                    continue
                self._clear(self.first_level)
                for member in f.range(0, size):
                    self._emit_rows([row(number + step * member)], self.first_level)
                self._join(self.first_level, self.second_level)

    def _clear(self, level: dict[Expr, ColumnBuffer]) -> None:
        for column in self.emit.f.range(0, self.width, self.emit.lanes) if level else []:
            for node, buffer in level.items():
                buffer.store(column, accumulators.start(self.emit.f, node, self.emit.lanes))

    def _join(self, sources: dict[Expr, ColumnBuffer], targets: dict[Expr, ColumnBuffer]) -> None:
        """Joins the accumulators of one level into the next level."""
        for column in self.emit.f.range(0, self.width, self.emit.lanes) if sources else []:
            for node, source in sources.items():
                target = targets[node]
                target.store(column, accumulators.join(node, target.load(column), source.load(column)))

    def _can_unroll_rows(self) -> bool:
        def suits(access: Access) -> bool:
            fills_a_line = self._vectors_at_once() * self.emit.lanes * access.dtype.itemsize >= CACHE_LINE
            may_stream = fills_a_line and self.streams_side_by_side
            return not access.is_slow and (may_stream or not access.streaming)

        return all(map(suits, self.emit.body.accesses))

    def _vectors_at_once(self) -> int:
        """As many vectors as fill a cache line, so that each line is prefetched once."""
        return 1 if self.emit.body.vectors > 1 else CACHE_LINE // self.emit.f.target.vector_bytes

    def _line_start(self, starts: list[Value], strides: list[Value]) -> tuple[Value | None, Value]:
        """The first column that starts a line of a streamed output, and whether it does so in all their rows.

        With several lines half filled, streaming stores run at half speed.
        """
        head, offsets = None, self.emit.f.constant(0)
        for view in self.work.stores:
            if (access := self.emit.body.accesses[view]).streaming:
                address, size = starts[view].convert("ptrtoint", "i64"), access.dtype.itemsize
                head = (-address % CACHE_LINE // size).minimum(self.width) if head is None else head
                offsets |= address + head * size | strides[view]
        return head, (offsets % CACHE_LINE).equals(0)

    def _emit_rows(self, rows: list[list[Value]], level: dict[Expr, ColumnBuffer]) -> None:
        for columns, left in vectors(self.emit.f, self.width, self.emit.lanes, self._vectors_at_once()):
            self._emit_vectors(self.emit, rows, level, columns, left)

    def _emit_streamed_rows(self, rows: list[list[Value]], strides: list[Value], head: Value) -> None:
        """Streams the whole lines from the column `head` on. The columns on either side get plain stores."""
        f, lanes = self.emit.f, self.emit.lanes
        step = self._vectors_at_once() * lanes
        tail = self.width - (self.width - head) % step
        for first in f.range(head, tail, step):
            self._emit_vectors(self.emit, rows, self.second_level, [first + n for n in range(0, step, lanes)], None)
        edge = self.emit.for_edges()
        with f.when((head > 0) | (tail < self.width)):
            for row, view in itertools.product(rows, self.work.stores):
                prefetch(row[view] + EDGE_LEAD_ROWS * strides[view], level=1, to_write=True)
            for side in f.range(0, 2):
                end = side.equals(0).select(head, self.width)
                for column in f.range(side * tail, end, edge.lanes):
                    self._emit_vectors(edge, rows, self.second_level, [column], end - column)

    def _emit_vectors(
        self,
        emit: Emitter,
        rows: list[list[Value]],
        level: dict[Expr, ColumnBuffer],
        columns: list[Value],
        left: Value | None,
    ) -> None:
        known = [{node: kept.of(emit.lanes).load(at) for node, kept in self.values.items()} for at in columns]
        partials: list[list[Value]] = [[] for _ in columns]
        for row in rows:
            emit.prefetch(self.work, row, columns[0], len(columns))
            for column, own, so_far in zip(columns, known, partials, strict=True):
                terms = emit.run(self.work, own, row, column, left)
                so_far[:] = map(accumulators.join, level, so_far, terms) if so_far else terms
        for column, so_far in zip(columns, partials, strict=True):
            for (node, buffer), partial in zip(level.items(), so_far, strict=True):
                old = buffer.of(emit.lanes).load(column)
                new = accumulators.join(node, old, partial)
                buffer.store(column, new if left is None else lane_mask(left, emit.lanes).select(new, old))


def launch_column_reduction(loop: Loop, target: Target, threads: int) -> Launch:
    body = Body.of(loop, target)
    views = loop.reads + loop.writes
    columns = loop.sizes[-1]
    transposed = {
        number: Access(view.dtype)
        for number, view in enumerate(views)
        if loop.reduced and body.accesses[number].step == LaneStep.STRIDED and view.strides[loop.reduced[-1]] == 1
        if not view.is_counter and view not in loop.indirect_views
    }
    seen = [Access(compute_type(a.dtype)) if number in transposed else a for number, a in enumerate(body.accesses)]
    has_gaps = bool(transposed or columns > LONG_ROW)
    if has_gaps:  # what follows in memory belongs to another block
        seen = [replace(access, is_beyond_l2=False) for access in seen]
    kernel = ColumnReduction(
        replace(body, accesses=tuple(seen)), tuple(transposed.items()), target.streams_side_by_side
    )
    kept = [axis for axis in range(len(loop.sizes)) if axis not in loop.reduced]
    max_columns = TRANSPOSED_COLUMNS if transposed else LONG_ROW
    width = round_up(ceil_div(columns, ceil_div(columns, max_columns)), 32)
    arguments = grid_arguments(loop, "outer", kept, width) | grid_arguments(loop, "inner", loop.reduced[:-1], width)
    # On Zen 2, prefetching later rows costs a fifth more time than it saves.
    next_axis = None if target.is_early_zen else max(loop.reduced, default=None)
    arguments |= prefetch_leads(loop, target, next_axis, width, streams=1 if has_gaps else SET_ROWS)
    arguments["leads"] = [0 if number in transposed else lead for number, lead in enumerate(arguments["leads"])]
    rows = loop.sizes[loop.reduced[-1]] if loop.reduced else 1
    arguments |= {"rows": [rows], "set_steps": [SET_ROWS, 1] if has_gaps else [1, rows // SET_ROWS]}
    arguments["row_strides"] = [sum(byte_strides(view, loop.reduced[-1:])) for view in views]
    worker_bytes = kernel.buffer_count * _BUFFER_BYTES + len(transposed) * _TILE_BYTES
    return launch_loop(kernel, loop, width, arguments, threads, worker_bytes)
