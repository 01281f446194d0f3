"""One-off times and counts, each against its limit."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.core.suite import workload_named
from bench.harness.case import MEASURED, Case, Figures, Settings, Table
from bench.harness.processes import cold_and_warm, in_fresh_process
from bench.overheads import frames, on_cpu, on_gpu
from bench.problem import Problem

COMPILED_CASES = (
    "leaky_relu/1x64x56x56",
    "batch_normalization_grad/32x256x56x56",
    "resample_grad/linear-8x128x64x64-to-128x128",
    "gru/100x1x256x256",
    "gru/100x16x256x256",
)
COLD = "empty cache, ms"
WARM = "disk cache, ms"


def tables(device: str) -> list[Table]:
    if device == "cuda":
        return on_gpu.tables()
    compiling = [
        Case("a process's first `Device` and operator", lambda _: _cold_and_warm(on_cpu.device_milliseconds)),
        *(Case(name, functools.partial(_compiling, name), at_most={COLD: 200, WARM: 5}) for name in COMPILED_CASES),
    ]
    calls = [
        _figure(
            "`import anydml` after NumPy, ms", lambda: on_cpu.import_milliseconds("anydml", after="numpy"), at_most=150
        ),
        _figure(
            "importing the CPU back end and LLVM, ms",
            lambda: on_cpu.import_milliseconds("anydml.backends.cpu.select", after="numpy, anydml"),
        ),
        _figure(
            "a repeated function call on 16 elements, µs", lambda: in_fresh_process(on_cpu.call_microseconds), at_most=5
        ),
        _figure("kernels compiled for 100 sequence lengths", _files_for_lengths, at_most=5),
        _figure("bytes allocated by a bound dispatch", _dispatch_bytes, at_most=0),
    ]
    return [
        Table("compiling", compiling, runs=3, environment={}),
        Table("calls", calls, runs=3, environment={}),
        frames.table(),
    ]


def _figure(name: str, measure: Callable[[], float], at_most: float | None = None) -> Case:
    return Case(name, lambda _: {MEASURED: measure()}, at_most={MEASURED: at_most})


def _cold_and_warm(function: Callable[..., float], *arguments: object) -> Figures:
    return dict(zip((COLD, WARM), cold_and_warm(function, *arguments), strict=True))


def _problem(name: str) -> Problem:
    return workload_named(name, "cpu").pose("cpu").operands.problem.in_numpy()


def _compiling(name: str, _: Settings) -> Figures:
    return _cold_and_warm(on_cpu.compile_milliseconds, dataclasses.replace(_problem(name), buffers={}))


def _files_for_lengths() -> int:
    with tempfile.TemporaryDirectory() as cache:
        return in_fresh_process(on_cpu.files_for_lengths, Path(cache), ANYDML_CACHE_DIR=cache)


def _dispatch_bytes() -> int:
    return max(on_cpu.dispatch_bytes(_problem(name)) for name in COMPILED_CASES)
