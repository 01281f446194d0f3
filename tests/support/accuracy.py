"""Compares results with float64 oracles, within bounds that each test derives for its own arithmetic."""

import numpy as np
import torch

# A blocked or pairwise sum is within this many epsilons of the sum of its terms' magnitudes: 3e-7 in float32.
SUM = 2.5


def epsilon(dtype):
    """The largest relative ULP of the arithmetic: one rounding errs by half of it. Half types compute in float32.

    For float64 it is 16 ULP, since the oracle is then no more exact than the result.
    """
    return 2.0**-48 if np.dtype(dtype) == np.float64 else 2.0**-23


def wide(values):
    """Converts values to a float64 PyTorch tensor."""
    with np.errstate(invalid="ignore"):  # signalling NaN
        return torch.from_numpy(np.asarray(values).astype(np.float64, order="C"))


def assert_close(actual, expected, error=0.0, name="the result"):
    """Each element is what some value within `error` of the expected one becomes when it is rounded once.

    So a half-precision result is the correctly rounded value, or its neighbour where `error` reaches across the tie.
    """
    expected, error = wide(expected).numpy(), wide(error).numpy()
    assert actual.shape == expected.shape
    with np.errstate(all="ignore"):
        error = np.where(np.isfinite(expected), error, 0)
        assert np.isfinite(error).all(), f"{name}: the oracle's error bound is not finite, so it would check nothing"
        low, high = (_round(bound, actual.dtype) for bound in (expected - error, expected + error))
        seen = actual.astype(np.float64)
        wrong = ~np.where(np.isnan(expected), np.isnan(seen), (low <= seen) & (seen <= high))
        if wrong.any():
            worst = np.argmax(np.where(wrong, np.nan_to_num(abs(seen - expected) / error, nan=np.inf), -1))
            at = tuple(map(int, np.unravel_index(worst, wrong.shape)))
            raise AssertionError(
                f"{name}: {wrong.sum()} of {wrong.shape} elements are wrong, the first at {np.argwhere(wrong)[0]}. "
                f"The worst, at {at}, is {seen[at]:.9g}; expected {expected[at]:.9g} within {error[at]:.3g}."
            )


def _round(values, dtype):
    return np.rint(values) if np.issubdtype(dtype, np.integer) else values.astype(dtype).astype(np.float64)


def assert_same_bits(actual, expected, name="the result"):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits), err_msg=name)
