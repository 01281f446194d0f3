"""Operators between DequantizeLinear and QuantizeLinear nodes, which is how statically quantised models are written.

A product of dequantised bytes is their exact integer product, scaled. A gather needs to widen only what it picks.
"""

import math

from anydml.core.layout import Sizes
from anydml.ir.expr import FLOAT32
from anydml.onnx.converters.composition import checked_take, take
from anydml.onnx.converters.quantization.integer_products import (
    COLUMNS,
    ROWS,
    integer_convolution,
    scaled_matmul,
    suits_matrix,
)
from anydml.onnx.converters.quantization.linear import dequantize_linear, is_blocked, on_axis
from anydml.onnx.converters.quantization.quantized_tensor import BYTES, Quantized, as_bytes
from anydml.onnx.converters.windows.geometry import filter_window, window_keywords
from anydml.onnx.evaluation.registry import recognizes
from anydml.onnx.evaluation.tensor import Producer, Tensor
from anydml.schema.arguments import to_axis

_DEQUANTIZE = "DequantizeLinear", "com.microsoft.DequantizeLinear"
_MAX_K_SIZE = (2**31 - 1) // 255**2  # the most products of bytes whose sum always fits in int32
_MAX_FLOAT_PATH_WEIGHTS = 16  # per tap and group. Up to this, as in depthwise layers, floats are quicker on Zen 5


@recognizes("Gemm", "MatMul")
def product(producer: Producer) -> Tensor | None:
    attributes = producer.node.attributes
    a, b, c = _inputs(producer)
    left = _quantized_source(a)
    right = _quantized_source(b)
    if not (left and right) or (producer.node.type == "Gemm" and (a.rank, b.rank) != (2, 2)):
        return None
    left = left.transposed((1, 0)) if attributes.get("transA") else left
    right = right.transposed((1, 0)) if attributes.get("transB") else right
    for matrix, axis in (left, ROWS), (right, COLUMNS):
        if not all(suits_matrix(parameter, matrix.values, axis) for parameter in matrix[1:] if parameter):
            return None
    y = scaled_matmul(left, right)
    alpha = attributes.get("alpha", 1)
    beta = attributes.get("beta", 1)
    y = y if alpha == 1 else y * alpha
    return y + (c if beta == 1 else c * beta).broadcast_to(y.shape) if c and beta else y


@recognizes("Conv")
def convolution(producer: Producer) -> Tensor | None:
    attributes = producer.node.attributes
    x, w, bias = _inputs(producer)
    source = _quantized_source(x)
    weights = _quantized_source(w)
    if not (source and weights) or x.rank < 3 or w.rank != x.rank or (bias and bias.shape != w.shape[:1]):
        return None
    groups = attributes.get("group", 1)
    by_output = (w.shape[0], *[1] * (w.rank - 1))
    if not (_has_parameters(source, ()) and _has_parameters(weights, by_output)):
        return None
    if w.shape[0] * w.shape[1] <= _MAX_FLOAT_PATH_WEIGHTS * groups or math.prod(w.shape[1:]) > _MAX_K_SIZE:
        return None
    kernel_shape, strides, dilations, pads = map(attributes.get, ("kernel_shape", "strides", "dilations", "pads"))
    auto_pad = attributes.get("auto_pad", "NOTSET")
    window = window_keywords(filter_window(x.shape, w.shape, kernel_shape, strides, dilations, pads, auto_pad))
    operands = source.values, source.zero_point, weights.values, weights.zero_point
    sums = integer_convolution(*operands, group_count=groups, **window)
    by_channel = -1, *[1] * (x.rank - 2)
    y = sums.astype(FLOAT32) * (source.scale * weights.scale).reshape(by_channel)
    return y + bias.reshape(by_channel) if bias else y


@recognizes("Gather")
def gather(producer: Producer) -> Tensor | None:
    table, indices = producer.inputs
    if not (dequantize := table.made_by(*_DEQUANTIZE)) or not indices.size:
        return None
    values, scale, zero_point = _inputs(dequantize)
    attributes = dequantize.node.attributes
    axis = to_axis(producer.node.attributes.get("axis", 0), table.rank)
    is_same_axis = scale.size > 1 and to_axis(attributes.get("axis", 1), table.rank) == axis
    has_blocks = is_blocked(scale, attributes.get("block_size", 0))
    if has_blocks and is_same_axis:
        return None
    positions = indices.reshape((-1,))

    def picked(parameter: Tensor) -> Tensor:
        if has_blocks:
            return take(parameter, positions, axis)
        return take(parameter, positions, 0) if is_same_axis and parameter.size > 1 else parameter

    rows = dequantize_linear(
        checked_take(values, positions, axis), picked(scale), zero_point and picked(zero_point), **attributes
    )
    return rows.reshape((*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :]))


def _has_parameters(x: Quantized, shape: Sizes) -> bool:
    """Whether the scale and the zero point each have one element, or else this shape."""
    return all(parameter.size == 1 or parameter.shape == shape for parameter in (x.scale, x.zero_point) if parameter)


def _inputs(producer: Producer) -> tuple[Tensor, Tensor, Tensor | None]:
    first, second, *rest = producer.inputs
    return first, second, rest[0] if rest else None


def _quantized_source(x: Tensor) -> Quantized | None:
    """What a float32 tensor was dequantised from, if that is bytes without blocks. A Transpose may lie between."""
    order = None
    if transpose := x.made_by("Transpose"):
        x, order = transpose.inputs[0], transpose.node.attributes.get("perm") or range(x.rank)[::-1]
    if not (producer := x.made_by(*_DEQUANTIZE)):
        return None
    attributes = producer.node.attributes
    values, scale, zero_point = _inputs(producer)
    values = as_bytes(values)
    zero_point = zero_point and as_bytes(zero_point)
    if values.dtype not in BYTES or not x.dtype == scale.dtype == FLOAT32:
        return None
    if is_blocked(scale, attributes.get("block_size", 0)):
        return None
    found = on_axis(values, scale, zero_point, attributes.get("axis", 1))
    return found.transposed(order) if order else found
