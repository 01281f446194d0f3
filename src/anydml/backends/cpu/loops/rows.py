"""Loop kernels that walk a row at a time: without sums, and with sums that run along the row."""

from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import instruction_count
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Step, lane_mask, vector_type, vectors
from anydml.backends.cpu.codegen.values import Value, add_pairwise
from anydml.backends.cpu.launch import Launch, Task
from anydml.backends.cpu.loops.body import Body, Emitter, LoopKernel, Pass, grid_arguments, launch_loop, prefetch_leads
from anydml.backends.rewrites.loops import crossing_axis
from anydml.ir.expr import FLOAT64, Expr, frontier
from anydml.ir.loop import Loop, varying

SEGMENT = 4096  # elements of a row that tasks deal in
BLOCK = 1024  # elements that are summed in the compute type, before they join a float64 total
CROSSING_SEGMENT = 64  # so few that the lines of a transposed view are still cached when the next row wants them


def _emit_row(emit: Emitter, work: Pass, known: dict[Expr, Value], row: list[Value], length: Value) -> list[Value]:
    """Returns each sum over the row, still spread over the lanes."""
    f, accesses = emit.f, emit.body.accesses
    changing, known = varying(work.roots, [access.step != Step.BROADCAST for access in accesses]), dict(known)
    emit.compute(frontier(work.roots, lambda node: node not in changing), known, row)
    is_light = instruction_count(work.roots) < 20 and all(access.step != Step.STRIDED for access in accesses)
    unroll = 4 if is_light else 1
    sums = [f.variable(f.constant(0, vector_type(node.dtype, emit.lanes))) for node in work.sums]
    for columns, count in vectors(f, length, emit.lanes, unroll):
        emit.prefetch(work, row, columns[0], len(columns))
        terms = [emit.run(work, known, row, column, count) for column in columns]
        for total, own in zip(sums, zip(*terms, strict=True), strict=True):
            total.value += add_pairwise(own) if count is None else lane_mask(count, emit.lanes).select(own[0], 0)
    return [total.value for total in sums]


@dataclass(frozen=True)
class Elementwise(LoopKernel):
    """out[i] = formula(in[i]). Limited by memory traffic, unless the formula is transcendental."""

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        for row, length in emit.walk("outer", task.pointers("views"), shared=True):
            _emit_row(emit, Pass(self.body.stores, [], []), {}, row, length)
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
                totals = [f.variable(f.constant(0, vector_type(FLOAT64, emit.lanes))) for _ in work.sums]
                for row, length in emit.walk("inner", group):
                    for total, term in zip(totals, _emit_row(emit, work, known, row, length), strict=True):
                        total.value += term.to_float("double")
                for node, total in zip(work.sums, totals, strict=True):
                    known[node] = total.value.total().to_float(vector_type(node.dtype, 0).element).splat(emit.lanes)
            emit.run(Pass(self.body.group_stores, [], []), known, group)
        emit.finish()


def launch_elementwise(loop: Loop, threads: int) -> Launch:
    axes, crossing = list(range(len(loop.sizes))), crossing_axis(loop)
    if crossing is not None:
        axes.append(axes.pop(crossing))
    segment = SEGMENT if crossing is None else CROSSING_SEGMENT
    leads = prefetch_leads(loop, len(axes) - 2 if len(axes) > 1 else None, loop.sizes[-1])
    return launch_loop(Elementwise(Body.of(loop)), loop, axes, segment, leads, threads)


def launch_row_sums(loop: Loop, threads: int) -> Launch:
    kept = [axis for axis in range(len(loop.sizes)) if axis not in loop.reduced]
    inner = grid_arguments(loop, "inner", loop.reduced, BLOCK)
    inner |= prefetch_leads(loop, max(loop.reduced[:-1], default=None), loop.sizes[-1])
    return launch_loop(RowSums(Body.of(loop)), loop, kept, BLOCK, inner, threads)
