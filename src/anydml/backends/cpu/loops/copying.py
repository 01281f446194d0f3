"""The loop kernel for copies of long rows, as in a join."""

from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import PREFETCHING_BYTES, is_beyond_cache
from anydml.backends.cpu.codegen.values import BOOL, VOID
from anydml.backends.cpu.launch import Launch, Task
from anydml.backends.cpu.loops.body import Body, Emitter, LoopKernel, grid_arguments, launch_loop
from anydml.backends.cpu.target import Target
from anydml.ir.loop import Loop

MIN_ROW_BYTES = 16 << 10
SEGMENT_BYTES = 64 << 10


@dataclass(frozen=True)
class Copy(LoopKernel):
    """out[i] = in[i], by the C library. Limited by the shared cache's bandwidth.

    The library knows where the processor's string instructions are quick. They overwrite lines without reading them
    first, and unlike streaming stores they leave the lines in the cache.
    """

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        for (source, target), length in emit.walk("outer", task.pointers("views"), emit.share()):
            nbytes = length * self.body.accesses[0].dtype.itemsize
            f.call("llvm.memcpy.p0.p0.i64", VOID, target, source, nbytes, f.constant(0, BOOL))


def is_long_copy(loop: Loop, target: Target) -> bool:
    """Whether the loop copies long, contiguous rows that fit the shared cache, but not a core's own."""
    views = loop.reads + loop.writes
    if not loop.is_copy or sum(view.nbytes for view in views) < PREFETCHING_BYTES or is_beyond_cache(target, *views):
        return False
    return all(view.strides[-1] == 1 for view in views) and loop.sizes[-1] * views[0].dtype.itemsize >= MIN_ROW_BYTES


def launch_copy(loop: Loop, target: Target, threads: int) -> Launch:
    segment = SEGMENT_BYTES // loop.writes[0].dtype.itemsize
    arguments = grid_arguments(loop, "outer", range(len(loop.sizes)), segment)
    return launch_loop(Copy(Body.of(loop, target)), loop, segment, arguments | {"leads": []}, threads)
