"""Cuts a loop into two-dimensional tiles, and shares them among programs.

This fixes the order of each sum, so it depends on the loop alone and never on the card.
"""

import math
from dataclasses import dataclass

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.target import VECTOR_BYTES, WARP
from anydml.backends.rewrites.loops import crossing_axis
from anydml.core.layout import Sizes, ceil_div
from anydml.ir.loop import Loop

# Chosen on an H100, by the leaky ReLU and batch-norm cases of the benchmark.
WARPS = 4
COLUMN_WARPS = 2
COLUMN_VECTORS = 16  # across a tile
TILES = 4  # that a program sums in a turn. A tile has one vector for each thread
ROW_PROGRAMS = 1 << 16  # where there are fewer groups, each is summed in chunks
COLUMN_PROGRAMS = 528  # far fewer, since each leaves a whole row of partial sums
FEW_TURNS = 4  # these take less time than a second kernel would
MAX_TURNS = 64  # it bounds the rounding error of a lane's running sum
SMALL_LOOP = 1 << 19  # elements; below this, the time goes in waiting for loads and not in moving bytes
TRANSPOSED_SIDE = 64
ROWS_OF_PLANES = 4  # where a row holds many small planes, each element works out its own parameters


@dataclass(frozen=True)
class Side:
    """One side of the tile, which counts through some of the loop's axes as if they were one."""

    axes: Sizes
    size: int
    length: int
    tiles: int = 1  # that a program takes along this side in one turn
    turns: int = 1

    @property
    def programs(self) -> int:
        return ceil_div(self.size, self.length * self.tiles * self.turns)


@dataclass(frozen=True)
class Tiling:
    sides: tuple[Side, Side]  # the second holds the innermost axis
    most_warps: int = WARPS
    summed: int | None = None  # the side that holds the reduced axes

    @property
    def chunks(self) -> int:
        return 1 if self.summed is None else self.sides[self.summed].programs

    @property
    def warps(self) -> int:
        return min(self.most_warps, ceil_div(self.sides[0].length * self.sides[1].length, WARP))


def vector_length(loop: Loop) -> int:
    largest = max(loop.reads + loop.writes, key=lambda view: 0 if view.is_counter else view.distinct)
    return VECTOR_BYTES // max(largest.dtype.itemsize, 2)


def tile_loop(loop: Loop) -> Tiling:
    """The loop must be arranged."""
    if not loop.reduced:
        return _tile_elementwise(loop)
    kept = tuple(axis for axis in range(len(loop.sizes)) if axis not in loop.reduced)
    groups, group = _size(loop, kept), _size(loop, loop.reduced)
    along_rows, vector = len(loop.sizes) - 1 in loop.reduced, vector_length(loop)
    is_small = groups * group < SMALL_LOOP  # it gets narrow tiles, and so many programs
    warps = WARPS if along_rows or is_small else COLUMN_WARPS
    tile = warps * WARP * vector
    least_width = 1 if along_rows else vector if is_small else COLUMN_VECTORS * vector
    length = min(power_of_two(group), tile // min(power_of_two(groups), least_width))
    width = max(least_width, (warps * WARP if is_small else tile) // length)
    across = Side(kept, groups, min(power_of_two(groups), width))
    is_scalar = along_rows and loop.sizes[-1] % vector and not is_small  # each element then needs its own registers
    tiles = 1 if is_scalar else min(ceil_div(group, length), TILES)
    turns = ceil_div(group, length * tiles)
    wanted = (ROW_PROGRAMS if along_rows else COLUMN_PROGRAMS) // across.programs if turns > FEW_TURNS else 1
    chunks = max(min(wanted, turns), ceil_div(turns, MAX_TURNS))
    summed = Side(loop.reduced, group, length, tiles, ceil_div(turns, chunks))
    return Tiling((across, summed), warps, 1) if along_rows else Tiling((summed, across), warps, 0)


def _tile_elementwise(loop: Loop) -> Tiling:
    axes, vector = tuple(range(len(loop.sizes))), vector_length(loop)
    tile = WARPS * WARP * vector
    if (crossing := crossing_axis(loop)) is not None:  # each view moves whole lines, and Triton transposes between
        outer, inner = (*(axis for axis in axes[:-1] if axis != crossing), crossing), axes[-1:]
        tile, width = TRANSPOSED_SIDE**2 // 2, min(power_of_two(loop.sizes[-1]), TRANSPOSED_SIDE)
    else:  # rows of whole vectors, long enough that few lanes are idle
        sizes = {first: _size(loop, axes[first:]) for first in axes}
        first = max((first for first, size in sizes.items() if size % vector == 0 and size >= 64), default=0)
        outer, inner = axes[:first], axes[first:]
        width = min(tile, max(sizes[first] & -sizes[first], power_of_two(sizes[first]) // (8 if first else 1)))
        if first:  # so that a thread's arithmetic on parameters serves more than one row
            tile *= ROWS_OF_PLANES if len(inner) > 1 else 2
    height = min(tile // width, power_of_two(_size(loop, outer)))
    return Tiling((Side(outer, _size(loop, outer), height), Side(inner, _size(loop, inner), width)))


def _size(loop: Loop, axes: Sizes) -> int:
    return math.prod(loop.sizes[axis] for axis in axes)
