"""Times each task of a plan on one thread, and works out how long the plan would take if every thread had a core.

The model sees how many tasks there are, how even they are, and what work they repeat. It knows nothing of the memory's
bandwidth, of caches that cores share, or of the distance between cores.
"""

import ctypes
import heapq
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import anydml as dml
from anydml.backends.cpu.allocation import aligned_zeros
from anydml.backends.cpu.executable import CpuExecutable
from anydml.backends.cpu.tables import FrameWord, PlanWord, StepWord
from anydml.backends.profile import Profile
from bench.harness.probes import build_library

BARRIER_MICROSECONDS = 1.0  # assumed, for each round that several threads share
PASSES = 3  # A task's time is the least of these.


class Step(NamedTuple):
    kernel: str
    threads: int
    microseconds: np.ndarray  # of each task, by round

    @property
    def modelled_microseconds(self) -> float:
        """Each thread takes the next task as soon as it is free."""
        total = 0.0
        for tasks in self.microseconds.tolist():
            free_at = [0.0] * self.threads
            for task in tasks:
                heapq.heapreplace(free_at, free_at[0] + task)
            total += max(free_at) + (BARRIER_MICROSECONDS if self.threads > 1 else 0)
        return total


def timed_steps(op: dml.CompiledOperator, tensors: Mapping[str, Any]) -> list[Step]:
    """Goes in by `profile`, which checks the tensors and hands their memory to the executable."""
    steps: list[Step] = []

    def profile(executable: CpuExecutable, *arrays: np.ndarray) -> Profile:
        steps.extend(_time_plan(executable, arrays))
        return Profile(())

    with mock.patch.object(CpuExecutable, "profile", profile):
        op.profile(tensors)
    return steps


def _time_plan(executable: CpuExecutable, arrays: tuple[np.ndarray, ...]) -> list[Step]:
    time_tasks = build_library(Path(__file__).with_name("tasks.c"), "-O2", "-Wall", "-Werror").time_tasks
    time_tasks.argtypes = [ctypes.c_int64] * 6
    launches = executable._plan.steps
    scratch = aligned_zeros(executable._plan.scratch.nbytes, np.uint8)
    frame = executable._new_frame([*arrays, scratch])
    buffers = frame[FrameWord.BUFFERS :].ctypes.data
    rows = executable._table[PlanWord.STEPS :][: len(launches) * len(StepWord)].reshape(-1, len(StepWord)).tolist()
    times = [np.zeros((PASSES, launch.rounds, launch.tasks)) for launch in launches]
    for number in range(PASSES):
        for row, own in zip(rows, times, strict=True):
            time_tasks(row[StepWord.KERNEL], row[StepWord.ARGUMENTS], buffers, *own.shape[1:], own[number].ctypes.data)
    return [
        Step(launch.kernel.name, launch.thread_count, own.min(0)) for launch, own in zip(launches, times, strict=True)
    ]
