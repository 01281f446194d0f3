"""ONNX's own Attention and RotaryEmbedding."""

import math
from typing import Any

import onnx

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import BOOL, FLOAT64
from anydml.onnx.converters.attention.primitives import attention, causal_attention, merge_heads, rotate, split_heads
from anydml.onnx.converters.composition import apply, checked_take, concatenate, require_one_of, where
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, full
from anydml.onnx.model.structure import OnnxNode
from anydml.onnx.model.types import FLOAT_TYPES, to_element_type


@converts("Attention")
def scaled_dot_product(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    attn_mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
    node: OnnxNode,
) -> Any:
    """Fused attention. A node that needs the scores themselves, or another type for them, runs as its function body."""
    require_one_of("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)
    require_one_of("softmax_precision", softmax_precision, None, *map(to_element_type, FLOAT_TYPES))
    if min(left_window_size, right_window_size) < -1:
        raise ValidationError("A window size", actual=min(left_window_size, right_window_size), expected="at least -1")
    if (past_key is None) != (past_value is None) or (past_key and nonpad_kv_seqlen):
        expected = "past_key with past_value, or nonpad_kv_seqlen, or none of them"
        raise ValidationError("The inputs", verb="are", actual=list(node.inputs), expected=expected)
    needs_float64 = softmax_precision == onnx.TensorProto.DOUBLE and q.dtype != FLOAT64
    if softcap or node.wants(3) or needs_float64 or v.dtype != q.dtype:
        return NotImplemented

    query = _by_head(q, q_num_heads, "q_num_heads")
    key, value = (_by_head(tensor, kv_num_heads, "kv_num_heads") for tensor in (k, v))
    queries = query.shape[2]
    window = (left_window_size, 0 if is_causal else right_window_size)
    if window == (-1, 0) and not (attn_mask or nonpad_kv_seqlen) and queries == key.shape[2] > 1 and v.size:
        y, key, value = causal_attention(query, key, value, past_key, past_value, scale)
    else:
        offset = past_key.shape[2] if past_key else 0
        if past_key and past_value:
            key = concatenate([past_key, key], 2)
            value = concatenate([past_value, value], 2)
        lengths = nonpad_kv_seqlen and nonpad_kv_seqlen.reshape((-1, 1, 1, 1))
        visible = _visible(queries, key.shape[2], offset, window, lengths)
        bias = _bias(attn_mask, visible, key)
        y = attention(query, key, value, scale, bias)
        if bias and bias.size:
            y = where(apply(dml.reduce, bias, function="max", axes=-1).equals(-math.inf), 0, y)
    return merge_heads(y) if q.rank == 3 else y, key, value


def _by_head(x: Tensor, heads: int | None, name: str) -> Tensor:
    if x.rank == 4 and heads in (None, 0, x.shape[1]):
        return x
    if x.rank == 4 or not heads:
        raise ValidationError(name, actual=heads, expected=f"the count of heads in an input of shape {x.shape}")
    return split_heads(x, heads)


def _visible(queries: int, keys: int, offset: int, window: tuple[int, int], lengths: Tensor | None) -> Tensor | None:
    """Which keys each query sees, or None if it sees all. `window` is to the left and right, with -1 for no bound."""
    key = arange(keys)
    position = arange(queries)[:, None] + (lengths - queries if lengths else offset)
    left, right = (min(bound, 2**62) for bound in window)
    visible = key < lengths if lengths else None
    bounds = []
    if left >= 0 and (lengths or offset + queries - 1 > left):
        bounds.append(key >= position - left)
    if right >= 0 and (lengths or offset + right < keys - 1):
        bounds.append(key <= position + right)
    for bound in bounds:
        if not (bound.known is not None and bound.known.all()):
            visible = visible & bound if visible else bound
    return visible


def _bias(mask: Tensor | None, visible: Tensor | None, key: Tensor) -> Tensor | None:
    """The mask and the visibility as one additive bias. Keys beyond the end of a short mask are hidden."""
    bias = None
    if mask:
        bias = where(mask, constant(0, key.dtype), -math.inf) if mask.dtype == BOOL else mask.astype(key.dtype)
        if bias.rank and (missing := key.shape[2] - bias.shape[-1]) > 0:
            bias = concatenate([bias, full((*bias.shape[:-1], missing), -math.inf, key.dtype)], -1)
    return where(visible, bias or constant(0, key.dtype), -math.inf) if visible else bias


@converts("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = _by_head(x, num_heads, "num_heads")
    cos, sin = (checked_take(cache, position_ids, 0) if position_ids else cache for cache in (cos_cache, sin_cache))
    angles = (rotary_embedding_dim or heads.shape[3]) // 2
    if cos.rank != 3 or cos.shape[2] != angles:
        raise ValidationError("The cosines", verb="have shape", actual=cos.shape, expected=f"(batch, length, {angles})")
    if x.rank == 4:
        return rotate(x, cos[:, None], sin[:, None], bool(interleaved))
    return rotate(heads.move_axis(1, 2), cos[:, :, None], sin[:, :, None], bool(interleaved)).reshape(x.shape)
