"""Compile times and the host's share of a call on the GPU. The cases share one process, with an empty cache."""

import dataclasses
import functools
import os
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import anydml as dml
from bench.core.leaky_relu import ALPHA, LeakyRelu
from bench.core.suite import workload_named
from bench.core.workload import CoreWorkload
from bench.harness.case import MEASURED, Case, Figures, Settings, Table

GRU = "gru/128x16x256x256"
COMPILED_CASES = (
    "leaky_relu/64x256x112x112",
    "batch_normalization_grad/64x256x56x56",
    "resample_grad/linear-32x256x64x64-to-128x128",
    GRU,
)
NEW_LENGTHS = (1, 2, 3, 16, 17, 100, 127, 129, 1000)
FIRST_DISPATCH = "compile, bind and first dispatch, ms"
HOST_TIME = "host time of a bound dispatch, µs"
DISPATCH_MICROSECONDS = 7
CALLS = 50  # in a burst: too few to fill the launch queue, which would make the host wait for the GPU
BURSTS = 15

# Each takes an operator compiled for 64 elements, its input and its output, and gives the call to time.
SMALL_CALLS = {
    "a bound dispatch": lambda op, x, y: op.bind(InputTensor=x, OutputTensor=y),
    "`op(...)`": lambda op, x, y: functools.partial(op, InputTensor=x),
    "`dml.activation_leaky_relu`": lambda op, x, y: functools.partial(dml.activation_leaky_relu, x, alpha=ALPHA),
    "ATen's `leaky_relu`": lambda op, x, y: functools.partial(torch._C._nn.leaky_relu, x, ALPHA),
    "ATen's `leaky_relu` with `out=`": lambda op, x, y: functools.partial(torch._C._nn.leaky_relu, x, ALPHA, out=y),
}


def tables() -> list[Table]:
    compiling = [Case("a process's first `Device` and operator", lambda s: {FIRST_DISPATCH: _start(s.scratch)})]
    for name in COMPILED_CASES:
        compiling.append(Case(name, functools.partial(_compiling, name), at_most={HOST_TIME: DISPATCH_MICROSECONDS}))
    calls = [Case(f"kernels compiled for {len(NEW_LENGTHS)} new sequence lengths", _new_lengths, at_most={MEASURED: 0})]
    for name, make in SMALL_CALLS.items():
        most = {MEASURED: DISPATCH_MICROSECONDS if name == "a bound dispatch" else None}
        calls.append(
            Case(f"host time of {name} on 64 elements, µs", functools.partial(_small_call, make), at_most=most)
        )
    return [Table("compiling", compiling, environment={}), Table("calls", calls, environment={})]


@functools.cache
def _start(scratch: Path) -> float:
    """Every case calls this first. It gives Triton an empty cache, and pays what a process pays only once."""
    os.environ["TRITON_CACHE_DIR"] = str(scratch / str(os.getpid()))
    return _first_dispatch(LeakyRelu((1024,), dtype="float16"))[0]


def _compiling(name: str, settings: Settings) -> Figures:
    _start(settings.scratch)
    milliseconds, run = _first_dispatch(workload_named(name, "cuda"))
    return {FIRST_DISPATCH: milliseconds, HOST_TIME: _host_microseconds(run)}


def _new_lengths(settings: Settings) -> Figures:
    from anydml.backends.cuda.compiling import compile_kernel

    _start(settings.scratch)
    _first_dispatch(gru := workload_named(GRU, "cuda"))
    before = compile_kernel.cache_info().misses
    for steps in NEW_LENGTHS:
        _first_dispatch(dataclasses.replace(gru, steps=steps))
    return {MEASURED: compile_kernel.cache_info().misses - before}


def _small_call(make: Callable, settings: Settings) -> Figures:
    _start(settings.scratch)
    posed = LeakyRelu((64,)).pose("cuda")
    return {MEASURED: _host_microseconds(make(posed.operands.compile(), *posed.inputs, *posed.outputs))}


def _first_dispatch(workload: CoreWorkload) -> tuple[float, Callable[[], None]]:
    problem = workload.pose("cuda").operands.problem
    torch.cuda.synchronize()
    start = time.perf_counter()
    run = problem.bind(dml.Device("cuda"))
    run()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start), run


def _host_microseconds(call: Callable[[], Any]) -> float:
    bursts = timeit.repeat(call, setup=torch.cuda.synchronize, repeat=BURSTS, number=CALLS)
    torch.cuda.synchronize()
    return 1e6 * statistics.median(bursts) / CALLS
