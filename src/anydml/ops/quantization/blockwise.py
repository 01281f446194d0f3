"""Quantisation with a scale for each block of elements, into 8 or 4 bits, as large language models keep weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import ml_dtypes

from anydml.core import enums
from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, expand_rank
from anydml.ir.expr import FLOAT32, FLOAT64, Expr, cast, constant
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.elementwise.base import result_like
from anydml.ops.quantization import int4
from anydml.ops.quantization.formulas import dequantized, quantized, ratio
from anydml.schema import rules
from anydml.schema.data_types import FLOATS, QUANTIZED
from anydml.schema.fields import Count, Input, Kind, Output, Takes
from anydml.schema.operator import Application, Basis, Errors, Operator

INTEGERS = (*QUANTIZED, TensorDataType.INT4, TensorDataType.UINT4)
Parameters = Annotated[Sequence[TensorDesc], Kind.INPUT, Count("QuantizationTensorCount"), Takes(FLOATS + INTEGERS)]

SCALE, ZERO_POINT = "QuantizationTensors[0]", "QuantizationTensors[1]"
TENSOR_COUNTS = {enums.QuantizationType.SCALE: 1, enums.QuantizationType.SCALE_ZERO_POINT: 2}


def _zero_point(given: Sequence[Expr], integers: TensorDesc) -> Expr | None:
    """The zero point that was given, or else an unsigned type's midpoint, as in DirectML.

    DirectML's other quantising operators default to 0.
    """
    if given:
        return given[0]
    limits = ml_dtypes.iinfo(NUMPY_TYPES[integers.DataType])
    return None if limits.min < 0 else constant(2 ** (limits.bits - 1), FLOAT32)


@dataclass(frozen=True, kw_only=True)
class Blockwise(Operator):
    InputTensor: Input
    QuantizationType: enums.QuantizationType
    QuantizationTensors: Parameters
    OutputTensor: Output

    basis = Basis.INFERRED
    caveat = (
        "The tensors are a scale and then a zero point, which if absent is an unsigned type's midpoint. Blocks divide "
        "the sizes evenly. NONE is refused."
    )

    @classmethod
    def _describe(
        cls, data_type: TensorDataType | str, input: TensorDesc, tensors: Sequence[TensorDesc]
    ) -> Application:
        kind = enums.QuantizationType.SCALE if len(tensors) < 2 else enums.QuantizationType.SCALE_ZERO_POINT
        expanded = [expand_rank(tensor, len(input.Sizes)) for tensor in tensors]
        output = result_like([input], data_type)
        return Application(
            cls(InputTensor=input, QuantizationType=kind, QuantizationTensors=expanded, OutputTensor=output)
        )

    def check(self, strict: bool) -> Errors:
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        if (count := TENSOR_COUNTS.get(self.QuantizationType)) is None:
            why = "DirectML does not say what this operator does without a scale."
            yield ValidationError("QuantizationType", actual="NONE", expected="SCALE or SCALE_ZERO_POINT", why=why)
        elif len(self.QuantizationTensors) != count:
            why = f"QuantizationType is {self.QuantizationType.name}."
            yield from rules.has_length(self, ["QuantizationTensors"], count, why)
        else:
            yield from rules.has_type(self, SCALE, FLOATS, strict, "It is the scale.")
            sizes, blocks = self.InputTensor.Sizes, self.QuantizationTensors[0].Sizes
            if len(sizes) != len(blocks) or any(size % number for size, number in zip(sizes, blocks, strict=True)):
                why = "Each scale serves a block of the input, and all blocks have the same sizes."
                yield ValidationError(
                    SCALE, verb="has sizes", actual=blocks, expected=f"sizes that divide {sizes}", why=why
                )
            if count == 2:
                yield from rules.has_type(self, ZERO_POINT, INTEGERS, strict, "It is the zero point.")
                yield from rules.same_sizes(self, SCALE, ZERO_POINT)

    def _in_blocks(self, view: View) -> View:
        """Splits each axis in two: the block, and the position within the block."""
        for axis, blocks in reversed(list(enumerate(self.QuantizationTensors[0].Sizes))):
            view = view.split(axis, blocks, view.sizes[axis] // blocks)
        return view

    def _operands(self, p: Program) -> list[View]:
        """The input, the scale and any zero point."""
        tensors = self.InputTensor, *self.QuantizationTensors
        return [self._in_blocks(int4.widened(p, p.view(tensor))) for tensor in tensors]


@dataclass(frozen=True, kw_only=True)
class Quantize(Blockwise, value=173, since="6_3"):
    """Computes round(x / scale) + zero point, with halves to even, clamped to the range of the output's type.

    QuantizationTensors holds the scale, and then any zero point. Each of their elements serves one block of x: on
    every axis, as many elements as the size of x over that of the scale. Without a zero point, it is 8 for UINT4, 128
    for UINT8, and 0 for the signed types.
    """

    OutputTensor: Annotated[Output, Takes(INTEGERS)]

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        quantization_tensors: Sequence[TensorDesc],
        *,
        data_type: TensorDataType | str | None = None,
    ) -> Application:
        if data_type is None:
            data_type = quantization_tensors[1].DataType if len(quantization_tensors) > 1 else "uint8"
        return cls._describe(data_type, input, quantization_tensors)

    def lower(self, p: Program) -> None:
        operands, output = self._operands(p), p.view(self.OutputTensor)
        with int4.narrowing(p, output) as target, p.loop(operands[0].sizes) as k:
            x, scale, *given = map(k.load, operands)
            zero_point = _zero_point(given, self.OutputTensor)
            k.store(self._in_blocks(target), quantized(ratio(x, scale), zero_point, output.dtype))


@dataclass(frozen=True, kw_only=True)
class Dequantize(Blockwise, value=174, since="6_3"):
    """Computes (x - zero point) * scale.

    QuantizationTensors holds the scale, and then any zero point. Each of their elements serves one block of x: on every
    axis, as many elements as the size of x over that of the scale. Without a zero point, it is 8 for UINT4, 128 for
    UINT8, and 0 for the signed types.
    """

    InputTensor: Annotated[Input, Takes(INTEGERS)]

    @classmethod
    def describe(cls, input: TensorDesc, quantization_tensors: Sequence[TensorDesc]) -> Application:
        data_type = quantization_tensors[0].DataType if quantization_tensors else "float32"
        return cls._describe(data_type, input, quantization_tensors)

    def lower(self, p: Program) -> None:
        operands, target = self._operands(p), self._in_blocks(p.view(self.OutputTensor))
        with p.loop(target.sizes) as k:
            x, scale, *given = map(k.load, operands)
            scale = cast(scale, FLOAT64) if target.dtype == FLOAT64 else scale
            k.store(target, dequantized(x, scale, _zero_point(given, self.InputTensor)))
