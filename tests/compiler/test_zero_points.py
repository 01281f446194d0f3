"""Constant weight zero points of 0 are dropped, and no others."""

import numpy as np
import pytest

import anydml as dml

COLUMNS = 40


def compiled(operator, weights, zero_points):
    graph = dml.Graph()
    if operator == "matmul":
        x = graph.input("x", dml.TensorDesc("uint8", (1, 1, 25, 64)))
        y = dml.matrix_multiply_integer(x, np.uint8([3]), weights.T[None, None], zero_points)
    else:
        x = graph.input("x", dml.TensorDesc("uint8", (1, 64, 25, 1)))
        y = dml.convolution_integer(x, np.uint8([3]), weights[..., None, None], zero_points)
    return dml.Device("cpu").compile(graph, outputs={"y": y})


@pytest.mark.parametrize("operator", ["matmul", "convolution"])
@pytest.mark.parametrize("last", [0, -5])
def test_weight_zero_points(rng, operator, last):
    x, weights = rng.integers(0, 256, (25, 64), np.uint8), rng.integers(-128, 128, (COLUMNS, 64), np.int8)
    zero_points = np.int8([0] * (COLUMNS - 1) + [last])
    op = compiled(operator, weights, zero_points)
    expected = (x.astype(int) - 3) @ (weights.T.astype(int) - zero_points)
    if operator == "matmul":
        actual = op(x=x[None, None])["y"][0, 0]
    else:
        actual = op(x=x.T[None, :, :, None].copy())["y"][0, :, :, 0].T
    np.testing.assert_array_equal(actual, expected)
    is_dropped = op.explain() == compiled(operator, weights, None).explain()
    assert is_dropped == (last == 0)
