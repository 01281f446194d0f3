"""Sticky flags, one word for each unit of each row, that record where the hi/lo split may have lost accuracy.

Two float16 parts hold an operand's elements down to about 2^-21 of the largest, and a unit's weights down to 2^-28. A
smaller element sets UNDERFLOW. That error matters only in a sum without larger terms, which sets SMALL_SUM. `finalize`
recomputes every row that has both flags.

The operands of a float16 layer are not scaled, and are checked only for overflow, since a float16 result cannot hold
what the split loses of them.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import as_tree
from anydml.backends.cuda.products.hi_lo_split import ROW_MAGNITUDE

SMALL_SUM = 1
UNDERFLOW = 2
RECOMPUTE = SMALL_SUM | UNDERFLOW

SMALLEST_HELD_POWER = -14  # the exponent of the least normal float16. Below it the parts have fewer bits
LARGEST_HALF = 65504.0
SAFE_HALF_WEIGHT = 128  # up to this weight, the split of an unscaled operand adds less than 2^-24 to a sum's error
SAFE_WEIGHT = 2.0**63  # up to this weight, no sum overflows before its operand's factor is undone
SAFE_TERM = 2.0  # a scaled term is off by at most 2^-19, so terms of this mean magnitude are large enough
# The weight of a sum of low parts as a sample. It is small, so that the low parts of elements that underflowed do not
# pass for large terms.
LOW_WEIGHT = 2.0**-3
# The least `magnitude_bits` of an element plus those of its factor at which the element does not underflow.
_SMALLEST_SIZE = (2 * 127 + SMALLEST_HELD_POWER) << 23


class SampledSum(NamedTuple):
    """A dot product, with partial sums from which the size of its terms can be estimated."""

    total: str
    # Partial sums and their weights. Each may cancel by chance, but hardly all at once. Their weighted magnitudes add
    # up to at most about the sum of the terms' magnitudes.
    samples: Sequence[tuple[str, float]]


def of_weights(k: Builder, is_scaled: bool, scales: Sequence[str], maxima: Sequence[str]) -> str:
    """A unit's initial flags, from the scales and maxima of its split weights in all gates."""
    limit = (SAFE_WEIGHT if is_scaled else SAFE_HALF_WEIGHT) / ROW_MAGNITUDE
    is_huge = " | ".join(f"({scale} > {limit!r})" for scale in scales)
    others = f"tl.where(({' | '.join(maxima)}) < 0, {UNDERFLOW}, 0)" if is_scaled else "0"
    return k.let("flags", f"tl.where({is_huge}, {RECOMPUTE}, {others})")


def flag_overflow(k: Builder, flags: str, operand: str) -> None:
    """Sets RECOMPUTE where an unscaled operand is NaN or beyond float16's range."""
    k.line(f"{flags} = tl.where(tl.abs({operand}) <= {LARGEST_HALF}, {flags}, {RECOMPUTE})")


def of_scaled(k: Builder, operand: str, factor: str) -> str:
    """UNDERFLOW where a scaled element is not zero but too small for the split. The largest factors leave none."""
    least = f"tl.maximum({_SMALLEST_SIZE} - {factor}.to(tl.int32, bitcast=True), 0)"
    doubled = f"{operand}.to(tl.uint32, bitcast=True) * 2 - 1"  # this drops the sign, and makes zero the largest
    return k.let("flags", f"tl.where({doubled} < {least}.to(tl.uint32) * 2, {UNDERFLOW}, 0)")


def track_smallest(k: Builder, smallest: str, operand: str, factor: str) -> None:
    """Updates a running minimum for `of_smallest`, in fewer instructions than `of_scaled` takes.

    The integers are ordered like the scaled magnitudes, except that zero counts as large.
    """
    below = f"({operand}.to(tl.uint32, bitcast=True) - 1) & 0x7FFFFFFF"
    k.line(f"{smallest} = tl.minimum({smallest}, ({below}) + {factor}.to(tl.uint32, bitcast=True))")


def of_smallest(k: Builder, smallest: str) -> str:
    return k.let("flags", f"tl.where({smallest} < {_SMALLEST_SIZE}, {UNDERFLOW}, 0)")


def of_bound(k: Builder, bound: str, length: str) -> str:
    """SMALL_SUM unless `bound` proves large terms. RECOMPUTE if it is NaN, which means a non-finite operand."""
    is_large = f"{bound} >= {SAFE_TERM} * {length}"
    return k.let("flags", f"tl.where({is_large}, 0, tl.where({bound} == {bound}, {SMALL_SUM}, {RECOMPUTE}))")


def smaller_bound(k: Builder, first: str, second: str) -> str:
    return k.let("bound", f"tl.minimum({first}, {second}, tl.PropagateNan.ALL)")


class TermBound:
    """A lower bound on the sum of the terms' magnitudes in a unit's dot products, in the scale of the split.

    A bias counts as a term. Weights that are all zero lose nothing, so their bound is infinite.
    """

    def __init__(self, k: Builder, scales: Sequence[str], biases: Sequence[str]) -> None:
        pairs = zip(scales, biases, strict=False)  # gates that are added up have one scale, and no bias
        self._k = k
        self._biases = [k.let("bias", f'tl.where({s} == 0, float("inf"), tl.abs({bias}) / {s})') for s, bias in pairs]

    def of(self, sums: Sequence[SampledSum], factor: str) -> str:
        """The least bound among `sums`."""
        k = self._k
        bounds = []
        for own, bias in zip(sums, self._biases, strict=True):
            (first, weight), *others = own.samples
            known = k.let("known", f"tl.fma({bias}, {factor}, tl.abs({first}) * {weight})")
            for sample, weight in others:
                known = k.let("known", f"tl.fma(tl.abs({sample}), {weight}, {known})")
            bounds.append(known)
        return as_tree(bounds, functools.partial(smaller_bound, k))
