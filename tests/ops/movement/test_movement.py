"""Slices, joins, padding, tiles, blocks and reversed sequences: the documented examples, corners and refusals."""

import numpy as np
import pytest

import anydml as dml
from anydml import ops
from tests.support import guarded
from tests.support.accuracy import assert_same_bits
from tests.support.oracles.movement import NUMPY_PADDING
from tests.support.refusals import refused_field, tensor

SQUARE = np.arange(1, 17, dtype=np.float32).reshape(4, 4)
HUGE = 2**32 - 1


def run(device, kind, x, **attributes):
    desc = kind.describe(dml.TensorDesc(x.dtype, x.shape), **attributes).desc
    return guarded.run(device, desc, {"InputTensor": x})["OutputTensor"]


def test_documented_slices():
    assert dml.slice(SQUARE, offsets=(1, 2)).tolist() == [[7, 8], [11, 12], [15, 16]]
    assert dml.slice(SQUARE, offsets=(1, 0), sizes=2, strides=(2, 3)).tolist() == [[5, 8], [13, 16]]
    window = {"input_window_offsets": (0, 1), "input_window_sizes": (4, 3), "input_window_strides": (-2, 2)}
    y = dml.slice1(SQUARE, **window)
    assert y.tolist() == [[14, 16], [6, 8]]
    assert dml.slice1(SQUARE, **window, sizes=(1, 2)).tolist() == [[14, 16]]
    np.testing.assert_array_equal(dml.slice_grad(y, sizes=(4, 4), **window), SQUARE * np.isin(SQUARE, y))


def test_strides_at_their_extremes(device):
    assert run(device, ops.Slice, SQUARE, offsets=1, sizes=(1, 3), strides=(HUGE, 0)).tolist() == [[6, 6, 6]]
    assert run(device, ops.Slice1, SQUARE, input_window_strides=(-(2**31), 2**31 - 1)).tolist() == [[13]]


def test_join_undoes_split():
    assert [part.tolist() for part in dml.split(SQUARE[0], sections=(1, 3), axis=0)] == [[1], [2, 3, 4]]
    np.testing.assert_array_equal(dml.join(dml.split(SQUARE, sections=4, axis=-1), axis=-1), SQUARE)


@pytest.mark.parametrize(
    ("mode", "first_row"),
    [
        ("constant", [9] * 10),
        ("edge", [1, 1, 1, 2, 3, 4, 4, 4, 4, 4]),
        ("reflection", [7, 6, 5, 6, 7, 8, 7, 6, 5, 6]),
        ("symmetric", [2, 1, 1, 2, 3, 4, 4, 3, 2, 1]),
    ],
)
def test_documented_padding(mode, first_row):
    x = np.vstack([SQUARE[:2]] * 2)
    y = dml.padding(x, start_padding=(1, 2), end_padding=(3, 4), padding_mode=mode, padding_value=9)
    assert (y.shape, y[0].tolist()) == ((8, 10), first_row)


@pytest.mark.parametrize("mode", NUMPY_PADDING)
@pytest.mark.parametrize(
    ("sizes", "starts", "ends"), [((3, 17), (3, 16), (2, 17)), ((2, 60, 301), (7, 1, 900), (0, 2, 3))]
)
def test_padding_as_long_as_the_input_or_longer(device, rng, mode, sizes, starts, ends):
    x = rng.integers(0, 2**16, sizes, np.uint16)
    y = run(device, ops.Padding1, x, padding_mode=mode, start_padding=starts, end_padding=ends)
    np.testing.assert_array_equal(y, np.pad(x, np.transpose([starts, ends]), NUMPY_PADDING[mode]))


@pytest.mark.parametrize(("value", "expected"), [(-10.6, -10), (127.9, 127), (-np.inf, -128)])
def test_a_float_pads_integers(value, expected):
    assert dml.padding(np.ones(1, np.int8), end_padding=1, padding_value=value).tolist() == [1, expected]


def test_moving_keeps_every_bit(device):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, 4, 128, 128)
    assert_same_bits(run(device, ops.Tile, x, repeats=(1, 1, 1, 2)), np.tile(x, 2))
    y = run(device, ops.Padding1, x, end_padding=(0, 0, 0, 1), padding_value=-0.0)
    assert_same_bits(y, np.pad(x, [(0, 0)] * 3 + [(0, 1)], constant_values=-0.0))


@pytest.mark.parametrize(
    ("order", "rows"),
    [
        ("depth_column_row", [[0, 18, 1, 19, 2, 20], [36, 54, 37, 55, 38, 56]]),
        ("column_row_depth", [[0, 9, 1, 10, 2, 11], [18, 27, 19, 28, 20, 29]]),
    ],
)
def test_documented_blocks(order, rows):
    x = np.arange(72, dtype=np.uint32).reshape(1, 8, 3, 3)[:, :, :2]
    y = dml.depth_to_space1(x, block_size=2, order=order)
    assert (y.shape, y[0, 0, :2].tolist()) == ((1, 2, 4, 6), rows)
    np.testing.assert_array_equal(dml.space_to_depth1(y, block_size=2, order=order), x)


def test_documented_reversals():
    y = dml.reverse_subsequences(SQUARE[:3], np.array([[2], [4], [3]], np.uint32), axis=1)
    assert y.tolist() == [[2, 1, 3, 4], [8, 7, 6, 5], [11, 10, 9, 12]]
    y = dml.reverse_subsequences(SQUARE[:3], np.array([2, 3, 1, 0], np.uint64), axis=0)
    assert y.tolist() == [[5, 10, 3, 4], [1, 6, 7, 8], [9, 2, 11, 12]]


X = tensor(1, 8, 4, 6)
SLICE, SLICE1 = (kind.describe(X).desc for kind in (ops.Slice, ops.Slice1))
GRADIENT = ops.SliceGrad.describe(X, sizes=X.Sizes).desc
JOIN, SPLIT = ops.Join.describe([X, X], axis=1).desc, ops.Split.describe(X, sections=2, axis=1).desc
PADDING, TILE = ops.Padding1.describe(X, end_padding=1).desc, ops.Tile.describe(X, repeats=2).desc
TO_SPACE, TO_DEPTH = (kind.describe(X, block_size=2).desc for kind in (ops.DepthToSpace, ops.SpaceToDepth))
REVERSAL = ops.ReverseSubsequences.describe(X, tensor(1, dtype="uint32"), axis=2).desc


@pytest.mark.parametrize(
    ("desc", "changes", "field"),
    [
        (SLICE, {"Offsets": (0, 0, 0)}, "Offsets"),
        (SLICE, {"Offsets": (0, 0, 0, HUGE)}, "Offsets[3]"),
        (SLICE, {"Strides": (1, 1, HUGE, 1)}, "Sizes[2]"),
        (SLICE, {"Sizes": (1, 8, 4, 0)}, "OutputTensor"),
        (SLICE, {"OutputTensor": (8, 4, 6)}, "OutputTensor"),
        (SLICE1, {"InputWindowOffsets": (1, 0, 0, 0)}, "InputWindowOffsets[0]"),
        (SLICE1, {"InputWindowOffsets": (0, 1, 0, 0)}, "InputWindowSizes[1]"),
        (SLICE1, {"InputWindowSizes": (1, 8, 0, 6)}, "InputWindowSizes[2]"),
        (SLICE1, {"InputWindowStrides": (1, 1, 1, 0)}, "InputWindowStrides[3]"),
        (SLICE1, {"InputWindowStrides": (1, 1, 1, -2)}, "OutputTensor"),
        (GRADIENT, {"InputWindowStrides": (1, 1, 1, 2)}, "InputGradientTensor"),
        (GRADIENT, {"InputWindowSizes": (1,)}, "InputWindowSizes"),
        (JOIN, {"InputTensors": []}, "InputTensors"),
        (JOIN, {"InputTensors": [X]}, "OutputTensor"),
        (JOIN, {"InputTensors": [X, tensor(1, 8, 4, 5)]}, "InputTensors[1]"),
        (JOIN, {"InputTensors": [tensor(8), X]}, "InputTensors[0]"),
        (JOIN, {"InputTensors": [X, tensor(*X.Sizes, dtype="int32")]}, "InputTensors[1]"),
        (JOIN, {"Axis": HUGE}, "Axis"),
        (SPLIT, {"OutputTensors": [X, X]}, "InputTensor"),
        (PADDING, {"StartPadding": (0, 0)}, "StartPadding"),
        (PADDING, {"EndPadding": (HUGE,) * 4}, "OutputTensor"),
        (PADDING, {"PaddingValueDataType": "int32"}, "PaddingValueDataType"),
        (TILE, {"Repeats": (2, 2, 0, 2)}, "Repeats[2]"),
        (TILE, {"Repeats": (2,)}, "Repeats"),
        (TILE, {"Repeats": (HUGE,) * 4}, "OutputTensor"),
        (TO_SPACE, {"BlockSize": 0}, "BlockSize"),
        (TO_SPACE, {"BlockSize": HUGE}, "BlockSize"),
        (TO_SPACE, {"BlockSize": 1}, "OutputTensor"),
        (TO_DEPTH, {"BlockSize": 3}, "BlockSize"),
        (TO_DEPTH, {"InputTensor": (8, 4, 6)}, "InputTensor"),
        (REVERSAL, {"Axis": 4}, "Axis"),
        (REVERSAL, {"Axis": 1}, "SequenceLengthsTensor"),
    ],
)
def test_refusals(desc, changes, field):
    assert refused_field(desc, **changes) == field


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda: dml.slice(SQUARE, offsets=4), "Offsets[0]"),
        (lambda: dml.slice1(SQUARE, input_window_strides=0), "InputWindowStrides[0]"),
        (lambda: dml.slice_grad(SQUARE, sizes=[9]), "OutputGradientTensor"),
        (lambda: dml.join([], axis=0), "InputTensors"),
        (lambda: dml.join([SQUARE, SQUARE[0]], axis=1), "InputTensors[1]"),
        (lambda: dml.split(SQUARE, sections=3, axis=0), "sections"),
        (lambda: dml.split(SQUARE, sections=[3, 2], axis=0), "InputTensor"),
        (lambda: dml.padding(SQUARE, start_padding=-1), "StartPadding"),
        (lambda: dml.tile(SQUARE, repeats=HUGE), "OutputTensor"),
        (lambda: dml.depth_to_space(SQUARE, block_size=2), "InputTensor"),
        (lambda: dml.space_to_depth(SQUARE[None, None], block_size=0), "BlockSize"),
    ],
)
def test_bad_arguments(call, field):
    with pytest.raises(dml.ValidationError) as caught:
        call()
    assert caught.value.field == field
