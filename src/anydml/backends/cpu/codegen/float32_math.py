"""Transcendental functions in float32, as straight-line vector code. Their error bounds are in the tests.

Each keeps NaN, and keeps its relative accuracy near zero and down through the subnormal numbers.
"""

import math
from collections.abc import Sequence

from anydml.backends.cpu.codegen.values import Value

# ln 2 in two parts. The first has few enough bits that its product with any exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this rounds a float to a whole number, which then stands in its low bits.
_ROUNDER = 1.5 * 2**23

# Minimax fits, lowest power first: (exp(r) - 1 - r) / r^2 for |r| <= ln(2) / 2,
_EXPM1 = (0.49999997, 0.16666546, 0.041667435, 0.008366265, 0.0013870675)
# and normal_cdf(-a) * exp(a^2 / 2) / t in t = 1 / (1 + a / 4), for a up to 14.5.
_TAIL = (
    *(0.09974633, 0.09952142, 0.09528816, 0.07301146, 0.083855),
    *(0.017727874, 0.022618921, 0.055873588, -0.06453471, 0.016891958),
)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.multiply_add(x, coefficient)
    return result


def _split_exp(x: Value, correction: Value | None = None) -> tuple[Value, Value]:
    """exp(x + correction) is (1 + q) * 2^n. Returns q, and an integer whose low bits are n."""
    rounded = (x if correction is None else x + correction).multiply_add(math.log2(math.e), _ROUNDER)
    n = rounded - _ROUNDER
    r = n.multiply_add(-_LN2_HIGH, x)
    r = n.multiply_add(-_LN2_LOW, r) if correction is None else r + n.multiply_add(-_LN2_LOW, correction)
    return (r * r).multiply_add(_polynomial(r, _EXPM1), r), rounded.convert("bitcast", "i32")


def _power_of_two(n: Value, plus: int = 0) -> Value:
    return ((n << 23) + ((127 + plus) << 23)).convert("bitcast", "float")


def _scale_down(x: Value, n: Value) -> Value:
    """x * 2^n for n <= 0, in two steps so that a subnormal result is rounded only once."""
    return x * _power_of_two(n, 64) * 2.0**-64


def exp(x: Value) -> Value:
    q, n = _split_exp(x.maximum(-104).minimum(89))
    is_large = x > 0
    offset = is_large.select(n.like(-64), 64)
    return (q + 1) * _power_of_two(n + offset) * is_large.select(x.like(2.0**64), 2.0**-64)


def _expm1_below_overflow(x: Value) -> Value:
    q, n = _split_exp(x.maximum(-18))
    power = _power_of_two(n)
    return power.multiply_add(q, power - 1)


def expm1(x: Value) -> Value:
    q, n = _split_exp(x.maximum(-18).minimum(89))
    is_large = x > 64  # 2^n alone may overflow there, so a factor of 2 is put in last
    power = _power_of_two(is_large.select(n - 1, n))
    result = power.multiply_add(q, power - 1)
    return x.equals(0).select(x, is_large.select(result + result, result))


def tanh(x: Value) -> Value:
    e = _expm1_below_overflow(abs(x) * -2)
    return (e / (e + 2)).intrinsic("copysign", x)


def sigmoid(x: Value) -> Value:
    q, n = _split_exp((-abs(x)).maximum(-104))
    small = _scale_down(q + 1, n)
    return (x < 0).select(small, 1) / (1 + small)


def log1p(x: Value) -> Value:
    """1 + x is (1 + f) * 2^k with 1 + f near 1, and ln(1 + f) is 2 atanh(f / (2 + f))."""
    whole = 1 + x
    bits = whole.convert("bitcast", "i32")
    k = (bits - 0x3F3504F3) >> 23  # those are the bits of sqrt(1 / 2)
    f = (bits - (k << 23)).convert("bitcast", "float") - 1
    s = f / (2 + f)
    series = (s * s) * _polynomial(s * s, (2 / 3, 2 / 5, 2 / 7, 2 / 9))
    lost = (x - (whole - 1)) / whole  # in rounding 1 + x
    exponent = k.convert("sitofp", "float")
    result = exponent.multiply_add(_LN2_HIGH, f + s.multiply_add(series - f, exponent.multiply_add(_LN2_LOW, lost)))
    result = (whole <= 0).select(whole.equals(0).select(x.like(-math.inf), math.nan), result)
    return (x.equals(0) | x.equals(math.inf)).select(x, result)


def normal_cdf(x: Value) -> Value:
    a = abs(x).minimum(14.5)
    t = x.like(1) / a.multiply_add(0.25, 1)
    high = (a.convert("bitcast", "i32") & ~0xFFF).convert("bitcast", "float")  # short enough to square exactly
    q, n = _split_exp(high * high * -0.5, (a - high) * (a + high) * -0.5)
    factor = t * _polynomial(t, _TAIL)
    tail = _scale_down(factor.multiply_add(q, factor), n)
    return (x < 0).select(tail, 1 - tail)
