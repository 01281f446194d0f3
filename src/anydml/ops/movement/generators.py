"""Tensors made from numbers alone: constants, sequences and diagonals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, packed_like, to_data_type
from anydml.core.values import is_whole_number, to_integer, to_unsigned_tuple
from anydml.ir.expr import FLOAT64, cast, compute_type, is_integer, multiply_add, number, parameter, where
from anydml.ir.program import Program
from anydml.ops.movement.base import bits, bits_of, fill
from anydml.schema import rules
from anydml.schema.coercion import EXACT_IN_FLOAT32
from anydml.schema.data_types import MOVABLE, NUMBERS
from anydml.schema.fields import Element, Float32, Int, OptionalInput, Output, Scalar, TypedBy
from anydml.schema.operator import Application, Errors, Operator
from anydml.schema.wide_attributes import cast_exactly, needs_later_version
from anydml.symbolic import as_int, larger, smaller

TypedValue = Annotated[Scalar, TypedBy("ValueDataType")]


def _output(data_type: TensorDataType | str, sizes: Sequence[int]) -> TensorDesc:
    return TensorDesc(to_data_type(data_type, "data_type"), to_unsigned_tuple(sizes, "sizes"))


@dataclass(frozen=True, kw_only=True)
class _Fill(Operator):
    OutputTensor: Output
    ValueDataType: TensorDataType

    def check(self, strict: bool) -> Errors:
        return rules.types_scalars(self, "ValueDataType", "OutputTensor")


@dataclass(frozen=True, kw_only=True)
class FillValueConstant(_Fill, value=103, since="2_1"):
    """Fills a tensor with Value."""

    Value: TypedValue

    data_types = MOVABLE

    @classmethod
    def describe(cls, *, sizes: Sequence[int], data_type: TensorDataType | str, value: float) -> Application:
        output = _output(data_type, sizes)
        return Application(cls(OutputTensor=output, ValueDataType=output.DataType, Value=value))

    def lower(self, p: Program) -> None:
        fill(p, bits(p, self.OutputTensor), bits_of(self.Value, NUMPY_TYPES[self.ValueDataType]))


@dataclass(frozen=True, kw_only=True)
class FillValueSequence(_Fill, value=104, since="2_1"):
    """Fills a tensor with a sequence: element i, in row-major order, is ValueStart + i * ValueDelta.

    Integers wrap, which lets an unsigned sequence decrease. The function takes a negative `value_delta` for that.
    """

    ValueStart: TypedValue = 0
    ValueDelta: TypedValue = 1

    data_types = NUMBERS

    @classmethod
    def describe(
        cls, *, sizes: Sequence[int], data_type: TensorDataType | str, value_start: float = 0, value_delta: float = 1
    ) -> Application:
        output = _output(data_type, sizes)
        dtype = NUMPY_TYPES[output.DataType]
        if dtype.kind == "u" and is_whole_number(value_delta) and -(256**dtype.itemsize) < value_delta < 0:
            value_delta = as_int(value_delta) + 256**dtype.itemsize
        desc = cls(OutputTensor=output, ValueDataType=output.DataType, ValueStart=value_start, ValueDelta=value_delta)
        return Application(desc)

    def lower(self, p: Program) -> None:
        target = p.view(self.OutputTensor)
        is_long = target.count > EXACT_IN_FLOAT32 and not is_integer(target.dtype)
        dtype = FLOAT64 if is_long else compute_type(target.dtype)
        with p.loop(target.sizes) as k:
            start, delta = parameter(self.ValueStart, dtype), parameter(self.ValueDelta, dtype)
            position = cast(k.index(*range(len(target.sizes))), dtype)
            k.store(target, position * delta + start if is_integer(dtype) else multiply_add(position, delta, start))


@dataclass(frozen=True, kw_only=True)
class DiagonalMatrix(Operator, value=93, since="2_0"):
    """Returns matrices of zeros, with Value where column - row is Offset. For integers, Value is truncated."""

    OutputTensor: Output
    Offset: Int = 0
    Value: Annotated[Float32, Element.VALUE] = 1.0

    data_types = MOVABLE
    ranks = range(2, 5)

    @classmethod
    def describe(
        cls, *, sizes: Sequence[int], data_type: TensorDataType | str, offset: int = 0, value: float = 1.0
    ) -> Application:
        output = _output(data_type, sizes)
        if not needs_later_version(cls, output, Value=value):
            return Application(cls(OutputTensor=output, Offset=offset, Value=value))
        begin = to_integer(offset, "Offset", "int32")
        diagonal = {"diagonal_fill_begin": begin, "diagonal_fill_end": min(begin + 1, 2**31 - 1)}
        desc = DiagonalMatrix1.from_arguments(
            output=output, value_data_type=output.DataType, value=cast_exactly(value, output), **diagonal
        )
        return Application(desc)

    def check(self, strict: bool) -> Errors:
        return rules.has_rank_from(self, "OutputTensor", 2)

    def lower(self, p: Program) -> None:
        _fill_diagonals(p, None, self.OutputTensor, self.Value, self.Offset, self.Offset + 1)


@dataclass(frozen=True, kw_only=True)
class DiagonalMatrix1(Operator, value=163, since="5_1"):
    """Returns the input, or zeros, with Value where DiagonalFillBegin <= column - row < DiagonalFillEnd.

    If the end is below the beginning, Value goes everywhere but between them. Without an input, the function needs
    `sizes` and `data_type`.
    """

    InputTensor: OptionalInput = None
    OutputTensor: Output
    ValueDataType: TensorDataType
    Value: TypedValue
    DiagonalFillBegin: Int
    DiagonalFillEnd: Int

    data_types = MOVABLE
    ranks = range(2, 5)

    @classmethod
    def describe(
        cls,
        input: TensorDesc | None = None,
        *,
        value: float,
        diagonal_fill_begin: int,
        diagonal_fill_end: int,
        sizes: Sequence[int] | None = None,
        data_type: TensorDataType | str | None = None,
    ) -> Application:
        if input and sizes is None and data_type is None:
            output = packed_like(input)
        elif input is None and sizes is not None and data_type is not None:
            output = _output(data_type, sizes)
        else:
            expected = "either an input, or else both sizes and data_type"
            raise ValidationError("InputTensor", actual="present" if input else "absent", expected=expected)
        desc = cls(
            InputTensor=input,
            OutputTensor=output,
            ValueDataType=output.DataType,
            Value=value,
            DiagonalFillBegin=diagonal_fill_begin,
            DiagonalFillEnd=diagonal_fill_end,
        )
        return Application(desc)

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        yield from rules.types_scalars(self, "ValueDataType", "OutputTensor")
        yield from rules.has_rank_from(self, "OutputTensor", 2)

    def lower(self, p: Program) -> None:
        ends = self.DiagonalFillBegin, self.DiagonalFillEnd
        _fill_diagonals(p, self.InputTensor, self.OutputTensor, self.Value, *ends)


def _fill_diagonals(
    p: Program, input: TensorDesc | None, output: TensorDesc, value: float, begin: int, end: int
) -> None:
    target, rank = bits(p, output), len(output.Sizes)
    low, high = (smaller(larger(bound, -target.sizes[-2]), target.sizes[-1]) for bound in sorted((begin, end)))
    with p.loop(target.sizes) as k:
        diagonal = k.index(rank - 1) - k.index(rank - 2)
        is_between = (diagonal >= low) & (diagonal < high)
        filled = number(bits_of(value, p.view(output).dtype), target.dtype)
        kept = k.load(bits(p, input)) if input else 0
        k.store(target, where(is_between, filled, kept) if begin <= end else where(is_between, kept, filled))
