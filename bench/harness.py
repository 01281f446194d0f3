"""One run: for each case, check that the contenders agree, then time them in turns.

A shared machine's speed drifts for seconds at a time, so only times from the same rounds can be compared.
"""

import gc
import math
import statistics
import sys
import threading
import time
import timeit
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

import anydml as dml
from bench.case import OURS, THREADS, Case, Contender

BURST_SECONDS = 0.05
WARMING_SECONDS = 0.005
SAMPLE_SECONDS = 100e-6  # quick calls are timed many at once, so that the clock's own cost vanishes
TOLERANCES = {"float32": 1e-4, "float16": 5e-3}  # of an output's largest magnitude


def run(cases: Sequence[Case], without: Sequence[str], rounds: int) -> list[dict[str, float]]:
    """For each case, the median seconds of each contender."""
    device = dml.Device("cpu", threads=THREADS)
    torch.set_num_threads(THREADS)
    results = []
    with torch.inference_mode():
        for case in cases:
            results.append(measure(case, device, without, rounds))
            times = ", ".join(f"{name} {seconds * 1e6:.4g}" for name, seconds in results[-1].items())
            print(f"{case.name}: {times} µs", file=sys.stderr)
            gc.collect()  # the peers' thread pools and arrays go with their case
    return results


def measure(case: Case, device: dml.Device, without: Sequence[str], rounds: int) -> dict[str, float]:
    problem = case.problem()
    ours = problem.bind(device)
    peers = {name: set_up() for name, set_up in case.peers(problem).items() if name not in without}
    check_agreement(case, ours, peers)
    probes = [] if "probe" in without else case.probes(problem)
    times = take_turns([ours, *peers.values(), *probes], rounds)
    named = dict(zip([OURS, *peers], times, strict=False))
    return named | ({"probe": min(times[len(named) :])} if probes else {})


def check_agreement(case: Case, ours: Contender, peers: dict[str, Contender]) -> None:
    our_outputs = ours.outputs(ours.run())
    for name, peer in peers.items():
        for number, (mine, theirs) in enumerate(zip(our_outputs, peer.outputs(peer.run()), strict=True)):
            theirs = np.asarray(theirs, np.float32).reshape(mine.shape)
            error = np.abs(mine - theirs).max() / np.abs(theirs).max()
            if not error <= TOLERANCES[case.dtype]:  # NaN fails too
                sys.exit(f"{case.name}: output {number} differs from {name}'s by {error:.2g} of its largest magnitude")


def take_turns(contenders: Sequence[Contender], rounds: int, seconds: float = BURST_SECONDS) -> list[float]:
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, own in zip(contenders, samples, strict=True):
            wait_until_quiet()
            own += burst(contender, seconds)
    return [statistics.median(own) for own in samples]


def burst(contender: Contender, duration: float) -> list[float]:
    """Samples of the seconds that the work takes, once the contender's threads are awake and its data is cached."""
    timer = timeit.Timer(contender.run)
    calls = math.ceil(SAMPLE_SECONDS / min(sample(timer, 1, WARMING_SECONDS)))
    return [seconds / contender.repeats for seconds in sample(timer, calls, duration)]


def sample(timer: timeit.Timer, calls: int, duration: float) -> list[float]:
    samples, end = [], time.perf_counter() + duration
    while not samples or time.perf_counter() < end:
        samples.append(timer.timeit(calls) / calls)
    return samples


def wait_until_quiet(patience: float = 10) -> None:
    """Workers spin for a while after a job, and would take a core from the next contender."""
    end = time.perf_counter() + patience
    others = (task for task in Path("/proc/self/task").iterdir() if int(task.name) != threading.get_native_id())
    for task in others:
        while is_running(task):
            if time.perf_counter() > end:
                sys.exit(f"A worker thread still spins after {patience} s. Is OMP_WAIT_POLICY set?")
            time.sleep(0.001)


def is_running(task: Path) -> bool:
    try:
        return (task / "stat").read_text().rpartition(")")[2].split()[0] == "R"
    except (FileNotFoundError, ProcessLookupError):  # the thread has ended
        return False
