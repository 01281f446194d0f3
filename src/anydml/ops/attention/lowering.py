"""Lowers attention to one primitive, after loops that add the biases, extend the caches and expand length masks."""

from typing import NamedTuple

from anydml.core.enums import MultiheadAttentionMaskType as MaskType
from anydml.core.layout import Sizes
from anydml.ir.attention import Attention
from anydml.ir.expr import INT32, INT64, Expr, cast, maximum
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.ops.attention.shapes import LENGTHS, ROLES, Dimensions


class _Operand(NamedTuple):
    """Queries, keys or values, with a bias still to be added. Both views are (batch, heads, length, head size)."""

    view: View
    bias: View | None

    def load(self, k: LoopBuilder) -> Expr:
        return k.load(self.view) + k.load(self.bias) if self.bias else k.load(self.view)

    def write(self, p: Program, target: View) -> None:
        if self.bias:
            with p.loop(target.sizes) as k:
                k.store(target, self.load(k))
        else:
            p.copy(self.view, target)


def lower_attention(
    p: Program, views: dict[str, View], d: Dimensions, scale: float, mask_type: MaskType, masked_score: float
) -> None:
    operands = _operands(views, d)
    lengths = views[LENGTHS].with_rank(1) if LENGTHS in views else None

    def with_past(role: str, field: str) -> View:
        new = None if lengths else operands.get(role)  # With lengths, `_extend_caches` stores the new ones.
        return _concatenated(
            p, role, past=views.get(f"Past{field}"), new=new, present=views.get(f"OutputPresent{field}")
        )

    query = _concatenated(p, "query", past=None, new=operands["query"], present=None)
    key = with_past("key", "KeyTensor")
    value = with_past("value", "ValueTensor")
    if lengths:
        _extend_caches(p, [(key, operands["key"]), (value, operands["value"])], lengths)

    scores = (d.batch, d.heads, d.queries, key.sizes[2])
    if bias := views.get("RelativePositionBiasTensor"):
        bias = bias.with_rank(4).broadcast(scores)
    if mask := views.get("MaskTensor"):
        mask = _boolean_mask(p, mask, mask_type, scores)
    target = _split_heads(views["OutputTensor"], d.heads)
    p.add(
        Attention(
            query,
            key,
            value,
            target,
            scale=scale,
            bias=bias,
            mask=mask,
            masked_score=masked_score,
            past_lengths=lengths,
        )
    )


def _split_heads(view: View, heads: int) -> View:
    """Views (batch, length, heads * head size) as (batch, heads, length, head size)."""
    return view.with_rank(3).split(2, heads, view.sizes[-1] // heads).pick_axes([0, 2, 1, 3])


def _operands(views: dict[str, View], d: Dimensions) -> dict[str, _Operand]:
    shapes = {
        "query": (d.heads, d.head_size),
        "key": (d.kv_heads, d.head_size),
        "value": (d.kv_heads, d.value_head_size),
    }
    biases = {}
    if "BiasTensor" in views:
        start = 0
        for role, (heads, head_size) in shapes.items():
            biases[role] = _split_heads(views["BiasTensor"].with_rank(1)[start : start + heads * head_size], heads)
            start += heads * head_size
    operands = {}
    for name in (name for name in ROLES if name in views):
        for number, role in enumerate(ROLES[name]):
            if len(ROLES[name]) == 1:
                view = _split_heads(views[name], shapes[role][0])
            else:
                view = views[name].along(3, number).pick_axes([0, 2, 1, 3])
            operands[role] = _Operand(view, biases.get(role))
    return operands


def _concatenated(p: Program, name: str, past: View | None, new: _Operand | None, present: View | None) -> View:
    """Concatenates the past and the new along the sequence, into `present` if there is one.

    A single operand that needs no bias and has no `present` is returned without a copy.
    """
    segments = [segment for segment in (past and _Operand(past.with_rank(4), None), new) if segment]
    if present is None:
        if len(segments) == 1 and segments[0].bias is None:
            return segments[0].view
        batch, heads, _, head_size = segments[0].view.sizes
        length = sum(segment.view.sizes[2] for segment in segments)
        present = temporary(name, segments[0].view.dtype, (batch, heads, length, head_size))
    present, start = present.with_rank(4), 0
    for segment in segments:
        segment.write(p, present[:, :, start : start + segment.view.sizes[2]])
        start += segment.view.sizes[2]
    return present


def _extend_caches(p: Program, pairs: list[tuple[View, _Operand]], lengths: View) -> None:
    """Puts the new keys and values after each batch row's past. What does not fit is dropped."""
    for sizes in dict.fromkeys(new.view.sizes for _, new in pairs):
        with p.loop(sizes) as k:
            past = cast(maximum(k.load(lengths[:, None, None, None]), 0), INT64)
            indices = [k.index(0), k.index(1), past + k.index(2, dtype=INT64), k.index(3)]
            for cache, new in pairs:
                if new.view.sizes == sizes:
                    k.scatter(cache, indices, new.load(k))


def _boolean_mask(p: Program, mask: View, mask_type: MaskType, scores: Sizes) -> View:
    """Expands any type of mask to one value for each score.

    Lengths are only compared with positions, and never used as indices, so any value is safe.
    """
    if mask_type == MaskType.BOOLEAN:
        return mask.with_rank(4).broadcast(scores)
    batch, _, _, keys = scores
    kept = temporary("kept keys", INT32, (batch, keys))
    with p.loop(kept.sizes) as k:

        def load(view: View) -> Expr:
            return cast(k.load(view[:, None]), INT64)

        key = k.index(1, dtype=INT64)
        if mask_type == MaskType.KEY_SEQUENCE_LENGTH:
            k.store(kept, key < load(mask.with_rank(1)))
        elif mask_type == MaskType.KEY_SEQUENCE_END_START:
            k.store(kept, (key < load(mask.with_rank(2)[0])) & (key >= load(mask.with_rank(2)[1])))
        else:
            length, start = load(mask.with_rank(1)[:batch]), load(mask.with_rank(1)[2 * batch + 1 : -1])
            token = k.index(0, 1, dtype=INT64)
            k.store(kept, (token >= start) & (token < start + length))
    return kept[:, None, None].broadcast(scores)
