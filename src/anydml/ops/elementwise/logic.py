"""Comparisons, logical operators and bitwise operators.

DirectML has no boolean type: any value but 0 is true, and results are 0 or 1.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.enums import IsInfinityMode, TensorDataType
from anydml.core.tensor import TensorDesc
from anydml.ir.expr import Expr, Op, apply, is_nan, where
from anydml.ops.elementwise.base import Binary, Elementwise, Unary
from anydml.schema.data_types import MOVABLE, NUMBERS, TRUTHS, UNSIGNED
from anydml.schema.fields import Input, Output, Takes
from anydml.schema.operator import Application

Truth = Annotated[Output, Takes(TRUTHS)]
BYTE = Takes((TensorDataType.UINT8,))


@dataclass(frozen=True, kw_only=True)
class Comparison(Elementwise):
    ATensor: Input
    BTensor: Input
    OutputTensor: Truth

    data_types = NUMBERS
    own_types = ("OutputTensor",)
    in_place_inputs = ()

    @classmethod
    def describe(cls, a: TensorDesc, b: TensorDesc, *, data_type: TensorDataType | str = "uint8") -> Application:
        return cls.broadcasting([a, b], data_type)


class ElementWiseLogicalEquals(Comparison, value=15, since="1_0"):
    """Returns 1 where a == b, otherwise 0."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a.equals(b)


class ElementWiseLogicalGreaterThan(Comparison, value=16, since="1_0"):
    """Returns 1 where a > b, otherwise 0."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a > b


class ElementWiseLogicalGreaterThanOrEqual(Comparison, value=126, since="3_0"):
    """Returns 1 where a >= b, otherwise 0."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a >= b


class ElementWiseLogicalLessThan(Comparison, value=17, since="1_0"):
    """Returns 1 where a < b, otherwise 0."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a < b


class ElementWiseLogicalLessThanOrEqual(Comparison, value=127, since="3_0"):
    """Returns 1 where a <= b, otherwise 0."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a <= b


@dataclass(frozen=True, kw_only=True)
class ElementProperty(Elementwise):
    """An operator that returns a property of each element, as a small unsigned integer."""

    InputTensor: Input
    OutputTensor: Truth

    own_types = ("OutputTensor",)
    in_place_inputs = ()

    @classmethod
    def describe(cls, input: TensorDesc, *, data_type: TensorDataType | str = "uint8") -> Application:
        return cls.broadcasting([input], data_type)


class ElementWiseIsNan(ElementProperty, value=80, since="2_0"):
    """Returns 1 where x is NaN, otherwise 0."""

    def formula(self, x: Expr) -> Expr:
        return is_nan(x)


@dataclass(frozen=True, kw_only=True)
class ElementWiseIsInfinity(Elementwise, value=100, since="2_1"):
    """Returns 1 where x is an infinity of the sign that InfinityMode names, otherwise 0."""

    InputTensor: Input
    OutputTensor: Annotated[Output, BYTE]
    InfinityMode: IsInfinityMode = IsInfinityMode.EITHER

    own_types = ("OutputTensor",)
    in_place_inputs = ()

    @classmethod
    def describe(cls, input: TensorDesc, **attributes: Any) -> Application:
        return cls.broadcasting([input], TensorDataType.UINT8, **attributes)

    def formula(self, x: Expr) -> Expr:
        if self.InfinityMode is IsInfinityMode.EITHER:
            return abs(x).equals(math.inf)
        return x.equals(math.inf if self.InfinityMode is IsInfinityMode.POSITIVE else -math.inf)


@dataclass(frozen=True, kw_only=True)
class ElementWiseIf(Elementwise, value=88, since="2_0"):
    """Returns a where the condition is not 0, otherwise b."""

    ConditionTensor: Annotated[Input, BYTE]
    ATensor: Input
    BTensor: Input
    OutputTensor: Output

    data_types = MOVABLE
    own_types = ("ConditionTensor",)
    in_place_inputs = ()
    works_on_bits = True

    @classmethod
    def describe(cls, condition: TensorDesc, a: TensorDesc, b: TensorDesc) -> Application:
        return cls.broadcasting([condition, a, b], a.DataType)

    def formula(self, condition: Expr, a: Expr, b: Expr) -> Expr:
        return where(condition.equals(0), b, a)


class ElementWiseLogicalAnd(Binary, value=14, since="1_0"):
    """Returns 1 where neither a nor b is 0, otherwise 0."""

    data_types = TRUTHS

    def formula(self, a: Expr, b: Expr) -> Expr:
        return ~(a.equals(0) | b.equals(0))


class ElementWiseLogicalOr(Binary, value=19, since="1_0"):
    """Returns 0 where both a and b are 0, otherwise 1."""

    data_types = TRUTHS

    def formula(self, a: Expr, b: Expr) -> Expr:
        return ~(a | b).equals(0)


class ElementWiseLogicalXor(Binary, value=20, since="1_0"):
    """Returns 1 where just one of a and b is 0, otherwise 0."""

    data_types = TRUTHS

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a.equals(0) ^ b.equals(0)


class ElementWiseLogicalNot(Unary, value=18, since="1_0"):
    """Returns 1 where x is 0, otherwise 0."""

    data_types = TRUTHS

    def formula(self, x: Expr) -> Expr:
        return x.equals(0)


class Bitwise(Binary):
    data_types = MOVABLE
    works_on_bits = True


class ElementWiseBitAnd(Bitwise, value=121, since="3_0"):
    """Returns the bits that are set in both a and b. Floats are treated as their bit patterns."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a & b


class ElementWiseBitOr(Bitwise, value=122, since="3_0"):
    """Returns the bits that are set in a or in b. Floats are treated as their bit patterns."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a | b


class ElementWiseBitXor(Bitwise, value=123, since="3_0"):
    """Returns the bits that are set in just one of a and b. Floats are treated as their bit patterns."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return a ^ b


class ElementWiseBitNot(Unary, value=124, since="3_0"):
    """Inverts every bit of x. Floats are treated as their bit patterns."""

    data_types = MOVABLE
    works_on_bits = True

    def formula(self, x: Expr) -> Expr:
        return ~x


class ElementWiseBitCount(ElementProperty, value=125, since="3_0"):
    """Counts the bits of x that are set. Floats are treated as their bit patterns."""

    data_types = MOVABLE
    works_on_bits = True

    def formula(self, x: Expr) -> Expr:
        return apply(Op.BIT_COUNT, x)


class Shift(Binary):
    data_types = (TensorDataType.UINT64, *UNSIGNED)
    caveat = "A shift by the width of the type, or more, gives 0."


class ElementWiseBitShiftLeft(Shift, value=97, since="2_1"):
    """Shifts a left by b bits, filling with zeros."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return where(b < 8 * a.dtype.itemsize, a << b, 0)


class ElementWiseBitShiftRight(Shift, value=98, since="2_1"):
    """Shifts a right by b bits, filling with zeros."""

    def formula(self, a: Expr, b: Expr) -> Expr:
        return where(b < 8 * a.dtype.itemsize, a >> b, 0)
