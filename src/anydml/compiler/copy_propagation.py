"""Copy propagation: drops a copy, such as a slice or a transpose, where all its readers can view its source."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from anydml.compiler.fusion import keeps_reduction_order
from anydml.compiler.uses import Uses
from anydml.ir.composition import compose_views
from anydml.ir.expr import Op
from anydml.ir.loop import Loop, without_unused_loads
from anydml.ir.program import Primitive, with_views
from anydml.ir.view import Buffer, Role, View


def with_copies_split(primitives: Sequence[Primitive]) -> Iterator[Primitive]:
    """Gives each copy its own loop, so that each can be propagated or fused. JOIN and SPLIT make several in one."""
    for loop in primitives:
        if isinstance(loop, Loop) and not loop.reduced and all(value.op == Op.LOAD for value in loop.values):
            yield from (without_unused_loads(replace(loop, stores=(store,))) for store in loop.stores)
        else:
            yield loop


def propagate_copies(primitives: Sequence[Primitive], changing: Collection[Buffer]) -> list[Primitive]:
    """Drops every copy that can be dropped. A copy of constants stays, since it runs only once."""
    uses = Uses(primitives)
    for position in range(len(primitives)):
        copy = uses.primitives[position]
        if not isinstance(copy, Loop) or not copy.is_copy or copy.loads[0].buffer.role == Role.TEMPORARY:
            continue
        edge = copy.writes[0].buffer
        if edge in changing and uses.movable_writer(edge) is not None:
            readers = {reader: _reading_source(copy, uses.primitives[reader]) for reader in uses.readers[edge]}
            if all(readers.values()):
                uses.remove(position)
                for reader, primitive in readers.items():
                    assert primitive
                    uses.put(reader, primitive)
    return uses.in_order()


def _reading_source(copy: Loop, reader: Primitive) -> Primitive | None:
    """The reader with views of the copy's source in place of its target, or None if there are no such views."""
    (source,) = copy.loads
    (stored,) = copy.writes
    replaced: dict[View, View] = {}
    for view in (view for view in reader.reads if view.buffer is stored.buffer):
        new = compose_views(view, stored, source)
        if new is None or view.dtype.itemsize != stored.dtype.itemsize:
            return None
        if isinstance(reader, Loop):
            if view in reader.indirect_views or not keeps_reduction_order(reader, view, [new]):
                return None
        elif min(new.strides) < 0:
            return None
        replaced[view] = replace(new, dtype=view.dtype)
    return with_views(reader, lambda view: replaced.get(view, view))
