"""Pickles that earlier releases wrote still open, whole. The files beside this one are never written again.

Each everything-N.pickle.gz holds, in format version N: all 177 operators, as descriptions and compiled with their
inputs as constants; one of every other value that can be pickled; and a graph, both as built and compiled.
"""

import functools
import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

import anydml as dml
from anydml.schema.operator import OPERATORS

FOLDER = Path(__file__).parent
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2


@functools.cache
def everything(version):
    return pickle.loads(gzip.decompress((FOLDER / f"everything-{version}.pickle.gz").read_bytes()))


@pytest.fixture(params=[1, 2])
def stored(request):
    return everything(request.param)


def test_every_operator_opens_and_gives_its_stored_results(stored):
    assert stored["operators"].keys() == OPERATORS.keys()
    for name, record in stored["operators"].items():
        desc = record["desc"]
        assert type(desc) is OPERATORS[name]
        assert repr(desc) == record["text"]
        assert desc == dml.from_json(record["json"]) == pickle.loads(pickle.dumps(desc))
        for compiled in record["compiled"], pickle.loads(pickle.dumps(record["compiled"])):
            outputs = compiled()
            assert outputs.keys() == record["outputs"].keys()
            for field, expected in record["outputs"].items():
                arrays = outputs[field] if isinstance(outputs[field], list) else [outputs[field]]
                for actual, wanted in zip(arrays, expected, strict=True):
                    np.testing.assert_allclose(actual.astype(np.float64), wanted, 1e-6, 1e-6, err_msg=name)


def test_every_other_value_opens(stored):
    for value, text in stored["values"]:
        if isinstance(value, type):
            assert value is dml.ops.Gru
        elif isinstance(value, dml.ValidationError):
            assert str(value) == 'GRU "encoder": InputTensor has sizes (1, 2); expected more.\nA reason.'
        else:
            assert repr(value) == text == repr(pickle.loads(pickle.dumps(value)))


def test_a_graph_opens_as_built_and_as_compiled(stored):
    graph, outputs = stored["graph"]
    extended = dml.Device("cpu").compile(graph, outputs=outputs | {"twice": outputs["y"] * 2})
    results = extended(x=X, w=np.float32([1, 2]))
    y = np.where(X @ X.T < 0, 0.5 * X @ X.T, X @ X.T) + np.float32([1, 2])
    np.testing.assert_array_equal(results["twice"], 2 * y)
    for actual in results, stored["compiled_graph"](x=X, unused=np.int8([0])):
        np.testing.assert_array_equal(actual["y"], y)
        np.testing.assert_array_equal(actual["swapped"], y[:, ::-1])
        np.testing.assert_array_equal(actual["transposed"], X.T)


def test_the_first_pickles_of_operators_open():
    """The file has 27 descriptions with their JSON forms, and a compiled one with a call and its result."""
    descriptions, (op, inputs, outputs) = pickle.loads((FOLDER / "operators-1.pickle").read_bytes())
    assert len({type(desc) for desc, _ in descriptions} & set(OPERATORS.values())) == 27
    for desc, form in descriptions:
        assert desc == dml.from_json(form)
    for name, actual in op(**inputs).items():
        np.testing.assert_allclose(actual, outputs[name], atol=2e-6)


def test_the_first_pickles_of_graphs_open():
    """The file has a compiled graph with a constant, an input made constant and an unused one."""
    op = pickle.loads((FOLDER / "graph-1.pickle").read_bytes())
    x = np.float32([[1, -2, 3], [-4, 5, 0.5]])
    actual = op(x=x, unused=x)
    np.testing.assert_array_equal(actual["y"], np.maximum(x @ x.T, 0) + np.float32([1, 2]))
    np.testing.assert_array_equal(actual["transposed"], x.T)


def test_stored_execution_flags_open():
    """The file has one compiled ReLU without the optional entry `Flags`, one with it, and a graph with every flag."""
    plain, operator, graph = pickle.loads((FOLDER / "flags-2.pickle").read_bytes())
    flags = dml.ExecutionFlags
    assert plain.flags == flags.NONE
    assert operator.flags == flags.ALLOW_HALF_PRECISION_COMPUTATION
    assert graph.flags == operator.flags | flags.DISABLE_META_COMMANDS | flags.DESCRIPTORS_VOLATILE
    for actual in plain(InputTensor=X)["OutputTensor"], operator(InputTensor=X)["OutputTensor"], graph(x=X)["y"]:
        np.testing.assert_array_equal(actual, np.maximum(X, 0))
