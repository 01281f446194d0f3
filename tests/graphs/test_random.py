"""Random graphs of many kinds of nodes. `--cases` says how many of each family, and a failure prints its graph."""

import numpy as np
import pytest

import anydml as dml
from anydml import compiler
from anydml.backends.cpu import select as cpu_select
from tests.support import random_graphs
from tests.support.random_graphs.movement import reinterpreted
from tests.support.random_graphs.recipe import TOLERANCES, is_float


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.option.cases))


def assert_close(recipe, actual, expected):
    """`expected` has all the values of the graph, since their sizes bound the errors."""
    for value, array in actual.items():
        message = f"{value} of\n{recipe}"
        assert (array.shape, array.dtype) == (value.shape, value.dtype), message
        if value.is_exact:
            np.testing.assert_array_equal(widened(array), widened(expected[value]), message)
            continue
        floats = [source for source in value.sources if is_float(source.dtype)]
        largest = max(np.abs(widened(expected[source])).max() if source in expected else 1 for source in floats)
        tolerance = max(TOLERANCES[source.dtype.name] for source in floats) * largest
        np.testing.assert_allclose(widened(array), widened(expected[value]), 0, tolerance, False, message)


def assert_same_bits(recipe, actual, expected):
    """Any NaN will do for another."""
    for value, array in actual.items():
        ours, theirs = widened(array), widened(expected[value])
        np.testing.assert_array_equal(ours, theirs, f"{value} of\n{recipe}", strict=True)
        assert (np.signbit(ours) == np.signbit(theirs))[ours == 0].all(), f"zeros of {value} of\n{recipe}"


def widened(array):
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64) if is_float(array.dtype) else array


@pytest.mark.parametrize("family", ["EVERYTHING", "CONVOLUTIONAL"])
def test_graphs_match_the_reference_whichever_values_are_outputs(device, family, seed):
    """An intermediate that is an output can neither be fused away nor be laid out otherwise."""
    recipe = random_graphs.draw(seed, getattr(random_graphs, family))
    expected = recipe.run(dml.Device("reference"), recipe.values)
    assert_close(recipe, recipe.run(device, recipe.outputs), expected)
    assert_close(recipe, recipe.run(device, recipe.values), expected)


def test_fusing_pointwise_nodes_changes_no_bit(device, seed):
    recipe = random_graphs.draw(seed, random_graphs.POINTWISE, is_bit_exact=True)
    expected = recipe.run_one_by_one(lambda *call, **attributes: alone(device, *call, **attributes))
    assert_same_bits(recipe, recipe.run(device, recipe.outputs), expected)
    assert_same_bits(recipe, recipe.run(device, recipe.values), expected)


def test_eliding_copies_and_merging_siblings_changes_no_bit(device, seed, monkeypatch):
    recipe = random_graphs.draw(seed, random_graphs.STREAMING, is_bit_exact=True)
    actual = recipe.run(device, recipe.outputs)
    monkeypatch.setattr(compiler, "elide_copies", lambda primitives, _: primitives)
    monkeypatch.setattr(compiler, "fuse_siblings", lambda primitives, _: primitives)
    monkeypatch.setattr(cpu_select, "with_narrow_layers", list)
    assert_same_bits(recipe, actual, recipe.run(device, recipe.outputs))


def alone(device, function, *arrays, **attributes):
    """On NumPy's arrays the functions use the CPU, so on another device each is a graph of one node."""
    if function is reinterpreted:
        return function(*arrays, **attributes)
    if device.name == "cpu":
        return np.ascontiguousarray(function(*arrays, **attributes))
    graph, named = dml.Graph(), {f"x{number}": array for number, array in enumerate(arrays)}
    inputs = [graph.input(name, dml.TensorDesc(array.dtype, array.shape)) for name, array in named.items()]
    return device.compile(graph, outputs={"y": function(*inputs, **attributes)})(named)["y"]
