"""One run. Many processes compile at once, and only when all are idle is anything timed, one contender at a time."""

import contextlib
import importlib.metadata
import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

import anydml as dml
from bench.case import OURS
from bench.gpu import measure, overheads, peers
from bench.gpu.case import Case
from bench.gpu.report import BOUND
from bench.gpu.timing import copy_bandwidth
from bench.gpu.worker import MAX_WORKERS, Worker

ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_COMPILATION_CACHE_DIR": str(Path.home() / ".cache" / "anydml-bench" / "jax"),  # for a process that restarts
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # the workers fill the processors already
    "TRITON_CACHE_DIR": str(Path.home() / ".triton" / "cache"),  # the default, which Inductor would otherwise move
}

Job = tuple[Case, str]  # a case and a contender


class Harness:
    def __init__(self, cases: Sequence[Case], without: Sequence[str]) -> None:
        for name, value in ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        self._cases, self._without = cases, without
        self._workers = [Worker() for _ in range(min(len(os.sched_getaffinity(0)), MAX_WORKERS))]
        self._main = self._workers[0]
        self._jax = Worker()  # JAX keeps the memory that it has used, so it gets only one
        self._homes: dict[Job, Worker] = {}  # a compiled peer is timed in the process that holds it
        self._failures: dict[Job, dict[str, Any]] = {}

    def close(self) -> None:
        with ThreadPoolExecutor(MAX_WORKERS) as threads:
            threads.map(Worker.stop, [*self._workers, self._jax])

    def machine(self) -> dict[str, Any]:
        return self._main.call(_machine)

    def compile(self, seconds: float) -> None:
        """A peer that has not compiled in that time counts as failed."""
        deadline = time.monotonic() + seconds
        shared = iter(self._jobs(OURS, BOUND)[::-1] + self._jobs("compile"))  # our slowest come first
        queues = dict.fromkeys(self._workers, shared) | {self._jax: iter(self._jobs("jax"))}

        def work(worker: Worker, jobs: Iterator[Job]) -> None:
            for job in jobs:
                self._prepare(worker, job, Path(lock.name), deadline - time.monotonic())

        with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(len(queues)) as threads:
            list(threads.map(work, queues, queues.values()))

    def measure(self, case: Case) -> dict[str, Any]:
        contenders = {name: self._time(case, name) for name in self._contenders(case)}
        return {"speedup": case.speedup, "over_floor": case.over_floor, "peers": case.peers, "contenders": contenders}

    def _contenders(self, case: Case) -> list[str]:
        ours = [OURS, BOUND] if case.has_constants else [OURS]
        return ours + [name for name in case.peers if name not in self._without]

    def _jobs(self, *names: str) -> list[Job]:
        cases = sorted(self._cases, key=lambda case: case.over_floor is None)  # these matter most if time runs out
        return [(case, name) for case in cases for name in self._contenders(case) if name in names]

    def _prepare(self, worker: Worker, job: Job, lock: Path, seconds: float) -> None:
        case, name = job
        if name in (OURS, BOUND):  # these only fill the disk cache, and a failure will show when they are timed
            if seconds > 0:
                worker.call(measure.prepare_anydml, case, name == BOUND, timeout=seconds)
            return
        prepare = peers.prepare_jax if name == "jax" else peers.prepare_compiled
        result = worker.call(prepare, case, lock, timeout=seconds) if seconds > 0 else {"failure": "no time to compile"}
        self._homes[job] = worker
        if "failure" in result:
            self._failures[job] = result

    def _time(self, case: Case, name: str) -> dict[str, Any]:
        if name in (OURS, BOUND):
            return self._main.call(measure.time_anydml, case, name == BOUND)
        worker = self._homes.get((case, name), self._main)
        return self._failures.get((case, name)) or worker.call(peers.time_peer, case, name)


def measure_overheads() -> dict[str, Any]:
    """Maps what was measured to its figure and limit, or the name of a step that failed to its failure."""
    worker, figures = Worker(), {}
    with tempfile.TemporaryDirectory() as cache:
        steps = [(overheads.compiling, name) for name in overheads.COMPILED_CASES]
        for function, *arguments in [*steps, (overheads.new_lengths,), (overheads.small_calls,)]:
            if not worker.is_running:
                figures = _named("start", worker.call(overheads.start, cache)) | figures
            figures |= _named(" ".join([function.__name__, *arguments]), worker.call(function, *arguments))
        worker.stop()
    return figures


def _named(step: str, result: dict[str, Any]) -> dict[str, Any]:
    return {step: result} if "failure" in result else result


def _machine() -> dict[str, Any]:
    card = torch.cuda.get_device_name()
    driver = subprocess.check_output(["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"], text=True)
    cudnn = torch.backends.cudnn.version()
    versions = {
        "driver": driver.split()[0],
        "Python": platform.python_version(),
        OURS: dml.__version__,
        "PyTorch": str(torch.__version__),
        "cuDNN": f"{cudnn // 10000}.{cudnn // 100 % 100}.{cudnn % 100}",
    }
    for name in "Triton", "JAX":
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # the cases that need it will say so
            versions[name] = importlib.metadata.version(name)
    return {"card": card, "versions": versions, "bytes_per_microsecond": copy_bandwidth()}
