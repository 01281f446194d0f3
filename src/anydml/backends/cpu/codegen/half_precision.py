"""Converts between float32 and the bits of float16 or bfloat16. Narrowing rounds to nearest, ties to even."""

import numpy as np

from anydml.backends.cpu.codegen.values import I32, Value
from anydml.core.tensor import DType

_SIGN = -(1 << 31)
_INFINITY = 0x7F800000
_QUIET = 0x400000  # the bit that keeps a NaN one without its low bits
_SUBNORMAL_CLASSES = 0x90  # of either sign, as llvm.is.fpclass numbers them


def widen(bits: Value, dtype: DType) -> Value:
    if dtype != np.float16:
        return _as_float(bits.convert("zext", "i32") << 16)
    if bits.function.target.converts_float16:
        return bits.convert("bitcast", "half").to_float("float")
    wide = bits.convert("sext", "i32")
    magnitude = (wide & 0x7FFF) << 13
    rescaled = _as_bits(_as_float(magnitude) * 2.0**112)  # moves the exponent's bias, and normalises subnormals
    return _as_float((magnitude >= 0x1F << 23).select(magnitude | _INFINITY, rescaled) | (wide & _SIGN))


def narrow(value: Value, dtype: DType) -> Value:
    if dtype == np.float16 and value.function.target.converts_float16:
        return value.to_float("half").convert("bitcast", "i16")
    if dtype != np.float16:
        is_native = value.function.target.has("avx512bf16") and value.type.lanes in (16, 32)
        return _to_bfloat16_natively(value) if is_native else _to_bfloat16(value)
    bits = _as_bits(value)
    magnitude = bits & ~_SIGN
    normal = (_rounded_at(magnitude - (112 << 23), 13) >> 13).minimum(0x7C00)
    subnormal = _as_bits(abs(value) + 0.5) & 0x7FF  # the sum's ULP is float16's smallest step
    half = (magnitude > _INFINITY).select(0x7E00, (magnitude < 113 << 23).select(subnormal, normal))
    return (half | ((bits >> 16) & 0x8000)).convert("trunc", "i16")


def rounded(value: Value, dtype: DType) -> Value:
    return widen(narrow(value, dtype), dtype)


def _to_bfloat16(value: Value) -> Value:
    bits = _as_bits(value)
    nearest = value.equals(value).select(_rounded_at(bits, 16), bits | _QUIET)
    return nearest.binary("lshr", "", 16).convert("trunc", "i16")


def _to_bfloat16_natively(value: Value) -> Value:
    """AVX-512's instructions flush subnormal numbers to zero, so a vector that has any is converted again."""
    f = value.function
    parts = [value.shuffle(range(first, first + 16)) for first in range(0, value.type.lanes, 16)]
    name = "cvtneps2bf16" if len(parts) == 1 else "cvtne2ps2bf16"
    converted = f.call(f"llvm.x86.avx512bf16.{name}.512", value.type.of("bfloat"), *reversed(parts))
    result = f.variable(converted.convert("bitcast", "i16"))
    classes = f.constant(_SUBNORMAL_CLASSES, I32)
    with f.when(f.call(f"llvm.is.fpclass.{value.type.suffix}", value.type.of("i1"), value, classes).any()):
        result.value = _to_bfloat16(value)
    return result.value


def _rounded_at(bits: Value, count: int) -> Value:
    """Adds what rounds to nearest when the lowest `count` bits are dropped."""
    return bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)


def _as_float(bits: Value) -> Value:
    return bits.convert("bitcast", "float")


def _as_bits(value: Value) -> Value:
    return value.convert("bitcast", "i32")
