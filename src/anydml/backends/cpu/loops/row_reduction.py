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
    Emitter,
    LoopKernel,
    Pass,
    Slot,
    grid_arguments,
    launch_loop,
    prefetch_leads,
)
from anydml.backends.cpu.loops.elementwise import emit_row
from anydml.core.layout import round_up
from anydml.ir.expr import Expr
from anydml.ir.loop import Loop

BLOCK = 1024  # elements that are summed in the compute type, before they join a float64 total
BATCH_ELEMENTS = 2048  # short groups take each pass together, so that one's result is not waited for at once
MOST_BATCHED = 32
SHORT_GROUP = 256
MOST_REMEMBERED = 1 << 17  # elements of a group, which then stay in L2


@dataclass(frozen=True)
class RowReduction(LoopKernel):
    """A batch of groups at a time, which later stages find in the cache. Limited by memory."""

    is_short: bool  # each group is one row, too short to need float64 totals
    remembers: bool

    def emit_task(self, f: Function, task: Task) -> None:
        emit, batch = Emitter(f, task, self.body), task.integer("batch")
        starts, (start, stop), results = task.pointers("views"), emit.share(), dict[Expr, Slot]()
        passes = self.body.passes(self.remembers)
        memos = list(dict.fromkeys(node for work in passes for node in work.remembers))

        def groups(first: Value) -> Iterator[tuple[list[Value], Value, dict[Expr, Value]]]:
            """Each of a batch, with its number there and its results so far."""
            number = f.variable(0)
            for group, _ in emit.walk("outer", starts, (first, (first + batch).minimum(stop))):
                known = {node: Uniform.spread(slot.load(number.value), emit.lanes) for node, slot in results.items()}
                yield group, number.value, dict(known)
                number.value += 1

        for first in f.range(start, stop, batch):
            for work in passes:
                types = {node: vector_type(node.dtype, 1) for node in work.sums}
                new = {node: Slot(f.stack_memory(Type(t.element, MOST_BATCHED)), t) for node, t in types.items()}
                place = f.variable(0)
                for group, number, known in groups(first):
                    for node, total in self._emit_pass(emit, work, known, group, memos, place).items():
                        new[node].store(
                            number, accumulators.rounded(node, total.fold(functools.partial(accumulators.join, node)))
                        )
                results |= new
            for group, _, known in groups(first) if self.body.group_stores else ():
                emit.run(Pass(self.body.group_stores, [], []), known, group)
        emit.finish()

    def _emit_pass(
        self,
        emit: Emitter,
        work: Pass,
        known: dict[Expr, Value],
        group: list[Value],
        memos: list[Expr],
        place: Variable,
    ) -> dict[Expr, Value]:
        """`place` counts the elements of the batch, in whole vectors."""
        f, task = emit.f, emit.task
        emit.compute(work.group_values, known, group)
        sums = {node: f.variable(accumulators.start(f, node, emit.lanes, is_total=True)) for node in work.sums}
        for row, length in [(group, task.integer("length"))] if self.is_short else emit.walk("inner", group):
            kept = {}
            for number, node in enumerate(memos):
                memory = task.worker_memory() + number * task.integer("memo_bytes") + place.value * node.dtype.itemsize
                kept[node] = Slot(memory, vector_type(node.dtype, emit.lanes))
            terms = emit_row(emit, work, known, row, length, kept, self.is_short)
            place.value += (length + emit.lanes - 1) & -emit.lanes
            if self.is_short:
                return dict(zip(sums, terms, strict=True))
            for node, term in zip(sums, terms, strict=True):
                sums[node].value = accumulators.join(node, sums[node].value, term)
        return {node: total.value for node, total in sums.items()}


def launch_row_sums(loop: Loop, threads: int) -> Launch:
    body, kept = Body.of(loop), [axis for axis in range(len(loop.sizes)) if axis not in loop.reduced]
    group = math.prod(loop.sizes[axis] for axis in loop.reduced[:-1]) * round_up(loop.sizes[-1], 16 * body.vectors)
    memos = {node for work in body.passes(group <= MOST_REMEMBERED) for node in work.remembers}
    kernel = RowReduction(body, len(loop.reduced) == 1 and group <= SHORT_GROUP, bool(memos))
    batch = min(max(BATCH_ELEMENTS // group, 1), MOST_BATCHED)
    memo_bytes = batch * group * max((node.dtype.itemsize for node in memos), default=0)
    more = grid_arguments(loop, "outer", kept, BLOCK) | grid_arguments(loop, "inner", loop.reduced, BLOCK)
    more |= prefetch_leads(loop, max(loop.reduced[:-1] or kept, default=None), loop.sizes[-1])
    if _is_one_cached_stream(loop, body):
        more["leads"] = []
    if memos:  # the processor's own prefetcher rests while a group is gone over again
        more["leads"] = more["leads"] or [sum(byte_strides(view, kept[-1:])) for view in loop.loads]
    more |= {"batch": [batch], "memo_bytes": [memo_bytes]}
    return launch_loop(kernel, loop, BLOCK, more, threads, len(memos) * memo_bytes)


def _is_one_cached_stream(loop: Loop, body: Body) -> bool:
    """The processor follows that by itself, and on Zen 4 asking as well costs a fifth."""
    is_in_order = len(loop.reduced) == 1 and any(access.is_far for access in body.accesses[: len(loop.loads)])
    return is_in_order and not is_beyond_cache(*loop.reads, *loop.writes)
