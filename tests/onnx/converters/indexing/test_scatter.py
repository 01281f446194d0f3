"""ScatterND, ScatterElements, Scatter and TensorScatter."""

import collections

import numpy as np
import pytest

import anydml.onnx
from anydml import ValidationError
from tests.support.onnx_models import agree, assert_close, model, node, session
from tests.support.onnx_text import stage_count

X = np.arange(35, dtype=np.float32).reshape(7, 5)
REDUCTIONS = ["none", "add", "mul", "max", "min"]


def tuples_of(*positions):
    return np.stack(np.meshgrid(*positions, indexing="ij"), -1).astype(np.int64)


def updates_for(shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)


def run(device, tested, feeds, weights=None, opset=21):
    return session(device, model([tested], feeds, weights=weights, opset=opset)).run(None, feeds)[0]


@pytest.mark.parametrize("are_known", [False, True])
@pytest.mark.parametrize("type_name", ["ScatterND", "ScatterElements"])
def test_every_reduction_with_repeated_indices(device, type_name, are_known):
    indices = np.int64([[2], [-5], [0], [2], [2]])
    feeds = {"x": X, "updates": updates_for((5, 5) if type_name == "ScatterND" else (5, 1))}
    nodes = [node(type_name, "x indices updates", name, reduction=name) for name in REDUCTIONS]
    feeds, weights = (feeds, {"indices": indices}) if are_known else (feeds | {"indices": indices}, None)
    agree(device, nodes, feeds, " ".join(REDUCTIONS), weights)


def test_scatter_of_opset_9_with_booleans(device):
    feeds = {"x": X > 9, "indices": np.int32([[4, 0], [1, 2]]), "updates": np.ones((2, 2), bool)}
    agree(device, node("Scatter", "x indices updates", axis=1), feeds, opset=9)


def test_many_updates_of_few_elements_are_summed_in_float32(device):
    feeds = {"x": np.zeros(2, np.float16), "i": np.arange(8192) % 2, "u": np.ones(8192, np.float16)}
    assert run(device, node("ScatterElements", "x i u", reduction="add"), feeds).tolist() == [4096, 4096]


def test_a_mean_of_integers_rounds_down_and_cannot_overflow(device):
    most = 2**63 - 1
    feeds = {"x": np.int64([most, -1, 5]), "i": np.int64([0, 1, 0]), "u": np.int64([most, -2, most - 1])}
    result = run(device, node("ScatterElements", "x i u", reduction="mean"), feeds, opset=29)
    assert result.tolist() == [most - 1, -2, 5]


def test_an_index_out_of_range_is_refused_or_in_a_loaded_graph_dropped(device):
    indices, feeds = np.int64([[0, 5], [1, -6], [7, 0], [1, 1]]), {"x": X, "u": np.float32([-1] * 4)}
    expected = X.copy()
    expected[1, 1] = -1
    graph, outputs = anydml.onnx.load(model([node("ScatterND", "x i u")], feeds | {"i": indices}))
    assert_close(device.compile(graph, outputs=outputs)(feeds, i=indices)["y"], expected)
    with pytest.raises(ValidationError, match="An index is out of range"):
        run(device, node("ScatterND", "x i u"), feeds | {"i": indices})
    with pytest.raises(ValidationError, match="An index is 5"):
        run(device, node("ScatterND", "x i u"), feeds, {"i": indices})


def operator_counts(proto):
    graph, outputs = anydml.onnx.load(proto)
    return collections.Counter(type(entry.desc).__name__ for entry in graph.network(outputs).nodes)


@pytest.mark.parametrize(
    "positions",
    [([2, 3],), ([1, 2], [3]), ([1, 3, 5],), ([0, 3, 6], [0, 2, 4]), ([4, 6], [1, 4]), (range(7), [1, 2])],
    ids=str,
)
def test_known_indices_that_pick_a_block_make_a_join(device, positions):
    indices = tuples_of(*positions)
    feeds = {"x": X, "u": updates_for(indices.shape[:-1] + X.shape[len(positions) :])}
    nodes = [node("ScatterND", "x i u"), node("ScatterND", "x i u", "sum", reduction="add")]
    agree(device, nodes, feeds, "y sum", {"i": indices})
    assert "ScatterNd" not in operator_counts(model(nodes, feeds, "y sum", {"i": indices}))


def test_a_chain_of_updates_is_one_join(device):
    """Each step reads its rows from the result of the step before, as a streaming model does with its cache."""
    nodes, weights = [], {}
    for n, (start, stop) in enumerate([(2, 5), (0, 2), (5, 7)]):
        weights |= {f"a{n}": np.int64([start]), f"b{n}": np.int64([stop]), f"i{n}": tuples_of(range(start, stop))}
        nodes += [node("Slice", f"x{n} a{n} b{n}", f"old{n}"), node("Neg", f"old{n}", f"new{n}")]
        nodes.append(node("ScatterND", f"x{n} i{n} new{n}", f"x{n + 1}"))
    agree(device, nodes, {"x0": X}, "x3", weights)
    assert operator_counts(model(nodes, {"x0": X}, "x3", weights))["Join"] == 1


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_a_caches_position_stays_data(device, mode):
    feeds = {"cache": X[:6].reshape(2, 5, 3), "new": updates_for((2, 2, 3)), "at": np.int64([0, 0])}
    ours = session(device, model([node("TensorScatter", "cache new at", mode=mode)], feeds, opset=24))
    for starts in [0, 3], [2, 9 if mode == "circular" else 1]:
        expected = feeds["cache"].copy()
        for batch, start in enumerate(starts):
            expected[batch, (start + np.arange(2)) % 5] = feeds["new"][batch]
        assert_close(ours.run(None, feeds | {"at": np.int64(starts)}), [expected])
    assert stage_count(ours) == 1
