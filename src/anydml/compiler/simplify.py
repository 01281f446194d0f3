"""Rewrites primitives to plainer ones with the same results, so that back ends meet fewer cases."""

from collections.abc import Sequence
from dataclasses import replace

from anydml.ir.expr import REDUCTIONS, rewrite
from anydml.ir.loop import Loop, Store, copying
from anydml.ir.program import Primitive
from anydml.ir.taps import Taps


def without_unused_stores(primitives: Sequence[Primitive]) -> list[Primitive]:
    """A loop need not fill a temporary that nothing reads."""
    read = {view.buffer for primitive in primitives for view in primitive.reads}

    def is_used(store: Store) -> bool:
        return not store.view.buffer.is_internal or store.view.buffer in read

    kept = (replace(p, stores=tuple(filter(is_used, p.stores))) if isinstance(p, Loop) else p for p in primitives)
    return [primitive for primitive in kept if primitive.writes]


def simplify(primitive: Primitive) -> Primitive:
    match primitive:
        case Loop():
            return _drop_single_reductions(primitive)
        case Taps():
            return _drop_identity_tables(primitive)
    return primitive


def _drop_single_reductions(loop: Loop) -> Loop:
    """A reduction of one element is that element."""
    reduced = tuple(axis for axis in loop.reduced if loop.sizes[axis] > 1)
    if reduced or not loop.reductions:
        return replace(loop, reduced=reduced)
    values = rewrite(loop.values, lambda node: node.args[0] if node.op in REDUCTIONS else node)
    return Loop(loop.sizes, (), loop.loads, tuple(map(Store, loop.writes, values)))


def _drop_identity_tables(taps: Taps) -> Taps | Loop:
    """Taps that move nothing are a copy."""
    tables = tuple(None if table is None or table.is_identity else table for table in taps.tables)
    return replace(taps, tables=tables) if any(tables) else copying(taps.source, taps.target)
