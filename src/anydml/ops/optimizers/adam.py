"""The Adam optimiser."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc, expand_rank, packed_like
from anydml.ir.expr import Expr, cast, expm1, multiply_add, power, sqrt
from anydml.ir.program import Program
from anydml.schema import rules
from anydml.schema.data_types import FLOATS
from anydml.schema.fields import Float32, Input, Output, Takes
from anydml.schema.operator import Application, Errors, Operator
from anydml.symbolic import one_instruction

_log = one_instruction(math.log)


@dataclass(frozen=True, kw_only=True)
class AdamOptimizer(Operator, value=136, since="3_0"):
    """Takes one step of Adam, for the gradient g and the step number t, which counts from 1.

    The moments become m = Beta1 * m + (1 - Beta1) * g and v = Beta2 * v + (1 - Beta2) * g^2. The parameters fall by
    LearningRate * sqrt(1 - Beta2^t) / (1 - Beta1^t) * m / (sqrt(v) + Epsilon). Unlike in PyTorch, Epsilon is
    added before the bias correction of v.
    """

    InputParametersTensor: Input
    InputFirstMomentTensor: Input
    InputSecondMomentTensor: Input
    GradientTensor: Input
    TrainingStepTensor: Annotated[Input, Takes((*FLOATS, TensorDataType.UINT32))]
    OutputParametersTensor: Output
    OutputFirstMomentTensor: Output
    OutputSecondMomentTensor: Output
    LearningRate: Float32
    Beta1: Float32 = 0.9
    Beta2: Float32 = 0.999
    Epsilon: Float32 = 1e-8

    caveat = (
        "DirectML's reference asks for a UINT32 step in its text, and a float in its table. Both run, and strict "
        "follows the table. At step 0 the formula gives NaN."
    )

    @classmethod
    def describe(
        cls,
        input_parameters: TensorDesc,
        input_first_moment: TensorDesc,
        input_second_moment: TensorDesc,
        gradient: TensorDesc,
        training_step: TensorDesc,
        **attributes: Any,
    ) -> Application:
        step = expand_rank(training_step, len(input_parameters.Sizes))
        updated = input_parameters, input_first_moment, input_second_moment
        tensors = *updated, gradient, step, *map(packed_like, updated)
        named = {field.argument: tensor for field, tensor in zip(cls.fields(), tensors, strict=False)}
        return Application(cls.from_arguments(**named, **attributes))

    def check(self, strict: bool) -> Errors:
        others = [name for name in self.tensors() if name != "TrainingStepTensor"]
        yield from rules.same_type(self, *others)
        yield from rules.same_sizes(self, *others)
        step = self.TrainingStepTensor
        yield from rules.has_sizes(self, "TrainingStepTensor", (1,) * len(step.Sizes), "It holds one number.")
        if strict and step.DataType is TensorDataType.UINT32:
            yield ValidationError("TrainingStepTensor", verb="has type", actual="UINT32", expected="FLOAT32 or FLOAT16")

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        return input != "TrainingStepTensor"

    def lower(self, p: Program) -> None:
        sizes = self.GradientTensor.Sizes
        with p.loop(sizes) as k:
            x, g = k.load(self.InputParametersTensor), k.load(self.GradientTensor)
            t = cast(k.load(replace(p.view(self.TrainingStepTensor), sizes=sizes, strides=(0,) * len(sizes))), x.dtype)
            rate = self.LearningRate * sqrt(_bias_correction(self.Beta2, t)) / _bias_correction(self.Beta1, t)
            m = multiply_add(self.Beta1, k.load(self.InputFirstMomentTensor), (1 - self.Beta1) * g)
            v = multiply_add(self.Beta2, k.load(self.InputSecondMomentTensor), (1 - self.Beta2) * g * g)
            k.store(self.OutputParametersTensor, x - rate * m / (sqrt(v) + self.Epsilon))
            k.store(self.OutputFirstMomentTensor, m)
            k.store(self.OutputSecondMomentTensor, v)


def _bias_correction(beta: float, t: Expr) -> Expr:
    """1 - beta^t, through expm1. The plain formula would lose three digits in the first steps."""
    return -expm1(t * _log(beta)) if beta > 0 else 1 - power(beta, t)
