"""Copies, casts and linear changes of scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import ml_dtypes
import numpy as np

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DType, TensorDesc
from anydml.ir.expr import FLOAT32, FLOAT64, Expr, cast, compute_type, is_integer, multiply_add, round_to_even, where
from anydml.ir.program import Program
from anydml.ops.elementwise.base import SCALED_INTEGERS, Scaled, Unary
from anydml.schema import rules
from anydml.schema.data_types import MOVABLE
from anydml.schema.fields import Count, Float32, Kind
from anydml.schema.operator import Application, Basis, Errors


class ElementWiseIdentity(Scaled, value=1, since="1_0"):
    """Copies x. Between tensors with different strides, that changes the layout or broadcasts."""

    data_types = MOVABLE
    caveat = SCALED_INTEGERS

    def function(self, x: Expr) -> Expr:
        return x

    def lower(self, p: Program) -> None:
        if self.ScaleBias is None:
            p.copy(self.InputTensor, self.OutputTensor)
        else:
            super().lower(p)


class Cast(Unary, value=61, since="1_0"):
    """Converts x to the type of the output.

    A float result is rounded to nearest. Floats become integers by truncating and saturating, with 0 for NaN.
    Integers wrap when they are converted to a narrower type.
    """

    data_types = MOVABLE
    own_types = ("OutputTensor",)
    in_place_inputs = ()
    basis = Basis.OURS
    caveat = "DirectML gives no rules. Floats truncate and saturate, NaN gives 0, and integers wrap."

    @classmethod
    def describe(cls, input: TensorDesc, *, data_type: TensorDataType | str) -> Application:  # type: ignore[override]
        return cls.broadcasting([input], data_type)

    def lower(self, p: Program) -> None:
        source, target = p.view(self.InputTensor), p.view(self.OutputTensor)
        if not _would_round_twice(source.dtype, target.dtype):
            p.copy(source, target)
            return
        with p.loop(target.sizes) as k:
            k.store(target, _rounded(_as_float64(k.load(source)), target.dtype))


def _would_round_twice(source: DType, target: DType) -> bool:
    """Whether a plain copy would round twice, since it converts to half precision through float32.

    float32 holds every integer within the range of float16 exactly.
    """
    is_half = target != compute_type(target)
    return is_half and (source == FLOAT64 or (is_integer(source) and source.itemsize >= 4 and target != np.float16))


def _as_float64(x: Expr) -> Expr:
    """Converts to float64. A 64-bit integer is rounded to odd, so that it cannot land on a tie of a narrower type."""
    if not is_integer(x.dtype) or x.dtype.itemsize < 8:
        return cast(x, FLOAT64)
    spare = 2**11 - 1  # the bits that 64 have beyond the 53 of a float64
    odd = (x | (x & spare) + spare) & ~spare
    nearest = cast(x, FLOAT64)
    return where(abs(nearest) < 2.0**53, nearest, cast(odd, FLOAT64))


def _rounded(x: Expr, half: DType) -> Expr:
    """Rounds a float64 to the nearest value of a half-precision type. Normal numbers use Veltkamp's splitting."""
    info = ml_dtypes.finfo(half)
    step = float(info.smallest_subnormal)
    large = multiply_add(x, 2.0 ** (52 - info.nmant), x)
    normal = where(abs(x) < 2.0**128, large - (large - x), x)
    return where(abs(x) < float(info.smallest_normal), round_to_even(x * (1 / step)) * step, normal)


@dataclass(frozen=True, kw_only=True)
class ValueScale2d(Unary, value=65, since="1_0", name="VALUE_SCALE_2D"):
    """Computes Scale * x + Bias[channel], for sizes (batch, channels, height, width)."""

    Scale: Float32
    Bias: Annotated[Sequence[float], Kind.FLOAT, Count("ChannelCount")]

    ranks = range(4, 5)
    rank_agnostic = False
    in_place_inputs = ()

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from rules.has_length(self, ["Bias"], self.InputTensor.Sizes[1], "Each channel has its own.")
        if strict and len(self.Bias) not in (1, 3):
            yield ValidationError("ChannelCount", actual=len(self.Bias), expected="1 or 3")

    def lower(self, p: Program) -> None:
        bias = p.numbers("Bias", self.Bias, FLOAT32)[None, :, None, None]
        with p.loop(self.InputTensor.Sizes) as k:
            x = k.load(self.InputTensor)
            k.store(self.OutputTensor, multiply_add(x, self.Scale, cast(k.load(bias), x.dtype)))
