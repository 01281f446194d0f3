"""Copy elision: drops the copy of a whole edge, such as into a join or an output, by making the edge in its place.

Fusion does this for an edge with one writer and one reader. Here it may have several of both.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from anydml.compiler.uses import Uses
from anydml.core.layout import overlaps_itself
from anydml.ir.composition import compose_views
from anydml.ir.loop import Loop
from anydml.ir.program import Primitive, with_views
from anydml.ir.view import Buffer, Role, View

MAX_USERS = 64  # A long chain of joins would otherwise move its first parts once for each link.


def elide_copies(primitives: Sequence[Primitive], changing: Collection[Buffer]) -> list[Primitive]:
    uses = Uses(primitives)
    overwritten = overwritten_buffers(primitives)
    for position in range(len(primitives)):
        copy = uses.primitives[position]
        if not isinstance(copy, Loop) or not copy.is_copy:
            continue
        edge, target = copy.loads[0].buffer, copy.writes[0].buffer
        if edge.role != Role.EDGE or edge not in changing or target.role == Role.TEMPORARY or target in overwritten:
            continue
        if moved := _with_edge_moved(uses, position, copy):
            uses.remove(position)
            for user, primitive in moved.items():
                uses.put(user, primitive)
            if edge in overwritten:
                overwritten.add(target)
    return uses.in_order()


def overwritten_buffers(primitives: Sequence[Primitive]) -> set[Buffer]:
    """The buffers in which some byte may be written twice. An edge's every byte is written at least once."""
    written: dict[Buffer, list[View]] = {}
    for primitive in primitives:
        for view in primitive.writes:
            written.setdefault(view.buffer, []).append(view)
    loops = (primitive for primitive in primitives if isinstance(primitive, Loop))
    scattered = {view.buffer for loop in loops for view in loop.writes if view in loop.indirect_views}
    several = (buffer for buffer, views in written.items() if len(views) > 1)
    return scattered | {buffer for buffer in several if sum(view.nbytes for view in written[buffer]) != buffer.nbytes}


def _with_edge_moved(uses: Uses, position: int, copy: Loop) -> dict[int, Primitive] | None:
    """The other users of the copy's source, with views of its target instead. None unless all of them can have such."""
    (source,) = copy.loads
    (target,) = copy.writes
    edge = source.buffer
    users = (uses.readers[edge] | uses.writers[edge]) - {position}
    if len(users) > MAX_USERS or max(uses.writers[edge]) > position:
        return None
    # A kernel may take the buffers that it reads to be apart from those that it writes.
    if users & (uses.readers[target.buffer] | (uses.writers[target.buffer] & uses.readers[edge])):
        return None
    if source.count * source.dtype.itemsize != edge.nbytes or not (_is_distinct(source) and _is_distinct(target)):
        return None
    # Another reader might lose more by a new layout than the copy costs.
    if source.steps != target.steps and uses.readers[edge] != {position}:
        return None
    moved = {}
    for user in sorted(users):
        if (primitive := _using_target(uses.primitives[user], source, target)) is None:
            return None
        moved[user] = primitive
    return moved


def _using_target(primitive: Primitive, source: View, target: View) -> Primitive | None:
    is_shift = source.steps == target.steps
    views = {
        view: _shifted(view, source, target) if is_shift else _rearranged(view, primitive, source, target)
        for view in primitive.reads + primitive.writes
        if view.buffer is source.buffer
    }
    return with_views(primitive, lambda view: views.get(view) or view) if all(views.values()) else None


def _is_distinct(view: View) -> bool:
    return not overlaps_itself(view.sizes, view.strides)


def _shifted(view: View, source: View, target: View) -> View | None:
    """For a target that is laid out as the source is."""
    distance, rest = divmod((target.offset - source.offset) * source.dtype.itemsize, view.dtype.itemsize)
    return None if rest else replace(view, buffer=target.buffer, offset=view.offset + distance)


def _rearranged(view: View, writer: Primitive, source: View, target: View) -> View | None:
    """A pointwise loop can store in any layout. Other kernels must keep the axis along which they store vectors."""
    if view.dtype.itemsize != source.dtype.itemsize or (new := compose_views(view, source, target)) is None:
        return None
    if isinstance(writer, Loop):
        suits = not writer.reduced and view not in writer.indirect_views
    else:
        suits = min(new.strides) >= 0 and [step == 1 for step in view.steps] == [step == 1 for step in new.steps]
    return replace(new, dtype=view.dtype) if suits else None
