"""The loop kernel without reductions, and the walk along a row that others share with it."""

from collections.abc import Mapping
from dataclasses import dataclass

from anydml.backends.cpu.codegen.formulas import instruction_count
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import LaneStep, lane_mask, vectors
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Launch, Task, split_work
from anydml.backends.cpu.loops import accumulators
from anydml.backends.cpu.loops.body import (
    Body,
    ColumnBuffer,
    Emitter,
    GroupPass,
    LoopKernel,
    grid_arguments,
    guess_nanoseconds,
    launch_loop,
    prefetch_leads,
)
from anydml.backends.cpu.loops.gathered_rows import bytes_to_prefetch, prefetching_batches
from anydml.backends.cpu.loops.streams import interleaved_pieces, suits_streams
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.decompositions.loops import transposed_axis
from anydml.ir.expr import Expr, frontier
from anydml.ir.loop import Loop, varying

SHORT_ROW = 64
SEGMENT = 4096  # tasks divide a row into segments of this many elements
GRAIN = 256  # a loop of one row is divided at multiples of this, which are whole lines and unrolled iterations
TRANSPOSED_SEGMENT = 64  # so few that the lines of a transposed view are still cached when the next row wants them
# Where the rows share more parameters than stay in L2, the loop goes down one strip of columns at a time. Both were
# chosen by batch norms of 7x7 and 14x14 planes, on Zen 5.
MAX_SHARED_ROW_BYTES = 512 << 10
STRIP = 16384


def emit_row(
    emit: Emitter,
    work: GroupPass,
    known: dict[Expr, Value],
    row: list[Value],
    length: Value,
    memos: Mapping[Expr, ColumnBuffer] = {},
    is_short: bool = False,
) -> list[Value]:
    """Returns each reduction over the row, still spread over the lanes. `memos` holds the memoized values."""
    f = emit.f
    accesses = emit.body.accesses
    changing = varying(work.roots, [access.step != LaneStep.BROADCAST for access in accesses])
    known = dict(known)
    emit.compute(frontier(work.roots, lambda node: node not in changing), known, row)
    instructions = instruction_count(work.roots, {*work.reloads, *work.group_values})
    is_light = instructions < 20 and not any(access.is_slow for access in accesses)
    unroll = 4 // emit.body.vectors if is_light and not is_short else 1
    running = [f.variable(accumulators.start(f, node, emit.lanes)) for node in work.reductions]
    for columns, count in vectors(f, length, emit.lanes, unroll):
        emit.prefetch(work, row, columns[0], len(columns))
        terms = [emit.run(work, known, row, column, count, memos) for column in columns]
        for node, accumulator, own in zip(work.reductions, running, zip(*terms, strict=True), strict=True):
            term = accumulators.join_pairwise(node, own)
            if count is not None:
                term = lane_mask(count, emit.lanes).select(term, accumulators.start(f, node, emit.lanes))
            accumulator.value = accumulators.join(node, accumulator.value, term)
    return [accumulator.value for accumulator in running]


@dataclass(frozen=True)
class Elementwise(LoopKernel):
    """out[i] = formula(in[i]). Limited by memory traffic, unless the formula is transcendental."""

    is_short: bool  # the rows are too short for an unrolled iteration, and would go as masked vectors
    is_reversed: bool  # it starts where the last pass over its inputs ended, since that part is still cached
    gathered_bytes: int  # how much of each gathered row is prefetched
    is_interleaved: bool  # on Intel's processors, it walks several streams side by side

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        starts = task.pointers("views")
        share = emit.share(task.integer("threads") if self.is_reversed else None)
        interleaves = self.is_interleaved and f.target.is_intel  # Zen reaches the memory's limit with one stream
        if interleaves:
            emit.leads.clear()
        for span in prefetching_batches(emit, starts, share, self.gathered_bytes) if self.gathered_bytes else [share]:
            rows = interleaved_pieces(emit, starts, span) if interleaves else emit.walk("outer", starts, span)
            for row, length in rows:
                emit_row(emit, GroupPass(self.body.stores, [], []), {}, row, length, is_short=self.is_short)
        emit.finish()


def launch_elementwise(loop: Loop, target: Target, threads: int, is_reversed: bool = False) -> Launch:
    axes = list(range(len(loop.sizes)))
    segment = SEGMENT
    if (across := transposed_axis(loop)) is not None:
        axes.append(axes.pop(across))
        segment = TRANSPOSED_SEGMENT
    elif _shared_row_bytes(loop) > MAX_SHARED_ROW_BYTES:
        axes.append(axes.pop(-2))
        segment = STRIP
    body = Body.of(loop, target)
    is_interleaved = suits_streams(loop, body, target)
    if len(axes) == 1 and not is_interleaved:  # each task gets one segment, so that the threads' shares are even
        _, grains = split_work(ceil_div(loop.sizes[0], GRAIN), guess_nanoseconds(loop, body), threads)
        segment = grains * GRAIN
    arguments = grid_arguments(loop, "outer", axes, segment)
    arguments |= prefetch_leads(loop, target, len(axes) - 2 if len(axes) > 1 else None, loop.sizes[-1])
    is_short = len(axes) > 1 and loop.sizes[-1] < SHORT_ROW
    kernel = Elementwise(body, is_short, is_reversed, bytes_to_prefetch(loop, body), is_interleaved)
    if is_reversed:
        arguments["threads"] = [threads]
    return launch_loop(kernel, loop, segment, arguments, threads)


def _shared_row_bytes(loop: Loop) -> int:
    """How much of what one row loads, the next row loads again."""
    if len(loop.sizes) < 2 or loop.indirect_views:
        return 0
    shared = (view for view in loop.loads if view.strides[-2] == 0 and view.strides[-1] != 0 and not view.is_counter)
    return loop.sizes[-1] * sum(view.dtype.itemsize for view in shared)
