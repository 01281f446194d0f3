"""Emits a formula as Triton arithmetic."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from anydml.backends.cuda.codegen import integers
from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.instructions import rounded_in_pairs
from anydml.backends.cuda.codegen.normal import quick_normal_cdf
from anydml.core.tensor import DType
from anydml.ir.expr import BOOL, FLOAT32, Expr, Op, is_integer
from anydml.ir.iteration import IterationBody, evaluate_iterating

_IN_LIBDEVICE = (
    *(Op.FLOOR, Op.SQRT, Op.EXP, Op.EXPM1, Op.LOG, Op.LOG1P, Op.ERF, Op.SIN, Op.COS, Op.TAN, Op.ASIN, Op.ACOS, Op.ATAN),
    *(Op.SINH, Op.COSH, Op.TANH, Op.ASINH, Op.ACOSH, Op.ATANH),
)
_ROUNDINGS = {Op.ROUND_TO_FLOAT16: "float16", Op.ROUND_TO_BFLOAT16: "bfloat16"}
_TEMPLATES = {
    Op.WHERE: "tl.where({0}, {1}, {2})",
    Op.EQUAL: "{0} == {1}",
    Op.LESS: "{0} < {1}",
    Op.LESS_EQUAL: "{0} <= {1}",
    Op.ADD: "{0} + {1}",
    Op.SUBTRACT: "{0} - {1}",
    Op.MULTIPLY: "{0} * {1}",
    Op.DIVIDE: "{0} / {1}",
    Op.REMAINDER: "libdevice.fmod({0}, {1})",  # Triton's `%` goes through a rounded quotient
    Op.MAXIMUM: "tl.maximum({0}, {1}, tl.PropagateNan.ALL)",
    Op.MINIMUM: "tl.minimum({0}, {1}, tl.PropagateNan.ALL)",
    Op.MULTIPLY_ADD: "tl.fma({0}, {1}, {2})",
    Op.NEGATE: "{0} * -1",  # Triton's unary minus subtracts from zero, which loses the sign of a zero
    Op.ABS: "tl.abs({0})",
    Op.ROUND: "libdevice.rint({0})",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.POWER: "libdevice.pow({0}, {1})",
    Op.ATAN2: "libdevice.atan2({0}, {1})",
    **{op: f"{{0}}.to(tl.{half}).to(tl.float32)" for op, half in _ROUNDINGS.items()},
    **{op: f"libdevice.{op}({{0}})" for op in _IN_LIBDEVICE},
}
# In float32, Triton's plain division and square root are approximations.
_FLOAT32_TEMPLATES = {**_TEMPLATES, Op.DIVIDE: "tl.div_rn({0}, {1})", Op.SQRT: "tl.sqrt_rn({0})"}
_INTEGER_TEMPLATES = {**_TEMPLATES, Op.MULTIPLY_ADD: "{0} * {1} + {2}"}

Shortcuts = Mapping[Op, Callable[..., str]]
Repeat = Callable[[Expr, str, list[str], IterationBody[str]], list[str]]


def _never_iterates(*_: object) -> list[str]:
    raise NotImplementedError("only a loop's formulas may iterate")


def emit_formulas(
    k: Builder,
    roots: Sequence[Expr],
    leaf: Callable[..., str],
    known: dict[Expr, str] | None = None,
    shortcuts: Shortcuts | None = None,
    repeat: Repeat = _never_iterates,
) -> list[str]:
    """Emits `roots` and returns their values. `known` supplies nodes already computed, and collects the new ones.

    `leaf` emits a leaf, or a gather given its arguments. `shortcuts` replace some functions in float32, and `repeat`
    emits an iteration, as `evaluate_iterating` describes.
    """

    def rule(node: Expr, args: list[str]) -> str:
        if node.op == Op.CONSTANT:
            return constant(k, node.value, node.dtype)
        if node.op == Op.PARAMETER:
            return k.formula_parameter(node)
        if not args or node.op == Op.GATHER:
            return leaf(node, *args)
        if node.op == Op.NOT:
            return _apply(k, Op.XOR, node.dtype, args[0], constant(k, _all_ones(node.dtype), node.dtype))
        if node.op in _INTEGER_FORMS and is_integer(node.dtype):
            return _INTEGER_FORMS[node.op](k, node, *args)
        if node.op == Op.CAST:
            return _cast(k, args[0], node.args[0].dtype, node.dtype)
        if node.op in _ROUNDINGS and node.args[0].op == Op.PRODUCT:
            return k.let("rounded", f"{rounded_in_pairs(k, args[0], _ROUNDINGS[node.op])}.to(tl.float32)")
        if shortcuts and node.op in shortcuts and node.dtype == FLOAT32:
            return shortcuts[node.op](k, *args)
        if node.op in _COMPOSED:
            return _COMPOSED[node.op](k, args[0], node.dtype)
        return _apply(k, node.op, node.dtype, *args)

    return evaluate_iterating(roots, rule, repeat, known)


def constant(k: Builder, value: float, dtype: DType) -> str:
    with np.errstate(over="ignore"):
        stored = np.array(value, dtype)
    bits = stored.view(f"u{dtype.itemsize}")
    if np.isfinite(stored) and (stored or not bits):
        return k.let("constant", f"tl.full([], {stored.item()!r}, {type_name(dtype)})")
    return k.let("constant", f"tl.full([], {bits:#x}, {type_name(bits.dtype)}).to({type_name(dtype)}, bitcast=True)")


def template(op: Op, dtype: DType) -> str:
    if dtype == FLOAT32:
        return _FLOAT32_TEMPLATES[op]
    return _INTEGER_TEMPLATES[op] if is_integer(dtype) else _TEMPLATES[op]


def power_or_square(k: Builder, x: str, y: str) -> str:
    """Models often write a square as a power. The branch is cheap where a whole tile has one exponent."""
    is_square = k.let("is_square", f"{y} == 2")
    result = k.let("power", f"tl.where({is_square}, {x} * {x}, {x})")
    with k.block(f"if tl.min({is_square}.to(tl.int32)) == 0"):
        k.line(f"{result} = tl.where({is_square}, {result}, {_apply(k, Op.POWER, FLOAT32, x, y)})")
    return result


def _apply(k: Builder, op: Op, dtype: DType, *args: str) -> str:
    return k.let(op, template(op, dtype).format(*args))


def _all_ones(dtype: DType) -> int:
    return 1 if dtype == BOOL else int(~np.zeros((), dtype))


def _cast(k: Builder, x: str, source: DType, target: DType) -> str:
    if source.kind != "f" or not is_integer(target):
        return k.let("cast", f"{x}.to({type_name(target)})")
    limits = np.iinfo(target)
    low, high = (constant(k, limit, target) for limit in (limits.min, limits.max))
    below, above = (constant(k, limit, source) for limit in (limits.min, limits.max + 1))
    inside = k.let("cast", f"tl.where(({x} > {below}) & ({x} < {above}), {x}, 0).to({type_name(target)})")
    return k.let("cast", f"tl.where({x} >= {above}, {high}, tl.where({x} <= {below}, {low}, {inside}))")


def _sigmoid(k: Builder, x: str, dtype: DType) -> str:
    small = _apply(k, Op.EXP, dtype, f"-tl.abs({x})")
    return _apply(k, Op.DIVIDE, dtype, f"tl.where({x} < 0, {small}, 1)", f"(1 + {small})")


def _normal_cdf(k: Builder, x: str, dtype: DType) -> str:
    if dtype == FLOAT32:
        return quick_normal_cdf(k, x)
    return k.let("normal_cdf", f"libdevice.erfc({x} / {constant(k, -math.sqrt(2), dtype)}) * 0.5")


_COMPOSED = {Op.SIGMOID: _sigmoid, Op.NORMAL_CDF: _normal_cdf}
_INTEGER_FORMS: dict[Op, Callable[..., str]] = {
    Op.DIVIDE: integers.divide,
    Op.REMAINDER: integers.divide,
    Op.SHIFT_LEFT: integers.shift,
    Op.SHIFT_RIGHT: integers.shift,
    Op.NEGATE: integers.negate,
    Op.ABS: integers.absolute,
    Op.BIT_COUNT: integers.count_bits,
}
