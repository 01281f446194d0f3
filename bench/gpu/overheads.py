"""Times what surrounds the kernels: compiling, and the host's share of a call. For a process that has done neither."""

import dataclasses
import functools
import os
import statistics
import time
import timeit
from collections.abc import Callable
from typing import Any

import torch

import anydml as dml
from bench.gpu.case import DEVICE, Case
from bench.gpu.workloads import CASES
from bench.gpu.workloads.leaky_relu import ALPHA, LeakyRelu

GRU = "gru/128x16x256x256-float32"
COMPILED_CASES = (
    "leaky_relu/64x256x112x112-float32",
    "batch_normalization_grad/64x256x56x56-float32",
    "resample_grad/linear-32x256x64x64-to-128x128-float32",
    GRU,
)
NEW_LENGTHS = (1, 2, 3, 16, 17, 100, 127, 129, 1000)
DISPATCH_MICROSECONDS = 7
CALLS = 50  # in a burst: too few to fill the launch queue, which would make the host wait for the card
BURSTS = 15

Figures = dict[str, tuple[float, float | None]]  # by what was measured: the figure and its limit


def start(cache: str) -> Figures:
    """Comes first. It gives Triton an empty cache, and pays what a process pays only once."""
    os.environ["TRITON_CACHE_DIR"] = cache
    seconds, _ = _first_dispatch(LeakyRelu((1024,), dtype="float16"))
    return {"A process's first `Device`, operator and dispatch, empty cache, ms": (1e3 * seconds, None)}


def compiling(name: str) -> Figures:
    seconds, run = _first_dispatch(CASES[name])
    return {
        f"Compile, bind and first dispatch of {name}, empty cache, ms": (1e3 * seconds, None),
        f"Host time of a bound dispatch of {name}, µs": (_host_microseconds(run), DISPATCH_MICROSECONDS),
    }


def new_lengths() -> Figures:
    from anydml.backends.cuda.compiling import compile_kernel

    _first_dispatch(CASES[GRU])
    before = compile_kernel.cache_info().misses
    for steps in NEW_LENGTHS:
        _first_dispatch(dataclasses.replace(CASES[GRU], steps=steps))
    lengths = f"{len(NEW_LENGTHS)} new sequence lengths from {min(NEW_LENGTHS)} to {max(NEW_LENGTHS)}"
    return {f"Kernels compiled for {lengths}": (compile_kernel.cache_info().misses - before, 0)}


def small_calls() -> Figures:
    problem = LeakyRelu((64,)).problem()
    op = problem.compile(dml.Device(DEVICE))
    x, y, aten = problem.inputs["InputTensor"], problem.outputs["OutputTensor"], torch._C._nn.leaky_relu
    calls = {
        "a bound dispatch": (problem.bind(op), DISPATCH_MICROSECONDS),
        "`op(...)`": (functools.partial(op, InputTensor=x), None),
        "`dml.activation_leaky_relu`": (functools.partial(dml.activation_leaky_relu, x, alpha=ALPHA), None),
        "ATen's `leaky_relu`": (functools.partial(aten, x, ALPHA), None),
        "ATen's `leaky_relu` with `out=`": (functools.partial(aten, x, ALPHA, out=y), None),
    }
    return {
        f"Host time of {name} on 64 elements, µs": (_host_microseconds(call), limit)
        for name, (call, limit) in calls.items()
    }


def _first_dispatch(case: Case) -> tuple[float, Callable[[], None]]:
    problem = case.problem()
    torch.cuda.synchronize()
    begun = time.perf_counter()
    run = problem.bind(problem.compile(dml.Device(DEVICE)))
    run()
    torch.cuda.synchronize()
    return time.perf_counter() - begun, run


def _host_microseconds(call: Callable[[], Any]) -> float:
    bursts = timeit.repeat(call, setup=torch.cuda.synchronize, repeat=BURSTS, number=CALLS)
    torch.cuda.synchronize()
    return 1e6 * statistics.median(bursts) / CALLS
