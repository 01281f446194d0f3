"""ONNX's attributes for a window that slides over the axes after batch and channel, as in convolution and pooling."""

from collections.abc import Sequence
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, ceil_div
from anydml.onnx.converters.composition import choice
from anydml.ops.pooling.window import Window, Window1d

Numbers = Sequence[int] | None


def read_window(
    lengths: Sizes, kernel_shape: Sequence[int], strides: Numbers, dilations: Numbers, pads: Numbers, auto_pad: str
) -> Window:
    """`lengths` are the input's spatial sizes, and the rest are a node's attributes, with None for an absent one."""
    choice("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
    count = len(lengths)
    if not count:
        why = "The dimensions are batch, channel, and then the spatial ones."
        raise ValidationError("The input", verb="has dimension count", actual="fewer", expected="at least 3", why=why)
    if len(kernel_shape) != count:
        raise ValidationError(
            "The window", actual=tuple(kernel_shape), expected=f"{count} sizes, one for each spatial axis"
        )
    pads = per_axis("pads", pads, 2 * count, least=0)
    if auto_pad not in ("NOTSET", "") and any(pads):
        raise ValidationError("pads", actual=pads, expected=f"none, since auto_pad is {auto_pad}")
    sizes = per_axis("kernel_shape", kernel_shape, count, least=1)
    steps = per_axis("strides", strides, count, least=1), per_axis("dilations", dilations, count, least=1)
    window = tuple(map(Window1d, sizes, *steps, pads[:count], pads[count:]))
    if not auto_pad.startswith("SAME"):
        return window
    return tuple(
        with_padding(slide, slide.least_length(-(-length // slide.stride)) - length, auto_pad)
        for slide, length in zip(window, lengths, strict=True)
    )


def filter_window(
    input_shape: Sizes,
    filter_shape: Sizes,
    kernel_shape: Numbers,
    strides: Numbers,
    dilations: Numbers,
    pads: Numbers,
    auto_pad: str,
) -> Window:
    """A convolution's window, whose sizes are the filter's last ones. `kernel_shape` may only repeat them."""
    if kernel_shape and tuple(kernel_shape) != filter_shape[2:]:
        raise ValidationError("kernel_shape", actual=tuple(kernel_shape), expected=f"the filter's {filter_shape[2:]}")
    return read_window(input_shape[2:], filter_shape[2:], strides, dilations, pads, auto_pad)


def per_axis(name: str, values: Numbers, count: int, least: int) -> Sizes:
    """The least value is also the default."""
    if not values:
        return (least,) * count
    if len(values) != count or min(values) < least:
        raise ValidationError(name, actual=tuple(values), expected=f"{count} numbers of at least {least}")
    return tuple(values)


def with_padding(slide: Window1d, total: int, auto_pad: str) -> Window1d:
    """Shares the padding between the two ends. An odd element goes to the start, except with SAME_UPPER."""
    total = max(total, 0)
    start = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return slide._replace(start_padding=start, end_padding=total - start)


def without_idle_taps(slide: Window1d, length: int) -> tuple[Window1d, slice]:
    """The same window less the taps at its ends that only ever meet padding, and the taps that are left."""
    last_start = (slide.positions(length) - 1) * slide.stride - slide.start_padding
    first = max(ceil_div(-last_start, slide.dilation), 0)
    end = max(ceil_div(slide.start_padding + length, slide.dilation), slide.size - slide.end_padding // slide.dilation)
    first, end = min(first, slide.start_padding // slide.dilation), min(end, slide.size)
    if first >= end or slide.positions(length) < 1:
        return slide, slice(None)
    start_padding = slide.start_padding - first * slide.dilation
    end_padding = slide.end_padding - (slide.size - end) * slide.dilation
    return slide._replace(size=end - first, start_padding=start_padding, end_padding=end_padding), slice(first, end)


def window_keywords(window: Window) -> dict[str, Any]:
    """The window as anydml's functions take it, but for its sizes."""
    return {
        "strides": [slide.stride for slide in window],
        "dilations": [slide.dilation for slide in window],
        "start_padding": [slide.start_padding for slide in window],
        "end_padding": [slide.end_padding for slide in window],
    }
