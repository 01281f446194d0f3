"""Differentiates formulas, so that an activation is written once and its gradient follows."""

import math
from collections.abc import Callable

from anydml.ir.expr import Expr, Op, constant, evaluate, exp, where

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


def derivative(y: Expr, x: Expr, change: Expr) -> Expr:
    """`change` times dy/dx, where `x` is a part of `y`. At a kink it takes the slope from below, as PyTorch's ReLUs do.

    It works forwards from `x`, so that nothing from the branch that a `where` did not take can spoil the result.
    """
    known: dict[Expr, Expr | None] = {x: change}
    (result,) = evaluate([y], _rule, known)
    return constant(0, y.dtype) if result is None else result


def _rule(node: Expr, changes: list[Expr | None]) -> Expr | None:
    """None stands for no change at all, which unlike zero stays so beside an infinity."""
    if all(change is None for change in changes) or node.op in (Op.LESS, Op.LESS_EQUAL, Op.ROUND):
        return None
    a, *others = node.args
    match node.op:
        case Op.WHERE:
            return _choose(a, *(constant(0, node.dtype) if change is None else change for change in changes[1:]))
        case Op.ADD:
            return _sum(*changes)
        case Op.SUBTRACT:
            return _sum(changes[0], _times(changes[1], -1))
        case Op.NEGATE:
            return _times(changes[0], -1)
        case Op.MULTIPLY | Op.MULTIPLY_ADD:
            return _sum(_times(changes[0], others[0]), _times(changes[1], a), *changes[2:])
        case Op.DIVIDE:
            return _times(_sum(changes[0], _times(changes[1], -node)), 1 / others[0])
    return _times(changes[0], _SLOPES[node.op](a, node))


def _choose(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    """In `x < limit`, a tie goes with the values above the limit. Here it must go with those below."""
    if condition.op == Op.LESS and condition.args[1].op == Op.CONSTANT:
        return where(condition.args[0] > condition.args[1], if_false, if_true)
    return where(condition, if_true, if_false)


def _times(change: Expr | None, factor: Expr | float) -> Expr | None:
    return None if change is None else change * factor


def _sum(*changes: Expr | None) -> Expr | None:
    terms = [change for change in changes if change is not None]
    return sum(terms[1:], terms[0]) if terms else None
