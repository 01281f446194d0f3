"""The hardware probes of probes.c, built for this processor. They are good implementations, not proofs."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.case import THREADS, Contender

# A probe repeats small work within one call, so that neither the call nor starting its threads is counted.
BYTES_PER_CALL = 1 << 25
FMAS_PER_CALL = 1 << 25


@functools.cache
def _library() -> ctypes.CDLL:
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC", f"-DTHREADS={THREADS}"]
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "probes.so")
        subprocess.run(["cc", *flags, Path(__file__).with_name("probes.c"), "-o", built], check=True)
        return ctypes.CDLL(built)


def _probe(name: str, *arguments: np.ndarray | int | None, repeats: int) -> Contender:
    values = [
        value.ctypes.data_as(ctypes.c_void_p) if isinstance(value, np.ndarray) else ctypes.c_int64(value or 0)
        for value in (*arguments, repeats)
    ]
    return Contender(functools.partial(getattr(_library(), name), *values), repeats=repeats)


def memory(output: np.ndarray, first: np.ndarray, second: np.ndarray | None = None) -> list[Contender]:
    """Reads one array, or two of one size, and writes another: in 1 or 4 streams, with plain or non-temporal stores."""
    if output.nbytes < 1 << 16:  # the call is the limit here, not the memory
        return []
    repeats = max(1, BYTES_PER_CALL // (first.nbytes + output.nbytes))
    return [
        _probe("move_memory", first, second, first.nbytes, output, output.nbytes, streams, bypass, repeats=repeats)
        for streams in (1, 4)
        for bypass in (False, True)
    ]


def reading(array: np.ndarray) -> list[Contender]:
    repeats = max(1, BYTES_PER_CALL // array.nbytes)
    return [_probe("move_memory", array, None, array.nbytes, None, 0, 4, False, repeats=repeats)]


def arithmetic(fmas: int, weights: np.ndarray | None = None, passes: int = 0) -> list[Contender]:
    """Does float32 FMAs on registers, and then reads the weights `passes` times."""
    size = 0 if weights is None else weights.nbytes
    return [_probe("multiply_add", fmas, weights, size, passes, repeats=max(1, FMAS_PER_CALL // fmas))]
