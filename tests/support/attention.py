"""Attention in PyTorch, with bounds on the error of its arithmetic."""

import ml_dtypes
import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from tests.support.accuracy import SUM, epsilon, wide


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
