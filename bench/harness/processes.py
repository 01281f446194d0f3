"""The processes that measure. A new one inherits no caches, threads or heap, and its crash costs only one case."""

import contextlib
import multiprocessing
import os
import re
import signal
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

from bench.harness.case import THREADS

ENVIRONMENT = {
    "OMP_NUM_THREADS": str(THREADS),
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTHONWARNINGS": "ignore:resource_tracker",  # which reports cleaning up after the workers that were killed
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # so that no pool of compiler processes runs beside the timing
    "TRITON_CACHE_DIR": str(Path.home() / ".triton" / "cache"),  # the default, which Inductor would otherwise move
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_WAIT_POLICY")  # variables that could slow a peer down

_spawn = multiprocessing.get_context("spawn")
_environment_lock = threading.Lock()


class WorkerError(Exception):
    """The function raised an exception, its process died, or its time ran out."""


class Worker:
    """A process that calls functions. It starts when first needed, and again after any failure."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self._process: Any = None

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        if self._process is None:
            self._start()
        try:
            self._pipe.send((function, arguments))
            result = self._pipe.recv() if self._pipe.poll(timeout) else WorkerError(f"no answer within {timeout} s")
        except (EOFError, ConnectionError):
            result = WorkerError("its process died")
        if isinstance(result, WorkerError):
            self.close()  # a CUDA error spoils the whole process
            raise result
        return result

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)  # any processes that the worker started
            self._process.join()
            self._process = None

    def _start(self) -> None:
        self._pipe, other_end = _spawn.Pipe()
        process = _spawn.Process(target=_serve, args=[other_end])
        with _environment({**ENVIRONMENT, **self.environment}):
            process.start()
        self._process = process
        other_end.close()


def _serve(pipe: Connection) -> None:
    os.setpgrp()
    while True:
        function, arguments = pipe.recv()
        try:
            pipe.send(function(*arguments))
        except Exception as error:
            traceback.print_exc()
            pipe.send(WorkerError(summary(error)))


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    with _environment_lock, mock.patch.dict(os.environ, variables):
        for name in HANDICAPS:
            os.environ.pop(name, None)
        yield


def summary(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:240]


def in_fresh_process(function: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    """The process imports only the function's module, so keep PyTorch out of that where it is not needed."""
    with _environment(environment), ProcessPoolExecutor(1, _spawn) as process:
        return process.submit(function, *arguments).result()


def cold_and_warm(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The results of two fresh processes. The first has an empty disk cache, and the second has what that left."""
    with tempfile.TemporaryDirectory() as cache:
        return [in_fresh_process(function, *arguments, ANYDML_CACHE_DIR=cache) for _ in range(2)]


def resident_bytes(field: str = "VmRSS") -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_resident_bytes(work: Callable[[], object]) -> int:
    """How far this process's resident memory rises during the work."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_bytes()
    work()
    return resident_bytes("VmHWM") - before
