"""The operators that hold values between bounds, and their gradients."""

from dataclasses import dataclass
from typing import Annotated, Any

from anydml.core.enums import TensorDataType
from anydml.core.tensor import NUMPY_TYPES, TensorDesc
from anydml.ir.expr import Expr, clamp, where
from anydml.ops import rules
from anydml.ops.conversion import as_element
from anydml.ops.data_types import FLOATS, NUMBERS, SIGNED, UNSIGNED
from anydml.ops.elementwise.base import SCALED_INTEGERS, Elementwise, Scaled
from anydml.ops.fields import Float32, Input, Kind, Output, Scalar, TypedBy, UnlessNested
from anydml.ops.operator import Application, Findings

Bound = Annotated[Scalar, TypedBy("MinMaxDataType")]


def _as_bound(bound: float, tensor: TensorDesc | None) -> float:
    """What CAST would make of a bound. A fused clip has no tensor, and is rounded with its host's result."""
    element: float = as_element(bound, NUMPY_TYPES[tensor.DataType]).item() if tensor else bound
    return element


@dataclass(frozen=True, kw_only=True)
class ElementWiseClip(Scaled, value=8, since="1_0"):
    """max(Min, min(x, Max)), with the bounds cast to the type of x. Min wins if it is above Max.

    It can also be the FusedActivation of a convolution or a GEMM.
    """

    InputTensor: Annotated[TensorDesc | None, Kind.INPUT, UnlessNested] = None  # type: ignore[assignment]
    OutputTensor: Annotated[TensorDesc | None, Kind.OUTPUT, UnlessNested] = None  # type: ignore[assignment]
    Min: Float32
    Max: Float32

    data_types = NUMBERS
    caveat = SCALED_INTEGERS

    def function(self, x: Expr) -> Expr:
        return clamp(x, _as_bound(self.Min, self.InputTensor), _as_bound(self.Max, self.InputTensor))


@dataclass(frozen=True, kw_only=True)
class ElementWiseClip1(Scaled, value=153, since="5_0"):
    """max(Min, min(x, Max)), with bounds of the type of x. Min wins if it is above Max."""

    MinMaxDataType: TensorDataType
    Min: Bound
    Max: Bound

    data_types = NUMBERS
    caveat = SCALED_INTEGERS

    @classmethod
    def describe(  # type: ignore[override]
        cls, input: TensorDesc, *, min: float, max: float, scale_bias: tuple[float, float] | None = None
    ) -> Application:
        return super().describe(input, scale_bias=scale_bias, min_max_data_type=input.DataType, min=min, max=max)

    def check(self, strict: bool) -> Findings:
        yield from super().check(strict)
        yield from rules.types_scalars(self, "MinMaxDataType", "OutputTensor")

    def function(self, x: Expr) -> Expr:
        return clamp(x, self.Min, self.Max)


@dataclass(frozen=True, kw_only=True)
class ElementWiseThreshold(Scaled, value=32, since="1_0"):
    """max(x, Min)."""

    Min: Float32

    data_types = FLOATS + SIGNED + UNSIGNED
    caveat = f"Min is cast to the tensor's type, as in ELEMENT_WISE_CLIP. {SCALED_INTEGERS}"

    def function(self, x: Expr) -> Expr:
        return clamp(x, low=_as_bound(self.Min, self.InputTensor))


@dataclass(frozen=True, kw_only=True)
class Gradient(Elementwise):
    InputTensor: Input
    InputGradientTensor: Input
    OutputGradientTensor: Output

    @classmethod
    def describe(cls, input: TensorDesc, input_gradient: TensorDesc, **attributes: Any) -> Application:
        return cls.broadcasting([input, input_gradient], input.DataType, **attributes)


class ActivationReluGrad(Gradient, value=129, since="3_0"):
    """The incoming gradient where x > 0, otherwise 0."""

    data_types = FLOATS + SIGNED
    in_place_inputs = ()

    def formula(self, x: Expr, gradient: Expr) -> Expr:
        return where(x > 0, gradient, 0)


def _between(x: Expr, gradient: Expr, low: float, high: float) -> Expr:
    return where((x <= low) | (x >= high), 0, gradient)


@dataclass(frozen=True, kw_only=True)
class ElementWiseClipGrad(Gradient, value=142, since="3_1"):
    """0 where x is at or beyond Min or Max, otherwise the incoming gradient."""

    Min: Float32
    Max: Float32

    data_types = NUMBERS
    caveat = "The bounds are cast to the tensor's type, as in ELEMENT_WISE_CLIP."

    def formula(self, x: Expr, gradient: Expr) -> Expr:
        return _between(x, gradient, _as_bound(self.Min, self.InputTensor), _as_bound(self.Max, self.InputTensor))


@dataclass(frozen=True, kw_only=True)
class ElementWiseClipGrad1(Gradient, value=154, since="5_0"):
    """0 where x is at or beyond Min or Max, otherwise the incoming gradient. The bounds have the type of x."""

    MinMaxDataType: TensorDataType
    Min: Bound
    Max: Bound

    data_types = NUMBERS

    @classmethod
    def describe(  # type: ignore[override]
        cls, input: TensorDesc, input_gradient: TensorDesc, *, min: float, max: float
    ) -> Application:
        return super().describe(input, input_gradient, min_max_data_type=input.DataType, min=min, max=max)

    def check(self, strict: bool) -> Findings:
        yield from super().check(strict)
        yield from rules.types_scalars(self, "MinMaxDataType", "OutputGradientTensor")

    def formula(self, x: Expr, gradient: Expr) -> Expr:
        return _between(x, gradient, self.Min, self.Max)
