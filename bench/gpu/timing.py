"""Times work on the GPU, as replays of a CUDA graph."""

import functools
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch

from bench.gpu.case import ROTATION_BYTES, random_source

SAMPLES = 7
SAMPLE_MICROSECONDS = 3000  # a sample holds enough replays to last this long, so that the events' own cost vanishes


class Graph:
    """Some calls, captured once. Each must have run before, so that it has nothing left to compile or load."""

    def __init__(self, calls: Sequence[Callable[[], Any]]) -> None:
        self._graph = torch.cuda.CUDAGraph()
        # A failed capture does not restore the current stream by itself.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(self._graph):
            self.results = [call() for call in calls]  # all are kept, so that no two share their memory

    def replay(self) -> None:
        self._graph.replay()

    def microseconds(self) -> float:
        """The median time of one call."""
        replays = math.ceil(SAMPLE_MICROSECONDS / min(self._sample(2, 1)))
        _, *warm = self._sample(1 + SAMPLES, replays)
        return statistics.median(warm) / len(self.results)

    def _sample(self, count: int, replays: int) -> list[float]:
        """Everything is queued before anything is awaited, so the card never waits for the host."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
        events[0].record()
        for event in events[1:]:
            for _ in range(replays):
                self._graph.replay()
            event.record()
        torch.cuda.synchronize()
        return [1e3 * start.elapsed_time(end) / replays for start, end in itertools.pairwise(events)]


@functools.cache
def copy_bandwidth() -> float:
    """Bytes read and written in a microsecond. An elementwise kernel is faster than `copy_` at this size."""
    source = random_source(0)([ROTATION_BYTES // 4], "float32")
    copy = functools.partial(torch.neg, source, out=torch.empty_like(source))
    copy()
    graph = Graph([copy])
    return 2 * source.nbytes / statistics.median(graph.microseconds() for _ in range(3))
