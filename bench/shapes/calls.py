"""What a fresh process measures of the functions and of compiled operators."""

import gc
import os
import statistics
import time
from pathlib import Path

import numpy as np

import anydml as dml
from bench.harness.processes import peak_resident_bytes, resident_bytes


def new_learning_rates() -> tuple[float, int]:
    """The median milliseconds of an Adam step with a new learning rate, and the kernels that 200 of those add."""
    tensors = [np.ones(1000, np.float32) for _ in range(4)]
    step = np.ones(1, np.uint32)

    def seconds_of(learning_rate: float) -> float:
        start = time.perf_counter()
        dml.adam_optimizer(*tensors, step, learning_rate=learning_rate)
        return time.perf_counter() - start

    def count_kernels() -> int:
        return len(list(Path(os.environ["ANYDML_CACHE_DIR"]).rglob("*.o")))

    seconds_of(0.01)
    kernels = count_kernels()
    seconds = [seconds_of(0.01 * 0.99**number) for number in range(1, 201)]
    return 1e3 * statistics.median(seconds), count_kernels() - kernels


def constant_for_four_shapes() -> float:
    """The megabytes that four compiled products hold, which all have one 64 MB matrix as a constant."""
    device = dml.Device("cpu", threads=1)

    def compiled(rows: int, weights: np.ndarray) -> dml.CompiledOperator:
        graph = dml.Graph()
        x = graph.input("x", dml.TensorDesc("float32", (rows, len(weights))))
        op = device.compile(graph, outputs={"y": x @ weights})
        np.testing.assert_allclose(op(x=np.ones(x.shape, np.float32))["y"][-1], weights.sum(0), rtol=1e-4)
        return op

    rng = np.random.default_rng(0)
    compiled(8, rng.random((64, 64), np.float32))  # This loads the compiler.
    weights = rng.random((4000, 4000), np.float32)
    before = resident_bytes()
    operators = [compiled(rows, weights) for rows in (1, 8, 50, 300)]
    gc.collect()
    held = resident_bytes() - before
    del operators
    return held / 1e6


def long_resample_gradient(length: int) -> float:
    """The peak megabytes of a linear resample gradient from 2^22 samples to `length`, beyond its two tensors."""

    def gradient_of(values: np.ndarray, size: int) -> np.ndarray:
        return dml.resample_grad(values, sizes=(1, 1, 1, size), interpolation_mode="linear")

    gradient_of(np.ones((1, 1, 1, 64), np.float32), 32)  # This loads the compiler.
    values = np.ones((1, 1, 1, 1 << 22), np.float32)
    results = []
    peak = peak_resident_bytes(lambda: results.append(gradient_of(values, length)))
    np.testing.assert_allclose(results[0].sum(dtype=np.float64), values.size, rtol=1e-5)
    return (peak - results[0].nbytes) / 1e6
