"""Rewrites a loop's formulas to ones that give the same bits in fewer or cheaper instructions."""

from anydml.ir.expr import FLOAT32, INT32, Expr, Op, cast, rewrite, where
from anydml.ir.loop import Loop


def simplified_values(loop: Loop) -> list[Expr]:
    values = loop.values
    if loop.reductions:
        return values
    if any(view.dtype.itemsize == 2 for view in loop.writes):
        values = rewrite(values, _as_maximum)
    if any(view.dtype.itemsize == 1 for view in loop.writes):
        values = rewrite(values, _as_integer_difference)
    return values


def _as_integer_difference(node: Expr) -> Expr:
    """Subtracts a byte's zero point before converting it, since floats are added on the ports that convert."""
    if node.op != Op.SUBTRACT or node.dtype != FLOAT32:
        return node
    if not all(side.op == Op.CAST and side.args[0].dtype.itemsize == 1 for side in node.args):
        return node
    value, zero_point = (cast(side.args[0], INT32) for side in node.args)
    return cast(value - zero_point, FLOAT32)


def _as_maximum(node: Expr) -> Expr:
    """Gives max(slope * x, x) for a leaky ReLU whose slope is above 0 and at most 1.

    It pays in half precision, where comparing into a mask would wait for the ports that do the conversions.
    """
    if node.op != Op.WHERE or node.dtype.kind != "f":
        return node
    condition, scaled, x = node.args
    if condition.op != Op.LESS or scaled.op != Op.MULTIPLY or condition.args[0] is not x or scaled.args[1] is not x:
        return node
    bound, slope = condition.args[1], scaled.args[0]
    is_leaky = bound.op == Op.CONSTANT and bound.value == 0 and slope.op == Op.PARAMETER and 2**-100 < slope.value <= 1
    return where(x < scaled, scaled, x) if is_leaky else node
