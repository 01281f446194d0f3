"""Emits a formula as vector instructions."""

import operator
from collections.abc import Callable, Sequence

from anydml.backends.cpu.codegen import float32_math, float64_math
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import vector_type
from anydml.backends.cpu.codegen.values import Value
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT64, Expr, Op, evaluate, is_integer, walk

_PLAIN: dict[Op, Callable[..., Value]] = {
    Op.WHERE: Value.select,
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.truediv,
    Op.MULTIPLY_ADD: Value.multiply_add,
    Op.NEGATE: operator.neg,
    Op.ABS: operator.abs,
    Op.ROUND: lambda x: x.intrinsic("rint"),
    Op.SQRT: lambda x: x.intrinsic("sqrt"),
}
_COMPARISONS = {Op.LESS: "lt", Op.LESS_EQUAL: "le"}
# Both mathematics modules have a function of each of these names.
_TRANSCENDENTAL = (Op.EXP, Op.EXPM1, Op.LOG1P, Op.TANH, Op.SIGMOID, Op.NORMAL_CDF)


def emit_formulas(
    f: Function, lanes: int, roots: Sequence[Expr], leaf: Callable[[Expr], Value], known: dict[Expr, Value]
) -> list[Value]:
    """`known` supplies the nodes that are already computed, and collects the new ones."""

    def rule(node: Expr, args: list[Value]) -> Value:
        if node.op == Op.CONSTANT:
            return f.constant(node.value, vector_type(node.dtype, lanes))
        if node.op == Op.CAST:
            return _cast(args[0], node.args[0].dtype, node.dtype)
        if node.op in _COMPARISONS:
            order, sign = _COMPARISONS[node.op], "u" if node.args[0].dtype.kind == "u" else "s"
            return args[0].compare(sign + order, "o" + order, args[1])
        if node.op in _TRANSCENDENTAL:
            function: Callable[[Value], Value] = getattr(
                float64_math if node.dtype == FLOAT64 else float32_math, node.op
            )
            return function(args[0])
        return _PLAIN[node.op](*args) if args else leaf(node)

    return evaluate(roots, rule, known)


def _cast(value: Value, source: DType, target: DType) -> Value:
    result = vector_type(target, value.type.lanes)
    if not is_integer(source) and not is_integer(target):
        return value.to_float(result.element)
    if not is_integer(source):
        name = f"llvm.fpto{'u' if target.kind == 'u' else 's'}i.sat.{result.suffix}.{value.type.suffix}"
        return value.function.call(name, result, value)
    if not is_integer(target):
        return value.convert("uitofp" if source.kind == "u" else "sitofp", result.element)
    widening = "zext" if source.kind == "u" else "sext"
    return value.convert(widening if target.itemsize > source.itemsize else "trunc", result.element)


def instruction_count(roots: Sequence[Expr]) -> int:
    """Roughly, for choosing how far to unroll and how many threads are worth having."""
    return sum(20 if node.op in _TRANSCENDENTAL else node.op != Op.CONSTANT for node in walk(roots))


def slow_paths(roots: Sequence[Expr]) -> list[str]:
    names = {node.op for node in walk(roots) if node.op in _TRANSCENDENTAL and node.dtype == FLOAT64}
    return [f"{name} in FLOAT64 calls the C library for each element" for name in sorted(names)]
