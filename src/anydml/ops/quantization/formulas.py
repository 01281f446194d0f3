"""The formulas that the quantising operators share."""

import ml_dtypes

from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT64, Expr, cast, clamp, round_to_even


def ratio(x: Expr, scale: Expr) -> Expr:
    """x / scale, in the wider of their types."""
    dtype = FLOAT64 if x.dtype == FLOAT64 else scale.dtype
    return cast(x, dtype) / cast(scale, dtype)


def quantized(real: Expr, zero_point: Expr | None, dtype: DType) -> Expr:
    """Rounds `real`, already divided by its scale, with halves to even, then adds the zero point and saturates.

    NaN gives 0. The result for a 4-bit type is a float, since formulas have no such type.
    """
    whole = round_to_even(real)
    if zero_point is not None:
        whole += cast(zero_point, real.dtype)
    limits = ml_dtypes.iinfo(dtype)
    return clamp(whole, limits.min, limits.max) if limits.bits < 8 else cast(whole, dtype)


def centred(value: Expr, zero_point: Expr | None, dtype: DType) -> Expr:
    """value - zero_point as a float. The difference is exact, and never wraps."""
    if zero_point is None:
        return cast(value, dtype)
    exact = FLOAT64 if value.dtype.itemsize > 2 else dtype
    return cast(cast(value, exact) - cast(zero_point, exact), dtype)


def dequantized(value: Expr, scale: Expr, zero_point: Expr | None) -> Expr:
    """(value - zero_point) * scale, in the type of the scale."""
    return centred(value, zero_point, scale.dtype) * scale
