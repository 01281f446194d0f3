"""Powers, with an exponent for each element or one for all."""

import math
from dataclasses import dataclass

from anydml.core.tensor import TensorDesc
from anydml.ir.expr import FLOAT64, INT32, Expr, cast, constant, is_integer, power, round_to_even, sqrt, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ops.elementwise.base import Elementwise, Scaled, scaled
from anydml.schema.data_types import FLOATS, SIGNED, UNSIGNED
from anydml.schema.fields import Float32, Input, OptionalScaleBias, Output
from anydml.schema.operator import Application


@dataclass(frozen=True, kw_only=True)
class ElementWisePow(Elementwise, value=25, since="1_0"):
    """Raises x to the power of the exponent, which may have another type.

    A negative x needs a whole exponent, or gives NaN. An integer to the power of an integer is exact, and wraps.
    """

    InputTensor: Input
    ExponentTensor: Input
    OutputTensor: Output
    ScaleBias: OptionalScaleBias = None

    data_types = FLOATS + SIGNED + UNSIGNED
    own_types = ("ExponentTensor",)
    caveat = (
        "Negative powers of integers are truncated, and those of 0 are 0. With a float exponent or a ScaleBias, "
        "integers are worked on in FLOAT64, and the result is truncated and saturated."
    )

    @classmethod
    def describe(
        cls, input: TensorDesc, exponent: TensorDesc, *, scale_bias: tuple[float, float] | None = None
    ) -> Application:
        return cls.broadcasting([input, exponent], input.DataType, scale_bias=scale_bias)

    def lower(self, p: Program) -> None:
        with p.loop(self.OutputTensor.Sizes) as k:
            given, exponent = k.load(self.InputTensor), k.load(self.ExponentTensor)
            x = scaled(given, self.ScaleBias)
            if is_integer(x.dtype) and is_integer(exponent.dtype):
                k.store(self.OutputTensor, _integer_power(k, x, exponent))
            elif is_integer(given.dtype):
                k.store(self.OutputTensor, _snap_to_integer(_float_power(cast(x, FLOAT64), exponent)))
            else:
                k.store(self.OutputTensor, _float_power(x, exponent))


def _float_power(x: Expr, exponent: Expr) -> Expr:
    x = cast(x, FLOAT64) if exponent.dtype == FLOAT64 else x
    result = power(x, cast(exponent, x.dtype))
    if not is_integer(exponent.dtype) or exponent.dtype.itemsize < x.dtype.itemsize:
        return result
    # A large exponent is even once it is a float, so an odd one takes its sign from x. 1 / x shows the sign of -0.
    is_negative = (x < 0) | (1 / x < 0)
    return where((exponent & 1).equals(1) & is_negative, -abs(result), result)


def _snap_to_integer(x: Expr) -> Expr:
    """Rounds a result that is almost whole. A library's pow may give 8.99..., which must not be truncated to 8."""
    whole = round_to_even(x)
    return where(abs(x - whole) <= abs(whole) * 2.0**-50, whole, x)


def _integer_power(k: LoopBuilder, x: Expr, exponent: Expr) -> Expr:
    """Exponentiation by squaring, with one iteration for each bit of the exponent."""

    def step(_: Expr, result: Expr, square: Expr, bits: Expr) -> list[Expr]:
        return [where((bits & 1).equals(1), result * square, result), square * square, bits >> 1]

    iterations = where(exponent < 4, 2, where(exponent < 32, 5, constant(8 * exponent.dtype.itemsize, INT32)))
    result = k.iterate(iterations, step, constant(1, x.dtype), x, exponent)[0]
    is_unit = x.equals(1) | x.equals(-1) if x.dtype.kind == "i" else x.equals(1)
    return where((exponent < 0) & ~is_unit, 0, result)


@dataclass(frozen=True, kw_only=True)
class ElementWiseConstantPow(Scaled, value=26, since="1_0"):
    """Raises x to the power Exponent. A negative x needs a whole exponent, or gives NaN."""

    Exponent: Float32

    def function(self, x: Expr) -> Expr:
        match abs(self.Exponent):
            case 0.5:
                base = where(x.equals(-math.inf), math.inf, abs(sqrt(x)))  # as C's pow has it for -inf and -0
                return base if self.Exponent > 0 else 1 / base
            case 1 | 2 | 3 if self.Exponent != -3:  # x^-3 as a product would round too often.
                factor = x if self.Exponent > 0 else 1 / x
                return math.prod([factor] * int(abs(self.Exponent) - 1), start=factor)
        return power(x, self.Exponent)
