"""Splits float32 numbers into two float16 parts, whose products the tensor cores take at full speed.

Each row is first scaled by a power of two, so that its largest magnitude lies between 2^14 and 2^15. The parts then
hold an element to within 2^-23 of itself, or 2^-39 of that largest magnitude if this is more.
"""

import math
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access, every, power_of_two, row_offset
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
TRANSPOSED_ROWS = 16  # to a tile, where they lie side by side
WARPS = 4


@dataclass(frozen=True)
class Split:
    """Row r is scales[r] times the sum of parts[r]. The scale is infinite if the row holds NaN or an infinity."""

    parts: View  # (rows, 2, padded length); half-precision numbers need only 1 part
    scales: View  # (chunks * rows,): a row that is multiplied in chunks has a scale for each


def part_count(view: View) -> int:
    return view.dtype.itemsize // 2


def split_rows(view: View, target: Target, chunk: int | None = None) -> tuple[Split, Launch]:
    """The rows lie along the last axis, and are counted through all the others. A `chunk` is a multiple of PADDING."""
    *outer, length = view.sizes
    count, padded, chunks = math.prod(outer), round_up(length, PADDING), ceil_div(length, chunk or length)
    parts = temporary("parts", np.dtype(np.float16), (count, part_count(view), padded))
    split = Split(parts, temporary("scales", FLOAT32, (chunks * count,)))
    width = TILE // TRANSPOSED_ROWS if is_transposed(view) else min(power_of_two(padded), TILE)
    tiles = ceil_div(count, TILE // width)
    k = Builder("split_rows", target, chunks * tiles, WARPS, (view, parts))
    # Only the side that is contiguous needs its factors known. The other may be a sequence's length.
    limit, end = (k.integer(count), k.count(length)) if is_transposed(view) else (k.count(count), k.integer(length))
    tile, first_scale, start, stop = k.program, "0", "0", k.stride(padded)
    if chunk:
        span = k.stride(chunk)
        place, tile = (k.let("place", f"{k.program} {operator} {k.count(tiles)}") for operator in ("//", "%"))
        first_scale, start = f"{place} * {limit}", k.let("start", f"{place} * {span}")
        stop = k.let("stop", f"tl.minimum({start} + {span}, {stop})")
        end = k.let("end", f"tl.minimum({end}, {stop})")
    rows = k.let("rows", f"{tile} * {TILE // width} + {k.lanes(TILE // width, 0)}")
    is_row = k.let("is_row", f"{rows} < {limit}")
    starts = k.let("starts", f"{k.input(view)} + {rows} * 0 + ({row_offset(k, view, rows)})")

    def load(first: str) -> tuple[str, str]:
        columns = k.let("columns", f"{first} + {k.lanes(width, 1)}")
        mask = every(is_row, f"{columns} < {end}")
        return columns, k.load(f"{starts} + {columns} * {k.integer(view.strides[-1])}", view.dtype, mask)

    largest = k.let("largest", f"tl.zeros([{TILE // width}, {width}], tl.int32)")
    with k.loop("first", start, stop, width) as first:
        k.line(f"{largest} = tl.maximum({largest}, {magnitude_bits(load(first)[1])})")
    exponent = k.let("exponent", f"tl.maximum(tl.max({largest}, 1, keep_dims=True) >> 23, 15)")
    factor = k.let("factor", f"((268 - {exponent}) << 23).to(tl.float32, bitcast=True)")
    scale = k.let("scale", f"(tl.where({exponent} < 255, {exponent} - 14, 255) << 23).to(tl.float32, bitcast=True)")
    Access(k, k.output(split.scales), split.scales).store(scale, f"{first_scale} + {rows}", mask=is_row)
    targets = Access(k, k.output(parts), parts)
    with k.loop("first", start, stop, width) as first:
        columns, values = load(first)
        rest = k.let("rest", f"{values} * {factor}")
        for number in range(part_count(view)):
            part = k.let("part", f"{rest}.to(tl.float16)")
            targets.store(part, rows, number, columns, mask=every(is_row, f"{columns} < {stop}"))
            rest = k.let("rest", f"{rest} - {part}.to(tl.float32)")
    return split, k.launch(f"{view.buffer.name} {view.sizes} as scaled float16 parts")


def magnitude_bits(x: str) -> str:
    """An integer that orders float32 numbers by magnitude, with NaN above infinity."""
    return f"({x}.to(tl.int32, bitcast=True) & 0x7FFFFFFF)"


def add_outside_tensor_cores(k: Builder, sums: str, products: str) -> None:
    """They round toward zero, so errors pile up in a long sum. Triton would move a plain addition back into them."""
    k.line(f"{sums} -= {products} * -1")
