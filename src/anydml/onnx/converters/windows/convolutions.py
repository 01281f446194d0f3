"""Convolutions of floats in both directions, and Col2Im, which adds windows into an image as the backward one does."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.onnx.converters.composition import apply, integers, maximum, minimum, require_one_of
from anydml.onnx.converters.elementwise import activations
from anydml.onnx.converters.movement.padding import zeros_added
from anydml.onnx.converters.windows.geometry import (
    OptionalInts,
    filter_window,
    per_axis,
    read_window,
    trim_padding_only_taps,
    window_keywords,
    with_padding,
)
from anydml.onnx.evaluation.operand_checks import require_shape
from anydml.onnx.evaluation.registry import converts, recognizes
from anydml.onnx.evaluation.tensor import Producer, Tensor, elementwise, empty
from anydml.ops.pooling.window import positions

# What ONNX Runtime's optimiser fuses into a convolution, each with the count of its activation_params.
_ACTIVATIONS: dict[str, tuple[int, Callable[..., Tensor]]] = {
    "Relu": (0, activations.relu),
    "Sigmoid": (0, activations.sigmoid),
    "Tanh": (0, lambda x: elementwise(dml.activation_tanh, x)),
    "HardSwish": (0, activations.hard_swish),
    "LeakyRelu": (1, lambda x, alpha: activations.leaky_relu(x, alpha=alpha)),
    "HardSigmoid": (2, lambda x, alpha, beta: activations.hard_sigmoid(x, alpha=alpha, beta=beta)),
    "Clip": (2, lambda x, low, high: minimum(maximum(x, low), high)),
}


@converts("Conv")
def convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: OptionalInts = None,
    group: int = 1,
    kernel_shape: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    window = filter_window(x.shape, w.shape, kernel_shape, strides, dilations, pads, auto_pad)
    require_shape("The bias", bias, (w.shape[0],))
    if x.shape[0] == 0:
        return empty((0, w.shape[0], *positions(window, x.shape[2:])), x.dtype)
    # On short axes, as in a streaming model, much of a filter may meet only zeros. Finite weights then add nothing.
    trimmed, taps = zip(*map(trim_padding_only_taps, window, x.shape[2:]), strict=True)
    if trimmed != window and w.known is not None and np.isfinite(w.known).all():
        window, w = trimmed, w[(..., *taps)]
    return apply(dml.convolution, x, w, bias, group_count=group, **window_keywords(window))


@recognizes("Conv")
def padded_convolution(producer: Producer) -> Tensor | None:
    """Zeros that a Pad adds in front, as in models from TensorFlow, become the convolution's own padding."""
    x, *operands = producer.inputs
    attributes = producer.node.attributes
    if not (padding := zeros_added(x)) or attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return None
    source, starts, ends = padding
    if any(starts[:2] + ends[:2]):
        return None
    own = per_axis("pads", attributes.get("pads"), 2 * (x.rank - 2), least=0)
    pads = [sum(pair) for pair in zip(own, starts[2:] + ends[2:], strict=True)]
    return convolution(source, *operands, **{**attributes, "auto_pad": "NOTSET", "pads": pads})


@converts("com.microsoft.FusedConv")
def fused_convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    addend: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: str = "NOTSET",
    dilations: OptionalInts = None,
    group: int = 1,
    kernel_shape: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    """A convolution, an addition and an activation, which the compiler fuses again."""
    window: dict[str, Any] = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    y = convolution(x, w, bias, auto_pad=auto_pad, group=group, **window)
    y = y if addend is None else y + addend.broadcast_to(y.shape)
    if not activation:
        return y
    require_one_of("activation", activation, *_ACTIVATIONS)
    count, function = _ACTIVATIONS[activation]
    if count and len(activation_params) != count:
        raise ValidationError(
            "activation_params", actual=activation_params, expected=f"{count} numbers for {activation}"
        )
    return function(y, *activation_params[:count])


@converts("com.microsoft.NhwcConv")
def channels_last_convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: OptionalInts = None,
    group: int = 1,
    kernel_shape: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    """A convolution whose input, filter and output all have their channels last."""
    window: dict[str, Any] = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    y = convolution(x.move_axis(-1, 1), w.move_axis(-1, 1), bias, auto_pad=auto_pad, group=group, **window)
    return y.move_axis(1, -1)


@converts("ConvTranspose")
def transposed_convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: OptionalInts = None,
    group: int = 1,
    kernel_shape: OptionalInts = None,
    output_padding: OptionalInts = None,
    output_shape: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    window = list(filter_window(x.shape, w.shape, kernel_shape, strides, dilations, pads, auto_pad))
    extra = list(per_axis("output_padding", output_padding, len(window), least=0))
    require_shape("The bias", bias, (w.shape[1] * group,))
    if output_shape:  # Some exporters put the batch and the channels in front.
        spatial = output_shape[2:] if len(output_shape) == x.rank else output_shape
        output_shape = per_axis("output_shape", spatial, len(window), least=1)
    if output_shape or auto_pad.startswith("SAME"):
        for axis, (window_1d, length) in enumerate(zip(window, x.shape[2:], strict=True)):
            wanted = output_shape[axis] if output_shape else length * window_1d.stride
            surplus = window_1d.padded(window_1d.least_length(length)) + extra[axis] - wanted
            window[axis] = with_padding(window_1d, surplus, auto_pad)
            extra[axis] += max(-surplus, 0) if output_shape else 0
    keywords = window_keywords(tuple(window))
    return apply(dml.convolution, x, w, bias, direction="backward", output_padding=extra, group_count=group, **keywords)


@converts("com.microsoft.ConvTransposeWithDynamicPads")
def transposed_convolution_with_pads(
    x: Tensor,
    w: Tensor,
    pads: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: OptionalInts = None,
    group: int = 1,
    kernel_shape: OptionalInts = None,
    output_padding: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    window: dict[str, Any] = {"dilations": dilations, "kernel_shape": kernel_shape, "strides": strides}
    window["pads"] = None if pads is None else integers(pads)
    return transposed_convolution(x, w, bias, auto_pad=auto_pad, group=group, output_padding=output_padding, **window)


@converts("Col2Im")
def columns_to_image(
    x: Tensor,
    image_shape: Tensor,
    block_shape: Tensor,
    *,
    dilations: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    lengths = integers(image_shape)
    block = integers(block_shape)
    window = read_window(lengths, block, strides, dilations, pads, "NOTSET")
    sizes = x.shape[0], x.shape[1] // math.prod(block), *lengths
    image = apply(dml.fold, x, sizes=sizes, window_sizes=block, **window_keywords(window))
    return image.astype(x.dtype)
