"""Finds loops that fill or read separate pieces of one tensor, as in a join. One launch then serves them all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from anydml.ir.loop import Loop
from anydml.ir.program import Primitive
from anydml.ir.view import View

MAX_FUSED_LOOPS = 16  # each has its own code and arguments


@dataclass
class FusedLoops:
    loops: list[Loop]

    @property
    def writes(self) -> list[View]:
        return [view for loop in self.loops for view in loop.writes]


def fuse_horizontally(primitives: Iterable[Primitive]) -> Iterator[Primitive | FusedLoops]:
    """Each run of such loops takes the place of its members."""
    runs: list[list[Primitive]] = []
    for primitive in primitives:
        if (
            runs
            and len(runs[-1]) < MAX_FUSED_LOOPS
            and all(_can_share_launch(earlier, primitive) for earlier in runs[-1])
        ):
            runs[-1].append(primitive)
        else:
            runs.append([primitive])
    return (FusedLoops([loop for loop in run if isinstance(loop, Loop)]) if run[1:] else run[0] for run in runs)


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
    """Whether they take different columns, when the buffer is cut into rows of some length."""
    for row in (a.buffer.nbytes, *(abs(stride) for stride in a.strides if stride)):
        (first, width), (other_first, other_width) = _columns(a, row), _columns(b, row)
        if a.dtype.itemsize == b.dtype.itemsize and width <= (other_first - first) % row <= row - other_width:
            return True
    return False


def _columns(view: View, row: int) -> tuple[int, int]:
    """The first and the count."""
    reaches = [(size - 1) * stride for size, stride in zip(view.sizes, view.strides, strict=True) if stride % row]
    return view.offset + sum(min(reach, 0) for reach in reaches), 1 + sum(map(abs, reaches))
