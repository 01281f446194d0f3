"""Padding with a constant, or with the input's own elements."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from anydml.core import enums
from anydml.core.enums import PaddingMode, TensorDataType
from anydml.core.layout import Sizes, memory_order
from anydml.core.tensor import TensorDesc, packed_like
from anydml.ir.expr import Expr, maximum, minimum, where
from anydml.ir.loop_builder import index_type
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.movement.base import Move, bits, bits_of, one_for_each_dimension
from anydml.schema import rules
from anydml.schema.arguments import Integers, per_dimension
from anydml.schema.fields import Element, Float32, PerDimension, Scalar, TypedBy
from anydml.schema.operator import Application, Errors
from anydml.schema.wide_attributes import cast_exactly, needs_later_version

LONG_ROW = 16  # elements; the middle of a shorter row gets no loop of its own


class _Padding(Move):
    PaddingMode: enums.PaddingMode
    PaddingValue: float
    StartPadding: Sequence[int]
    EndPadding: Sequence[int]

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        padding_mode: enums.PaddingMode | str = "constant",
        padding_value: float = 0,
    ) -> Application:
        starts = per_dimension(start_padding, len(input.Sizes), "StartPadding")
        ends = per_dimension(end_padding, len(input.Sizes), "EndPadding")
        kind: type[_Padding] = cls
        if cls is Padding and needs_later_version(cls, input, PaddingValue=padding_value):
            kind, padding_value = Padding1, cast_exactly(padding_value, input)
        desc = kind.from_arguments(
            input=input,
            output=packed_like(input, _padded(input.Sizes, starts, ends)),
            padding_mode=padding_mode,
            padding_value=padding_value,
            start_padding=starts,
            end_padding=ends,
            **({"padding_value_data_type": input.DataType} if kind is Padding1 else {}),
        )
        return Application(desc)

    def check_sizes(self) -> Errors:
        def check_output() -> Errors:
            sizes = _padded(self.InputTensor.Sizes, self.StartPadding, self.EndPadding)
            why = "They are the input's, plus StartPadding and EndPadding."
            yield from rules.has_sizes(self, "OutputTensor", sizes, why)

        rank = len(self.InputTensor.Sizes)
        return rules.in_order(one_for_each_dimension(self, ("StartPadding", "EndPadding"), rank), check_output())

    def lower(self, p: Program) -> None:
        source, target = bits(p, self.InputTensor), bits(p, self.OutputTensor)
        if self.PaddingMode == PaddingMode.CONSTANT:
            value = bits_of(self.PaddingValue, p.view(self.OutputTensor).dtype)
            pad_with_constant(p, source, target, self.StartPadding, value)
        else:
            _pad_with_elements(p, source, target, self.StartPadding, self.PaddingMode)


@dataclass(frozen=True, kw_only=True)
class Padding(_Padding, value=64, since="1_0"):
    """Pads the input at both ends of each axis.

    CONSTANT pads with PaddingValue, which is truncated for integers. EDGE repeats the outermost element. REFLECTION and
    SYMMETRIC mirror the input, and only SYMMETRIC repeats its edge. WRAP continues from the other end. The padding may
    be longer than the input.
    """

    PaddingMode: enums.PaddingMode = enums.PaddingMode.CONSTANT
    PaddingValue: Annotated[Float32, Element.VALUE] = 0.0
    StartPadding: PerDimension
    EndPadding: PerDimension

    caveat = "DirectML does not describe WRAP, so it follows ONNX."


@dataclass(frozen=True, kw_only=True)
class Padding1(_Padding, value=155, since="5_0"):
    """Pads as PADDING does, with a PaddingValue of the tensors' own type."""

    PaddingMode: enums.PaddingMode = enums.PaddingMode.CONSTANT
    PaddingValueDataType: TensorDataType
    PaddingValue: Annotated[Scalar, TypedBy("PaddingValueDataType")] = 0
    StartPadding: PerDimension
    EndPadding: PerDimension

    caveat = "DirectML does not describe WRAP, so it follows ONNX."

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from rules.types_scalars(self, "PaddingValueDataType", "OutputTensor")


def _padded(sizes: Sizes, starts: Sequence[int], ends: Sequence[int]) -> Sizes:
    return tuple(map(sum, zip(sizes, starts, ends, strict=True)))


def pad_with_constant(p: Program, source: View, target: View, starts: Sequence[int], value: float) -> None:
    with p.loop(target.sizes) as k:
        k.store(target, k.gather(source, [k.index(axis) - start for axis, start in enumerate(starts)], outside=value))


def _pad_with_elements(p: Program, source: View, target: View, starts: Sequence[int], mode: PaddingMode) -> None:
    """Pads with the input's own elements. The middle of each row gets its own loop, whose loads are contiguous."""
    order = memory_order(target.sizes, target.strides)
    inner = next((axis for axis in reversed(order) if target.sizes[axis] > 1), 0)
    middle = (starts[inner], starts[inner] + source.sizes[inner]) if source.sizes[inner] >= LONG_ROW else ()
    for first, end in itertools.pairwise((0, *middle, target.sizes[inner])):
        if first == end:
            continue
        segment = target.along(inner, slice(first, end))
        with p.loop(segment.sizes) as k:
            source_index = []
            for axis, (size, start) in enumerate(zip(source.sizes, starts, strict=True)):
                low = first - start if axis == inner else -start
                index = k.index(axis, dtype=index_type(2 * target.sizes[axis])) + low
                source_index.append(_source_index(index, size, max(-low, low + segment.sizes[axis] - size), mode))
            k.store(segment, k.gather_clamped(source, source_index))


def _source_index(index: Expr, size: int, overhang: int, mode: PaddingMode) -> Expr:
    """Reflects or wraps an index that is at most `overhang` beyond the ends of its axis.

    For EDGE the index is unchanged, since the gather clamps it.
    """
    if overhang <= 0 or size == 1 or mode == PaddingMode.EDGE:
        return index
    if mode == PaddingMode.WRAP:
        index = index if overhang <= size else index % size
        return where(index < 0, index + size, where(index < size, index, index - size))
    repeats_edge = int(mode == PaddingMode.SYMMETRIC)
    period = 2 * (size - 1 + repeats_edge)
    index = maximum(index, -repeats_edge - index)
    index = index if overhang < size else index % period
    return minimum(index, period - repeats_edge - index)
