"""Normalisation of groups of values by their own statistics, which many converters and patterns share."""

import math
from collections.abc import Sequence

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT32
from anydml.onnx.converters.composition import apply
from anydml.onnx.evaluation.tensor import Tensor, elementwise, full
from anydml.onnx.model.types import HALF_TYPES


def normalize(
    x: Tensor,
    axes: Sequence[int],
    epsilon: float,
    scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    centered: bool = True,
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias. Unless it is centred, the mean counts as 0."""
    parameters = in_parameter_type(x, scale, bias)
    for parameter in filter(None, parameters):
        parameter.broadcast_to(x.shape)  # which refuses one that does not fit
    if not x.size:
        return x
    aligned = [p and p.reshape((1,) * (x.rank - p.rank) + p.shape) for p in parameters]
    return apply(dml.mean_variance_normalization2, x, *aligned, axes=list(axes), use_mean=centered, epsilon=epsilon)


def inverse_deviation(centered: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    return 1 / elementwise(dml.element_wise_sqrt, mean(centered * centered, axes) + epsilon)


def mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The mean over axes, which are kept with size 1."""
    if not x.size:
        return full([1 if axis in axes else size for axis, size in enumerate(x.shape)], math.nan, x.dtype)
    return apply(dml.reduce, x, function="average", axes=list(axes))


def in_parameter_type(x: Tensor, *parameters: Tensor | None) -> list[Tensor | None]:
    """Casts parameters as DirectML requires: to the data's type, or all to float32 beside half precision."""
    is_mixed = x.dtype in HALF_TYPES and any(p.dtype != x.dtype for p in parameters if p)
    return [p and p.astype(FLOAT32 if is_mixed else x.dtype) for p in parameters]


def per_channel(parameter: Tensor, x: Tensor, name: str) -> Tensor:
    """Reshapes a vector with one value for each channel, so that it broadcasts to x."""
    if x.rank < 2:
        raise ValidationError("The input", verb="has shape", actual=x.shape, expected="a batch and channels")
    if parameter.shape != x.shape[1:2]:
        raise ValidationError(
            name, verb="has shape", actual=parameter.shape, expected=x.shape[1:2], why="Each channel has one value."
        )
    return parameter.reshape((1, x.shape[1]) + (1,) * (x.rank - 2))
