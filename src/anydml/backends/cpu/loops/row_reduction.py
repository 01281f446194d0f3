"""The loop kernel for reductions that run along the rows, as over a channel of NCHW or the last axis of a softmax."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function, Variable
from anydml.backends.cpu.codegen.memory import is_beyond_cache, vector_type
from anydml.backends.cpu.codegen.values import Type, Uniform, Value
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
from anydml.backends.cpu.loops.elementwise import emit_row
from anydml.backends.cpu.target import Target
from anydml.core.layout import round_up
from anydml.ir.expr import Expr
from anydml.ir.loop import Loop
from anydml.symbolic import larger, smaller

BLOCK = 1024  # elements that are reduced in the compute type, before they join a float64 accumulator
# Short groups take each pass together, up to this many elements, which hides the latency of each group's result.
BATCH_ELEMENTS = 2048
MAX_BATCHED = 32
SHORT_GROUP = 256
MAX_MEMOIZED = 1 << 17  # elements of a group, which then stay in L2


@dataclass(frozen=True)
class RowReduction(LoopKernel):
    """Takes a batch of groups at a time, which later passes find in the cache. Limited by memory traffic."""

    is_short: bool  # each group is one row, too short to need float64 accumulators
    memoizes: bool

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        batch = task.integer("batch")
        starts = task.pointers("views")
        start, stop = emit.share()
        results: dict[Expr, ColumnBuffer] = {}
        passes = self.body.passes(self.memoizes)
        memos = list(dict.fromkeys(node for work in passes for node in work.saves))

        def groups(first: Value) -> Iterator[tuple[list[Value], Value, dict[Expr, Value]]]:
            """Yields each group of a batch, with its number in the batch and its results so far."""
            number = f.variable(0)
            for group, _ in emit.walk("outer", starts, (first, (first + batch).minimum(stop))):
                known = {
                    node: Uniform.spread(buffer.load(number.value), emit.lanes) for node, buffer in results.items()
                }
                yield group, number.value, dict(known)
                number.value += 1

        for first in f.range(start, stop, batch):
            for work in passes:
                types = {node: vector_type(node.dtype, 1) for node in work.reductions}
                new = {node: ColumnBuffer(f.stack_memory(Type(t.element, MAX_BATCHED)), t) for node, t in types.items()}
                position = f.variable(0)
                for group, number, known in groups(first):
                    for node, accumulator in self._emit_pass(emit, work, known, group, memos, position).items():
                        result = accumulator.fold(functools.partial(accumulators.join, node))
                        new[node].store(number, accumulators.rounded(node, result))
                results |= new
            if self.body.group_stores:
                for group, _, known in groups(first):
                    emit.run(GroupPass(self.body.group_stores, [], []), known, group)
        emit.finish()

    def _emit_pass(
        self,
        emit: Emitter,
        work: GroupPass,
        known: dict[Expr, Value],
        group: list[Value],
        memos: list[Expr],
        position: Variable,
    ) -> dict[Expr, Value]:
        """`position` counts the elements of the batch, in whole vectors."""
        f = emit.f
        task = emit.task
        emit.compute(work.group_values, known, group)
        running = {node: f.variable(accumulators.start(f, node, emit.lanes, is_wide=True)) for node in work.reductions}
        for row, length in [(group, task.integer("length"))] if self.is_short else emit.walk("inner", group):
            kept = {}
            for number, node in enumerate(memos):
                memory = (
                    task.worker_memory() + number * task.integer("memo_bytes") + position.value * node.dtype.itemsize
                )
                kept[node] = ColumnBuffer(memory, vector_type(node.dtype, emit.lanes))
            terms = emit_row(emit, work, known, row, length, kept, self.is_short)
            position.value += (length + emit.lanes - 1) & -emit.lanes
            if self.is_short:
                return dict(zip(running, terms, strict=True))
            for node, term in zip(running, terms, strict=True):
                running[node].value = accumulators.join(node, running[node].value, term)
        return {node: accumulator.value for node, accumulator in running.items()}


def launch_row_reduction(loop: Loop, target: Target, threads: int) -> Launch:
    body = Body.of(loop, target)
    kept = [axis for axis in range(len(loop.sizes)) if axis not in loop.reduced]
    group = math.prod(loop.sizes[axis] for axis in loop.reduced[:-1]) * round_up(loop.sizes[-1], 16 * body.vectors)
    memos = {node for work in body.passes(memoizing=True) for node in work.saves}
    if memos and group > MAX_MEMOIZED:
        memos.clear()
    kernel = RowReduction(body, is_short=len(loop.reduced) == 1 and group <= SHORT_GROUP, memoizes=bool(memos))
    batch = smaller(larger(BATCH_ELEMENTS // group, 1), MAX_BATCHED)
    memo_bytes = batch * group * max((node.dtype.itemsize for node in memos), default=0)
    arguments = grid_arguments(loop, "outer", kept, BLOCK) | grid_arguments(loop, "inner", loop.reduced, BLOCK)
    arguments |= prefetch_leads(loop, target, max(loop.reduced[:-1] or kept, default=None), loop.sizes[-1])
    if _is_one_cached_stream(loop, body, target):
        arguments["leads"] = []
    if memos:  # the hardware prefetcher is idle during the later passes over a group
        arguments["leads"] = arguments["leads"] or [sum(byte_strides(view, kept[-1:])) for view in loop.loads]
    arguments |= {"batch": [batch], "memo_bytes": [memo_bytes]}
    return launch_loop(kernel, loop, BLOCK, arguments, threads, len(memos) * memo_bytes)


def _is_one_cached_stream(loop: Loop, body: Body, target: Target) -> bool:
    """The hardware prefetcher follows such a stream, and on Zen 4 software prefetches as well cost a fifth."""
    is_in_order = len(loop.reduced) == 1 and any(access.is_beyond_l2 for access in body.accesses[: len(loop.loads)])
    return is_in_order and not is_beyond_cache(target, *loop.reads, *loop.writes)
