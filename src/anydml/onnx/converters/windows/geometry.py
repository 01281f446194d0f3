"""ONNX's attributes for a window that slides over the axes after batch and channel, as in convolution and pooling."""

from collections.abc import Sequence
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, ceil_div
from anydml.onnx.converters.composition import require_one_of
from anydml.ops.pooling.window import Window, Window1d
from anydml.symbolic import larger, one_instruction, pinned

OptionalInts = Sequence[int] | None


def read_window(
    lengths: Sizes,
    kernel_shape: Sequence[int],
    strides: OptionalInts,
    dilations: OptionalInts,
    pads: OptionalInts,
    auto_pad: str,
) -> Window:
    """Parses a node's window attributes, where None is an absent one. `lengths` are the input's spatial sizes."""
    require_one_of("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")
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
        with_padding(window_1d, window_1d.least_length(-(-length // window_1d.stride)) - length, auto_pad)
        for window_1d, length in zip(window, lengths, strict=True)
    )


def filter_window(
    input_shape: Sizes,
    filter_shape: Sizes,
    kernel_shape: OptionalInts,
    strides: OptionalInts,
    dilations: OptionalInts,
    pads: OptionalInts,
    auto_pad: str,
) -> Window:
    """A convolution's window, whose sizes are the filter's last ones. `kernel_shape` may only repeat them."""
    if kernel_shape and tuple(kernel_shape) != filter_shape[2:]:
        raise ValidationError("kernel_shape", actual=tuple(kernel_shape), expected=f"the filter's {filter_shape[2:]}")
    return read_window(input_shape[2:], filter_shape[2:], strides, dilations, pads, auto_pad)


def per_axis(name: str, values: OptionalInts, count: int, least: int) -> Sizes:
    """Checks an attribute that has one number for each axis. The least value is also the default."""
    if not values:
        return (least,) * count
    if len(values) != count or min(values) < least:
        raise ValidationError(name, actual=tuple(values), expected=f"{count} numbers of at least {least}")
    return tuple(values)


def with_padding(window_1d: Window1d, total: int, auto_pad: str) -> Window1d:
    """Splits the padding between the two ends. An odd element goes to the start, except with SAME_UPPER."""
    total = larger(total, 0)
    start = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return window_1d._replace(start_padding=start, end_padding=total - start)


def trim_padding_only_taps(window_1d: Window1d, length: int) -> tuple[Window1d, slice]:
    """Trims the taps at a window's ends that only ever meet padding. Returns it, and the slice of taps left."""
    first, end = pinned(_useful_taps(window_1d, length))
    if (first, end) == (0, window_1d.size):
        return window_1d, slice(None)
    start_padding = window_1d.start_padding - first * window_1d.dilation
    end_padding = window_1d.end_padding - (window_1d.size - end) * window_1d.dilation
    return window_1d._replace(size=end - first, start_padding=start_padding, end_padding=end_padding), slice(first, end)


@one_instruction
def _useful_taps(window_1d: Window1d, length: int) -> tuple[int, int]:
    """The start and the end of the taps to keep."""
    last_start = (window_1d.positions(length) - 1) * window_1d.stride - window_1d.start_padding
    first = max(ceil_div(-last_start, window_1d.dilation), 0)
    end = max(
        ceil_div(window_1d.start_padding + length, window_1d.dilation),
        window_1d.size - window_1d.end_padding // window_1d.dilation,
    )
    first = min(first, window_1d.start_padding // window_1d.dilation)
    end = min(end, window_1d.size)
    return (0, window_1d.size) if first >= end or window_1d.positions(length) < 1 else (first, end)


def window_keywords(window: Window) -> dict[str, Any]:
    """The window as anydml's functions take it, but for its sizes."""
    return {
        "strides": [window_1d.stride for window_1d in window],
        "dilations": [window_1d.dilation for window_1d in window],
        "start_padding": [window_1d.start_padding for window_1d in window],
        "end_padding": [window_1d.end_padding for window_1d in window],
    }
