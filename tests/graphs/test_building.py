"""What `Graph` and `Expression` offer, and what they refuse."""

import copy
import operator
import pickle

import numpy as np
import pytest

import anydml as dml

ROW = dml.TensorDesc("float32", (2, 3))
X = np.float32([[1, -2, 3], [-4, 5, 0.5]])


@pytest.fixture
def x():
    return dml.Graph().input("x", ROW)


def value_of(device, y, **inputs):
    return device.compile(y.graph, outputs={"y": y})(inputs or {"x": X})["y"]


def refusal(function, *arguments, **keywords):
    with pytest.raises(dml.ValidationError) as caught:
        function(*arguments, **keywords)
    return caught.value


def test_arithmetic_takes_expressions_arrays_and_numbers_on_either_side(device, x):
    row, cases = np.float32([2, 4, 8]), {}
    for function in operator.add, operator.sub, operator.mul, operator.truediv, operator.pow:
        for kind, ours, theirs in ("expression", x * x, X * X), ("array", row, row), ("number", 2, 2):
            cases[f"{function.__name__} {kind}"] = function(abs(x), ours), function(abs(X), theirs)
            cases[f"{kind} {function.__name__}"] = function(ours, -x), function(theirs, -X)
    cases |= {"right": (x @ X.T, X @ X.T), "left": (X.T @ x, X.T @ X)}
    actual = device.compile(x.graph, outputs={name: ours for name, (ours, _) in cases.items()})(x=X)
    for name, (_, expected) in cases.items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-6, err_msg=name, strict=True)


def test_a_number_must_fit_an_integer_type():
    x = dml.Graph().input("x", dml.TensorDesc("uint8", (4,)))
    assert (x + 255).dtype == np.uint8
    for number in 0.5, 256, -1, float("nan"):
        assert "range of UINT8" in str(refusal(operator.add, x, number))


def test_an_expression_has_no_truth_value(x):
    with pytest.raises(TypeError, match="element_wise_if"):
        bool(x)


def test_reinterpreting_sizes_strides_and_types(device, x):
    doubled = x * 2
    outputs = {
        "flat": doubled.reinterpret((6,)),
        "transposed": doubled.reinterpret((3, 2), (1, 3)),
        "repeated": doubled.reinterpret((4, 3), (0, 1)),
        "bits": doubled.reinterpret((2, 3), data_type="uint32") + 1,
    }
    expected = (2 * X).ravel(), (2 * X).T, np.tile(2 * X[0], (4, 1)), (2 * X).view(np.uint32) + 1
    for actual, wanted in zip(device.compile(x.graph, outputs=outputs)(x=X).values(), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)
    error = refusal(doubled.reinterpret, (7,))
    assert (error.actual, error.expected) == (28, "at most 24")


def test_unused_inputs_may_be_bound_or_not(device, x):
    x.graph.input("unused", ROW)
    op = device.compile(x.graph, outputs={"y": -x})
    for inputs in {"x": X}, {"x": X, "unused": X}:
        np.testing.assert_array_equal(op(inputs)["y"], -X)
    assert refusal(op, x=X, unknown=X).field == "unknown"


def test_inputs_and_constants_as_outputs_and_one_value_under_two_names(device, x):
    y = x + 1
    actual = device.compile(x.graph, outputs={"same": x, "fixed": x.graph.constant(X.T), "a": y, "b": y})(x=X)
    for array, expected in zip(actual.values(), (X, X.T, X + 1, X + 1), strict=True):
        np.testing.assert_array_equal(array, expected)
    assert not np.shares_memory(actual["same"], X) and not np.shares_memory(actual["a"], actual["b"])


def test_constants_are_copied_and_an_input_can_become_one(device, x):
    weights, other = X.copy(), X.copy()
    y = x * weights + x.graph.input("w", ROW)
    op = device.compile(x.graph, outputs={"y": y}, constants={"w": other})
    weights[:], other[:] = 0, 0
    np.testing.assert_array_equal(op(x=X)["y"], X * X + X)
    assert "constant" in str(refusal(op, x=X, w=X))


def test_a_graph_may_be_extended_after_it_is_compiled(device, x):
    first = device.compile(x.graph, outputs={"y": (y := x + 1)})
    np.testing.assert_array_equal(value_of(device, y * y), (X + 1) ** 2)
    np.testing.assert_array_equal(first(x=X)["y"], X + 1)


def test_any_description_is_a_node_and_unwritten_bytes_read_as_zeros(device, x):
    spaced = dml.TensorDesc("float32", (2, 3), (4, 1))
    (y,) = x.graph.add(dml.ops.ActivationRelu(InputTensor=ROW, OutputTensor=spaced), InputTensor=x).values()
    np.testing.assert_array_equal(value_of(device, y.reinterpret((7,)) + 1), [2, 1, 4, 1, 1, 6, 1.5])


def test_lists_and_several_outputs(device, x):
    halves = [dml.TensorDesc("float32", (1, 3))] * 2
    parts = x.graph.add(dml.ops.Split(InputTensor=ROW, OutputTensors=halves, Axis=0), InputTensor=x)["OutputTensors"]
    values, indices = dml.top_k(dml.join(parts[::-1], axis=1), axis=1, k=2)
    actual = device.compile(x.graph, outputs={"values": values, "indices": indices})(x=X)
    assert (actual["values"].tolist(), actual["indices"].tolist()) == ([[5, 3]], [[1, 5]])


def test_an_error_arises_where_the_node_is_added_and_names_it(x):
    y = -x
    error = refusal(dml.gemm, y, y)
    assert (error.operator, error.label) == ("GEMM", "node 1") and str(error).startswith('GEMM "node 1": ')
    with x.graph.label("encoder"), x.graph.label("head"):
        assert refusal(operator.add, y, np.zeros(4, np.float32)).label == "encoder/head"
    relu = dml.ops.ActivationRelu(InputTensor=(large := dml.TensorDesc("float32", (9,))), OutputTensor=large)
    error = refusal(x.graph.add, relu, InputTensor=y, label="last")
    assert (error.operator, error.label, error.field, error.actual) == ("ACTIVATION_RELU", "last", "InputTensor", 36)
    assert "1 nodes" in repr(x.graph)


def test_other_refusals(x):
    graph, foreign, device = x.graph, dml.Graph().input("x", ROW), dml.Device("cpu")
    relu = dml.ops.ActivationRelu(InputTensor=ROW, OutputTensor=ROW)
    attempts = {
        "an input already": lambda: graph.input("x", ROW),
        "a TensorDesc": lambda: graph.input("y", (2, 3)),
        "another graph": lambda: x + foreign,
        "makes its own outputs": lambda: dml.activation_relu(x, out=X.copy()),
        "not bound": lambda: graph.add(relu),
        "no input to bind": lambda: graph.add(relu, InputTensor=x, OutputTensor=x),
        "a description": lambda: graph.add("relu"),
        "outputs is empty": lambda: device.compile(graph, outputs={}),
        "a mapping from names": lambda: device.compile(graph),
        "the name of an input": lambda: device.compile(graph, outputs={"x": -x}),
        "one of this graph": lambda: device.compile(graph, outputs={"y": foreign}),
        "an expression": lambda: device.compile(graph, outputs={"y": X}),
    }
    for cause, attempt in attempts.items():
        assert cause in str(refusal(attempt))


def test_an_output_may_not_overlap_an_input(x):
    assert "overlap" in str(refusal(dml.Device("cpu").compile(x.graph, outputs={"y": -x}), x=(a := X.copy()), y=a))


def test_a_strict_device_names_the_node_that_directml_would_refuse():
    x = dml.Graph().input("x", dml.TensorDesc("float64", (1, 1, 2, 3)))
    with x.graph.label("gate"):
        y = dml.activation_sigmoid(x)
    error = refusal(dml.Device("cpu", strict=True).compile, x.graph, outputs={"y": y})
    assert (error.operator, error.label) == ("ACTIVATION_SIGMOID", "gate")


def test_names_stay_text(device):
    name = "a b'\"\n{0}%s[bold]\\é"
    x = dml.Graph().input(name, ROW)
    with x.graph.label(name):
        y = dml.cumulative_summation(-x, axis=1)
    actual = device.compile(x.graph, outputs={name * 2: y})({name: X})
    np.testing.assert_array_equal(actual[name * 2], -X.cumsum(1))


@pytest.mark.parametrize("shape", ["chain", "diamonds"])
@pytest.mark.slow
def test_five_thousand_nodes(shape):
    """Far deeper than Python's stack. In a diamond two nodes read one value, so fewer are fused."""
    x = y = dml.Graph().input("x", dml.TensorDesc("int32", (5,)))
    start = expected = np.arange(5, dtype=np.int32)
    for _ in range(2500):
        y, expected = (y * 3 + x, expected * 3 + start) if shape == "chain" else (y * 4 - y, expected * 3)
    np.testing.assert_array_equal(value_of(dml.Device("cpu"), y, x=start), expected)


def test_a_compiled_graph_is_pickled_with_its_constants(device, x):
    y = dml.activation_relu(x @ X.T) + x.graph.input("w", dml.TensorDesc("float32", (2,)))
    op = device.compile(x.graph, outputs={"y": y}, constants={"w": np.float32([1, 2])})
    for other in pickle.loads(pickle.dumps(op)), copy.deepcopy(op):
        np.testing.assert_array_equal(other(x=X)["y"], np.maximum(X @ X.T, 0) + np.float32([1, 2]))
