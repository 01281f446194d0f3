"""The operators that clamp values between bounds, and their gradients."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from anydml.core.enums import TensorDataType
from anydml.core.tensor import NUMPY_TYPES, TensorDesc
from anydml.ir.expr import Expr, cast, clamp, is_integer, limits, where
from anydml.ops.elementwise.base import SCALED_INTEGERS, Elementwise, Scaled
from anydml.schema import rules
from anydml.schema.coercion import element_value
from anydml.schema.data_types import FLOATS, NUMBERS, SIGNED, UNSIGNED
from anydml.schema.fields import Element, Float32, Input, Kind, Output, Scalar, TypedBy, UnlessNested
from anydml.schema.operator import Application, Errors
from anydml.schema.wide_attributes import cast_exactly, needs_later_version

Lower = Annotated[Float32, Element.LOWER_BOUND]
Upper = Annotated[Float32, Element.UPPER_BOUND]
TypedLower = Annotated[Scalar, TypedBy("MinMaxDataType"), Element.LOWER_BOUND]
TypedUpper = Annotated[Scalar, TypedBy("MinMaxDataType"), Element.UPPER_BOUND]


def _as_bound(bound: float, tensor: TensorDesc | None) -> float:
    """Casts a bound to the tensor's type. A fused clip has no tensor, and is rounded with its host's result."""
    return element_value(bound, NUMPY_TYPES[tensor.DataType]) if tensor else bound


def _as_output(x: Expr, tensor: TensorDesc | None) -> Expr:
    """Casts scaled integers back to their type before they are compared with bounds that FLOAT64 might not hold."""
    return cast(x, dtype) if tensor and is_integer(dtype := NUMPY_TYPES[tensor.DataType]) else x


@dataclass(frozen=True, kw_only=True)
class ElementWiseClip(Scaled, value=8, since="1_0"):
    """Computes max(Min, min(x, Max)), with the bounds cast to the type of x. Min wins if it is above Max.

    It can also be the FusedActivation of a convolution or a GEMM.
    """

    InputTensor: Annotated[TensorDesc | None, Kind.INPUT, UnlessNested] = None  # type: ignore[assignment]
    OutputTensor: Annotated[TensorDesc | None, Kind.OUTPUT, UnlessNested] = None  # type: ignore[assignment]
    Min: Lower
    Max: Upper

    data_types = NUMBERS
    caveat = SCALED_INTEGERS

    @classmethod
    def describe(  # type: ignore[override]
        cls, input: TensorDesc, *, min: float, max: float, scale_bias: tuple[float, float] | None = None
    ) -> Application:
        if needs_later_version(cls, input, Min=min, Max=max):
            low, high = cast_exactly(min, input), cast_exactly(max, input)
            return ElementWiseClip1.describe(input, min=low, max=high, scale_bias=scale_bias)
        return super().describe(input, scale_bias=scale_bias, min=min, max=max)

    def function(self, x: Expr) -> Expr:
        tensor = self.InputTensor
        return clamp(_as_output(x, tensor), _as_bound(self.Min, tensor), _as_bound(self.Max, tensor))


@dataclass(frozen=True, kw_only=True)
class ElementWiseClip1(Scaled, value=153, since="5_0"):
    """Computes max(Min, min(x, Max)), with bounds of the type of x. Min wins if it is above Max."""

    MinMaxDataType: TensorDataType
    Min: TypedLower
    Max: TypedUpper

    data_types = NUMBERS
    caveat = SCALED_INTEGERS

    @classmethod
    def describe(  # type: ignore[override]
        cls, input: TensorDesc, *, min: float, max: float, scale_bias: tuple[float, float] | None = None
    ) -> Application:
        return super().describe(input, scale_bias=scale_bias, min_max_data_type=input.DataType, min=min, max=max)

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from rules.types_scalars(self, "MinMaxDataType", "OutputTensor")

    def function(self, x: Expr) -> Expr:
        return clamp(_as_output(x, self.InputTensor), self.Min, self.Max)


@dataclass(frozen=True, kw_only=True)
class ElementWiseThreshold(Scaled, value=32, since="1_0"):
    """Computes max(x, Min)."""

    Min: Lower

    data_types = FLOATS + SIGNED + UNSIGNED
    caveat = f"Min is cast to the tensor's type, as in ELEMENT_WISE_CLIP. {SCALED_INTEGERS}"

    @classmethod
    def describe(  # type: ignore[override]
        cls, input: TensorDesc, *, min: float, scale_bias: tuple[float, float] | None = None
    ) -> Application:
        is_supported = input.DataType in (*cls.data_types, TensorDataType.FLOAT64)  # CLIP1 takes more types.
        if needs_later_version(cls, input, Min=min) and is_supported:
            low, high = cast_exactly(min, input), cast_exactly(math.inf, input)
            return ElementWiseClip1.describe(input, min=low, max=high, scale_bias=scale_bias)
        return super().describe(input, scale_bias=scale_bias, min=min)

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
    """Computes the gradient of ACTIVATION_RELU: the incoming gradient where x > 0, otherwise 0."""

    data_types = FLOATS + SIGNED
    in_place_inputs = ()

    def formula(self, x: Expr, gradient: Expr) -> Expr:
        return where(x > 0, gradient, 0)


def _between(x: Expr, gradient: Expr, low: float, high: float) -> Expr:
    return where((x <= low) | (x >= high), 0, gradient)


def _bounds_in_range(low: float, high: float, tensor: TensorDesc) -> tuple[bool, bool]:
    """Whether each bound is within the type's range. The FLOAT nearest to the greatest integer counts as within it."""
    least, greatest = limits(NUMPY_TYPES[tensor.DataType])
    return not low < least, not high > float(np.float32(greatest))


@dataclass(frozen=True, kw_only=True)
class ElementWiseClipGrad(Gradient, value=142, since="3_1"):
    """Computes the gradient of a clip: 0 where x is at or beyond Min or Max, otherwise the incoming gradient."""

    Min: Lower
    Max: Upper

    data_types = NUMBERS
    caveat = "The bounds are cast to the tensor's type, as in ELEMENT_WISE_CLIP. A bound beyond it clips no integer."

    @classmethod
    def describe(  # type: ignore[override]
        cls, input: TensorDesc, input_gradient: TensorDesc, *, min: float, max: float
    ) -> Application:
        # CLIP_GRAD1 cannot express a bound that no element reaches.
        if needs_later_version(cls, input, Min=min, Max=max) and all(_bounds_in_range(min, max, input)):
            low, high = cast_exactly(min, input), cast_exactly(max, input)
            return ElementWiseClipGrad1.describe(input, input_gradient, min=low, max=high)
        return super().describe(input, input_gradient, min=min, max=max)

    def formula(self, x: Expr, gradient: Expr) -> Expr:
        low, high = _as_bound(self.Min, self.InputTensor), _as_bound(self.Max, self.InputTensor)
        match _bounds_in_range(self.Min, self.Max, self.InputTensor):
            case True, True:
                return _between(x, gradient, low, high)
            case True, False:
                return where(x <= low, 0, gradient)
            case False, True:
                return where(x >= high, 0, gradient)
        return gradient


@dataclass(frozen=True, kw_only=True)
class ElementWiseClipGrad1(Gradient, value=154, since="5_0"):
    """Computes the gradient of a clip: 0 where x is at or beyond Min or Max, otherwise the incoming gradient.

    The bounds have the type of x.
    """

    MinMaxDataType: TensorDataType
    Min: TypedLower
    Max: TypedUpper

    data_types = NUMBERS

    @classmethod
    def describe(  # type: ignore[override]
        cls, input: TensorDesc, input_gradient: TensorDesc, *, min: float, max: float
    ) -> Application:
        return super().describe(input, input_gradient, min_max_data_type=input.DataType, min=min, max=max)

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        yield from rules.types_scalars(self, "MinMaxDataType", "OutputGradientTensor")

    def formula(self, x: Expr, gradient: Expr) -> Expr:
        return _between(x, gradient, self.Min, self.Max)
