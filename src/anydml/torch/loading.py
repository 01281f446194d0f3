"""Compiles a program for the device that some tensors are on."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from anydml.backends.cpu import CpuBackend
from anydml.backends.cpu.allocation import HUGE_PAGE, ask_for_huge_pages
from anydml.backends.cpu.pool import Team
from anydml.compiler import compile_program
from anydml.ir.program import Program
from anydml.ir.view import Role
from anydml.runtime.device import Device

Run = Callable[[Sequence[int]], None]  # takes the address of each of the program's tensors


class Loaded(NamedTuple):
    run: Run
    nbytes: int  # that it holds


def load(program: Program, device: torch.device) -> Loaded:
    return _load_on_cpu(program) if device.type == "cpu" else _load_on_gpu(program, device)


def _load_on_cpu(program: Program) -> Loaded:
    executable = compile_program(program, {}, CpuBackend(torch.get_num_threads(), _team()))
    buffers = enumerate(view.buffer for view in program.views.values())
    large = [(number, b.nbytes) for number, b in buffers if b.role is Role.OUTPUT and b.nbytes >= 2 * HUGE_PAGE]

    def run(addresses: Sequence[int]) -> None:
        for number, nbytes in large:
            ask_for_huge_pages(addresses[number], nbytes)
        executable.run_at(addresses)

    return Loaded(run, executable.nbytes)


def _load_on_gpu(program: Program, device: torch.device) -> Loaded:
    """Its tables must outlive the call, but torch.compile's CUDA graphs claim all that the calling thread allocates."""
    with ThreadPoolExecutor(1) as elsewhere:
        executable = elsewhere.submit(compile_program, program, {}, Device(str(device)).backend).result()
    return Loaded(executable.run_at, executable.nbytes)


@functools.cache
def _team() -> Team | None:
    return Team.of_library(torch._C.__file__)
