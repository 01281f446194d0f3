"""The taps kernel for an untouched innermost axis, such as the channels of NHWC."""

import math
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import PREFETCHING_BYTES, finish_streaming, prefetch, strided_slow_paths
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

TARGET_LEAD_BYTES = 1024  # chosen by 2x upsampling on Zen 5


@dataclass(frozen=True)
class TapsAcrossRows(Kernel):
    """out[row, :] = sum of weight[t] * source[row[t], :]."""

    outer_taps: OuterTaps
    prefetches_target: bool  # for writing, which pays where the target is most of the traffic

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = OuterTapsEmitter(f, task, self.outer_taps, task.number)
        length = task.integer("length")
        for indices, plane, target in emitter.rows():
            ranges, source = emitter.locate(indices, plane)
            for column, value, count in emitter.reduced_vectors(ranges, source, f.constant(0), length):
                if self.prefetches_target:
                    element = target + column * self.outer_taps.target.dtype.itemsize
                    prefetch(element + TARGET_LEAD_BYTES, level=1, to_write=True)
                emitter.store(target, column, value, count)
        if self.outer_taps.target.streaming:
            finish_streaming(f)


def launch_across(taps: Taps, target: Target, threads: int) -> Launch:
    length = taps.target.sizes[-1]
    outer_taps, arguments = plan_outer_taps(taps, length, target, [tap_loop(taps, length, target)])
    nanoseconds = outer_nanoseconds(taps)
    tasks, share = split_work(math.prod(taps.target.sizes[:-1]), nanoseconds, threads)
    prefetches_target = (
        taps.target.nbytes > PREFETCHING_BYTES
        and taps.target.count > 2 * taps.source.count
        and taps.target.strides[-1] == 1
        and not outer_taps.target.streaming
    )
    return Launch(
        TapsAcrossRows(outer_taps, prefetches_target),
        {**arguments, "length": length, "share": share},
        reads=taps.reads,
        outputs=taps.writes,
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        summary=taps,
        slow_paths=strided_slow_paths(taps.reads + taps.writes),
    )
