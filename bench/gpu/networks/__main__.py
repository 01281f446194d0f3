"""Times ResNet-50 in float16 beside PyTorch and torch.compile, all as replays of a CUDA graph. Needs an NVIDIA GPU.

Each contestant has a process of its own. They compile side by side, and are then timed in turns.
"""

import argparse
import contextlib
import math
import multiprocessing
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

from bench.gpu.networks.contestants import CONTESTANTS, EAGER, OURS
from bench.gpu.networks.worker import microseconds, prepare
from bench.report import number, table

REQUIRED = 1.1  # the better of EAGER's times over ours
TOLERANCE = 2e-2  # tells another network from float16's rounding
ROUNDS = 5


def measure(names: list[str], batches: list[int], lock: Path) -> dict[tuple[str, int], tuple[list[float], float]]:
    """The times and the error of each contestant at each batch size."""
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {(n, b): stack.enter_context(ProcessPoolExecutor(1, spawn)) for n in names for b in batches}
        preparing = {key: worker.submit(prepare, *key, lock) for key, worker in workers.items()}
        results = {}
        for key, future in preparing.items():
            if failure := future.exception():
                print(f"{key[0]} failed at batch {key[1]}: {failure!r}", file=sys.stderr)
            else:
                results[key] = [], future.result()
        for _ in range(ROUNDS):
            for key, (times, _) in results.items():
                times.append(workers[key].submit(microseconds).result())
        return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.networks", description=__doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--without", metavar="SUBSTRING", nargs="+", default=[], help="leave out these contestants")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("there is no GPU")
    names = [name for name in CONTESTANTS if not any(part in name for part in options.without)]
    with tempfile.NamedTemporaryFile() as lock:
        results = measure(names, options.batch, Path(lock.name))

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    medians = {key: statistics.median(times) for key, (times, error) in results.items() if error < TOLERANCE}
    is_met = True
    for batch in options.batch:
        rows, own = [], medians.get((OURS, batch), math.nan)
        for name in (name for name in names if (name, batch) in results):
            times, error = results[name, batch]
            median, spread = medians.get((name, batch), math.nan), f"{number(min(times))} to {number(max(times))}"
            rows.append([name, number(median), spread, number(median / own), f"{error:.1e}"])
        print("", table([f"Batch {batch}", "µs", "range", f"÷ {OURS}", "error"], rows), sep="\n")
        is_met &= (
            min((medians[name, batch] for name in EAGER if (name, batch) in medians), default=math.inf)
            >= REQUIRED * own
        )
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
