"""The convolutions of quantised values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.enums import TensorDataType
from anydml.core.tensor import DType, TensorDesc
from anydml.ir import convolution as primitive
from anydml.ir.expr import FLOAT64, Expr, cast, clamp
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.matmul import ZeroPoints
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.pooling.window import positions
from anydml.ops.products.convolutions import ConvolutionBase, Formula, arguments_of, on_channels, output_of
from anydml.ops.products.scales import Scale, Sums, ZeroPoint, check_parameters, parameter, real_type, requantizer
from anydml.ops.products.wide_accumulation import INT32_MAX, as_float64, largest_sum
from anydml.schema import rules
from anydml.schema.arguments import Integers
from anydml.schema.data_types import QUANTIZED
from anydml.schema.fields import Input, Kind, Output, PerDimension, Takes, UInt
from anydml.schema.operator import Application, Basis, Errors


class _IntegerConvolution(ConvolutionBase):
    InputZeroPointTensor: TensorDesc | None
    FilterZeroPointTensor: TensorDesc | None

    data_types = QUANTIZED
    ranks = range(3, 5)

    def check(self, strict: bool) -> Errors:
        for name in self.tensors():
            if name.endswith("ZeroPointTensor"):
                yield from rules.same_type(self, name.replace("ZeroPoint", ""), name)
        per_tensor = [f"{tensor}{part}Tensor" for tensor in ("Input", "Output") for part in ("Scale", "ZeroPoint")]
        yield from check_parameters(self, per_tensor, 0, 1)
        per_channel = ["FilterScaleTensor", "FilterZeroPointTensor"]
        yield from check_parameters(self, per_channel, 1, self.FilterTensor.Sizes[0], "output channel")
        yield from (found := list(self._check_structure()))
        if not found:
            yield from self._check_forward((0,) * len(self._window))
            yield from self._check_bias(strict)

    def _parameter(self, p: Program, tensor: TensorDesc, axis: int = 1) -> View:
        return parameter(p, tensor, len(self.OutputTensor.Sizes), axis)

    def _operands(self, p: Program) -> tuple[tuple[View, View], ZeroPoints]:
        input_zero, filter_zero = self.InputZeroPointTensor, self.FilterZeroPointTensor
        zero_points = (
            self._grouped(self._parameter(p, input_zero)) if input_zero else None,
            self._grouped(self._parameter(p, filter_zero, 0), 0) if filter_zero else None,
        )
        return (self._grouped(p.view(self.InputTensor)), self._grouped(p.view(self.FilterTensor), 0)), zero_points

    def _convolve(self, p: Program, operands: Sequence[View], zero_points: ZeroPoints, formula: Formula) -> None:
        window_axes = [
            primitive.WindowAxis(-window1d.start_padding, window1d.stride, window1d.dilation)
            for window1d in self._window
        ]
        source, weights = operands
        self._add(p, source, weights, p.view(self.OutputTensor), window_axes, formula, zero_points)


@dataclass(frozen=True, kw_only=True)
class ConvolutionInteger(_IntegerConvolution, value=119, since="2_1"):
    """Computes the cross-correlation of Input - InputZeroPoint with Filter - FilterZeroPoint, in int32.

    The padding counts as the zero point. The filter may have a zero point for each output channel.
    """

    InputTensor: Input
    InputZeroPointTensor: ZeroPoint = None
    FilterTensor: Input
    FilterZeroPointTensor: ZeroPoint = None
    OutputTensor: Sums
    Strides: PerDimension
    Dilations: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension
    GroupCount: UInt = 1

    caveat = "Sums are exact, and wrap in 32 bits."

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        input_zero_point: TensorDesc | None,
        filter: TensorDesc,
        filter_zero_point: TensorDesc | None = None,
        *,
        strides: Integers = 1,
        dilations: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        **attributes: Any,
    ) -> Application:
        window, arguments = arguments_of(input, filter, strides, dilations, start_padding, end_padding)
        output = output_of(input, "int32", filter.Sizes[0], positions(window, input.Sizes[2:]))
        arguments |= {"input_zero_point": input_zero_point, "filter_zero_point": filter_zero_point}
        return Application(cls.from_arguments(**arguments, output=output, **attributes))

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        if strict:
            yield from rules.same_rank(self, "InputZeroPointTensor", "FilterZeroPointTensor")

    def lower(self, p: Program) -> None:
        self._convolve(p, *self._operands(p), lambda k, sums: sums)


@dataclass(frozen=True, kw_only=True)
class QuantizedLinearConvolution(_IntegerConvolution, value=120, since="2_1"):
    """Dequantises the input and the filter, takes their forward cross-correlation, and quantises that.

    The filter may have a scale and a zero point for each output channel. The Bias has the scale InputScale *
    FilterScale, and no zero point.
    """

    InputTensor: Input
    InputScaleTensor: Scale
    InputZeroPointTensor: ZeroPoint = None
    FilterTensor: Input
    FilterScaleTensor: Scale
    FilterZeroPointTensor: ZeroPoint = None
    BiasTensor: Annotated[TensorDesc | None, Kind.INPUT, Takes((TensorDataType.INT32,))] = None
    OutputScaleTensor: Scale
    OutputZeroPointTensor: ZeroPoint = None
    OutputTensor: Output
    Strides: PerDimension
    Dilations: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension
    GroupCount: UInt = 1

    basis = Basis.INFERRED
    caveat = "The bias joins the exact sums before they are scaled, as in ONNX. They never wrap."

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        input_scale: TensorDesc,
        input_zero_point: TensorDesc | None,
        filter: TensorDesc,
        filter_scale: TensorDesc,
        filter_zero_point: TensorDesc | None,
        bias: TensorDesc | None,
        output_scale: TensorDesc,
        output_zero_point: TensorDesc | None = None,
        *,
        strides: Integers = 1,
        dilations: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        data_type: TensorDataType | str | None = None,
        **attributes: Any,
    ) -> Application:
        window, arguments = arguments_of(input, filter, strides, dilations, start_padding, end_padding)
        data_type = (output_zero_point or input).DataType if data_type is None else data_type
        desc = cls.from_arguments(
            **arguments,
            input_scale=input_scale,
            input_zero_point=input_zero_point,
            filter_scale=filter_scale,
            filter_zero_point=filter_zero_point,
            bias=on_channels(bias, input),
            output_scale=output_scale,
            output_zero_point=output_zero_point,
            output=output_of(input, data_type, filter.Sizes[0], positions(window, input.Sizes[2:])),
            **attributes,
        )
        return Application(desc)

    def lower(self, p: Program) -> None:
        scales = [
            self._parameter(p, s) for s in (self.InputScaleTensor, self.FilterScaleTensor, self.OutputScaleTensor)
        ]
        zero_point = self._parameter(p, self.OutputZeroPointTensor) if self.OutputZeroPointTensor else None
        requantize = requantizer(p, scales, zero_point, p.view(self.OutputTensor).dtype)
        bias = self.BiasTensor
        operands, zero_points = self._operands(p)
        headroom = INT32_MAX - largest_sum(operands, zero_points, math.prod(self.FilterTensor.Sizes[1:]))

        def formula(k: LoopBuilder, sums: Expr) -> Expr:
            return requantize(k, _with_bias(sums, k.load(bias), headroom, real_type(scales)) if bias else sums)

        if headroom >= 0:
            self._convolve(p, operands, zero_points, formula)
        else:
            centred = [as_float64(p, *operand) for operand in zip(operands, zero_points, strict=True)]
            self._convolve(p, centred, (None, None), formula)


def _with_bias(sums: Expr, bias: Expr, headroom: int, real: DType) -> Expr:
    """Adds the bias: exactly, up to the `headroom` that the int32 sums have left, and the rest as a float."""
    if sums.dtype == FLOAT64:
        return sums + cast(bias, FLOAT64)
    limit = min(headroom, 2**30)  # the same for most layers, which then share a kernel
    integer_part = clamp(bias, -limit, limit)
    return cast(sums + integer_part, real) + cast(bias - integer_part, real)
