"""The mean and the variance of each group of a loop, for the normalisations.

A sum over a count misses the mean by a few units in the last place. Where a group's values are all alike, that error
is all that is left of them, and dividing by their deviation would magnify it.
"""

import math
from typing import NamedTuple

import numpy as np

from anydml.ir.expr import Expr, cast, clamp, multiply_add, where
from anydml.ir.loop_builder import LoopBuilder

NOISE = 8  # epsilons. Two sums that differ by less are equal but for their rounding


class Moments(NamedTuple):
    mean: Expr  # rounded to its type. For a constant group it is that constant
    variance: Expr  # biased
    centred: Expr  # each value less the rounded mean
    remainder: Expr  # what the rounding left of the mean, which is still to be taken off


def moments(k: LoopBuilder, x: Expr, count: Expr, pivot: Expr) -> Moments:
    """In one pass, from sums about a `pivot` that is near the mean. Those about 0 would cancel.

    Where the pivot's own sum has overflowed, the variance does too, and finite values are normalised to 0.
    """
    largest, noise = float(np.finfo(x.dtype).max), NOISE * float(np.finfo(x.dtype).eps)
    is_finite = abs(pivot) < math.inf
    origin = where(is_finite, pivot, 0)
    shifted = multiply_add(x, cast(is_finite, x.dtype), -origin)
    shift, mean_square = k.sum(shifted) / count, k.sum(shifted * shifted) / count
    mean = origin + shift
    remainder = shift - (mean - origin)
    variance = mean_square - clamp(shift * shift, high=largest)
    return Moments(
        where(is_finite, mean, pivot),
        where(is_finite, where(variance < mean_square * noise, 0, variance), shift + math.inf),
        x - mean,
        where(abs(remainder) > abs(shift) * noise, remainder, 0),
    )


def mean_alone(k: LoopBuilder, x: Expr, count: Expr) -> Expr:
    """In one pass and without a pivot, where no division will magnify its error. A constant group's is exact."""
    greatest = k.max(x)
    return where(k.min(x).equals(greatest), greatest, k.sum(x) / count)
