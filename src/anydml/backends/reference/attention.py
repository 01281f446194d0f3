"""What the attention primitive means."""

import numpy as np

from anydml.backends.reference.memory import Memory
from anydml.ir.attention import Attention

SCORES_AT_A_TIME = 1 << 20


def run_attention(attention: Attention, memory: Memory) -> None:
    a = attention
    batch, heads, queries, _ = attention.query.sizes
    keys = attention.key.sizes[2]
    step = max(SCORES_AT_A_TIME // (heads * keys), 1)
    for row in range(batch):
        past = max(int(memory.read(a.past_lengths[row : row + 1])[0]), 0) if a.past_lengths else keys
        for first in range(0, queries, step):
            last_seen = past + np.arange(first, min(first + step, queries))[:, None]
            some = slice(first, first + step)
            seen = slice(min(int(last_seen[-1, 0]) + 1, keys))
            key, value = (memory.read_whole(view[row, :, seen]).repeat(a.group_size, 0) for view in (a.key, a.value))
            scores = a.scale * (memory.read_whole(a.query[row, :, some]) @ key.swapaxes(1, 2))
            if a.bias:
                scores += memory.read(a.bias[row, :, some, seen])
            if a.mask:
                scores += np.where(memory.read(a.mask[row, :, some, seen]), 0, a.masked_score)
            scores = np.where(np.arange(seen.stop) <= last_seen, scores, -np.inf)
            weights = np.exp(scores - scores.max(2, keepdims=True))
            memory.write(a.target[row, :, some], weights / weights.sum(2, keepdims=True) @ value)
