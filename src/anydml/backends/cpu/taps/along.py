"""The taps kernel for a resampled innermost axis, such as the width of NCHW."""

import math
from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import finish_streaming, strided_slow_paths, vectors
from anydml.backends.cpu.codegen.values import I64, POINTER, Type, Value, concatenate
from anydml.backends.cpu.launch import Kernel, Launch, Task, split_work
from anydml.backends.cpu.taps.blending import Blend, Blender, blend_nanoseconds, plan_blend
from anydml.backends.cpu.taps.permutations import Permutations, window_vectors
from anydml.backends.cpu.taps.prefetching import InnerLoop
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.taps import Taps

ROWS_AT_ONCE = 4  # share each load of a term's picks and weights


@dataclass(frozen=True)
class TapsAlongRows(Kernel):
    """Blends a few source rows into the worker's memory, permutes them there, and writes them out one by one."""

    blend: Blend
    rows: int

    def emit_task(self, f: Function, task: Task) -> None:
        pitch, tasks_per_segment = task.integer("pitch"), task.integer("tasks_per_segment")
        blender = Blender(f, task, self.blend, task.number % tasks_per_segment)
        size, lanes = blender.type.bits // 8, blender.lanes
        blended, targets = task.worker_memory(), f.stack_memory(Type("ptr", self.rows))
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
                permuted, spare = blended, blended + self.rows * pitch
                ends = [*task.integers("vectors_between"), end_vector]
                for index, stop in enumerate(ends):
                    self._permute(blender, task.pointers(f"pass{index}"), (first_vector, stop), permuted, spare, pitch)
                    permuted, spare = spare, permuted
                for number in f.range(0, held.value):
                    row, target = permuted + number * pitch, f.load(POINTER, targets + 8 * number)
                    for (column,), count in vectors(f, width, lanes):
                        value = f.load(blender.type, row + column * size)
                        blender.store(target, first_vector * lanes + column, value, count)
                held.value = 0
        if self.blend.target.streaming:
            finish_streaming(f)

    def _permute(
        self,
        blender: Blender,
        arrays: list[Value],
        span: tuple[Value, Value],
        blended: Value,
        permuted: Value,
        pitch: Value,
    ) -> None:
        f, type = blender.f, blender.type
        starts, zeros, offsets, all_picks, all_weights = arrays
        parts = window_vectors(self.blend.dtype, f.target)
        sources = [blended + row * pitch for row in range(self.rows)]
        for vector in f.range(*span):
            start = blender.least if self.blend.is_maximum else f.load(type, zeros + vector * type.nbytes)
            totals = [f.variable(start) for _ in sources]
            for term in f.range(f.load(I64, starts + 8 * vector), f.load(I64, starts + 8 * vector + 8)):
                blender.cursor.advance(1)
                offset = f.load(I64, offsets + 8 * term)
                picks = f.load(type.of("i32"), all_picks + term * type.of("i32").nbytes)
                weights = f.load(type, all_weights + term * type.nbytes)
                takes_part = ~weights.equals(0)
                for total, source in zip(totals, sources, strict=True):
                    window = [f.load(type, source + offset + part * type.nbytes) for part in range(parts)]
                    total.value = takes_part.select(
                        blender.join(total.value, _pick(window, picks), weights), total.value
                    )
            for row, total in enumerate(totals):
                f.store(permuted + row * pitch + (vector - span[0]) * type.nbytes, total.value)


def _pick(window: list[Value], picks: Value) -> Value:
    f, type = picks.function, window[0].type
    if len(window) == 2:
        return f.call("llvm.x86.avx512.vpermi2var.ps.512", type, window[0], picks, window[1])
    # LLVM knows this pattern, and uses the processor's permutation where it has one.
    lanes = (f.emit(Type(type.element), f"extractelement {window[0]}, {picks.lane(i)}") for i in range(type.lanes))
    return concatenate([lane.splat(1) for lane in lanes])


def launch_along(taps: Taps, passes: list[Permutations], target: Target, threads: int) -> Launch:
    """Several passes follow one another in the worker's memory. Each must then be a single segment."""
    first, last = passes[0], passes[-1]
    segments = np.hstack([last.segments[:, :2], first.segments[:, 2:]])
    lanes, row_count = first.zeros.shape[1], math.prod(taps.target.sizes[:-1])
    source_span, vector_span = (int((segments[:, end] - segments[:, end - 1]).max()) for end in (3, 1))
    vectors_between, terms = [len(plan.zeros) for plan in passes[:-1]], sum(len(plan.offsets) for plan in passes)
    rows = ROWS_AT_ONCE if row_count > 1 else 1
    permuting = InnerLoop(ceil_div(row_count, rows) * terms, 2 + 3 * rows)
    blend, arguments = plan_blend(taps, source_span, target, permuting)
    kernel = TapsAlongRows(blend, rows)
    # Both blending and a window may run past the end of the source.
    sources = [round_up(source_span, blend.vectors * lanes), *(vectors * lanes for vectors in vectors_between)]
    longest = max(max(sources) + first.window, vector_span * lanes)
    pitch = longest * first.weights.itemsize
    nanoseconds = blend_nanoseconds(taps) + row_count * terms
    _, share = split_work(row_count, nanoseconds / len(segments), threads if len(segments) < threads else 1)
    share = round_up(share, kernel.rows)
    tasks = ceil_div(row_count, share)
    arguments |= {
        "length": taps.target.sizes[-1],
        "segments": segments,
        "vectors_between": vectors_between,
        "pitch": pitch,
        "tasks_per_segment": tasks,
        "share": share,
    }
    for index, plan in enumerate(passes):
        skipped = plan.segments[0, 2] * plan.weights.itemsize if index else 0  # only the first's source is cut to size
        arguments[f"pass{index}"] = [plan.starts, plan.zeros, plan.offsets + skipped, plan.picks, plan.weights]
    return Launch(
        kernel,
        arguments,
        taps.reads,
        taps.writes,
        tasks * len(segments),
        nanoseconds,
        threads=threads,
        worker_bytes=2 * kernel.rows * pitch,
        summary=taps,
        slow_paths=strided_slow_paths(taps.reads + taps.writes),
    )
