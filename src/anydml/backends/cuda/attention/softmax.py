"""The arithmetic of a softmax that is taken in parts, each measured from the *peak* of its own scores."""

import math

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.formulas import constant
from anydml.backends.cuda.codegen.instructions import exp2
from anydml.ir.attention import Attention
from anydml.ir.expr import FLOAT32, FLOAT64

MINUS_INFINITY = 'float("-inf")'


def defers_scale(a: Attention) -> bool:
    """Whether scores and peaks are left unscaled, and the scale joins the exponential's own factor."""
    return not (a.bias or a.mask) and a.query.dtype != FLOAT64 and 0 < a.scale < 2.0**64


def base_of(k: Builder, maximum: str) -> str:
    """What scores are measured from. At minus infinity no key has counted yet, and a later one may."""
    return k.let("base", f"tl.where({maximum} == {MINUS_INFINITY}, 0, {maximum})")


def weight(k: Builder, a: Attention, score: str, base: str) -> str:
    """The difference comes first: it is exact near the peak, however large the scores are."""
    if a.query.dtype == FLOAT64:
        return k.let("weight", f"libdevice.exp({score} - {base})")
    factor = math.log2(math.e) * (a.scale if defers_scale(a) else 1)
    return exp2(k, f"({score} - {base}) * {constant(k, factor, FLOAT32)}")


def quotient(a: Attention, sums: str, denominator: str) -> str:
    inverse = f"1 / {denominator}" if a.query.dtype == FLOAT64 else f"tl.div_rn(1.0, {denominator})"
    return f"{sums} * ({inverse})"
