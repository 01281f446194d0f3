"""Depthwise convolutions with their channels last, and any others whose groups are narrower than a vector.

Vectors run along the channels of all groups. The kernel is limited by memory traffic, so the source is read once, and
its padding is never written out.
"""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu.argument_tables import zeros
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, LaneStep, is_beyond_cache, vector_type
from anydml.backends.cpu.codegen.values import I64, POINTER, Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.loops import select_loop
from anydml.backends.cpu.products.epilogue import VectorEpilogue
from anydml.backends.cpu.products.packing import pack_batch
from anydml.backends.cpu.target import Target
from anydml.core.arrays import Array
from anydml.core.layout import Sizes, ceil_div, round_up
from anydml.core.tensor import DType
from anydml.ir.convolution import Convolution, WindowAxis
from anydml.ir.decompositions.convolutions import CHANNELS, SPATIAL, is_unrolled
from anydml.ir.expr import FLOAT32, compute_type, is_integer
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import LoopBuilder
from anydml.ir.view import View, temporary
from anydml.symbolic import one_instruction, opaque_result

MAX_PIXELS = 8  # of a tile
STRIP_ROWS = 8  # Chosen by MobileNetV2 on Zen 5.
MAX_TERMS = 512  # terms are summed one after another, so the rounding error grows with their number
MAX_UNROLLED = 32  # terms in a row of the window
MAX_UNROLLED_WINDOW = 9  # terms in a window whose rows are unrolled too
MAX_ZEROS = 1 << 20  # bytes that stand in for a tile's row of padding
OUTSIDE = -1
_FAR_OUTSIDE = -(1 << 58)  # an offset that stays far below any real one when those of the other axes are added


class PixelTile(NamedTuple):
    """A few pixels of a row of the target, and the row of the window that slides over them."""

    pixels: int
    taps: int
    stride: int
    dilation: int

    def reads(self) -> list[list[int]]:
        """For each pixel and each tap, the source pixel, counted from the leftmost one."""
        leftmost = min(0, (self.taps - 1) * self.dilation)
        offsets = [tap * self.dilation - leftmost for tap in range(self.taps)]
        return [[x * self.stride + offset for offset in offsets] for x in range(self.pixels)]

    def source_pixels(self) -> list[int]:
        return sorted({at for own in self.reads() for at in own})


@dataclass(frozen=True)
class DepthwiseConvolution(Kernel):
    """A tile is a few pixels of a row of the target. Each source pixel is loaded once, for all the taps that read it.

    Where a group has several channels, one channel after another is broadcast to the group's lanes. Bytes are
    multiplied as floats, which hold their sums exactly.
    """

    source: Access
    epilogue: VectorEpilogue
    group: int  # channels, in the source and in the target
    tile: PixelTile
    always_inside: tuple[int, int]  # the first and the end of the source pixels that no tile finds in the padding
    pixel_bytes: int
    unrolled_rows: int  # all the rows of a small window, and otherwise 0
    is_ragged: bool  # the channels do not fill whole vectors

    @property
    def dtype(self) -> DType:
        return FLOAT32 if self.is_integral else compute_type(self.source.dtype)

    @property
    def is_integral(self) -> bool:
        return is_integer(self.source.dtype)

    def _load(self, address: Value, left: Value | None, access: Access) -> Value:
        value = access.load(address, address.function.target.lanes(self.dtype), None, left)
        if not self.is_integral:
            return value
        return value.convert("sext" if access.dtype.kind == "i" else "zext", "i32").convert("sitofp", "float")

    def emit_task(self, f: Function, task: Task) -> None:
        first_row, end_row = task.share(task.integer("extents", 0))
        strip_rows = task.integer("strip_rows")
        for row in f.range(first_row, end_row, strip_rows):
            self._emit_strip(f, task, (row, (row + strip_rows).minimum(end_row)))

    def _emit_strip(self, f: Function, task: Task, span: tuple[Value, Value]) -> None:
        """Tiles go down a few rows before they move along, so the source rows that they share are still in L1."""
        _, tap_rows, width, source_width, start, stride = task.integers("extents")
        starts = task.pointers("views")
        pixels = self.tile.pixels
        may_be_outside = [at for at in self.tile.source_pixels() if at not in range(*self.always_inside)]
        row_table = task.worker_memory()
        strides = task.table("strides", len(starts))
        steps = task.integers("pixel_strides")
        for wanted in f.range(0, width, pixels):
            x = wanted.minimum(width - pixels)  # the last tile repeats some pixels
            first = start + x * stride
            is_inside = {at: (first + at >= 0) & (first + at < source_width) for at in may_be_outside}
            columns = [view + x * step for view, step in zip(starts, steps, strict=True)]
            offsets = f.variable(task.pointer("offsets") + 8 * tap_rows * span[0])
            for _, outputs in walk_grid(f, task.integers("sizes"), columns, strides, span):
                for row in self._window_rows(f, tap_rows):
                    offset = f.load(I64, offsets.value + 8 * row)
                    source_row = task.pointer("source") + offset + first * self.pixel_bytes
                    f.store(row_table + 8 * row, offset.equals(OUTSIDE).select(task.pointer("padding"), source_row))
                self._emit_tile(f, task, is_inside, outputs)
                offsets.value += 8 * tap_rows

    def _window_rows(self, f: Function, count: Value) -> Iterable[Value | int]:
        return range(self.unrolled_rows) if self.unrolled_rows else f.range(0, count)

    def _emit_tile(self, f: Function, task: Task, is_inside: dict[int, Value], outputs: list[Value]) -> None:
        channels = task.integer("channels")
        tap_rows = task.integer("extents", 1)
        lanes = f.target.lanes(self.dtype)
        type = vector_type(self.dtype, lanes)
        size = self.source.dtype.itemsize
        taps = self.tile.taps
        row_table = task.worker_memory()
        padding = task.pointer("padding")
        zero_point = self._load(padding, None, Access(self.source.dtype, LaneStep.BROADCAST))
        steps = task.integers("lane_strides")
        pixel_steps = task.integers("pixel_strides")
        weights = f.variable(task.pointer("weights"))
        for channel in f.range(0, channels, lanes):
            left = channels - channel if self.is_ragged else None
            sums = [f.variable(f.constant(0, type)) for _ in range(self.tile.pixels)]
            for row in self._window_rows(f, tap_rows):
                source_row = f.load(POINTER, row_table + 8 * row) + channel * size
                pixels = {}
                for total, reads in zip(sums, self.tile.reads(), strict=True):
                    for tap, at in enumerate(reads):
                        if at not in pixels:
                            address = source_row + at * self.pixel_bytes
                            address = is_inside[at].select(address, padding) if at in is_inside else address
                            pixel = self._load(address, left, self.source)
                            pixels[at] = pixel - zero_point if self.is_integral else pixel
                        for c in range(self.group):
                            spread = pixels[at].shuffle([lane - lane % self.group + c for lane in range(lanes)])
                            weight = f.load(type, weights.value + (tap * self.group + c) * type.nbytes)
                            total.value = spread.multiply_add(weight, total.value)
                weights.value += taps * self.group * type.nbytes
            for number, total in enumerate(sums):
                addresses = [output + number * step for output, step in zip(outputs, pixel_steps, strict=True)]
                value = total.value.convert("fptosi", "i32") if self.is_integral else total.value
                self.epilogue.emit(value, addresses, channel, steps, left)


def suits_depthwise(convolution: Convolution, target: Target) -> bool:
    source = convolution.source
    weights = convolution.weights
    window_axes = convolution.window_axes
    groups, group = source.sizes[1:SPATIAL]
    lanes = target.lanes(convolution.accumulator_type)
    is_narrow = weights.sizes[1] == group < lanes and lanes % group == 0 and groups * group >= lanes // 2
    if not is_narrow or (convolution.is_integral and not _suits_bytes(convolution)):
        return False
    is_short = weights[0, 0].count <= MAX_TERMS and weights.sizes[-1] * group <= MAX_UNROLLED
    tile_extent = MAX_PIXELS * window_axes[-1].stride + weights.sizes[-1] * abs(window_axes[-1].dilation)
    is_near = (tile_extent * source.strides[-1] + groups * group) * source.dtype.itemsize <= MAX_ZEROS
    is_dense = source.can_merge(1) and source.merge(1).strides[1] == 1 and all(r.spacing == 1 for r in window_axes)
    return is_short and is_near and is_dense


def _suits_bytes(convolution: Convolution) -> bool:
    """Wider groups are left to the matmuls, which multiply several bytes in each lane."""
    zero_point, _ = convolution.zero_points
    has_one_zero_point = zero_point is None or zero_point.distinct == 1
    return has_one_zero_point and convolution.source.sizes[CHANNELS] <= 2 and is_unrolled(convolution)


def launch_depthwise(convolution: Convolution, weights: View, target: Target, threads: int) -> Iterator[Launch]:
    """`weights` is from `as_matrix`. In the target and the epilogue's loads, groups and channels must merge.

    Integer weights must have become floats, less their zero point.
    """
    source = convolution.source
    result = convolution.target
    start, stride, dilation, _ = convolution.window_axes[-1]
    group = source.sizes[CHANNELS]
    width = result.sizes[-1]
    taps = convolution.weights.sizes[-1]
    tap_rows = math.prod(convolution.weights.sizes[SPATIAL:-1])
    channels = source.sizes[1] * group
    lanes = target.lanes(convolution.accumulator_type)
    pixels = _tile_pixels(width)
    window_extent = (taps - 1) * abs(dilation)
    first_pixel = start + min(0, (taps - 1) * dilation)
    last_tile_first_pixel = first_pixel + (width - pixels) * stride
    tile = PixelTile(pixels, taps, stride, dilation)

    def arranged(view: View) -> View:
        return view.merge(1).moved_last(1)

    views = [arranged(view) for view in (result, *convolution.epilogue.loads)]
    (pixel_bytes,) = byte_strides(source, [-1])
    epilogue = VectorEpilogue.of(views[0], convolution.epilogue.with_axes(arranged))
    kernel = DepthwiseConvolution(
        source=Access(source.dtype),
        epilogue=epilogue,
        group=group,
        tile=tile,
        always_inside=_always_inside(tile, -first_pixel, source.sizes[-1] - last_tile_first_pixel),
        pixel_bytes=pixel_bytes,
        unrolled_rows=tap_rows if tap_rows * taps * group <= MAX_UNROLLED_WINDOW else 0,
        is_ragged=channels % lanes > 0,
    )
    packing = pack_batch(weights[(None,)], 1, target, threads)
    (packed,) = packing.outputs
    row_count = math.prod(views[0].sizes[:-2])
    outer = range(len(result.sizes) - SPATIAL)
    terms = weights.sizes[1]
    nanoseconds = 0.3 * (terms + 4) * result.count / lanes
    # Tensors that come from memory are best read in order.
    max_strip_rows = STRIP_ROWS if tap_rows > 1 and not is_beyond_cache(target, source, result) else 1
    tasks, share, strip_rows = _divide(row_count, max_strip_rows, nanoseconds, threads)
    padding_count = ((pixels - 1) * stride + window_extent) * source.strides[-1] + channels
    fills, padding = _padding(convolution, padding_count)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "source": source,
        "weights": packed,
        "offsets": _offsets(source, result.sizes, convolution.weights.sizes, convolution.window_axes),
        "padding": padding,
        "views": views,
        "sizes": views[0].sizes[:-2],
        "strides": [stride for view in views for stride in byte_strides(view, outer)],
        "pixel_strides": [byte_strides(view, [-2])[0] for view in views],
        "lane_strides": [byte_strides(view, [-1])[0] for view in views],
        "extents": [row_count, tap_rows, width, source.sizes[-1], first_pixel, stride],
        "channels": channels,
        "share": share,
        "strip_rows": strip_rows,
    }
    yield packing
    for fill in fills:
        yield from select_loop(fill, target, threads)
    yield Launch(
        kernel,
        arguments,
        reads=(source, packed, *(view for fill in fills for view in fill.writes), *convolution.epilogue.loads),
        outputs=(result,),
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=8 * tap_rows,
        flops=2 * result.count * terms,
        summary=convolution,
    )


def _padding(convolution: Convolution, count: int) -> tuple[list[Loop], View | Array]:
    """Elements that stand for zero, after the loop that fills them if the source has a zero point."""
    dtype = convolution.source.dtype
    zero_point, _ = convolution.zero_points
    if zero_point is None:
        return [], zeros(count * dtype.itemsize)
    k = LoopBuilder((count,))
    padding = temporary("padding", dtype, (count,))
    k.store(padding, k.load(replace(zero_point, sizes=(1,), strides=(0,))))
    return [k.build()], padding


@one_instruction
def _divide(row_count: int, strip_rows: int, nanoseconds: float, threads: int) -> tuple[int, int, int]:
    """The number of tasks, the rows of a task, and the rows of a strip."""
    strips = round_up(ceil_div(row_count, strip_rows), threads)
    share = max(split_work(row_count, nanoseconds, threads)[1], ceil_div(row_count, strips))
    return ceil_div(row_count, share), share, ceil_div(share, ceil_div(share, strip_rows))


@one_instruction
def _tile_pixels(width: int) -> int:
    return min(range(min(MAX_PIXELS, width), 0, -1), key=lambda count: (count + 2) * ceil_div(width, count))


@one_instruction
@functools.lru_cache(maxsize=1024)
def _always_inside(tile: PixelTile, start: int, stop: int) -> tuple[int, int]:
    """Narrows the bounds to the source pixels that a tile reads, so that most widths share a kernel."""
    inside = [at for at in tile.source_pixels() if start <= at < stop]
    return (inside[0], inside[-1] + 1) if inside else (0, 0)


@opaque_result
def _offsets(source: View, target_sizes: Sizes, weight_sizes: Sizes, window_axes: Sequence[WindowAxis]) -> Array:
    """For each row of the target and each row of the window, the offset of the source's row in bytes, or OUTSIDE."""
    strides = byte_strides(source, range(len(source.sizes)))
    offsets = np.arange(source.sizes[0])[:, None] * strides[0]
    for axis, (start, stride, dilation, _) in enumerate(window_axes[:-1], SPATIAL):
        positions = np.arange(start, start + target_sizes[axis] * stride, stride)
        indices = positions[:, None] + np.arange(weight_sizes[axis]) * dilation
        own = np.where((indices >= 0) & (indices < source.sizes[axis]), indices * strides[axis], _FAR_OUTSIDE)
        offsets = (offsets[:, None, :, None] + own[:, None]).reshape(len(offsets) * len(positions), -1)
    return np.where(offsets < _FAR_OUTSIDE // 2, OUTSIDE, offsets)
