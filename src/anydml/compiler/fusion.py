"""Fuses a pointwise loop with its producer or its consumer, where the edge between them has no other reader.

No bit changes: each value is still rounded to its edge's type, and no reduction is taken in another order.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from anydml.compiler.uses import Uses
from anydml.core.progress import tracked
from anydml.ir.attention import Attention
from anydml.ir.composition import compose_views, reads_each_once
from anydml.ir.convolution import Convolution
from anydml.ir.epilogue import Epilogue
from anydml.ir.expr import READS, Expr, Op, as_stored, leaf, rewrite, walk
from anydml.ir.loop import Loop, Store
from anydml.ir.matmul import Matmul
from anydml.ir.program import Primitive
from anydml.ir.taps import Taps
from anydml.ir.view import Buffer, View

# A larger formula runs out of registers. The limits also keep the time to compile linear in the number of nodes.
MAX_LOADS = 16
MAX_OPERATIONS = 128

FusionRule = Callable[[Primitive, Loop, View], Primitive | None]


def fuse(primitives: Sequence[Primitive], changing: Collection[Buffer]) -> list[Primitive]:
    """Fuses all that can be. Work on constants is never fused with `changing` work, so that it still runs once."""
    uses = Uses(primitives)
    for position in tracked(range(len(primitives)), "fusing"):
        while _fuse_one(uses, position, changing, _inline_producer) or _fuse_one(
            uses, position, changing, _append_to_producer
        ):
            pass
    return uses.in_order()


def _fuse_one(uses: Uses, position: int, changing: Collection[Buffer], rule: FusionRule) -> bool:
    """Fuses the loop at `position` with a producer, the latest that allows it. The result takes that position."""
    consumer = uses.primitives[position]
    if not isinstance(consumer, Loop):
        return False
    is_changing = consumer.writes[0].buffer in changing
    candidates = {}
    for view in consumer.loads:
        is_only_reader = len(uses.readers[view.buffer]) == 1 and (view.buffer in changing) == is_changing
        if is_only_reader and (producer := uses.movable_writer(view.buffer)) is not None:
            candidates[producer] = view
    for producer, edge in sorted(candidates.items(), reverse=True):
        is_read_one_way = all(view == edge for view in consumer.loads if view.buffer is edge.buffer)
        if not is_read_one_way or edge in consumer.indirect_views:
            continue
        if fused := rule(uses.primitives[producer], consumer, edge):
            uses.remove(producer)
            uses.put(position, fused)
            return True
    return False


def _inline_producer(producer: Primitive, consumer: Loop, edge: View) -> Loop | None:
    """The consumer, with a pointwise producer's formula in place of its load."""
    if not isinstance(producer, Loop) or not producer.is_pointwise:
        return None
    (store,) = producer.stores
    views = _compose_all(edge, store.view, producer.loads)
    if views is None or not keeps_reduction_order(consumer, edge, views):
        return None
    loads = FusedLoads()
    if producer.is_copy and store.view.dtype.itemsize == edge.dtype.itemsize:
        value = loads.leaf(replace(views[0], dtype=edge.dtype), _load_of(consumer, edge))
    elif store.view.dtype == edge.dtype and edge.count <= store.view.count:  # or it would be computed many times
        value = as_stored(loads.renumbered([store.value], views)[0], edge.dtype)
    else:
        return None
    values = loads.renumbered(consumer.values, consumer.loads, {edge: value})
    stores = tuple(map(Store, consumer.writes, values))
    return replace(consumer, loads=tuple(loads.views), stores=stores) if loads.within_limits(values) else None


def _append_to_producer(producer: Primitive, consumer: Loop, edge: View) -> Primitive | None:
    """The producer, with a pointwise consumer's formula applied to its result."""
    (stored,) = producer.writes
    if not consumer.is_pointwise or not reads_each_once(edge, stored) or _scatters(producer):
        return None
    views = _compose_all(stored, edge, [*consumer.loads, *consumer.writes])
    if views is None or not (isinstance(producer, Loop) or all(map(_suits_any_kernel, views))):
        return None
    *others, target = views
    if isinstance(producer, Loop) and not keeps_reduction_order(producer, stored, views):
        return None
    if consumer.is_copy and stored.dtype.itemsize == edge.dtype.itemsize:
        return _storing_in(producer, replace(target, dtype=stored.dtype))
    if stored.dtype != edge.dtype:
        return None

    def with_consumer_applied(value: Expr, producer_loads: Sequence[View]) -> tuple[Expr, tuple[View, ...]] | None:
        loads = FusedLoads()
        result = as_stored(loads.renumbered([value], producer_loads)[0], edge.dtype)
        (result,) = loads.renumbered(consumer.values, others, {others[consumer.loads.index(edge)]: result})
        return (result, tuple(loads.views)) if loads.within_limits([result]) else None

    if isinstance(producer, Loop) and (fused := with_consumer_applied(producer.values[0], producer.loads)):
        result, loads = fused
        return replace(producer, loads=loads, stores=(Store(target, result),))
    if isinstance(producer, Matmul | Convolution):
        value = producer.epilogue.value
        value = leaf(Op.PRODUCT, 0, producer.accumulator_type) if value is None else value
        if fused := with_consumer_applied(value, producer.epilogue.loads):
            return replace(producer, target=target, epilogue=Epilogue(*fused))
    return None


def _storing_in(producer: Primitive, target: View) -> Primitive | None:
    if isinstance(producer, Loop):
        return replace(producer, stores=(Store(target, producer.values[0]),))
    return replace(producer, target=target) if isinstance(producer, Matmul | Convolution | Taps | Attention) else None


def _scatters(primitive: Primitive) -> bool:
    return isinstance(primitive, Loop) and primitive.values[0].op == Op.SCATTER


def _suits_any_kernel(view: View) -> bool:
    """Whether any primitive can take the view. Only loops take counters and negative strides."""
    return not view.is_counter and min(view.strides) >= 0


def keeps_reduction_order(loop: Loop, old: View, new: Sequence[View]) -> bool:
    """Whether `new` adds no layout to a reducing loop. A back end orders a reduction by its views' layouts."""
    return not loop.reduced or all(view.steps == old.steps or view.distinct == 1 for view in new)


def _compose_all(reading: View, copy: View, sources: Sequence[View]) -> list[View] | None:
    views = [compose_views(reading, copy, source) for source in (copy, *sources)]
    return [view for view in views[1:] if view] if all(views) else None


def _load_of(loop: Loop, view: View) -> Expr:
    return next(node for node in walk(loop.values) if node.op == Op.LOAD and loop.loads[node.index] == view)


class FusedLoads:
    """The distinct loads of the fused formula."""

    def __init__(self) -> None:
        self.views: dict[View, int] = {}
        self._leaves: dict[View, Expr] = {}

    def leaf(self, view: View, like: Expr) -> Expr:
        number = self.views.setdefault(view, len(self.views))
        node = Expr(like.op, like.dtype, like.args, number)
        return node if view.is_counter or like.args else self._leaves.setdefault(view, node)

    def renumbered(
        self, values: Sequence[Expr], views: Sequence[View], replacements: dict[View, Expr] | None = None
    ) -> list[Expr]:
        """The formulas with their loads, which index `views`, renumbered as loads of the fused formula.

        A load of a view in `replacements` becomes the formula that is given there.
        """

        def change(node: Expr) -> Expr:
            if node.op not in READS:
                return node
            view = views[node.index]
            return replacements[view] if replacements and view in replacements else self.leaf(view, node)

        return rewrite(values, change)

    def within_limits(self, values: Sequence[Expr]) -> bool:
        return len(self.views) <= MAX_LOADS and sum(1 for _ in walk(values)) <= MAX_OPERATIONS
