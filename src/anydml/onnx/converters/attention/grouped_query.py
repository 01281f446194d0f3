"""com.microsoft's GroupQueryAttention and RotaryEmbedding, which language models use."""

import math

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT32, INT64
from anydml.onnx.converters.attention.key_value_cache import check_cache, write_cache, zero_beyond
from anydml.onnx.converters.attention.primitives import attention, merge_heads, rotate, split_heads
from anydml.onnx.converters.attention.scores import scores_of, weighted_values, weights_of
from anydml.onnx.converters.composition import (
    apply_multi_output,
    concatenate,
    maximum,
    require_one_of,
    split,
    take,
    where,
)
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.converters.normalization.statistics import normalize
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.requirements import require_range
from anydml.onnx.evaluation.tensor import Tensor, constant, empty, full


@converts("com.microsoft.GroupQueryAttention")
def group_query_attention(
    q: Tensor,
    k: Tensor | None,
    v: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total_sequence_length: Tensor,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> tuple[Tensor, ...]:
    """seqlens_k is the last position that each batch row fills. It stays data, so one plan serves a whole buffer."""
    require_one_of("qk_output", qk_output, 0, 1, 2)
    require_one_of("sliding_window_cache", sliding_window_cache, 0)
    if k_scale or v_scale or (k_quant_type, v_quant_type) != ("NONE", "NONE"):
        raise ValidationError("The cache", actual="quantised", expected="one of floats")
    if local_window_size != -1 and (local_window_size < 1 or not causal):
        raise ValidationError(
            "local_window_size", actual=local_window_size, expected="-1, or at least 1 where causal is set"
        )
    query, key, value = _by_head(q, k, v, num_heads, kv_num_heads)
    check_cache(past_key, past_value, key, value)
    queries = query.shape[2]
    new_keys = key.shape[2]
    if new_keys not in (0, queries):
        raise ValidationError("key", verb="has length", actual=new_keys, expected=f"0, or the queries' {queries}")
    filled = _per_row(seqlens_k, "seqlens_k", query) + 1
    # A first prompt may be padded at its end, and is then longer than what it fills.
    past = maximum(filled - (_per_row(query_seqlens, "query_seqlens", query) if query_seqlens else queries), 0)
    query_positions = past + arange(queries)[:, None]

    if q_norm_weight:
        query = normalize(query, [3], q_norm_epsilon or qk_norm_epsilon, q_norm_weight, centered=False)
    if k_norm_weight:
        key = normalize(key, [3], k_norm_epsilon or qk_norm_epsilon, k_norm_weight, centered=False)
    if do_rotary:
        if not (cos_cache and sin_cache):
            raise ValidationError("cos_cache or sin_cache", actual="absent", expected="both", why="do_rotary is set.")
        if position_ids and not query_seqlens:  # A first prompt counts on from the very first position.
            is_first = total_sequence_length.reshape(()).equals(queries)
            position_ids = where(is_first, position_ids[:1, :1] + arange(queries), position_ids[:, :queries])
        cos, sin = (
            rows[:, None] for rows in _angles(cos_cache, sin_cache, position_ids or query_positions[:, 0, :, 0])
        )
        query, key = (rotate(x, cos, sin, bool(rotary_interleaved)) if x.size else x for x in (query, key))

    # The stage is specialised on the capacity alone, which in a shared buffer is the same at every step.
    cache_length = past_key.shape[2] if past_key else 0
    capacity = maximum(total_sequence_length, max(new_keys, cache_length)).item()
    require_range(seqlens_k, 0, capacity - 1, "seqlens_k")
    require_range(past, 0, min(cache_length, capacity - new_keys), "The count of past keys that seqlens_k implies")
    caches = [_padded_to_capacity(cache, new, capacity) for cache, new in ((past_key, key), (past_value, value))]
    sink = head_sink or (full((1,), 0, query.dtype) if smooth_softmax == 1 else None)
    has_window = 0 < local_window_size < capacity
    needs_scores = softcap or sink or qk_output
    if causal and key.size and not (has_window or needs_scores or attention_bias):
        return _attend_and_append(query, key, value, caches, past, scale)

    present = write_cache(caches[0], key, past), write_cache(caches[1], value, past)
    key, value = (zero_beyond(cache, filled) for cache in present)
    visible = arange(capacity) <= query_positions if causal else arange(capacity) < filled
    if has_window:
        visible &= arange(capacity) > query_positions - local_window_size
    bias = where(
        visible, _resized_bias(attention_bias, capacity) if attention_bias else constant(0, q.dtype), -math.inf
    )
    if not needs_scores:
        return merge_heads(attention(query, key, value, scale or None, bias)), *present
    scores = scores_of(query, key, scale or None, bias, softcap)
    weights = weights_of(scores, sink)
    y = merge_heads(weighted_values(weights, value))
    if not qk_output:
        return y, *present
    shown = weights if qk_output == 2 else where(visible, scores, 0)
    return y, *present, shown[..., : total_sequence_length.item()].astype(q.dtype)


def _by_head(q: Tensor, k: Tensor | None, v: Tensor | None, heads: int, groups: int) -> list[Tensor]:
    if groups < 1 or heads % groups:
        raise ValidationError("kv_num_heads", actual=groups, expected=f"a divisor of num_heads, which is {heads}")
    if k and v:
        return [split_heads(q, heads), split_heads(k, groups), split_heads(v, groups)]
    if k or v:
        raise ValidationError("key and value", verb="have just", actual="one", expected="both or neither")
    return split(split_heads(q, heads + 2 * groups), [heads, groups, groups], 1)


def _per_row(lengths: Tensor, name: str, query: Tensor) -> Tensor:
    if lengths.size != query.shape[0]:
        raise ValidationError(name, verb="has shape", actual=lengths.shape, expected=query.shape[:1])
    return lengths.astype(INT64).reshape((lengths.size, 1, 1, 1))


def _angles(cos_cache: Tensor, sin_cache: Tensor, position_ids: Tensor) -> tuple[Tensor, Tensor]:
    require_range(position_ids, 0, min(cos_cache.shape[0], sin_cache.shape[0]) - 1, "A position in cos_cache")
    return take(cos_cache, position_ids, 0), take(sin_cache, position_ids, 0)


def _padded_to_capacity(cache: Tensor | None, new: Tensor, capacity: int) -> Tensor:
    batch, heads, _, size = new.shape
    cache = cache or empty((batch, heads, 0, size), new.dtype)
    return concatenate([cache, full((batch, heads, capacity - cache.shape[2], size), 0, new.dtype)], 2)


def _resized_bias(bias: Tensor, keys: int) -> Tensor:
    """Crops or zero-pads a bias to the count of keys, since a cache may be longer than its longest sequence."""
    return concatenate([bias[..., :keys], full((*bias.shape[:-1], max(keys - bias.shape[-1], 0)), 0, bias.dtype)], -1)


def _attend_and_append(
    query: Tensor, key: Tensor, value: Tensor, caches: list[Tensor], past: Tensor, scale: float
) -> tuple[Tensor, ...]:
    """Causal attention and the cache update as one DirectML operator, which visits only the filled keys."""
    results = apply_multi_output(
        dml.multihead_attention1,
        *map(merge_heads, (query, key, value)),
        past_key=caches[0].expression,
        past_value=caches[1].expression,
        past_sequence_lengths=past.reshape((-1,)).astype(INT32).expression,
        query_head_count=query.shape[1],
        key_value_head_count=key.shape[1],
        scale=scale or None,
    )
    return tuple(results)


@converts("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A single position is that of each row's first token. Packed sequences differ only in their positions."""
    require_one_of("is_packed_batching", is_packed_batching, 0, 1)
    require_one_of("scale", scale, 1.0)
    if cos_cache.rank != 2 or rotary_embedding_dim not in (0, 2 * cos_cache.shape[1]):
        expected = f"(positions, {rotary_embedding_dim // 2 or 'head size / 2'})"
        raise ValidationError("cos_cache", verb="has shape", actual=cos_cache.shape, expected=expected)
    heads = x
    if x.rank != 4:
        heads = split_heads(x, num_heads if rotary_embedding_dim else x.shape[-1] // (2 * cos_cache.shape[1]))
    if position_ids.rank < 2:
        position_ids = position_ids.reshape((1, 1)) + arange(heads.shape[2])
    cos, sin = _angles(cos_cache, sin_cache, position_ids)
    if x.rank == 4:
        return rotate(x, cos[:, None], sin[:, None], bool(interleaved))
    return rotate(heads.move_axis(1, 2), cos[:, :, None], sin[:, :, None], bool(interleaved)).reshape(x.shape)
