"""Evaluates formulas on whole arrays."""

import math
from collections.abc import Callable, Sequence

import ml_dtypes
import numpy as np

from anydml.backends.reference.memory import wide_type
from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, Op, is_integer
from anydml.ir.iteration import IterationBody, evaluate_iterating

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _divide(a: Array, b: Array) -> Array:
    return np.asarray((a - np.fmod(a, b)) // b if is_integer(a.dtype) else a / b)


def _shifting(shift: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda x, amount: shift(x, amount & (8 * x.itemsize - 1))


FUNCTIONS: dict[Op, Callable[..., Array]] = {
    Op.WHERE: np.where,
    Op.EQUAL: np.equal,
    Op.LESS: np.less,
    Op.LESS_EQUAL: np.less_equal,
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: _divide,
    Op.REMAINDER: np.fmod,
    Op.MAXIMUM: np.maximum,
    Op.MINIMUM: np.minimum,
    Op.MULTIPLY_ADD: lambda a, b, c: a * b + c,
    Op.NEGATE: np.negative,
    Op.ABS: np.abs,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.NOT: np.invert,
    Op.SHIFT_LEFT: _shifting(np.left_shift),
    Op.SHIFT_RIGHT: _shifting(np.right_shift),
    Op.BIT_COUNT: lambda x: np.bitwise_count(x.astype(f"u{x.itemsize}")).astype(x.dtype),
    Op.ROUND: np.rint,
    Op.ROUND_TO_FLOAT16: lambda x: x.astype(np.float16).astype(x.dtype),
    Op.ROUND_TO_BFLOAT16: lambda x: x.astype(ml_dtypes.bfloat16).astype(x.dtype),
    Op.FLOOR: np.floor,
    Op.SQRT: np.sqrt,
    # NumPy takes a scalar 0.5 as sqrt.
    Op.POWER: lambda x, y: np.power(*map(np.array, np.broadcast_arrays(x, y))),
    Op.LOG: np.log,
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.TAN: np.tan,
    Op.ASIN: np.arcsin,
    Op.ACOS: np.arccos,
    Op.ATAN: np.arctan,
    Op.ATAN2: np.arctan2,
    Op.SINH: np.sinh,
    Op.COSH: np.cosh,
    Op.ASINH: np.arcsinh,
    Op.ACOSH: np.arccosh,
    Op.ATANH: np.arctanh,
    Op.ERF: np.vectorize(math.erf, otypes=[np.float64]),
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
    """`supply` gives the values that belong to the primitive: its leaves, gathers and reductions."""

    def rule(node: Expr, args: list[Array]) -> Array:
        if node.op in (Op.CONSTANT, Op.PARAMETER):
            return np.array(node.value, wide_type(node.dtype))
        if node.op == Op.CAST:
            return _cast(args[0], wide_type(node.dtype))
        return FUNCTIONS[node.op](*args) if node.op in FUNCTIONS else supply(node, args)

    return evaluate_iterating(roots, rule, _repeat, known)


def _repeat(_: Expr, count: Array, carried: list[Array], step: IterationBody[Array]) -> list[Array]:
    for _iteration in range(count.max()):
        carried = step(carried)
    return carried


def _cast(values: Array, dtype: DType) -> Array:
    if not is_integer(dtype) or values.dtype.kind != "f":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    too_large = values >= float(limits.max)  # float64 may not hold the limit, so it is put in afterwards
    inside = np.where(too_large | np.isnan(values), 0, np.maximum(values, limits.min)).astype(dtype)
    return np.where(too_large, np.array(limits.max, dtype), inside)
