"""How a convolution is cut into tiles of pixels by outputs. Tuned on an H100, by ResNet-50 at batch 1 to 32.

Only split-K affects the order of a sum, and its number of chunks does not depend on the epilogue.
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
K_BLOCK = 64
LATENCY_K_BLOCK = 128  # where waiting for a K-block takes longer than multiplying it
OPERAND_BYTES = 2

MIN_SPLIT_K_SIZE = 2048
SHORTEST_CHUNK = 512
MOST_CHUNKS = 8
MAX_STATIONARY_K = 256
MIN_ITERATIONS = 3  # tiles for each persistent CTA
PERSISTENT_CTAS = 2  # on a multiprocessor, at most
NARROW_PERSISTENT_CTAS = 4  # the limit for the narrowest tiles
STAGES = 3
MOST_STAGES = 8


class ConvolutionTiling(NamedTuple):
    height: int  # pixels
    width: int  # outputs
    k_block: int
    warps: int = 4
    stages: int = STAGES
    chunks: int = 1  # programs that split K, as a cluster
    persistent_ctas: int | None = None  # for each column of tiles; each keeps all the column's weights on chip

    @property
    def stage_bytes(self) -> int:
        return (self.height + self.width) * self.k_block * OPERAND_BYTES


class GemmShape(NamedTuple):
    """A convolution as a matrix product for each group."""

    groups: int
    pixels: int
    outputs: int
    k_size: int

    @classmethod
    def of(cls, convolution: Convolution) -> "GemmShape":
        groups, outputs, *terms = convolution.weights.sizes
        return cls(groups, convolution.target.count // (groups * outputs), outputs, math.prod(terms))

    def grid(self, tiling: ConvolutionTiling) -> Sizes:
        return self.groups, ceil_div(self.pixels, tiling.height), ceil_div(self.outputs, tiling.width)

    def tiles(self, tiling: ConvolutionTiling) -> int:
        return math.prod(self.grid(tiling))


def pixel_axes(view: View) -> Sizes:
    return (0, *range(3, len(view.sizes)))


def varies_with_pixels(view: View) -> bool:
    return any(view.strides[axis] and view.sizes[axis] > 1 for axis in pixel_axes(view))


def is_within_pixel(view: View, stride: int) -> bool:
    """Whether a stride reaches no further than the next pixel. It is then the same for any batch and picture."""
    steps = (abs(view.strides[axis]) for axis in reversed(pixel_axes(view)))
    return abs(stride) <= next(filter(None, steps), 0)


def choose_tiling(convolution: Convolution, target: Target) -> ConvolutionTiling:
    shape = GemmShape.of(convolution)
    k_block = next(d for d in (K_BLOCK, 32, 16) if d == 16 or 6 * round_up(shape.k_size, d) <= 7 * shape.k_size)
    small = ConvolutionTiling(SIDE, min(SIDE, max(power_of_two(shape.outputs), NARROWEST)), k_block)
    if shape.tiles(small) <= target.multiprocessors:
        return _for_latency(shape, small, target)
    return _weight_stationary(convolution, small, target) or _for_throughput(shape, small, target)


def _for_latency(shape: GemmShape, tiling: ConvolutionTiling, target: Target) -> ConvolutionTiling:
    """Uses up to half the GPU and half the shared memory, so that the next kernel can start in the rest."""

    def has_room(tiling: ConvolutionTiling, programs: int) -> bool:
        return 2 * shape.tiles(tiling) * tiling.chunks <= programs

    half = target.multiprocessors // 2
    while shape.k_size >= MIN_SPLIT_K_SIZE and tiling.chunks < MOST_CHUNKS:
        chunk = shape.k_size // (2 * tiling.chunks)
        if chunk < SHORTEST_CHUNK or not has_room(tiling, half if chunk < 2 * SHORTEST_CHUNK else 2 * half):
            break
        tiling = tiling._replace(chunks=2 * tiling.chunks)
    if (k_size := shape.k_size // tiling.chunks) >= SHORTEST_CHUNK:
        while tiling.width > NARROWEST and has_room(tiling, half):
            tiling = tiling._replace(width=tiling.width // 2)
        tiling = tiling._replace(k_block=LATENCY_K_BLOCK)
    return _with_stages(tiling, k_size, min(target.shared_bytes * 3 // 4, 120 << 10))


def _for_throughput(shape: GemmShape, small: ConvolutionTiling, target: Target) -> ConvolutionTiling:
    """The tile that gives the busiest multiprocessor the least to multiply and to load."""

    def cost(tiling: ConvolutionTiling) -> int:
        each = tiling.height * tiling.width + SIDE * (tiling.height + tiling.width)
        return ceil_div(shape.tiles(tiling), target.multiprocessors) * each

    choices = [_doubled(small, shape), small]
    if shape.outputs > SIDE:
        choices.append(ConvolutionTiling(2 * SIDE, 2 * SIDE, small.k_block, warps=8))
    tiling = min(choices, key=cost)
    is_alone = shape.tiles(tiling) <= target.multiprocessors
    room = target.shared_bytes * 7 // 8 if is_alone else max(STAGES * tiling.stage_bytes, 64 << 10)
    return _with_stages(tiling, shape.k_size, min(room, target.shared_bytes * 7 // 8))


def _weight_stationary(convolution: Convolution, small: ConvolutionTiling, target: Target) -> ConvolutionTiling | None:
    """Persistent CTAs for a short K, where a program's start and epilogue would take longer than its products."""
    shape = GemmShape.of(convolution)
    loads = convolution.epilogue.loads
    k_size = round_up(shape.k_size, small.k_block)
    streamed = sum(view.dtype.itemsize for view in loads if varies_with_pixels(view))
    if k_size > MAX_STATIONARY_K:
        return None
    for tiling in _doubled(small, shape), small:
        operands = (tiling.width + STAGES * tiling.height) * k_size * OPERAND_BYTES
        rearranged = max(view.dtype.itemsize for view in (convolution.target, *filter(varies_with_pixels, loads)))
        nbytes = operands + tiling.height * tiling.width * (rearranged + (STAGES - 1) * streamed)
        groups, down, across = shape.grid(tiling)
        most = NARROW_PERSISTENT_CTAS if tiling.width == NARROWEST else PERSISTENT_CTAS
        persistent_ctas = min(target.shared_bytes // nbytes, most) * target.multiprocessors // (groups * across)
        if 0 < MIN_ITERATIONS * persistent_ctas <= down:
            return tiling._replace(persistent_ctas=persistent_ctas)
    return None


def _doubled(small: ConvolutionTiling, shape: GemmShape) -> ConvolutionTiling:
    return small._replace(width=2 * SIDE) if shape.outputs > SIDE else small._replace(height=2 * SIDE)


def _with_stages(tiling: ConvolutionTiling, k_size: int, nbytes: int) -> ConvolutionTiling:
    blocks = ceil_div(k_size, tiling.k_block)
    return tiling._replace(stages=1 if blocks == 1 else min(blocks + 1, nbytes // tiling.stage_bytes, MOST_STAGES))
