"""The activations that DirectML cannot fuse into another operator."""

from dataclasses import dataclass

from anydml.core.tensor import TensorDesc
from anydml.ir.expr import Expr, clamp, multiply_add, sigmoid, where
from anydml.ops.elementwise.base import Elementwise, Unary
from anydml.schema.data_types import FLOATS, SIGNED
from anydml.schema.fields import Float32, Input, Output
from anydml.schema.operator import Application


@dataclass(frozen=True, kw_only=True)
class ActivationParameterizedRelu(Elementwise, value=42, since="1_0"):
    """Returns x where x >= 0, otherwise slope * x."""

    InputTensor: Input
    SlopeTensor: Input
    OutputTensor: Output

    data_types = FLOATS + SIGNED

    @classmethod
    def describe(cls, input: TensorDesc, slope: TensorDesc) -> Application:
        return cls.broadcasting([input, slope], input.DataType)

    def formula(self, x: Expr, slope: Expr) -> Expr:
        return where(x < 0, slope * x, x)


@dataclass(frozen=True, kw_only=True)
class ActivationSwish(Unary, value=167, since="6_2"):
    """Computes x * sigmoid(SigmoidInputScale * x)."""

    SigmoidInputScale: Float32 = 1.0

    def formula(self, x: Expr) -> Expr:
        return x * sigmoid(x if self.SigmoidInputScale == 1 else self.SigmoidInputScale * x)


@dataclass(frozen=True, kw_only=True)
class ActivationHardSwish(Unary, value=168, since="6_2"):
    """Computes x * max(0, min(Alpha * x + Beta, 1))."""

    Alpha: Float32 = 1 / 6
    Beta: Float32 = 0.5

    def formula(self, x: Expr) -> Expr:
        return x * clamp(multiply_add(self.Alpha, x, self.Beta), 0, 1)
