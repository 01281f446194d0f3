"""The arithmetic of an online softmax, in which each block of scores is taken relative to a running maximum."""

import math

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import exp2
from anydml.ir.attention import Attention
from anydml.ir.expr import FLOAT32, FLOAT64, parameter

MINUS_INFINITY = 'float("-inf")'


def defers_scale(a: Attention) -> bool:
    """Whether scores are left unscaled, and the scale is folded into the exponential's own factor."""
    return not (a.bias or a.mask) and a.query.dtype != FLOAT64 and 0 < a.scale < 2.0**64


def base_of(k: Builder, maximum: str) -> str:
    """The value to subtract from scores. It is 0 while the maximum is minus infinity, since a later key may count."""
    return k.let("base", f"tl.where({maximum} == {MINUS_INFINITY}, 0, {maximum})")


def weight(k: Builder, a: Attention, score: str, base: str) -> str:
    """exp(score - base). The difference comes first, since it is exact near the maximum, however large the scores."""
    if a.query.dtype == FLOAT64:
        return k.let("weight", f"libdevice.exp({score} - {base})")
    factor = math.log2(math.e) * (a.scale if defers_scale(a) else 1)
    return exp2(k, f"({score} - {base}) * {k.formula_parameter(parameter(factor, FLOAT32))}")


def quotient(a: Attention, sums: str, denominator: str) -> str:
    inverse = f"1 / {denominator}" if a.query.dtype == FLOAT64 else f"tl.div_rn(1.0, {denominator})"
    return f"{sums} * ({inverse})"
