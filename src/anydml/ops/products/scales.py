"""The scales and zero points of quantised operands: one for a whole tensor, or one for each row, column or channel."""

from collections.abc import Callable, Sequence
from typing import Annotated

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DType, TensorDesc
from anydml.ir.expr import FLOAT32, FLOAT64, Expr, cast
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.ops.quantization.formulas import quantized
from anydml.schema.data_types import QUANTIZED
from anydml.schema.fields import Kind, Takes
from anydml.schema.operator import Errors, Operator

PARAMETER_RANKS = range(1, 5)
Scale = Annotated[TensorDesc, Kind.INPUT, Takes((TensorDataType.FLOAT32,), PARAMETER_RANKS)]
ZeroPoint = Annotated[TensorDesc | None, Kind.INPUT, Takes(QUANTIZED, PARAMETER_RANKS)]
Sums = Annotated[TensorDesc, Kind.OUTPUT, Takes((TensorDataType.INT32,))]


def check_parameters(desc: Operator, names: Sequence[str], axis: int, count: int, item: str = "") -> Errors:
    """Scales and zero points hold one value, or `count` of them along `axis`, which in rank 1 is the only one."""
    for name, tensor in desc.tensors().items():
        if name in names and max(tensor.Sizes) > 1:
            sizes = [1] * len(tensor.Sizes)
            sizes[axis if len(sizes) > 1 else 0] = count
            if tensor.Sizes != tuple(sizes):
                expected = f"{(1,) * len(sizes)}" + f" or {tuple(sizes)}" * (count > 1)
                why = "It holds one value for the whole tensor" + (f", or one for each {item}." if item else ".")
                yield ValidationError(name, verb="has sizes", actual=tensor.Sizes, expected=expected, why=why)


def parameter(p: Program, tensor: TensorDesc, rank: int, axis: int) -> View:
    """Its values along one of `rank` axes."""
    view = p.view(tensor)
    line = view.pick_axes([view.sizes.index(view.count)])
    return line[(*[None] * (axis % rank), slice(None), *[None] * (rank - 1 - axis % rank))]


def real_type(scales: Sequence[View]) -> DType:
    """That in which sums are scaled."""
    return FLOAT64 if any(scale.dtype == FLOAT64 for scale in scales) else FLOAT32


def requantizing(
    p: Program, scales: Sequence[View], zero_point: View | None, dtype: DType
) -> Callable[[LoopBuilder, Expr], Expr]:
    """From the scales of the input, the weights and the output. The first and the last have the same sizes, or 1."""
    input_scale, weight_scale, output_scale = scales
    real = real_type(scales)
    ratio = temporary("ratio of scales", real, max(input_scale.sizes, output_scale.sizes))
    with p.loop(ratio.sizes) as k:
        k.store(ratio, cast(k.load(input_scale), real) / cast(k.load(output_scale), real))

    def formula(k: LoopBuilder, sums: Expr) -> Expr:
        value = cast(sums, real) * (k.load(ratio) * cast(k.load(weight_scale), real))
        return quantized(value, k.load(zero_point) if zero_point else None, dtype)

    return formula
