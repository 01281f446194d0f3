"""Normalisations of layers, groups and instances, and by norms and neighbours."""

import math
from collections.abc import Sequence

import onnx

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT64
from anydml.onnx.converters.composition import apply, distinct_axes, require_one_of, where
from anydml.onnx.converters.elementwise.activations import swish
from anydml.onnx.converters.normalization.statistics import inverse_deviation, mean, normalize, per_channel
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, elementwise
from anydml.onnx.model.structure import OnnxNode
from anydml.onnx.model.types import FLOAT_TYPES, to_dtype, to_element_type
from anydml.schema.arguments import to_axis

_FLOAT = int(onnx.TensorProto.FLOAT)


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """Applies `stash_type`, the statistics' minimum precision. The kernels work in float32, or the data's float64."""
    require_one_of("stash_type", stash_type, *map(to_element_type, FLOAT_TYPES))
    return x.astype(FLOAT64) if stash_type == onnx.TensorProto.DOUBLE else x


def _axes_from(axis: int, x: Tensor) -> range:
    return range(to_axis(axis, x.rank), x.rank)


@converts("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = _FLOAT,
    node: OnnxNode,
) -> tuple[Tensor, ...]:
    """ONNX Runtime's optimisers also write it before opset 17, where the scale may have another type than x."""
    data = _stashed(x, stash_type)
    axes = _axes_from(axis, x)
    y = normalize(data if scale.dtype == x.dtype else data.widened(), axes, epsilon, scale, bias).astype(scale.dtype)
    if not any(node.outputs[1:]):
        return (y,)
    center = mean(wide := data.widened(), axes)
    stash = to_dtype(stash_type, "stash_type")
    return y, center.astype(stash), inverse_deviation(wide - center, axes, epsilon).astype(stash)


@converts("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = _FLOAT, node: OnnxNode
) -> tuple[Tensor, ...]:
    data = _stashed(x, stash_type)
    axes = _axes_from(axis, x)
    y = normalize(data if scale.dtype == x.dtype else data.widened(), axes, epsilon, scale, centered=False)
    if not node.wants(1):
        return (y.astype(scale.dtype),)
    inverse = inverse_deviation(data.widened(), axes, epsilon)
    return y.astype(scale.dtype), inverse.astype(to_dtype(stash_type, "stash_type"))


@converts("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    data = x[..., None] if x.rank == 2 else x
    parameters = per_channel(scale, data, "scale"), per_channel(bias, data, "B")
    return normalize(data, range(2, data.rank), epsilon, *parameters).reshape(x.shape)


@converts("GroupNormalization", since=18)
def group_normalization_18(x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5) -> Tensor:
    """At opsets 18 to 20, each group has one scale and one bias."""
    return _by_groups(x, num_groups, epsilon, scale, bias, num_groups)


@converts("GroupNormalization", since=21)
def group_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = _FLOAT
) -> Tensor:
    return _by_groups(_stashed(x, stash_type), num_groups, epsilon, scale, bias, x.shape[1]).astype(x.dtype)


@converts("com.microsoft.GroupNorm")
def group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    activation: int,
    groups: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    require_one_of("activation", activation, 0, 1)
    data = x.move_axis(-1, 1) if channels_last else x
    y = _by_groups(data.widened() if activation else data, groups, epsilon, gamma, beta, data.shape[1])
    y = swish(y).astype(x.dtype) if activation else y
    return y.move_axis(1, -1) if channels_last else y


def _by_groups(x: Tensor, groups: int, epsilon: float, scale: Tensor, bias: Tensor, parameter_count: int) -> Tensor:
    batch, channels, *spatial = x.shape
    if groups < 1 or channels % groups:
        raise ValidationError("The count of groups", actual=groups, expected=f"a divisor of the {channels} channels")
    if {scale.shape, bias.shape} != {(parameter_count,)}:
        raise ValidationError(
            "The scale and bias", verb="have shapes", actual=[scale.shape, bias.shape], expected=(parameter_count,)
        )
    grouped = x.reshape((batch, groups, channels // groups, math.prod(spatial)))
    parameters = (parameter.reshape((groups, parameter_count // groups, 1)) for parameter in (scale, bias))
    return normalize(grouped, (2, 3), epsilon, *parameters).reshape(x.shape)


@converts("MeanVarianceNormalization")
def mean_variance_normalization_1(x: Tensor, *, across_channels: int = 0, normalize_variance: int = 1) -> Tensor:
    """The experimental form, which ONNX Runtime still runs."""
    axes = [axis for axis in range(x.rank) if across_channels or axis != 1]
    if normalize_variance:
        return mean_variance_normalization(x, axes=axes)
    return (x.widened() - mean(x.widened(), axes)).astype(x.dtype)


@converts("MeanVarianceNormalization", since=9)
def mean_variance_normalization(x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    """Unlike DirectML's, this epsilon is added to the deviation."""
    wide = x.widened().reshape(x.shape or (1,))
    axes = distinct_axes(axes, x.rank) or range(wide.rank)
    centered = wide - mean(wide, axes)
    deviation = elementwise(dml.element_wise_sqrt, mean(centered * centered, axes))
    return (centered / (deviation + epsilon)).astype(x.dtype).reshape(x.shape)


@converts("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    """A norm of 0 gives 0, also where the squares underflow, which no epsilon of DirectML's operator would."""
    require_one_of("p", p, 1, 2)
    wide = x.widened()
    norm = apply(dml.reduce, wide, function=f"l{p}", axes=to_axis(axis, x.rank))
    return (wide / where(norm.equals(0), math.inf, norm)).astype(x.dtype)


@converts("LRN")
def local_response(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    images = x if x.rank == 4 else x.reshape((x.shape[0], x.shape[1], 1, math.prod(x.shape[2:])))
    y = apply(dml.local_response_normalization, images, local_size=size, alpha=alpha, beta=beta, bias=bias)
    return y.reshape(x.shape)
