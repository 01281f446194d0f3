"""Multi-output fusion: makes one loop of pointwise loops that read the same tensor, or of which one reads the other.

This takes in the edges with several readers, which `fusion` leaves. No bit changes here either.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from anydml.compiler.copy_elision import overwritten_buffers
from anydml.compiler.fusion import FusedLoads
from anydml.compiler.simplify import without_dead_code
from anydml.core.layout import are_equal
from anydml.ir.expr import Op, as_stored, walk
from anydml.ir.loop import Loop, Store
from anydml.ir.program import Primitive
from anydml.ir.reordering import Footprint, merge_steps
from anydml.ir.view import Buffer, Role

MAX_STORES = 8  # Each is a stream for the hardware prefetcher, and needs a register for its address.


def fuse_siblings(primitives: Sequence[Primitive], changing: Collection[Buffer]) -> list[Primitive]:
    overwritten = overwritten_buffers(primitives)

    def is_candidate(loop: Primitive) -> bool:
        """Copies are left alone, since all of them share a few kernels."""
        if not isinstance(loop, Loop) or loop.reduced or loop.indirect_views or loop.is_copy:
            return False
        if any(view.buffer in overwritten or view.buffer not in changing for view in loop.writes):
            return False
        is_exposed = all(view.buffer.role != Role.TEMPORARY for view in loop.writes)  # A temporary may be kept wider.
        return is_exposed and not any(node.op == Op.ITERATE for node in walk(loop.values))

    def merge(first: Primitive, second: Primitive) -> Loop | None:
        assert isinstance(first, Loop) and isinstance(second, Loop)
        return _fused(first, second) if _share_data(first, second, changing) else None

    merged = merge_steps(primitives, is_candidate, merge)
    return without_dead_code(merged) if len(merged) < len(primitives) else merged


def _share_data(first: Loop, second: Loop, changing: Collection[Buffer]) -> bool:
    """Whether one loop would save a pass over a tensor, and could walk both in the order that each would choose."""
    touched = first.loads + first.writes
    is_shared = any(
        view.buffer is other.buffer and view.buffer in changing and view == other and view.distinct == view.count
        for view in second.loads
        for other in touched
    )
    return is_shared and all(are_equal(view.steps, first.writes[0].steps) for view in first.writes + second.writes)


def _fused(first: Loop, second: Loop) -> Loop | None:
    loads = FusedLoads()
    values = loads.renumbered(first.values, first.loads)
    forwarded = {view: as_stored(value, view.dtype) for view, value in zip(first.writes, values, strict=True)}
    values += loads.renumbered(second.values, second.loads, forwarded)
    fused = replace(first, loads=tuple(loads.views), stores=tuple(map(Store, first.writes + second.writes, values)))
    is_small = len(values) <= MAX_STORES and loads.within_limits(values)
    return fused if is_small and not Footprint([fused]).passes_data_with(fused) else None
