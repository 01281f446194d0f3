"""Normalisations of groups whose values are alike, where an error in the mean is all that would be left of them."""

import numpy as np
import pytest

from anydml import ops
from tests.support.accuracy import SUM, assert_close, epsilon
from tests.support.applying import applied
from tests.support.guarded import run
from tests.support.normalization import make_case

VALUES = {
    "float32": [9999.9, -0.1, 1.234e10, 1.234e25, np.finfo(np.float32).min, 1.234e-40],
    "float16": [9999.9, -0.1, 65504, 3e-7, 0, 777],
    "bfloat16": [9999.9, -0.1, 1.234e10, 1.234e25, 3e38, 777],
    "float64": [9999.9, -0.1, 1.234e20, 1.234e200, 1.7e308, 1.234e-310],
}


def channels(dtype, sizes):
    values = np.array(VALUES[dtype][: sizes[1]]).astype(dtype).reshape(-1, *[1] * (len(sizes) - 2))
    return np.broadcast_to(values, sizes).copy()


@pytest.mark.parametrize("length", [7, 771, 70_001])
@pytest.mark.parametrize("dtype", VALUES)
@pytest.mark.parametrize("divides", [True, False])
def test_constant_rows_and_columns_give_zero(device, dtype, length, divides):
    x = channels(dtype, (1, 6, length))
    for values, axis in (x, 2), (x.swapaxes(1, 2).copy(), 1):
        (y,) = applied(device, ops.MeanVarianceNormalization2, values, axes=axis, use_variance=divides)
        assert not y.any()


def test_the_earlier_versions_give_zero_too(device):
    x = channels("float32", (2, 6, 29, 31))
    assert not applied(device, ops.MeanVarianceNormalization, x, cross_channel=False)[0].any()
    assert not applied(device, ops.MeanVarianceNormalization1, x, axes=(0, 2, 3))[0].any()


@pytest.mark.parametrize("layout", ["packed", "nhwc"])
@pytest.mark.parametrize(
    ("dtype", "sizes"),
    [
        ("float32", (37, 3, 7, 7)),
        ("float32", (3, 3, 113, 111)),
        ("float32", (9, 3, 281, 283)),
        ("float16", (5, 3, 33, 31)),
    ],
    ids=str,
)
def test_constant_channels_give_their_bias(device, rng, dtype, sizes, layout):
    kind = ops.BatchNormalizationTraining
    desc, inputs = make_case(rng, kind, sizes, [1], dtype, layouts=layout, FusedAddTensor=None)
    x = inputs["InputTensor"] = channels(dtype, sizes)
    y, mean, variance = run(device, desc, inputs).values()
    np.testing.assert_array_equal(y, np.broadcast_to(inputs["BiasTensor"], sizes))
    np.testing.assert_array_equal(mean, x[:1, :, :1, :1])
    assert not variance.any()


def test_outliers_and_large_means_cost_no_accuracy(device, rng):
    """The error is measured against the distances from the mean, however far that is from 0."""
    x = rng.standard_normal((5, 3001)).astype(np.float32)
    x[0, 0], x[1, -1], x[2], x[3] = 1e7, -1e7, x[2] + 1e5, x[3] * 0.01 + 9999.9
    x[4], x[4, 0] = 9999.9, 10_000
    centred = x - x.mean(1, np.float64, keepdims=True)
    expected = centred / np.sqrt(centred.var(1, keepdims=True) + np.float32(1e-5))
    error = (SUM + 3) * epsilon(x.dtype) * (abs(expected) + abs(expected).mean(1, keepdims=True))
    ones = np.ones((5, 1), np.float32)
    assert_close(applied(device, ops.MeanVarianceNormalization2, x, axes=1)[0], expected, error)
    assert_close(applied(device, ops.BatchNormalizationTraining, x, ones, 0 * ones, axis=0)[0], expected, error)


def test_a_value_that_is_not_finite_spoils_its_whole_group(device):
    x, ones = np.ones((3, 40), np.float32), np.ones((3, 1), np.float32)
    x[0, 5], x[1, 7] = np.inf, np.nan
    y, mean, variance = applied(device, ops.BatchNormalizationTraining, x, ones, 0 * ones, axis=0)
    np.testing.assert_array_equal(y, np.broadcast_to([[np.nan], [np.nan], [0]], x.shape))
    np.testing.assert_array_equal([mean.ravel(), variance.ravel()], [[np.inf, np.nan, 1], [np.nan, np.nan, 0]])
