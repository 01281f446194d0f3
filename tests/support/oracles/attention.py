"""Attention against PyTorch's scaled_dot_product_attention."""

import numpy as np

from anydml import ops
from tests.support.attention import attend, by_head, by_position, causal
from tests.support.layouts import fit
from tests.support.oracles import Case, oracle

STACKS = {
    "StackedQueryKeyTensor": ("Query", "Key"),
    "StackedKeyValueTensor": ("Key", "Value"),
    "StackedQueryKeyValueTensor": ("Query", "Key", "Value"),
}
MASK_TYPES = ("boolean", "key_sequence_length", "key_sequence_end_start", "key_query_sequence_length_start_end")


class Tensors:
    """Collects a case's descriptions, with leading 1s, and the values of its inputs."""

    def __init__(self, draw, dtype):
        self.draw, self.dtype, self.fields, self.inputs = draw, dtype, {}, {}

    def _sizes(self, sizes, least):
        rank = self.draw.rank(range(max(least, len(sizes)), 6))
        return (1,) * (rank - len(sizes)) + tuple(sizes)

    def input(self, name, sizes, least=1, integers=None):
        """Returns the values with the given sizes, and floats widened."""
        tensor = self.draw.input(self.dtype if integers is None else "int32", self._sizes(sizes, least))
        values = self.draw.values(tensor) if integers is None else fit(tensor, np.reshape(integers, tensor.Sizes))
        self.fields[name], self.inputs[name] = tensor, values
        return values.reshape(sizes).astype(np.float64 if integers is None else np.int64)

    def output(self, name, values):
        self.fields[name] = self.draw.output(self.dtype, self._sizes(values.shape, 1))
        return values.reshape(self.fields[name].Sizes)


def draw_mask(tensors, mask_type, scores):
    """Draws a mask tensor, and returns where it keeps the scores."""
    draw, (batch, _, _, keys) = tensors.draw, scores
    position = np.arange(keys)
    if mask_type == "boolean":
        sizes = [draw.pick([size, 1]) for size in scores]
        return tensors.input("MaskTensor", sizes, integers=draw.rng.choice([0, 1, 1, -7], sizes)) != 0
    ends, starts = draw.rng.integers(0, keys + 2, batch), draw.rng.integers(0, keys // 2 + 1, batch)
    if mask_type == "key_sequence_length":
        kept = position < tensors.input("MaskTensor", [batch], integers=ends)[:, None]
    elif mask_type == "key_sequence_end_start":
        ends, starts = tensors.input("MaskTensor", [2, batch], integers=[ends, starts])[:, :, None]
        kept = (starts <= position) & (position < ends)
    else:
        firsts = np.arange(batch + 1) * keys
        listed = np.concatenate([ends, np.arange(batch + 1) * scores[2], firsts + np.append(starts, 0)])
        listed = tensors.input("MaskTensor", [3 * batch + 2], integers=listed)
        starts = (listed[2 * batch + 1 :] - firsts)[:batch, None]
        kept = (starts <= position) & (position < starts + listed[:batch, None])
    return kept[:, None, None]


def draw_operands(tensors, stack, shapes):
    """The query, key and value by head, with any bias added."""
    operands = {}
    if stack:
        batch, heads, length, head_size = shapes["Key"]
        values = tensors.input(stack, (batch, length, heads, len(STACKS[stack]), head_size))
        operands = dict(zip(STACKS[stack], values.transpose(3, 0, 2, 1, 4), strict=True))
    for role, (batch, heads, length, head_size) in shapes.items():
        if role not in operands:
            operands[role] = by_head(tensors.input(f"{role}Tensor", (batch, length, heads * head_size)), heads)
    if tensors.draw.chance():
        hidden = [heads * head_size for _, heads, _, head_size in shapes.values()]
        biases = np.split(tensors.input("BiasTensor", [sum(hidden)]), np.cumsum(hidden)[:2])
        operands = {
            role: operands[role] + bias.reshape(shapes[role][1], 1, -1)
            for role, bias in zip(shapes, biases, strict=True)
        }
    return operands


@oracle(ops.MultiheadAttention, ops.MultiheadAttention1)
def attention(draw, kind):
    tensors, is_first = Tensors(draw, draw.data_type(kind)), kind is ops.MultiheadAttention
    stack, has_cache = draw.pick([None, None, *STACKS]), not is_first and draw.pick([False, True])
    stacked = STACKS.get(stack, ())
    batch, kv_heads, queries = draw.pick([2, 1, 3]), draw.pick([2, 1, 3]), draw.pick([3, 1, 1, 2, 17, 70])
    heads = kv_heads if is_first or "Query" in stacked else kv_heads * draw.pick([2, 1, 3, 4])
    new = queries if has_cache or "Query" in stacked else draw.pick([4, 1, 16, 33, 70])
    head_size, past = draw.pick([4, 1, 7, 16, 40, 64]), draw.pick([2, 0, 0, 31, 290])
    value_head_size = head_size if "Value" in stacked else draw.pick([head_size, head_size, 3, 64, 70])
    past = max(past, new) if has_cache else past
    shapes = {
        "Query": (batch, heads, queries, head_size),
        "Key": (batch, kv_heads, new, head_size),
        "Value": (batch, kv_heads, new, value_head_size),
    }
    operands, addend, mask_type = draw_operands(tensors, stack, shapes), np.zeros(1), "none"
    pasts = {
        role: tensors.input(f"Past{role}Tensor", (batch, kv_heads, past, shapes[role][3]))
        for role in ("Key", "Value")
        if past
    }
    masked_score = draw.pick([-10000.0, -10000.0, -3.0])
    if has_cache:
        lengths = tensors.input("PastSequenceLengthsTensor", [batch], integers=draw.rng.integers(-1, past + 2, batch))
        addend = causal(lengths, queries, past)
        for role, cache in pasts.items():
            for row, start in enumerate(np.clip(lengths, 0, past)):
                cache[row, :, start : start + new] = operands[role][row, :, : past - start]
        operands |= pasts
    else:
        operands |= {role: np.concatenate([old, operands[role]], 2) for role, old in pasts.items()}
        scores = (batch, heads, queries, past + new)
        if draw.chance():
            addend = tensors.input("RelativePositionBiasTensor", [draw.pick([size, size, 1]) for size in scores])
        if (mask_type := draw.pick([*MASK_TYPES, "boolean", "none", "none"])) != "none":
            addend = addend + np.where(draw_mask(tensors, mask_type, scores), 0, masked_score)

    scale = float(np.float32(draw.pick([head_size**-0.5, head_size**-0.5, 0.05, -0.3])))
    dtype, biased = next(iter(tensors.inputs.values())).dtype, "BiasTensor" in tensors.inputs
    result, error = attend(operands["Query"], operands["Key"], operands["Value"], scale, addend, dtype, biased=biased)
    expected = {"OutputTensor": tensors.output("OutputTensor", by_position(result))}
    errors = {"OutputTensor": by_position(error).reshape(expected["OutputTensor"].shape)}
    for role in "Key", "Value":
        if has_cache or draw.chance():
            name = f"OutputPresent{role}Tensor"
            expected[name] = tensors.output(name, operands[role])
            errors[name] = abs(expected[name]) * (2.0**-24 if biased and dtype.itemsize == 2 else 0)
    counts = {"HeadCount": heads} if is_first else {"QueryHeadCount": heads, "KeyValueHeadCount": kv_heads}
    desc = kind(**tensors.fields, Scale=scale, MaskFilterValue=masked_score, MaskType=mask_type, **counts)
    return Case(desc, tensors.inputs, expected, errors)
