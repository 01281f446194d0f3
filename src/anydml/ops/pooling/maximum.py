"""Max pooling, its gradient, and unpooling. Indices count through the whole tensor, batch and channel included."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, bit_width, packed_like
from anydml.core.values import to_bool, to_unsigned_tuple
from anydml.ir.expr import (
    UINT64,
    Expr,
    Op,
    cast,
    compute_type,
    constant,
    is_integer,
    is_nan,
    limits,
    maximum,
    parameter,
    where,
)
from anydml.ir.loop_builder import LoopBuilder, index_type
from anydml.ir.program import Program
from anydml.ir.taps import Taps
from anydml.ir.view import View, temporary_like
from anydml.ops.pooling.average_and_lp import PlainPooling, Pooling
from anydml.ops.pooling.window import Window
from anydml.ops.pooling.window_access import TapAccess, over_taps, plane_indices, pool, sum_over_windows
from anydml.schema import rules
from anydml.schema.arguments import Integers
from anydml.schema.data_types import NUMBERS, POSITIONS
from anydml.schema.fields import Input, OptionalOutput, Output, PerDimension, Takes
from anydml.schema.operator import Application, Errors, Operator

EMPTY_WINDOWS = "NaN wins. A window that holds nothing but padding gives minus infinity, or the least integer"


def _as_parameters(lengths: Sizes) -> list[Expr]:
    """The taps share these, so that a compiler can merge their equal products."""
    return [parameter(length, index_type(math.prod(lengths))) for length in lengths]


def _plane_offset(elements: Sequence[Expr], lengths: Sequence[Expr]) -> Expr:
    """The row-major offset of an element within its plane."""
    offset, *others = (cast(element, lengths[0].dtype) for element in elements)
    for element, length in zip(others, lengths[1:], strict=True):
        offset = offset * length + element
    return offset


def _argmax(k: LoopBuilder, source: View, window: Window) -> Sequence[Expr]:
    """A window's maximum, and the offset of its first occurrence in the plane, or -1 for a window of only padding."""
    lengths, dtype = source.sizes[2:], compute_type(source.dtype)
    plane = _as_parameters(lengths)

    def compare(access: TapAccess, best: Expr, offset: Expr) -> list[Expr]:
        value = k.gather(source, (*plane_indices(k), *access.elements), when=access.when)
        wins = access.when & (value >= best if is_integer(dtype) else (value >= best) | is_nan(value))
        return [where(wins, value, best), where(wins, _plane_offset(access.elements, plane), offset)]

    initial = constant(limits(dtype)[0], dtype), constant(-1, index_type(math.prod(lengths)))
    return over_taps(k, window, lengths, compare, *initial)


def _maximum(k: LoopBuilder, source: View, window: Window) -> Expr:
    least = limits(source.dtype)[0]

    def compare(access: TapAccess, best: Expr) -> list[Expr]:
        return [maximum(best, k.gather(source, (*plane_indices(k), *access.elements), least, access.when))]

    return over_taps(k, window, source.sizes[2:], compare, constant(least, source.dtype))[0]


def _lower_max_pooling(p: Program, source: View, target: View, indices: View | None, window: Window) -> None:
    # The taps primitive works on floats. With channels last, a loop fits more narrow integers into each vector.
    suits_taps = Taps.takes(source.dtype) and not (is_integer(source.dtype) and source.strides[1] == 1)
    if indices is None and (suits_taps or math.prod(target.sizes[2:]) == 1):
        pool(p, source, target, window, Op.MAXIMUM_OF)
        return
    with p.loop(target.sizes) as k:
        if indices:
            best, offset = _argmax(k, source, window)
            plane = cast(k.index(0, 1), indices.dtype) * math.prod(source.sizes[2:])
            k.store(target, best)
            k.store(indices, where(offset < 0, limits(indices.dtype)[1], plane + cast(offset, indices.dtype)))
        else:
            k.store(target, _maximum(k, source, window))


class MaxPooling(PlainPooling, value=58, since="1_0"):
    """Computes the maximum of each window. The padding is skipped."""

    data_types = NUMBERS
    caveat = f"{EMPTY_WINDOWS}."

    def lower(self, p: Program) -> None:
        _lower_max_pooling(p, p.view(self.InputTensor), p.view(self.OutputTensor), None, self.window)


@dataclass(frozen=True, kw_only=True)
class MaxPooling1(Pooling, value=91, since="2_0"):
    """Computes MAX_POOLING, and the index of each maximum in the flattened input. Of equal values, the first wins."""

    data_types = NUMBERS
    caveat = f"{EMPTY_WINDOWS}, and the greatest index that the type holds."

    InputTensor: Input
    OutputTensor: Output
    OutputIndicesTensor: Annotated[OptionalOutput, Takes(POSITIONS)] = None
    Strides: PerDimension
    WindowSize: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        window_size: Integers,
        strides: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        with_indices: bool = False,
    ) -> Application:
        return cls.of(input, window_size, strides, 1, start_padding, end_padding)._applied(with_indices)

    def _applied(self, with_indices: bool) -> Application:
        data_type = "uint32" if math.prod(self.InputTensor.Sizes) < 2**32 else "uint64"
        indices = TensorDesc(data_type, self.OutputTensor.Sizes, self.OutputTensor.Strides)
        return Application(
            replace(self, OutputIndicesTensor=indices) if to_bool(with_indices, "with_indices") else self
        )

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from rules.same_sizes(self, "OutputTensor", "OutputIndicesTensor")
        indices, count = self.OutputIndicesTensor, math.prod(self.InputTensor.Sizes)
        if indices and bit_width(indices.DataType) == 32 and count >= 2**32:
            why = f"InputTensor has {count} elements."
            yield ValidationError(
                "OutputIndicesTensor", verb="has type", actual=indices.DataType.name, expected="UINT64", why=why
            )

    def lower(self, p: Program) -> None:
        indices = p.optional_view(self.OutputIndicesTensor)
        _lower_max_pooling(p, p.view(self.InputTensor), p.view(self.OutputTensor), indices, self.window)


@dataclass(frozen=True, kw_only=True)
class MaxPooling2(MaxPooling1, value=110, since="2_1"):
    """Computes MAX_POOLING1 with a dilated window."""

    Dilations: PerDimension

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        *,
        window_size: Integers,
        strides: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        dilations: Integers = 1,
        with_indices: bool = False,
    ) -> Application:
        return cls.of(input, window_size, strides, dilations, start_padding, end_padding)._applied(with_indices)


@dataclass(frozen=True, kw_only=True)
class MaxPoolingGrad(Pooling, value=131, since="3_0"):
    """Computes the gradient of MAX_POOLING2: each window's gradient is added to its first maximum."""

    pooled = "InputGradientTensor"
    caveat = "The first NaN in a window counts as its maximum."

    InputTensor: Input
    InputGradientTensor: Input
    OutputGradientTensor: Output
    Strides: PerDimension
    WindowSize: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension
    Dilations: PerDimension

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        input_gradient: TensorDesc,
        *,
        window_size: Integers,
        strides: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        dilations: Integers = 1,
    ) -> Application:
        _, window = cls.geometry(input.Sizes, window_size, strides, dilations, start_padding, end_padding)
        return Application(
            cls.from_arguments(input=input, input_gradient=input_gradient, output_gradient=packed_like(input), **window)
        )

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from rules.same_type(self, "InputTensor", "OutputGradientTensor")
        yield from rules.same_sizes(self, "InputTensor", "OutputGradientTensor")

    def lower(self, p: Program) -> None:
        """Each element sums the gradients of the windows whose maximum it is, so it has one writer and no atomics."""
        source, gradient, target = map(p.view, self.tensors().values())
        lengths = source.sizes[2:]
        winners = temporary_like("winners", gradient, index_type(math.prod(lengths)))
        with p.loop(winners.sizes) as k:
            k.store(winners, _argmax(k, source, self.window)[1])

        plane = _as_parameters(lengths)

        def routed_gradient(k: LoopBuilder, access: TapAccess) -> Expr:
            pooled_index = (*plane_indices(k), *access.positions)
            won = k.gather(winners, pooled_index, when=access.when).equals(_plane_offset(access.elements, plane))
            return where(won, k.gather(gradient, pooled_index, when=access.when), 0)

        sum_over_windows(p, target, self.window, routed_gradient)


@dataclass(frozen=True, kw_only=True)
class MaxUnpooling(Operator, value=92, since="2_0"):
    """Puts each value at its index in the flattened output, and zeros everywhere else."""

    data_types = NUMBERS
    ranks = range(4, 5)
    caveat = "An index past the end is dropped. Of different values with one index, any may win."

    InputTensor: Input
    IndicesTensor: Annotated[Input, Takes(POSITIONS)]
    OutputTensor: Output

    @classmethod
    def describe(cls, input: TensorDesc, indices: TensorDesc, *, sizes: Sequence[int]) -> Application:
        output = packed_like(input, to_unsigned_tuple(sizes, "sizes"))
        return Application(cls(InputTensor=input, IndicesTensor=indices, OutputTensor=output))

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.same_rank(self, "InputTensor", "OutputTensor")
        yield from rules.same_sizes(self, "InputTensor", "IndicesTensor")

    def lower(self, p: Program) -> None:
        source, target = p.view(self.InputTensor).as_bits(), p.view(self.OutputTensor).as_bits()
        with p.loop(target.sizes) as k:
            k.store(target, 0)
        for axis in reversed(range(len(target.sizes) - 1)):
            target = target.merge(axis) if target.can_merge(axis) else target
        with p.loop(source.sizes) as k:
            inner: list[Expr] = []
            rest = k.load(self.IndicesTensor)
            rest = rest if target.count < 2**32 else cast(rest, UINT64)
            for size in reversed(target.sizes[1:]):
                rest, inner = rest / size, [rest % size, *inner]
            k.scatter(target, [rest, *inner], k.load(source))
