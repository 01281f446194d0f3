"""GEMM, and the base class that the integer products share with it. All axes before the last two are a batch."""

from dataclasses import dataclass
from typing import Any

from anydml.core.enums import MatrixTransform, to_member
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, broadcast_sizes
from anydml.core.tensor import TensorDesc
from anydml.ir.expr import Expr, compute_type
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.matmul import Matmul
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.ops.products.epilogues import FusedIntoProduct, activated, check_fused, epilogue
from anydml.ops.reduction.softmax import ActivationSoftmax, ActivationSoftmax1
from anydml.schema import rules
from anydml.schema.arguments import broadcast_to
from anydml.schema.fields import Float32, Input, OptionalInput, Output
from anydml.schema.operator import Application, Errors, Operator

ROWS = -2
COLUMNS = -1


def _transformed_sizes(sizes: Sizes, transform: MatrixTransform) -> Sizes:
    return (*sizes[:-2], sizes[-1], sizes[-2]) if transform == MatrixTransform.TRANSPOSE else sizes


def transposed(view: View) -> View:
    return view.moved_last(len(view.sizes) - 2)


def operands_of(a: TensorDesc, b: TensorDesc, *transforms: MatrixTransform) -> tuple[dict[str, TensorDesc], Sizes]:
    """A function's matrices with their batches broadcast together, and the sizes of their product."""
    for name, tensor in ("ATensor", a), ("BTensor", b):
        if len(tensor.Sizes) < 2:
            raise ValidationError(name, verb="has dimension count", actual=len(tensor.Sizes), expected="at least 2")
    try:
        batch = broadcast_sizes(a.Sizes[:-2], b.Sizes[:-2])
    except ValueError:
        raise ValidationError(
            "BTensor", verb="has sizes", actual=b.Sizes, expected=f"a batch that broadcasts with {a.Sizes[:-2]}"
        ) from None
    left, right = map(_transformed_sizes, (a.Sizes, b.Sizes), transforms or [MatrixTransform.NONE] * 2)
    a, b = broadcast_to(a, batch + a.Sizes[-2:], "ATensor"), broadcast_to(b, batch + b.Sizes[-2:], "BTensor")
    return {"a": a, "b": b}, (*batch, left[ROWS], right[COLUMNS])


class MatrixProduct(Operator):
    ATensor: TensorDesc
    BTensor: TensorDesc
    OutputTensor: TensorDesc

    ranks = range(2, 5)

    def _check_matrices(self, trans_a: MatrixTransform, trans_b: MatrixTransform) -> Errors:
        ranks = [*rules.has_rank_from(self, "ATensor", 2), *rules.same_rank(self, "ATensor", "BTensor", "OutputTensor")]
        yield from ranks
        if not ranks:
            *batch, rows, k_size = _transformed_sizes(self.ATensor.Sizes, trans_a)
            columns = _transformed_sizes(self.BTensor.Sizes, trans_b)[COLUMNS]
            expected = _transformed_sizes((*batch, k_size, columns), trans_b)
            if self.BTensor.Sizes != expected:
                why = f"It must have the batch of ATensor, and match its {k_size} columns. A stride of 0 broadcasts."
                yield from rules.has_sizes(self, "BTensor", expected, why)
            why = "These are the batch, the rows of ATensor and the columns of BTensor."
            yield from rules.has_sizes(self, "OutputTensor", (*batch, rows, columns), why)


@dataclass(frozen=True, kw_only=True)
class Gemm(MatrixProduct, value=54, since="1_0"):
    """Computes Alpha * TransA(A) @ TransB(B) + Beta * C, and then applies the FusedActivation.

    The FusedActivation may also be a clip or a softmax.
    """

    ATensor: Input
    BTensor: Input
    CTensor: OptionalInput = None
    OutputTensor: Output
    TransA: MatrixTransform = MatrixTransform.NONE
    TransB: MatrixTransform = MatrixTransform.NONE
    Alpha: Float32 = 1.0
    Beta: Float32 = 1.0
    FusedActivation: FusedIntoProduct = None

    @classmethod
    def describe(
        cls,
        a: TensorDesc,
        b: TensorDesc,
        c: TensorDesc | None = None,
        *,
        trans_a: MatrixTransform | str = "none",
        trans_b: MatrixTransform | str = "none",
        **attributes: Any,
    ) -> Application:
        transforms = to_member(MatrixTransform, trans_a, "TransA"), to_member(MatrixTransform, trans_b, "TransB")
        operands, sizes = operands_of(a, b, *transforms)
        c = c and broadcast_to(c, sizes, "CTensor")
        output = TensorDesc(a.DataType, sizes)
        return Application(
            cls.from_arguments(**operands, c=c, output=output, trans_a=trans_a, trans_b=trans_b, **attributes)
        )

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, "ATensor", "BTensor", "CTensor", "OutputTensor")
        yield from self._check_matrices(self.TransA, self.TransB)
        yield from rules.same_sizes(self, "OutputTensor", "CTensor")
        yield from check_fused(self.FusedActivation, ActivationSoftmax.type_name, ActivationSoftmax1.type_name)
        if isinstance(self.FusedActivation, ActivationSoftmax1):
            for found in rules.names_axes(self.FusedActivation, "Axes", len(self.OutputTensor.Sizes)):
                yield ValidationError(f"FusedActivation.{found.field}", actual=found.actual, expected=found.expected)

    def lower(self, p: Program) -> None:
        a, b, output = map(p.view, (self.ATensor, self.BTensor, self.OutputTensor))
        fused = self.FusedActivation
        softmax = fused if isinstance(fused, ActivationSoftmax | ActivationSoftmax1) else None
        target = temporary("logits", compute_type(a.dtype), output.sizes) if softmax else output

        def formula(k: LoopBuilder, x: Expr) -> Expr:
            x = x if self.Alpha == 1 else x * self.Alpha
            if self.CTensor:
                x += k.load(self.CTensor) if self.Beta == 1 else k.load(self.CTensor) * self.Beta
            return activated(fused, x)

        rows = transposed(a) if self.TransA else a
        weights = b if self.TransB else transposed(b)
        gemm_epilogue = epilogue(p, target, compute_type(a.dtype), formula)
        p.add(Matmul(rows, weights, None, target, gemm_epilogue, is_specialized=True))
        if softmax:
            with p.loop(output.sizes, reduce=softmax.axes_of(len(output.sizes))) as k:
                k.store(output, softmax.formula_over(k, k.load(target)))
