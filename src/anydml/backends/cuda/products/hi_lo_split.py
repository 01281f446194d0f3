"""The hi/lo split: a float32 number as two float16 parts, which the tensor cores multiply at full speed.

Each row is first scaled by a power of two, so that its largest magnitude lies between 2^14 and 2^15. The *high* part is
then the nearest float16 number, and the *low* part is the rounding error times 2^11. Together they hold an element to
within 2^-23 of itself, unless it is some 2^28 times smaller than the largest. Then its error is up to 2^-36, and its
row *underflows*.
"""

import math
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.floats import INFINITY_BITS, magnitude_bits
from anydml.backends.cuda.codegen.indexing import Access, as_tree, every, power_of_two, row_offset
from anydml.backends.cuda.codegen.instructions import WORD
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import FLOAT32
from anydml.ir.matmul import is_transposed
from anydml.ir.view import View, temporary
from anydml.symbolic import formatted, smaller

ROW_MAGNITUDE = 2.0**14  # a row's largest magnitude over its scale, to within a factor of 2
LOW_SCALE = 2.0**11  # keeps the low part clear of the subnormal numbers
HELD_EXPONENTS = 27  # this far below its row's largest, a scaled element is still a normal float16 number
HUGE_EXPONENT = 127 + 63  # biased; from here on, the product of two rows' largest magnitudes may overflow
BLOCK_BITS = (1 << 23) - 1  # of a row's maximum, which say in which K-block of PADDING elements it lies
PADDING = 64  # rows are filled with zeros to a multiple of this
LONGEST_HALF_SUM = 1024  # the longest K that the tensor cores accumulate themselves, for a half-precision result
TILE = 2048
TRANSPOSED_TILE = (32, 128)  # rows, and their length
STRIPS = 32  # programs that share the search for a transposed row's largest magnitude
WARPS = 4
REGISTERS = 128  # enough to issue all of a tile's loads at once
_ALL_ZERO = (1 << 31) - 1  # in place of the smallest element


@dataclass(frozen=True)
class HiLoSplit:
    """Row r is scales[r] * (high + low / LOW_SCALE). The scale is 0 for zeros, and infinite for NaN or an infinity."""

    hi_lo: View  # (rows, 2, padded length); half-precision numbers need only the high part
    scales: View  # (rows,)
    # (rows,): the largest element's exponent and BLOCK_BITS. Negative if the row underflows, is huge or is not finite.
    maxima: View

    def __getitem__(self, rows: slice) -> "HiLoSplit":
        return HiLoSplit(self.hi_lo[rows], self.scales[rows], self.maxima[rows])


def part_address(parts: Access, row: str, number: int, column: str) -> str:
    """The strides of the parts may vary with a sequence's length."""
    return parts.address(row, number, column, as_stride=lambda stride: "1" if stride == 1 else parts.k.stride(stride))


def split_hi_lo(k: Builder, scaled: str) -> tuple[str, str]:
    high = k.let("high", f"{scaled}.to(tl.float16)")
    return high, k.let("low", f"(({scaled} - {high}.to(tl.float32)) * {LOW_SCALE}).to(tl.float16)")


def part_count(view: View) -> int:
    return view.dtype.itemsize // 2


def split_rows(view: View, target: Target, shares_scales: bool = False) -> tuple[HiLoSplit, list[Launch]]:
    """Splits the rows of `view`, which lie along the last axis and are counted through all the others.

    With `shares_scales`, rows that differ only in their first index are scaled as one row.
    """
    count = math.prod(view.sizes[:-1])
    padded = round_up(view.sizes[-1], PADDING)
    parts = temporary("parts", np.dtype(np.float16), (count, part_count(view), padded))
    split = HiLoSplit(parts, temporary("scales", FLOAT32, (count,)), temporary("maxima", WORD, (count,)))
    if is_transposed(view) or shares_scales:
        return split, _split_transposed(view, split, target, view.sizes[0] if shares_scales else 1)
    width = smaller(power_of_two(padded), TILE)
    k = Builder("split_rows", target, ceil_div(count, TILE // width), WARPS, (view, parts))
    tile = _RowSplitter(k, view, (TILE // width, width), k.program, k.count(count), k.integer(view.sizes[-1]))
    factor = tile.scale(split, *tile.extremes("0", str(width)))
    with k.loop("first", 0, k.integer(padded), width) as first:
        tile.emit_parts(split, first, factor)
    return split, [k.launch(_summary(view))]


def _split_transposed(view: View, split: HiLoSplit, target: Target, sharing_rows: int) -> list[Launch]:
    """Two passes, in which many programs share each row: such rows may be few, and as long as a sequence."""
    (height, width) = TRANSPOSED_TILE
    count = split.scales.count
    length = view.sizes[-1]
    extremes = temporary("extremes", WORD, (2, count, STRIPS), order=(0, 2, 1))
    tiles = ceil_div(count, height)

    def start(name: str, across: int) -> tuple[Builder, _RowSplitter, str]:
        k = Builder(name, target, tiles * across, WARPS, (view, split.hi_lo))
        position, number = (k.let("position", f"{k.program} {operator} {k.count(tiles)}") for operator in ("//", "%"))
        return k, _RowSplitter(k, view, TRANSPOSED_TILE, number, k.integer(count), k.count(length)), position

    k, tile, strip = start("find_row_ranges", STRIPS)
    found = Access(k, k.output(extremes), extremes)
    for number, extreme in enumerate(tile.extremes(f"{strip} * {width}", str(STRIPS * width))):
        found.store(extreme, number, tile.rows, strip, mask=tile.is_row)
    finding = k.launch(formatted("the extreme magnitudes in {} {}", view.buffer.name, view.sizes), registers=REGISTERS)

    k, tile, position = start("split_transposed", ceil_div(length, width))
    found = Access(k, k.input(extremes), extremes)
    rows = [
        f"({tile.rows} + {k.integer(n * count // sharing_rows)}) % {k.integer(count)}" for n in range(1, sharing_rows)
    ]

    def load_extremes(number: int, function: str) -> str:
        loaded = [found.load(number, own, k.lanes(STRIPS, 1), mask=tile.is_row) for own in (tile.rows, *rows)]
        return as_tree(loaded, lambda a, b: f"{function}({a}, {b})")

    maxima = load_extremes(0, "tl.maximum")
    smallest = load_extremes(1, "tl.minimum")
    factor = tile.scale(split, *_reduce_extremes(k, maxima, smallest), f"{tile.rows} * 0 == {position}")
    tile.emit_parts(split, f"{position} * {width}", factor)
    return [finding, k.launch(_summary(view), registers=REGISTERS)]


def _summary(view: View) -> str:
    return formatted("{} {} as scaled float16 parts", view.buffer.name, view.sizes)


def _reduce_extremes(k: Builder, maxima: str, smallest: str) -> tuple[str, str]:
    maximum = k.let("maximum", f"tl.max({maxima}, 1, keep_dims=True)")
    return maximum, k.let("smallest", f"tl.min({smallest}, 1, keep_dims=True)")


class _RowSplitter:
    """Splits one tile of rows, a few columns at a time. There are `count` rows in all."""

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

    def extremes(self, start: str, step: str) -> tuple[str, str]:
        """For each row: its maximum, and one less than the `magnitude_bits` of its smallest non-zero element."""
        k = self._k
        maxima = k.let("maxima", f"tl.zeros({list(self._shape)}, tl.int32)")
        smallest = k.let("smallest", f"tl.full({list(self._shape)}, {_ALL_ZERO}, tl.int32)")
        with k.loop("first", start, self._length, step) as first:
            columns, values = self._load(first)
            bits = k.let("bits", magnitude_bits(values))
            block = f"(({columns} // {PADDING}).to(tl.int32) & {BLOCK_BITS})"
            k.line(f"{maxima} = tl.maximum({maxima}, {bits} & {INFINITY_BITS} | {block})")
            k.line(f"{smallest} = tl.minimum({smallest}, ({bits} - 1) & {_ALL_ZERO})")
        return _reduce_extremes(k, maxima, smallest)

    def scale(self, split: HiLoSplit, maximum: str, smallest: str, stores: str | None = None) -> str:
        """Stores the scales and the maxima, and returns the inverses of the scales."""
        k = self._k
        mask = every(self.is_row, stores)
        exponent = k.let("exponent", f"tl.maximum({maximum} >> 23, 15)")
        scale = k.let(
            "scale", f"tl.where({smallest} == {_ALL_ZERO}, 0, tl.where({exponent} < 255, {exponent} - 14, 255))"
        )
        scales, maxima = (Access(k, k.output(view), view) for view in (split.scales, split.maxima))
        scales.store(f"({scale} << 23).to(tl.float32, bitcast=True)", self.rows, mask=mask)
        underflows = f"({exponent} - ({smallest} >> 23) > {HELD_EXPONENTS}) | ({exponent} >= {HUGE_EXPONENT})"
        maxima.store(f"{maximum} | ({underflows}).to(tl.int32) << 31", self.rows, mask=mask)
        return k.let("factor", f"((268 - {exponent}) << 23).to(tl.float32, bitcast=True)")

    def emit_parts(self, split: HiLoSplit, first: str, factor: str) -> None:
        k = self._k
        (columns, values) = self._load(first)
        targets = Access(k, k.output(split.hi_lo), split.hi_lo)
        (_, parts, padded) = split.hi_lo.sizes
        mask = every(self.is_row, f"{columns} < {k.stride(padded)}")
        for number, part in enumerate(split_hi_lo(k, k.let("scaled", f"{values} * {factor}"))[:parts]):
            k.store(part_address(targets, self.rows, number, columns), part, mask)
