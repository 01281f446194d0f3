"""The Reduce types, ArgMax and ArgMin, and running sums and products."""

import ml_dtypes
import numpy as np
import pytest

from anydml import ValidationError
from tests.support.onnx_models import agree, assert_close, explanation, model, node, session

X = np.random.default_rng(0).uniform(0.5, 3, (2, 3, 4)).astype(np.float32)
KINDS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
OUTPUTS = " ".join(KINDS)


def all_kinds(inputs, **attributes):
    return [node(f"Reduce{kind}", inputs, kind, **attributes) for kind in KINDS]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_axes_as_an_attribute(device, dtype):
    agree(device, all_kinds("x", axes=[-1, 0], keepdims=0), {"x": (X + 1).astype(dtype)}, OUTPUTS, opset=11)


def test_no_axes_mean_all_or_none(device):
    agree(device, all_kinds("x"), {"x": X[0, 0]}, OUTPUTS)
    agree(device, all_kinds("x", noop_with_empty_axes=1), {"x": X[0, 0]}, OUTPUTS)
    agree(device, all_kinds("x"), {"x": X[0, 0, 0]}, OUTPUTS)


def test_an_empty_set_gives_the_neutral_value(device):
    weights = {"axes": np.int64([0])}
    agree(device, all_kinds("x axes"), {"x": np.zeros((0, 2), np.float32)}, OUTPUTS, weights)
    feeds = {"x": np.zeros((0, 1), np.int8), "b": np.zeros((0, 1), bool)}
    nodes = [node("ReduceMax", "x axes", "low"), node("ReduceMin", "b axes", "all")]
    outputs = session(device, model(nodes, feeds, "low all", weights)).run(None, feeds)
    assert_close(outputs, [np.int8([[-128]]), np.array([[True]])])


def test_booleans(device):
    nodes = [node("ReduceMax", "x axes", "any"), node("ReduceMin", "x axes", "all")]
    agree(device, nodes, {"x": X > 1}, "any all", {"axes": np.int64([1])})


def test_a_mean_of_integers_is_exact_and_truncated(device):
    feeds = {"x": np.int32([[2**31 - 1, 2**31 - 3], [-1, -2]])}
    proto = model([node("ReduceMean", "x", axes=[1], keepdims=0)], feeds, opset=13)
    assert session(device, proto).run(None, feeds)[0].tolist() == [2**31 - 2, -1]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_summed_in_float32(device, dtype):
    feeds = {"x": np.ones(4096, dtype)}
    assert session(device, model([node("ReduceSum", "x")], feeds)).run(None, feeds)[0] == 4096


def test_a_product_of_sizes_needs_no_kernel(device):
    nodes = [node("Shape", "x", "shape"), node("ReduceProd", "shape", "size"), node("Reshape", "x size")]
    assert "product" not in explanation(session(device, model(nodes, {"x": X})), {"x": X})
    agree(device, nodes, {"x": X})


@pytest.mark.parametrize("last", [0, 1])
def test_ties_go_to_the_first_or_the_last(device, last):
    nodes = [node(name, "x", name, axis=-2, keepdims=0, select_last_index=last) for name in ("ArgMax", "ArgMin")]
    agree(device, nodes, {"x": X.astype(np.int32)}, "ArgMax ArgMin")


def test_nothing_has_no_largest_element(device):
    feeds = {"x": np.zeros((0, 2), np.float32)}
    with pytest.raises(ValidationError, match="some elements on axis 0"):
        session(device, model([node("ArgMax", "x")], feeds)).run(None, feeds)


def test_running_sums_and_products(device):
    agree(device, node("CumSum", "x axis", exclusive=1, reverse=1), {"x": X.astype(np.int64), "axis": np.int32(-2)})
    proto = model([node("CumProd", "x axis")], {"x": X}, weights={"axis": np.int64(1)}, opset=26)
    assert_close(session(device, proto).run(None, {"x": X}), [np.cumprod(X, 1)])
