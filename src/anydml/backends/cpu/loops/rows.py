"""Loop kernels that walk a row at a time: without sums, and with sums that run along the row."""

import functools
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import instruction_count
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Step, lane_mask, vectors
from anydml.backends.cpu.codegen.values import Uniform, Value
from anydml.backends.cpu.launch import Launch, Task
from anydml.backends.cpu.loops import totals
from anydml.backends.cpu.loops.body import Body, Emitter, LoopKernel, Pass, grid_arguments, launch_loop, prefetch_leads
from anydml.backends.rewrites.loops import crossing_axis
from anydml.ir.expr import Expr, frontier
from anydml.ir.loop import Loop, varying

SEGMENT = 4096  # elements of a row that tasks deal in
BLOCK = 1024  # elements that are summed in the compute type, before they join a float64 total
CROSSING_SEGMENT = 64  # so few that the lines of a transposed view are still cached when the next row wants them


def emit_row(emit: Emitter, work: Pass, known: dict[Expr, Value], row: list[Value], length: Value) -> list[Value]:
    """Returns each sum over the row, still spread over the lanes."""
    f, accesses = emit.f, emit.body.accesses
    changing, known = varying(work.roots, [access.step != Step.BROADCAST for access in accesses]), dict(known)
    emit.compute(frontier(work.roots, lambda node: node not in changing), known, row)
    is_light = instruction_count(work.roots) < 20 and not any(access.is_slow for access in accesses)
    unroll = 4 if is_light else 1
    sums = [f.variable(totals.start(f, node, emit.lanes)) for node in work.sums]
    for columns, count in vectors(f, length, emit.lanes, unroll):
        emit.prefetch(work, row, columns[0], len(columns))
        terms = [emit.run(work, known, row, column, count) for column in columns]
        for node, total, own in zip(work.sums, sums, zip(*terms, strict=True), strict=True):
            term = totals.join_pairwise(node, own)
            term = (
                term if count is None else lane_mask(count, emit.lanes).select(term, totals.start(f, node, emit.lanes))
            )
            total.value = totals.join(node, total.value, term)
    return [total.value for total in sums]


@dataclass(frozen=True)
class Elementwise(LoopKernel):
    """out[i] = formula(in[i]). Limited by memory traffic, unless the formula is transcendental."""

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        for row, length in emit.walk("outer", task.pointers("views"), shared=True):
            emit_row(emit, Pass(self.body.stores, [], []), {}, row, length)
        emit.finish()


@dataclass(frozen=True)
class RowSums(LoopKernel):
    """A group at a time, such as one channel of NCHW, which later stages find in the cache. Limited by memory."""

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        for group, _ in emit.walk("outer", task.pointers("views"), shared=True):
            known: dict[Expr, Value] = {}
            for work in self.body.passes():
                emit.compute(work.group_values, known, group)
                sums = {node: f.variable(totals.start(f, node, emit.lanes, is_total=True)) for node in work.sums}
                for row, length in emit.walk("inner", group):
                    for node, term in zip(sums, emit_row(emit, work, known, row, length), strict=True):
                        sums[node].value = totals.join(node, sums[node].value, term)
                for node, total in sums.items():
                    single = totals.rounded(node, total.value.fold(functools.partial(totals.join, node)))
                    known[node] = Uniform.spread(single, emit.lanes)
            emit.run(Pass(self.body.group_stores, [], []), known, group)
        emit.finish()


def launch_elementwise(loop: Loop, threads: int) -> Launch:
    axes, crossing = list(range(len(loop.sizes))), crossing_axis(loop)
    if crossing is not None:
        axes.append(axes.pop(crossing))
    segment = SEGMENT if crossing is None else CROSSING_SEGMENT
    more = grid_arguments(loop, "outer", axes, segment)
    more |= prefetch_leads(loop, len(axes) - 2 if len(axes) > 1 else None, loop.sizes[-1])
    return launch_loop(Elementwise(Body.of(loop)), loop, segment, more, threads)


def launch_row_sums(loop: Loop, threads: int) -> Launch:
    kept = [axis for axis in range(len(loop.sizes)) if axis not in loop.reduced]
    more = grid_arguments(loop, "outer", kept, BLOCK) | grid_arguments(loop, "inner", loop.reduced, BLOCK)
    more |= prefetch_leads(loop, max(loop.reduced[:-1], default=None), loop.sizes[-1])
    return launch_loop(RowSums(Body.of(loop)), loop, BLOCK, more, threads)
