"""Loop peeling, which lets a reduction of odd sizes use aligned vectors. What they leave out gets a tile of its own.

A row reduction peels both ends of each row. A column reduction that joins rows peels those that are left over.
"""

import math
from dataclasses import replace
from typing import NamedTuple

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.division import Divisor
from anydml.backends.cuda.codegen.indexing import flat_offset, power_of_two
from anydml.backends.cuda.loops.reduction_tiling import tile_in_chunks
from anydml.backends.cuda.loops.tile_emitter import Indices, iterates
from anydml.backends.cuda.loops.tiling import LoopTiling, is_small, vector_length
from anydml.backends.cuda.target import WARP
from anydml.core.layout import ceil_div
from anydml.ir.loop import Loop
from anydml.ir.view import View
from anydml.symbolic import larger

# Chosen on an H200, by batch-norm gradients of 7x7 and 13x13 planes.
SHORTEST_ROW = 16  # vectors
MAX_PEELED = 8  # elements for each thread


class Placement(NamedTuple):
    """Where a tile's elements lie, in each of the views that vary within a group."""

    offset: str
    mask: str
    needs_hint: bool = False

    def address(self, pointer: str) -> str:
        """The hint lays the threads out along the rows, as in `TileEmitter`."""
        address = f"{pointer} + {self.offset}"
        return f"tl.max_contiguous(tl.multiple_of({address}, [1, 1]), [1, 2])" if self.needs_hint else address


def can_peel(loop: Loop) -> bool:
    """Whether the views that vary within a group have one layout, so that their vectors start at the same indices."""
    views = _varying_views(loop)
    if not views or loop.indirect_views or iterates(loop) or any(view.is_counter for view in views):
        return False
    strides = views[0].strides
    return strides[-1] == 1 and all(n > 0 for n in strides) and all(view.strides == strides for view in views)


def _varying_views(loop: Loop) -> list[View]:
    return [view for view in loop.reads + loop.writes if not loop.is_per_group(view)]


def tile_aligned_rows(loop: Loop) -> LoopTiling | None:
    """A tiling of the aligned vectors within odd rows, or None if the rows are not odd, or their ends are too many."""
    last = len(loop.sizes) - 1
    if last not in loop.reduced or len(loop.reduced) > 2 or is_small(loop):
        return None
    vector = vector_length(loop)
    if loop.sizes[-1] % vector == 0 or loop.sizes[-1] < SHORTEST_ROW * vector or not can_peel(loop):
        return None
    sizes = (*loop.sizes[:-1], loop.sizes[-1] // vector * vector)
    tiling = tile_in_chunks(loop.with_axes(lambda view: replace(view, sizes=sizes), loop.reduced))
    tiling = replace(tiling, peeled=2 * vector * math.prod(loop.sizes[axis] for axis in loop.reduced[:-1]))
    return tiling if _peeled_lanes(tiling) * tiling.sides[0].length <= MAX_PEELED * tiling.warps * WARP else None


def _peeled_lanes(tiling: LoopTiling) -> int:
    """For each group. No thread goes without a lane, since it would repeat a load that a store in place may precede."""
    share = ceil_div(tiling.peeled, tiling.chunks)
    return power_of_two(larger(share, ceil_div(tiling.warps * WARP, tiling.sides[0].length)))


class RowEnds:
    """The tiles count through as many vectors as a row could hold. Twice a vector's lanes then take its two ends."""

    def __init__(self, k: Builder, loop: Loop, tiling: LoopTiling, chunk: str, group: str) -> None:
        self._k, self._tiling, self._chunk = k, tiling, chunk
        self._vector = vector = vector_length(loop)
        view, groups = _varying_views(loop)[0], tiling.sides[0]
        self._origin = k.let(
            "origin", flat_offset(k, view, groups.axes, group, False) if groups.axes else f"{group} * 0"
        )
        self._exists = k.let("exists", f"{group} < {k.count(groups.size)}")
        self._rows = k.count(tiling.peeled // (2 * vector), "rows")
        self._stride = k.count(view.strides[loop.reduced[0]], "stride")
        self._length = k.count(loop.sizes[-1], "length")
        self._counted = k.count(loop.sizes[-1] // vector * vector, "length")
        self._divisor = Divisor(k, loop.sizes[-1] // vector * vector, vector)

    def _bounds(self, row: str) -> list[str]:
        """The offsets of a row's start, of the start and the end of its aligned vectors, and of its end."""
        k, vector = self._k, self._vector
        start = k.let("start", f"{self._origin} + {row} * {self._stride}")
        end = k.let("end", f"{start} + {self._length}")
        shift = vector.bit_length() - 1
        first, last = (k.let("aligned", f"({at} >> {shift}) * {vector}") for at in (f"({start} + {vector - 1})", end))
        return [start, first, last, end]

    def vectors(self, index: str) -> Placement:
        k = self._k
        row, position = self._divisor.divide(index)
        _, first, last, _ = self._bounds(row)
        offset = k.let("offset", f"{first} + {position}")
        # Written this way, Triton sees that a whole vector has one mask.
        start = f"{first} + {index} // {self._vector} * {self._vector} - {row} * {self._counted}"
        return Placement(offset, k.let("mask", f"{self._exists} & ({row} < {self._rows}) & ({start} < {last})"))

    def peeled(self) -> Placement:
        """Each chunk takes an equal share of the ends, which mostly lie next to its own vectors."""
        k, vector, tiling = self._k, self._vector, self._tiling
        lanes = k.let("lanes", k.lanes(_peeled_lanes(tiling), 1))
        share = k.count(ceil_div(tiling.peeled, tiling.chunks), "share")
        index = k.let("index", f"{self._chunk} * {share} + {lanes}")
        row = k.let("row", f"{index} >> {vector.bit_length()}")
        start, first, last, end = self._bounds(row)
        is_head = k.let("head", f"({index} & {vector}) == 0")
        offset = k.let("offset", f"tl.where({is_head}, {start}, {last}) + ({index} & {vector - 1})")
        is_peeled = f"{offset} < tl.where({is_head}, {first}, {end})"
        mask = k.let("mask", f"{self._exists} & ({lanes} < {share}) & ({row} < {self._rows}) & ({is_peeled})")
        return Placement(offset, mask, needs_hint=tiling.sides[0].length > 1)


class LeftoverRows:
    """They lie after the last joined row, as the start of one more. The first chunk takes them."""

    def __init__(self, k: Builder, loop: Loop, tiling: LoopTiling, chunk: str, column: str) -> None:
        offset = k.let("offset", f"{k.count(loop.sizes[0] * _varying_views(loop)[0].strides[0])} + {column}")
        self._placement = Placement(offset, k.let("mask", f"({chunk} == 0) & ({column} < {k.count(tiling.peeled)})"))

    def peeled(self) -> Placement:
        return self._placement


def peeling_for(
    k: Builder, loop: Loop, tiling: LoopTiling, positions: Indices, group: Indices
) -> RowEnds | LeftoverRows | None:
    if not tiling.peeled:
        return None
    side = tiling.reduced_side or 0
    return (RowEnds if side else LeftoverRows)(k, loop, tiling, str(positions[side]), str(group[1 - side]))
