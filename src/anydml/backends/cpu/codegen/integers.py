"""Arithmetic on integers where the sign matters, or where LLVM leaves corners undefined."""

import numpy as np

from anydml.backends.cpu.codegen.values import Value
from anydml.core.tensor import DType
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
            return _quotient(a, b, is_signed)
        case Op.REMAINDER, (b,):
            return b.equals(0).select(0, a - _quotient(a, b, is_signed) * b)
        case Op.MULTIPLY_ADD, (b, c):
            return a * b + c
        case Op.ABS, ():
            return abs(a) if is_signed else a
    assert op == Op.BIT_COUNT
    return a.intrinsic("ctpop")


def _quotient(a: Value, b: Value, is_signed: bool) -> Value:
    sign = "s" if is_signed else "u"
    divisor = b.literal
    if divisor is not None and divisor > 0:  # LLVM multiplies instead
        return a.binary(f"{sign}div", "", b)
    is_zero = b.equals(0)
    negates = b.equals(-1) if is_signed else b.equals(0)  # dividing the least integer by -1 would trap
    safe = (is_zero | negates).select(1, b)
    return is_zero.select(0, negates.select(-a, _plain_quotient(a, safe, sign)))


def _plain_quotient(a: Value, b: Value, sign: str) -> Value:
    """No processor divides vectors of integers, but a float with a bit to spare truncates to the exact quotient."""

    def via_float(element: str, sign: str) -> Value:
        x, y = (value.convert(f"{sign}itofp", element) for value in (a, b))
        return (x / y).convert(f"fpto{sign}i", a.type.element)

    if a.type.bits < 32:
        return via_float("float", sign)
    element, limit = ("float", 2**23) if a.type.bits == 32 else ("double", 2**51)
    magnitudes = abs(a) | abs(b) if sign == "s" else a | b
    quotient = a.function.variable(a)
    for is_large in a.function.either(magnitudes.compare("uge", "", limit).any()):
        if is_large:
            quotient.value = via_float("double", sign) if a.type.bits == 32 else a.binary(f"{sign}div", "", b)
        elif a.type.bits == 64 and a.function.target.vector_bytes == 32:
            quotient.value = _quotient_through_mantissas(a, b)
        else:
            quotient.value = via_float(element, "s")
    return quotient.value


def _quotient_through_mantissas(a: Value, b: Value) -> Value:
    """AVX2 would convert 64-bit lanes one at a time. Below 2^51 they fit in the low bits of a large double."""
    large = 1.5 * 2**52
    bits = int(np.float64(large).view(np.int64))
    x, y = ((value + bits).convert("bitcast", "double") - large for value in (a, b))
    return ((x / y).intrinsic("trunc") + large).convert("bitcast", "i64") - bits


def saturating(x: Value, dtype: DType) -> Value:
    """Truncates a float, NaN giving 0. LLVM's own intrinsic would take one lane at a time."""
    limits = np.iinfo(dtype)
    element = f"i{8 * dtype.itemsize}"
    x = x.equals(x).select(x, 0).maximum(limits.min) if limits.min else (x > 0).select(x, 0)
    if dtype.itemsize < 4:
        return x.minimum(limits.max).convert("fptosi", "i32").convert("trunc", element)
    fits = x < float(limits.max + 1)
    return fits.select(fits.select(x, 0).convert("fptosi" if limits.min else "fptoui", element), limits.max)
