"""How a convolution is cut into tiles of pixels by outputs. Tuned on an H100, by ResNet-50 at batch 1 to 32.

Only the chunks affect the order of a sum, and they do not depend on the epilogue.
"""

import math
from typing import NamedTuple

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.target import Target
from anydml.core.layout import Sizes, ceil_div, round_up
from anydml.ir.convolution import Convolution
from anydml.ir.view import View

SIDE = 64  # the pixels that four warps multiply at once
NARROWEST = 16
DEPTH, LATENT_DEPTH = 64, 128  # the second where waiting for each block takes longer than multiplying it
OPERAND_BYTES = 2

CHUNKED_LENGTH, SHORTEST_CHUNK, MOST_CHUNKS = 2048, 512, 8
RESIDENT_LENGTH = 256
LEAST_TURNS = 3  # of a program that keeps its weights
WALKERS, NARROW_WALKERS = 2, 4  # on a multiprocessor, at most
STAGES, MOST_STAGES = 3, 8


class Tiling(NamedTuple):
    height: int  # pixels
    width: int  # outputs
    depth: int
    warps: int = 4
    stages: int = STAGES
    chunks: int = 1  # programs that share each sum, as a cluster
    walkers: int | None = None  # programs that share a column of tiles, each with all the column's weights at hand

    @property
    def stage_bytes(self) -> int:
        return (self.height + self.width) * self.depth * OPERAND_BYTES


class Shape(NamedTuple):
    """A convolution as a matrix product for each group."""

    groups: int
    pixels: int
    outputs: int
    length: int

    @classmethod
    def of(cls, convolution: Convolution) -> "Shape":
        groups, outputs, *terms = convolution.weights.sizes
        return cls(groups, convolution.target.count // (groups * outputs), outputs, math.prod(terms))

    def grid(self, tiling: Tiling) -> Sizes:
        return self.groups, ceil_div(self.pixels, tiling.height), ceil_div(self.outputs, tiling.width)

    def tiles(self, tiling: Tiling) -> int:
        return math.prod(self.grid(tiling))


def pixel_axes(view: View) -> Sizes:
    return (0, *range(3, len(view.sizes)))


def varies_with_pixels(view: View) -> bool:
    return any(view.strides[axis] and view.sizes[axis] > 1 for axis in pixel_axes(view))


def choose_tiling(convolution: Convolution, target: Target) -> Tiling:
    shape = Shape.of(convolution)
    depth = next(d for d in (DEPTH, 32, 16) if d == 16 or 6 * round_up(shape.length, d) <= 7 * shape.length)
    small = Tiling(SIDE, min(SIDE, max(power_of_two(shape.outputs), NARROWEST)), depth)
    if shape.tiles(small) <= target.multiprocessors:
        return _for_latency(shape, small, target)
    return _resident(convolution, small, target) or _for_throughput(shape, small, target)


def _for_latency(shape: Shape, tiling: Tiling, target: Target) -> Tiling:
    """Up to half the card, and half the shared memory. The next kernel then gets ready in the rest."""

    def has_room(tiling: Tiling, programs: int) -> bool:
        return 2 * shape.tiles(tiling) * tiling.chunks <= programs

    half = target.multiprocessors // 2
    while shape.length >= CHUNKED_LENGTH and tiling.chunks < MOST_CHUNKS:
        chunk = shape.length // (2 * tiling.chunks)
        if chunk < SHORTEST_CHUNK or not has_room(tiling, half if chunk < 2 * SHORTEST_CHUNK else 2 * half):
            break
        tiling = tiling._replace(chunks=2 * tiling.chunks)
    if (length := shape.length // tiling.chunks) >= SHORTEST_CHUNK:
        while tiling.width > NARROWEST and has_room(tiling, half):
            tiling = tiling._replace(width=tiling.width // 2)
        tiling = tiling._replace(depth=LATENT_DEPTH)
    return _with_stages(tiling, length, min(target.shared_bytes * 3 // 4, 120 << 10))


def _for_throughput(shape: Shape, small: Tiling, target: Target) -> Tiling:
    """The tile that gives the busiest multiprocessor the least to multiply and to load."""

    def cost(tiling: Tiling) -> int:
        each = tiling.height * tiling.width + SIDE * (tiling.height + tiling.width)
        return ceil_div(shape.tiles(tiling), target.multiprocessors) * each

    choices = [_doubled(small, shape), small]
    if shape.outputs > SIDE:
        choices.append(Tiling(2 * SIDE, 2 * SIDE, small.depth, warps=8))
    tiling = min(choices, key=cost)
    is_alone = shape.tiles(tiling) <= target.multiprocessors
    room = target.shared_bytes * 7 // 8 if is_alone else max(STAGES * tiling.stage_bytes, 64 << 10)
    return _with_stages(tiling, shape.length, min(room, target.shared_bytes * 7 // 8))


def _resident(convolution: Convolution, small: Tiling, target: Target) -> Tiling | None:
    """Short sums, where starting a program and its epilogue would take longer than its products."""
    shape, loads = Shape.of(convolution), convolution.epilogue.loads
    length = round_up(shape.length, small.depth)
    streamed = sum(view.dtype.itemsize for view in loads if varies_with_pixels(view))
    for tiling in (_doubled(small, shape), small) if length <= RESIDENT_LENGTH else ():
        operands = (tiling.width + STAGES * tiling.height) * length * OPERAND_BYTES
        rearranged = max(view.dtype.itemsize for view in (convolution.target, *filter(varies_with_pixels, loads)))
        nbytes = operands + tiling.height * tiling.width * (rearranged + (STAGES - 1) * streamed)
        groups, down, across = shape.grid(tiling)
        most = NARROW_WALKERS if tiling.width == NARROWEST else WALKERS
        walkers = min(target.shared_bytes // nbytes, most) * target.multiprocessors // (groups * across)
        if 0 < LEAST_TURNS * walkers <= down:
            return tiling._replace(walkers=walkers)
    return None


def _doubled(small: Tiling, shape: Shape) -> Tiling:
    return small._replace(width=2 * SIDE) if shape.outputs > SIDE else small._replace(height=2 * SIDE)


def _with_stages(tiling: Tiling, length: int, nbytes: int) -> Tiling:
    blocks = ceil_div(length, tiling.depth)
    return tiling._replace(stages=1 if blocks == 1 else min(blocks + 1, nbytes // tiling.stage_bytes, MOST_STAGES))
