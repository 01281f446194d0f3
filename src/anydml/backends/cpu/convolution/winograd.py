"""3 x 3 convolutions by Winograd's F(2 x 2, 3 x 3): 16 multiplications for a *square* of four pixels, instead of 36.

Its transforms only add, subtract and halve, so the error stays small beside the whole window, and each pixel depends on
its own window alone. Larger squares would save more, and lose both. An infinity would meet itself and become NaN, so a
result that is not finite is computed again the plain way.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, Step, vector_type
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Kernel, Task, walk_grid
from anydml.backends.cpu.products.epilogue import Finish
from anydml.backends.cpu.products.microkernel import DEPTH_BLOCK
from anydml.backends.cpu.products.register_tile import Ahead, Sums, Tile
from anydml.core.alignment import CACHE_LINE

POINTS = 16  # of a transformed square
PIXELS = tuple(itertools.product(range(2), repeat=2))


@dataclass(frozen=True)
class Winograd(Kernel):
    """A task transforms some squares of the source into its own memory. Each panel then takes a product for each
    point, and those sums are transformed back while they are still in the cache.
    """

    source: Access
    tile: Tile
    finish: Finish
    has_ragged_channels: bool
    has_ragged_columns: bool
    has_spans: bool

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = _Emitter(f, task, self)
        emitter.transform_source()
        for column in f.range(emitter.first_column, emitter.end_column, self.tile.width(f.target)):
            emitter.multiply(column)
            emitter.transform_sums(column)


def square_bytes(row_bytes: int) -> int:
    """Of a transformed square. The spare line keeps the rows of a tile in different sets of the cache."""
    return POINTS * row_bytes + CACHE_LINE


class _Emitter:
    def __init__(self, f: Function, task: Task, kernel: Winograd) -> None:
        self.f, self.task, self.kernel, self.tile = f, task, kernel, kernel.tile
        self.type, self.size = vector_type(self.tile.dtype, f.target.lanes(self.tile.dtype)), self.tile.dtype.itemsize
        self.line_bytes = self.tile.line_bytes(f.target)
        squares, self.channels, self.columns, block_columns, blocks, self.pace = task.integers("extents")
        self.span = task.share(squares, task.number // blocks)
        self.count = self.span[1] - self.span[0]
        self.first_column = task.number % blocks * block_columns
        self.end_column = (self.first_column + block_columns).minimum(self.columns)
        self.row_bytes, self.pitch, sums_offset = task.integers("layout")
        self.points = task.worker_memory()
        self.sums = self.points + sums_offset

    def _source_pixel(self, image: Value, y: Value, x: Value) -> Value:
        """Counted as the first tap of the window at that pixel of the target."""
        (height, width), (top, left) = self.task.integers("source_sizes"), self.task.integers("starts")
        y, x, (by_image, by_y, by_x) = y + top, x + left, self.task.integers("source_strides")
        is_inside = y.compare("ult", "", height) & x.compare("ult", "", width)
        place = self.task.pointer("source") + image * by_image + y * by_y + x * by_x
        return is_inside.select(place, self.task.pointer("zeros"))

    def transform_source(self) -> None:
        f, source, lanes, square = self.f, self.kernel.source, self.type.lanes, self.f.variable(self.points)
        for (image, y, x), _ in walk_grid(f, self.task.integers("squares"), [], [], self.span):
            pixels = [[self._source_pixel(image, 2 * y + i, 2 * x + j) for j in range(4)] for i in range(4)]
            for channel in f.range(0, self.channels, lanes):
                left = self.channels - channel if self.kernel.has_ragged_channels else None
                at = channel * source.dtype.itemsize
                rows = [_forward([source.load(pixel + at, lanes, None, left) for pixel in row]) for row in pixels]
                place = square.value + channel * self.size
                for row in zip(*(_forward(column) for column in zip(*rows, strict=True)), strict=True):
                    for value in row:
                        f.store(place, value)
                        place += self.row_bytes
            square.value += self.pitch

    def multiply(self, column: Value) -> None:
        f, tile, pitch = self.f, self.tile, square_bytes(self.line_bytes)
        panel = self.task.pointer("weights") + column * self.channels * (POINTS * self.size)
        for point in f.range(0, POINTS):
            for start in f.range(0, self.channels, DEPTH_BLOCK) if self.kernel.has_spans else [f.constant(0)]:
                length = (self.channels - start).minimum(DEPTH_BLOCK)
                weights, at = panel + (point * self.channels + start) * self.line_bytes, start * self.size
                for first in f.range(0, self.count, tile.rows):
                    squares = [(first + row).minimum(self.count - 1) for row in range(tile.rows)]
                    following = weights + length * (self.line_bytes + first // tile.rows * self.pace)
                    sums = Sums(f, tile, weights, Ahead(following, self.pace))
                    rows = [self.points + square * self.pitch + point * self.row_bytes for square in squares]
                    sums.add_run(rows, at, at + length * self.size)
                    for row, values in enumerate(sums.values):
                        line = self.sums + (first + row) * pitch + point * self.line_bytes
                        so_far = (start > 0).select(line, f.zeros(self.line_bytes))
                        for vector, value in enumerate(values):
                            offset = vector * self.type.nbytes
                            total = f.load(self.type, so_far + offset) + value if self.kernel.has_spans else value
                            f.store(line + offset, total)

    def transform_sums(self, column: Value) -> None:
        f, task, finish, lanes = self.f, self.task, self.kernel.finish, self.type.lanes
        square = f.variable(self.sums)
        starts, steps, (height, width) = task.pointers("views"), task.integers("lane_strides"), task.integers("sizes")
        strides, end = task.table("strides", len(starts)), (column + self.tile.width(f.target)).minimum(self.columns)
        for (image, y, x), _ in walk_grid(f, task.integers("squares"), [], [], self.span):
            corners = [a + image * s[0] + 2 * y * s[1] + 2 * x * s[2] for a, s in zip(starts, strides, strict=True)]
            for at in f.range(column, end, lanes):
                first = square.value + (at - column) * self.size
                loaded = [f.load(self.type, first + point * self.line_bytes) for point in range(POINTS)]
                points = [loaded[row : row + 4] for row in range(0, POINTS, 4)]
                rows = zip(*(_back(own) for own in zip(*map(_back, points), strict=True)), strict=True)
                sums = [f.variable(value) for row in rows for value in row]
                total = (sums[0].value + sums[1].value) + (sums[2].value + sums[3].value)
                with f.when((~(abs(total) < float("inf"))).any()):
                    for (i, j), own in zip(PIXELS, sums, strict=True):
                        own.value = self._plain_sums(image, 2 * y + i, 2 * x + j, at)
                left = self.columns - at if self.kernel.has_ragged_columns else None
                for (i, j), own in zip(PIXELS, sums, strict=True):
                    with f.when((2 * y + i < height) & (2 * x + j < width)):
                        places = [c + i * s[1] + j * s[2] for c, s in zip(corners, strides, strict=True)]
                        finish.emit(own.value, places, at, steps, left)
            square.value += square_bytes(self.line_bytes)

    def _plain_sums(self, image: Value, y: Value, x: Value, column: Value) -> Value:
        f, element = self.f, Access(self.kernel.source.dtype, Step.BROADCAST)
        weight = f.variable(self.task.pointer("plain_weights") + column * self.channels * (9 * self.size))
        total = f.variable(f.constant(0, self.type))
        for tap in f.range(0, 9):
            pixel, part = self._source_pixel(image, y + tap // 3, x + tap % 3), f.variable(f.constant(0, self.type))
            for channel in f.range(0, self.channels):
                value = element.load(pixel + channel * element.dtype.itemsize, self.type.lanes)
                part.value = value.multiply_add(f.load(self.type, weight.value), part.value)
                weight.value += self.type.nbytes
            total.value += part.value
        return total.value


def _forward(d: Sequence[Value]) -> list[Value]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _back(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]
