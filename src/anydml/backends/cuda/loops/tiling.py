"""How a loop is cut into two-dimensional tiles, and how those are shared among programs.

The tiling fixes the order of each reduction, so it depends on the loop alone and never on the GPU.
"""

import math
from dataclasses import dataclass

from anydml.backends.cuda.target import VECTOR_BYTES, WARP
from anydml.core.layout import Sizes, ceil_div
from anydml.ir.loop import Loop
from anydml.symbolic import smaller

WARPS = 4
TINY_LOOP = WARPS * WARP  # elements; up to this, a fitted tile gains nothing and would only make more kernels
SMALL_LOOP = 1 << 19  # elements; below this, the time goes in waiting for loads and not in moving bytes


@dataclass(frozen=True)
class TileSide:
    """One side of the tile, which counts through some of the loop's axes as if they were one."""

    axes: Sizes
    size: int
    length: int
    tiles: int = 1  # that a program takes along this side in one iteration
    iterations: int = 1
    max_vector: int | None = None  # the most consecutive elements for one thread, where a whole vector is too many

    @property
    def programs(self) -> int:
        return ceil_div(self.size, self.length * self.tiles * self.iterations)


@dataclass(frozen=True)
class LoopTiling:
    sides: tuple[TileSide, TileSide]  # the second holds the innermost axis
    most_warps: int = WARPS
    reduced_side: int | None = None  # the number of the side that holds the reduced axes
    peeled: int = 0  # elements that fill no whole vectors or rows, and get a tile of their own. See `peeling`

    @property
    def programs(self) -> int:
        return self.sides[0].programs * self.sides[1].programs

    @property
    def chunks(self) -> int:
        return 1 if self.reduced_side is None else self.sides[self.reduced_side].programs

    @property
    def warps(self) -> int:
        return smaller(self.most_warps, ceil_div(self.sides[0].length * self.sides[1].length, WARP))

    def partials_order(self, rank: int, chunk_axis: int) -> list[int]:
        """The memory order of the partial results' axes, outermost first.

        Neighbouring programs must store to neighbouring addresses, so that their stores coalesce. They take
        neighbouring chunks in a row reduction, and neighbouring groups in a column reduction.
        """
        others = [axis for axis in range(rank) if axis != chunk_axis]
        return [*others, chunk_axis] if self.reduced_side == 1 else [chunk_axis, *others]


def vector_length(loop: Loop) -> int:
    largest = max(loop.reads + loop.writes, key=lambda view: 0 if view.is_counter else view.distinct)
    return VECTOR_BYTES // max(largest.dtype.itemsize, 2)


def size_of(loop: Loop, axes: Sizes) -> int:
    return math.prod(loop.sizes[axis] for axis in axes)


def is_tiny(loop: Loop) -> bool:
    return math.prod(loop.sizes) <= TINY_LOOP


def is_small(loop: Loop) -> bool:
    return math.prod(loop.sizes) < SMALL_LOOP
