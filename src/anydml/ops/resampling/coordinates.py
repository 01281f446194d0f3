"""Which input elements each output element of a resampled axis reads, worked out in exact arithmetic.

Scales and offsets arrive rounded to float32, and computing with them would move coordinates that lie on a tie. So
each is first taken back to the fraction that it stands for.
"""

import enum
import functools
import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anydml.core.layout import ceil_div
from anydml.ir.tap_matrix import Indices, TapMatrix
from anydml.ir.tap_tables import BandedTable, Period
from anydml.symbolic import one_instruction


class Sampling(enum.Enum):
    LINEAR = enum.auto()
    ANTIALIASED = enum.auto()  # linear, with the triangle widened by 1 / scale
    NEAREST = enum.auto()  # ties go up
    FLOOR = enum.auto()
    CEILING = enum.auto()


def axis_table(
    sampling: Sampling, source_size: int, size: int, scale: float, input_offset: float, output_offset: float
) -> "ResamplingTable":
    """The forward table. Output k reads the coordinate (k - output_offset) / scale - input_offset, clamped."""
    fractions = _start_and_step(sampling, source_size, size, scale, input_offset, output_offset)
    return ResamplingTable(source_size, size, sampling, *fractions)


@one_instruction
def _start_and_step(
    sampling: Sampling, source_size: int, size: int, scale: float, input_offset: float, output_offset: float
) -> tuple[int, int, int]:
    """The first coordinate and the step, as two numerators and their denominator."""
    outputs, sources = exact_scale(scale, source_size, size).as_integer_ratio()
    before, before_denominator = simplest_fraction(output_offset).as_integer_ratio()
    after, after_denominator = simplest_fraction(input_offset).as_integer_ratio()
    denominator = 2 * outputs * before_denominator * after_denominator
    step = denominator // outputs * sources
    start = -before * (step // before_denominator) - after * (denominator // after_denominator)
    if sampling is Sampling.NEAREST:
        start += denominator // 2
    common = math.gcd(start, step, denominator)
    return start // common, step // common, denominator // common


@dataclass(frozen=True)
class ResamplingTable(BandedTable):
    """Output k samples at (start + k * step) / denominator, clamped to the axis. For NEAREST, that is rounded down."""

    sampling: Sampling
    start: int
    step: int
    denominator: int

    def rows(self, first: int, end: int) -> TapMatrix:
        below, remainder = self._coordinates(first, end)
        if self.sampling is Sampling.ANTIALIASED:
            return self._triangles(below, self._fractions(remainder))
        if self.sampling is Sampling.LINEAR:
            lower, upper = self._fractions(self.denominator - remainder), self._fractions(remainder)
            return TapMatrix.interpolating(below, lower, upper)
        return TapMatrix.picking(below + (remainder > 0) if self.sampling is Sampling.CEILING else below)

    def band(self, row: int) -> tuple[int, int]:
        below = min(max((self.start + row * self.step) // self.denominator, 0), self.source_size - 1)
        reach = self._reach()
        return below - reach, below + reach + 1

    def row_length(self) -> int:
        return min(2 * self._reach() + 2, self.source_size)

    def period(self) -> Period:
        """Rows repeat after a whole number of source elements, wherever neither they nor their taps are clamped."""
        common, reach = math.gcd(self.step, self.denominator), self._reach()
        first = max(ceil_div(reach * self.denominator - self.start, self.step), 0)
        end = min(((self.source_size - 1 - reach) * self.denominator - self.start) // self.step + 1, self.size)
        return Period(self.denominator // common, self.step // common, first, end)

    def _reach(self) -> int:
        """How far the taps may lie beyond the coordinate's two neighbours."""
        return ceil_div(self.step, self.denominator) if self.sampling is Sampling.ANTIALIASED else 0

    def _coordinates(self, first: int, end: int) -> tuple[Indices, NDArray[Any]]:
        """The clamped coordinates of some rows, as whole parts and remainders over the denominator."""
        fits = max(abs(self.start) + self.step * self.size, self.source_size * self.denominator) < 2**62
        numerators = np.arange(first, end, dtype=np.int64 if fits else object) * self.step + self.start
        last = np.array((self.source_size - 1) * self.denominator, numerators.dtype)
        numerators = np.minimum(np.maximum(numerators, 0), last)
        below = numerators // self.denominator
        return below.astype(np.int64, copy=False), numerators - below * self.denominator

    def _fractions(self, numerators: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(numerators / self.denominator, np.float64)

    def _triangles(self, below: Indices, fractions: NDArray[np.float64]) -> TapMatrix:
        """A triangle filter. Each row's weights add up to 1, even where its triangle extends past the axis."""
        radius = self.step / self.denominator
        reach = min(radius * (1 - 2**-40), self.source_size)  # a weight that is zero but for rounding is not read
        first = np.maximum(below + np.ceil(fractions - reach).astype(np.int64), 0)
        last = np.minimum(below + np.floor(fractions + reach).astype(np.int64), self.source_size - 1)
        rows = TapMatrix.from_ranges(first, last - first + 1, 1)
        row = rows.row
        weights = 1 - abs(rows.index - below[row] - fractions[row]) / radius
        return replace(rows, weight=weights / np.bincount(row, weights)[row])


def exact_scale(scale: float, source_size: int, size: int) -> Fraction:
    """The fraction that a float32 scale stands for.

    That is the ratio of the sizes, or the ratio that aligns the corners, if either rounds to `scale`. Otherwise it is
    the simplest fraction that does.
    """
    for numerator, denominator in (size, source_size), (size - 1, source_size - 1):
        if denominator and float(np.float32(numerator / denominator)) == scale:
            return Fraction(numerator, denominator)
    return simplest_fraction(scale)


@functools.lru_cache(maxsize=256)
def simplest_fraction(value: float) -> Fraction:
    """The fraction with the smallest denominator that rounds to this float32."""
    if value == int(value):
        return Fraction(int(value))
    neighbours = (float(np.nextafter(np.float32(value), np.float32(toward))) for toward in (-np.inf, np.inf))
    low, high = ((Fraction(value) + Fraction(neighbour)) / 2 for neighbour in neighbours)
    return _simplest_between(low, high)


def _simplest_between(low: Fraction, high: Fraction) -> Fraction:
    """The simplest fraction strictly between two others, from their continued fractions up to where those differ."""
    whole = math.floor(low)
    if whole + 1 < high:
        return Fraction(whole + 1)
    if low == whole:
        return whole + Fraction(1, math.floor(1 / (high - whole)) + 1)
    return whole + 1 / _simplest_between(1 / (high - whole), 1 / (low - whole))
