"""The products of integer matrices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

from anydml.core.enums import MatrixTransform, TensorDataType
from anydml.core.tensor import TensorDesc
from anydml.ir.expr import FLOAT64, INT32, INT64, Expr, cast
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.products.epilogues import epilogue
from anydml.ops.products.matrices import COLUMNS, ROWS, MatrixProduct, operands_of, transposed
from anydml.ops.products.scales import (
    PARAMETER_RANKS,
    Scale,
    Sums,
    ZeroPoint,
    check_parameters,
    parameter,
    requantizer,
)
from anydml.ops.products.wide_accumulation import INT32_MAX, add_in_k_blocks, as_float64, largest_sum
from anydml.schema import rules
from anydml.schema.arguments import broadcast_to
from anydml.schema.data_types import FLOATS, QUANTIZED, SIGNED, UNSIGNED
from anydml.schema.fields import Input, Kind, Output, Takes
from anydml.schema.operator import Application, Errors


class _IntegerProduct(MatrixProduct):
    AZeroPointTensor: TensorDesc | None
    BZeroPointTensor: TensorDesc | None

    data_types: ClassVar[tuple[TensorDataType, ...]] = QUANTIZED

    def check(self, strict: bool) -> Errors:
        yield from (found := list(self._check_matrices(MatrixTransform.NONE, MatrixTransform.NONE)))
        parameters = [name for name in self.tensors() if name.endswith(("ScaleTensor", "ZeroPointTensor"))]
        for name in parameters:
            if name.endswith("ZeroPointTensor"):
                yield from rules.same_type(self, name.replace("ZeroPoint", ""), name)
            if not found:
                axis, item = (COLUMNS, "column") if name.startswith("B") else (ROWS, "row")
                yield from check_parameters(self, [name], axis, self.OutputTensor.Sizes[axis], item)
        if strict and "AScaleTensor" in parameters:
            yield from rules.same_rank(self, *parameters)

    def _parameter(self, p: Program, tensor: TensorDesc, axis: int) -> View:
        return parameter(p, tensor, len(self.OutputTensor.Sizes), axis)

    def _multiply(self, p: Program, formula: Callable[[LoopBuilder, Expr], Expr]) -> None:
        rows, weights, target = p.view(self.ATensor), transposed(p.view(self.BTensor)), p.view(self.OutputTensor)
        row_zero, weight_zero = (
            self._parameter(p, z, ROWS) if z else None for z in (self.AZeroPointTensor, self.BZeroPointTensor)
        )
        zero_points = (row_zero, weight_zero)
        product = Matmul(rows, weights, None, target, is_specialized=True)
        if rows.dtype.itemsize > 1 or weights.dtype.itemsize > 1:  # a single product may overflow 32 bits
            rows, weights = as_float64(p, rows, row_zero), as_float64(p, weights, weight_zero)
            p.add(replace(product, rows=rows, weights=weights, epilogue=epilogue(p, target, FLOAT64, formula)))
            return
        product = replace(product, is_integral=True, zero_points=zero_points)
        if target.dtype == INT32 or largest_sum((rows, weights), zero_points, rows.sizes[-1]) <= INT32_MAX:
            p.add(replace(product, epilogue=epilogue(p, target, INT32, formula)))
        else:
            add_in_k_blocks(p, replace(product, epilogue=epilogue(p, target, INT64, formula)))


@dataclass(frozen=True, kw_only=True)
class MatrixMultiplyInteger(_IntegerProduct, value=117, since="2_1"):
    """Computes (A - AZeroPoint) @ (B - BZeroPoint) in int32.

    A may have a zero point for each row, and B for each column.
    """

    ATensor: Input
    AZeroPointTensor: ZeroPoint = None
    BTensor: Input
    BZeroPointTensor: ZeroPoint = None
    OutputTensor: Sums

    caveat = "Sums are exact, and wrap in 32 bits."

    @classmethod
    def describe(
        cls, a: TensorDesc, a_zero_point: TensorDesc | None, b: TensorDesc, b_zero_point: TensorDesc | None = None
    ) -> Application:
        operands, sizes = operands_of(a, b)
        zero_points = {"a_zero_point": a_zero_point, "b_zero_point": b_zero_point}
        return Application(cls.from_arguments(**operands, **zero_points, output=TensorDesc("int32", sizes)))

    def lower(self, p: Program) -> None:
        self._multiply(p, lambda k, sums: sums)


@dataclass(frozen=True, kw_only=True)
class QuantizedLinearMatrixMultiply(_IntegerProduct, value=118, since="2_1"):
    """Dequantises A and B, multiplies them, and quantises the product.

    A and the output may have a scale and a zero point for each row, and B for each column.
    """

    ATensor: Input
    AScaleTensor: Scale
    AZeroPointTensor: ZeroPoint = None
    BTensor: Input
    BScaleTensor: Scale
    BZeroPointTensor: ZeroPoint = None
    OutputScaleTensor: Scale
    OutputZeroPointTensor: ZeroPoint = None
    OutputTensor: Output

    caveat = "The sums are taken before scaling: they are exact, however long. Halves round to even."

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
        operands, sizes = operands_of(a, b)
        desc = cls.from_arguments(
            **operands,
            a_scale=a_scale,
            a_zero_point=a_zero_point,
            b_scale=b_scale,
            b_zero_point=b_zero_point,
            output_scale=output_scale,
            output_zero_point=output_zero_point,
            output=TensorDesc((output_zero_point or a).DataType if data_type is None else data_type, sizes),
        )
        return Application(desc)

    def lower(self, p: Program) -> None:
        tensors = self.AScaleTensor, self.BScaleTensor, self.OutputScaleTensor
        scales = [
            self._parameter(p, *scale_and_axis) for scale_and_axis in zip(tensors, (ROWS, COLUMNS, ROWS), strict=True)
        ]
        zero_point = self._parameter(p, self.OutputZeroPointTensor, ROWS) if self.OutputZeroPointTensor else None
        self._multiply(p, requantizer(p, scales, zero_point, p.view(self.OutputTensor).dtype))


FloatScale = Annotated[TensorDesc, Kind.INPUT, Takes(FLOATS, PARAMETER_RANKS)]
WideZeroPoint = Annotated[TensorDesc | None, Kind.INPUT, Takes(ranks=PARAMETER_RANKS)]


@dataclass(frozen=True, kw_only=True)
class MatrixMultiplyIntegerToFloat(_IntegerProduct, value=170, since="6_2"):
    """Computes (A - AZeroPoint) @ (B - BZeroPoint) * AScale * BScale + Bias.

    A may have a scale and a zero point for each row, and B for each column.
    """

    ATensor: Input
    AScaleTensor: FloatScale
    AZeroPointTensor: WideZeroPoint = None
    BTensor: Input
    BScaleTensor: FloatScale
    BZeroPointTensor: WideZeroPoint = None
    BiasTensor: Annotated[TensorDesc | None, Kind.INPUT, Takes(FLOATS)] = None
    OutputTensor: Annotated[TensorDesc, Kind.OUTPUT, Takes(FLOATS)]

    data_types = (*SIGNED, *UNSIGNED)
    caveat = (
        "Sums of bytes are exact, however long; wider integers are summed in float64. "
        "Without `strict`, A and B may differ in type, as ONNX Runtime passes them."
    )

    @classmethod
    def describe(
        cls,
        a: TensorDesc,
        a_scale: TensorDesc,
        a_zero_point: TensorDesc | None,
        b: TensorDesc,
        b_scale: TensorDesc,
        b_zero_point: TensorDesc | None = None,
        bias: TensorDesc | None = None,
    ) -> Application:
        operands, sizes = operands_of(a, b)
        desc = cls.from_arguments(
            **operands,
            a_scale=a_scale,
            a_zero_point=a_zero_point,
            b_scale=b_scale,
            b_zero_point=b_zero_point,
            bias=bias and broadcast_to(bias, sizes, "BiasTensor"),
            output=TensorDesc(a_scale.DataType, sizes),
        )
        return Application(desc)

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from rules.same_type(self, "AScaleTensor", "BScaleTensor", "BiasTensor", "OutputTensor")
        yield from rules.same_sizes(self, "OutputTensor", "BiasTensor")
        if strict:
            yield from rules.same_type(self, "ATensor", "BTensor")

    def lower(self, p: Program) -> None:
        def formula(k: LoopBuilder, sums: Expr) -> Expr:
            a_scale = k.load(self._parameter(p, self.AScaleTensor, ROWS))
            x = cast(sums, a_scale.dtype) * (a_scale * k.load(self._parameter(p, self.BScaleTensor, COLUMNS)))
            return x + k.load(self.BiasTensor) if self.BiasTensor else x

        self._multiply(p, formula)
