"""The taps kernel for an untouched innermost axis, such as the channels of NHWC."""

import math
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import finish_streaming, strided_slow_paths
from anydml.backends.cpu.launch import Kernel, Launch, Task, split_work
from anydml.backends.cpu.taps.outer_axes import (
    OuterTaps,
    OuterTapsEmitter,
    outer_nanoseconds,
    plan_outer_taps,
    tap_loop,
)
from anydml.backends.cpu.target import Target
from anydml.ir.taps import Taps


@dataclass(frozen=True)
class TapsAcrossRows(Kernel):
    """out[row, :] = sum of weight[t] * source[row[t], :]."""

    outer_taps: OuterTaps

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = OuterTapsEmitter(f, task, self.outer_taps, task.number)
        length = task.integer("length")
        for indices, plane, target in emitter.rows():
            ranges, source = emitter.locate(indices, plane)
            for column, value, count in emitter.reduced_vectors(ranges, source, f.constant(0), length):
                emitter.store(target, column, value, count)
        if self.outer_taps.target.streaming:
            finish_streaming(f)


def launch_across(taps: Taps, target: Target, threads: int) -> Launch:
    length = taps.target.sizes[-1]
    outer_taps, arguments = plan_outer_taps(taps, length, target, [tap_loop(taps, length, target)])
    nanoseconds = outer_nanoseconds(taps)
    tasks, share = split_work(math.prod(taps.target.sizes[:-1]), nanoseconds, threads)
    return Launch(
        TapsAcrossRows(outer_taps),
        {**arguments, "length": length, "share": share},
        reads=taps.reads,
        outputs=taps.writes,
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        summary=taps,
        slow_paths=strided_slow_paths(taps.reads + taps.writes),
    )
