"""Attention in PyTorch, with bounds on the error of its arithmetic, and operands for it."""

import ml_dtypes
import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from anydml import TensorDesc
from tests.support.accuracy import SUM, assert_close, epsilon, wide


def attend(query, key, value, scale, addend, dtype, *, biased=False, rounds_weights=True):
    """The result and its bound, for arrays by head. `addend` broadcasts to the scores, and may hold minus infinity.

    Errors of e in the scores move each weight by at most 2e of itself. `biased` half-precision operands are rounded
    once more, and so are half-precision weights on a GPU.
    """
    query, key, value, addend = map(wide, (query, key, value, addend))
    addend = addend.expand(*query.shape[:3], key.shape[2])
    result = scaled_dot_product_attention(query, key, value, addend, scale=scale, enable_gqa=True)
    key, value = (x.repeat_interleave(query.shape[1] // key.shape[1], 1) for x in (key, value))
    weights = torch.softmax(query @ key.mT * scale + addend, 3)
    rounding = float(ml_dtypes.finfo(dtype).eps) / 2 if np.dtype(dtype).itemsize == 2 else 0
    operands = SUM * epsilon(dtype) + (2 * rounding + epsilon(dtype) if biased else 0)
    scores = operands * abs(scale) * (abs(query) @ abs(key).mT) + epsilon(dtype) * abs(addend.nan_to_num(neginf=0))
    weight_errors = weights * torch.expm1((scores + (weights * scores).sum(3, keepdim=True)).clamp(max=50))
    extra_roundings = (rounding if biased else 0) + (rounding if rounds_weights else 0)
    relative = 2 * SUM * epsilon(dtype) + extra_roundings
    subnormal_rounding = 2.0**-25 if rounds_weights and dtype == np.float16 else 0
    underflow = subnormal_rounding * weights.amax(3, keepdim=True) * (weights > 0)
    return result.numpy(), ((weight_errors + relative * weights + underflow) @ abs(value)).numpy()


def by_head(sequence, heads):
    batch, length, hidden = sequence.shape[-3:]
    return sequence.reshape(batch, length, heads, hidden // heads).swapaxes(1, 2)


def by_position(heads):
    return heads.swapaxes(1, 2).reshape(heads.shape[0], heads.shape[2], -1)


def causal(past_lengths, queries, keys):
    """The causal mask, as an addend to the scores: 0 for the keys that a query sees, and -inf for later ones."""
    last_seen = np.maximum(past_lengths, 0).astype(np.int64).reshape(-1, 1, 1, 1) + np.arange(queries)[:, None]
    return np.where(np.arange(keys) <= last_seen, 0, -np.inf)


def normal(rng, *sizes, dtype="float32"):
    return rng.normal(size=sizes).astype(dtype)


def describe(kind, arrays, **attributes):
    """Returns the description for the function's arguments, and its inputs by name."""
    names = {field.argument: field.name for field in kind.fields()}
    desc, _ = kind.describe(**{name: TensorDesc(a.dtype, a.shape) for name, a in arrays.items()}, **attributes)
    return desc, {names[name]: array for name, array in arrays.items()}


def sequences(rng, batch, queries, keys, heads, kv_heads, head_size, value_head_size=None, dtype="float32"):
    sizes = (
        (queries, heads * head_size),
        (keys, kv_heads * head_size),
        (keys, kv_heads * (value_head_size or head_size)),
    )
    return {
        name: normal(rng, batch, *own, dtype=dtype) for name, own in zip(("query", "key", "value"), sizes, strict=True)
    }


def assert_attends(device, actual, arrays, heads, kv_heads, addend=0.0, scale=None):
    query, key, value = by_head(arrays["query"], heads), *(by_head(arrays[name], kv_heads) for name in ("key", "value"))
    scale = float(np.float32(scale or query.shape[3] ** -0.5))
    expected, error = attend(query, key, value, scale, addend, query.dtype, rounds_weights=device.name == "cuda")
    assert_close(actual, by_position(expected), by_position(error))
    return by_position(expected)
