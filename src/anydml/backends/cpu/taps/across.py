"""The taps kernel for an untouched innermost axis, such as the channels of NHWC."""

import math
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import finish_streaming, strided_slow_paths
from anydml.backends.cpu.launch import Kernel, Launch, Task, split_work
from anydml.backends.cpu.taps.outer_axes import Blend, Blender, blend_nanoseconds, plan_blend
from anydml.backends.cpu.target import Target
from anydml.ir.taps import Taps


@dataclass(frozen=True)
class TapsAcrossRows(Kernel):
    """out[row, :] = sum of weight[t] * source[row[t], :]."""

    blend: Blend

    def emit_task(self, f: Function, task: Task) -> None:
        blender, length = Blender(f, task, self.blend, task.number), task.integer("length")
        for ranges, source, target in blender.rows():
            for column, value, count in blender.sums(ranges, source, f.constant(0), length):
                blender.store(target, column, value, count)
        if self.blend.target.streaming:
            finish_streaming(f)


def launch_across(taps: Taps, target: Target, threads: int) -> Launch:
    length, nanoseconds = taps.target.sizes[-1], blend_nanoseconds(taps)
    tasks, share = split_work(math.prod(taps.target.sizes[:-1]), nanoseconds, threads)
    blend, arguments = plan_blend(taps, length, target)
    return Launch(
        TapsAcrossRows(blend),
        {**arguments, "length": length, "share": share},
        taps.reads,
        taps.writes,
        tasks,
        nanoseconds,
        threads=threads,
        summary=taps,
        slow_paths=strided_slow_paths(taps.reads + taps.writes),
    )
