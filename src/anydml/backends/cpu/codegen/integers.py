"""Arithmetic on integers where the sign matters, or where LLVM leaves corners undefined."""

from collections.abc import Callable

import numpy as np

from anydml.backends.cpu.codegen.values import Value
from anydml.ir.expr import Op


def emit(op: Op, is_signed: bool, a: Value, *others: Value) -> Value:
    sign = "s" if is_signed else "u"
    match op, others:
        case Op.LESS | Op.LESS_EQUAL, (b,):
            return a.compare(sign + ("lt" if op == Op.LESS else "le"), "", b)
        case Op.MAXIMUM | Op.MINIMUM, (b,):
            return a.intrinsic(sign + op[:3], b)
        case Op.SHIFT_LEFT | Op.SHIFT_RIGHT, (b,):
            right_shift = "ashr" if is_signed else "lshr"
            return a.binary("shl" if op == Op.SHIFT_LEFT else right_shift, "", b & a.type.bits - 1)
        case Op.DIVIDE, (b,):
            return _divided(a, b, is_signed, wants_remainder=False)
        case Op.REMAINDER, (b,):
            return _divided(a, b, is_signed, wants_remainder=True)
        case Op.MULTIPLY_ADD, (b, c):
            return a * b + c
        case Op.ABS, ():
            return abs(a) if is_signed else a
    assert op == Op.BIT_COUNT
    return a.intrinsic("ctpop")


def _divided(a: Value, b: Value, is_signed: bool, wants_remainder: bool) -> Value:
    """No processor divides vectors of integers, but a float with a bit to spare truncates to the exact quotient."""
    sign = "s" if is_signed else "u"

    def result_of(quotient: Value) -> Value:
        return a - quotient * b if wants_remainder else quotient

    def in_general(divide: Callable[[Value], Value]) -> Value:
        negates = b.equals(-1 if is_signed else 0)  # dividing the least integer by -1 would trap
        return result_of(negates.select(-a, divide((b.equals(0) | negates).select(1, b))))

    def via_float(element: str, sign: str, divisor: Value) -> Value:
        x, y = (value.convert(f"{sign}itofp", element) for value in (a, divisor))
        return (x / y).convert(f"fpto{sign}i", a.type.element)

    if b.literal is not None and b.literal > 0:  # LLVM multiplies instead
        return result_of(a.binary(f"{sign}div", "", b))
    if a.type.bits < 32:
        return b.equals(0).select(0, in_general(lambda divisor: via_float("float", sign, divisor)))
    result = a.function.variable(a)
    for is_large in a.function.either(_is_large(a, b, is_signed)):
        if is_large and a.type.bits == 32:
            result.value = in_general(lambda divisor: via_float("double", sign, divisor))
        elif is_large:
            result.value = in_general(lambda divisor: a.binary(f"{sign}div", "", divisor))
        elif a.type.bits == 64 and a.function.target.vector_bytes == 32:
            result.value = _through_mantissas(a, b, wants_remainder)
        else:
            result.value = result_of(via_float("float" if a.type.bits == 32 else "double", "s", b))
    return b.equals(0).select(0, result.value)


def _is_large(a: Value, b: Value, is_signed: bool) -> Value:
    """Whether any lane is too large for a float of its width to hold with a bit to spare."""
    limit = 2**23 if a.type.bits == 32 else 2**51
    bits = (a + limit) | (b + limit) if is_signed else a | b
    return ~(bits.fold(Value.__or__).lane(0) & -(2 * limit if is_signed else limit)).equals(0)


def _through_mantissas(a: Value, b: Value, wants_remainder: bool) -> Value:
    """AVX2 would convert 64-bit lanes one at a time. Below 2^51 they fit in the low bits of a large double."""
    large = 1.5 * 2**52
    bits = int(np.float64(large).view(np.int64))
    x, y = ((value + bits).convert("bitcast", "double") - large for value in (a, b))
    quotient = (x / y).intrinsic("trunc")
    result = (-quotient).multiply_add(y, x) if wants_remainder else quotient
    return (result + large).convert("bitcast", "i64") - bits
