"""A Gather whose known indices rise evenly along each of their axes is a view, as PyTorch exports an unfold."""

import numpy as np
import pytest

import anydml as dml
from tests.support.onnx_models import agree, explanation, model, node, session

WINDOWS = np.add.outer([0, 2, 4], np.arange(0, 12, 3))
INDICES = {
    "windows": WINDOWS,
    "from the middle": WINDOWS + 3,
    "from the end": WINDOWS - 14,
    "repeated": np.full((2, 3), 16),
    "falling": WINDOWS[::-1],
    "nearly even": WINDOWS + np.eye(3, 4, dtype=int),
}


@pytest.mark.parametrize("name", INDICES)
def test_against_onnx_runtime(device, rng, name):
    nodes = [node("Transpose", "x", "t", perm=[2, 1, 0]), node("Gather", "t indices", axis=1)]
    agree(device, nodes, {"x": rng.random((2, 17, 3), np.float32)}, weights={"indices": INDICES[name]})


def test_windows_need_no_gather():
    feeds = {"x": np.ones((2, 17), np.float32)}
    proto = model([node("Gather", "x indices", axis=1)], feeds, weights={"indices": WINDOWS})
    assert "gather" not in explanation(session(dml.Device("cpu"), proto), feeds).lower()
