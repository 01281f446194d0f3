"""Slicing, splitting and joining tensors."""

import itertools
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, ceil_div
from anydml.core.tensor import TensorDesc, packed_like
from anydml.core.values import MAX_ARRAY_LENGTH, to_integer, to_unsigned_tuple
from anydml.ir.program import Program
from anydml.ir.view import COUNTER, View
from anydml.ops.movement.base import (
    Move,
    bits,
    fill,
    one_for_each_dimension,
    resized,
    same_sizes_except_axis,
    strided_slice,
)
from anydml.ops.movement.padding import pad_with_constant
from anydml.schema import rules
from anydml.schema.arguments import Integers, per_dimension, to_axis
from anydml.schema.data_types import MOVABLE
from anydml.schema.fields import Count, Input, Kind, Output, PerDimension, UInt
from anydml.schema.operator import Application, Errors, Operator

SignedPerDimension = Annotated[Sequence[int], Kind.INT, Count("DimensionCount")]

COPIES_PER_LOOP = 4  # Each copy takes two of the streams that a hardware prefetcher can follow.


@dataclass(frozen=True, kw_only=True)
class Slice(Move, value=60, since="1_0"):
    """Takes a strided slice: output[i] = input[Offsets + Strides * i].

    The function's `sizes` default to the largest that stay inside the input.
    """

    Offsets: PerDimension
    Sizes: PerDimension
    Strides: PerDimension

    caveat = "A stride of 0 repeats an element."

    @classmethod
    def describe(
        cls, input: TensorDesc, *, offsets: Integers = 0, sizes: Integers | None = None, strides: Integers = 1
    ) -> Application:
        rank = len(input.Sizes)
        offsets, strides = per_dimension(offsets, rank, "Offsets"), per_dimension(strides, rank, "Strides")
        if sizes is None:
            axes = zip(input.Sizes, offsets, strides, strict=True)
            sizes = [max(ceil_div(size - offset, stride or 1), 1) for size, offset, stride in axes]
        sizes = per_dimension(sizes, rank, "Sizes", least=1)
        output = packed_like(input, sizes)
        return Application(cls(InputTensor=input, OutputTensor=output, Offsets=offsets, Sizes=sizes, Strides=strides))

    def check_sizes(self) -> Errors:
        yield from rules.in_order(
            one_for_each_dimension(self, ("Offsets", "Sizes", "Strides"), len(self.InputTensor.Sizes)),
            rules.has_sizes(self, "OutputTensor", self.Sizes, "They must be those in Sizes."),
            self._check_bounds(),
        )

    def _check_bounds(self) -> Errors:
        axes = zip(self.InputTensor.Sizes, self.Offsets, self.Sizes, self.Strides, strict=True)
        for axis, (whole, offset, size, stride) in enumerate(axes):
            if offset + (size - 1) * stride < whole:
                continue
            why = f"The slice must stay inside the input, which has size {whole} there."
            if offset >= whole:
                yield ValidationError(f"Offsets[{axis}]", actual=offset, expected=f"at most {whole - 1}", why=why)
            else:
                most = ceil_div(whole - offset, stride)
                yield ValidationError(f"Sizes[{axis}]", actual=size, expected=f"at most {most}", why=why)

    def lower(self, p: Program) -> None:
        p.copy(strided_slice(p.view(self.InputTensor), self.Offsets, self.Sizes, self.Strides), self.OutputTensor)


@dataclass(frozen=True, kw_only=True)
class Slice1(Move, value=111, since="2_1"):
    """Takes a strided slice of a window of the input: from its start, or from its end where the stride is negative.

    The output may be smaller than the window allows. By default, the function's window runs to the input's end, and its
    `sizes` cover the whole window.
    """

    InputWindowOffsets: PerDimension
    InputWindowSizes: PerDimension
    InputWindowStrides: SignedPerDimension

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        input_window_offsets: Integers = 0,
        input_window_sizes: Integers | None = None,
        input_window_strides: Integers = 1,
        sizes: Sequence[int] | None = None,
    ) -> Application:
        window = _SliceWindow.within(input.Sizes, input_window_offsets, input_window_sizes, input_window_strides)
        output = packed_like(input, window.max_sizes if sizes is None else to_unsigned_tuple(sizes, "sizes"))
        return Application(cls.from_arguments(input=input, output=output, **window.arguments))

    def check_sizes(self) -> Errors:
        return _check_window(self, "InputTensor", "OutputTensor")

    def lower(self, p: Program) -> None:
        p.copy(_SliceWindow.of(self).view(p.view(self.InputTensor), self.OutputTensor.Sizes), self.OutputTensor)


@dataclass(frozen=True, kw_only=True)
class SliceGrad(Operator, value=135, since="3_0"):
    """Computes the gradient of SLICE1: each value goes back to where it was read, and all other elements are 0.

    The function's `sizes` are those of the input of SLICE1.
    """

    InputGradientTensor: Input
    OutputGradientTensor: Output
    InputWindowOffsets: PerDimension
    InputWindowSizes: PerDimension
    InputWindowStrides: SignedPerDimension

    data_types = MOVABLE

    @classmethod
    def describe(
        cls,
        input_gradient: TensorDesc,
        *,
        sizes: Sequence[int],
        input_window_offsets: Integers = 0,
        input_window_sizes: Integers | None = None,
        input_window_strides: Integers = 1,
    ) -> Application:
        output = packed_like(input_gradient, to_unsigned_tuple(sizes, "sizes"))
        window = _SliceWindow.within(output.Sizes, input_window_offsets, input_window_sizes, input_window_strides)
        return Application(
            cls.from_arguments(input_gradient=input_gradient, output_gradient=output, **window.arguments)
        )

    def check(self, strict: bool) -> Errors:
        names = "InputGradientTensor", "OutputGradientTensor"
        yield from rules.same_type(self, *names)
        yield from rules.in_order(rules.same_rank(self, *names), _check_window(self, *reversed(names)))

    def lower(self, p: Program) -> None:
        source, target = bits(p, self.InputGradientTensor), bits(p, self.OutputGradientTensor)
        if all(stride == 1 for stride in self.InputWindowStrides):
            pad_with_constant(p, source, target, self.InputWindowOffsets, 0)
        else:
            fill(p, target, 0)
            p.copy(source, _SliceWindow.of(self).view(target, source.sizes))


class _SliceWindow:
    """The window of SLICE1 and of its gradient: an offset, a size and a signed stride for each axis."""

    def __init__(self, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]) -> None:
        self.arguments = {"input_window_offsets": offsets, "input_window_sizes": sizes, "input_window_strides": strides}
        self.axes = list(zip(offsets, sizes, strides, strict=True))
        self.max_sizes = tuple(ceil_div(size, abs(stride) or 1) for _, size, stride in self.axes)

    @classmethod
    def of(cls, desc: Slice1 | SliceGrad) -> "_SliceWindow":
        return cls(desc.InputWindowOffsets, desc.InputWindowSizes, desc.InputWindowStrides)

    @classmethod
    def within(cls, whole: Sizes, offsets: Integers, sizes: Integers | None, strides: Integers) -> "_SliceWindow":
        offsets = per_dimension(offsets, len(whole), "InputWindowOffsets")
        if sizes is None:
            sizes = [max(size - offset, 1) for size, offset in zip(whole, offsets, strict=True)]
        sizes = per_dimension(sizes, len(whole), "InputWindowSizes", least=1)
        return cls(offsets, sizes, per_dimension(strides, len(whole), "InputWindowStrides", least=-(2**31)))

    def view(self, whole: View, sizes: Sizes) -> View:
        starts = [offset + size - 1 if stride < 0 else offset for offset, size, stride in self.axes]
        return strided_slice(whole, starts, sizes, [stride for _, _, stride in self.axes])


def _check_window(desc: Slice1 | SliceGrad, whole_name: str, part_name: str) -> Errors:
    whole, part = getattr(desc, whole_name).Sizes, getattr(desc, part_name).Sizes

    def outside(axis: int, offset: int, size: int) -> ValidationError:
        why = f"The window must lie inside {whole_name}, which has size {whole[axis]} there."
        if offset >= whole[axis]:
            expected = f"below {whole[axis]}"
            return ValidationError(f"InputWindowOffsets[{axis}]", actual=offset, expected=expected, why=why)
        expected = f"1 to {whole[axis] - offset}"
        return ValidationError(f"InputWindowSizes[{axis}]", actual=size, expected=expected, why=why)

    def check_axes() -> Errors:
        for axis, (offset, size, stride) in enumerate(_SliceWindow.of(desc).axes):
            if not 1 <= size <= whole[axis] - offset:
                yield outside(axis, offset, size)
            if not stride:
                yield ValidationError(f"InputWindowStrides[{axis}]", actual=stride, expected="any other number")

    def check_output() -> Errors:
        max_sizes = _SliceWindow.of(desc).max_sizes
        if any(size > most for size, most in zip(part, max_sizes, strict=True)):
            why = "These are as many elements as the strides reach in the window."
            yield ValidationError(part_name, verb="has sizes", actual=part, expected=f"at most {max_sizes}", why=why)

    names = "InputWindowOffsets", "InputWindowSizes", "InputWindowStrides"
    return rules.in_order(one_for_each_dimension(desc, names, len(whole)), check_axes(), check_output())


@dataclass(frozen=True, kw_only=True)
class Join(Operator, value=63, since="1_0"):
    """Concatenates the inputs along Axis."""

    InputTensors: Annotated[Sequence[TensorDesc], Kind.INPUT, Count("InputCount")]
    OutputTensor: Output
    Axis: UInt

    data_types = MOVABLE

    @classmethod
    def describe(cls, inputs: Sequence[TensorDesc], *, axis: int) -> Application:
        if not inputs:
            raise ValidationError("InputTensors", verb="has length", actual=0, expected="at least 1")
        axis = to_axis(axis, len(inputs[0].Sizes))
        total = sum(sum(input.Sizes[axis : axis + 1]) for input in inputs)
        output = packed_like(inputs[0], resized(inputs[0].Sizes, axis, total))
        return Application(cls(InputTensors=inputs, OutputTensor=output, Axis=axis))

    def check(self, strict: bool) -> Errors:
        return _check_parts(self, "InputTensors", "OutputTensor")

    def lower(self, p: Program) -> None:
        parts = [bits(p, tensor) for tensor in self.InputTensors]
        _copy_all(p, parts, _sections(bits(p, self.OutputTensor), parts, self.Axis))


@dataclass(frozen=True, kw_only=True)
class Split(Operator, value=62, since="1_0"):
    """Splits the input along Axis. The function's `sections` is a number of equal parts, or the size of each part."""

    InputTensor: Input
    OutputTensors: Annotated[Sequence[TensorDesc], Kind.OUTPUT, Count("OutputCount")]
    Axis: UInt

    data_types = MOVABLE

    @classmethod
    def describe(cls, input: TensorDesc, *, sections: Integers, axis: int) -> Application:
        axis = to_axis(axis, len(input.Sizes))
        if isinstance(sections, numbers.Number):
            whole, count = input.Sizes[axis], to_integer(sections, "sections", "int64")
            if not 0 < count <= MAX_ARRAY_LENGTH or whole % count:
                expected = f"a divisor of {whole}, up to {MAX_ARRAY_LENGTH}"
                raise ValidationError("sections", actual=count, expected=expected, why="Or give the size of each part.")
            sections = [whole // count] * count
        outputs = [packed_like(input, resized(input.Sizes, axis, n)) for n in to_unsigned_tuple(sections, "sections")]
        return Application(cls(InputTensor=input, OutputTensors=outputs, Axis=axis))

    def check(self, strict: bool) -> Errors:
        return _check_parts(self, "OutputTensors", "InputTensor")

    def lower(self, p: Program) -> None:
        parts = [bits(p, tensor) for tensor in self.OutputTensors]
        _copy_all(p, _sections(bits(p, self.InputTensor), parts, self.Axis), parts)


def _check_parts(desc: Join | Split, field: str, whole_name: str) -> Errors:
    parts, whole = getattr(desc, field), getattr(desc, whole_name)
    names = [f"{field}[{number}]" for number in range(len(parts))]
    if not parts:
        yield ValidationError(field, verb="has length", actual=0, expected="at least 1")
        return

    def check_total() -> Errors:
        total = resized(whole.Sizes, desc.Axis, sum(part.Sizes[desc.Axis] for part in parts))
        yield from rules.has_sizes(desc, whole_name, total, f"On Axis it must be as long as all {field} together.")

    yield from rules.same_type(desc, whole_name, *names)
    yield from rules.in_order(
        rules.same_rank(desc, whole_name, *names),
        rules.names_axes(desc, "Axis", len(whole.Sizes)),
        (error for name in names for error in same_sizes_except_axis(desc, name, whole_name, desc.Axis)),
        check_total(),
    )


def _sections(whole: View, parts: Sequence[View], axis: int) -> list[View]:
    """The slices of `whole` that correspond to the parts, which follow each other along the axis."""
    ends = itertools.accumulate((part.sizes[axis] for part in parts), initial=0)
    return [whole.along(axis, slice(start, end)) for start, end in itertools.pairwise(ends)]


def _copy_all(p: Program, sources: Sequence[View], targets: Sequence[View]) -> None:
    """Copies each source to its target.

    Copies with the same sizes and strides share a loop, which saves launches and visits interleaved parts together.
    """
    by_layout: dict[tuple[View, View], list[tuple[View, View]]] = {}
    for source, target in zip(sources, targets, strict=True):
        by_layout.setdefault((_layout_of(source), _layout_of(target)), []).append((source, target))
    for (layout, _), copies in by_layout.items():
        for first in range(0, len(copies), COPIES_PER_LOOP):
            with p.loop(layout.sizes) as k:
                for source, target in copies[first : first + COPIES_PER_LOOP]:
                    k.store(target, k.load(source))


def _layout_of(view: View) -> View:
    """The view without its memory, as a key. Unlike a tuple of sizes, a view is hashed without pinning them."""
    return View(COUNTER, view.dtype, view.sizes, view.strides)
