"""The matmul kernel for float32 operands whose hi/lo split into float16 was made beforehand. It takes three products.

Where a row underflows, its small elements have errors beyond their own rounding. Those matter only in a sum whose terms
are all tiny beside the largest elements of its row and its column. So a tile with such a row looks for proof that each
of its sums has larger terms. Without proof it is recomputed from a TF32 split, which has float32's range.
"""

from anydml.backends.cuda.codegen.floats import add_outside_tensor_cores
from anydml.backends.cuda.codegen.indexing import Access, every
from anydml.backends.cuda.products.hi_lo_split import (
    BLOCK_BITS,
    LOW_SCALE,
    PADDING,
    ROW_MAGNITUDE,
    HiLoSplit,
    part_address,
)
from anydml.backends.cuda.products.kernel import MatmulTile
from anydml.backends.cuda.products.tilings import SMALLEST_SIDE

# A term of the scaled rows is off by at most 2^-20, and `_known_terms` counts none more than three times.
SAFE_TERM = 8.0


class PresplitTile(MatmulTile):
    holds_bias = False  # two sets of accumulators leave no registers for it

    def emit_split(self, rows: HiLoSplit, weights: HiLoSplit) -> None:
        if PADDING % self._k_block:
            raise ValueError(f"a K-block of {self._k_block} would read past rows padded to {PADDING}")
        k = self._k
        self._splits = (rows, weights)
        self._indices = self._in_batch(self._read_rows, self._read_columns)
        self._parts = [Access(k, k.input(split.hi_lo), split.hi_lo) for split in self._splits]
        maxima = self._maxima()
        sums = self._scaled_sums()
        is_wrong = k.let("is_wrong", f"{k.program} < 0")
        with k.block(f"if tl.min({' | '.join(maxima)}) < 0"):
            k.line(f"{is_wrong} = {self._may_be_wrong(sums, maxima)}")
        with k.block(f"if {is_wrong}"):
            again = self._tf32_sums(SMALLEST_SIDE)
            with k.block(f"if {self._is_not_finite(again)}"):
                k.line(f"{again} = {self._cuda_core_sums()}")
            self._finish(again)
        with k.block("else"):
            self._finish(k.let("sums", f"{sums} * {ROW_MAGNITUDE**-2!r} * {_largest(self._scales())}"))

    def _in_batch(self, row: str, column: str) -> list[str]:
        """The indices of a row and a column in the splits, which count through the whole batch."""
        k = self._k
        counts = (self._matmul.row_count, self._matmul.target.sizes[-1])
        return [
            index if self._batch == "0" else k.let("index", f"{self._batch} * {k.count(count)} + {index}")
            for index, count in zip((row, column), counts, strict=True)
        ]

    def _maxima(self) -> list[str]:
        """The `maxima` of the tile's rows and columns, as two vectors of one length, which take a register each."""
        k = self._k
        lanes = self._k.lanes(max(self._shape))
        sides = zip(self._firsts, self._shape, self._counts, strict=True)
        indices = self._in_batch(*(f"tl.minimum({first} + {lanes} % {side}, {n} - 1)" for first, side, n in sides))
        views = (split.maxima for split in self._splits)
        return [Access(k, k.input(view), view).load(index) for view, index in zip(views, indices, strict=True)]

    def _scales(self) -> list[str]:
        k = self._k
        sides = zip(self._splits, self._in_batch(self._rows, self._columns), self._masks, strict=True)
        return [Access(k, k.input(own.scales), own.scales).load(index, mask=mask) for own, index, mask in sides]

    def _load(self, first: str, number: int) -> list[str]:
        """Loads the high or the low part of a K-block, of the rows and of the weights. The padding saves the masks."""
        k = self._k
        inner = [k.let("inner", f"{first} + {k.lanes(self._k_block, axis)}") for axis in (1, 0)]
        positions = zip(self._parts, self._indices, inner, strict=True)
        return [k.let("part", f"tl.load({part_address(parts, index, number, at)})") for parts, index, at in positions]

    def _scaled_sums(self) -> str:
        k = self._k
        highs = k.let("highs", f"tl.zeros({self._shape}, tl.float32)")
        lows = k.let("lows", f"tl.zeros({self._shape}, tl.float32)")
        with k.loop("first", self._start, self._end, self._k_block) as first:
            (a_high, b_high), (a_low, b_low) = (self._load(first, number) for number in (0, 1))
            # The low parts' products run while the high parts' are accumulated.
            products = k.let("products", f"tl.dot({a_high}, {b_high})")
            k.line(f"{lows} = tl.dot({a_high}, {b_low}, tl.dot({a_low}, {b_high}, {lows}))")
            add_outside_tensor_cores(k, highs, products)
        return k.let("sums", f"tl.fma({lows}, {1 / LOW_SCALE}, {highs})")

    def _may_be_wrong(self, sums: str, maxima: list[str]) -> str:
        """Whether any sum lacks proof of large terms, or has scales that overflow. A row of zeros needs no proof."""
        known = self._known_terms(sums, maxima)
        scales = self._scales()
        is_small = every(f"{known} < {SAFE_TERM} * tl.cast({self._k_size}, tl.float32)", *(f"{s} != 0" for s in scales))
        return self._is_not_finite(self._k.let("marked", f'tl.where({is_small}, float("inf"), {_largest(scales)})'))

    def _known_terms(self, sums: str, maxima: list[str]) -> str:
        """A lower bound on three times the sum of the terms' magnitudes, over all chunks of K.

        A sum may cancel by chance, or belong to a chunk in which a gradient has vanished. So the K-blocks that hold the
        maxima are added in, since they have large terms if any K-block does.
        """
        k = self._k
        known = self._k.let("known", f"tl.abs({sums})")
        highest = [k.let("maximum", f"tl.max({own} & 0x7FFFFFFF)") for own in maxima]
        with k.block(f"for inner in tl.range(0, {2 * PADDING}, {self._k_block}, num_stages=1)"):
            block = k.as_index(f"(tl.where(inner < {PADDING}, {', '.join(highest)}) & {BLOCK_BITS})")
            first = k.let("first", f"{block} * {PADDING} + tl.multiple_of(inner % {PADDING}, {SMALLEST_SIDE})")
            a, b = self._load(first, 0)
            k.line(f"{known} = tl.dot(tl.abs({a}), tl.abs({b}), {known})")
        return known


def _largest(scales: list[str]) -> str:
    """About the largest term. The two scales alone could underflow when multiplied, although the term is normal."""
    return f"(({scales[0]} * {ROW_MAGNITUDE}) * ({scales[1]} * {ROW_MAGNITUDE}))"
