"""exp, the functions that are made from it, and erf."""

import math
from collections.abc import Sequence

from anydml.backends.cpu.codegen.float32_math.building_blocks import (
    BIAS,
    ROUNDER,
    bits_of,
    from_bits,
    has_avx512,
    has_fma,
    long_polynomial,
    polynomial,
    power_of_two,
    scale,
    scale_in_halves,
    with_sign_of,
)
from anydml.backends.cpu.codegen.values import Value

# ln 2 in two parts. The first has few enough bits that its product with any exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH

# For |r| <= ln(2) / 2: (exp(r) - 1 - r) / r^2, and in r^2, (sinh(r) - r) / r^3 and (cosh(r) - 1) / r^2.
_EXPM1 = (0.49999997, 0.16666546, 0.041667435, 0.008366265, 0.0013870675)
_SINH = (0.16666538, 0.008367296)
_COSH = (0.5, 0.04166645, 0.0013936268)
# normal_cdf(-a) * exp(a^2 / 2) / t in t = 1 / (1 + a / 4), for a up to 14.5.
_TAIL = (
    *(0.09974633, 0.09952142, 0.09528816, 0.07301146, 0.083855),
    *(0.017727874, 0.022618921, 0.055873588, -0.06453471, 0.016891958),
)
# erf(a) / a - 1 in a^2 up to 1, and the fourth root of 1 - erf(a) in a - 1 from there to 4, where erf rounds to 1.
_ERF = (0.12837912, -0.37612325, 0.11280175, -0.026711227, 0.004917484, -0.00056312163)
_ERFC_ROOT = (
    *(0.6297695, -0.4154854, 0.0043242504, 0.050809637, -0.0037275895),
    *(-0.005494031, 0.0013296513, 2.1223435e-05, -2.4917363e-05),
)

_EXP = (1, 1, *_EXPM1)

# exp(x) is exp(r) * 2^n, and is 0 from n = -152 down. Intel's processors take 20 times as long to underflow, so such
# lanes get a factor of 0. AVX-512 uses a mask. Otherwise x is clamped there, and n gets a bias of 152, since a power of
# two whose biased exponent is 0 reads as 0. The polynomial's coefficients make up for the bias.
_UNDERFLOW_BIAS = 152
_SUBNORMAL_BIAS = 126  # likewise, where subnormal results are to be 0 too


def _nearest_exponent(x: Value, bias: int) -> tuple[Value, Value]:
    """The whole n nearest to x / ln 2, and a word whose low bits are n + `bias`."""
    rounded = x.multiply_add(math.log2(math.e), ROUNDER + bias)
    return rounded - (ROUNDER + bias), bits_of(rounded)


def _reduce(x: Value, bias: int = 0) -> tuple[Value, Value, Value]:
    """Range reduction: returns r and a whole n such that x = r + n ln 2, and n as a biased exponent."""
    n, exponent = _nearest_exponent(x, bias)
    return n.multiply_add(-_LN2_LOW, n.multiply_add(-_LN2_HIGH, x)), n, exponent


def _scaled(coefficients: Sequence[float], exponent: int) -> list[float]:
    return [math.ldexp(coefficient, exponent) for coefficient in coefficients]


def _expm1_near_zero(r: Value) -> Value:
    return (r * r).multiply_add(polynomial(r, _EXPM1), r)


def _exp_with_avx512(x: Value, bias: int) -> Value:
    """For x below overflow. AVX-512 can scale 0 by whatever n a far lower x gives."""
    r, n, _ = _reduce(x)
    return scale((x < (0.5 - bias) * math.log(2)).select(0, polynomial(r, _EXP)), n)


def exp(x: Value) -> Value:
    x = x.minimum(89)
    if has_avx512(x):
        return _exp_with_avx512(x, _UNDERFLOW_BIAS)
    r, _, exponent = _reduce(x.maximum(-_UNDERFLOW_BIAS * math.log(2)), _UNDERFLOW_BIAS)
    return scale_in_halves(polynomial(r, _scaled(_EXP, 2 * BIAS - _UNDERFLOW_BIAS)), exponent)


def exp_of_nonpositive(x: Value, keeps_subnormals: bool = True) -> Value:
    """The same bits as `exp`, in fewer instructions. NaN is allowed too."""
    bias = _UNDERFLOW_BIAS if keeps_subnormals else _SUBNORMAL_BIAS
    if has_avx512(x):
        return _exp_with_avx512(x, bias)
    r, _, exponent = _reduce(x.maximum(-bias * math.log(2)), bias)
    return polynomial(r, _scaled(_EXP, BIAS - bias)) * from_bits(exponent << 23)


def expm1(x: Value) -> Value:
    r, n, _ = _reduce(x.maximum(-18).minimum(89))
    held = n.minimum(127)  # 2^128 overflows, though the result may not
    power = power_of_two(held)
    result = power.multiply_add(_expm1_near_zero(r), power - 1)
    return with_sign_of((n > 127).select(result + result, result), x)


def tanh(x: Value) -> Value:
    """u / (1 - u), where u is expm1(-2 |x|) / -2. An error in ln 2 shrinks with 2^n, so one part of it is enough."""
    a = abs(x).minimum(9.1)
    n = a.multiply_add(-2 * math.log2(math.e), ROUNDER) - ROUNDER
    r = n.multiply_add(math.log(2) / 2, a)
    power = power_of_two(n)
    series = polynomial(r, [c * (-2) ** (degree + 1) for degree, c in enumerate(_EXPM1)])
    u = power.multiply_add((r * r).multiply_add(series, r), power.multiply_add(-0.5, 0.5))
    return with_sign_of(u / (1 - u), x)


def sigmoid(x: Value) -> Value:
    small = exp_of_nonpositive(-abs(x))
    return (bits_of(x) < 0).select(small, 1) / (1 + small)


def _hyperbolic(x: Value, is_odd: bool) -> Value:
    """With c = 4^-n, sinh(r + n ln 2) is 2^(n - 1) * ((1 - c) cosh r + (1 + c) sinh r). For cosh, c is negated."""
    r, n, _ = _reduce(abs(x).minimum(90))
    square = r * r
    c = power_of_two(n.minimum(30) * -2)
    of_cosh, of_sinh = (1 - c, 1 + c) if is_odd else (1 + c, 1 - c)
    sinh_r = (r * square).multiply_add(polynomial(square, _SINH), r)
    small_part = of_sinh.multiply_add(sinh_r, (of_cosh * square) * polynomial(square, _COSH))
    return scale(of_cosh + small_part, n - 1)


def sinh(x: Value) -> Value:
    return with_sign_of(_hyperbolic(x, is_odd=True), x)


def cosh(x: Value) -> Value:
    return _hyperbolic(x, is_odd=False)


def erf(x: Value) -> Value:
    a = abs(x).minimum(4)
    near = a.multiply_add(polynomial(a * a, _ERF), a)
    root = (a - 1).multiply_add(long_polynomial(a - 1, _ERFC_ROOT[1:]), _ERFC_ROOT[0])
    square = root * root
    return with_sign_of((a < 1).select(near, (-square).multiply_add(square, 1)), x)


def normal_cdf(x: Value) -> Value:
    largest = math.sqrt(2 * _UNDERFLOW_BIAS * math.log(2))
    a = abs(x) if has_avx512(x) else abs(x).minimum(largest)
    t = x.like(1) / a.multiply_add(0.25, 1)
    factor = t * long_polynomial(t, _TAIL if has_avx512(x) else _scaled(_TAIL, BIAS - _UNDERFLOW_BIAS))
    r, n, exponent = _reduce_gaussian(a)
    tail = factor.multiply_add(_expm1_near_zero(r), factor)
    tail = scale((a > largest).select(0, tail), n) if has_avx512(x) else tail * from_bits(exponent << 23)
    return (x < 0).select(tail, 1 - tail)


def _reduce_gaussian(a: Value) -> tuple[Value, Value, Value]:
    """The range reduction of -a^2 / 2, without the rounding error of the square."""
    half = a * -0.5
    n, exponent = _nearest_exponent(a * half, _UNDERFLOW_BIAS)
    if has_fma(a):
        return n.multiply_add(-_LN2_LOW, a.intrinsic("fma", half, n * -_LN2_HIGH)), n, exponent
    high = from_bits(bits_of(a) & ~0xFFF)  # short enough to square exactly
    r = (high * high * -0.5 - n * _LN2_HIGH) + ((a - high) * (a + high) * -0.5 - n * _LN2_LOW)
    return r, n, exponent
