"""Shapes, slices, generated tensors, sequences and optionals, in the cases that ONNX's node tests lack."""

import numpy as np
import onnx
import pytest

from anydml import ValidationError
from tests.support.onnx_models import agree, model, node, session
from tests.support.onnx_text import agree_on, parse

X = np.arange(24, dtype=np.float32).reshape(2, 1, 3, 4)
MOST, LEAST = 2**63 - 1, -(2**63)


def test_the_attributes_of_old_opsets(device):
    nodes = [
        node("Squeeze", "x", "a", axes=[1]),
        node("Unsqueeze", "x", "b", axes=[4, 0]),
        node("Slice", "x", "c", starts=[-3, 1], ends=[MOST, 2], axes=[3, 0]),
        node("Split", "x", "d e", split=[1, 3], axis=3),
    ]
    agree(device, nodes, {"x": X}, "a b c d e", opset=9)


@pytest.mark.parametrize("are_known", [True, False])
@pytest.mark.parametrize(
    "bounds", [(1, MOST, 2), (-1, LEAST, -1), (2, MOST, -1), (-9, LEAST, -1), (9, 1, -2), (3, 1, 1), (LEAST, -1, 1)]
)
def test_slices_clamp(device, bounds, are_known):
    given = {name: np.int64([value]) for name, value in zip(("start", "end", "step"), bounds, strict=True)}
    feeds, weights = ({}, given) if are_known else (given, {})
    agree(device, node("Slice", "x start end axis step"), {"x": X} | feeds, weights={"axis": np.int64([-1])} | weights)


@pytest.mark.parametrize("bounds", [(1, 3, 1), (4, 8, 1), (7, 3, -2), (3, LEAST, -1), (2, 6, 1), (0, 8, 7)])
def test_slices_of_a_join(device, bounds):
    nodes = [node("Neg", "x", "n"), node("Concat", "x n", "j", axis=3), node("Slice", "j start end axis step")]
    weights = dict(zip(("start", "end", "step", "axis"), np.int64([*bounds, 3])[:, None], strict=True))
    agree(device, nodes, {"x": X}, weights=weights)


def test_views_compose(device):
    nodes = [
        node("Transpose", "x", "t", perm=[3, 1, 0, 2]),
        node("Expand", "t wide", "e"),
        node("Reshape", "e shape", "r"),
        node("Gather", "r backwards", "g", axis=1),
        node("Flatten", "g", axis=-1),
    ]
    weights = {"wide": np.int64([2, 1, 1]), "shape": np.int64([0, -1, 2]), "backwards": np.int64([[-1, 3, 1]])}
    agree(device, nodes, {"x": X > 7}, weights=weights)


def test_scalars_and_empty_tensors(device):
    nodes = [
        node("Gather", "v one", "scalar"),
        node("Shape", "scalar", "no_sizes"),
        node("ConstantOfShape", "no_sizes", "zero"),
        node("Concat", "nothing v", "same", axis=0),
        node("Reshape", "nothing shape", "matrix", allowzero=1),
    ]
    feeds, weights = {"v": X[0, 0, 0], "nothing": np.float32([])}, {"one": np.int64(1), "shape": np.int64([3, 0])}
    agree(device, nodes, feeds, "scalar no_sizes zero same matrix", weights)


@pytest.mark.parametrize("numbers", [np.int32([7, -2, -3]), np.int64([3, 1, 1]), np.float32([0, 1, 0.1])], ids=str)
def test_ranges(device, numbers):
    given = dict(zip("abc", numbers, strict=True))
    agree(device, node("Range", "a b c"), given)
    agree(device, node("Range", "a b c"), {}, weights=given)


def test_eye_like(device):
    agree(device, node("EyeLike", "x", k=-1, dtype=onnx.TensorProto.INT64), {"x": X[0, 0]})


@pytest.mark.parametrize(
    ("tested", "message"),
    [
        (node("Reshape", "x zeros"), "a 0 only on one of the input's 4 axes"),
        (node("Reshape", "x two"), "the 24 elements"),
        (node("Squeeze", "x two"), "axes of size 1"),
        (node("Unsqueeze", "x zeros"), "each axis at most once"),
        (node("Transpose", "x", perm=[0, 1]), "each of the 4 axes once"),
        (node("Split", "x two", axis=3), "add up to 4"),
        (node("Gather", "x two"), "An index is 2"),
        (node("Slice", "x two zeros"), "one start, end and step"),
    ],
    ids=range(8),
)
def test_refusals(device, tested, message):
    proto = model([tested], {"x": X}, weights={"zeros": np.zeros(5, np.int64), "two": np.int64([2])})
    with pytest.raises(ValidationError, match=message):
        session(device, proto).run(None, {"x": X})


def test_sequences_are_split_and_joined(device):
    text = """g (float[3, 4] x) => (seq(float[A, B]) parts, float[C, D] y, int64 n) <int64 three = {3}> {
        parts = SplitToSequence <axis = 1> (x, three)
        rows = SplitToSequence <keepdims = 0> (x)
        fewer = SequenceErase (rows)
        y = ConcatFromSequence <axis = -1, new_axis = 1> (fewer)
        n = SequenceLength (parts)
    }"""
    agree_on(device, text, [X[0, 0]])


def test_a_position_outside_a_sequence_is_refused(device):
    text = "g (seq(float[N]) s, int64 at) => (y) { y = SequenceAt (s, at) }"
    with pytest.raises(ValidationError, match="position is -2; expected one within a sequence of 1"):
        session(device, parse(text)).run(None, {"s": [X[0, 0, 0]], "at": np.array(-2)})


def test_an_optional_input_may_be_absent(device):
    text = """g (optional(float[1]) x) => (y) <float[1] usual = {5}> {
        is_given = OptionalHasElement (x)
        y = If (is_given) <then_branch = a () => (r) { r = OptionalGetElement (x) }, else_branch = b () => (usual) {}>
    }"""
    ours = session(device, parse(text))
    assert [ours.run(None, feeds)[0].item() for feeds in ({}, {"x": np.float32([2])}, {"x": None})] == [5, 2, 5]
