"""Splits float32 numbers into two float16 parts, whose products the tensor cores take at full speed.

Each row is first scaled by a power of two, so that its largest magnitude lies between 2^14 and 2^15. The parts then
hold an element to within 2^-23 of itself, or 2^-39 of that largest magnitude if this is more.
"""

import math
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.floats import magnitude_bits
from anydml.backends.cuda.codegen.indexing import Access, every, power_of_two, row_offset
from anydml.backends.cuda.codegen.instructions import WORD
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import FLOAT32
from anydml.ir.matmul import is_transposed
from anydml.ir.view import View, temporary

ROW_MAGNITUDE = 2.0**14  # a row's largest magnitude over its scale, to within a factor of 2
PADDING = 64  # rows are filled with zeros to a multiple of this
LONGEST_HALF_SUM = 1024  # that the tensor cores take in one go, for a half-precision result
TILE = 2048
TRANSPOSED_TILE = (32, 128)  # rows, and their length
STRIPS = 32  # programs that share the search for a transposed row's largest magnitude
WARPS = 4
REGISTERS = 128  # room to send off all of a tile's loads at once


@dataclass(frozen=True)
class Split:
    """Row r is scales[r] times the sum of parts[r]. The scale is infinite if the row holds NaN or an infinity."""

    parts: View  # (rows, 2, padded length); half-precision numbers need only 1 part
    scales: View  # (rows,)

    def __getitem__(self, rows: slice) -> "Split":
        return Split(self.parts[rows], self.scales[rows])


def part_address(parts: Access, row: str, number: int, column: str) -> str:
    """The strides of the parts may vary with a sequence's length."""
    return parts.address(row, number, column, as_stride=lambda stride: "1" if stride == 1 else parts.k.stride(stride))


def part_count(view: View) -> int:
    return view.dtype.itemsize // 2


def split_rows(view: View, target: Target) -> tuple[Split, list[Launch]]:
    """The rows lie along the last axis, and are counted through all the others."""
    count, padded = math.prod(view.sizes[:-1]), round_up(view.sizes[-1], PADDING)
    parts = temporary("parts", np.dtype(np.float16), (count, part_count(view), padded))
    split = Split(parts, temporary("scales", FLOAT32, (count,)))
    if is_transposed(view):
        return split, _split_transposed(view, split, target)
    width = min(power_of_two(padded), TILE)
    k = Builder("split_rows", target, ceil_div(count, TILE // width), WARPS, (view, parts))
    tile = _Tile(k, view, (TILE // width, width), k.program, k.count(count), k.integer(view.sizes[-1]))
    factor = tile.scale(split, tile.largest("0", str(width)))
    with k.loop("first", 0, k.integer(padded), width) as first:
        tile.emit_parts(split, first, factor)
    return split, [k.launch(f"{view.buffer.name} {view.sizes} as scaled float16 parts")]


def _split_transposed(view: View, split: Split, target: Target) -> list[Launch]:
    """Such rows may be few, and as long as a sequence, so many programs share each."""
    (height, width), count, length = TRANSPOSED_TILE, split.scales.count, view.sizes[-1]
    peaks, tiles = temporary("peaks", WORD, (count, STRIPS), order=(1, 0)), ceil_div(count, height)

    def start(name: str, across: int) -> tuple[Builder, _Tile, str]:
        k = Builder(name, target, tiles * across, WARPS, (view, split.parts))
        place, number = (k.let("place", f"{k.program} {operator} {k.count(tiles)}") for operator in ("//", "%"))
        return k, _Tile(k, view, TRANSPOSED_TILE, number, k.integer(count), k.count(length)), place

    k, tile, strip = start("find_peaks", STRIPS)
    largest = tile.largest(f"{strip} * {width}", str(STRIPS * width))
    Access(k, k.output(peaks), peaks).store(largest, tile.rows, strip, mask=tile.is_row)
    finding = k.launch(f"the largest magnitudes in {view.buffer.name} {view.sizes}", registers=REGISTERS)

    k, tile, place = start("split_transposed", ceil_div(length, width))
    largest = Access(k, k.input(peaks), peaks).load(tile.rows, k.lanes(STRIPS, 1), mask=tile.is_row)
    factor = tile.scale(split, f"tl.max({largest}, 1, keep_dims=True)", f"{tile.rows} * 0 == {place}")
    tile.emit_parts(split, f"{place} * {width}", factor)
    return [finding, k.launch(f"{view.buffer.name} {view.sizes} as scaled float16 parts", registers=REGISTERS)]


class _Tile:
    """Some rows, of which there are `count` in all, a few columns at a time."""

    def __init__(self, k: Builder, view: View, shape: tuple[int, int], number: str, count: str, length: str) -> None:
        self._k, self._view, self._shape, self._length = k, view, shape, length
        self.rows = k.let("rows", f"{number} * {shape[0]} + {k.lanes(shape[0], 0)}")
        self.is_row = k.let("is_row", f"{self.rows} < {count}")
        self._starts = k.let("starts", f"{k.input(view)} + {self.rows} * 0 + ({row_offset(k, view, self.rows)})")

    def _load(self, first: str) -> tuple[str, str]:
        k, view = self._k, self._view
        columns = k.let("columns", f"{first} + {k.lanes(self._shape[1], 1)}")
        mask = every(self.is_row, f"{columns} < {self._length}")
        return columns, k.load(f"{self._starts} + {columns} * {k.integer(view.strides[-1])}", view.dtype, mask)

    def largest(self, start: str, step: str) -> str:
        """The `magnitude_bits` for each row."""
        k = self._k
        largest = k.let("largest", f"tl.zeros({list(self._shape)}, tl.int32)")
        with k.loop("first", start, self._length, step) as first:
            k.line(f"{largest} = tl.maximum({largest}, {magnitude_bits(self._load(first)[1])})")
        return f"tl.max({largest}, 1, keep_dims=True)"

    def scale(self, split: Split, largest: str, stores: str | None = None) -> str:
        """Stores the scales, and returns their inverses."""
        k = self._k
        exponent = k.let("exponent", f"tl.maximum({largest} >> 23, 15)")
        scale = k.let("scale", f"(tl.where({exponent} < 255, {exponent} - 14, 255) << 23).to(tl.float32, bitcast=True)")
        Access(k, k.output(split.scales), split.scales).store(scale, self.rows, mask=every(self.is_row, stores))
        return k.let("factor", f"((268 - {exponent}) << 23).to(tl.float32, bitcast=True)")

    def emit_parts(self, split: Split, first: str, factor: str) -> None:
        k, (columns, values) = self._k, self._load(first)
        targets, (_, parts, padded) = Access(k, k.output(split.parts), split.parts), split.parts.sizes
        rest, mask = k.let("rest", f"{values} * {factor}"), every(self.is_row, f"{columns} < {k.stride(padded)}")
        for number in range(parts):
            part = k.let("part", f"{rest}.to(tl.float16)")
            k.store(part_address(targets, self.rows, number, columns), part, mask)
            rest = k.let("rest", f"{rest} - {part}.to(tl.float32)")
