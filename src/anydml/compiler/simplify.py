"""Rewrites primitives to plainer ones with the same results, so that back ends meet fewer cases."""

from collections.abc import Sequence
from dataclasses import replace

from anydml.ir.expr import REDUCTIONS, rewrite
from anydml.ir.loop import Loop, Store, copy_loop, without_unused_loads
from anydml.ir.program import Primitive
from anydml.ir.tap_tables import is_identity
from anydml.ir.taps import Taps
from anydml.ir.view import Buffer, View


def without_dead_code(primitives: Sequence[Primitive]) -> list[Primitive]:
    """Dead-code elimination: drops the stores to buffers that are never read, and the loads that are not used."""
    read: set[Buffer] = set()

    def is_used(view: View) -> bool:
        return not view.buffer.is_internal or view.buffer in read

    kept = []
    for primitive in reversed(primitives):
        if isinstance(primitive, Loop):
            stores = tuple(store for store in primitive.stores if is_used(store.view))
            primitive = without_unused_loads(replace(primitive, stores=stores))
        if any(map(is_used, primitive.writes)):
            read.update(view.buffer for view in primitive.reads)
            kept.append(primitive)
    return kept[::-1]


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
    tables = tuple(None if table is None or is_identity(table) else table for table in taps.tables)
    return replace(taps, tables=tables) if any(tables) else copy_loop(taps.source, taps.target)
