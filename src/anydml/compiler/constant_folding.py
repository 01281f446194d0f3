"""Moves the parts of a formula that depend on constants alone into loops of their own, which then run only once."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from anydml.core.layout import memory_order
from anydml.ir.convolution import Convolution
from anydml.ir.epilogue import Epilogue
from anydml.ir.expr import REDUCTIONS, Expr, Op, evaluate, frontier, leaf, rewrite
from anydml.ir.loop import Loop, Store, without_unused_loads
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.view import Buffer, View, temporary

_NEVER_EARLY = (Op.PRODUCT, Op.GATHER, Op.SCATTER, Op.CARRIED, Op.ITERATE, *REDUCTIONS)


def fold_constants(primitives: Sequence[Primitive], changing: Collection[Buffer]) -> Iterator[Primitive]:
    for primitive in primitives:
        if primitive.writes[0].buffer not in changing:
            yield primitive
        elif isinstance(primitive, Loop) and not primitive.reduced:  # a new view could reorder the sums
            yield from _split(primitive, changing)
        elif isinstance(primitive, Matmul | Convolution) and (value := primitive.epilogue.value) is not None:
            finish = Loop(primitive.target.sizes, (), primitive.epilogue.loads, (Store(primitive.target, value),))
            *early, rest = _split(finish, changing)
            yield from early
            yield replace(primitive, epilogue=Epilogue(rest.values[0], rest.loads))
        else:
            yield primitive


def _split(loop: Loop, changing: Collection[Buffer]) -> list[Loop]:
    """The loops for the constant parts, and then the rest."""

    def rule(node: Expr, args: list[frozenset[View] | None]) -> frozenset[View] | None:
        """The constants that it loads, or None if it needs more."""
        if node.op == Op.LOAD:
            view = loop.loads[node.index]
            return None if view.is_counter or view.buffer in changing else frozenset([view])
        if node.op in _NEVER_EARLY or None in args:
            return None
        views = frozenset[View]().union(*filter(None, args))
        return views if not views or _widest(views) else None

    needs: dict[Expr, frozenset[View] | None] = {}
    evaluate(loop.values, rule, needs)
    early, loads, known = [], list(loop.loads), {}
    for part in frontier(loop.values, lambda node: needs[node] is not None):
        if part.args and (widest := _widest(needs[part] or ())):
            distinct = tuple(slice(None if step else 1) for step in widest.steps)
            order = memory_order(widest.sizes, widest.strides)
            result = temporary("folded constants", part.dtype, widest[distinct].sizes, order)
            own = tuple(view[distinct] for view in loop.loads)
            early.append(without_unused_loads(Loop(result.sizes, (), own, (Store(result, part),))))
            known[part] = leaf(Op.LOAD, len(loads), part.dtype)
            loads.append(result.broadcast(loop.sizes))
    if not early:
        return [loop]
    stores = tuple(map(Store, loop.writes, rewrite(loop.values, lambda node: node, known)))
    return [*early, without_unused_loads(Loop(loop.sizes, (), tuple(loads), stores))]


def _widest(views: Collection[View]) -> View | None:
    """One that varies wherever any does. Without one, a result would be larger than all that it is made of."""
    varying = [any(steps) for steps in zip(*(view.steps for view in views), strict=True)]
    ordered = sorted(views, key=lambda view: view.steps)
    return next((view for view in ordered if list(map(bool, view.steps)) == varying), None)
