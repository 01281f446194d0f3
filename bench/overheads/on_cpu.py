"""What fresh processes measure on the CPU. They import no peer."""

import statistics
import subprocess
import sys
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

import anydml as dml
import anydml.backends.cpu.select  # so that no other figure includes this import, which has a figure of its own
from bench.harness.case import THREADS
from bench.problem import Problem

IMPORT = "import time, {after}; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"


def import_milliseconds(module: str, after: str) -> float:
    return 1e3 * float(subprocess.check_output([sys.executable, "-c", IMPORT.format(module=module, after=after)]))


def _started_device() -> dml.Device:
    """A process's first operator also loads the scheduler."""
    device = dml.Device("cpu", threads=THREADS)
    tensor = dml.TensorDesc("uint8", (1,))
    device.compile(dml.ops.ElementWiseIdentity(InputTensor=tensor, OutputTensor=tensor))
    return device


def device_milliseconds() -> float:
    start = time.perf_counter()
    _started_device()
    return 1e3 * (time.perf_counter() - start)


def compile_milliseconds(problem: Problem) -> float:
    device = _started_device()
    start = time.perf_counter()
    problem.compile(device)
    return 1e3 * (time.perf_counter() - start)


def call_microseconds(calls: int = 2000) -> float:
    x = np.linspace(-1, 1, 16, dtype=np.float32)
    timer = timeit.Timer("dml.activation_leaky_relu(x, alpha=0.1)", globals={"dml": dml, "x": x})
    timer.timeit(1)
    return 1e6 * statistics.median(timer.repeat(9, calls)) / calls


def files_for_lengths(cache: Path) -> int:
    """How many files a GRU adds to the cache over 100 sequence lengths."""
    weight = np.ones((3 * 64, 64), np.float32)
    dml.activation_relu(weight)  # so that what every operator needs is there already
    before = set(cache.rglob("*"))
    for steps in range(1, 101):
        dml.gru(np.ones((steps, 4, 64), np.float32), weight, weight, linear_before_reset=True)
    return sum(path.is_file() for path in set(cache.rglob("*")) - before)


def dispatch_bytes(problem: Problem) -> int:
    """The most that Python and NumPy hold beyond what they did before, at any moment of a bound dispatch."""
    run = problem.bind(dml.Device("cpu", threads=THREADS))
    run()
    tracemalloc.start()
    run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak
