"""Values that a loop carries unchanged are captured by its body, and still come out of it."""

import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import agree, declare, explanation, graph, model, node, session


def recurrence(rng, count):
    feeds = {"h": rng.standard_normal((1, 32), np.float32), "b": rng.standard_normal(32, np.float32)}
    weights = {"w": rng.standard_normal((32, 32), np.float32) / 9, "count": np.int64(count), "true": np.True_}
    inputs = {"i": np.int64(0), "goes": np.True_, "w_in": weights["w"], "h_in": feeds["h"], "b_in": feeds["b"]}
    steps = [node("MatMul", "h_in w_in", "sums"), node("Add", "sums b_in", "h_out"), node("Identity", "w_in", "w_out")]
    outputs = {"goes": np.True_, "w_out": weights["w"], "h_out": feeds["h"], "b_in": feeds["b"], "sums": feeds["h"]}
    body = graph(steps, inputs, [declare(*entry) for entry in outputs.items()])
    return [node("Loop", "count true w h b", "w2 h2 b2 all", body=body)], feeds, "w2 h2 b2 all", weights


@pytest.mark.parametrize("count", [1, 3, 200])
def test_unchanged_values_keep_their_places_among_the_outputs(device, rng, count):
    agree(device, *recurrence(rng, count))


def test_carried_weights_are_packed_once(rng):
    nodes, feeds, outputs, weights = recurrence(rng, 200)
    text = explanation(session(dml.Device("cpu"), model(nodes, feeds, outputs, weights)), feeds)
    assert "once, when compiled:\n  kernel PackWeights" in text
