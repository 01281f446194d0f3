"""The arithmetic of reductions, on vectors."""

from collections.abc import Sequence

from anydml.backends.cpu.codegen.formulas import emit_op
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import vector_type
from anydml.backends.cpu.codegen.values import Value
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT64, REDUCTIONS, Expr, Op, identity, is_integer


def accumulator_type(reduction: Expr) -> DType:
    """Blocks of floats are added up in float64, so the rounding error does not grow with the size."""
    return FLOAT64 if reduction.op == Op.SUM and not is_integer(reduction.dtype) else reduction.dtype


def start(f: Function, reduction: Expr, lanes: int, is_wide: bool = False) -> Value:
    dtype = accumulator_type(reduction) if is_wide else reduction.dtype
    return f.constant(identity(reduction.op, dtype), vector_type(dtype, lanes))


def join(reduction: Expr, accumulator: Value, term: Value) -> Value:
    term = term.to_float(accumulator.type.element) if term.type.is_float else term
    return emit_op(REDUCTIONS[reduction.op], reduction.dtype, accumulator, term)


def join_pairwise(reduction: Expr, terms: Sequence[Value]) -> Value:
    if len(terms) == 1:
        return terms[0]
    half = len(terms) // 2
    return join(reduction, join_pairwise(reduction, terms[:half]), join_pairwise(reduction, terms[half:]))


def rounded(reduction: Expr, accumulator: Value) -> Value:
    return accumulator.to_float(vector_type(reduction.dtype, 0).element) if accumulator.type.is_float else accumulator
