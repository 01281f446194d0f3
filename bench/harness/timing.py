"""The timers. Each returns samples of the microseconds that a contender's work takes."""

import functools
import itertools
import math
import statistics
import threading
import time
import timeit
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import torch

from bench.harness.contender import Contender

HOPELESS = 3  # a peer that takes this many times as long as the best one is timed in the first round only
WARMING_SECONDS = 0.005
CPU_SAMPLE_SECONDS = 100e-6  # quick calls are timed many at once, so that the clock's own cost vanishes
GPU_SAMPLE_SECONDS = 3e-3  # likewise for replays, and the cost of the events
GPU_SAMPLES = 7
QUEUE_SECONDS = 0.15  # the longest queue of calls that the host's clock times

Timer = Callable[[], list[float]]


def interleave(timers: Mapping[str, Timer], rounds: int, peers: Collection[str] = ()) -> dict[str, float]:
    """The median of each timer. A shared machine's speed drifts, so only times from the same rounds compare."""
    samples = {name: timer() for name, timer in timers.items()}
    first = {name: statistics.median(samples[name]) for name in peers}
    hopeless = {name for name in peers if first[name] > HOPELESS * min(first.values())}
    for _ in range(rounds - 1):
        for name in (name for name in timers if name not in hopeless):
            samples[name] += timers[name]()
    return {name: statistics.median(own) for name, own in samples.items()}


def timer_for(contender: Contender, device: str, burst_seconds: float) -> Timer:
    if device == "cpu":
        return functools.partial(_burst, contender, burst_seconds)
    return functools.partial(_queued_calls, contender) if contender.wait else _GraphTimer(contender)


def _burst(contender: Contender, duration: float) -> list[float]:
    """Times a burst of calls, once the contender's threads are awake and its data is cached."""

    def sample(calls: int, duration: float) -> list[float]:
        samples, end = [], time.perf_counter() + duration
        while not samples or time.perf_counter() < end:
            samples.append(timer.timeit(calls) / calls)
        return samples

    wait_until_quiet()
    timer = timeit.Timer(contender.run)
    calls = math.ceil(CPU_SAMPLE_SECONDS / min(sample(1, WARMING_SECONDS)))
    return [1e6 * seconds / contender.repeats for seconds in sample(calls, duration)]


def wait_until_quiet(patience: float = 10) -> None:
    """A pool's threads spin for a while after a job, and would take a core from the next contender."""
    end = time.perf_counter() + patience
    for task in Path("/proc/self/task").iterdir():
        while int(task.name) != threading.get_native_id() and _is_running(task):
            if time.perf_counter() > end:
                raise TimeoutError(f"a thread still spins after {patience} s")
            time.sleep(0.001)


def _is_running(task: Path) -> bool:
    try:
        return (task / "stat").read_text().rpartition(")")[2].split()[0] == "R"
    except (FileNotFoundError, ProcessLookupError):  # the thread has ended
        return False


class _GraphTimer:
    """Times replays of a CUDA graph. The contender must have run before, so that it has nothing left to compile."""

    def __init__(self, contender: Contender) -> None:
        self._contender, self._graph = contender, torch.cuda.CUDAGraph()
        # JAX has threads of its own, whose calls to the driver must not end the capture.
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._result = contender.run()  # kept, so that its memory is not reused

    def __call__(self) -> list[float]:
        replays = math.ceil(GPU_SAMPLE_SECONDS / min(self._sample(count=2, replays=1)))
        _, *warm = self._sample(1 + GPU_SAMPLES, replays)
        return [1e6 * seconds / self._contender.repeats for seconds in warm]

    def _sample(self, count: int, replays: int) -> list[float]:
        """Everything is queued before anything is awaited, so the GPU never waits for the host."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
        events[0].record()
        for event in events[1:]:
            for _ in range(replays):
                self._graph.replay()
            event.record()
        torch.cuda.synchronize()
        return [1e-3 * start.elapsed_time(end) / replays for start, end in itertools.pairwise(events)]


def _queued_calls(contender: Contender) -> list[float]:
    """Times the GPU's work by the host's clock, where a graph cannot capture it or the host's share is to count."""

    def seconds(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls - 1):
            contender.run()
        contender.wait(contender.run())
        return (time.perf_counter() - start) / calls

    calls = min(contender.queued_calls, math.ceil(QUEUE_SECONDS / min(seconds(1), seconds(1))))
    count = 15 if contender.queued_calls == 1 else 3
    return [1e6 * seconds(calls) / contender.repeats for _ in range(count)]
