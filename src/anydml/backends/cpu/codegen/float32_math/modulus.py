"""C's fmod."""

from anydml.backends.cpu.codegen import float64_math
from anydml.backends.cpu.codegen.float32_math.building_blocks import has_fma, with_rare_lanes, with_sign_of
from anydml.backends.cpu.codegen.values import Value

_LARGEST_QUOTIENT = 2.0**23  # adding this rounds any smaller quotient to a whole number


def remainder(x: Value, y: Value) -> Value:
    """x less y times the nearest whole quotient is exact, provided that the product is not rounded."""
    a = abs(x)
    b = abs(y)
    quotient = a / b
    times = _LARGEST_QUOTIENT - (quotient + _LARGEST_QUOTIENT)
    if has_fma(x):
        left = times.intrinsic("fma", b, a)
    else:
        left = times.to_float("double").multiply_add(b.to_float("double"), a.to_float("double")).to_float("float")
    usual = with_sign_of((a < b).select(a, (left < 0).select(left + b, left)), x)
    return with_rare_lanes(quotient >= _LARGEST_QUOTIENT, [usual], lambda: [float64_math.c_library("fmod", x, y)])[0]
