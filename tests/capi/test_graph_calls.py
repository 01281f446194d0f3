"""DML_GRAPH_DESC, through the library."""

import ctypes
import dataclasses

import numpy as np
import pytest

from anydml import TensorDesc, abi
from anydml.capi import callbacks
from tests.support.c_programs import E_INVALIDARG, Refusal
from tests.support.examples import aligned
from tests.support.graph_structs import graph_struct, layer, layer_results, whole_numbers

STRICT = [16, 0, 1, 0]  # the words of anydml_options


def compiled(library, parts, device="cpu", options=None):
    """Compiles a graph and destroys its nodes' operators, which it must not need in order to run."""
    created = []

    def create(desc):
        created.append(library.create_operator(desc))
        return created[-1]

    op = library.compile(graph_struct(**parts, operator=create), device, options)
    for operator in created:
        library.c.anydml_destroy_operator(operator)
    return op


def results(library, op, inputs):
    outputs = [aligned(8) for _ in range(2)]
    library.dispatch(op, inputs, outputs)
    return [output.tolist() for output in outputs]


def refusal(function, *arguments):
    with pytest.raises(Refusal) as caught:
        function(*arguments)
    assert caught.value.args[0] == E_INVALIDARG
    return caught.value.args[1]


@pytest.fixture
def arrays(rng):
    return [np.positive(whole_numbers(rng, count), out=aligned(count)) for count in (6, 12)]


def test_a_graph_on_each_device(library, device, arrays):
    before = len(callbacks._created)
    assert results(library, compiled(library, layer(), device.name), arrays) == layer_results(*arrays)
    assert len(callbacks._created) == before


def test_dispatch_is_native_whatever_the_unused_inputs_are(library, arrays, python_dispatches):
    """Input 1 has no edge, and input 3 feeds a node that no output needs."""
    parts, (x, w) = layer(), arrays
    parts["nodes"]["dead"] = parts["nodes"]["relu"]
    op = compiled(library, parts | {"inputs": [(0, 3, 0), (2, 3, 1), (3, 5, 0)], "input_count": 4})
    assert results(library, op, [x, None, w, None]) == results(library, op, [x, x, w, x]) == layer_results(x, w)
    assert not python_dispatches


@pytest.mark.parametrize("options", [None, STRICT])
def test_owned_inputs_come_at_initialisation(library, arrays, options, python_dispatches):
    op, (x, w) = compiled(library, layer("OWNED_BY_DML"), options=options), arrays
    for _ in range(2):
        library.initialize(op, [None, w])
        expected = layer_results(x, w)
        w += 1
        assert results(library, op, [x, None]) == expected
    assert not python_dispatches
    assert "input1 is no tensor to bind" in refusal(results, library, op, [x, w])
    assert "input0 is bound; expected a null buffer" in refusal(library.initialize, op, [x, w])


def test_wrong_buffers_are_refused(library, arrays):
    op = compiled(library, layer())
    (x, w) = arrays
    y = np.zeros(8, np.float32)
    assert "GRAPH: input1 has a buffer of byte size 24" in refusal(results, library, op, [x, x])
    assert "GRAPH: input0 is not bound" in refusal(results, library, op, [None, w])
    assert "The slots are input0, input1." in refusal(results, library, op, [x])
    assert "Two outputs may not overlap" in refusal(library.dispatch, op, [x, w], [y, y])
    assert "GRAPH: output1 is not bound" in refusal(library.dispatch, op, [x, w], [y, None])
    assert not y.any()


@pytest.mark.parametrize("flags", ["NONE", "OWNED_BY_DML"])
def test_strictness_names_the_node(library, flags):
    parts, doubles = layer(flags), TensorDesc("float64", (4,))
    parts["nodes"]["relu"] = dataclasses.replace(parts["nodes"]["relu"], InputTensor=doubles, OutputTensor=doubles)
    assert '"relu": InputTensor has type FLOAT64' in refusal(compiled, library, parts, "cpu", STRICT)


def test_an_operator_is_checked_as_it_is_created(library):
    wrong = dataclasses.replace(layer()["nodes"]["relu"], OutputTensor=TensorDesc("float32", (1, 1, 2, 5)))
    assert "ACTIVATION_RELU: " in refusal(library.create_operator, wrong)
    struct, out = abi.to_struct(wrong), ctypes.c_void_p(1)
    assert "out is null" in refusal(library.check, library.c.anydml_create_operator(ctypes.byref(struct), None))
    assert "desc is null" in refusal(library.check, library.c.anydml_create_operator(None, ctypes.byref(out)))
    assert not out
    library.c.anydml_destroy_operator(None)


def test_a_node_needs_a_living_operator(library):
    destroyed = library.create_operator(layer()["nodes"]["relu"])
    library.c.anydml_destroy_operator(destroyed)
    for operator in None, lambda _: destroyed:
        message = refusal(library.compile, graph_struct(**layer(), operator=operator))
        assert message.startswith("GRAPH: Nodes[0].Operator is 0x") and "from anydml_create_operator" in message
