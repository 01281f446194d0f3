"""The epilogues of GEMM and the convolutions: what is applied to the accumulators before they are stored."""

from collections.abc import Callable
from typing import Annotated

from anydml.core.tensor import DType
from anydml.ir.epilogue import NO_EPILOGUE, Epilogue
from anydml.ir.expr import Expr, Op, cast, compute_type, leaf
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.elementwise.activations import Activation, check_nested
from anydml.ops.elementwise.clipping import ElementWiseClip
from anydml.schema.fields import Kind
from anydml.schema.operator import Errors, Operator

FusedIntoProduct = Annotated[Operator | None, Kind.OPERATOR]


def check_fused(activation: Operator | None, *also: str) -> Errors:
    """Checks a product's FusedActivation, which may also be ELEMENT_WISE_CLIP or one of the operators in `also`."""
    return check_nested("FusedActivation", activation, "ELEMENT_WISE_CLIP", *also)


def activated(activation: Operator | None, x: Expr) -> Expr:
    """Applies an elementwise fused activation. A softmax is left to the caller."""
    return activation.formula(x) if isinstance(activation, Activation | ElementWiseClip) else x


def epilogue(
    p: Program, target: View, accumulator_type: DType, formula: Callable[[LoopBuilder, Expr], Expr]
) -> Epilogue:
    """Builds an epilogue. `formula` takes the accumulator, and may load from tensors that broadcast to the target."""
    k = LoopBuilder(target.sizes, view_of=p.view)
    accumulator = leaf(Op.PRODUCT, 0, accumulator_type)
    value = cast(formula(k, accumulator), compute_type(target.dtype))
    return NO_EPILOGUE if value is accumulator else Epilogue(value, tuple(k.loads))
