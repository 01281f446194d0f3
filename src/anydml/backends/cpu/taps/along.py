"""The taps kernel for a resampled innermost axis, such as the width of NCHW."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import finish_streaming, strided_slow_paths, vectors
from anydml.backends.cpu.codegen.values import I64, POINTER, Type
from anydml.backends.cpu.launch import Kernel, Launch, Task, split_work
from anydml.backends.cpu.taps.outer_axes import Blend, Blender, blend_nanoseconds, plan_blend
from anydml.backends.cpu.taps.permutations import emit_permutations, plan_permutations, window_vectors
from anydml.backends.cpu.taps.prefetching import InnerLoop
from anydml.backends.cpu.taps.terms import Pass, Terms, in_vectors
from anydml.backends.cpu.taps.transposing import emit_turned, plan_turned
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.taps import Taps, TapTable

PERMUTED_ROWS = 4
HELD_ELEMENTS = 16384  # of all the rows that are worked on at a time, which bounds the scratch


@dataclass(frozen=True)
class TapsAlongRows(Kernel):
    """Blends a few source rows into the worker's memory, resamples them there, and writes them out one by one."""

    blend: Blend
    rows: int
    turns: bool  # or else it permutes

    def emit_task(self, f: Function, task: Task) -> None:
        pitch, tasks_per_segment = task.integer("pitch"), task.integer("tasks_per_segment")
        blender = Blender(f, task, self.blend, task.number % tasks_per_segment)
        size, lanes = blender.type.bits // 8, blender.lanes
        blended, targets = task.worker_memory() + CACHE_LINE, f.stack_memory(Type("ptr", self.rows))
        segment = task.pointer("segments") + 32 * (task.number // tasks_per_segment)
        first_vector, end_vector, first, end = (f.load(I64, segment + 8 * word) for word in range(4))
        width = (end_vector * lanes).minimum(task.integer("length")) - first_vector * lanes

        held, left = f.variable(0), f.variable(blender.span[1] - blender.span[0])
        for ranges, source, target in blender.rows():
            row = blended + held.value * pitch
            for column, value, _ in blender.sums(ranges, source, first, end):
                f.store(row + (column - first) * size, value)
            f.store(targets + 8 * held.value, target)
            held.value += 1
            left.value -= 1
            with f.when(held.value.equals(self.rows) | left.value.equals(0)):
                ends, spare = [*task.integers("vectors_between"), end_vector], blended + self.rows * pitch + CACHE_LINE
                passes = [Pass(first_vector, stop, *task.pointers(f"pass{index}")) for index, stop in enumerate(ends)]
                if self.turns:
                    resampled = emit_turned(blender, passes, blended, spare, pitch, end - first)
                else:
                    resampled = emit_permutations(blender, passes, blended, spare, pitch, self.rows)
                for number in f.range(0, held.value):
                    row, target = resampled + number * pitch, f.load(POINTER, targets + 8 * number)
                    for (column,), count in vectors(f, width, lanes):
                        value = f.load(blender.type, row + column * size)
                        blender.store(target, first_vector * lanes + column, value, count)
                held.value = 0
        if self.blend.target.streaming:
            finish_streaming(f)


def launch_along(taps: Taps, tables: Sequence[TapTable], target: Target, threads: int) -> Launch | None:
    """Several tables follow one another in the worker's memory, on whole rows. None where vectors cannot serve."""
    lanes, row_count = target.lanes(taps.dtype), math.prod(taps.target.sizes[:-1])
    turns = row_count >= lanes and _suits_turning(tables[-1], target)
    rows = lanes if turns else PERMUTED_ROWS if row_count > 1 else 1
    segment = HELD_ELEMENTS // max(rows, PERMUTED_ROWS) if len(tables) == 1 else None
    cut = (in_vectors(table, taps.dtype, lanes, segment) for table in tables)
    passes = [terms for own in cut if own and (terms := (plan_turned if turns else plan_permutations)(own, target))]
    return _launch(taps, passes, rows, turns, target, threads) if len(passes) == len(tables) else None


def _suits_turning(table: TapTable, target: Target) -> bool:
    """AVX-512 picks from 32 elements at once. AVX2's 8 serve every lane only where the row grows, as timed on Zen 3."""
    return target.vector_bytes == 16 or (target.vector_bytes == 32 and table.size <= table.source_size)


def _launch(taps: Taps, passes: list[Terms], rows: int, turns: bool, target: Target, threads: int) -> Launch:
    segments = np.hstack([passes[-1].vectors.segments[:, :2], passes[0].vectors.segments[:, 2:]])
    lanes, row_count = target.lanes(taps.dtype), math.prod(taps.target.sizes[:-1])
    source_span, vector_span = (int((segments[:, end] - segments[:, end - 1]).max()) for end in (3, 1))
    vectors_between, terms = [len(own.starts) - 1 for own in passes[:-1]], sum(len(own.picks) for own in passes)
    resampling = InnerLoop(ceil_div(row_count, rows) * terms, 2 + 3 * rows)
    blend, arguments = plan_blend(taps, source_span, target, resampling)
    # Both blending and a window may run past the end of the source.
    sources = [round_up(source_span, blend.vectors * lanes), *(vectors * lanes for vectors in vectors_between)]
    longest = max(max(sources) + lanes * window_vectors(taps.dtype, target), vector_span * lanes)
    pitch = longest * taps.dtype.itemsize
    nanoseconds = blend_nanoseconds(taps) + row_count * terms
    _, share = split_work(row_count, nanoseconds / len(segments), threads if len(segments) < threads else 1)
    share = round_up(share, rows)
    tasks = ceil_div(row_count, share)
    arguments |= {
        "length": taps.target.sizes[-1],
        "segments": segments,
        "vectors_between": vectors_between,
        "pitch": pitch,
        "tasks_per_segment": tasks,
        "share": share,
        **{f"pass{index}": own.arrays for index, own in enumerate(passes)},
    }
    return Launch(
        TapsAlongRows(blend, rows, turns),
        arguments,
        taps.reads,
        taps.writes,
        tasks * len(segments),
        nanoseconds,
        threads=threads,
        worker_bytes=2 * (CACHE_LINE + rows * pitch),
        summary=taps,
        slow_paths=strided_slow_paths(taps.reads + taps.writes),
    )
