"""LP pooling with a P whose powers leave the range of floats."""

from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from anydml import ops
from tests.support.accuracy import assert_close, epsilon
from tests.support.applying import applied


def norm(window, p):
    """Decimals have the range for the plain formula."""
    with localcontext(Emax=MAX_EMAX, Emin=MIN_EMIN):
        return float(sum(Decimal(abs(float(x))) ** p for x in window.ravel()) ** (1 / Decimal(p)))


@pytest.mark.parametrize("window", [(2, 2), (1, 7), (3, 12), (5, 14)], ids=str)
@pytest.mark.parametrize(("dtype", "p"), [("float32", 3), ("float32", 2**32 - 1), ("float16", 16), ("float64", 101)])
def test_large_and_small_windows_side_by_side(device, rng, dtype, p, window):
    limits = np.finfo(dtype)
    scales = np.array([limits.max / 64, 300, 1e-3, limits.tiny * 64, 0], np.float64)
    x = (rng.uniform(-1, 1, (1, 5, 5, 14)) * scales[:, None, None]).astype(dtype)
    x[0, 3, 0, 0] = limits.max / 64
    windows = sliding_window_view(x, window, (2, 3))
    expected = np.reshape([norm(own, p) for own in windows.reshape(-1, *window)], windows.shape[:4])
    assert_close(applied(device, ops.LpPooling, x, window_size=window, p=p)[0], expected, 4 * epsilon(dtype) * expected)


@pytest.mark.parametrize("taps", [2, 40])
def test_padding_and_special_values(device, taps):
    x = np.full((1, 3, 1, 2 * taps), 1e30, np.float32)
    x[0, 1, 0, 0], x[0, 2, 0, 0] = -np.inf, np.nan
    geometry = {"window_size": (1, taps + 1), "dilations": (1, 2), "start_padding": (0, 2)}
    (y,) = applied(device, ops.LpPooling1, x, **geometry, p=9)
    ordinary = 1e30 * taps ** (1 / 9)
    np.testing.assert_allclose(y[0, :, 0], [[first, ordinary] for first in (ordinary, np.inf, np.nan)], rtol=1e-6)
