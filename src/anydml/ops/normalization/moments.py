"""The mean and the variance of each reduction group of a loop, for the normalisations.

A sum divided by a count misses the mean by a few ulps. Where a group's values are all equal, that error is all that is
left after centring, and dividing by the standard deviation would magnify it.
"""

import math
from typing import NamedTuple

import numpy as np

from anydml.ir.expr import Expr, cast, clamp, multiply_add, where
from anydml.ir.loop_builder import LoopBuilder

NOISE = 8  # in machine epsilons. Two sums that differ by less are taken to differ only by rounding.


class Moments(NamedTuple):
    mean: Expr  # rounded to its type. For a constant group it is that constant
    variance: Expr  # biased
    centred: Expr  # each value less the rounded mean
    remainder: Expr  # the true mean less the rounded one, which is still to be subtracted


def moments(k: LoopBuilder, x: Expr, count: Expr, pivot: Expr) -> Moments:
    """Computes the moments in one pass, by the shifted-data algorithm.

    The sums are taken about a `pivot` that is near the mean, since sums about 0 would cancel. Where the pivot's own sum
    has overflowed, the variance does too, and finite values are normalised to 0.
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
        mean=where(is_finite, mean, pivot),
        variance=where(is_finite, where(variance < mean_square * noise, 0, variance), shift + math.inf),
        centred=x - mean,
        remainder=where(abs(remainder) > abs(shift) * noise, remainder, 0),
    )


def mean_alone(k: LoopBuilder, x: Expr, count: Expr) -> Expr:
    """The mean in one pass and without a pivot, for use where no division will magnify its error.

    The mean of a constant group is exact.
    """
    greatest = k.max(x)
    return where(k.min(x).equals(greatest), greatest, k.sum(x) / count)
