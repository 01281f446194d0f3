"""The arithmetic of reductions, on vectors."""

from collections.abc import Sequence

from anydml.backends.cpu.codegen.formulas import emit_op
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import vector_type
from anydml.backends.cpu.codegen.values import Value
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT64, REDUCTIONS, Expr, Op, identity, is_integer


def total_type(reduction: Expr) -> DType:
    """Blocks of floats are added up in float64, so the rounding error does not grow with the size."""
    return FLOAT64 if reduction.op == Op.SUM and not is_integer(reduction.dtype) else reduction.dtype


def start(f: Function, reduction: Expr, lanes: int, is_total: bool = False) -> Value:
    dtype = total_type(reduction) if is_total else reduction.dtype
    return f.constant(identity(reduction.op, dtype), vector_type(dtype, lanes))


def join(reduction: Expr, so_far: Value, term: Value) -> Value:
    term = term.to_float(so_far.type.element) if term.type.is_float else term
    return emit_op(REDUCTIONS[reduction.op], reduction.dtype, so_far, term)


def join_pairwise(reduction: Expr, terms: Sequence[Value]) -> Value:
    half = len(terms) // 2
    return (
        join(reduction, *(join_pairwise(reduction, part) for part in (terms[:half], terms[half:])))
        if half
        else terms[0]
    )


def rounded(reduction: Expr, total: Value) -> Value:
    return total.to_float(vector_type(reduction.dtype, 0).element) if total.type.is_float else total
