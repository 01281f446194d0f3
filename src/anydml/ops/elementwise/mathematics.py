"""The mathematical functions of one number."""

from dataclasses import dataclass
from typing import ClassVar

from anydml.core import enums
from anydml.ir.expr import Expr, Op, apply, ceiling, constant, floor, round_to_even, where
from anydml.ops.elementwise.base import SCALED_INTEGERS, Scaled, Unary
from anydml.schema.data_types import FLOATS, NUMBERS, SIGNED


class OneOp(Scaled):
    """An operator whose function is a single operation of the IR."""

    op: ClassVar[Op]

    def function(self, x: Expr) -> Expr:
        return apply(self.op, x)


class ElementWiseAbs(OneOp, value=2, since="1_0"):
    """Computes |x|. The least value of a signed integer type stays as it is."""

    op = Op.ABS
    data_types = (*FLOATS, enums.TensorDataType.INT64, *SIGNED)
    caveat = SCALED_INTEGERS


class ElementWiseAcos(OneOp, value=3, since="1_0"):
    """Computes the angle from 0 to pi whose cosine is x."""

    op = Op.ACOS


class ElementWiseAcosh(OneOp, value=86, since="2_0"):
    """Computes ln(x + sqrt(x^2 - 1)), the inverse of cosh."""

    op = Op.ACOSH


class ElementWiseAsin(OneOp, value=5, since="1_0"):
    """Computes the angle from -pi / 2 to pi / 2 whose sine is x."""

    op = Op.ASIN


class ElementWiseAsinh(OneOp, value=85, since="2_0"):
    """Computes ln(x + sqrt(x^2 + 1)), the inverse of sinh."""

    op = Op.ASINH


class ElementWiseAtan(OneOp, value=6, since="1_0"):
    """Computes the angle from -pi / 2 to pi / 2 whose tangent is x."""

    op = Op.ATAN


class ElementWiseAtanh(OneOp, value=87, since="2_0"):
    """Computes ln((1 + x) / (1 - x)) / 2, the inverse of tanh."""

    op = Op.ATANH


class ElementWiseCos(OneOp, value=9, since="1_0"):
    """Computes the cosine of x, in radians."""

    op = Op.COS


class ElementWiseCosh(OneOp, value=83, since="2_0"):
    """Computes (exp(x) + exp(-x)) / 2."""

    op = Op.COSH


class ElementWiseErf(OneOp, value=81, since="2_0"):
    """Computes the error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""

    op = Op.ERF


class ElementWiseExp(OneOp, value=11, since="1_0"):
    """Computes e to the power x."""

    op = Op.EXP


class ElementWiseFloor(OneOp, value=12, since="1_0"):
    """Returns the greatest whole number that is not above x."""

    op = Op.FLOOR


class ElementWiseLog(OneOp, value=13, since="1_0"):
    """Computes the natural logarithm of x: minus infinity at 0, and NaN below."""

    op = Op.LOG


class ElementWiseSin(OneOp, value=28, since="1_0"):
    """Computes the sine of x, in radians."""

    op = Op.SIN


class ElementWiseSinh(OneOp, value=82, since="2_0"):
    """Computes (exp(x) - exp(-x)) / 2."""

    op = Op.SINH


class ElementWiseSqrt(OneOp, value=29, since="1_0"):
    """Computes the square root of x, which is NaN below 0."""

    op = Op.SQRT


class ElementWiseTan(OneOp, value=31, since="1_0"):
    """Computes the tangent of x, in radians."""

    op = Op.TAN


class ElementWiseTanh(OneOp, value=84, since="2_0"):
    """Computes sinh(x) / cosh(x)."""

    op = Op.TANH


class ElementWiseCeil(Scaled, value=7, since="1_0"):
    """Returns the least whole number that is not below x."""

    def function(self, x: Expr) -> Expr:
        return ceiling(x)


class ElementWiseRecip(Scaled, value=27, since="1_0"):
    """Computes 1 / x."""

    def function(self, x: Expr) -> Expr:
        return 1 / x


class ElementWiseNegate(Unary, value=156, since="5_0"):
    """Computes -x. The least value of a signed integer type stays as it is."""

    data_types = ElementWiseAbs.data_types

    def formula(self, x: Expr) -> Expr:
        return -x


class ElementWiseSign(Unary, value=79, since="2_0"):
    """Returns 1 where x > 0, -1 where x < 0, and otherwise 0, even for NaN."""

    data_types = NUMBERS

    def formula(self, x: Expr) -> Expr:
        return where(x > 0, 1, where(x < 0, -1, constant(0, x.dtype)))


@dataclass(frozen=True, kw_only=True)
class ElementWiseRound(Unary, value=99, since="2_1"):
    """Rounds x to a whole number.

    HALVES_TO_NEAREST_EVEN rounds to nearest, with halves to even. TOWARD_INFINITY also rounds to nearest, with halves
    away from zero. TOWARD_ZERO drops the fraction.
    """

    RoundingMode: enums.RoundingMode = enums.RoundingMode.HALVES_TO_NEAREST_EVEN

    def formula(self, x: Expr) -> Expr:
        if self.RoundingMode is enums.RoundingMode.TOWARD_ZERO:
            return where(x < 0, ceiling(x), floor(x))
        nearest = round_to_even(x)
        if self.RoundingMode is enums.RoundingMode.TOWARD_INFINITY:
            return where(abs(x - nearest).equals(0.5), where(x < 0, x - 0.5, x + 0.5), nearest)
        return nearest
