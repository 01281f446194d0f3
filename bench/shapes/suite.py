"""New shapes and scalars, on one thread. Every figure comes from a fresh process."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness.case import MEASURED, OURS, Case, Figures, Settings, Table
from bench.harness.processes import cold_and_warm, in_fresh_process
from bench.shapes import calls, sessions

SPEEDUP = f"onnxruntime ÷ {OURS}"
SLOWDOWN = f"{OURS} ÷ torch"
COLD = f"{OURS}, empty cache"
TRAINING = {
    "three blocks of Conv1d, BatchNorm1d and LeakyReLU": ("blocks", 1.25),
    "Conv1d and a linear Upsample": ("upsample", 1),
    "a two-layer GRU of 64": ("gru", 0.5),
}


def tables(device: str) -> list[Table]:
    steps = [
        Case(title, functools.partial(_training, name), at_most={SLOWDOWN: most if device == "cpu" else None})
        for title, (name, most) in TRAINING.items()
    ]
    training = Table("training", steps, runs=3 if device == "cpu" else 1, environment={}, timeout=600)
    if device != "cpu":
        return [training]
    jobs = [
        Case("minilm on 1,000 sentences", _sentences, at_least={SPEEDUP: 0.8}),
        Case("rapidocr on 20 pictures", _pictures, at_least={SPEEDUP: 0.8}),
    ]
    first_results = [
        Case(name, functools.partial(_first_result, name), at_most={OURS: 150, COLD: 1500})
        for name in ("gtcrn", "gtcrn_simple")
    ]
    new_length = Case("minilm", _new_lengths, at_most={"median ms": 40, "mean ms": 40, "MB": 5})
    new_scalar = Case("Adam's learning rate", _learning_rates, at_most={"ms": 0.2, "new kernels": 0})
    memory = [
        Case("a 64 MB constant, compiled for four shapes", _constant, at_most={MEASURED: 140}),
        Case(
            "a resample gradient from 2^22 samples to 2^21",
            functools.partial(_resampling, 1 << 21),
            at_most={MEASURED: 100},
        ),
        Case("the same to 1,234,567, whose taps do not repeat", functools.partial(_resampling, 1_234_567)),
    ]
    return [
        Table("new_length", [new_length], environment={}),
        Table("jobs", jobs, runs=3, environment={}, timeout=900),
        training,
        Table("new_scalar", [new_scalar], environment={}),
        Table("first_result", first_results, runs=3, environment={}),
        Table("memory", memory, environment={}),
    ]


def _cold_and_with_kernels(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The results of two fresh processes. The second has the first one's kernels in its disk cache, but no plans."""
    with tempfile.TemporaryDirectory() as cache:
        cold = in_fresh_process(function, *arguments, ANYDML_CACHE_DIR=cache)
        for plan in Path(cache).rglob("*.plan"):
            plan.unlink()
        return [cold, in_fresh_process(function, *arguments, ANYDML_CACHE_DIR=cache)]


def _new_lengths(_: Settings) -> Figures:
    (_, cold_mean, _), (median, mean, megabytes) = _cold_and_with_kernels(sessions.new_lengths)
    return {"median ms": median, "mean ms": mean, "MB": megabytes, "mean ms, empty cache": cold_mean}


def _job(function: Callable[[str], tuple[float, Any]], check: Callable[[Any, Any], None]) -> Figures:
    (cold, _), (ours, results) = _cold_and_with_kernels(function, "anydml.onnx")
    peer, expected = in_fresh_process(function, "onnxruntime")
    check(results, expected)
    return {OURS: ours, COLD: cold, "onnxruntime": peer, SPEEDUP: peer / ours}


def _sentences(_: Settings) -> Figures:
    return _job(sessions.many_sentences, functools.partial(np.testing.assert_allclose, atol=1e-4))


def _pictures(_: Settings) -> Figures:
    return _job(sessions.many_pictures, np.testing.assert_equal)


def _training(name: str, settings: Settings) -> Figures:
    from bench.shapes.training import milliseconds_per_step

    (cold, _), (ours, norms) = cold_and_warm(milliseconds_per_step, name, True, settings.device)
    stock, expected = in_fresh_process(milliseconds_per_step, name, False, settings.device)
    np.testing.assert_allclose(norms, expected, rtol=1e-3 if settings.device == "cpu" else 1e-2)  # cuDNN uses TF32.
    return {OURS: ours, COLD: cold, "torch": stock, SLOWDOWN: ours / stock}


def _learning_rates(_: Settings) -> Figures:
    with tempfile.TemporaryDirectory() as cache:
        milliseconds, kernels = in_fresh_process(calls.new_learning_rates, ANYDML_CACHE_DIR=cache)
    return {"ms": milliseconds, "new kernels": kernels}


def _first_result(name: str, _: Settings) -> Figures:
    cold, warm = cold_and_warm(sessions.first_result, "anydml.onnx", name)
    return {OURS: warm, COLD: cold, "onnxruntime": in_fresh_process(sessions.first_result, "onnxruntime", name)}


def _constant(_: Settings) -> Figures:
    return {MEASURED: cold_and_warm(calls.constant_for_four_shapes)[1]}


def _resampling(length: int, _: Settings) -> Figures:
    return {MEASURED: cold_and_warm(calls.long_resample_gradient, length)[1]}
