"""How a loop is cut into two-dimensional tiles, and how they are shared among programs.

This fixes the order of each sum, so it depends on the loop alone and never on the card.
"""

import math
from dataclasses import dataclass

from anydml.backends.cuda.target import VECTOR_BYTES, WARP
from anydml.core.layout import Sizes, ceil_div
from anydml.ir.loop import Loop

WARPS = 4
SMALL_LOOP = 1 << 19  # elements; below this, the time goes in waiting for loads and not in moving bytes


@dataclass(frozen=True)
class TileSide:
    """One side of the tile, which counts through some of the loop's axes as if they were one."""

    axes: Sizes
    size: int
    length: int
    tiles: int = 1  # that a program takes along this side in one turn
    iterations: int = 1
    max_vector: int | None = (
        None  # the most neighbours that one thread may take, where a whole vector would be too many
    )

    @property
    def programs(self) -> int:
        return ceil_div(self.size, self.length * self.tiles * self.iterations)


@dataclass(frozen=True)
class LoopTiling:
    sides: tuple[TileSide, TileSide]  # the second holds the innermost axis
    most_warps: int = WARPS
    reduced_side: int | None = None  # the side that holds the reduced axes

    @property
    def programs(self) -> int:
        return self.sides[0].programs * self.sides[1].programs

    @property
    def chunks(self) -> int:
        return 1 if self.reduced_side is None else self.sides[self.reduced_side].programs

    @property
    def warps(self) -> int:
        return min(self.most_warps, ceil_div(self.sides[0].length * self.sides[1].length, WARP))


def vector_length(loop: Loop) -> int:
    largest = max(loop.reads + loop.writes, key=lambda view: 0 if view.is_counter else view.distinct)
    return VECTOR_BYTES // max(largest.dtype.itemsize, 2)


def size_of(loop: Loop, axes: Sizes) -> int:
    return math.prod(loop.sizes[axis] for axis in axes)


def is_small(loop: Loop) -> bool:
    return math.prod(loop.sizes) < SMALL_LOOP
