"""The loop kernel without reductions, and the walk along a row that others share with it."""

from collections.abc import Mapping
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import instruction_count
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Step, lane_mask, vectors
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Launch, Task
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
from anydml.ir.decompositions.loops import transposed_axis
from anydml.ir.expr import Expr, frontier
from anydml.ir.loop import Loop, varying

SHORT_ROW = 64
SEGMENT = 4096  # elements of a row that tasks deal in
CROSSING_SEGMENT = 64  # so few that the lines of a transposed view are still cached when the next row wants them


def emit_row(
    emit: Emitter,
    work: Pass,
    known: dict[Expr, Value],
    row: list[Value],
    length: Value,
    kept: Mapping[Expr, Slot] = {},
    is_short: bool = False,
) -> list[Value]:
    """Returns each reduction over the row, still spread over the lanes. `kept` says where the pass's memos lie."""
    f, accesses = emit.f, emit.body.accesses
    changing, known = varying(work.roots, [access.step != Step.BROADCAST for access in accesses]), dict(known)
    emit.compute(frontier(work.roots, lambda node: node not in changing), known, row)
    instructions = instruction_count(work.roots, {*work.recalls, *work.group_values})
    is_light = instructions < 20 and not any(access.is_slow for access in accesses)
    unroll = 4 // emit.body.vectors if is_light and not is_short else 1
    sums = [f.variable(accumulators.start(f, node, emit.lanes)) for node in work.sums]
    for columns, count in vectors(f, length, emit.lanes, unroll):
        emit.prefetch(work, row, columns[0], len(columns))
        terms = [emit.run(work, known, row, column, count, kept) for column in columns]
        for node, total, own in zip(work.sums, sums, zip(*terms, strict=True), strict=True):
            term = accumulators.join_pairwise(node, own)
            term = (
                term
                if count is None
                else lane_mask(count, emit.lanes).select(term, accumulators.start(f, node, emit.lanes))
            )
            total.value = accumulators.join(node, total.value, term)
    return [total.value for total in sums]


@dataclass(frozen=True)
class Elementwise(LoopKernel):
    """out[i] = formula(in[i]). Limited by memory traffic, unless the formula is transcendental."""

    is_short: bool  # its rows are too short for an unrolled turn, and would go as masked vectors

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        for row, length in emit.walk("outer", task.pointers("views"), emit.share()):
            emit_row(emit, Pass(self.body.stores, [], []), {}, row, length, is_short=self.is_short)
        emit.finish()


def launch_elementwise(loop: Loop, threads: int) -> Launch:
    axes, crossing = list(range(len(loop.sizes))), transposed_axis(loop)
    if crossing is not None:
        axes.append(axes.pop(crossing))
    segment = SEGMENT if crossing is None else CROSSING_SEGMENT
    more = grid_arguments(loop, "outer", axes, segment)
    more |= prefetch_leads(loop, len(axes) - 2 if len(axes) > 1 else None, loop.sizes[-1])
    kernel = Elementwise(Body.of(loop), len(axes) > 1 and loop.sizes[-1] < SHORT_ROW)
    return launch_loop(kernel, loop, segment, more, threads)
