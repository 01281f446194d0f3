"""The sign of a power, where the exponent is an integer too large for the base's type."""

import numpy as np
import pytest

from anydml import ops
from tests.support.accuracy import assert_same_bits
from tests.support.applying import applied

LARGE = {"int32": 2**24 + 1, "uint32": 2**32 - 1}
BASES = np.array([-0.0, -0.5, -1, -2, -np.inf, 0.0, 0.5, 1, 2, np.inf])
LIMITS = np.array([0, 0, 1, np.inf, np.inf] * 2)  # of their magnitudes, as the exponent grows


@pytest.mark.parametrize("exponent_type", LARGE)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_odd_exponent_keeps_the_sign(device, dtype, exponent_type):
    odd = LARGE[exponent_type]
    exponents = [odd, odd - 1] + ([-odd, 1 - odd] if exponent_type.startswith("int") else [])
    with np.errstate(divide="ignore"):
        expected = [np.copysign(LIMITS if n > 0 else 1 / LIMITS, BASES if n % 2 else 1) for n in exponents]
    x, n = np.broadcast_arrays(BASES.astype(dtype), np.array(exponents, exponent_type)[:, None])
    assert_same_bits(applied(device, ops.ElementWisePow, x.copy(), n.copy())[0], np.array(expected, dtype))


def test_an_odd_float64_exponent_keeps_the_sign_of_a_float32(device):
    (y,) = applied(device, ops.ElementWisePow, np.float32(BASES), np.full(len(BASES), 2.0**40 + 1))
    assert_same_bits(y, np.float32(np.copysign(LIMITS, BASES)))
