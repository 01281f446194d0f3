"""Products and gathers of dequantised tensors work on the integers, and near misses keep their meaning."""

import ml_dtypes
import numpy as np
import pytest

import anydml.onnx
from tests.support.onnx_models import agree, model, node
from tests.support.quantized_onnx import integers, parameters, reals, scales


def operators_of(nodes, feeds, weights):
    """The descriptions that the last node became."""
    nodes[-1].name = "last"
    graph, _ = anydml.onnx.load(model(nodes, feeds, weights=weights))
    return [added.desc for added in graph.so_far().nodes if "last" in added.label]


def is_integral(nodes, feeds, weights):
    return any("INTEGER" in desc.type_name for desc in operators_of(nodes, feeds, weights))


def dequantized(name, **attributes):
    return node("DequantizeLinear", f"{name} {name}s {name}z", name.upper(), **attributes)


@pytest.mark.parametrize(
    ("dtype", "shape", "attributes", "last", "expected"),
    [
        (np.int8, (), {}, [node("MatMul", "A B")], True),
        (np.uint8, (8,), {"axis": 1}, [node("MatMul", "A B")], True),
        (ml_dtypes.int4, (8,), {"axis": 1}, [node("MatMul", "A B")], True),
        (np.int8, (8,), {"axis": 0}, [node("Gemm", "A B c", transA=1, transB=1, alpha=0.5, beta=2.0)], True),
        (np.int8, (8,), {"axis": 0}, [node("Transpose", "B", "T"), node("MatMul", "A T")], True),
        (np.int8, (8,), {"axis": 0}, [node("MatMul", "A B")], False),
        (np.int8, (8,), {"axis": 1}, [node("Gemm", "A B", transB=1)], False),
        (np.int8, (8,), {"axis": 1}, [node("MatMul", "B A")], False),
        (np.int8, (2, 8), {"axis": 0, "block_size": 4}, [node("MatMul", "A B")], False),
        (np.int16, (), {}, [node("MatMul", "A B")], False),
    ],
)
def test_matrix_products(device, dtype, shape, attributes, last, expected):
    """A scale that varies along K cannot be factored out of the product."""
    nodes, feeds = [dequantized("a"), dequantized("b", **attributes), *last], {"a": integers((8, 8), np.uint8)}
    weights = {"b": integers((8, 8), dtype).T, "c": reals((8,))} | parameters("a", np.uint8)
    weights |= parameters("b", dtype, shape)
    agree(device, nodes, feeds, weights=weights)
    assert is_integral(nodes, feeds, weights) == expected


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "axis", "expected"),
    [((), (), 0, True), ((), (16,), 0, True), ((), (16,), 1, False), ((16,), (), 0, False)],
)
def test_convolutions(device, x_shape, w_shape, axis, expected):
    nodes = [dequantized("x"), dequantized("w", axis=axis), node("Conv", "X W b", pads=[1, 0, 1, 2], strides=[2, 1])]
    feeds = {"x": integers((1, 16, 6, 5), np.int8)}
    weights = {"w": integers((16, 16, 3, 3), np.int8), "b": reals((16,))}
    weights |= parameters("x", np.int8, x_shape) | parameters("w", np.int8, w_shape)
    agree(device, nodes, feeds, weights=weights)
    assert is_integral(nodes, feeds, weights) == expected


def test_a_sum_that_would_overflow_int32_does_not(device):
    feeds, weights = {"x": np.full((1, 40_000, 1), 255, np.uint8)}, {"s": np.float32(1)}
    nodes = [node("DequantizeLinear", "x s", "X"), node("Transpose", "X", "T", perm=[0, 2, 1])]
    for last in node("Conv", "X X"), node("MatMul", "T X"):
        proto = model([*nodes, last], feeds, weights=weights)
        (y,) = anydml.onnx.InferenceSession(proto, device=device).run(None, feeds)
        assert y.item() == pytest.approx(40_000 * 255**2, rel=1e-4)


@pytest.mark.parametrize(
    ("dtype", "shape", "attributes", "expected"),
    [
        (np.uint8, (), {}, True),
        (np.int8, (50,), {"axis": 0}, True),
        (np.int8, (6,), {}, True),
        (ml_dtypes.uint4, (50, 2), {"block_size": 4}, True),
        (np.int8, (5, 6), {"axis": 0, "block_size": 10}, False),
    ],
)
def test_a_gather_widens_only_its_rows(device, dtype, shape, attributes, expected):
    nodes, feeds = [dequantized("t", **attributes), node("Gather", "T i")], {"i": np.array([[3, -1], [0, 17]])}
    weights = {"t": integers((50, 6), dtype), "ts": scales(shape), "tz": integers(shape, dtype)}
    agree(device, nodes, feeds, weights=weights, tolerance=0)
    assert any("DEQUANTIZE" in desc.type_name for desc in operators_of(nodes, feeds, weights)) == expected
