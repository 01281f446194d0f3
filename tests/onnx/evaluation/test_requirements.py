"""Data that a node cannot take, such as an index beyond its axis, is refused by name, as ONNX Runtime refuses it."""

import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import assert_close, declare, graph, model, node, peer, session

X = np.arange(12, dtype=np.float32).reshape(3, 4)
CASES = {
    "Gather": (node("Gather", "x i"), [[2, -3]], [[3, 0]]),
    "GatherElements": (node("GatherElements", "x i", axis=1), [[3, -4]], [[0, -5]]),
    "GatherND": (node("GatherND", "x i"), [[2, 3]], [[3, 2]]),
    "ReverseSequence": (node("ReverseSequence", "x i"), [1, 2, 3, 3], [1, 4, 3, 3]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_refusal_names_the_node_and_spoils_no_later_run(device, name):
    looking_up, good, bad = CASES[name]
    good, bad = ({"x": X, "i": np.int64(indices)} for indices in (good, bad))
    proto = model([looking_up], good)
    ours, theirs = session(device, proto), peer(proto)
    for _ in range(2):
        with pytest.raises(dml.ValidationError, match=rf'{name} \(opset 21\) "y": .* out of range'):
            ours.run(None, bad)
        assert_close(ours.run(None, good), theirs.run(None, good))


def test_only_the_branch_that_runs_requires_anything(device):
    feeds = {"x": X, "i": np.int64(7), "is_inside": np.False_}
    branches = {
        "then_branch": graph([node("Gather", "x i", "row")], outputs=[declare("row", X[0])]),
        "else_branch": graph([node("ReduceSum", "x zero", "sums", keepdims=0)], outputs=[declare("sums", X[0])]),
    }
    ours = session(device, model([node("If", "is_inside", **branches)], feeds, weights={"zero": np.int64([0])}))
    assert_close(ours.run(None, feeds), [X.sum(0)])
    with pytest.raises(dml.ValidationError, match=r'If .* Gather \(opset 21\) "row"'):
        ours.run(None, feeds | {"is_inside": np.True_})
