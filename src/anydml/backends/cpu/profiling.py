"""Times each step as part of its whole plan, and sets it against the processor's limits."""

import ctypes
import time
from collections.abc import Iterator, Sequence

import numpy as np

from anydml.backends.cpu import jit
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.limits import Limits
from anydml.backends.cpu.scheduler import Scheduler
from anydml.backends.cpu.tables import FrameWord
from anydml.backends.cpu.target import Target
from anydml.backends.profile import MAX_DISPATCHES, KernelProfile, against_limits, bytes_touched, repeat
from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, FLOAT64
from anydml.ir.matmul import Matmul
from anydml.ir.plan import Plan


def time_steps(frame: Array, steps: int, target: Target) -> list[float]:
    """The median seconds of each step of a frame's plan. A first dispatch fills the caches, and does not count."""
    (code,) = jit.load([Scheduler(is_timed=True)], target)
    dispatch = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.addresses["dispatch"])
    address = frame.ctypes.data
    ticks = np.zeros((MAX_DISPATCHES, 1 + steps), np.int64)
    first = ticks.ctypes.data
    stride = ticks.strides[0]

    def record(row: int) -> None:
        frame[FrameWord.TICKS] = first + row * stride
        dispatch(address)

    record(0)
    start = time.perf_counter()
    count = repeat(record)
    tick = (time.perf_counter() - start) / max(ticks[count - 1, -1] - ticks[0, 0], 1)
    return [float(median * tick) for median in np.median(np.diff(ticks[:count]), axis=0)]


def judge(plan: Plan[Launch], times: Sequence[float], limits: Limits) -> Iterator[KernelProfile]:
    """A kernel's working set is its own bytes.

    For its constants, the working set is all the plan's constants, since the others are read between two of its runs.
    """
    touched = [bytes_touched(launch.reads + launch.outputs) for launch in plan.steps]
    constants = {b: n for own in touched for b, n in own.items() if b in plan.prepared}
    all_constants = sum(constants.values())
    for launch, seconds, own in zip(plan.steps, times, touched, strict=True):
        nbytes = sum(own.values())
        own_constants = sum(count for buffer, count in own.items() if buffer in constants)
        memory = nbytes / limits.bytes_per_second(nbytes)
        if own_constants:
            memory = max(memory, own_constants / limits.bytes_per_second(all_constants))
        flops = launch.flops * limits.packing(dtype := _accumulator_type(launch))
        arithmetic = flops / limits.flops_per_second(dtype) if flops else 0
        yield against_limits(launch.kernel.name, launch.outputs, seconds, flops, nbytes, arithmetic, memory)


def _accumulator_type(launch: Launch) -> DType:
    if isinstance(launch.summary, Matmul):
        return launch.summary.accumulator_type
    return FLOAT64 if any(view.dtype == FLOAT64 for view in launch.reads) else FLOAT32
