"""ONNX Runtime's operators on quantised tensors. Each dequantises, applies an operator of floats, and quantises."""

from typing import Any

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.onnx.converters.composition import apply, concatenate, where
from anydml.onnx.converters.elementwise import activations
from anydml.onnx.converters.quantization.integer_products import require_bytes
from anydml.onnx.converters.quantization.quantized_tensor import as_scalar, per_tensor, requantize
from anydml.onnx.converters.windows import pooling
from anydml.onnx.converters.windows.geometry import OptionalInts
from anydml.onnx.evaluation.operand_checks import broadcast_shape
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor
from anydml.onnx.model.structure import OnnxNode
from anydml.schema.arguments import to_axis


def _real(x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    require_bytes(x, zero_point)
    return per_tensor(x, scale, zero_point).dequantized()


@converts("com.microsoft.QLinearAdd")
def add(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    if not (a.size and b.size):
        return requantize(_real(a, a_scale, a_zero) + _real(b, b_scale, b_zero), scale, zero, a.dtype)
    operands = (
        *per_tensor(a, a_scale, a_zero),
        *per_tensor(b, b_scale, b_zero),
        as_scalar(scale),
        zero and as_scalar(zero),
    )
    return apply(dml.element_wise_quantized_linear_add, *operands).reshape(broadcast_shape(a.shape, b.shape))


@converts("com.microsoft.QLinearMul")
def multiply(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    return requantize(_real(a, a_scale, a_zero) * _real(b, b_scale, b_zero), scale, zero, a.dtype)


@converts("com.microsoft.QLinearWhere")
def select(
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    return requantize(where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero, a.dtype)


@converts("com.microsoft.QLinearSigmoid")
def sigmoid(x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    return requantize(activations.sigmoid(_real(x, x_scale, x_zero)), scale, zero, x.dtype)


@converts("com.microsoft.QLinearLeakyRelu")
def leaky_relu(
    x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Tensor | None = None, *, alpha: float = 0.01
) -> Tensor:
    return requantize(activations.leaky_relu(_real(x, x_scale, x_zero), alpha=alpha), scale, zero, x.dtype)


@converts("com.microsoft.QLinearSoftmax")
def softmax(
    x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Tensor, *, opset: int, axis: int = -1
) -> Tensor:
    """`opset` is that of the Softmax that it replaces, which before 13 takes all the axes from `axis` on."""
    real = _real(x, x_scale, x_zero)
    first = to_axis(axis, x.rank)
    axes = list(range(first, x.rank)) if opset < 13 else first
    return requantize(apply(dml.activation_softmax1, real, axes=axes) if x.size else real, scale, zero, x.dtype)


@converts("com.microsoft.QLinearConcat")
def concat(scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    if not inputs or len(inputs) % 3:
        expected = "2, and then a tensor, a scale and a zero point for each part"
        raise ValidationError("The count of inputs", actual=2 + len(inputs), expected=expected)
    parts = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    return concatenate([requantize(_real(*part), scale, zero, zero.dtype) for part in parts], axis)


@converts("com.microsoft.NhwcMaxPool")
def channels_last_max_pool(
    x: Tensor,
    *,
    node: OnnxNode,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    """The optimiser puts it between quantised convolutions. A maximum needs no scale."""
    window: dict[str, Any] = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    y, *_ = pooling.max_pool(x.move_axis(-1, 1), node=node, auto_pad=auto_pad, ceil_mode=ceil_mode, **window)
    return y.move_axis(1, -1)


@converts("com.microsoft.QLinearAveragePool")
def average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    means = pooling.average_pool(
        _real(x.move_axis(-1, 1) if channels_last else x, x_scale, x_zero),
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    y = requantize(means, scale, zero, x.dtype)
    return y.move_axis(1, -1) if channels_last else y


@converts("com.microsoft.QLinearGlobalAveragePool")
def global_average_pool(
    x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor, *, channels_last: int = 0
) -> Tensor:
    plane = x.shape[1:-1] if channels_last else x.shape[2:]
    return average_pool(x, x_scale, x_zero, scale, zero, kernel_shape=plane, channels_last=channels_last)
