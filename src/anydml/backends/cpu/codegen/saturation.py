"""Converts floats to integers. Values out of range saturate, and NaN gives 0."""

import numpy as np

from anydml.backends.cpu.codegen.values import Type, Value, concatenate
from anydml.core.tensor import DType

_AVX2_FLOATS = 8


def saturating(x: Value, dtype: DType) -> Value:
    """Truncates a float. LLVM's own intrinsic would take one lane at a time."""
    limits = np.iinfo(dtype)
    element = f"i{8 * dtype.itemsize}"
    fills_avx2 = x.function.target.vector_bytes == 32 and x.type.element == "float" and x.type.lanes >= _AVX2_FLOATS
    if fills_avx2 and dtype.itemsize == 1:
        return _packed_to_bytes(x, limits.min, limits.max)
    x = x.equals(x).select(x, 0).maximum(limits.min) if limits.min else (x > 0).select(x, 0)
    if dtype.itemsize < 4:
        return x.minimum(limits.max).convert("fptosi", "i32").convert("trunc", element)
    fits = x < float(limits.max + 1)
    return fits.select(fits.select(x, 0).convert("fptosi" if limits.min else "fptoui", element), limits.max)


def _packed_to_bytes(x: Value, least: int, most: int) -> Value:
    """AVX2 saturates as it packs. Its conversion gives the least int32 for NaN, and for anything out of range."""
    f = x.function

    def packed(instruction: str, type: Type, parts: list[Value]) -> list[Value]:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return [f.call(f"llvm.x86.avx2.{instruction}", type, *pair) for pair in pairs]

    x = (x.equals(x).select(x, 0) if least else x).minimum(most)
    floats = [x.shuffle(range(first, first + _AVX2_FLOATS)) for first in range(0, x.type.lanes, _AVX2_FLOATS)]
    words = [f.call("llvm.x86.avx.cvtt.ps2dq.256", part.type.of("i32"), part) for part in floats]
    if len(words) < 4:
        return concatenate(words).intrinsic("smax", least).intrinsic("smin", most).convert("trunc", "i8")
    # Packing interleaves the registers' halves. LLVM would restore the order after each step, where once is enough.
    shuffled = packed("packsswb" if least else "packuswb", Type("i8", 32), packed("packssdw", Type("i16", 16), words))
    order = [4 * group + byte for group in (0, 4, 1, 5, 2, 6, 3, 7) for byte in range(4)]
    return concatenate([part.shuffle(order) for part in shuffled])
