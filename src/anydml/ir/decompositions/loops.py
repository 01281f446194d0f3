"""Puts a loop's axes in the order in which to walk them. The last axis runs along the lanes of a vector."""

from collections.abc import Sequence
from dataclasses import replace

from anydml.core.layout import memory_order
from anydml.ir.coalesce import coalesce
from anydml.ir.expr import READS, Expr, Op, leaf, rewrite, walk
from anydml.ir.loop import Loop, Store
from anydml.ir.view import View


def canonicalized(loop: Loop) -> Loop:
    """The loop without unused loads or axes of size 1, in the memory order of its largest view, and coalesced."""
    loop = _with_loads_in_order_of_use(loop)
    largest = max(loop.writes + loop.reads, key=lambda view: 0 if view.is_counter else view.distinct)
    order = [axis for axis in memory_order(loop.sizes, largest.strides) if loop.sizes[axis] > 1]
    return _coalesced(reordered(loop, order or [0]))


def transposed_axis(loop: Loop) -> int | None:
    """If a full-sized view is strided along the loop's last axis, the axis along which that view is contiguous."""
    for view in loop.reads + loop.writes:
        if view.distinct == view.count and view.strides[-1] > 1 and 1 in view.strides and not view.is_counter:
            return view.strides.index(1)
    return None


def reordered(loop: Loop, order: list[int]) -> Loop:
    reduced = tuple(new for new, old in enumerate(order) if old in loop.reduced and loop.sizes[old] > 1)
    return loop.with_axes(lambda view: view.pick_axes(order), reduced if loop.reductions else ())


def with_nodes_loaded(loop: Loop, stores: Sequence[Store], nodes: Sequence[Expr], views: Sequence[View]) -> Loop:
    """A loop with these stores, in which each of `nodes` is loaded from its view instead of being computed."""
    loaded = {node: leaf(Op.LOAD, len(loop.loads) + number, node.dtype) for number, node in enumerate(nodes)}
    values = rewrite([store.value for store in stores], lambda node: node, loaded)
    loads = loop.loads + tuple(view.broadcast(loop.sizes) for view in views)
    new_stores = tuple(Store(store.view, value) for store, value in zip(stores, values, strict=True))
    return Loop(loop.sizes, loop.reduced, loads, new_stores)


def _coalesced(loop: Loop) -> Loop:
    """A reduced axis merges only with another reduced axis."""
    rank = len(loop.sizes)
    views = loop.reads + loop.writes
    result = coalesce(views, (a for a in range(rank - 1) if (a in loop.reduced) == (a + 1 in loop.reduced)))
    new_views = dict(zip(views, result.views, strict=True))
    reduced = tuple(new for new, old in enumerate(result.kept_axes(rank)) if old in loop.reduced)
    return loop.with_axes(lambda view: new_views[view], reduced)


def _with_loads_in_order_of_use(loop: Loop) -> Loop:
    """The loop with each view loaded once, and no unused view."""
    used: list[View] = list(dict.fromkeys(loop.loads[node.index] for node in walk(loop.values) if node.op in READS))
    if tuple(used) == loop.loads:
        return loop

    def renumbered(node: Expr) -> Expr:
        return replace(node, value=used.index(loop.loads[node.index])) if node.op in READS else node

    values = rewrite(loop.values, renumbered)
    return Loop(loop.sizes, loop.reduced, tuple(used), tuple(map(Store, loop.writes, values)))
