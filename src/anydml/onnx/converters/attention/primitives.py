"""Attention and rotary embeddings, which ONNX's operators, com.microsoft's and the patterns share."""

import math

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT64, INT32
from anydml.onnx.converters.composition import apply_multi_output, concatenate, stack
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.tensor import Tensor, full


def split_heads(x: Tensor, heads: int) -> Tensor:
    """From (batch, length, heads * size) to (batch, heads, length, size), as a view."""
    if x.rank != 3 or heads < 1 or x.shape[2] % heads:
        raise ValidationError(
            "An input", verb="has shape", actual=x.shape, expected=f"(batch, length, {heads} heads * head size)"
        )
    return x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).move_axis(2, 1)


def merge_heads(x: Tensor) -> Tensor:
    """The inverse of `split_heads`. For a result of `attention` this is a view."""
    batch, heads, length, size = x.shape
    return x.move_axis(1, 2).reshape((batch, length, heads * size))


def attention(
    query: Tensor, key: Tensor, value: Tensor, scale: float | None = None, bias: Tensor | None = None
) -> Tensor:
    """softmax(scale * query @ transposed key + bias) @ value. Each tensor is (batch, heads, length, size).

    Neighbouring heads of queries may share one of keys and values. The scale is 1 / sqrt(size) unless given. The bias
    broadcasts to (batch, heads, queries, keys), and a row of it that is all -inf gives NaN, as a softmax does.
    """
    require_one_type(query, key, value, *filter(None, [bias]))
    _check_shapes(query, key, value)
    batch, heads, queries, _ = query.shape
    _, groups, keys, value_size = value.shape
    if bias:
        bias.broadcast_to((batch, heads, queries, keys))  # which refuses one that does not fit
    if not (query.size and value.size):
        return full((batch, heads, queries, value_size), 0, query.dtype)
    query, scale = _with_float32_scale(query, scale)
    # As the past, keys and values are read where they lie, with any strides.
    operands = {"past_key": key, "past_value": value}
    if bias:
        operands["relative_position_bias"] = bias.reshape((1,) * (4 - bias.rank) + bias.shape)
    (result,) = apply_multi_output(
        dml.multihead_attention1,
        merge_heads(query),
        **{name: operand.expression for name, operand in operands.items()},
        query_head_count=heads,
        key_value_head_count=groups,
        scale=scale,
    )
    return split_heads(result, heads)


def causal_attention(
    query: Tensor, key: Tensor, value: Tensor, past_key: Tensor | None, past_value: Tensor | None, scale: float | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Causal `attention`, with one new key for each query. Also returns the keys and values with their past."""
    require_one_type(query, key, value)
    _check_shapes(query, key, value)
    batch, heads, queries, _ = query.shape
    past = past_key.shape[2] if past_key else 0
    query, scale = _with_float32_scale(query, scale)
    pasts = {"past_key": past_key, "past_value": past_value} if past else {}
    result, keys, values = apply_multi_output(
        dml.multihead_attention1,
        *map(merge_heads, (query, key, value)),
        **{name: operand and operand.expression for name, operand in pasts.items()},
        past_sequence_lengths=full((batch,), past, INT32).expression,
        cache_length=past + queries,
        query_head_count=heads,
        key_value_head_count=key.shape[1],
        scale=scale,
    )
    return split_heads(result, heads), keys, values


def _with_float32_scale(query: Tensor, scale: float | None) -> tuple[Tensor, float]:
    """DirectML's scale is a float32, so for float64 the queries are multiplied by the scale instead."""
    scale = 1 / math.sqrt(query.shape[3]) if scale is None else scale
    return (query * scale, 1.0) if query.dtype == FLOAT64 else (query, scale)


def _check_shapes(query: Tensor, key: Tensor, value: Tensor) -> None:
    if (query.rank, key.rank, value.rank) == (4, 4, 4):
        batch, heads, _, size = query.shape
        _, groups, keys, _ = value.shape
        if key.shape == (batch, groups, keys, size) and value.shape[0] == batch and groups and not heads % groups:
            return
    shapes = [query.shape, key.shape, value.shape]
    why = "The heads of the keys must divide those of the queries."
    expected = "(batch, heads, length, head size) that agree"
    raise ValidationError("The queries, keys and values", verb="have shapes", actual=shapes, expected=expected, why=why)


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """The rotary embedding along the last axis. The cosines and sines have one angle for each pair, and broadcast.

    A pair is two neighbours if `interleaved`, and else one of each half. Values beyond the pairs are kept.
    """
    half = cos.shape[-1]
    if cos.shape != sin.shape or 2 * half > x.shape[-1]:
        expected = f"one shape, with at most {x.shape[-1] // 2} angles"
        raise ValidationError(
            "The cosines and sines", verb="have shapes", actual=[cos.shape, sin.shape], expected=expected
        )
    keys = (slice(0, 2 * half, 2), slice(1, 2 * half, 2)) if interleaved else (slice(half), slice(half, 2 * half))
    real, imaginary = (x[..., key].widened() for key in keys)
    cos, sin = (factor.astype(real.dtype).broadcast_to(real.shape) for factor in (cos, sin))
    parts = [part.astype(x.dtype) for part in (real * cos - imaginary * sin, real * sin + imaginary * cos)]
    if interleaved:
        parts = [stack(parts, -1).reshape((*x.shape[:-1], 2 * half))]
    return concatenate([*parts, x[..., 2 * half :]], -1)
