"""What the quick kernels note about each unit of each row, so that the finishing kernel can vouch for the row.

Two float16 parts hold an operand's elements down to about 2^-21 of the largest, and a unit's weights to 2^-28. Smaller
ones are *lossy*, which counts only in a *weak* sum: one that has no larger terms. A row with both is computed again.

Float16 tensors need less. Their operands are not scaled, since a result cannot hold what the parts lose of them.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import as_tree
from anydml.backends.cuda.products.hi_lo_split import ROW_MAGNITUDE

SMALL_SUM, UNDERFLOW = 1, 2
RECOMPUTE = SMALL_SUM | UNDERFLOW

SMALLEST_HELD_POWER = -14  # of two, in float16's least normal number. Below it the parts have fewer bits
LARGEST_HALF = 65504.0
SAFE_HALF_WEIGHT = 128  # up to here, what the parts lose of an unscaled operand adds less than 2^-24 to a sum
SAFE_WEIGHT = 2.0**63  # up to here, no sum overflows before its operand's factor is undone
SAFE_TERM = 2.0  # a scaled term is off by 2^-19 at the very most, so terms of this mean magnitude are not weak
LOW_WEIGHT = 2.0**-3  # of a sum of low parts as a sample. Those of lossy elements must not pass for large terms
_SMALLEST_SIZE = (2 * 127 + SMALLEST_HELD_POWER) << 23  # the bits of an element that is held, plus those of its factor


class SampledSum(NamedTuple):
    """Of products of parts."""

    total: str
    # Sums that may each cancel by chance, but hardly all at once, with the weight of each. Their weighted magnitudes
    # add up to about the magnitudes of the terms at most.
    samples: Sequence[tuple[str, float]]


def of_weights(k: Builder, is_scaled: bool, scales: Sequence[str], maxima: Sequence[str]) -> str:
    """A unit's first doubts, from the splits of all its gates."""
    limit = (SAFE_WEIGHT if is_scaled else SAFE_HALF_WEIGHT) / ROW_MAGNITUDE
    is_huge = " | ".join(f"({scale} > {limit!r})" for scale in scales)
    others = f"tl.where(({' | '.join(maxima)}) < 0, {UNDERFLOW}, 0)" if is_scaled else "0"
    return k.let("flags", f"tl.where({is_huge}, {RECOMPUTE}, {others})")


def flag_overflow(k: Builder, flags: str, operand: str) -> None:
    k.line(f"{flags} = tl.where(tl.abs({operand}) <= {LARGEST_HALF}, {flags}, {RECOMPUTE})")


def of_scaled(k: Builder, operand: str, factor: str) -> str:
    """Whether an element is not zero, but too small for the parts. With the largest factors, none is."""
    least = f"tl.maximum({_SMALLEST_SIZE} - {factor}.to(tl.int32, bitcast=True), 0)"
    doubled = f"{operand}.to(tl.uint32, bitcast=True) * 2 - 1"  # which drops the sign, and makes zero the largest
    return k.let("flags", f"tl.where({doubled} < {least}.to(tl.uint32) * 2, {UNDERFLOW}, 0)")


def track_smallest(k: Builder, smallest: str, operand: str, factor: str) -> None:
    """Takes fewer instructions than `of_scaled`. Sizes are ordered as scaled magnitudes are, but zero is large."""
    below = f"({operand}.to(tl.uint32, bitcast=True) - 1) & 0x7FFFFFFF"
    k.line(f"{smallest} = tl.minimum({smallest}, ({below}) + {factor}.to(tl.uint32, bitcast=True))")


def of_smallest(k: Builder, smallest: str) -> str:
    return k.let("flags", f"tl.where({smallest} < {_SMALLEST_SIZE}, {UNDERFLOW}, 0)")


def of_bound(k: Builder, bound: str, length: str) -> str:
    """It is NaN if an operand was not finite."""
    is_strong = f"{bound} >= {SAFE_TERM} * {length}"
    return k.let("flags", f"tl.where({is_strong}, 0, tl.where({bound} == {bound}, {SMALL_SUM}, {RECOMPUTE}))")


def smaller_bound(k: Builder, first: str, second: str) -> str:
    return k.let("bound", f"tl.minimum({first}, {second}, tl.PropagateNan.ALL)")


class TermBound:
    """How large the terms of a unit's sums in one product are known to be, in the scale of the parts.

    A bias counts as a term. Weights that are all zero lose nothing.
    """

    def __init__(self, k: Builder, scales: Sequence[str], biases: Sequence[str]) -> None:
        pairs = zip(scales, biases, strict=False)  # gates that are added up have one scale, and no bias
        self._k = k
        self._biases = [k.let("bias", f'tl.where({s} == 0, float("inf"), tl.abs({bias}) / {s})') for s, bias in pairs]

    def of(self, sums: Sequence[SampledSum], factor: str) -> str:
        """That of the weakest."""
        k, bounds = self._k, []
        for own, bias in zip(sums, self._biases, strict=True):
            (first, weight), *others = own.samples
            known = k.let("known", f"tl.fma({bias}, {factor}, tl.abs({first}) * {weight})")
            for sample, weight in others:
                known = k.let("known", f"tl.fma(tl.abs({sample}), {weight}, {known})")
            bounds.append(known)
        return as_tree(bounds, functools.partial(smaller_bound, k))
