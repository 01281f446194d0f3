"""The matmul kernel at the limits of its tiles and of its hi/lo split."""

import dataclasses

import numpy as np
import pytest

import anydml as dml


def multiply(gpu, a, b):
    op = gpu.compile(dml.ops.Gemm.describe(*(dml.TensorDesc(x.dtype, x.shape) for x in (a, b))).desc)
    return op(ATensor=a, BTensor=b)["OutputTensor"], op.explain()


@pytest.mark.parametrize(("k_size", "kernels"), [(1023, 1), (1024, 1), (1025, 2)])
def test_one_row_with_k_around_its_k_block(gpu, rng, monkeypatch, k_size, kernels):
    monkeypatch.setattr(gpu.memory, "target", dataclasses.replace(gpu.memory.target, multiprocessors=132))
    a, b = (rng.integers(-2, 3, shape).astype(np.float16) for shape in ((1, k_size), (k_size, 32)))
    result, explanation = multiply(gpu, a, b)
    np.testing.assert_array_equal(result, a @ b)
    assert explanation.count("  kernel ") == kernels


@pytest.mark.parametrize(("a_size", "b_size"), [(1e-19, 1e-18), (1e-34, 1e-3), (3e38, 1e-36)])
def test_split_operands_near_the_ends_of_the_range(gpu, rng, a_size, b_size):
    a = (rng.uniform(0.5, 1, (256, 16)) * a_size).astype(np.float32)
    b = (rng.uniform(0.5, 1, (16, 256)) * b_size).astype(np.float32)
    result, explanation = multiply(gpu, a, b)
    np.testing.assert_allclose(result, a.astype(float) @ b.astype(float), rtol=2e-6)
    assert "split_rows" in explanation
