"""Puts a loop's axes in the order in which to walk them. The last one runs along the lanes of a vector."""

from collections.abc import Sequence
from dataclasses import replace

from anydml.core.layout import memory_order
from anydml.ir.expr import READS, Expr, Op, leaf, rewrite, walk
from anydml.ir.loop import Loop, Store
from anydml.ir.view import View


def canonicalized(loop: Loop) -> Loop:
    """Without unused loads or unit axes, in the memory order of its largest view, and with axes merged."""
    loop = _with_loads_in_order_of_use(loop)
    largest = max(loop.writes + loop.reads, key=lambda view: 0 if view.is_counter else view.distinct)
    order = [axis for axis in memory_order(loop.sizes, largest.strides) if loop.sizes[axis] > 1]
    loop = reordered(loop, order or [0])
    for axis in reversed(range(len(loop.sizes) - 1)):
        is_alike = (axis in loop.reduced) == (axis + 1 in loop.reduced)
        if is_alike and all(view.can_merge(axis) for view in loop.reads + loop.writes):
            loop = _merged(loop, axis)
    return loop


def transposed_axis(loop: Loop) -> int | None:
    """The axis along which a full-sized view is contiguous, if that view is strided along the lanes."""
    for view in loop.reads + loop.writes:
        if view.distinct == view.count and view.strides[-1] > 1 and 1 in view.strides and not view.is_counter:
            return view.strides.index(1)
    return None


def reordered(loop: Loop, order: list[int]) -> Loop:
    reduced = tuple(place for place, axis in enumerate(order) if axis in loop.reduced and loop.sizes[axis] > 1)
    return loop.with_axes(lambda view: view.pick_axes(order), reduced if loop.reductions else ())


def with_nodes_loaded(loop: Loop, stores: Sequence[Store], nodes: Sequence[Expr], views: Sequence[View]) -> Loop:
    """A loop with these stores, in which each of `nodes` is loaded from its view."""
    loaded = {node: leaf(Op.LOAD, len(loop.loads) + number, node.dtype) for number, node in enumerate(nodes)}
    values = rewrite([store.value for store in stores], lambda node: node, loaded)
    loads = loop.loads + tuple(view.broadcast(loop.sizes) for view in views)
    return Loop(loop.sizes, loop.reduced, loads, tuple(Store(s.view, v) for s, v in zip(stores, values, strict=True)))


def _merged(loop: Loop, axis: int) -> Loop:
    return loop.with_axes(lambda view: view.merge(axis), tuple(a - (a > axis) for a in loop.reduced if a != axis))


def _with_loads_in_order_of_use(loop: Loop) -> Loop:
    """Each view once, and none that is unused."""
    used: list[View] = list(dict.fromkeys(loop.loads[node.index] for node in walk(loop.values) if node.op in READS))
    if tuple(used) == loop.loads:
        return loop
    values = rewrite(loop.values, lambda n: replace(n, value=used.index(loop.loads[n.index])) if n.op in READS else n)
    return Loop(loop.sizes, loop.reduced, tuple(used), tuple(map(Store, loop.writes, values)))
