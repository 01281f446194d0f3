"""Generators that add the layers of networks, with weights that keep the values near 1."""

import math

import numpy as np

import anydml as dml
from tests.support.random_graphs import movement, pointwise
from tests.support.random_graphs.recipe import is_float


def _weights(r, x, sizes, terms):
    return r.random(sizes, x.dtype, scale=math.sqrt(3 / terms))


def _window(r, x, largest=5):
    """The sizes of a window, and the attributes that slide it."""
    axes = x.shape[2:]
    window = [r.choose(1, 3, 3)] * len(axes) if r.chance(0.7) else [r.between(1, largest) for _ in axes]
    start, end = ([size // 2 if r.chance(0.85) else r.between(0, size - 1) for size in window] for _ in range(2))
    window = [
        min(size, length + before + after) for size, length, before, after in zip(window, axes, start, end, strict=True)
    ]
    start, end = ([min(pad, size - 1) for pad, size in zip(side, window, strict=True)] for side in (start, end))
    strides = [r.choose(1, 1, 1, 2)] * len(axes) if r.chance(0.8) else [r.between(1, 3) for _ in axes]
    return window, {"strides": strides, "start_padding": start, "end_padding": end}


def convolution(r, x=None, outputs=None):
    x = x or r.pick(lambda value: is_float(value.dtype) and 3 <= len(value.shape) <= 5 and value.shape[1] <= 600)
    channels, (window, sliding) = x.shape[1], _window(r, x)
    groups = r.choose(1, 1, 1, channels, r.choose(*(n for n in (1, 2, 3, 4) if channels % n == 0)))
    per_group = r.choose(1, 1, 1, 2) if groups == channels > 1 else max(r.channels() // groups, 1)
    if outputs:  # the same sizes as went in
        window, per_group = [r.choose(1, 3)] * len(window), outputs // groups
        sliding = {"start_padding": window[0] // 2, "end_padding": window[0] // 2}
    elif r.chance(0.15):
        sliding |= {"dilations": 2, "start_padding": [size - 1 for size in window]}
        sliding["end_padding"] = sliding["start_padding"]
    sizes = (groups * per_group, channels // groups, *window)
    if not outputs and r.chance(0.15):
        sizes, sliding = (channels, per_group, *window), {"strides": r.choose(1, 2), "direction": "backward"}
    weights = _weights(r, x, sizes, math.prod(window) * channels // groups)
    bias = r.random((1, groups * per_group, *[1] * len(window)), x.dtype) if r.chance(0.5) else None
    mode = r.choose(*["cross_correlation"] * 9, "convolution")
    attributes = {"group_count": groups, "mode": mode, "fused_activation": pointwise.fused(r)}
    return r.call(dml.convolution, x, weights, bias, **sliding, **attributes)


def _with_norm_and_activation(r, x):
    x = pointwise.batch_norm(r, x) if r.chance(0.7) else x
    return pointwise.activation(r, x) if r.chance(0.7) else x


def convolution_block(r):
    return _with_norm_and_activation(r, convolution(r))


def residual_block(r):
    y = x = r.pick(lambda value: is_float(value.dtype) and len(value.shape) == 4 and value.shape[1] <= 600)
    for _ in range(r.between(1, 2)):
        y = _with_norm_and_activation(r, convolution(r, y, outputs=x.shape[1]))
    return pointwise.activation(r, r.call(dml.element_wise_add, *[x, y][:: r.choose(1, -1)]))


def gemm(r):
    x = r.pick(lambda value: is_float(value.dtype) and 2 <= len(value.shape) <= 4 and max(value.shape[-2:]) <= 4000)
    if r.chance(0.15):  # both operands come from the graph
        return r.call(dml.gemm, x, r.second_operand(x, broadcasts=False), trans_b="transpose", alpha=1 / x.shape[-1])
    trans_a, trans_b, columns = (
        r.choose("none", "none", "transpose"),
        r.choose("none", "transpose"),
        r.channels(),
    )
    k_size = x.shape[-1 if trans_a == "none" else -2]
    weights = _weights(r, x, (k_size, columns)[:: 1 if trans_b == "none" else -1], k_size)
    bias = r.random((columns,), x.dtype) if r.chance(0.5) else None
    scales = {"alpha": r.choose(1.0, 1.0, 0.5), "beta": r.choose(1.0, 1.0, -0.5)}
    attributes = {"trans_a": trans_a, "trans_b": trans_b, "fused_activation": pointwise.fused(r)}
    return r.call(dml.gemm, x, weights, bias, **scales, **attributes)


def classifier(r):
    x = r.pick_image()
    x = r.call(dml.average_pooling, x, window_size=x.shape[2:], include_padding=False)
    x = movement.reshaped(r, x, x.shape[:2])
    return r.call(dml.gemm, x, _weights(r, x, (10, x.shape[1]), x.shape[1]), trans_b="transpose")


def pooling(r):
    x = r.pick_image()
    window, sliding = _window(r, x, largest=3)
    if r.chance(0.5):
        return r.call(dml.average_pooling, x, window_size=window, include_padding=r.chance(0.5), **sliding)
    with_indices = x.is_exact and r.chance(0.3)
    return r.call(dml.max_pooling1, x, window_size=window, with_indices=with_indices, **sliding, is_exact=True)


def _axes(r, x):
    return [axis for axis in range(len(x.shape)) if r.chance(0.35)] or [r.choose(1, -1) % len(x.shape)]


def reduction(r):
    x = r.pick_any()
    axes = _axes(r, x)
    functions = ["max", "min", "argmax"] if x.is_exact else ["max", "min"]
    if not is_float(x.dtype):
        return r.call(dml.reduce, x, function=r.choose(*functions), axes=axes, is_exact=True)
    sums = ["sum", "l2"] if math.prod(x.shape[axis] for axis in axes) <= 16 else []
    function = r.choose(*functions, "average", "average", *sums)
    return r.call(dml.reduce, x, function=function, axes=axes, is_exact=function in functions)


def softmax(r):
    x = r.pick()
    return r.call(r.choose(dml.activation_softmax1, dml.activation_log_softmax1), x, axes=_axes(r, x))


def mean_variance_normalization(r):
    x = r.pick()
    parameters = [r.random(x.shape[-1:], x.dtype) for _ in range(r.choose(0, 2))]
    return r.call(dml.mean_variance_normalization1, x, *parameters, axes=_axes(r, x), epsilon=0.5)


def cumulative_sum(r):
    x = r.pick(lambda value: is_float(value.dtype) and value.shape[-1] <= 16)
    return r.call(dml.cumulative_summation, x, axis=len(x.shape) - 1)


def resampling(r):
    x, mode = r.pick_image(), r.choose("linear", "nearest_neighbor")
    sizes = (*x.shape[:2], *(r.choose(2 * size, r.between(1, size + 3)) for size in x.shape[2:]))
    return r.call(dml.resample1, x, interpolation_mode=mode, sizes=sizes, is_exact=mode != "linear")


def _sequence(r):
    x = r.pick(lambda value: is_float(value.dtype) and len(value.shape) >= 3 and math.prod(value.shape) < 8000)
    return x if len(x.shape) == 3 else movement.reshaped(r, x, (min(x.shape[0], 3), *x.shape[-2:]))


def gru(r):
    x, hidden, direction = _sequence(r), r.choose(3, 16, 20), r.choose("forward", "backward", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    _, batch, inputs = x.shape
    weights = [_weights(r, x, (count, 3 * hidden, k_size), 3 * k_size) for k_size in (inputs, hidden)]
    bias, state = (r.choose(None, r.random(sizes, x.dtype)) for sizes in ((count, 6 * hidden), (count, batch, hidden)))
    return r.call(dml.gru, x, *weights, bias, state, linear_before_reset=r.chance(0.5), direction=direction)


def attention(r):
    x, heads = _sequence(r), r.choose(1, 2, 4)
    sizes, k_size = (x.shape[2], heads * r.choose(4, 16)), x.shape[2]
    bias = r.choose(None, r.random(sizes[1:], x.dtype))
    projections = [r.call(dml.gemm, x, _weights(r, x, sizes, 3 * k_size), bias) for _ in range(3)]
    return r.call(dml.multihead_attention, *projections, head_count=heads, scale=0.1)


def integer_product(r):
    x = r.pick(lambda value: value.dtype in (np.int8, np.uint8) and 2 <= len(value.shape) <= 4)
    if is_float(x.dtype):
        x = r.leaf(r.random(x.shape, np.uint8), "input")
    weights = r.random((x.shape[-1], r.channels()), np.int8)
    return r.call(dml.matrix_multiply_integer, x, None, weights, is_exact=True)


CONVOLUTIONAL = {convolution_block: 10, residual_block: 4, pooling: 2, classifier: 0.7, movement.join: 2}
GENERATORS = {
    convolution: 4,
    convolution_block: 3,
    gemm: 5,
    pooling: 2,
    reduction: 3,
    softmax: 2,
    mean_variance_normalization: 2,
}
GENERATORS |= {cumulative_sum: 0.5, resampling: 1.5, gru: 1, attention: 1, integer_product: 0.5}
