"""Constant folding: moves the parts of a formula that depend on constants alone into loops that run only once."""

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

_NEVER_FOLDED = (Op.PRODUCT, Op.GATHER, Op.SCATTER, Op.CARRIED, Op.ITERATE, *REDUCTIONS)


def fold_constants(primitives: Sequence[Primitive], changing: Collection[Buffer]) -> Iterator[Primitive]:
    for primitive in primitives:
        if primitive.writes[0].buffer not in changing:
            yield primitive
        elif isinstance(primitive, Loop) and not primitive.reduced:  # a new view could reorder a reduction
            yield from _split(primitive, changing)
        elif isinstance(primitive, Matmul | Convolution) and (value := primitive.epilogue.value) is not None:
            epilogue = Loop(primitive.target.sizes, (), primitive.epilogue.loads, (Store(primitive.target, value),))
            *folded, rest = _split(epilogue, changing)
            yield from folded
            yield replace(primitive, epilogue=Epilogue(rest.values[0], rest.loads))
        else:
            yield primitive


def _split(loop: Loop, changing: Collection[Buffer]) -> list[Loop]:
    """The loops for the constant parts, and then the rest."""

    def rule(node: Expr, args: list[frozenset[View] | None]) -> frozenset[View] | None:
        """The constant views that the node loads, or None if the node cannot be folded."""
        if node.op == Op.LOAD:
            view = loop.loads[node.index]
            return None if view.is_counter or view.buffer in changing else frozenset([view])
        if node.op in _NEVER_FOLDED or None in args:
            return None
        views = frozenset[View]().union(*filter(None, args))
        return views if not views or _widest(views) else None

    constant_loads: dict[Expr, frozenset[View] | None] = {}
    evaluate(loop.values, rule, constant_loads)
    folded = []
    loads = list(loop.loads)
    known = {}
    for part in frontier(loop.values, lambda node: constant_loads[node] is not None):
        if part.args and (widest := _widest(constant_loads[part] or ())):
            distinct = tuple(slice(None if step else 1) for step in widest.steps)
            order = memory_order(widest.sizes, widest.strides)
            result = temporary("folded constants", part.dtype, widest[distinct].sizes, order)
            distinct_loads = tuple(view[distinct] for view in loop.loads)
            folded.append(without_unused_loads(Loop(result.sizes, (), distinct_loads, (Store(result, part),))))
            known[part] = leaf(Op.LOAD, len(loads), part.dtype)
            loads.append(result.broadcast(loop.sizes))
    if not folded:
        return [loop]
    stores = tuple(map(Store, loop.writes, rewrite(loop.values, lambda node: node, known)))
    return [*folded, without_unused_loads(Loop(loop.sizes, (), tuple(loads), stores))]


def _widest(views: Collection[View]) -> View | None:
    """A view that varies on every axis where any of the views does.

    If there is none, a folded result would be larger than each of the constants that it is made from.
    """
    varying = [any(steps) for steps in zip(*(view.steps for view in views), strict=True)]
    ordered = sorted(views, key=lambda view: view.steps)
    return next((view for view in ordered if list(map(bool, view.steps)) == varying), None)
