"""log, and the functions that are made from it."""

import math

from anydml.backends.cpu.codegen.float32_math.building_blocks import (
    any_lane,
    bits_of,
    flip_sign,
    is_nan,
    long_polynomial,
    polynomial,
    power_of_two,
    short_sqrt,
    split_exponent,
    with_rare_lanes,
    with_sign_of,
)
from anydml.backends.cpu.codegen.values import Value

# For f from -0.25 to 0.5: (ln(1 + f) - f) / f^2, and to 33 bits, log2(1 + f) / f.
_LOG = (-0.5, 0.3333345, -0.25000107, 0.19990838, -0.16646951, 0.14477934, -0.13163684, 0.10470455, -0.045131624)
_LOG2 = (
    *(1.442695040995, -0.7213475168559, 0.4808982822206, -0.3606743593797, 0.288546023954, -0.2404282175469),
    *(0.2058203818021, -0.1803146087775, 0.164657219114, -0.1528706488074, 0.1155034770963, -0.04495421999847),
)
# 2^r for |r| <= 1 / 2, to 29 bits.
_EXP2 = (1, 0.6931472028572, 0.2402264791344, 0.05550332466275, 0.009618437365033, 0.001339887641887, 0.000153533643353)

_DOUBLE_ROUNDER = 1.5 * 2**52 + 1023  # leaves a biased exponent in the low bits
_HUGE = 2.0**12  # from here on, x^2 + 1 rounds to x^2


def _log_of_parts(f: Value, e: Value) -> Value:
    """ln((1 + f) * 2^e)."""
    rest = long_polynomial(f, _LOG[1:]).multiply_add(f, _LOG[0])
    return e.multiply_add(math.log(2), (f * f).multiply_add(rest, f))


def log(x: Value) -> Value:
    m, e = split_exponent(x)
    return _log_of_parts(m - 1, e)


def _log1p(x: Value, doubled: Value | None = None) -> Value:
    """ln(1 + x), or ln(2 * (1 + x)) in the lanes where `doubled` holds. The sign of zero is lost."""
    whole = 1 + x
    m, e = split_exponent(whole)
    lost = (x - (whole - 1)) * power_of_two(-e)  # the rounding error of 1 + x
    f = (abs(e) < 64).select((m - 1) + lost, m - 1)
    return _log_of_parts(f, e if doubled is None else doubled.select(e + 1, e))


def log1p(x: Value) -> Value:
    return with_sign_of(_log1p(x), x)


def asinh(x: Value) -> Value:
    a = abs(x)
    square = a * a
    is_huge = a > _HUGE
    return with_sign_of(_log1p(is_huge.select(a - 1, a + square / (1 + short_sqrt(1 + square))), is_huge), x)


def acosh(x: Value) -> Value:
    t = (x < 1).select(math.nan, x - 1)
    is_huge = x > _HUGE
    return _log1p(is_huge.select(t, t + short_sqrt(t.multiply_add(t, t + t))), is_huge)


def atanh(x: Value) -> Value:
    a = abs(x)
    return with_sign_of(_log1p((a + a) / (1 - a)) * 0.5, x)


def power(x: Value, y: Value) -> Value:
    """Squares and cubes, which models often write as powers, are products, and a vector of them skips the rest."""
    f = x.function
    is_cube = y.equals(3)
    is_product = y.equals(2) | is_cube
    result = f.variable(x * x * is_cube.select(x, 1))
    with f.when(any_lane(~is_product)):
        result.value = is_product.select(result.value, _any_power(x, y))
    return result.value


def _any_power(x: Value, y: Value) -> Value:
    """2^(y log2 |x|), in float64 since the product needs 32 bits. Results that float32 can hold come out exactly."""
    m, e = split_exponent(abs(x))
    f = (m - 1).to_float("double")
    t = f.multiply_add(long_polynomial(f, _LOG2), e.to_float("double")) * y.to_float("double")
    t = t.maximum(-200).minimum(200)
    rounded = t + _DOUBLE_ROUNDER
    power = (rounded.convert("bitcast", "i64") << 52).convert("bitcast", "double")
    size = (polynomial(t - (rounded - _DOUBLE_ROUNDER), _EXP2) * power).to_float("float")

    def with_special_cases() -> list[Value]:
        small = (abs(y) < 2.0**24).select(y, 0)  # larger floats are all even
        whole = small.convert("fptosi", "i32")
        is_whole = whole.convert("sitofp", "float").equals(small)
        of_fraction = ((x < 0) & (x > -math.inf)).select(math.nan, size)
        is_one = y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(math.inf))
        return [is_one.select(1, is_whole.select(flip_sign(size, bits_of(x) & (whole << 31)), of_fraction))]

    return with_rare_lanes((bits_of(x) < 0) | is_nan(size), [size], with_special_cases)[0]
