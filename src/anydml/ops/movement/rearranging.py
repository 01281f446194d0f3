"""Tiling, moving blocks between depth and space, and reversing sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.enums import DepthSpaceOrder
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, packed_like
from anydml.core.values import to_integer
from anydml.ir.expr import cast, limits, minimum, where
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.movement.base import Move, bits, one_for_each_dimension, resized, same_sizes_except_axis
from anydml.schema import rules
from anydml.schema.arguments import Integers, broadcast_to, per_dimension, to_axis
from anydml.schema.data_types import MOVABLE, NUMBERS, POSITIONS
from anydml.schema.fields import Count, Input, Kind, Output, Takes, UInt
from anydml.schema.operator import Application, Errors, Operator


@dataclass(frozen=True, kw_only=True)
class Tile(Move, value=70, since="1_0"):
    """Repeats the whole input along each axis, as many times as Repeats says."""

    Repeats: Annotated[Sequence[int], Kind.UINT, Count("RepeatsCount")]

    data_types = NUMBERS

    @classmethod
    def describe(cls, input: TensorDesc, *, repeats: Integers) -> Application:
        repeats = per_dimension(repeats, len(input.Sizes), "Repeats", least=1)
        output = packed_like(input, _tiled(input.Sizes, repeats))
        return Application(cls(InputTensor=input, OutputTensor=output, Repeats=repeats))

    def check_sizes(self) -> Errors:
        def check_output() -> Errors:
            sizes = _tiled(self.InputTensor.Sizes, self.Repeats)
            yield from rules.has_sizes(self, "OutputTensor", sizes, "They are the input's, times Repeats.")

        rank = len(self.InputTensor.Sizes)
        return rules.in_order(
            one_for_each_dimension(self, ["Repeats"], rank), rules.within(self, "Repeats", 1), check_output()
        )

    def lower(self, p: Program) -> None:
        source, target = p.view(self.InputTensor), p.view(self.OutputTensor)
        for axis, size in reversed(list(enumerate(source.sizes))):
            source, target = source.split(axis, 1, size), target.split(axis, self.Repeats[axis], size)
        p.copy(source, target)


def _tiled(sizes: Sizes, repeats: Sequence[int]) -> Sizes:
    return tuple(size * times for size, times in zip(sizes, repeats, strict=True))


@dataclass(frozen=True, kw_only=True)
class _DepthSpace(Move):
    BlockSize: UInt

    ranks = range(4, 5)
    rank_agnostic = False

    @classmethod
    def describe(cls, input: TensorDesc, *, block_size: int, **attributes: Any) -> Application:
        block = to_integer(block_size, "BlockSize", "uint32")
        output = input  # a placeholder for invalid arguments, which `check` then refuses
        if len(input.Sizes) == 4 and block and not any(cls._check_input(input.Sizes, block)):
            output = packed_like(input, cls._output_sizes(input.Sizes, block))
        return Application(cls.from_arguments(input=input, output=output, block_size=block, **attributes))

    @staticmethod
    def _check_input(sizes: Sizes, block: int) -> Errors:
        raise NotImplementedError

    @staticmethod
    def _output_sizes(sizes: Sizes, block: int) -> Sizes:
        raise NotImplementedError

    def check_sizes(self) -> Errors:
        sizes, block = self.InputTensor.Sizes, self.BlockSize

        def check_output() -> Errors:
            why = f"Each {block} x {block} pixels of a channel stand for one pixel of {block**2} channels."
            yield from rules.has_sizes(self, "OutputTensor", self._output_sizes(sizes, block), why)

        return rules.in_order(rules.within(self, "BlockSize", 1), self._check_input(sizes, block), check_output())

    def _matching_views(self, deep: View, wide: View) -> tuple[View, View]:
        """Views both as (batch, channel, row of blocks, row in a block, column of blocks, column in a block)."""
        block, channels, (height, width) = self.BlockSize, wide.sizes[1], deep.sizes[2:]
        if getattr(self, "Order", None) == DepthSpaceOrder.COLUMN_ROW_DEPTH:
            deep = deep.split(1, channels, block, block).pick_axes([0, 1, 4, 2, 5, 3])
        else:
            deep = deep.split(1, block, block, channels).pick_axes([0, 3, 4, 1, 5, 2])
        return deep, wide.split(3, width, block).split(2, height, block)


class DepthToSpace(_DepthSpace, value=69, since="1_0"):
    """Spreads the channels of an NCHW tensor over squares of BlockSize pixels, in ONNX's DCR order."""

    @staticmethod
    def _check_input(sizes: Sizes, block: int) -> Errors:
        if sizes[1] % block**2:
            expected = f"a number whose square divides the input's {sizes[1]} channels"
            yield ValidationError("BlockSize", actual=block, expected=expected)

    @staticmethod
    def _output_sizes(sizes: Sizes, block: int) -> Sizes:
        return sizes[0], sizes[1] // block**2, sizes[2] * block, sizes[3] * block

    def lower(self, p: Program) -> None:
        p.copy(*self._matching_views(p.view(self.InputTensor), p.view(self.OutputTensor)))


@dataclass(frozen=True, kw_only=True)
class DepthToSpace1(DepthToSpace, value=113, since="2_1"):
    """Computes DEPTH_TO_SPACE in either Order. COLUMN_ROW_DEPTH is ONNX's CRD, and PyTorch's pixel_shuffle."""

    Order: DepthSpaceOrder


class SpaceToDepth(_DepthSpace, value=68, since="1_0"):
    """Moves squares of BlockSize pixels into the channels of an NCHW tensor. It is the inverse of DEPTH_TO_SPACE."""

    @staticmethod
    def _check_input(sizes: Sizes, block: int) -> Errors:
        if sizes[2] % block or sizes[3] % block:
            expected = f"a divisor of the input's height {sizes[2]} and width {sizes[3]}"
            yield ValidationError("BlockSize", actual=block, expected=expected)

    @staticmethod
    def _output_sizes(sizes: Sizes, block: int) -> Sizes:
        return sizes[0], sizes[1] * block**2, sizes[2] // block, sizes[3] // block

    def lower(self, p: Program) -> None:
        target, source = self._matching_views(p.view(self.OutputTensor), p.view(self.InputTensor))
        p.copy(source, target)


@dataclass(frozen=True, kw_only=True)
class SpaceToDepth1(SpaceToDepth, value=114, since="2_1"):
    """Computes SPACE_TO_DEPTH in either Order. It is the inverse of DEPTH_TO_SPACE1."""

    Order: DepthSpaceOrder


@dataclass(frozen=True, kw_only=True)
class ReverseSubsequences(Operator, value=106, since="2_1"):
    """Reverses the first n elements of each sequence along Axis, where n is its length, and copies the rest.

    A length beyond the axis counts as the whole axis. The function broadcasts the lengths.
    """

    InputTensor: Input
    SequenceLengthsTensor: Annotated[Input, Takes(POSITIONS)]
    OutputTensor: Output
    Axis: UInt

    data_types = MOVABLE

    @classmethod
    def describe(cls, input: TensorDesc, sequence_lengths: TensorDesc, *, axis: int) -> Application:
        axis = to_axis(axis, len(input.Sizes))
        lengths = broadcast_to(sequence_lengths, resized(input.Sizes, axis, 1), "SequenceLengthsTensor")
        desc = cls(InputTensor=input, SequenceLengthsTensor=lengths, OutputTensor=packed_like(input), Axis=axis)
        return Application(desc)

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        yield from rules.in_order(
            rules.names_axes(self, "Axis", len(self.InputTensor.Sizes)),
            same_sizes_except_axis(self, "SequenceLengthsTensor", "InputTensor", self.Axis, 1),
        )

    def lower(self, p: Program) -> None:
        sizes = self.InputTensor.Sizes
        with p.loop(sizes) as k:
            length, source_index = k.load(self.SequenceLengthsTensor), [k.index(axis) for axis in range(len(sizes))]
            length = cast(minimum(length, min(sizes[self.Axis], limits(length.dtype)[1])), k.index_type)
            position = source_index[self.Axis]
            source_index[self.Axis] = where(position < length, length - 1 - position, position)
            k.store(bits(p, self.OutputTensor), k.gather_clamped(bits(p, self.InputTensor), source_index))
