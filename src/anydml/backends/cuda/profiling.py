"""Times each step where it stands in the plan, and sets it against the GPU's limits."""

from collections.abc import Callable, Sequence

import numpy as np

from anydml.backends.cuda.clock import NANOSECONDS
from anydml.backends.cuda.gpu import Gpu
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.limits import Limits
from anydml.backends.cuda.target import VECTOR_BYTES
from anydml.backends.profile import KernelProfile, against_limits, bytes_touched, repeat
from anydml.core.arrays import Array

IDLE_READINGS = 4  # of the clock before the first step, which tell what a reading costs


def time_steps(gpu: Gpu, steps: Sequence[Callable[[int], None]]) -> list[float]:
    """Each step's median seconds, from one graph that reads the clock after every step. A step takes a stream."""
    ticks = np.zeros((IDLE_READINGS + len(steps), VECTOR_BYTES // NANOSECONDS.itemsize), NANOSECONDS)
    memory, read_clock = gpu.allocate(ticks.nbytes), gpu.clock()
    samples: list[Array] = []

    def enqueue(stream: int) -> None:
        for number in range(len(ticks)):
            if number >= IDLE_READINGS:
                steps[number - IDLE_READINGS](stream)
            read_clock([memory.data_ptr() + number * VECTOR_BYTES], stream)

    def dispatch(_: int) -> None:
        replay(gpu.current_stream())
        gpu.download(ticks, memory.data_ptr(), ticks.nbytes)
        samples.append(np.diff(ticks[:, 0]))

    replay = gpu.record(enqueue)
    replay(gpu.current_stream())  # fills the caches
    repeat(dispatch)
    idle, times = np.split(1e-9 * np.median(samples, axis=0), [IDLE_READINGS - 1])
    return [max(float(time - idle.min()), 0.0) for time in times]


def judge(launch: Launch, seconds: float, limits: Limits) -> KernelProfile:
    nbytes, flops = sum(bytes_touched(launch.reads + launch.writes).values()), launch.products.flops
    arithmetic = flops and flops / limits.flops_per_second(launch.products.dtype)
    memory = nbytes / limits.bytes_per_second
    return against_limits(launch.kernel.name, launch.writes, seconds, flops, nbytes, arithmetic, memory)
