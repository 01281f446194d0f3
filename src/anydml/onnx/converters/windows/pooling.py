"""Pooling over windows and over whole planes, and unpooling."""

import math
from typing import Any

from anydml import functions as dml
from anydml import ops
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import TensorDesc
from anydml.ir.expr import INT64
from anydml.onnx.converters.composition import apply, integers, require_one_of
from anydml.onnx.converters.windows.geometry import OptionalInts, read_window, window_keywords
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.requirements import require_range
from anydml.onnx.evaluation.tensor import Tensor, computed, empty
from anydml.onnx.model.structure import OnnxNode
from anydml.ops.pooling.window import Window, Window1d
from anydml.schema.operator import Operator


@converts("MaxPool")
def max_pool(
    x: Tensor,
    *,
    node: OnnxNode,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: OptionalInts = None,
    pads: OptionalInts = None,
    storage_order: int = 0,
    strides: OptionalInts = None,
) -> tuple[Tensor, ...]:
    require_one_of("storage_order", storage_order, 0, 1)
    window = read_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    if not node.wants(1):
        return (_pooled(ops.MaxPooling2, x, window, ceil_mode)[0],)
    y, indices = _pooled(ops.MaxPooling2, x, window, ceil_mode, with_indices=True)
    return y, (_column_major(indices, x.shape[2:]) if storage_order else indices).astype(INT64)


@converts("AveragePool")
def average_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: OptionalInts = None,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    window = read_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    return _pooled(ops.AveragePooling1, x, window, ceil_mode, include_padding=bool(count_include_pad))[0]


@converts("LpPool")
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: Sizes,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: OptionalInts = None,
    p: int = 2,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    window = read_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    return _pooled(ops.LpPooling1, x, window, ceil_mode, p=p)[0]


@converts("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return apply(dml.max_pooling, x, window_size=x.shape[2:])


@converts("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return apply(dml.average_pooling, x, window_size=x.shape[2:], include_padding=False)


@converts("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return apply(dml.lp_pooling, x, window_size=x.shape[2:], p=p)


@converts("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Sizes,
    pads: OptionalInts = None,
    strides: OptionalInts = None,
) -> Tensor:
    window = read_window(x.shape[2:], kernel_shape, strides, None, pads, "NOTSET")
    shape = *x.shape[:2], *map(Window1d.least_length, window, x.shape[2:])
    if output_shape is not None:
        shape = integers(output_shape)
    require_range(indices, 0, math.prod(shape) - 1, "An index")
    return apply(dml.max_unpooling, x, indices.astype("uint64"), sizes=shape)


def pooled_lengths(window: Window, lengths: Sizes, ceil_mode: int) -> Sizes:
    """With `ceil_mode`, a window that is cut short at the end counts too, unless it starts in the padding.

    A first window that does not fit also counts, since ONNX Runtime and ONNX's shape inference divide towards zero.
    """
    counts = []
    for window_1d, length in zip(window, lengths, strict=True):
        more = window_1d.rounded_up(length).positions(length)
        rounds_up = ceil_mode or window_1d.extent > window_1d.padded(length)
        counts.append(more if rounds_up and window_1d.element(more - 1, 0) < length else window_1d.positions(length))
    if any(count < 0 for count in counts):
        sizes = tuple(window_1d.size for window_1d in window)
        raise ValidationError("kernel_shape", actual=sizes, expected=f"a window that fits in {lengths} and its padding")
    return tuple(counts)


def _pooled(
    kind: type[Operator], x: Tensor, window: Window, ceil_mode: int, with_indices: bool = False, **attributes: Any
) -> list[Tensor]:
    """Pools by a description, whose output sizes tell DirectML to round up. anydml's functions always round down."""
    shape = *x.shape[:2], *pooled_lengths(window, x.shape[2:], ceil_mode)
    if 0 in shape:
        return [empty(shape, x.dtype), empty(shape, INT64)]
    if with_indices:
        attributes["output_indices"] = TensorDesc("uint32" if x.size < 2**32 else "uint64", shape)
    desc = kind.from_arguments(
        input=x.expression.tensor,
        output=TensorDesc(x.dtype, shape),
        window_size=[window_1d.size for window_1d in window],
        **window_keywords(window),
        **attributes,
    )
    return [computed(result) for result in current_builder().graph.add(desc, InputTensor=x.expression).values()]


def _column_major(indices: Tensor, lengths: Sizes) -> Tensor:
    """Converts row-major indices to column-major ones, where a plane's first spatial axis varies fastest."""
    rest, offset = indices, indices * 0
    for length in reversed(lengths):
        rest, coordinate = rest / length, rest - rest / length * length
        offset = offset * length + coordinate
    return rest * math.prod(lengths) + offset
