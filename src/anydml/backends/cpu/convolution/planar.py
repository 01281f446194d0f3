"""Depthwise convolutions of NCHW planes, with vectors along the rows.

A strip of the plane is copied into the worker's memory, where it stays in L1. The copy has its padding, has the compute
type, and is split into the phases of the stride. So every tap is a plain load, with no mask, shuffle or conversion.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, LaneStep, prefetch_vectors, vector_type, vectors
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.convolution.depthwise import PixelTile
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.products.epilogue import VectorEpilogue
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import CHANNELS, SPATIAL
from anydml.ir.expr import compute_type
from anydml.symbolic import larger, one_instruction

TILE_ROWS = 4
MIN_WIDTH = 4  # Narrower planes would leave most lanes idle.
MAX_TERMS = 64  # They are unrolled, and summed one after another.
STRIP_BYTES = 16 << 10  # of a strip's copy, unless a single tile needs more
MAX_STRIP_BYTES = 256 << 10


@dataclass(frozen=True)
class PlanarDepthwise(Kernel):
    """A tile is one vector of each of a few rows. A source vector is loaded once for all the rows that read it."""

    source: Access
    weights: DType
    epilogue: VectorEpilogue
    tile: PixelTile  # down the plane
    row_taps: int
    phases: int  # the stride along a row, which is 1 or 2
    is_narrow: bool  # a row of the target is shorter than a vector. In longer rows, the last vector overlaps

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _PlanarEmitter(f, task, self)
        emitter.clear_padding()
        starts = task.pointers("views")
        strides = task.table("strides", len(starts))
        span = task.share(task.integer("strips"))
        for indices, (source, weights, *outputs) in walk_grid(f, task.integers("sizes"), starts, strides, span):
            first_row = indices[-1] * emitter.strip_rows
            rows = (emitter.height - first_row).minimum(emitter.strip_rows)
            following = emitter.copy_strip(source, first_row, rows)
            emitter.convolve_strip(weights, outputs, first_row, rows, following)


class _PlanarEmitter:
    def __init__(self, f: Function, task: Task, kernel: PlanarDepthwise) -> None:
        self.f = f
        self.task = task
        self.kernel = kernel
        self.dtype = compute_type(kernel.source.dtype)
        self.lanes = f.target.lanes(self.dtype)
        self.type = vector_type(self.dtype, self.lanes)
        self.height, self.width, self.strip_rows = task.integers("extents")
        self.left_bytes, self.phase_bytes, self.strip_bytes = task.integers("layout")
        self.pitch = self.phase_bytes * kernel.phases
        self.strip = task.worker_memory()

    def clear_padding(self) -> None:
        """Later copies write only zeros beside the rows, so once is enough for all the task's strips."""
        for at in self.f.range(0, self.strip_bytes, self.type.nbytes):
            self.f.store(self.strip + at, self.f.constant(0, self.type))

    def copy_strip(self, plane: Value, first_row: Value, rows: Value) -> Value:
        """Returns the address after the rows that were read, where the next strip usually starts."""
        f = self.f
        tile = self.kernel.tile
        height, width, row_bytes, top = self.task.integers("source")
        first = top + first_row * tile.stride
        end = first + (rows - 1) * tile.stride + (abs(tile.dilation) * (tile.taps - 1) + 1)
        copy = f.variable(self.strip + self.left_bytes)
        for y in f.range(first, end):
            for is_inside in f.either(y.compare("ult", "", height)):
                self._copy_row(plane + y * row_bytes if is_inside else None, width, copy.value)
            copy.value += self.pitch
        return plane + end.minimum(height) * row_bytes

    def _copy_row(self, row: Value | None, width: Value, copy: Value) -> None:
        f = self.f
        source = self.kernel.source
        phases = self.kernel.phases
        lanes = self.lanes
        for (x,), left in vectors(f, width, phases * lanes):
            parts = [
                f.constant(0, self.type)
                if row is None
                else source.load(
                    row + (x + at) * source.dtype.itemsize, lanes, None, None if left is None else left - at
                )
                for at in range(0, phases * lanes, lanes)
            ]
            for phase in range(phases):
                value = parts[0].shuffle(range(phase, phases * lanes, phases), *parts[1:])
                f.store(copy + phase * self.phase_bytes + x * (self.dtype.itemsize // phases), value)

    def convolve_strip(
        self, filter: Value, outputs: Sequence[Value], first_row: Value, rows: Value, following: Value
    ) -> None:
        f = self.f
        kernel = self.kernel
        tile = kernel.tile
        by_y, by_x = self.task.integers("tap_strides")
        element = Access(kernel.weights, LaneStep.BROADCAST)
        weights = [
            [element.load(filter + i * by_y + j * by_x, self.lanes) for j in range(kernel.row_taps)]
            for i in range(tile.taps)
        ]
        columns = self.task.integers("tap_columns")
        row_steps = self.task.integers("row_strides")
        steps = self.task.integers("lane_strides")
        ahead = f.variable(following)
        tile_bytes = tile.pixels * tile.stride * kernel.phases * self.lanes * kernel.source.dtype.itemsize
        for y in f.range(0, rows, tile.pixels):
            for wanted in f.range(0, self.width, self.lanes):
                x = wanted if kernel.is_narrow else wanted.minimum(self.width - self.lanes)
                prefetch_vectors(ahead.value, tile_bytes)
                ahead.value += tile_bytes
                corner = self.strip + y * tile.stride * self.pitch + x * self.dtype.itemsize
                for row, total in enumerate(self._sums(corner, columns, weights)):
                    with f.when(y + row < rows):
                        addresses = [a + (first_row + y + row) * by for a, by in zip(outputs, row_steps, strict=True)]
                        kernel.epilogue.emit(total, addresses, x, steps, self.width if kernel.is_narrow else None)

    def _sums(self, corner: Value, columns: Sequence[Value], weights: Sequence[Sequence[Value]]) -> list[Value]:
        tile = self.kernel.tile
        reads = tile.reads()
        sums = [self.f.variable(self.f.constant(0, self.type)) for _ in reads]
        for row, (j, column) in itertools.product(tile.source_pixels(), enumerate(columns)):
            value = self.f.load(self.type, corner + row * self.pitch + column)
            for total, own in zip(sums, reads, strict=True):
                if row in own:
                    total.value = value.multiply_add(weights[own.index(row)][j], total.value)
        return [total.value for total in sums]


class _Layout(NamedTuple):
    """Each row of a strip's copy has its phases one after another, each with its own padding. All are in bytes."""

    left: int  # the padding before a phase
    phase: int
    tap_columns: list[int]  # where each tap of the first pixel reads


def suits_planar(convolution: Convolution, target: Target) -> bool:
    source = convolution.source
    if convolution.is_integral or len(convolution.window_axes) != 2 or source.sizes[CHANNELS] > 1:
        return False
    down, along = convolution.window_axes
    rows, row_taps = convolution.weights.sizes[SPATIAL:]
    is_dense = source.strides[-1] == 1 and down.spacing == along.spacing == 1 and max(down.stride, along.stride) <= 2
    is_plane = rows > 1 and rows * row_taps <= MAX_TERMS and convolution.target.sizes[-1] >= MIN_WIDTH
    fills_tile = convolution.target.sizes[-2] >= TILE_ROWS  # A streaming model has one row, which loops do sooner.
    if not (is_dense and is_plane and fills_tile):
        return False
    return _source_rows(convolution, TILE_ROWS) * along.stride * _layout(convolution, target).phase <= MAX_STRIP_BYTES


def _source_rows(convolution: Convolution, rows: int) -> int:
    down = convolution.window_axes[0]
    return (rows - 1) * down.stride + abs(down.dilation) * (convolution.weights.sizes[SPATIAL] - 1) + 1


def _layout(convolution: Convolution, target: Target) -> _Layout:
    start, stride, dilation, _ = convolution.window_axes[-1]
    size = convolution.accumulator_type.itemsize
    lanes = target.lanes(convolution.accumulator_type)
    columns = [start + tap * dilation for tap in range(convolution.weights.sizes[-1])]
    left = round_up(larger(-(min(columns) // stride), 0), lanes)
    read = larger(convolution.target.sizes[-1], lanes) + max(columns) // stride
    phase = left + round_up(larger(read, ceil_div(convolution.source.sizes[-1], stride)), lanes)
    return _Layout(left * size, phase * size, [(x % stride * phase + left + x // stride) * size for x in columns])


def launch_planar(convolution: Convolution, target: Target, threads: int) -> Launch:
    source = convolution.source
    weights = convolution.weights
    result = convolution.target
    down, along = convolution.window_axes
    rows, row_taps = weights.sizes[SPATIAL:]
    *planes, height, width = result.sizes
    lanes = target.lanes(convolution.accumulator_type)
    layout = _layout(convolution, target)
    pitch = along.stride * layout.phase
    strip_rows = _strip_rows(height, down.stride * pitch)
    strip_bytes = _source_rows(convolution, strip_rows) * pitch
    sizes = [*planes, ceil_div(height, strip_rows)]
    nanoseconds = 0.2 * (rows * row_taps + 8) * math.prod(planes) * height * ceil_div(width, lanes)
    tasks, share = split_work(math.prod(sizes), nanoseconds, threads)
    views = [result, *convolution.epilogue.loads]
    strides = [*byte_strides(source, [0, 1]), 0, 0, 0, *byte_strides(weights, [0, 1]), 0]
    top = down.start + min(0, (rows - 1) * down.dilation)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "views": [source, weights, *views],
        "sizes": sizes,
        "strides": strides + [stride for view in views for stride in (*byte_strides(view, range(SPATIAL)), 0)],
        "row_strides": [byte_strides(view, [-2])[0] for view in views],
        "lane_strides": [byte_strides(view, [-1])[0] for view in views],
        "tap_strides": byte_strides(weights, [-2, -1]),
        "tap_columns": layout.tap_columns,
        "source": [*source.sizes[SPATIAL:], *byte_strides(source, [-2]), top],
        "extents": [height, width, strip_rows],
        "layout": [layout.left, layout.phase, strip_bytes],
        "strips": math.prod(sizes),
        "share": share,
    }
    kernel = PlanarDepthwise(
        source=Access(source.dtype),
        weights=weights.dtype,
        epilogue=VectorEpilogue.of(result, convolution.epilogue),
        tile=PixelTile(TILE_ROWS, rows, down.stride, down.dilation),
        row_taps=row_taps,
        phases=along.stride,
        is_narrow=width < lanes,
    )
    return Launch(
        kernel,
        arguments,
        reads=convolution.reads,
        outputs=(result,),
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=strip_bytes,
        flops=2 * result.count * rows * row_taps,
        summary=convolution,
    )


@one_instruction
def _strip_rows(height: int, bytes_per_row: int) -> int:
    tiles = ceil_div(height, TILE_ROWS)
    strips = ceil_div(tiles, max(STRIP_BYTES // (TILE_ROWS * bytes_per_row), 1))
    return ceil_div(tiles, strips) * TILE_ROWS
