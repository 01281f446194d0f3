"""GatherElements, GatherND, OneHot, Trilu, Tile and ReverseSequence."""

import numpy as np
import pytest

from anydml import ValidationError
from tests.support.onnx_models import agree, model, node, session
from tests.support.onnx_text import stage_count

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
CASES = {
    "fewer indices than data": ("GatherElements", [X, np.int32([[[-1, 0], [2, 1]]])], {"axis": 1}),
    "booleans": ("GatherElements", [X[0] > 5, np.int64([[3], [0], [-1]])], {"axis": -1}),
    "tuples": ("GatherND", [X, np.int64([[1, -1], [0, 0], [1, 0]])], {}),
    "one tuple for a scalar": ("GatherND", [X, np.int64([1, 2, 3])], {}),
    "tuples in batches": ("GatherND", [X, np.int64([[[2], [0]], [[-1], [1]]])], {"batch_dims": 1}),
    "no tuples": ("GatherND", [X, np.zeros((0, 2), np.int64)], {}),
    "classes out of range": ("OneHot", [np.int64([[0, -1], [3, -4]]), np.int64(3), np.float32([2, 5])], {"axis": 1}),
    "classes as floats": ("OneHot", [np.float32([2, 0]), np.float32([3]), np.float32([0, 1])], {}),
    "a triangle of infinities": ("Trilu", [X + np.inf, np.int64(-1)], {"upper": 0}),
    "a triangle of booleans": ("Trilu", [X > 2, np.int64(2)], {}),
    "tiles": ("Tile", [X > 5, np.int64([2, 1, 3])], {}),
    "tiles that broadcast": ("Tile", [X[:1], np.int64([2, 1, 1])], {}),
    "no tiles": ("Tile", [X, np.int64([2, 0, 1])], {}),
    "time first": ("ReverseSequence", [X, np.int64([2, 0, 1])], {}),
    "whole sequences": ("ReverseSequence", [X, np.int64([3, 3])], {"batch_axis": 0, "time_axis": 1}),
}


@pytest.mark.parametrize("data_count", [0, 1, 3], ids=["constants", "first is data", "all are data"])
@pytest.mark.parametrize("case", CASES)
def test_against_onnx_runtime(device, case, data_count):
    type_name, inputs, attributes = CASES[case]
    named = list(zip("abc", inputs, strict=False))
    tested = node(type_name, " ".join(dict(named)), **attributes)
    agree(device, tested, dict(named[:data_count]), weights=dict(named[data_count:]))


@pytest.mark.parametrize(
    ("type_name", "second", "message"),
    [
        ("GatherElements", [[[2]]], "An index is 2"),
        ("GatherElements", np.zeros((1, 4, 1), int), "indices has shape"),
        ("GatherND", [[0, -4]], "An index is -4"),
        ("GatherND", [[0, 0, 0, 0]], "indices has shape"),
        ("Tile", [1, 1], "a count for each of the 3 axes"),
        ("ReverseSequence", [1, 3, 1], "A length is 3"),
    ],
)
def test_refusals(device, type_name, second, message):
    proto = model([node(type_name, "x second")], {"x": X}, weights={"second": np.int64(second)})
    with pytest.raises(ValidationError, match=message):
        session(device, proto).run(None, {"x": X})


def test_lengths_stay_data(device):
    ours = session(device, model([node("ReverseSequence", "x n")], {"x": X, "n": np.int64([0, 0, 0])}))
    for lengths, first in ([2, 1, 1], 12), ([1, 2, 2], 0):
        assert ours.run(None, {"x": X, "n": np.int64(lengths)})[0][0, 0, 0] == first
    assert stage_count(ours) == 1
