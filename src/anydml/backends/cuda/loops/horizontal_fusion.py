"""Horizontal fusion: one launch for loops that write or read disjoint slices of one tensor, as in a join."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from anydml.ir.loop import Loop
from anydml.ir.program import Primitive
from anydml.ir.view import View
from anydml.symbolic import smaller

MAX_FUSED_LOOPS = 16  # each has its own code and arguments


@dataclass
class FusedLoops:
    loops: list[Loop]

    @property
    def writes(self) -> list[View]:
        return [view for loop in self.loops for view in loop.writes]


def fuse_horizontally(primitives: Iterable[Primitive]) -> Iterator[Primitive | FusedLoops]:
    """Replaces each sequence of such loops by one FusedLoops."""
    sequences: list[list[Primitive]] = []
    for primitive in primitives:
        if (
            sequences
            and len(sequences[-1]) < MAX_FUSED_LOOPS
            and all(_can_share_launch(earlier, primitive) for earlier in sequences[-1])
        ):
            sequences[-1].append(primitive)
        else:
            sequences.append([primitive])
    return (
        FusedLoops([loop for loop in sequence if isinstance(loop, Loop)]) if sequence[1:] else sequence[0]
        for sequence in sequences
    )


def _can_share_launch(a: Primitive, b: Primitive) -> bool:
    """Loops on different buffers need not be independent, since an output may be bound on top of an input."""
    if not (isinstance(a, Loop) and isinstance(b, Loop)) or a.reductions or b.reductions:
        return False
    written = {view.buffer for view in a.writes + b.writes}
    if any(view.buffer in written for view in a.reads + b.reads):
        return False
    shared = _on_same_buffer(a.writes, b.writes) or _on_same_buffer(a.reads, b.reads)
    return bool(shared) and all(
        x not in a.indirect_views and y not in b.indirect_views and _are_apart(x, y) for x, y in shared
    )


def _on_same_buffer(these: tuple[View, ...], those: tuple[View, ...]) -> list[tuple[View, View]]:
    return [(x, y) for x in these for y in those if x.buffer is y.buffer and not x.is_counter]


def _are_apart(a: View, b: View) -> bool:
    """Whether two views are disjoint, because they take different columns when the buffer is cut into equal rows."""
    for row in (a.buffer.nbytes, *(abs(stride) for stride in a.strides if stride)):
        (first, width) = _columns(a, row)
        (other_first, other_width) = _columns(b, row)
        if a.dtype.itemsize == b.dtype.itemsize and width <= (other_first - first) % row <= row - other_width:
            return True
    return False


def _columns(view: View, row: int) -> tuple[int, int]:
    """The first column of a view, and the number of columns that it covers, in rows of length `row`."""
    reaches = [(size - 1) * stride for size, stride in zip(view.sizes, view.strides, strict=True) if stride % row]
    return view.offset + sum(smaller(reach, 0) for reach in reaches), 1 + sum(map(abs, reaches))
