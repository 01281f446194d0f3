"""The operators that convert floats to small integers and back, element by element."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from anydml.core.enums import TensorDataType
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, expand_rank
from anydml.ir.expr import Expr, cast, clamp, multiply_add, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.elementwise.base import result_like
from anydml.ops.quantization.formulas import centred, dequantized, quantized, ratio
from anydml.schema import rules
from anydml.schema.arguments import broadcast_to, broadcast_together
from anydml.schema.data_types import FLOATS, QUANTIZED, SIGNED, UNSIGNED
from anydml.schema.fields import Input, OptionalInput, Output, Takes
from anydml.schema.operator import Application, Basis, Errors, Operator

ANY_FLOAT = Takes(FLOATS)
ONLY_FLOAT32 = Takes((TensorDataType.FLOAT32,))


def _load(k: LoopBuilder, tensor: TensorDesc | View | None) -> Expr | None:
    return None if tensor is None else k.load(tensor)


def _quantized_type(data_type: TensorDataType | str | None, zero_point: TensorDesc | None) -> TensorDataType | str:
    """The type that was asked for, or else the zero point's type, or else UINT8, as in ONNX."""
    if data_type is not None:
        return data_type
    return TensorDataType.UINT8 if zero_point is None else zero_point.DataType


def _hold_one_number(desc: Operator, rank: int, names: Sequence[str]) -> Errors:
    for name in names:
        yield from rules.has_sizes(desc, name, (1,) * rank, "It holds one number, in as many dimensions as the data.")


@dataclass(frozen=True, kw_only=True)
class ElementWiseQuantizeLinear(Operator, value=33, since="1_0"):
    """Computes round(x / scale) + zero point, clamped to the range of the output's type.

    The scale and the zero point have the sizes of x: strides of 0 share them along an axis.
    """

    InputTensor: Annotated[Input, Takes((*FLOATS, TensorDataType.INT32))]
    ScaleTensor: Annotated[Input, ANY_FLOAT]
    ZeroPointTensor: OptionalInput = None
    OutputTensor: Output

    data_types = QUANTIZED
    caveat = "Halves round to even, as in ONNX, and NaN gives 0."

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        scale: TensorDesc,
        zero_point: TensorDesc | None = None,
        *,
        data_type: TensorDataType | str | None = None,
    ) -> Application:
        output = result_like([input], _quantized_type(data_type, zero_point))
        return Application(
            cls(InputTensor=input, OutputTensor=output, **_broadcast_parameters(input, scale, zero_point))
        )

    def check(self, strict: bool) -> Errors:
        yield from rules.same_sizes(self, *self.tensors())
        yield from rules.same_type(self, "OutputTensor", "ZeroPointTensor")
        if self.InputTensor.DataType is TensorDataType.INT32:
            yield from rules.has_type(self, "ScaleTensor", [TensorDataType.FLOAT32], strict, "The input is INT32.")
        else:
            yield from rules.same_type(self, "InputTensor", "ScaleTensor")

    def lower(self, p: Program) -> None:
        with p.loop(self.InputTensor.Sizes) as k:
            real, target = ratio(k.load(self.InputTensor), k.load(self.ScaleTensor)), p.view(self.OutputTensor)
            k.store(target, quantized(real, _load(k, self.ZeroPointTensor), target.dtype))


def _broadcast_parameters(input: TensorDesc, scale: TensorDesc, zero_point: TensorDesc | None) -> dict[str, TensorDesc]:
    given = {"ScaleTensor": scale, "ZeroPointTensor": zero_point}
    return {name: broadcast_to(tensor, input.Sizes, name) for name, tensor in given.items() if tensor}


@dataclass(frozen=True, kw_only=True)
class ElementWiseDequantizeLinear(Operator, value=34, since="1_0"):
    """Computes (x - zero point) * scale.

    The scale and the zero point have the sizes of x: strides of 0 share them along an axis.
    """

    InputTensor: Input
    ScaleTensor: Annotated[Input, ANY_FLOAT]
    ZeroPointTensor: OptionalInput = None
    OutputTensor: Annotated[Output, ANY_FLOAT]

    data_types = SIGNED + UNSIGNED

    @classmethod
    def describe(cls, input: TensorDesc, scale: TensorDesc, zero_point: TensorDesc | None = None) -> Application:
        output = result_like([input], scale.DataType)
        return Application(
            cls(InputTensor=input, OutputTensor=output, **_broadcast_parameters(input, scale, zero_point))
        )

    def check(self, strict: bool) -> Errors:
        yield from rules.same_sizes(self, *self.tensors())
        yield from rules.same_type(self, "InputTensor", "ZeroPointTensor")
        yield from rules.same_type(self, "ScaleTensor", "OutputTensor")

    def lower(self, p: Program) -> None:
        with p.loop(self.InputTensor.Sizes) as k:
            x, scale = k.load(self.InputTensor), k.load(self.ScaleTensor)
            k.store(self.OutputTensor, dequantized(x, scale, _load(k, self.ZeroPointTensor)))


@dataclass(frozen=True, kw_only=True)
class ElementWiseQuantizedLinearAdd(Operator, value=147, since="4_0"):
    """Dequantises a and b, adds them, and quantises the sum. Each has one scale, and one zero point or else 0."""

    ATensor: Input
    AScaleTensor: Annotated[Input, ONLY_FLOAT32]
    AZeroPointTensor: OptionalInput = None
    BTensor: Input
    BScaleTensor: Annotated[Input, ONLY_FLOAT32]
    BZeroPointTensor: OptionalInput = None
    OutputScaleTensor: Annotated[Input, ONLY_FLOAT32]
    OutputZeroPointTensor: OptionalInput = None
    OutputTensor: Output

    data_types = QUANTIZED
    caveat = "Halves round to even, as in ONNX."

    @classmethod
    def describe(
        cls,
        a: TensorDesc,
        a_scale: TensorDesc,
        a_zero_point: TensorDesc | None,
        b: TensorDesc,
        b_scale: TensorDesc,
        b_zero_point: TensorDesc | None,
        output_scale: TensorDesc,
        output_zero_point: TensorDesc | None = None,
        *,
        data_type: TensorDataType | str | None = None,
    ) -> Application:
        a, b = broadcast_together(ATensor=a, BTensor=b)
        inputs = a, a_scale, a_zero_point, b, b_scale, b_zero_point, output_scale, output_zero_point
        tensors = {f.argument: t and expand_rank(t, len(a.Sizes)) for f, t in zip(cls.fields(), inputs, strict=False)}
        output = result_like([a, b], _quantized_type(data_type, output_zero_point or a))
        return Application(cls.from_arguments(**tensors | {"a": a, "b": b, "output": output}))

    def check(self, strict: bool) -> Errors:
        yield from rules.same_sizes(self, "ATensor", "BTensor", "OutputTensor")
        for name in "A", "B", "Output":
            yield from rules.same_type(self, f"{name}Tensor", f"{name}ZeroPointTensor")
            yield from _hold_one_number(self, len(self.ATensor.Sizes), [f"{name}ScaleTensor", f"{name}ZeroPointTensor"])

    def lower(self, p: Program) -> None:
        target = p.view(self.OutputTensor)
        with p.loop(target.sizes) as k:
            # The scales are divided once, rather than every sum.
            output_scale = k.load(self.OutputScaleTensor)
            a_scale, b_scale = (ratio(k.load(scale), output_scale) for scale in (self.AScaleTensor, self.BScaleTensor))
            a = centred(k.load(self.ATensor), _load(k, self.AZeroPointTensor), a_scale.dtype)
            b = dequantized(k.load(self.BTensor), b_scale, _load(k, self.BZeroPointTensor))
            total = multiply_add(a, a_scale, cast(b, a.dtype))
            k.store(target, quantized(total, _load(k, self.OutputZeroPointTensor), target.dtype))


@dataclass(frozen=True, kw_only=True)
class DynamicQuantizeLinear(Operator, value=148, since="4_0"):
    """Quantises x, and returns the scale and zero point that it chose.

    They map the range of x, extended to include 0, onto the range of the output's type.
    """

    InputTensor: Annotated[Input, ANY_FLOAT]
    OutputTensor: Output
    OutputScaleTensor: Annotated[Output, ONLY_FLOAT32]
    OutputZeroPointTensor: Output

    data_types = QUANTIZED
    basis = Basis.INFERRED
    caveat = "As in ONNX, the range includes 0 and the zero point is rounded. An input of zeros gets the scale 1."

    @classmethod
    def describe(cls, input: TensorDesc, *, data_type: TensorDataType | str = "uint8") -> Application:
        output, ones = result_like([input], data_type), (1,) * len(input.Sizes)
        scale, zero_point = TensorDesc("float32", ones), TensorDesc(output.DataType, ones)
        return Application(
            cls(InputTensor=input, OutputTensor=output, OutputScaleTensor=scale, OutputZeroPointTensor=zero_point)
        )

    def check(self, strict: bool) -> Errors:
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        yield from rules.same_type(self, "OutputTensor", "OutputZeroPointTensor")
        yield from _hold_one_number(self, len(self.InputTensor.Sizes), ["OutputScaleTensor", "OutputZeroPointTensor"])

    def lower(self, p: Program) -> None:
        sizes, dtype = self.InputTensor.Sizes, NUMPY_TYPES[self.OutputTensor.DataType]
        with p.loop(sizes, reduce=range(len(sizes))) as k:
            x = k.load(self.InputTensor)
            low, high = clamp(k.min(x), high=0), clamp(k.max(x), low=0)
            step = (high - low) / 255
            scale = where(step.equals(0), 1, step)
            k.store(self.OutputScaleTensor, scale)
            k.store(self.OutputZeroPointTensor, quantized(np.iinfo(dtype).min - low / scale, None, dtype))
        with p.loop(sizes) as k:
            real = ratio(k.load(self.InputTensor), k.load(self.OutputScaleTensor))
            k.store(self.OutputTensor, quantized(real, k.load(self.OutputZeroPointTensor), dtype))
