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
    """Checks that each scale or zero point holds one value, or `count` values along `axis` or along its only axis."""
    for name, tensor in desc.tensors().items():
        if name in names and max(tensor.Sizes) > 1:
            sizes = [1] * len(tensor.Sizes)
            sizes[axis if len(sizes) > 1 else 0] = count
            if tensor.Sizes != tuple(sizes):
                ones = (1,) * len(sizes)
                expected = f"{ones} or {tuple(sizes)}" if count > 1 else str(ones)
                why = "It holds one value for the whole tensor" + (f", or one for each {item}." if item else ".")
                yield ValidationError(name, verb="has sizes", actual=tensor.Sizes, expected=expected, why=why)


def parameter(p: Program, tensor: TensorDesc, rank: int, axis: int) -> View:
    """Views a scale or a zero point with `rank` axes, and its values along `axis`."""
    view = p.view(tensor)
    vector = view.pick_axes([view.sizes.index(view.count)])
    return vector[(*[None] * (axis % rank), slice(None), *[None] * (rank - 1 - axis % rank))]


def real_type(scales: Sequence[View]) -> DType:
    """The float type in which the accumulators are scaled."""
    return FLOAT64 if any(scale.dtype == FLOAT64 for scale in scales) else FLOAT32


def requantizer(
    p: Program, scales: Sequence[View], zero_point: View | None, dtype: DType
) -> Callable[[LoopBuilder, Expr], Expr]:
    """Returns the formula that scales an accumulator and quantises it to `dtype`.

    `scales` are of the input, the weights and the output. The first and the last have the same sizes, or one value.
    """
    input_scale, weight_scale, output_scale = scales
    real = real_type(scales)
    ratio = temporary("ratio of scales", real, max(input_scale.sizes, output_scale.sizes))
    with p.loop(ratio.sizes) as k:
        k.store(ratio, cast(k.load(input_scale), real) / cast(k.load(output_scale), real))

    def formula(k: LoopBuilder, sums: Expr) -> Expr:
        value = cast(sums, real) * (k.load(ratio) * cast(k.load(weight_scale), real))
        return quantized(value, k.load(zero_point) if zero_point else None, dtype)

    return formula
