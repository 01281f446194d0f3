"""Evaluates formulas on whole arrays."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from anydml.backends.reference.memory import wide_type
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, Op, evaluate, is_integer
from anydml.ir.plan import Array

_erfc = np.vectorize(math.erfc, otypes=[np.float64])

_FUNCTIONS: dict[Op, Callable[..., Array]] = {
    Op.WHERE: np.where,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.MULTIPLY_ADD: lambda a, b, c: a * b + c,
    Op.NEGATE: np.negative,
    Op.ABS: np.abs,
    Op.ROUND: np.rint,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.EXPM1: np.expm1,
    Op.LOG1P: np.log1p,
    Op.TANH: np.tanh,
    Op.SIGMOID: lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    Op.NORMAL_CDF: lambda x: _erfc(-x / math.sqrt(2)) / 2,
}


def compute(
    roots: Sequence[Expr], supply: Callable[[Expr, list[Array]], Array], known: dict[Expr, Array] | None = None
) -> list[Array]:
    """`supply` gives the values that belong to the primitive: its leaves and its sums."""

    def rule(node: Expr, args: list[Array]) -> Array:
        if node.op == Op.CONSTANT:
            return np.array(node.value, wide_type(node.dtype))
        if node.op == Op.CAST:
            return _cast(args[0], wide_type(node.dtype))
        return _FUNCTIONS[node.op](*args) if node.op in _FUNCTIONS else supply(node, args)

    return evaluate(roots, rule, known)


def _cast(values: Array, dtype: DType) -> Array:
    if not is_integer(dtype) or is_integer(values.dtype):
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    too_large = values >= float(limits.max)  # which float64 may not hold, so it is put in afterwards
    inside = np.where(too_large | np.isnan(values), 0, np.maximum(values, limits.min)).astype(dtype)
    return np.where(too_large, np.array(limits.max, dtype), inside)
