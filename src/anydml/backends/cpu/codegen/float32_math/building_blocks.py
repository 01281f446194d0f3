"""What the functions are built from: polynomials, the fields of a float, and branches for rare arguments."""

import math
from collections.abc import Callable, Sequence

from anydml.backends.cpu.codegen.values import I32, VOID, Type, Value, concatenate

# Adding this rounds a float to a whole number, which then stands in its low bits.
ROUNDER = 1.5 * 2**23
BIAS = 127  # of a float's exponent
SIGN_BIT = -(2**31)
SMALLEST_NORMAL = 2.0**-126


def bits_of(x: Value) -> Value:
    return x.convert("bitcast", "i32")


def from_bits(bits: Value) -> Value:
    return bits.convert("bitcast", "float")


def with_sign_of(x: Value, model: Value) -> Value:
    return x.intrinsic("copysign", model)


def flip_sign(x: Value, bits: Value) -> Value:
    """Negates the lanes in which the top bit of `bits` is set."""
    return from_bits(bits_of(x).binary("xor", "", bits & SIGN_BIT))


def is_nan(x: Value) -> Value:
    return x.compare("", "uno", x)


def has_fma(x: Value) -> bool:
    return not x.function.target.is_x86 or x.function.target.has("fma")


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.multiply_add(x, coefficient)
    return result


def long_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Second-order Horner: two dependency chains of half the length.

    The processor cannot look far enough ahead to overlap the full chains of neighbouring vectors.
    """
    square = x * x
    return polynomial(square, coefficients[1::2]).multiply_add(x, polynomial(square, coefficients[::2]))


def has_avx512(x: Value) -> bool:
    return x.function.target.vector_bytes == 64


def _avx512(name: str, *operands: Value, immediate: int | None = None, rounds: bool = True) -> Value:
    """Applies a 16-lane AVX-512 instruction to vectors of any length."""
    f = operands[0].function
    lanes = operands[0].type.lanes
    whole = Type("float", 16)
    rest = [] if immediate is None else [f.constant(immediate, I32)]
    rest += [f.constant(0, whole), f.constant(-1, Type("i16"))]  # no mask
    if rounds:
        rest.append(f.constant(4, I32))  # the thread's current rounding mode
    parts = []
    for start in range(0, lanes, 16):
        picks = [lane if lane < lanes else 0 for lane in range(start, start + 16)]
        parts.append(f.call(f"llvm.x86.avx512.{name}.ps.512", whole, *(x.shuffle(picks) for x in operands), *rest))
    return concatenate(parts).shuffle(range(lanes))


def power_of_two(n: Value) -> Value:
    """2^n, for a whole n from -126 to 127."""
    if has_avx512(n):
        return _avx512("mask.scalef", n.like(1), n)
    return from_bits(bits_of(n + (ROUNDER + BIAS)) << 23)


def scale(x: Value, n: Value) -> Value:
    """x * 2^n for a whole n from -252 to 254."""
    return _avx512("mask.scalef", x, n) if has_avx512(x) else scale_in_halves(x, bits_of(n + (ROUNDER + 2 * BIAS)))


def scale_in_halves(x: Value, biased: Value) -> Value:
    """x times two floats whose biased exponents add up to the low bits of `biased`. A subnormal is rounded once."""
    half = (biased << 22) & 0x7F800000
    return x * from_bits(half) * from_bits((biased << 23) - half)


def split_exponent(x: Value) -> tuple[Value, Value]:
    """x as m * 2^e, with m from 0.75 to 1.5. Where ln x is infinite or NaN, so is e + ln m."""
    if has_avx512(x):
        m = _avx512("mask.getmant", x, immediate=0b1111)  # that interval, and NaN below zero
        return m, _avx512("mask.getexp", x) - _avx512("mask.getexp", m)

    def of_normal(x: Value) -> tuple[Value, Value]:
        e = (bits_of(x) - 0x3F400000) >> 23  # those are the bits of 0.75
        return from_bits(bits_of(x) - (e << 23)), e.convert("sitofp", "float")

    def of_others() -> list[Value]:
        m, e = of_normal(x * 2.0**24)
        special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
        return [m, ((x > 0) & (x < 1)).select(e - 24, special)]

    m, e = with_rare_lanes(~((x >= SMALLEST_NORMAL) & (x < math.inf)), of_normal(x), of_others)
    return m, e


def short_sqrt(x: Value) -> Value:
    """A square root within 0.6 ULP, for 0, NaN and magnitudes from 2^-100 to 2^100.

    AVX-512's exact root takes 19 cycles, so there an estimate is refined by one step of Newton's method.
    """
    if not has_avx512(x):
        return x.intrinsic("sqrt")
    inverse = _avx512("rsqrt14", x + SMALLEST_NORMAL, rounds=False)
    root = x * inverse
    return (-root).multiply_add(root, x).multiply_add(inverse * 0.5, root)


def any_lane(condition: Value) -> Value:
    mask = Type(f"i{condition.type.lanes}")
    return condition.function.emit(mask, f"bitcast {condition} to {mask}").compare("ne", "", 0)


def with_rare_lanes(is_rare: Value, usual: Sequence[Value], rare: Callable[[], Sequence[Value]]) -> list[Value]:
    """Returns `usual`, with the values of `rare()` in the rare lanes. `rare()` runs only if a lane needs it."""
    f = is_rare.function
    results = [f.variable(value) for value in usual]
    patch = f.new_label()
    end = f.new_label()
    f.emit(VOID, f'br {any_lane(is_rare)}, label %{patch}, label %{end}, !prof !{{!"branch_weights", i32 1, i32 2000}}')
    f.start(patch)
    for result, value in zip(results, rare(), strict=True):
        result.value = is_rare.select(value, result.value)
    f.emit(VOID, f"br label %{end}")
    f.start(end)
    return [result.value for result in results]
