"""The taps kernel for a resampled innermost axis, such as the width of NCHW."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import finish_streaming, strided_slow_paths, vectors
from anydml.backends.cpu.codegen.values import I64, POINTER, Type
from anydml.backends.cpu.launch import Kernel, Launch, Task, split_work
from anydml.backends.cpu.taps.deinterleaving import emit_deinterleaved
from anydml.backends.cpu.taps.outer_axes import (
    OuterTaps,
    OuterTapsEmitter,
    outer_nanoseconds,
    plan_outer_taps,
    tap_loop,
)
from anydml.backends.cpu.taps.permutations import emit_permutations, window_vectors
from anydml.backends.cpu.taps.prefetching import InnerLoop
from anydml.backends.cpu.taps.row_plan import MAX_WIDE_PICKS, RowMethod, plan_rows
from anydml.backends.cpu.taps.terms import ResamplingPass, Segment
from anydml.backends.cpu.taps.transposing import emit_transposed
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.ir.tap_tables import TapTable
from anydml.ir.taps import Taps
from anydml.symbolic import larger, one_instruction

PERMUTED_ROWS = 4
MAX_DRIFT = 3  # elements by which a row that halves may differ from twice its outputs, as padding makes it
HELD_ELEMENTS = 16384  # of all the rows that are worked on at a time, which bounds the scratch


@dataclass(frozen=True)
class TapsAlongRows(Kernel):
    """Applies the outer axes' taps to a few rows, resamples those in the worker's memory, and writes them out."""

    outer_taps: OuterTaps
    rows: int
    method: RowMethod
    has_narrow_picks: bool

    def emit_task(self, f: Function, task: Task) -> None:
        pitch = task.integer("pitch")
        tasks_per_segment = task.integer("tasks_per_segment")
        emitter = OuterTapsEmitter(f, task, self.outer_taps, task.number % tasks_per_segment)
        size = emitter.type.bits // 8
        lanes = emitter.lanes
        # Deinterleaving loads from up to 14 elements before a row, and transposing borrows the vector before one.
        held_rows = task.worker_memory() + CACHE_LINE
        targets = f.stack_memory(Type("ptr", self.rows))
        words = len(Segment._fields)
        entry = task.pointer("segments") + 8 * words * (task.number // tasks_per_segment)
        segment = Segment(*(f.load(I64, entry + 8 * word) for word in range(words)))
        first_vector, end_vector, first, end, stored_vector, origin = segment
        width = (end_vector * lanes).minimum(task.integer("length")) - first_vector * lanes

        held = f.variable(0)
        left = f.variable(emitter.span[1] - emitter.span[0])
        for indices, plane, target in emitter.rows():
            ranges, source = emitter.locate(indices, plane)
            row = held_rows + held.value * pitch
            for column, value, _ in emitter.reduced_vectors(ranges, source, first, end):
                f.store(row + (column - first) * size, value)
            f.store(targets + 8 * held.value, target)
            held.value += 1
            left.value -= 1
            with f.when(held.value.equals(self.rows) | left.value.equals(0)):
                ends = [*task.integers("vectors_between"), stored_vector + end_vector - first_vector]
                spare = held_rows + self.rows * pitch + CACHE_LINE
                passes = [
                    ResamplingPass(stored_vector, stop, origin, *task.pointers(f"pass{index}"))
                    for index, stop in enumerate(ends)
                ]
                if self.method == RowMethod.TRANSPOSE:
                    resampled = emit_transposed(emitter, passes, held_rows, spare, pitch, end - first)
                elif self.method == RowMethod.DEINTERLEAVE:
                    resampled = emit_deinterleaved(emitter, passes[0], held_rows, spare, pitch, self.rows)
                else:
                    resampled = emit_permutations(
                        emitter, passes, held_rows, spare, pitch, self.rows, self.has_narrow_picks
                    )
                for number in f.range(0, held.value):
                    row = resampled + number * pitch
                    target = f.load(POINTER, targets + 8 * number)
                    for (column,), count in vectors(f, width, lanes):
                        value = f.load(emitter.type, row + column * size)
                        emitter.store(target, first_vector * lanes + column, value, count)
                held.value = 0
        if self.outer_taps.target.streaming:
            finish_streaming(f)


def launch_along(taps: Taps, tables: Sequence[TapTable], target: Target, threads: int) -> Launch | None:
    """Returns None where vectors cannot serve.

    Several tables are applied one after another in the worker's memory, to whole rows.
    """
    lanes = target.lanes(taps.dtype)
    row_count = math.prod(taps.target.sizes[:-1])
    method = _choose_method(tables, taps.dtype, row_count, target)
    permuted_rows = PERMUTED_ROWS if row_count > 1 else 1
    rows = lanes if method == RowMethod.TRANSPOSE else permuted_rows
    segment = HELD_ELEMENTS // max(rows, PERMUTED_ROWS)
    plan = plan_rows(tuple(tables), taps.dtype, lanes, rows, method, segment)
    if plan is None:
        return None
    facts = plan.facts
    iterations = facts.terms // 2 if method == RowMethod.DEINTERLEAVE else facts.terms
    resampling = InnerLoop(ceil_div(row_count, rows) * iterations, 2 + 3 * rows)
    loops = [tap_loop(taps, facts.source_span, target), resampling]
    outer_taps, arguments = plan_outer_taps(taps, facts.source_span, target, loops)
    nanoseconds = outer_nanoseconds(taps) + row_count * facts.terms
    vectors_between = [ceil_div(table.size, lanes) for table in tables[:-1]]
    # Both the outer axes' loads and a window may run past the end of the source.
    sources = [round_up(facts.source_span, outer_taps.vectors * lanes), *(count * lanes for count in vectors_between)]
    if method == RowMethod.DEINTERLEAVE:
        window = 2 * lanes
    else:
        window = lanes * window_vectors(taps.dtype, lanes, facts.has_narrow_picks and rows == 1)
    longest = larger(larger(0, *sources) + window, facts.vector_span * lanes)
    pitch = longest * taps.dtype.itemsize
    share = round_up(_rows_per_task(row_count, facts.segment_count, nanoseconds, threads), rows)
    tasks = ceil_div(row_count, share)
    arguments |= {
        "length": taps.target.sizes[-1],
        "segments": plan.segments,
        "vectors_between": vectors_between,
        "pitch": pitch,
        "tasks_per_segment": tasks,
        "share": share,
        **{f"pass{index}": arrays for index, arrays in enumerate(plan.passes)},
    }
    return Launch(
        TapsAlongRows(outer_taps, rows, method, facts.has_narrow_picks),
        arguments,
        reads=taps.reads,
        outputs=taps.writes,
        tasks=tasks * facts.segment_count,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=2 * (CACHE_LINE + rows * pitch),
        summary=taps,
        slow_paths=strided_slow_paths(taps.reads + taps.writes),
    )


def _choose_method(tables: Sequence[TapTable], dtype: DType, rows: int, target: Target) -> RowMethod:
    """A very long row is never deinterleaved: its terms come from memory, where a permutation's take fewer bytes."""
    table = tables[-1]
    halves = len(tables) == 1 and -MAX_DRIFT <= table.source_size - 2 * table.size <= MAX_DRIFT
    if target.vector_bytes == 32 and dtype == FLOAT32 and halves and table.size <= MAX_WIDE_PICKS:
        return RowMethod.DEINTERLEAVE
    transposes = _suits_transposing(table, target) and rows >= target.lanes(dtype)
    return RowMethod.TRANSPOSE if transposes else RowMethod.PERMUTE


def _suits_transposing(table: TapTable, target: Target) -> bool:
    """AVX-512 picks from 32 elements at once. AVX2's 8 serve every lane only where the row grows, as timed on Zen 3."""
    return target.vector_bytes == 16 or (target.vector_bytes == 32 and table.size <= table.source_size)


@one_instruction
def _rows_per_task(rows: int, segments: int, nanoseconds: float, threads: int) -> int:
    return split_work(rows, nanoseconds / segments, threads if segments < threads else 1)[1]
