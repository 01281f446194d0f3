"""Emits a formula as vector instructions. What is the same in every lane is computed once, as a scalar."""

import operator
from collections.abc import Callable, Collection, Sequence

import ml_dtypes
import numpy as np

from anydml.backends.cpu.codegen import float32_math, float64_math, half_precision, integers
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import vector_type
from anydml.backends.cpu.codegen.saturation import saturating
from anydml.backends.cpu.codegen.values import Conjunction, Uniform, Value
from anydml.core.tensor import DType
from anydml.ir.expr import BOOL, FLOAT32, FLOAT64, NUMBERS, READS, Expr, Op, is_integer, walk
from anydml.ir.iteration import IterationBody, evaluate_iterating, updates
from anydml.symbolic import as_int

_PLAIN: dict[Op, Callable[..., Value]] = {
    Op.WHERE: Value.select,
    Op.EQUAL: Value.equals,
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.NEGATE: operator.neg,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: lambda a, b: a.binary("xor", "", b),
    Op.NOT: operator.invert,
}
_OF_FLOATS: dict[Op, Callable[..., Value]] = {
    Op.LESS: operator.lt,
    Op.LESS_EQUAL: operator.le,
    Op.DIVIDE: operator.truediv,
    Op.MULTIPLY_ADD: Value.multiply_add,
    Op.MAXIMUM: lambda a, b: b.equals(b).select(a.maximum(b), b),
    Op.MINIMUM: lambda a, b: b.equals(b).select(a.minimum(b), b),
    Op.ABS: operator.abs,
    Op.ROUND: lambda x: x.intrinsic("rint"),
    Op.ROUND_TO_FLOAT16: lambda x: half_precision.rounded(x, np.dtype(np.float16)),
    Op.ROUND_TO_BFLOAT16: lambda x: half_precision.rounded(x, np.dtype(ml_dtypes.bfloat16)),
    Op.FLOOR: lambda x: x.intrinsic("floor"),
    Op.SQRT: lambda x: x.intrinsic("sqrt"),
}
# Both mathematics modules have a function of each of these names.
_TRANSCENDENTAL = (
    *(Op.EXP, Op.EXPM1, Op.LOG, Op.LOG1P, Op.POWER, Op.REMAINDER, Op.SIGMOID, Op.NORMAL_CDF, Op.ERF),
    *(Op.SIN, Op.COS, Op.TAN, Op.ASIN, Op.ACOS, Op.ATAN, Op.ATAN2),
    *(Op.SINH, Op.COSH, Op.TANH, Op.ASINH, Op.ACOSH, Op.ATANH),
)
USUAL_ITERATIONS = 8  # a guess at the trip count, where the data decides it


def emit_formulas(
    f: Function, lanes: int, roots: Sequence[Expr], leaf: Callable[..., Value], known: dict[Expr, Value]
) -> list[Value]:
    """`known` supplies the nodes that are already computed, and collects the new ones.

    `leaf` takes a leaf, or a gather with its displacement and its condition.
    """

    def rule(node: Expr, args: list[Value]) -> Value:
        if node.op == Op.CONSTANT:
            wide, single = (f.constant(node.value, vector_type(node.dtype, count)) for count in (lanes, 1))
            return Uniform(wide, single)
        if node.op == Op.ARGUMENT:
            with f.in_prologue():
                return Uniform.spread(f.load(vector_type(node.dtype, 1), f.formula_arguments[node.index]), lanes)
        if node.op in READS or not args:
            return leaf(node, *args)
        singles = [arg.single for arg in args if isinstance(arg, Uniform)]
        if len(singles) < len(args):
            return Conjunction(*args) if node.op == Op.AND and node.dtype == BOOL else _compute(node, args)
        if is_transcendental(node):
            return Uniform(result := _compute(node, args), result.shuffle([0]))
        return Uniform.spread(_compute(node, singles), lanes)

    def repeat(_: Expr, count: Value, initial: list[Value], step: IterationBody[Value]) -> list[Value]:
        variables = [f.variable(value) for value in initial[1:]]
        max_count = count.single if isinstance(count, Uniform) else count.fold(Value.maximum)
        for iteration in f.range(0, max_count.lane(0).convert("sext", "i64")):
            counter = Uniform.spread(iteration.convert("trunc", count.type.element).splat(1), lanes)
            for variable, update in zip(variables, step([counter, *(v.value for v in variables)])[1:], strict=True):
                variable.value = update
        return [count, *(variable.value for variable in variables)]

    return evaluate_iterating(roots, rule, repeat, known)


def emit_op(op: Op, dtype: DType, *args: Value) -> Value:
    """`dtype` is that of the operands."""
    if op in _PLAIN:
        return _PLAIN[op](*args)
    if is_integer(dtype):
        return integers.emit(op, dtype.kind == "i", *args)
    if op in _OF_FLOATS:
        return _OF_FLOATS[op](*args)
    function: Callable[..., Value] = getattr(float64_math if dtype == FLOAT64 else float32_math, op)
    return function(*args)


def _compute(node: Expr, args: list[Value]) -> Value:
    dtype = node.args[0].dtype
    if node.op == Op.EXP and dtype == FLOAT32 and _subtracts_maximum(node.args[0]):
        return float32_math.exp_of_nonpositive(args[0])
    return _cast(args[0], dtype, node.dtype) if node.op == Op.CAST else emit_op(node.op, dtype, *args)


def _subtracts_maximum(node: Expr) -> bool:
    """Whether the node is x - max(x), as in a softmax."""
    return node.op == Op.SUBTRACT and node.args[1].op == Op.MAXIMUM_OF and node.args[1].args[0] is node.args[0]


def _cast(value: Value, source: DType, target: DType) -> Value:
    element = vector_type(target, 0).element
    is_signed = source.kind == "i"
    if target == BOOL:
        return ~value.equals(0)
    if source.kind == "f":
        return value.to_float(element) if target.kind == "f" else saturating(value, target)
    if target.kind == "f":
        return value.convert("sitofp" if is_signed else "uitofp", element)
    if 8 * target.itemsize < value.type.bits:
        return value.convert("trunc", element)
    return value.convert("sext" if is_signed else "zext", element)


def is_transcendental(node: Expr) -> bool:
    return node.op in _TRANSCENDENTAL and not is_integer(node.dtype)


def instruction_count(roots: Sequence[Expr], known: Collection[Expr] = ()) -> int:
    """A rough count, for choosing how far to unroll and how many threads are worth having."""
    total = 0
    for node in walk(roots, lambda node: node.op == Op.ITERATE or node in known):
        if node in known:
            total += 1
        elif node.op == Op.ITERATE:
            count = node.args[0]
            iterations = as_int(count.value) if count.op in (Op.CONSTANT, Op.PARAMETER) else USUAL_ITERATIONS
            total += iterations * instruction_count(updates(node)) + instruction_count(node.args[: -len(updates(node))])
        elif node.op in _TRANSCENDENTAL:
            total += 20
        elif node.op not in NUMBERS:
            total += 1
    return total


def slow_paths(roots: Sequence[Expr]) -> list[str]:
    names = {node.op for node in walk(roots) if node.op in _TRANSCENDENTAL and node.dtype == FLOAT64}
    return [f"{name} in FLOAT64 calls the C library for each element" for name in sorted(names)]
