"""Times what surrounds the kernels: importing, compiling, calling and allocating. Each in a fresh process."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

import anydml as dml
from bench import report
from bench.case import THREADS, Problem
from bench.process import in_fresh_process

COMPILED_CASES = (
    "leaky_relu/1x64x56x56",
    "batch_normalization_grad/32x256x56x56",
    "resample_grad/linear-8x128x64x64-to-128x128",
    "gru/100x1x256x256",
    "gru/100x16x256x256",
)
IMPORT = "import time, numpy; start = time.perf_counter(); import anydml; print(time.perf_counter() - start)"

Figures = dict[str, tuple[float, float | None]]  # by what was measured: the figure and its limit


def import_milliseconds() -> float:
    return 1e3 * float(subprocess.check_output([sys.executable, "-c", IMPORT]))


def compile_milliseconds(desc: dml.ops.Operator, constants: dict[str, np.ndarray]) -> tuple[float, float]:
    """To create the process's first device, and then to compile its first operator."""
    start = time.perf_counter()
    device = dml.Device("cpu", threads=THREADS)
    created = time.perf_counter()
    device.compile(desc, constants=constants)
    return 1e3 * (created - start), 1e3 * (time.perf_counter() - created)


def call_microseconds(calls: int = 2000) -> float:
    x = np.linspace(-1, 1, 16, dtype=np.float32)
    timer = timeit.Timer("dml.activation_leaky_relu(x, alpha=0.1)", globals={"dml": dml, "x": x})
    timer.timeit(1)
    return 1e6 * statistics.median(timer.repeat(9, calls)) / calls


def files_for_lengths(cache: Path) -> int:
    """What a GRU adds to the cache over 100 sequence lengths."""
    weight = np.ones((3 * 64, 64), np.float32)
    dml.activation_relu(weight)  # so that what every operator needs is there already
    before = set(cache.rglob("*"))
    for steps in range(1, 101):
        dml.gru(np.ones((steps, 4, 64), np.float32), weight, weight, linear_before_reset=True)
    return sum(path.is_file() for path in set(cache.rglob("*")) - before)


def dispatch_bytes(problem: Problem) -> int:
    """The most that Python and NumPy hold beyond what they did before, at any moment of a bound dispatch."""
    run = problem.bind(dml.Device("cpu", threads=THREADS)).run
    run()
    tracemalloc.start()
    run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def measure(problems: dict[str, Problem], folder: Path) -> Figures:
    def fresh(cache: str, function, *arguments):
        return in_fresh_process(function, *arguments, environment={"ANYDML_CACHE_DIR": str(folder / cache)})

    cold, warm = (
        {name: fresh(name, compile_milliseconds, p.desc, p.constants) for name, p in problems.items()} for _ in range(2)
    )
    return {
        "`import anydml` after NumPy, ms": (import_milliseconds(), 150),
        "First `Device`, empty cache, ms": (statistics.median(device for device, _ in cold.values()), None),
        "First `Device`, from the disk cache, ms": (statistics.median(device for device, _ in warm.values()), None),
        **{f"Compile {name}, empty cache, ms": (compiling, 200) for name, (_, compiling) in cold.items()},
        **{f"Compile {name}, from the disk cache, ms": (compiling, 5) for name, (_, compiling) in warm.items()},
        "A repeated function call on 16 elements, µs": (fresh("call", call_microseconds), 5),
        "Kernels compiled for 100 sequence lengths": (fresh("lengths", files_for_lengths, folder / "lengths"), 5),
        "Bytes allocated by a bound dispatch": (max(fresh(n, dispatch_bytes, p) for n, p in problems.items()), 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.overheads", description=__doc__)
    parser.add_argument("--runs", metavar="N", type=int, default=3, help="how many to take the median of (3)")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.write:
        report.require_block("overheads")

    from bench.workloads import CASES  # here, so that the measured processes never load the peers

    cases = {case.name: case for case in CASES}
    problems = {name: cases[name].problem() for name in COMPILED_CASES}
    with tempfile.TemporaryDirectory() as folder:
        runs = [measure(problems, Path(folder, str(run))) for run in range(options.runs)]
    rows = []
    for name, (_, limit) in runs[0].items():
        figure = statistics.median_high(run[name][0] for run in runs)
        missed = limit is not None and figure > limit
        rows.append([name, report.number(figure), report.number(limit) + (" **missed**" if missed else "")])
    table = report.table(["Overhead", "measured", "at most"], rows)
    text = f"{report.machine()} Each figure is a median. Runs: {options.runs}.\n\n{table}"
    print(text)
    if options.write:
        report.write_block("overheads", text)


if __name__ == "__main__":
    main()
