"""Processes that measure. A crash or a fault on the card spoils a whole process, and must cost only one measurement."""

import gc
import multiprocessing
import pkgutil
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

MAX_WORKERS = 16  # each holds a few GiB on the card while it compiles
LEFTOVER_BYTES = 1 << 28  # collecting garbage is slow, so it waits until it may free this much

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, "bench.gpu.workloads"])


class Worker:
    """Its process starts when first needed, and again after a crash, a hang or a lasting CUDA error."""

    def __init__(self) -> None:
        self._process: Any = None

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def call(self, function: Callable[..., Any] | str, *arguments: Any, timeout: float = 60) -> dict[str, Any]:
        """The dictionary that the function returns, if any, or else one that has the key "failure".

        A function may be named as "module:function", which spares the caller from importing it.
        """
        if not self.is_running:
            self._pipe, other_end = _context.Pipe()
            self._process = _context.Process(target=_serve, args=[other_end], daemon=True)
            self._process.start()
            other_end.close()
        result, is_usable = {"failure": f"no answer within {timeout:.0f} s"}, False
        try:
            self._pipe.send((function, arguments))
            if self._pipe.poll(timeout):
                result, is_usable = self._pipe.recv()
        except (EOFError, ConnectionError):
            result = {"failure": "its process died"}
        if not is_usable:
            self.stop()
        return result

    def stop(self) -> None:
        if self.is_running:
            self._process.kill()
            self._process.join()
            self._process = None


def _serve(pipe: Connection) -> None:
    while True:
        function, arguments = pipe.recv()
        try:
            function = pkgutil.resolve_name(function) if isinstance(function, str) else function
            result = function(*arguments) or {}
        except Exception as error:
            summary = f"{type(error).__name__}: {error}".splitlines()[0]
            result = {"failure": summary[:240], "traceback": traceback.format_exc()}
        pipe.send((result, _clean_up(check="traceback" in result)))


def _clean_up(check: bool) -> bool:
    """Gives the card's memory back, and says whether the process can go on."""
    import torch

    from bench.gpu.case import empty
    from bench.gpu.timing import Graph

    if not torch.cuda.is_initialized():
        return True
    try:
        if check:
            Graph([empty([1], "float32").zero_])
        if torch.cuda.memory_allocated() > LEFTOVER_BYTES:
            gc.collect()
        torch.cuda.empty_cache()
    except Exception:
        return False
    return True
