"""sin, cos, tan and their inverses."""

import math

from anydml.backends.cpu.codegen import float64_math
from anydml.backends.cpu.codegen.float32_math.building_blocks import (
    ROUNDER,
    bits_of,
    flip_sign,
    has_fma,
    long_polynomial,
    polynomial,
    short_sqrt,
    with_rare_lanes,
    with_sign_of,
)
from anydml.backends.cpu.codegen.values import Value

# pi as three float32, and as two float64 of which the first has exact products with whole numbers up to 2^21.
_PI_IN_FLOATS = (3.1415927410125732, -8.742277657347586e-08, -3.4302490200117637e-15)
_PI_IN_DOUBLES = (3.1415926534682512, 1.2154201013012384e-10)
_LARGEST_ANGLE = 2.0**20  # the C library reduces larger ones

# Each polynomial approximates (f(r) - r) / r^3 in r^2. The first two hold up to 0.1 past pi / 2 and pi / 4, since large
# angles are reduced only roughly.
_SIN = (-0.16666667, 0.008333348, -0.00019842504, 2.7589558e-06, -2.4761839e-08)
_TAN_NUMERATOR = (-0.11111117, 0.0010583409)
_ASIN = (0.16666752, 0.074953094, 0.045469154, 0.02418474, 0.042158406)  # up to 1 / 2
_ATAN = (-0.33333153, 0.19993769, -0.14211024, 0.10665892, -0.07551989, 0.04320933, -0.01636643, 0.0029203282)  # to 1
_TAN_DENOMINATOR = (1, -4 / 9, 1 / 63)  # in r^2


def _odd_series(r: Value, coefficients: tuple[float, ...], square: Value | None = None) -> Value:
    square = r * r if square is None else square
    if len(coefficients) < 6:
        return (r * square).multiply_add(polynomial(square, coefficients), r)
    return (r * square).multiply_add(long_polynomial(square, coefficients[1:]).multiply_add(square, coefficients[0]), r)


def _reduce(a: Value, period: float, offset: float = 0) -> tuple[Value, Value]:
    """Range reduction: a = r + (n - offset) * period * pi, for a whole n.

    Returns r, and an integer whose top bit is set if n is odd.
    """
    if offset:
        rounded = a.multiply_add(1 / (period * math.pi), offset) + ROUNDER
    else:
        rounded = a.multiply_add(1 / (period * math.pi), ROUNDER)
    n = rounded - ROUNDER - offset if offset else rounded - ROUNDER
    if has_fma(a):
        for part in _PI_IN_FLOATS:
            a = n.intrinsic("fma", -period * part, a)
    else:
        a = a.to_float("double")
        for part in _PI_IN_DOUBLES:
            a = n.to_float("double").multiply_add(-period * part, a)
    return a.to_float("float"), bits_of(rounded) << 31


def _unless_huge(name: str, x: Value, usual: Value) -> Value:
    return with_rare_lanes(abs(x) > _LARGEST_ANGLE, [usual], lambda: [float64_math.c_library(name, x)])[0]


def _sin_of_reduced(r: Value) -> Value:
    return _odd_series(r, _SIN).minimum(1).maximum(-1)  # rounding could pass 1, and then acos would give NaN


def sin(x: Value) -> Value:
    r, odd = _reduce(abs(x), 1)
    return _unless_huge("sin", x, flip_sign(_sin_of_reduced(r), odd.binary("xor", "", bits_of(x))))


def cos(x: Value) -> Value:
    r, odd = _reduce(abs(x), 1, offset=0.5)
    return _unless_huge("cos", x, flip_sign(_sin_of_reduced(r), odd))


def tan(x: Value) -> Value:
    r, odd = _reduce(abs(x), 0.5)
    square = r * r
    is_odd = odd < 0
    numerator = _odd_series(r, _TAN_NUMERATOR, square)
    denominator = polynomial(square, _TAN_DENOMINATOR)
    ratio = is_odd.select(denominator, numerator) / is_odd.select(numerator, denominator)
    return _unless_huge("tan", x, flip_sign(ratio, odd.binary("xor", "", bits_of(x))))


def _asin_of_reduced(x: Value) -> tuple[Value, Value]:
    """Returns whether |x| is above 1 / 2, and an angle: acos(|x|) / 2 where it is, and asin(|x|) elsewhere."""
    a = abs(x)
    is_large = a > 0.5
    from_one = a.multiply_add(-0.5, 0.5)
    return is_large, _odd_series(is_large.select(short_sqrt(from_one), a), _ASIN, is_large.select(from_one, a * a))


def asin(x: Value) -> Value:
    is_large, angle = _asin_of_reduced(x)
    return with_sign_of(is_large.select(angle.multiply_add(-2, math.pi / 2), angle), x)


def acos(x: Value) -> Value:
    is_large, angle = _asin_of_reduced(x)
    start = is_large.select((x < 0).select(x.like(math.pi), 0), math.pi / 2)
    return with_sign_of(angle, x).multiply_add(is_large.select(x.like(2), -1), start)


def _atan_of_ratio(ratio: Value, is_inverted: Value) -> Value:
    angle = _odd_series(ratio, _ATAN)
    return is_inverted.select(math.pi / 2 - angle, angle)


def atan(x: Value) -> Value:
    a = abs(x)
    return with_sign_of(_atan_of_ratio(a.minimum(1) / a.maximum(1), a > 1), x)


def atan2(y: Value, x: Value) -> Value:
    up = abs(y)
    across = abs(x)
    is_steep = up > across
    ratio = is_steep.select(across, up) / is_steep.select(up, across)
    ratio = up.equals(across).select(up.equals(0).select(up, 1), ratio)  # two zeros, or two infinities
    angle = _atan_of_ratio(ratio, is_steep)
    return with_sign_of((bits_of(x) < 0).select(math.pi - angle, angle), y)
