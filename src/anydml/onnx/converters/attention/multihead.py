"""com.microsoft's Attention, QAttention and MultiHeadAttention, which ONNX Runtime's optimisers write."""

import math
from collections.abc import Sequence

import ml_dtypes

from anydml.core.exceptions import ValidationError
from anydml.ir.expr import INT64
from anydml.onnx.converters.attention.key_value_cache import check_cache, write_cache, zero_beyond
from anydml.onnx.converters.attention.primitives import attention, causal_attention, merge_heads, split_heads
from anydml.onnx.converters.attention.scores import scores_of
from anydml.onnx.converters.composition import concatenate, require_one_of, split, stack, where
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.converters.products.matmul import matmul
from anydml.onnx.converters.quantization.integer_products import COLUMNS, quantized_matrix, scaled_matmul
from anydml.onnx.converters.quantization.quantized_tensor import per_tensor
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.requirements import require_range
from anydml.onnx.evaluation.tensor import Tensor, constant, full
from anydml.onnx.model.structure import OnnxNode

MASK_FILTER_VALUE = -10000.0


@converts("com.microsoft.Attention")
def projected_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    node: OnnxNode,
) -> tuple[Tensor, Tensor | None]:
    """Self-attention. The weights of the queries, keys and values lie side by side, and the past stacks two caches."""
    require_one_of("do_rotary", do_rotary, 0)  # without which rotary_embedding_dim has no meaning
    if past_present_share_buffer and not (past and past_sequence_length):
        why = "past_present_share_buffer is set."
        raise ValidationError("past or past_sequence_length", actual="absent", expected="both", why=why)
    projections = _queries_keys_values(matmul(x, weights, c=bias), qkv_hidden_sizes)
    past_key, past_value = _unstacked(past)
    y, key, value, _ = multihead_attention(
        *projections,
        key_padding_mask=mask_index,
        attention_bias=attention_bias,
        past_key=past_key,
        past_value=past_value,
        past_sequence_length=past_sequence_length if past_present_share_buffer else None,
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
        node=node,
    )
    return y, stack([key, value], 0) if node.wants(1) else None


@converts("com.microsoft.QAttention")
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask_index: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
    node: OnnxNode,
) -> tuple[Tensor, Tensor | None]:
    """Only the projection is quantised."""
    require_one_of("do_rotary", do_rotary, 0)
    require_one_of("past_present_share_buffer", past_present_share_buffer, 0)
    product = scaled_matmul(
        per_tensor(x, x_scale, x_zero), quantized_matrix(weights, weight_scale, weight_zero, COLUMNS)
    )
    projected = (product + bias.widened().broadcast_to(product.shape)).astype(bias.dtype)
    projections = _queries_keys_values(projected, sizes=())
    past_key, past_value = _unstacked(past)
    y, key, value, _ = multihead_attention(
        *projections,
        key_padding_mask=mask_index,
        past_key=past_key,
        past_value=past_value,
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
        node=node,
    )
    return y, stack([key, value], 0) if node.wants(1) else None


def _queries_keys_values(projected: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    if len(sizes) not in (0, 3):
        raise ValidationError("qkv_hidden_sizes", actual=sizes, expected="three sizes")
    query, key, value = split(projected, sizes or [projected.shape[-1] // 3] * 3, -1)
    return query, key, value


def _unstacked(past: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
    if past and (past.rank != 5 or past.shape[0] != 2):
        raise ValidationError(
            "past", verb="has shape", actual=past.shape, expected="(2, batch, heads, length, head size)"
        )
    return (past[0], past[1]) if past else (None, None)


@converts("com.microsoft.MultiHeadAttention")
def multihead_attention(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    bias: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = MASK_FILTER_VALUE,
    scale: float = 0.0,
    unidirectional: int = 0,
    node: OnnxNode,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """With past_sequence_length, the past tensors are buffers that are filled so far, and the present ones as long."""
    if cache_indirection:
        raise ValidationError("cache_indirection", actual="present", expected="none", why="anydml has no beam search.")
    query, key, value = _by_head(q, k, v, bias, num_heads)
    check_cache(past_key, past_value, key, value)
    batch, _, queries, _ = query.shape
    new_keys = key.shape[2]
    is_causal = unidirectional and queries > 1
    is_buffer = past_key and past_sequence_length
    is_plain = not (key_padding_mask or attention_bias or is_buffer or node.wants(3))
    if is_causal and is_plain and queries == new_keys and value.size:
        y, key, value = causal_attention(query, key, value, past_key, past_value, scale or None)
        return merge_heads(y), key, value, None

    past = full((), past_key.shape[2] if past_key else 0, INT64)
    present = key, value
    if past_key and past_value and past_sequence_length:
        require_range(past_sequence_length, 0, past_key.shape[2] - new_keys, "past_sequence_length")
        past = past_sequence_length.astype(INT64).reshape(())
        present = write_cache(past_key, key, past), write_cache(past_value, value, past)
        key, value = (zero_beyond(cache, past + new_keys) for cache in present)
    elif past_key and past_value:
        present = key, value = concatenate([past_key, key], 2), concatenate([past_value, value], 2)
    keys, offsets = key.shape[2], attention_bias
    if key_padding_mask and (kept := _kept(key_padding_mask, batch, queries, keys)):
        penalty = where(kept, constant(0, query.dtype), _within_range(mask_filter_value, query))
        offsets = offsets + penalty if offsets else penalty
    if is_causal or is_buffer:
        last = past + (arange(queries)[:, None] if is_causal else new_keys - 1)
        offsets = where(arange(keys) <= last, offsets or constant(0, query.dtype), -math.inf)
    y = merge_heads(attention(query, key, value, scale or None, offsets))
    return y, *present, scores_of(query, key, scale or None, offsets).astype(y.dtype) if node.wants(3) else None


def _by_head(q: Tensor, k: Tensor | None, v: Tensor | None, bias: Tensor | None, heads: int) -> list[Tensor]:
    """The queries, keys and values as (batch, heads, length, size), with their biases."""
    if not (k or v) and q.shape[2:-1] == (heads, 3):
        parts = [q[:, :, :, part].move_axis(2, 1) for part in range(3)]
    elif k and not v and k.shape[2:-1] == (heads, 2):
        parts = [split_heads(q, heads), *(k[:, :, :, part].move_axis(2, 1) for part in range(2))]
    elif k and v and k.rank == v.rank == 4:
        parts = [split_heads(q, heads), k, v]
    elif k and v:
        parts = [split_heads(x, heads) for x in (q, k, v)]
    else:
        expected = f"three tensors, or stacks of (batch, length, {heads} heads, 2 or 3, head size)"
        raise ValidationError("The queries, keys and values", verb="are", actual=[q, k, v], expected=expected)
    if bias:
        terms = split(bias, [heads * part.shape[3] for part in parts], 0)
        # Keys and values that come by head are an earlier step's, which has added their biases.
        for number in range(1 if k and k.rank == 4 else 3):
            parts[number] += terms[number].reshape((heads, 1, parts[number].shape[3]))
    return parts


def _kept(mask: Tensor, batch: int, queries: int, keys: int) -> Tensor | None:
    """Which keys a mask keeps, in a shape that broadcasts to (batch, heads, queries, keys)."""
    if mask.shape in ((batch,), (2 * batch,), (3 * batch + 2,)):  # The last has offsets after the lengths.
        bounds = mask.astype(INT64)[:, None, None, None]
        kept = arange(keys) < bounds[:batch]
        return kept & (arange(keys) >= bounds[batch:]) if mask.size == 2 * batch else kept
    if mask.shape == (batch, keys):
        return mask[:, None, None] > 0
    if mask.shape in ((batch, 1), (1, 1)):  # It treats all keys alike.
        return None
    if mask.shape == (batch, queries, keys):
        return mask[:, None] > 0
    if mask.rank == 4 and mask.shape[:2] == (batch, 1) and mask.shape[2] == mask.shape[3] >= keys >= queries:
        return mask[:, :, keys - queries : keys, :keys] > 0
    expected = f"lengths, ends and then starts, {(batch, keys)}, {(batch, queries, keys)} or ({batch}, 1, n, n)"
    raise ValidationError("The mask", verb="has shape", actual=mask.shape, expected=expected)


def _within_range(number: float, template: Tensor) -> float:
    """Clamps a mask value. Exporters write float32's lowest, which in float16 is -inf and makes padded rows NaN."""
    return max(number, float(ml_dtypes.finfo(template.dtype).min)) if math.isfinite(number) else number
