"""Forward-mode differentiation of formulas, so that an activation is written once and its gradient follows."""

import math
from collections.abc import Callable

from anydml.ir.expr import NUMBERS, Expr, Op, constant, evaluate, exp, where

# The slope of each function of one argument, from that argument and the function's own value.
_SLOPES: dict[Op, Callable[[Expr, Expr], Expr]] = {
    Op.ABS: lambda x, _: where(x > 0, constant(1, x.dtype), -1),
    Op.SQRT: lambda _, y: 0.5 / y,
    Op.EXP: lambda _, y: y,
    Op.EXPM1: lambda x, _: exp(x),  # y + 1 would cancel below zero
    Op.LOG1P: lambda x, _: 1 / (1 + x),
    Op.TANH: lambda _, y: (1 - y) * (1 + y),
    Op.SIGMOID: lambda _, y: y * (1 - y),
    Op.NORMAL_CDF: lambda x, _: exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi)),
}


def derivative(y: Expr, x: Expr, tangent: Expr) -> Expr:
    """`tangent` times dy/dx, where `x` is a node of `y`. At a kink the slope is that from below, as in PyTorch.

    In forward mode, an infinity or NaN in the branch that a `where` did not take cannot spoil the result.
    """
    known: dict[Expr, Expr | None] = {x: tangent}
    (result,) = evaluate([y], _rule, known)
    return constant(0, y.dtype) if result is None else result


def _rule(node: Expr, tangents: list[Expr | None]) -> Expr | None:
    """The tangent of a node. None is a symbolic zero, which unlike 0.0 stays zero when multiplied by an infinity."""
    if all(tangent is None for tangent in tangents) or node.op in (Op.LESS, Op.LESS_EQUAL, Op.ROUND):
        return None
    a, *others = node.args
    match node.op:
        case Op.WHERE:
            return _choose(a, *(constant(0, node.dtype) if tangent is None else tangent for tangent in tangents[1:]))
        case Op.ADD:
            return _sum(*tangents)
        case Op.SUBTRACT:
            return _sum(tangents[0], _times(tangents[1], -1))
        case Op.NEGATE:
            return _times(tangents[0], -1)
        case Op.MULTIPLY | Op.MULTIPLY_ADD:
            return _sum(_times(tangents[0], others[0]), _times(tangents[1], a), *tangents[2:])
        case Op.DIVIDE:
            return _times(_sum(tangents[0], _times(tangents[1], -node)), 1 / others[0])
    return _times(tangents[0], _SLOPES[node.op](a, node))


def _choose(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    """The tangent of a `where`. In `x < limit` a tie goes with the values above, but its slope is from below."""
    if condition.op == Op.LESS and condition.args[1].op in NUMBERS:
        return where(condition.args[0] > condition.args[1], if_false, if_true)
    return where(condition, if_true, if_false)


def _times(tangent: Expr | None, factor: Expr | float) -> Expr | None:
    return None if tangent is None else tangent * factor


def _sum(*tangents: Expr | None) -> Expr | None:
    terms = [tangent for tangent in tangents if tangent is not None]
    return sum(terms[1:], terms[0]) if terms else None
