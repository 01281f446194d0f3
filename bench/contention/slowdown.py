"""What a fresh process measures under contention. It imports no peer, whose threads would be rivals too."""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import anydml as dml
from bench.harness.case import THREADS
from bench.problem import Problem, aligned

BURST_SECONDS = 0.2  # many time slices


@contextlib.contextmanager
def kept_busy(processors: Sequence[int]) -> Iterator[None]:
    rivals = [subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) for _ in processors]
    try:
        for rival, processor in zip(rivals, processors, strict=True):
            os.sched_setaffinity(rival.pid, [processor])
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def mean_seconds(run: Callable[[], object]) -> float:
    """A median would hide the few calls that lose a whole time slice."""
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < BURST_SECONDS:
        run()
        calls += 1
    return elapsed / calls


def slowdown(problem: Problem, usable: int, busy: int, rounds: int) -> float:
    processors = sorted(os.sched_getaffinity(0))[:usable]
    os.sched_setaffinity(0, processors)
    problem.buffers.update({name: aligned(array) for name, array in problem.buffers.items()})
    shared, alone = (problem.bind(dml.Device("cpu", threads=threads)) for threads in (THREADS, 1))
    with kept_busy(processors[:busy]):
        return statistics.median(mean_seconds(shared) / mean_seconds(alone) for _ in range(rounds))
