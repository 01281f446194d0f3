"""PyTorch as a peer, eager and compiled."""

import contextlib
import fcntl
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from bench.harness.contender import Contender, as_list


def configure_for_inference() -> None:
    """True float32, and cuDNN's autotuning."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def synchronize(_: Any) -> None:
    torch.cuda.synchronize()


def eager(function: Callable[..., Any], *arguments: Any, outputs: Callable = as_list, **keywords: Any) -> Contender:
    return Contender(functools.partial(function, *arguments, **keywords), outputs)


def compiled(function: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    return torch.compile(lambda *values: function(*values), dynamic=False, fullgraph=True, options=options)


@functools.cache
def _lock_file() -> Any:
    return Path(__file__).open()  # any file that all the processes share will do


@contextlib.contextmanager
def gpu_lock() -> Iterator[None]:
    """Inductor and cuDNN choose kernels by timing them. Processes that did so at once would weaken the peer."""
    fcntl.flock(_lock_file(), fcntl.LOCK_EX)
    try:
        yield
    finally:
        fcntl.flock(_lock_file(), fcntl.LOCK_UN)


def compile_ahead(set_up: Callable[[], Contender]) -> None:
    """Runs a peer once beside other processes, so that Inductor's disk cache has its kernels and its choices."""
    from torch._inductor.runtime.benchmarking import benchmarker

    def benchmark_alone(candidate: Callable[[], object], *arguments: Any, **settings: Any) -> float:
        candidate()  # which may have to compile, and needs no lock for that
        with gpu_lock():
            return benchmark(candidate, *arguments, **settings)

    configure_for_inference()
    torch.compiler.reset()
    benchmark = benchmarker.benchmark_gpu
    with mock.patch.object(benchmarker, "benchmark_gpu", benchmark_alone):
        set_up().run()
    torch.cuda.synchronize()
