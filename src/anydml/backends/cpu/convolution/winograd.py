"""3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3): 16 multiplications for a tile of four pixels, instead of 36.

The transforms only add, subtract and halve, so the error stays small beside the whole window, and each pixel depends on
its own window alone. Larger tiles would save more multiplications, but lose both properties. The transforms can
subtract an infinity from itself, which gives NaN, so a result that is not finite is computed again by direct
convolution.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, LaneStep, vector_type
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Kernel, Task, walk_grid
from anydml.backends.cpu.products.epilogue import VectorEpilogue
from anydml.backends.cpu.products.microkernel import K_BLOCK
from anydml.backends.cpu.products.register_tile import RegisterTile, TileAccumulators, WeightPrefetch
from anydml.core.alignment import CACHE_LINE

POINTS = 16  # of a transformed tile
PIXELS = tuple(itertools.product(range(2), repeat=2))


@dataclass(frozen=True)
class Winograd(Kernel):
    """A task applies the input transform to some tiles of one group of the source, into the worker's memory.

    Each panel of weights then takes one matmul for each point, and the output transform is applied to the sums while
    they are still in the cache.
    """

    source: Access
    register_tile: RegisterTile
    epilogue: VectorEpilogue
    has_ragged_channels: bool
    has_ragged_columns: bool
    has_k_blocks: bool

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _WinogradEmitter(f, task, self)
        emitter.transform_source()
        for column in f.range(emitter.first_column, emitter.end_column, self.register_tile.width(f.target)):
            emitter.multiply(column)
            emitter.transform_sums(column)


def transformed_tile_bytes(row_bytes: int) -> int:
    """The spare cache line keeps the rows of a register tile in different cache sets."""
    return POINTS * row_bytes + CACHE_LINE


class _WinogradEmitter:
    def __init__(self, f: Function, task: Task, kernel: Winograd) -> None:
        self.f = f
        self.task = task
        self.kernel = kernel
        self.register_tile = kernel.register_tile
        self.type = vector_type(self.register_tile.dtype, f.target.lanes(self.register_tile.dtype))
        self.size = self.register_tile.dtype.itemsize
        self.panel_row_bytes = self.register_tile.panel_row_bytes(f.target)
        tiles, self.channels, self.columns, block_columns, blocks, self.prefetch_pace = task.integers("extents")
        group_tasks = task.integer("group_tasks")
        group = task.number // group_tasks
        self.source, self.weights, self.plain_weights, *self.views = (
            start + group * stride
            for start, stride in zip(task.pointers("operands"), task.integers("group_strides"), strict=True)
        )
        self.span = task.share(tiles, task.number % group_tasks // blocks)
        self.count = self.span[1] - self.span[0]
        self.first_column = task.number % blocks * block_columns
        self.end_column = (self.first_column + block_columns).minimum(self.columns)
        self.point_bytes, self.pitch, sums_offset = task.integers("layout")
        self.points = task.worker_memory()
        self.sums = self.points + sums_offset

    def _source_pixel(self, image: Value, y: Value, x: Value) -> Value:
        """The address that the first tap reads for this pixel of the target. Padding gives the address of zeros."""
        height, width = self.task.integers("source_sizes")
        top, left = self.task.integers("starts")
        y = y + top
        x = x + left
        by_image, by_y, by_x = self.task.integers("source_strides")
        is_inside = y.compare("ult", "", height) & x.compare("ult", "", width)
        address = self.source + image * by_image + y * by_y + x * by_x
        return is_inside.select(address, self.task.pointer("zeros"))

    def transform_source(self) -> None:
        f = self.f
        source = self.kernel.source
        lanes = self.type.lanes
        tile = self.f.variable(self.points)
        for (image, y, x), _ in walk_grid(f, self.task.integers("tiles"), [], [], self.span):
            pixels = [[self._source_pixel(image, 2 * y + i, 2 * x + j) for j in range(4)] for i in range(4)]
            for channel in f.range(0, self.channels, lanes):
                left = self.channels - channel if self.kernel.has_ragged_channels else None
                at = channel * source.dtype.itemsize
                rows = [
                    _input_transform([source.load(pixel + at, lanes, None, left) for pixel in row]) for row in pixels
                ]
                address = tile.value + channel * self.size
                for row in zip(*(_input_transform(column) for column in zip(*rows, strict=True)), strict=True):
                    for value in row:
                        f.store(address, value)
                        address += self.point_bytes
            tile.value += self.pitch

    def multiply(self, column: Value) -> None:
        f = self.f
        register_tile = self.register_tile
        pitch = transformed_tile_bytes(self.panel_row_bytes)
        panel = self.weights + column * self.channels * (POINTS * self.size)
        for point in f.range(0, POINTS):
            for start in f.range(0, self.channels, K_BLOCK) if self.kernel.has_k_blocks else [f.constant(0)]:
                length = (self.channels - start).minimum(K_BLOCK)
                weights = panel + (point * self.channels + start) * self.panel_row_bytes
                at = start * self.size
                for first in f.range(0, self.count, register_tile.rows):
                    tiles = [(first + row).minimum(self.count - 1) for row in range(register_tile.rows)]
                    next_weights = weights + length * (
                        self.panel_row_bytes + first // register_tile.rows * self.prefetch_pace
                    )
                    sums = TileAccumulators(
                        f, register_tile, [weights], WeightPrefetch(next_weights, self.prefetch_pace)
                    )
                    rows = [self.points + tile * self.pitch + point * self.point_bytes for tile in tiles]
                    sums.add_segment(rows, at, at + length * self.size)
                    for row, values in enumerate(sums.values):
                        sums_row = self.sums + (first + row) * pitch + point * self.panel_row_bytes
                        so_far = (start > 0).select(sums_row, f.zeros(self.panel_row_bytes))
                        for vector, value in enumerate(values):
                            offset = vector * self.type.nbytes
                            total = f.load(self.type, so_far + offset) + value if self.kernel.has_k_blocks else value
                            f.store(sums_row + offset, total)

    def transform_sums(self, column: Value) -> None:
        f = self.f
        task = self.task
        epilogue = self.kernel.epilogue
        lanes = self.type.lanes
        tile = f.variable(self.sums)
        starts = self.views
        steps = task.integers("lane_strides")
        height, width = task.integers("sizes")
        strides = task.table("strides", len(starts))
        end = (column + self.register_tile.width(f.target)).minimum(self.columns)
        for (image, y, x), _ in walk_grid(f, task.integers("tiles"), [], [], self.span):
            corners = [a + image * s[0] + 2 * y * s[1] + 2 * x * s[2] for a, s in zip(starts, strides, strict=True)]
            for at in f.range(column, end, lanes):
                first = tile.value + (at - column) * self.size
                loaded = [f.load(self.type, first + point * self.panel_row_bytes) for point in range(POINTS)]
                points = [loaded[row : row + 4] for row in range(0, POINTS, 4)]
                rows = zip(
                    *(_output_transform(own) for own in zip(*map(_output_transform, points), strict=True)), strict=True
                )
                sums = [f.variable(value) for row in rows for value in row]
                total = (sums[0].value + sums[1].value) + (sums[2].value + sums[3].value)
                with f.when((~(abs(total) < float("inf"))).any()):
                    for (i, j), own in zip(PIXELS, sums, strict=True):
                        own.value = self._direct_sums(image, 2 * y + i, 2 * x + j, at)
                left = self.columns - at if self.kernel.has_ragged_columns else None
                for (i, j), own in zip(PIXELS, sums, strict=True):
                    with f.when((2 * y + i < height) & (2 * x + j < width)):
                        addresses = [c + i * s[1] + j * s[2] for c, s in zip(corners, strides, strict=True)]
                        epilogue.emit(own.value, addresses, at, steps, left)
            tile.value += transformed_tile_bytes(self.panel_row_bytes)

    def _direct_sums(self, image: Value, y: Value, x: Value, column: Value) -> Value:
        f = self.f
        element = Access(self.kernel.source.dtype, LaneStep.BROADCAST)
        weight = f.variable(self.plain_weights + column * self.channels * (9 * self.size))
        total = f.variable(f.constant(0, self.type))
        for tap in f.range(0, 9):
            pixel = self._source_pixel(image, y + tap // 3, x + tap % 3)
            part = f.variable(f.constant(0, self.type))
            for channel in f.range(0, self.channels):
                value = element.load(pixel + channel * element.dtype.itemsize, self.type.lanes)
                part.value = value.multiply_add(f.load(self.type, weight.value), part.value)
                weight.value += self.type.nbytes
            total.value += part.value
        return total.value


def _input_transform(d: Sequence[Value]) -> list[Value]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _output_transform(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]
