"""Bare loops that do the least that a case must. They are good implementations, not proofs of a limit."""

import ctypes
import dataclasses
import functools
import subprocess
import tempfile
from pathlib import Path

import torch

from bench.harness.case import THREADS
from bench.harness.contender import Contender

# A probe repeats small work within one call, so that neither the call nor starting its threads is counted.
BYTES_PER_CALL = 1 << 25
FMAS_PER_CALL = 1 << 25
COPY_BYTES = {"cpu": 64 << 20, "cuda": 1 << 30}  # far more than the caches hold


@functools.cache
def build_library(source: Path, *arguments: str | Path) -> ctypes.CDLL:
    """Compiles a C or C++ file, with further arguments for the compiler, and loads it."""
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "library.so")
        subprocess.run(["cc", "-shared", "-fPIC", source, *arguments, "-o", built], check=True)
        return ctypes.CDLL(built)


def _probe(name: str, *arguments: torch.Tensor | int | None, repeats: int) -> Contender:
    flags = "-O3", "-march=native", "-ffp-contract=fast", "-fopenmp", f"-DTHREADS={THREADS}"
    function = getattr(build_library(Path(__file__).with_suffix(".c"), *flags), name)
    values = [
        value.numpy().ctypes.data_as(ctypes.c_void_p) if isinstance(value, torch.Tensor) else ctypes.c_int64(value or 0)
        for value in (*arguments, repeats)
    ]
    return Contender(functools.partial(function, *values), repeats=repeats)


def memory(output: torch.Tensor, first: torch.Tensor, second: torch.Tensor | None = None) -> list[Contender]:
    """Reads one array, or two of one size, and writes another: in 1 or 4 streams, with plain or non-temporal stores."""
    if output.is_cuda:
        return copying(sum(tensor.nbytes for tensor in (output, first, second) if tensor is not None), "cuda")
    if output.nbytes < 1 << 16:  # the call is the limit here, not the memory
        return []
    repeats = max(1, BYTES_PER_CALL // (first.nbytes + output.nbytes))
    return [
        _probe("move_memory", first, second, first.nbytes, output, output.nbytes, streams, bypass, repeats=repeats)
        for streams in (1, 4)
        for bypass in (False, True)
    ]


def reading(array: torch.Tensor) -> list[Contender]:
    repeats = max(1, BYTES_PER_CALL // array.nbytes)
    return [_probe("move_memory", array, None, array.nbytes, None, 0, 4, False, repeats=repeats)]


def arithmetic(fmas: int, weights: torch.Tensor | None = None, passes: int = 0) -> list[Contender]:
    """Does float32 FMAs on registers, and then reads the weights `passes` times."""
    size = 0 if weights is None else weights.nbytes
    return [_probe("multiply_add", fmas, weights, size, passes, repeats=max(1, FMAS_PER_CALL // fmas))]


def copying(nbytes: float, device: str) -> list[Contender]:
    """A large copy, whose time is scaled to this many bytes read and written."""
    return [dataclasses.replace(copy, repeats=2 * COPY_BYTES[device] / nbytes) for copy in _large_copies(device)]


@functools.cache
def _large_copies(device: str) -> list[Contender]:
    source, target = (torch.rand(COPY_BYTES[device] // 4, device=device) for _ in range(2))
    if device == "cpu":
        return memory(target, source)
    copy = functools.partial(torch.neg, source, out=target)  # an elementwise kernel is faster than `copy_` at this size
    copy()
    return [Contender(copy)]
