"""Compiles a program for the device that some tensors are on."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from anydml.backends.cpu import CpuBackend
from anydml.backends.cpu.pool import Team
from anydml.compiler import compile_program
from anydml.ir.program import Program
from anydml.runtime.device import Device

Run = Callable[[Sequence[int]], None]  # takes the address of each of the program's tensors


def load(program: Program, device: torch.device) -> Run:
    executable: Any
    if device.type == "cpu":
        executable = compile_program(program, {}, CpuBackend(torch.get_num_threads(), _team()))
    else:
        # The tables must outlive this call, but torch.compile's CUDA graphs claim all that this thread allocates.
        with ThreadPoolExecutor(1) as elsewhere:
            executable = elsewhere.submit(compile_program, program, {}, Device(str(device))._backend).result()
    run: Run = executable.run_at
    return run


@functools.cache
def _team() -> Team | None:
    return Team.of_library(torch._C.__file__)
