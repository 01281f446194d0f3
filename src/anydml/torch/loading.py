"""Compiles a PyTorch operator's program for the device that its tensors are on."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import torch

from anydml.backends.cpu import CpuBackend
from anydml.backends.cpu.allocation import HUGE_PAGE, ask_for_huge_pages
from anydml.backends.cpu.pool import Team
from anydml.backends.interface import Backend, Runnable
from anydml.core.layout import Sizes
from anydml.runtime.device import Device

# Compiles the program for a back end. It also gives the bytes of each of the program's inputs, and of each output.
Compile: TypeAlias = Callable[[Backend[Any]], tuple[Runnable, tuple[Sizes, Sizes]]]
# Runs the program, given the address of each of its tensors.
Run: TypeAlias = Callable[[Sequence[int]], None]

_gpu_compilers = ThreadPoolExecutor(thread_name_prefix="anydml compiler")  # It starts threads only on demand.


class Loaded(NamedTuple):
    run: Run
    executable: Runnable


def load(compile_for: Compile, device: torch.device) -> Loaded:
    return _load_on_cpu(compile_for) if device.type == "cpu" else _load_on_gpu(compile_for, device)


def _load_on_cpu(compile_for: Compile) -> Loaded:
    executable, (input_bytes, output_bytes) = compile_for(_cpu_backend(torch.get_num_threads()))
    if max(output_bytes) < 2 * HUGE_PAGE:
        return Loaded(executable.run_at, executable)
    outputs = enumerate(output_bytes, start=len(input_bytes))
    large_outputs = [(number, nbytes) for number, nbytes in outputs if nbytes >= 2 * HUGE_PAGE]

    def run_on_huge_pages(addresses: Sequence[int]) -> None:
        for number, nbytes in large_outputs:
            ask_for_huge_pages(addresses[number], nbytes)
        executable.run_at(addresses)

    return Loaded(run_on_huge_pages, executable)


def _load_on_gpu(compile_for: Compile, device: torch.device) -> Loaded:
    """Compiles on another thread.

    A plan's tables must outlive the call, but torch.compile's CUDA graphs claim all that the calling thread allocates.
    """
    executable, _ = _gpu_compilers.submit(lambda: compile_for(_gpu_backend(device))).result()
    return Loaded(executable.run_at, executable)


@functools.cache
def _cpu_backend(threads: int) -> CpuBackend:
    """Kernels run on PyTorch's own OpenMP threads."""
    return CpuBackend(threads, Team.of_library(torch._C.__file__))


@functools.cache
def _gpu_backend(device: torch.device) -> Backend[Any]:
    return Device(str(device)).backend
