"""TopK, and the types whose shapes depend on the data: NonZero, Compress, Unique and NonMaxSuppression."""

import numpy as np
import pytest

from anydml import ValidationError
from tests.support.onnx_models import agree, assert_close, model, node, peer, session
from tests.support.onnx_text import stage_count

X = np.float32([[2, 0, 2, 1], [0, 0, 5, 1], [2, 0, 2, 1], [0, 0, 3, 7], [0, 0, 5, 1]])
UNIQUE = "y firsts inverse counts"


def test_top_k_keeps_ties_in_order(device):
    agree(device, node("TopK", "x", "y at", k=3, axis=0), {"x": X}, "y at", opset=9)
    for k in 0, 4:
        agree(device, node("TopK", "x k", "y at", largest=0), {"x": X.astype(np.int64), "k": np.int64([k])}, "y at")
    with pytest.raises(ValidationError, match="k is 5"):
        agree(device, node("TopK", "x k", "y at"), {"x": X, "k": np.int64([5])}, "y at")


@pytest.mark.parametrize(
    "x", [X, X * 0, np.float32([np.nan, -0.0, 1e-40]), np.int64([2**32, 0]), np.array(True), X[:0]], ids=range(6)
)
def test_nonzero(device, x):
    agree(device, node("NonZero", "x"), {"x": x})
    agree(device, node("NonZero", "x"), {}, weights={"x": x})


@pytest.mark.parametrize(("mask", "axis"), [([0, 1, 1], {"axis": -1}), ([1, 0, 0, 0, 0, 0, 1], {}), ([0], {"axis": 0})])
def test_compress(device, mask, axis):
    agree(device, node("Compress", "x mask", **axis), {"x": X, "mask": np.array(mask, bool)})


@pytest.mark.parametrize("attributes", [{}, {"sorted": 0}, {"axis": 0}, {"axis": 1, "sorted": 0}], ids=str)
def test_unique(device, attributes):
    agree(device, node("Unique", "x", UNIQUE, **attributes), {"x": X}, UNIQUE)


def test_unique_counts_every_nan_as_one_value(device):
    feeds = {"x": np.float32([np.nan, 1, np.nan, np.inf])}
    outputs = session(device, model([node("Unique", "x", UNIQUE)], feeds, UNIQUE)).run(None, feeds)
    assert_close(outputs, np.unique(feeds["x"], True, True, True))


@pytest.mark.parametrize("type_name", ["NonZero", "Unique"])
def test_only_the_count_decides_the_stage(device, type_name):
    proto = model([node(type_name, "x")], {"x": X})
    ours = session(device, proto)
    for x in X, X[::-1] * 3:
        assert_close(ours.run(None, {"x": x}), peer(proto).run(None, {"x": x}))
    assert stage_count(ours) == 2


@pytest.mark.parametrize("is_centred", [0, 1])
def test_suppression_in_batches_and_classes(device, is_centred):
    random = np.random.default_rng(0)
    feeds = {
        "boxes": random.uniform(-0.1, 1, (2, 100, 4)).astype(np.float32),
        "scores": random.random((2, 3, 100), np.float32).round(2),
        "limit": np.int64([0]),
        "overlap": np.float32([0.3]),
        "least": np.float32([0]),
    }
    proto = model([node("NonMaxSuppression", " ".join(feeds), center_point_box=is_centred)], feeds)
    ours = session(device, proto)
    for limit, least in (2**63 - 1, 0.8), (4, 0.1), (0, 0.1), (4, 2):
        feeds |= {"limit": np.int64([limit]), "least": np.float32([least])}
        assert_close(ours.run(None, feeds), peer(proto).run(None, feeds))
