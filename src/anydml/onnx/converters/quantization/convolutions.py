"""Convolutions of quantised bytes. Their padding counts as the input's zero point."""

from anydml import functions as dml
from anydml.onnx.converters.composition import apply
from anydml.onnx.converters.quantization.integer_products import integer_convolution, require_bytes
from anydml.onnx.converters.quantization.quantized_tensor import along_axis, as_scalar, none_if_zero
from anydml.onnx.converters.windows.geometry import OptionalInts, filter_window, window_keywords
from anydml.onnx.evaluation.operand_checks import require_shape
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor


@converts("ConvInteger")
def convolution_integer(
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: OptionalInts = None,
    group: int = 1,
    kernel_shape: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    window = window_keywords(filter_window(x.shape, w.shape, kernel_shape, strides, dilations, pads, auto_pad))
    x_zero = x_zero and as_scalar(x_zero)
    w_zero = w_zero and along_axis(w_zero, w, 0)
    return integer_convolution(x, x_zero, w, w_zero, group_count=group, **window)


@converts("QLinearConv", "com.microsoft.QLinearConv")
def quantized_convolution(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    channels_last: int = 0,
    dilations: OptionalInts = None,
    group: int = 1,
    kernel_shape: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    """`channels_last` is ONNX Runtime's, and leaves the filter's layout as it is."""
    require_bytes(x, x_zero)
    require_bytes(w, w_zero)
    require_shape("The bias", bias, w.shape[:1])
    x = x.move_axis(-1, 1) if channels_last else x
    window = window_keywords(filter_window(x.shape, w.shape, kernel_shape, strides, dilations, pads, auto_pad))
    w_scale, w_zero = (along_axis(parameter, w, 0).reshape((-1,)) for parameter in (w_scale, w_zero))
    operands = x, as_scalar(x_scale), none_if_zero(as_scalar(x_zero)), w, w_scale, none_if_zero(w_zero), bias
    y = apply(
        dml.quantized_linear_convolution, *operands, as_scalar(scale), as_scalar(zero), group_count=group, **window
    )
    return y.move_axis(1, -1) if channels_last else y
