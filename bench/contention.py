"""Times two threads against one, where they cannot have two processors to themselves. Needs Linux."""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import anydml as dml
from bench import report
from bench.case import THREADS, Problem
from bench.process import in_fresh_process

CASE_NAMES = (
    "leaky_relu/1x64x56x56",
    "batch_normalization_grad/32x256x56x56",
    "resample_grad/linear-8x3x224x224-to-448x448",
    "gru/100x1x256x256",
    "gru/100x16x256x256",
)
# How many processors the threads may use, and how many of those another process keeps busy.
SETTINGS = {"one processor": (1, 0), "one of two busy": (2, 1), "both busy": (2, 2)}
LIMIT = 1.2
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
    shared, alone = (problem.bind(dml.Device("cpu", threads=threads)).run for threads in (THREADS, 1))
    with kept_busy(processors[:busy]):
        return statistics.median(mean_seconds(shared) / mean_seconds(alone) for _ in range(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.contention", description=__doc__)
    parser.add_argument("--rounds", metavar="N", type=int, default=7, help="pairs of bursts to take the median of (7)")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.write:
        report.require_block("contention")

    from bench.workloads import CASES  # here, so that the measured processes never load the peers

    cases, rows = {case.name: case for case in CASES}, []
    for name in CASE_NAMES:
        problem = cases[name].problem()
        ratios = [in_fresh_process(slowdown, problem, *s, options.rounds, environment={}) for s in SETTINGS.values()]
        rows.append([name, *(report.number(ratio) + (" **missed**" if ratio > LIMIT else "") for ratio in ratios)])
    text = f"{report.machine()}\n\n{report.table([f'Two threads ÷ one, at most {LIMIT}', *SETTINGS], rows)}"
    print(text)
    if options.write:
        report.write_block("contention", text)


if __name__ == "__main__":
    main()
