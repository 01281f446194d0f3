"""Rewrites a loop's formulas to ones that give the same bits in fewer or cheaper instructions."""

from anydml.ir.expr import Expr, Op, rewrite, where
from anydml.ir.loop import Loop


def with_maxima(loop: Loop) -> list[Expr]:
    """The loop's values, with max(slope * x, x) for each leaky ReLU whose slope is above 0 and at most 1.

    It pays in half precision, where comparing into a mask would wait for the ports that do the conversions.
    """
    if loop.reductions or all(view.dtype.itemsize != 2 for view in loop.writes):
        return loop.values
    return rewrite(loop.values, _as_maximum)


def _as_maximum(node: Expr) -> Expr:
    if node.op != Op.WHERE or node.dtype.kind != "f":
        return node
    condition, scaled, x = node.args
    if condition.op != Op.LESS or scaled.op != Op.MULTIPLY or condition.args[0] is not x or scaled.args[1] is not x:
        return node
    bound, slope = condition.args[1], scaled.args[0]
    is_leaky = bound.op == Op.CONSTANT and bound.value == 0 and slope.op == Op.PARAMETER and 2**-100 < slope.value <= 1
    return where(x < scaled, scaled, x) if is_leaky else node
