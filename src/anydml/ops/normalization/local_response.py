"""Local response normalisation and its gradient."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, packed_like
from anydml.ir.expr import Expr, cast, compute_type, constant, multiply_add, power, sqrt
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary_like
from anydml.schema import rules
from anydml.schema.fields import Bool, Float32, Input, Output, UInt
from anydml.schema.operator import Application, Basis, Errors, Operator


class _LocalResponse(Operator):
    ranks = range(4, 5)
    rank_agnostic = False
    basis = Basis.INFERRED
    caveat = (
        "An even LocalSize reaches further ahead than behind, as in ONNX. Without CrossChannel the region is a square, "
        "and Alpha is still divided by LocalSize alone, as in DirectML's formula."
    )

    CrossChannel: bool
    LocalSize: int
    Alpha: float
    Beta: float
    Bias: float

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, *self.tensors())
        yield from rules.same_sizes(self, *self.tensors())
        yield from rules.within(self, "LocalSize", 1)

    def _sum_around(self, k: LoopBuilder, view: View, reach_back: int, add: Callable[[Expr, Expr], Expr]) -> Expr:
        """Sums over each element's region, which starts `reach_back` before it.

        `add` takes a value and the sum so far.
        """

        def sum_over(axes: Sizes, indices: list[Expr], total: Expr) -> Sequence[Expr]:
            if not axes:
                return [add(k.gather(view, indices), total)]
            axis = axes[0]
            before, after = (
                min(reach, view.sizes[axis] - 1) for reach in (reach_back, self.LocalSize - 1 - reach_back)
            )

            def step(offset: Expr, total: Expr) -> Sequence[Expr]:
                moved = indices[axis] + cast(offset, k.index_type) - before
                return sum_over(axes[1:], [*indices[:axis], moved, *indices[axis + 1 :]], total)

            return k.iterate(before + 1 + after, step, total)

        own = [k.index(axis) for axis in range(4)]
        return sum_over((1,) if self.CrossChannel else (2, 3), own, constant(0, compute_type(view.dtype)))[0]

    def _divisor(self, k: LoopBuilder, source: View) -> tuple[Expr, Expr]:
        """The divisor, before and after it is raised to the power Beta."""
        squares = self._sum_around(k, source, (self.LocalSize - 1) // 2, lambda x, total: multiply_add(x, x, total))
        base = multiply_add(squares, self.Alpha / self.LocalSize, self.Bias)
        root = sqrt(base)
        match self.Beta:
            case 0.5:
                return base, root
            case 0.75:
                return base, root * sqrt(root)
            case 1:
                return base, base
        return base, power(base, self.Beta)


@dataclass(frozen=True, kw_only=True)
class LocalResponseNormalization(_LocalResponse, value=74, since="1_0"):
    """Computes x / (Bias + Alpha / LocalSize * sum of x^2)^Beta.

    With CrossChannel the sum is over LocalSize neighbouring channels, and otherwise over a square of pixels.
    """

    InputTensor: Input
    OutputTensor: Output
    CrossChannel: Bool = True
    LocalSize: UInt
    Alpha: Float32 = 1e-4
    Beta: Float32 = 0.75
    Bias: Float32 = 1.0

    @classmethod
    def describe(cls, input: TensorDesc, **attributes: Any) -> Application:
        return Application(cls.from_arguments(input=input, output=packed_like(input), **attributes))

    def lower(self, p: Program) -> None:
        with p.loop(self.InputTensor.Sizes) as k:
            k.store(self.OutputTensor, k.load(self.InputTensor) / self._divisor(k, p.view(self.InputTensor))[1])


@dataclass(frozen=True, kw_only=True)
class LocalResponseNormalizationGrad(_LocalResponse, value=144, since="3_1"):
    """Computes the gradient of LOCAL_RESPONSE_NORMALIZATION with the same attributes."""

    InputTensor: Input
    InputGradientTensor: Input
    OutputGradientTensor: Output
    CrossChannel: Bool = True
    LocalSize: UInt
    Alpha: Float32 = 1e-4
    Beta: Float32 = 0.75
    Bias: Float32 = 1.0

    @classmethod
    def describe(cls, input: TensorDesc, input_gradient: TensorDesc, **attributes: Any) -> Application:
        output = packed_like(input)
        return Application(
            cls.from_arguments(input=input, input_gradient=input_gradient, output_gradient=output, **attributes)
        )

    def lower(self, p: Program) -> None:
        """An element acts directly, and through the divisor of each element whose region holds it."""
        source = p.view(self.InputTensor)
        direct, indirect = temporary_like("direct", source), temporary_like("indirect", source)
        with p.loop(source.sizes) as k:
            base, divisor = self._divisor(k, source)
            k.store(direct, scaled := k.load(self.InputGradientTensor) / divisor)
            k.store(indirect, scaled * k.load(source) / base)
        with p.loop(source.sizes) as k:
            around = self._sum_around(k, indirect, self.LocalSize // 2, lambda term, total: total + term)
            gain = k.load(source) * (-2 * self.Alpha * self.Beta / self.LocalSize)
            k.store(self.OutputGradientTensor, multiply_add(gain, around, k.load(direct)))
