"""Argmax and argmin of a long group in one pass over memory, although the formula has two stages.

Each chunk finds its own extreme and the position of that. The same formula, applied to those, gives the group's.
"""

from dataclasses import replace
from typing import NamedTuple

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.loops.reduction import launch_reduction
from anydml.backends.cuda.loops.reduction_tiling import tile_held_chunks
from anydml.backends.cuda.target import Target
from anydml.ir.expr import NUMBERS, Expr, Op, leaf, rewrite
from anydml.ir.loop import Loop, Store
from anydml.ir.view import temporary

_EXTREMES = (Op.MAXIMUM_OF, Op.MINIMUM_OF)


class Argmax(NamedTuple):
    values: Expr
    positions: Expr


def as_argmax(loop: Loop) -> Argmax | None:
    """Matches a loop whose only reductions are an extreme, and the first or last position that holds it or NaN."""
    if len(loop.reductions) != 2 or not all(map(loop.is_per_group, loop.writes)):
        return None
    extreme, found = loop.reductions
    if extreme.op not in _EXTREMES or found.op not in _EXTREMES or found.args[0].op != Op.WHERE:
        return None
    (x,) = extreme.args
    (is_match, positions, elsewhere) = found.args[0].args
    if is_match.op == Op.OR and repr(is_match.args[1]) == repr(~x.equals(x)):
        is_match = is_match.args[0]
    elif x.dtype.kind == "f":
        return None
    if (is_match.op, is_match.args, positions.op) != (Op.EQUAL, (x, extreme), Op.LOAD) or elsewhere.op not in NUMBERS:
        return None
    return Argmax(x, positions) if x.op == Op.LOAD and x.index != positions.index else None


def argmax_in_chunks(loop: Loop, argmax: Argmax, target: Target) -> tuple[Launch, Loop]:
    """The launch of the first pass, and the loop of the second."""
    tiling = tile_held_chunks(loop)
    axis = loop.reduced[0]
    partial_sizes = dict.fromkeys(loop.reduced, 1) | {axis: tiling.chunks}
    sizes = tuple(partial_sizes.get(number, size) for number, size in enumerate(loop.sizes))
    order = tiling.partials_order(len(sizes), axis)
    partials = [temporary(f"partial{n}", node.dtype, sizes, order) for n, node in enumerate(argmax)]
    firsts = [view.along(axis, slice(1)).broadcast(loop.sizes) for view in partials]
    first = replace(loop, stores=tuple(map(Store, firsts, loop.reductions)))

    loaded = {node: leaf(Op.LOAD, len(loop.loads) + n, node.dtype) for n, node in enumerate(argmax)}
    values = rewrite(loop.values, lambda node: node, loaded)
    loads, targets = ([replace(view, sizes=sizes) for view in views] for views in (loop.loads, loop.writes))
    second_pass = Loop(sizes, (axis,), (*loads, *partials), tuple(map(Store, targets, values)))
    return launch_reduction(first, tiling, target, partials[0].strides[axis]), second_pass
