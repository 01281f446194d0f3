"""The loop kernel for groups of short rows that lie side by side, as the channels of small NCHW planes do."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import is_transcendental
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import is_beyond_cache, vector_type
from anydml.backends.cpu.codegen.values import Uniform, Value
from anydml.backends.cpu.launch import Launch, Task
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
from anydml.backends.cpu.loops.elementwise import emit_row
from anydml.backends.cpu.loops.row_reduction import BLOCK
from anydml.backends.cpu.loops.splitting import SMALL_LOOP
from anydml.backends.cpu.target import Target
from anydml.ir.expr import Expr, walk
from anydml.ir.loop import Loop

BATCH = 32  # groups
SMALL_PLANE = 128  # elements; on Zen 5, planes of 14x14 are as quick one group at a time
MAX_NARROW_ROWS = 16  # that are added up in the compute type
_VECTOR_BYTES = 8 * 32  # of the widest accumulator
_BUFFER_BYTES = (BATCH + 1) * _VECTOR_BYTES  # the spare lines keep buffers out of each other's cache sets


@dataclass(frozen=True)
class PlaneReduction(LoopKernel):
    """Takes one row from each of a batch of groups in turn, which walks memory in order. Limited by memory traffic.

    Each group's values and accumulators wait in L1 between its rows.
    """

    is_wide: bool  # the rows are added up in float64

    @property
    def buffer_count(self) -> int:
        return sum(len(work.group_values) + 2 * len(work.reductions) for work in self.body.passes())

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        free = [task.worker_memory() + number * _BUFFER_BYTES for number in range(self.buffer_count)]
        starts = task.pointers("views")
        start, stop = emit.share()
        for first in f.range(start, stop, BATCH):
            batch = _Batch(emit, starts, (first, (first + BATCH).minimum(stop)), free, self.is_wide)
            results: dict[Expr, ColumnBuffer] = {}
            for work in self.body.passes():
                results |= batch.emit_pass(work, results)
            if self.body.group_stores:
                for group, _, known in batch.groups(results):
                    emit.run(GroupPass(self.body.group_stores, [], []), known, group)
        emit.finish()


@dataclass(frozen=True)
class _Batch:
    emit: Emitter
    starts: list[Value]
    span: tuple[Value, Value]
    free_buffers: list[Value]
    is_wide: bool

    def groups(self, values: dict[Expr, ColumnBuffer]) -> Iterator[tuple[list[Value], Value, dict[Expr, Value]]]:
        """Yields each group's first row, its number in the batch, and its `values`."""
        number = self.emit.f.variable(0)
        for group, _ in self.emit.walk("outer", self.starts, self.span):
            own = number.value
            yield group, own, {node: Uniform.spread(kept.load(own), self.emit.lanes) for node, kept in values.items()}
            number.value = own + 1

    def emit_pass(self, work: GroupPass, results: dict[Expr, ColumnBuffer]) -> dict[Expr, ColumnBuffer]:
        """Returns the results of the pass's reductions, given those of the earlier passes."""
        emit = self.emit
        f = emit.f
        lanes = emit.lanes
        values, new_results = (
            {node: ColumnBuffer(self.free_buffers.pop(), vector_type(node.dtype, 1)) for node in nodes}
            for nodes in (work.group_values, work.reductions)
        )
        initial = {node: accumulators.start(f, node, lanes, self.is_wide) for node in work.reductions}
        running = {node: ColumnBuffer(self.free_buffers.pop(), value.type) for node, value in initial.items()}
        for group, number, known in self.groups(results):
            for buffer, value in zip(values.values(), emit.compute(work.group_values, known, group), strict=True):
                buffer.store(number, value.shuffle([0]))
            for node, buffer in running.items():
                buffer.store(number * lanes, initial[node])
        for offsets, length in emit.walk("inner", [f.constant(0)] * len(self.starts)):
            for group, number, known in self.groups(values):
                row = [start + offset for start, offset in zip(group, offsets, strict=True)]
                terms = emit_row(emit, work, known, row, length, is_short=True)
                for (node, buffer), term in zip(running.items(), terms, strict=True):
                    buffer.store(number * lanes, accumulators.join(node, buffer.load(number * lanes), term))
        for number in f.range(0, self.span[1] - self.span[0]):
            for node, buffer in running.items():
                result = buffer.load(number * lanes).fold(functools.partial(accumulators.join, node))
                new_results[node].store(number, accumulators.rounded(node, result))
        return new_results


def has_small_planes(loop: Loop) -> bool:
    """Whether a group has several short rows, and the next group's rows follow them in memory."""
    last = len(loop.sizes) - 1
    is_interleaved = len(loop.reduced) > 1 and loop.reduced[-1] == last and last - 1 not in loop.reduced
    if not is_interleaved or loop.sizes[last] >= SMALL_PLANE or math.prod(loop.sizes) < SMALL_LOOP:
        return False
    return not any(map(is_transcendental, walk(loop.values)))  # `RowReduction` memoizes those between passes


def launch_plane_reduction(loop: Loop, target: Target, threads: int) -> Launch:
    kept = [axis for axis in range(len(loop.sizes)) if axis not in loop.reduced]
    rows = math.prod(loop.sizes[axis] for axis in loop.reduced[:-1])
    kernel = PlaneReduction(Body.of(loop, target), is_wide=rows > MAX_NARROW_ROWS)
    arguments = grid_arguments(loop, "outer", kept, BLOCK) | grid_arguments(loop, "inner", loop.reduced, BLOCK)
    prefetches = target.gains_from_plane_prefetch(is_beyond_cache(target, *loop.reads, *loop.writes))
    arguments |= prefetch_leads(loop, target, kept[-1] if prefetches else None, loop.sizes[-1])
    return launch_loop(kernel, loop, BLOCK, arguments, threads, kernel.buffer_count * _BUFFER_BYTES)
