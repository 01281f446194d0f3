"""Which input elements each output element of a resampled axis reads, worked out in exact arithmetic.

Scales and offsets arrive rounded to float32, and computing with them would move coordinates that lie on a tie. So
each is first taken back to the fraction that it stands for.
"""

import enum
import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anydml.ir.taps import Indices, TapTable


class Sampling(enum.Enum):
    LINEAR = enum.auto()
    ANTIALIASED = enum.auto()  # linear, with the triangle widened by 1 / scale
    NEAREST = enum.auto()  # ties go up
    FLOOR = enum.auto()
    CEILING = enum.auto()


def axis_table(
    sampling: Sampling, source_size: int, size: int, scale: float, input_offset: float, output_offset: float
) -> TapTable:
    """The forward table. Output k reads the coordinate (k - output_offset) / scale - input_offset, clamped."""
    step = 1 / exact_scale(scale, source_size, size)
    first = -simplest_fraction(output_offset) * step - simplest_fraction(input_offset)
    if sampling is Sampling.NEAREST:
        first += Fraction(1, 2)
    below, remainder, denominator = _coordinates(first, step, size, source_size - 1)
    rows = np.arange(size)
    if sampling is Sampling.ANTIALIASED:
        return _triangles(below + (remainder / denominator).astype(np.float64), float(step), source_size)
    if sampling is not Sampling.LINEAR:
        index = below + (remainder > 0) if sampling is Sampling.CEILING else below
        return TapTable.from_taps(rows, index, np.ones(size), size, source_size)
    between = remainder > 0  # elsewhere the upper tap would have weight zero, and is not read
    weights = np.concatenate([denominator - remainder, remainder[between]]) / denominator
    row, index = np.concatenate([rows, rows[between]]), np.concatenate([below, below[between] + 1])
    return TapTable.from_taps(row, index, weights.astype(np.float64), size, source_size)


def _triangles(centres: NDArray[np.float64], radius: float, source_size: int) -> TapTable:
    """The table of a triangle filter. Each row's weights add up to 1, even where its triangle extends past the axis."""
    reach = min(radius * (1 - 2**-40), source_size)  # a weight that is zero but for rounding is not read
    first = np.maximum(np.ceil(centres - reach), 0).astype(np.int64)
    last = np.minimum(np.floor(centres + reach), source_size - 1).astype(np.int64)
    table = TapTable.from_ranges(first, last - first + 1, 1, source_size)
    weights = 1 - abs(table.index - centres[table.row]) / radius
    return replace(table, weight=weights / np.bincount(table.row, weights)[table.row])


def _coordinates(first: Fraction, step: Fraction, count: int, last: int) -> tuple[Indices, NDArray[Any], int]:
    """The coordinates first + k * step, clamped to [0, last], as whole parts and remainders over a denominator."""
    denominator = math.lcm(first.denominator, step.denominator)
    start, increment = int(first * denominator), int(step * denominator)
    fits = max(abs(start) + increment * count, (last + 1) * denominator) < 2**62
    numerators = np.arange(count).astype(np.int64 if fits else object) * increment + start
    numerators = np.minimum(np.maximum(numerators, 0), np.array(last * denominator, numerators.dtype))
    return (numerators // denominator).astype(np.int64), numerators % denominator, denominator


def exact_scale(scale: float, source_size: int, size: int) -> Fraction:
    """The fraction that a float32 scale stands for.

    That is the ratio of the sizes, or the ratio that aligns the corners, if either rounds to `scale`. Otherwise it is
    the simplest fraction that does.
    """
    for numerator, denominator in (size, source_size), (size - 1, source_size - 1):
        if denominator and float(np.float32(numerator / denominator)) == scale:
            return Fraction(numerator, denominator)
    return simplest_fraction(scale)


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
