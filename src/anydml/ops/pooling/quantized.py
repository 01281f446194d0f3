"""Average pooling of quantised tensors."""

from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc, expand_rank, packed_like
from anydml.ir.expr import FLOAT32, Op, cast
from anydml.ir.program import Program
from anydml.ir.view import temporary_like
from anydml.ops.pooling.average_and_lp import Pooling
from anydml.ops.pooling.window_access import count_inside, divisor, pool
from anydml.ops.products.scales import parameter
from anydml.ops.quantization.formulas import quantized
from anydml.schema import rules
from anydml.schema.arguments import Integers
from anydml.schema.data_types import QUANTIZED
from anydml.schema.fields import Bool, Input, OptionalInput, Output, PerDimension, Takes
from anydml.schema.operator import Application, Errors

Scale = Annotated[Input, Takes((TensorDataType.FLOAT32,), range(1, 6))]
ZeroPoint = Annotated[OptionalInput, Takes(ranks=range(1, 6))]

PARAMETERS = ("InputScaleTensor", "InputZeroPointTensor", "OutputScaleTensor", "OutputZeroPointTensor")


@dataclass(frozen=True, kw_only=True)
class QuantizedLinearAveragePooling(Pooling, value=169, since="6_2"):
    """Dequantises, averages as AVERAGE_POOLING1 does, and quantises.

    Each scale and zero point is one number, or one for each channel. The function also takes those as vectors.
    """

    data_types = QUANTIZED
    caveat = "Padding is a dequantised 0. A parameter with fewer dimensions than the input has leading 1s left off."

    InputTensor: Input
    InputScaleTensor: Scale
    InputZeroPointTensor: ZeroPoint = None
    OutputScaleTensor: Scale
    OutputZeroPointTensor: ZeroPoint = None
    OutputTensor: Output
    Strides: PerDimension
    WindowSize: PerDimension
    StartPadding: PerDimension
    EndPadding: PerDimension
    Dilations: PerDimension
    IncludePadding: Bool

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        input_scale: TensorDesc,
        input_zero_point: TensorDesc | None,
        output_scale: TensorDesc,
        output_zero_point: TensorDesc | None = None,
        *,
        window_size: Integers,
        strides: Integers = 1,
        start_padding: Integers = 0,
        end_padding: Integers = 0,
        dilations: Integers = 1,
        **attributes: Any,
    ) -> Application:
        sizes, window = cls.geometry(input.Sizes, window_size, strides, dilations, start_padding, end_padding)

        def on_channel_axis(tensor: TensorDesc | None) -> TensorDesc | None:
            return expand_rank(tensor, len(sizes), [1]) if tensor and len(tensor.Sizes) == 1 else tensor

        desc = cls.from_arguments(
            input=input,
            input_scale=on_channel_axis(input_scale),
            input_zero_point=on_channel_axis(input_zero_point),
            output_scale=on_channel_axis(output_scale),
            output_zero_point=on_channel_axis(output_zero_point),
            output=TensorDesc((output_zero_point or input).DataType, sizes, packed_like(input, sizes).Strides),
            **window,
            **attributes,
        )
        return Application(desc)

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "InputTensor", "InputZeroPointTensor")
        yield from rules.same_type(self, "OutputTensor", "OutputZeroPointTensor")
        yield from self.check_geometry()
        sizes = self.InputTensor.Sizes
        per_channel = tuple(size if axis == 1 else 1 for axis, size in enumerate(sizes))
        for name in PARAMETERS:
            tensor = self.tensor(name)
            if tensor and max(tensor.Sizes) > 1 and expand_rank(tensor, len(sizes)).Sizes != per_channel:
                yield ValidationError(name, verb="has sizes", actual=tensor.Sizes, expected=f"all 1, or {per_channel}")

    def lower(self, p: Program) -> None:
        source, target = p.view(self.InputTensor), p.view(self.OutputTensor)
        rank = len(source.sizes)
        sums = temporary_like("sums", target, FLOAT32)  # Sums of bytes are exact in any ordinary window.
        pool(p, source, sums, self.window, Op.SUM)
        with p.loop(target.sizes) as k:
            given = {name: k.load(parameter(p, t, rank, 1)) for name in PARAMETERS if (t := self.tensor(name))}
            windows = self.window, source.sizes[2:], [k.index(axis) for axis in range(2, rank)]
            total, scale = k.load(sums), given["OutputScaleTensor"]
            if self.InputZeroPointTensor:
                total -= cast(given["InputZeroPointTensor"], FLOAT32) * count_inside(*windows, FLOAT32)
            mean = cast(total, scale.dtype) / divisor(*windows, scale.dtype, self.IncludePadding)
            mean *= cast(given["InputScaleTensor"], scale.dtype)
            k.store(target, quantized(mean / scale, given.get("OutputZeroPointTensor"), target.dtype))
