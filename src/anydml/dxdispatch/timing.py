"""DxDispatch's timing loop, and the lines that it prints when it has no GPU timings."""

import itertools
import statistics
import time
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """Times are in milliseconds."""

    iterations: int = 1
    repeats: int = 1  # dispatches in each iteration
    duration: int | None = None  # overrides `iterations`
    interval: int = 0  # the least time from the start of one iteration to the next
    warmup: int = 1
    verbosity: int = 0

    def measure(self, dispatch: Callable[[], None]) -> Sequence[float]:
        """The time of one dispatch in each iteration."""
        samples = array("d")
        repeats = range(self.repeats)
        first = time.perf_counter()
        for _ in range(self.iterations) if self.duration is None else itertools.count():
            start = time.perf_counter()
            for _ in repeats:
                dispatch()
            end = time.perf_counter()
            samples.append(1000 * (end - start) / self.repeats)
            pause = max(self.interval / 1000 - (end - start), 0)
            if self.duration is not None and 1000 * (end + pause - first) > self.duration:
                break
            if pause:
                time.sleep(pause)
        return samples

    def summary(self, name: str, samples: Sequence[float]) -> Iterator[str]:
        if not samples:
            return
        cold_count = min(self.warmup, len(samples) - 1)
        cold = samples[:cold_count]
        hot = samples[cold_count:]
        heading = f"Dispatch '{name}': {len(samples)} iterations"
        if not self.verbosity:
            yield f"{heading}, {statistics.median_high(hot):.4f} ms median (CPU)"
            return
        yield heading
        for label, part in (("(Cold)", cold), ("(Hot)", hot)):
            if part:
                yield (
                    f"CPU Timings {label:6} : {len(part)} samples, {statistics.fmean(part):.4f} ms average, "
                    f"{min(part):.4f} ms min, {statistics.median_high(part):.4f} ms median, {max(part):.4f} ms max"
                )
        if self.verbosity > 1:
            yield "The timings of each iteration: "
            yield from (f"iteration {number}: {sample:.4f} ms (CPU)" for number, sample in enumerate(samples))
