"""Attention as one primitive, after loops that add the biases, extend the caches and spell out masks of lengths."""

from typing import NamedTuple

from anydml.core.enums import MultiheadAttentionMaskType as MaskType
from anydml.core.layout import Sizes
from anydml.ir.attention import Attention
from anydml.ir.expr import INT32, INT64, Expr, cast, maximum
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary
from anydml.ops.attention.shapes import LENGTHS, PARTS, Dimensions


class _Part(NamedTuple):
    """New queries, keys or values. Both views are (batch, heads, length, head size)."""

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
    parts, lengths = _parts(views, d), views.get(LENGTHS) and views[LENGTHS].with_rank(1)
    query = _joined(p, "query", None, parts["query"], None)
    key, value = (
        _joined(
            p, part, views.get(f"Past{name}"), None if lengths else parts.get(part), views.get(f"OutputPresent{name}")
        )
        for part, name in (("key", "KeyTensor"), ("value", "ValueTensor"))
    )
    if lengths:
        _extend_caches(p, [(key, parts["key"]), (value, parts["value"])], lengths)
    scores = (d.batch, d.heads, d.queries, key.sizes[2])
    bias, mask = views.get("RelativePositionBiasTensor"), views.get("MaskTensor")
    bias, mask = bias and bias.with_rank(4).broadcast(scores), mask and _boolean_mask(p, mask, mask_type, scores)
    target = _by_head(views["OutputTensor"], d.heads)
    p.add(Attention(query, key, value, target, scale, bias, mask, masked_score, lengths))


def _by_head(view: View, heads: int) -> View:
    return view.with_rank(3).split(2, heads, view.sizes[-1] // heads).pick_axes([0, 2, 1, 3])


def _parts(views: dict[str, View], d: Dimensions) -> dict[str, _Part]:
    shapes = {"query": (d.heads, d.depth), "key": (d.groups, d.depth), "value": (d.groups, d.value_depth)}
    biases, start = {}, 0
    for part, (heads, depth) in shapes.items() if "BiasTensor" in views else ():
        biases[part] = _by_head(views["BiasTensor"].with_rank(1)[start : start + heads * depth], heads)
        start += heads * depth
    parts = {}
    for name in (name for name in PARTS if name in views):
        for number, part in enumerate(PARTS[name]):
            if len(PARTS[name]) == 1:
                view = _by_head(views[name], shapes[part][0])
            else:
                view = views[name].along(3, number).pick_axes([0, 2, 1, 3])
            parts[part] = _Part(view, biases.get(part))
    return parts


def _joined(p: Program, name: str, past: View | None, new: _Part | None, present: View | None) -> View:
    """The past and then the new, in `present` if there is one. What needs no change is left where it lies."""
    pieces = [piece for piece in (past and _Part(past.with_rank(4), None), new) if piece]
    if present is None:
        if len(pieces) == 1 and pieces[0].bias is None:
            return pieces[0].view
        batch, heads, _, depth = pieces[0].view.sizes
        length = sum(piece.view.sizes[2] for piece in pieces)
        present = temporary(name, pieces[0].view.dtype, (batch, heads, length, depth))
    present, start = present.with_rank(4), 0
    for piece in pieces:
        piece.write(p, present[:, :, start : start + piece.view.sizes[2]])
        start += piece.view.sizes[2]
    return present


def _extend_caches(p: Program, pairs: list[tuple[View, _Part]], lengths: View) -> None:
    """Puts the new keys and values after each batch row's past. What does not fit is dropped."""
    for sizes in dict.fromkeys(new.view.sizes for _, new in pairs):
        with p.loop(sizes) as k:
            past = cast(maximum(k.load(lengths[:, None, None, None]), 0), INT64)
            place = [k.index(0), k.index(1), past + k.index(2, dtype=INT64), k.index(3)]
            for cache, new in pairs:
                if new.view.sizes == sizes:
                    k.scatter(cache, place, new.load(k))


def _boolean_mask(p: Program, mask: View, mask_type: MaskType, scores: Sizes) -> View:
    """Lengths are only compared with positions, so they may hold anything."""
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
