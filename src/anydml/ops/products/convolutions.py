"""CONVOLUTION, and the base class that the integer convolutions share with it.

The batch and the channel come before the spatial axes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anydml.core.enums import ConvolutionDirection, ConvolutionMode, to_member
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, expand_rank, packed_like
from anydml.core.values import to_integer
from anydml.ir import convolution as primitive
from anydml.ir.expr import INT32, Expr, compute_type, constant, is_integer
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.pooling.window import (
    MAX_PADDED_SIZE,
    Window,
    check_arrays,
    check_window,
    positions,
    window_arguments,
    window_of,
)
from anydml.ops.products.epilogues import FusedIntoProduct, activated, check_fused, epilogue
from anydml.ops.products.scales import check_parameters
from anydml.schema import rules
from anydml.schema.arguments import Integers, per_dimension
from anydml.schema.fields import Input, OptionalInput, Output, PerDimension, UInt
from anydml.schema.operator import Application, Errors, Operator

Formula = Callable[[LoopBuilder, Expr], Expr]


def arguments_of(input: TensorDesc, filter: TensorDesc, *arrays: Integers) -> tuple[Window, dict[str, Any]]:
    """Converts a function's arguments to its window, and to the fields for the two tensors and the four arrays."""
    if len(input.Sizes) < 3:
        raise ValidationError("InputTensor", verb="has dimension count", actual=len(input.Sizes), expected="at least 3")
    if len(filter.Sizes) != len(input.Sizes):
        why = "It must have as many dimensions as InputTensor."
        raise ValidationError(
            "FilterTensor", verb="has dimension count", actual=len(filter.Sizes), expected=len(input.Sizes), why=why
        )
    window, arguments = window_arguments(filter.Sizes[2:], *arrays)
    return window, {"input": input, "filter": filter, **arguments}


def output_of(input: TensorDesc, data_type: Any, channels: int, lengths: Sizes) -> TensorDesc:
    """Describes the output in the input's memory order. Lengths out of range are clamped, and `check` reports them."""
    packed = packed_like(
        input, (input.Sizes[0], channels, *(min(max(length, 1), MAX_PADDED_SIZE) for length in lengths))
    )
    return TensorDesc(data_type, packed.Sizes, packed.Strides)


def on_channels(bias: TensorDesc | None, input: TensorDesc) -> TensorDesc | None:
    """Puts a one-dimensional bias on the channel axis."""
    return expand_rank(bias, len(input.Sizes), [1]) if bias and len(bias.Sizes) == 1 else bias


class ConvolutionBase(Operator):
    InputTensor: TensorDesc
    FilterTensor: TensorDesc
    OutputTensor: TensorDesc
    GroupCount: int

    @property
    def _window(self) -> Window:
        return window_of(self, self.FilterTensor.Sizes[2:])

    def _check_structure(self, *other_arrays: str) -> Errors:
        """Checks the ranks and the window's arrays. `_window` can be built only if this finds no error."""
        yield from rules.has_rank_from(self, "InputTensor", 3)
        yield from rules.same_rank(self, "InputTensor", "FilterTensor", "OutputTensor")
        yield from rules.within(self, "GroupCount", 1)
        if (rank := len(self.InputTensor.Sizes)) >= 3:
            yield from check_arrays(self, rank - 2, *other_arrays)

    def _check_forward(self, extra: Sizes) -> Errors:
        (batch, channels, *lengths), (filters, _, *taps) = self.InputTensor.Sizes, self.FilterTensor.Sizes
        if channels % self.GroupCount or filters % self.GroupCount:
            expected = f"a divisor of the input's {channels} channels and the output's {filters}"
            yield ValidationError("GroupCount", actual=self.GroupCount, expected=expected)
            return
        why = "These are the output's channels, the input's channels in one group, and the window."
        yield from rules.has_sizes(self, "FilterTensor", (filters, channels // self.GroupCount, *taps), why)
        yield from (found := list(check_window(self._window, lengths, "FilterTensor", "InputTensor")))
        if not found:
            lengths = [count + more for count, more in zip(positions(self._window, lengths), extra, strict=True)]
            why = "These are the batch, the filters, and how often the window fits on each padded axis."
            yield from rules.has_sizes(self, "OutputTensor", (batch, filters, *lengths), why)

    def _check_bias(self, strict: bool) -> Errors:
        if "BiasTensor" not in self.tensors():
            return
        yield from (found := list(rules.broadcasts_to(self, "OutputTensor", "BiasTensor")))
        if strict and not found:
            yield from check_parameters(self, ["BiasTensor"], 1, self.OutputTensor.Sizes[1], "output channel")

    def _grouped(self, view: View, axis: int = 1) -> View:
        """Splits the channel axis into groups and channels within a group. A size of 1 broadcasts on both."""
        groups = self.GroupCount if view.sizes[axis] > 1 else 1
        return view.split(axis, groups, view.sizes[axis] // groups)

    def _add(
        self,
        p: Program,
        source: View,
        weights: View,
        target: View,
        window_axes: list[primitive.WindowAxis],
        formula: Formula,
        zero_points: tuple[View | None, View | None] = (None, None),
    ) -> None:
        is_integral = is_integer(source.dtype)
        fused = epilogue(p, target, INT32 if is_integral else compute_type(source.dtype), formula)
        convolution = primitive.Convolution(
            source=source,
            weights=weights,
            target=self._grouped(target),
            window_axes=tuple(window_axes),
            epilogue=fused.with_axes(self._grouped),
            is_integral=is_integral,
            zero_points=zero_points,
        )
        p.add(convolution)


@dataclass(frozen=True, kw_only=True)
class Convolution(ConvolutionBase, value=53, since="1_0"):
    """Slides each filter over the input, adds the Bias, and applies the FusedActivation, which may also be a clip.

    The usual Mode is CROSS_CORRELATION, and CONVOLUTION flips the window. FORWARD takes a filter of sizes (output
    channels, input channels in a group, *window). BACKWARD is the transposed convolution, and takes (input channels,
    output channels in a group, *window).
    """

    InputTensor: Input
    FilterTensor: Input
    BiasTensor: OptionalInput = None
    OutputTensor: Output
    Mode: ConvolutionMode = ConvolutionMode.CROSS_CORRELATION
    Direction: ConvolutionDirection = ConvolutionDirection.FORWARD
    Strides: PerDimension
    Dilations: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension
    OutputPadding: PerDimension
    GroupCount: UInt = 1
    FusedActivation: FusedIntoProduct = None

    ranks = range(3, 6)
    caveat = (
        "Backward, OutputPadding lengthens the output as in ONNX, and the output may be up to stride - 1 longer still. "
        "Forward, it appends sums of zero, which get the bias and the activation."
    )

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        filter: TensorDesc,
        bias: TensorDesc | None = None,
        *,
        direction: ConvolutionDirection | str = "forward",
        strides: Integers = 1,
        dilations: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        output_padding: Integers = 0,
        group_count: int = 1,
        **attributes: Any,
    ) -> Application:
        window, arguments = arguments_of(input, filter, strides, dilations, start_padding, end_padding)
        extra = per_dimension(output_padding, len(window), "OutputPadding")
        groups = to_integer(group_count, "GroupCount", "uint32")
        if to_member(ConvolutionDirection, direction, "Direction") == ConvolutionDirection.FORWARD:
            channels, lengths = filter.Sizes[0], positions(window, input.Sizes[2:])
        else:
            channels = filter.Sizes[1] * min(max(groups, 1), filter.Sizes[0])
            lengths = tuple(window1d.least_length(size) for window1d, size in zip(window, input.Sizes[2:], strict=True))
        output = output_of(input, input.DataType, channels, tuple(map(sum, zip(lengths, extra, strict=True))))
        attributes |= {"direction": direction, "output_padding": extra, "group_count": groups}
        return Application(cls.from_arguments(**arguments, bias=on_channels(bias, input), output=output, **attributes))

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "FilterTensor", "BiasTensor", "OutputTensor")
        yield from check_fused(self.FusedActivation)
        found = [*self._check_structure("OutputPadding"), *rules.within(self, "OutputPadding", 0, MAX_PADDED_SIZE)]
        yield from found
        if not found:
            is_forward = self.Direction == ConvolutionDirection.FORWARD
            yield from self._check_forward(tuple(self.OutputPadding)) if is_forward else self._check_backward()
            yield from self._check_bias(strict)

    def _check_backward(self) -> Errors:
        (batch, channels, *lengths), (_, filters, *taps) = self.InputTensor.Sizes, self.FilterTensor.Sizes
        if channels % self.GroupCount:
            yield ValidationError(
                "GroupCount", actual=self.GroupCount, expected=f"a divisor of the input's {channels} channels"
            )
            return
        why = "Backward, these are the input's channels, the output's channels in one group, and the window."
        yield from rules.has_sizes(self, "FilterTensor", (channels, filters, *taps), why)
        sizes = [batch, filters * self.GroupCount]
        for window1d, length, extra, size in zip(
            self._window, lengths, self.OutputPadding, self.OutputTensor.Sizes[2:], strict=True
        ):
            least = window1d.least_length(length) + extra
            if (padded := window1d.padded(max(least, size))) > MAX_PADDED_SIZE:
                why = "That is the size that the Strides and Dilations give it, before its padding is cut off."
                yield ValidationError(
                    "OutputTensor",
                    verb="has a padded size of",
                    actual=padded,
                    expected=f"at most {MAX_PADDED_SIZE}",
                    why=why,
                )
                return
            if least + window1d.stride <= 1:
                why = f"Backward, StartPadding and EndPadding are cut off its length of {window1d.padded(least)}."
                yield ValidationError(
                    "OutputTensor", verb="is left with a length of", actual=least, expected="at least 1", why=why
                )
                return
            sizes.append(size if least <= size < least + window1d.stride else max(least, 1))
        why = "Backward, a length is (input - 1) * stride + dilated window - StartPadding - EndPadding + OutputPadding."
        yield from rules.has_sizes(self, "OutputTensor", sizes, why)

    def lower(self, p: Program) -> None:
        weights, target = self._grouped(p.view(self.FilterTensor), 0), p.view(self.OutputTensor)
        accumulator_type = compute_type(target.dtype)
        bias = p.optional_view(self.BiasTensor)
        bias = bias and bias.broadcast(target.sizes)

        def formula(k: LoopBuilder, x: Expr) -> Expr:
            return activated(self.FusedActivation, x + k.load(bias) if bias else x)

        # Where the window is flipped, its first tap reads what the last would have.
        is_flipped = self.Mode == ConvolutionMode.CONVOLUTION
        taps = [((s.extent - 1, -s.dilation) if is_flipped else (0, s.dilation)) for s in self._window]
        origins = [
            (window1d, first - window1d.start_padding, step)
            for window1d, (first, step) in zip(self._window, taps, strict=True)
        ]
        if self.Direction == ConvolutionDirection.BACKWARD:
            weights = weights.pick_axes([0, 2, 1, *range(3, len(weights.sizes))])
            window_axes = [primitive.WindowAxis(-start, 1, -step, window1d.stride) for window1d, start, step in origins]
        else:
            window_axes = [primitive.WindowAxis(start, window1d.stride, step) for window1d, start, step in origins]
            if any(self.OutputPadding):
                with p.loop(target.sizes) as k:
                    k.store(target, formula(k, constant(0, accumulator_type)))
                reached = (slice(None), slice(None), *map(slice, positions(self._window, self.InputTensor.Sizes[2:])))
                target, bias = target[reached], bias and bias[reached]
        self._add(p, self._grouped(p.view(self.InputTensor)), weights, target, window_axes, formula)
