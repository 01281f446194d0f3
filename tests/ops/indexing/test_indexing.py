"""Gathers, scatters, one-hot and non-zero: the documented examples, indices out of range and refusals."""

import numpy as np
import pytest

import anydml as dml
from anydml import ops
from tests.support import guarded
from tests.support.oracles.indexing import INDEX_TYPES, decode_indices
from tests.support.refusals import refused_field, tensor

NINE = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
HUGE = 2**32 - 1


def indices(values):
    return np.array(values, np.int32)


def run(device, kind, *arrays, **attributes):
    desc = kind.describe(*(dml.TensorDesc(array.dtype, array.shape) for array in arrays), **attributes).desc
    inputs = {name: a.reshape(desc.tensor(name).Sizes) for name, a in zip(kind.tensor_names()[0], arrays, strict=True)}
    return [output.squeeze() for output in guarded.run(device, desc, inputs).values()]


def test_documented_gathers():
    assert dml.gather(NINE, indices([[0, 2]]), axis=1).tolist() == [[[1, 3]], [[4, 6]], [[7, 9]]]
    assert dml.gather(NINE, indices([-1]), axis=1, index_dimensions=0).tolist() == [3, 6, 9]
    assert dml.gather_elements(NINE, indices([[1, 2, 0], [2, 0, 0]]), axis=0).tolist() == [[4, 8, 3], [7, 2, 3]]
    x = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    assert dml.gather_nd(x[:2], indices([[0, 1], [1, 0]])).tolist() == [[2, 3], [4, 5]]
    tuples = indices([[[0, 0], [1, 1]], [[1, 1], [0, 0]], [[0, 1], [1, 0]]])
    assert dml.gather_nd1(x, tuples, batch_dimension_count=1).tolist() == [[0, 3], [7, 4], [9, 10]]


def test_documented_scatters():
    updates = np.array([[10, 11, 12], [20, 21, 22]], np.float32)
    y = dml.scatter_elements(0 * NINE, indices([[1, 0, 2], [0, 2, 1]]), updates, axis=0)
    assert y.tolist() == [[20, 11, 0], [10, 0, 22], [0, 21, 12]]
    x = np.arange(1, 13, dtype=np.float32)
    assert dml.scatter_nd(x[:8], indices([[4], [3], [1], [7]]), x[8:]).tolist() == [1, 11, 3, 10, 9, 6, 7, 12]


def test_one_of_several_updates_wins(device):
    (y,) = run(device, ops.ScatterElements, NINE[0], indices([1, -2, 1]), NINE[2], axis=0)
    assert (y[0], y[2]) == (1, 3) and y[1] in NINE[2]


def test_documented_one_hot():
    y = dml.one_hot(indices([-3, 100, 3]), np.array([4, 2, 9], np.float32), sizes=(3, 4))
    assert y.tolist() == [[4, 2, 4, 4], [4, 4, 4, 4], [4, 4, 4, 2]]
    y = dml.one_hot(indices([[0, 2, 1, 0]]), np.array([0, 1], np.uint8), sizes=(3, 4), axis=0)
    assert y.tolist() == [[1, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0]]


def test_documented_nonzero():
    count, rows = dml.nonzero_coordinates(np.array([[[1, 0, 0, 2], [-0.0, 3.5, 0, -5.2]]], np.float32))
    assert (count.tolist(), rows.shape) == ([4], (8, 3))
    assert rows[:4].tolist() == [[0, 0, 0], [0, 0, 3], [0, 1, 1], [0, 1, 3]]


def test_nonzero_leaves_spare_rows_alone_unless_it_allocates_them(device):
    op, x = device.compile(NONZERO), np.zeros(X.Sizes, np.float32)
    given = np.full(NONZERO.OutputCoordinatesTensor.Sizes, 7, np.uint32)
    op(InputTensor=x, OutputCoordinatesTensor=given)
    assert (given == 7).all()
    del given  # its memory is the likeliest to be used next
    assert not op(InputTensor=x)["OutputCoordinatesTensor"].any()


def test_nonzero_of_many_special_values(device, rng):
    x = rng.choice(np.array([0, 0, -0.0, np.nan, 1e-45, -np.inf], np.float32), (3, 211, 307))
    count, rows = run(device, ops.NonzeroCoordinates, x)
    np.testing.assert_array_equal(rows[:count], np.argwhere(x.view(np.uint32) << 1))


@pytest.mark.parametrize("index_type", INDEX_TYPES)
def test_indices_out_of_range_stay_inside(device, rng, index_type):
    """Some of the indices would be in range if they lost their high bits, or if adding the size made them wrap."""
    size, x = 41, rng.integers(1, 99, (41, 41), np.int32)
    near = np.array([0, 2**30, 2**31, 2**32, 2**62, 2**63], np.uint64)[:, None] + np.uint64([1, size, size + 1])
    indices = np.concatenate([near.ravel(), -near.ravel(), rng.integers(0, 2**64, 5, np.uint64)]).astype(index_type)
    positions, grid = decode_indices(indices, size), np.tile(indices, (size, 1))
    clamped, inside = positions.clip(0, size - 1), positions[(positions >= 0) & (positions < size)]
    np.testing.assert_array_equal(run(device, ops.Gather, x, indices, axis=0)[0], x[clamped])
    np.testing.assert_array_equal(run(device, ops.GatherElements, x, grid, axis=1)[0], x[:, clamped])
    pairs = np.stack([indices, indices[::-1]], 1)
    np.testing.assert_array_equal(run(device, ops.GatherNd, x, pairs)[0], x[clamped, clamped[::-1]])
    kept = ~np.isin(np.arange(size), inside)
    np.testing.assert_array_equal(run(device, ops.ScatterElements, x, grid, 0 * x, axis=1)[0], x * kept)
    np.testing.assert_array_equal(run(device, ops.ScatterNd, x, indices[:, None], 0 * x)[0], x * kept[:, None])
    (hot,) = run(device, ops.OneHot, indices, np.arange(2, dtype=np.int32), sizes=x.shape)
    np.testing.assert_array_equal(hot, positions[:, None] == np.arange(size))


def test_an_axis_longer_than_its_indices_can_count(device):
    """The input is broadcast, and so takes no memory."""
    desc = ops.Gather.describe(dml.TensorDesc("int32", (2**31 + 9, 2), (0, 1)), tensor(2, dtype="int32"), axis=0).desc
    y = device.compile(desc)(InputTensor=indices([5, 6]), IndicesTensor=indices([-1, -(2**31)]))["OutputTensor"]
    assert y.tolist() == [[5, 6]] * 2


def test_large_gathers_and_scatters(device, rng):
    x, order = rng.normal(size=(701, 130)).astype(np.float16), rng.permutation(701)
    np.testing.assert_array_equal(run(device, ops.Gather, x, order, axis=0)[0], x[order])
    np.testing.assert_array_equal(run(device, ops.Gather, x, order % 130, axis=1)[0], x[:, order % 130])
    np.testing.assert_array_equal(run(device, ops.ScatterNd, -x, order[:, None], x[order])[0], x)


X, PICKS, TUPLES = tensor(2, 4, 6), tensor(2, 4, 3, dtype="int32"), tensor(2, 5, 1, dtype="int32")
GATHER = ops.Gather.describe(X, tensor(5, dtype="int32"), axis=1).desc
ELEMENTS = ops.GatherElements.describe(X, PICKS, axis=2).desc
SCATTER = ops.ScatterElements.describe(X, PICKS, tensor(2, 4, 3), axis=2).desc
GATHER_ND = ops.GatherNd1.describe(X, TUPLES, batch_dimension_count=1).desc
SCATTER_ND = ops.ScatterNd.describe(X, tensor(5, 1, dtype="int32"), tensor(5, 4, 6)).desc
ONE_HOT = ops.OneHot.describe(TUPLES, tensor(2), sizes=(2, 5, 7)).desc
TOP_K, NONZERO = ops.TopK.describe(X, k=2).desc, ops.NonzeroCoordinates.describe(X).desc
SUMMATION = ops.CumulativeSummation.describe(X, axis=0).desc


@pytest.mark.parametrize(
    ("desc", "changes", "field"),
    [
        (GATHER, {"Axis": HUGE}, "Axis"),
        (GATHER, {"IndexDimensions": HUGE}, "IndexDimensions"),
        (GATHER, {"IndexDimensions": 0}, "IndicesTensor"),
        (GATHER, {"IndexDimensions": 2}, "OutputTensor"),
        (GATHER, {"IndicesTensor": (5,)}, "IndicesTensor"),
        (GATHER, {"IndicesTensor": tensor(1, 1, 5)}, "IndicesTensor"),
        (ELEMENTS, {"Axis": 1}, "IndicesTensor"),
        (ELEMENTS, {"OutputTensor": X.Sizes}, "OutputTensor"),
        (SCATTER, {"Axis": 3}, "Axis"),
        (SCATTER, {"UpdatesTensor": X.Sizes}, "UpdatesTensor"),
        (SCATTER, {"OutputTensor": PICKS.Sizes}, "OutputTensor"),
        (GATHER_ND, {"InputDimensionCount": 0}, "InputDimensionCount"),
        (GATHER_ND, {"InputDimensionCount": 2}, "InputTensor"),
        (GATHER_ND, {"IndicesDimensionCount": HUGE}, "IndicesDimensionCount"),
        (GATHER_ND, {"BatchDimensionCount": 3}, "BatchDimensionCount"),
        (GATHER_ND, {"BatchDimensionCount": 2}, "IndicesTensor"),
        (GATHER_ND, {"IndicesTensor": (2, 5, 3)}, "IndicesTensor"),
        (GATHER_ND, {"BatchDimensionCount": 0}, "OutputTensor"),
        (SCATTER_ND, {"UpdatesTensor": (5, 4, 5)}, "UpdatesTensor"),
        (ONE_HOT, {"ValuesTensor": (1, 1, 1)}, "ValuesTensor"),
        (ONE_HOT, {"Axis": 1}, "IndicesTensor"),
        (ONE_HOT, {"Axis": 3}, "Axis"),
        (TOP_K, {"K": 0}, "K"),
        (TOP_K, {"K": 7}, "K"),
        (TOP_K, {"K": 3}, "OutputValueTensor"),
        (TOP_K, {"OutputIndexTensor": (2, 4, 1)}, "OutputIndexTensor"),
        (TOP_K, {"InputTensor": (2, 4, 2**32)}, "InputTensor"),
        (TOP_K, {"Axis": 3}, "Axis"),
        (NONZERO, {"OutputCountTensor": (2,)}, "OutputCountTensor"),
        (NONZERO, {"OutputCoordinatesTensor": (47, 3)}, "OutputCoordinatesTensor"),
        (NONZERO, {"OutputCoordinatesTensor": (48, 2)}, "OutputCoordinatesTensor"),
        (NONZERO, {"OutputCoordinatesTensor": (48, 4)}, "OutputCoordinatesTensor"),
        (NONZERO, {"OutputCoordinatesTensor": (144,)}, "OutputCoordinatesTensor"),
        (NONZERO, {"InputTensor": (2**16, 2**16)}, "InputTensor"),
        (SUMMATION, {"Axis": 3}, "Axis"),
    ],
)
def test_refusals(desc, changes, field):
    assert refused_field(desc, **changes) == field
