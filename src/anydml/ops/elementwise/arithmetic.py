"""Arithmetic on two tensors. Integers wrap."""

import math
from dataclasses import dataclass

from anydml.core.enums import TensorDataType
from anydml.ir.expr import Expr, Op, apply, constant, is_integer, maximum, minimum, multiply_add, where
from anydml.ops.elementwise.activations import Fused, check_nested, fuse
from anydml.ops.elementwise.base import Binary
from anydml.schema.data_types import FLOATS, NUMBERS
from anydml.schema.operator import Errors

FLOATS_AND_32_BIT_INTEGERS = (*FLOATS, TensorDataType.INT32, TensorDataType.UINT32)
BY_ZERO = "An integer divisor of 0 gives 0."


class Arithmetic(Binary):
    data_types = NUMBERS


class ElementWiseAdd(Arithmetic, value=4, since="1_0"):
    """Computes a + b."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a + b


@dataclass(frozen=True, kw_only=True)
class ElementWiseAdd1(Binary, value=89, since="2_0"):
    """Computes a + b, and then applies the FusedActivation."""

    FusedActivation: Fused = None

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from check_nested("FusedActivation", self.FusedActivation)

    def formula(self, a: Expr, b: Expr) -> Expr:
        return fuse(self.FusedActivation, a + b)


class ElementWiseSubtract(Arithmetic, value=30, since="1_0"):
    """Computes a - b."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a - b


class ElementWiseMultiply(Arithmetic, value=24, since="1_0"):
    """Computes a * b."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a * b


class ElementWiseDivide(Arithmetic, value=10, since="1_0"):
    """Computes a / b. A quotient of integers is truncated towards zero."""

    caveat = BY_ZERO

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a / b


class ElementWiseModulusTruncate(Arithmetic, value=101, since="2_1"):
    """Computes the remainder of a / b, with the quotient rounded towards zero. It has the sign of a, as in C."""

    caveat = BY_ZERO

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a % b


class ElementWiseModulusFloor(Arithmetic, value=102, since="2_1"):
    """Computes the remainder of a / b, with the quotient rounded down. It has the sign of b, as in Python."""

    caveat = BY_ZERO

    def formula(self, a: Expr, b: Expr) -> Expr:
        remainder = a % b
        if a.dtype.kind == "u":
            return remainder
        zero = where(b < 0, -0.0, constant(0, a.dtype))
        return where(remainder.equals(0), zero, where((remainder < 0) ^ (b < 0), remainder + b, remainder))


class ElementWiseMax(Arithmetic, value=21, since="1_0"):
    """Returns the greater of a and b, or NaN if either is."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return maximum(a, b)


class ElementWiseMin(Arithmetic, value=23, since="1_0"):
    """Returns the lesser of a and b, or NaN if either is."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return minimum(a, b)


class ElementWiseMean(Binary, value=22, since="1_0"):
    """Computes (a + b) / 2."""

    data_types = FLOATS_AND_32_BIT_INTEGERS
    caveat = "The sum never overflows, and a mean of integers is truncated towards zero."

    def formula(self, a: Expr, b: Expr) -> Expr:
        if is_integer(a.dtype):
            rounded_down = (a & b) + ((a ^ b) >> 1)
            return where(rounded_down < 0, rounded_down + ((a ^ b) & 1), rounded_down)
        total = a + b  # Halving first would round subnormal numbers.
        return where(abs(total) < math.inf, total * 0.5, multiply_add(a, 0.5, b * 0.5))


class ElementWiseDifferenceSquare(Binary, value=143, since="3_1"):
    """Computes (a - b)^2."""

    data_types = FLOATS_AND_32_BIT_INTEGERS

    def formula(self, a: Expr, b: Expr) -> Expr:
        difference = a - b
        return difference * difference


class ElementWiseAtanYx(Binary, value=141, since="3_1"):
    """Computes atan2(a, b): the angle, from -pi to pi, of the point whose y is a and whose x is b."""

    caveat = "At the origin, where DirectML leaves it undefined, it is C's atan2."

    def formula(self, a: Expr, b: Expr) -> Expr:
        return apply(Op.ATAN2, a, b)
