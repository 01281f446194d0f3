"""The activations that work on a whole group of values: the last axis, or in their second versions any axes."""

import math
from dataclasses import dataclass
from typing import Annotated

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc, packed_like
from anydml.ir.expr import Expr, cast, exp, log1p, where
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ops.reduction.formulas import position_of_extreme
from anydml.schema import rules
from anydml.schema.arguments import Integers, to_axes
from anydml.schema.fields import AxisList, Input, Kind, Output, UnlessNested
from anydml.schema.operator import Application, Errors, Operator


class _OverGroups(Operator):
    def axes_of(self, rank: int) -> Sizes:
        return tuple(vars(self).get("Axes", [rank - 1]))

    def formula_over(self, k: LoopBuilder, x: Expr) -> Expr:
        """The result for each element, in a loop that reduces over `axes_of`."""
        raise NotImplementedError

    @classmethod
    def describe(cls, input: TensorDesc) -> Application:
        return Application(cls.from_arguments(input=input, output=packed_like(input)))

    def check(self, strict: bool) -> Errors:
        sizes = self.tensors()["InputTensor"].Sizes
        yield from rules.same_type(self, "InputTensor", "OutputTensor")
        yield from rules.same_sizes(self, "InputTensor", "OutputTensor")
        if "Axes" in vars(self):
            yield from rules.names_axes(self, "Axes", len(sizes))
        elif strict and math.prod(sizes[:-2]) > 1:
            why = f"{self.type_name}1 takes any sizes."
            yield ValidationError(
                "InputTensor", verb="has sizes", actual=sizes, expected="1 on all but the last two axes", why=why
            )

    def lower(self, p: Program) -> None:
        source, target = self.tensors().values()
        with p.loop(source.Sizes, reduce=self.axes_of(len(source.Sizes))) as k:
            k.store(target, self.formula_over(k, k.load(source)))


class _OverAxes(_OverGroups):
    @classmethod
    def describe(cls, input: TensorDesc, *, axes: Integers | None = -1) -> Application:
        axes = to_axes(axes, len(input.Sizes))
        return Application(cls.from_arguments(input=input, output=packed_like(input), axes=axes))


@dataclass(frozen=True, kw_only=True)
class _Softmax(_OverGroups):
    InputTensor: Annotated[TensorDesc | None, Kind.INPUT, UnlessNested] = None
    OutputTensor: Annotated[TensorDesc | None, Kind.OUTPUT, UnlessNested] = None

    def formula_over(self, k: LoopBuilder, x: Expr) -> Expr:
        weight = exp(x - k.max(x))
        return weight * (1 / k.sum(weight))


@dataclass(frozen=True, kw_only=True)
class _LogSoftmax(_OverGroups):
    InputTensor: Input
    OutputTensor: Output

    def formula_over(self, k: LoopBuilder, x: Expr) -> Expr:
        shifted = x - k.max(x)
        # A peak's own 1 is kept out of the sum, where it would round away the others and leave its result at 0.
        is_peak = shifted.equals(0)
        others = k.sum(where(is_peak, 0, exp(shifted))) + (k.sum(cast(is_peak, x.dtype)) - 1)
        return shifted - log1p(others)


@dataclass(frozen=True, kw_only=True)
class _Hardmax(_OverGroups):
    InputTensor: Input
    OutputTensor: Output

    def formula_over(self, k: LoopBuilder, x: Expr) -> Expr:
        axes = sorted(self.axes_of(len(self.InputTensor.Sizes)))
        return cast(k.index(*axes).equals(position_of_extreme(k, x, axes, largest=True)), x.dtype)


class ActivationSoftmax(_Softmax, value=48, since="1_0"):
    """Computes exp(x) / sum(exp(x)), with the sum along the last axis. It can be fused into GEMM."""


class ActivationLogSoftmax(_LogSoftmax, value=41, since="1_0"):
    """Computes x - ln(sum(exp(x))), with the sum along the last axis."""


class ActivationHardmax(_Hardmax, value=36, since="1_0"):
    """Returns 1 at the first largest value along the last axis, and 0 elsewhere."""


@dataclass(frozen=True, kw_only=True)
class ActivationSoftmax1(_OverAxes, _Softmax, value=158, since="5_1"):
    """Computes exp(x) / sum(exp(x)), with the sum over the Axes. It can be fused into GEMM."""

    Axes: AxisList


@dataclass(frozen=True, kw_only=True)
class ActivationLogSoftmax1(_OverAxes, _LogSoftmax, value=159, since="5_1"):
    """Computes x - ln(sum(exp(x))), with the sum over the Axes."""

    Axes: AxisList


@dataclass(frozen=True, kw_only=True)
class ActivationHardmax1(_OverAxes, _Hardmax, value=160, since="5_1"):
    """Returns 1 at the first largest value over the Axes, and 0 elsewhere."""

    Axes: AxisList
