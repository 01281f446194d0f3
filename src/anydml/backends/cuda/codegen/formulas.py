"""Emits a formula as Triton arithmetic."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32, Expr, Op, evaluate, is_integer

_TEMPLATES = {
    Op.WHERE: "tl.where({0}, {1}, {2})",
    Op.LESS: "{0} < {1}",
    Op.LESS_EQUAL: "{0} <= {1}",
    Op.ADD: "{0} + {1}",
    Op.SUBTRACT: "{0} - {1}",
    Op.MULTIPLY: "{0} * {1}",
    Op.DIVIDE: "{0} / {1}",
    Op.MULTIPLY_ADD: "tl.fma({0}, {1}, {2})",
    Op.NEGATE: "{0} * -1",  # Triton's own minus subtracts from zero, which loses the sign of one
    Op.ABS: "tl.abs({0})",
    Op.ROUND: "libdevice.rint({0})",
    Op.SQRT: "libdevice.sqrt({0})",
    Op.EXP: "libdevice.exp({0})",
    Op.EXPM1: "libdevice.expm1({0})",
    Op.LOG1P: "libdevice.log1p({0})",
    Op.TANH: "libdevice.tanh({0})",
}
# In float32 the plain forms are approximations.
_FLOAT32_TEMPLATES = {**_TEMPLATES, Op.DIVIDE: "tl.div_rn({0}, {1})", Op.SQRT: "tl.sqrt_rn({0})"}

Shortcuts = Mapping[Op, Callable[[Builder, str], str]]


def emit_formulas(
    k: Builder,
    roots: Sequence[Expr],
    leaf: Callable[[Expr], str],
    known: dict[Expr, str] | None = None,
    shortcuts: Shortcuts | None = None,
) -> list[str]:
    """`known` supplies the nodes that are already computed, and collects the new ones.

    `shortcuts` are other ways to compute some functions in float32.
    """

    def rule(node: Expr, args: list[str]) -> str:
        if node.op == Op.CONSTANT:
            return constant(k, node.value, node.dtype)
        if not args:
            return leaf(node)
        if node.op == Op.CAST:
            return _cast(k, args[0], node.args[0].dtype, node.dtype)
        if shortcuts and node.op in shortcuts and node.dtype == FLOAT32:
            return shortcuts[node.op](k, args[0])
        if node.op in _COMPOSED:
            return _COMPOSED[node.op](k, args[0], node.dtype)
        return _apply(k, node.op, node.dtype, *args)

    return evaluate(roots, rule, known)


def constant(k: Builder, value: float, dtype: DType) -> str:
    with np.errstate(over="ignore"):
        stored = np.array(value, dtype)
    bits = stored.view(f"u{dtype.itemsize}")
    if np.isfinite(stored) and (stored or not bits):
        return k.let("constant", f"tl.full([], {stored.item()!r}, {type_name(dtype)})")
    return k.let("constant", f"tl.full([], {bits:#x}, {type_name(bits.dtype)}).to({type_name(dtype)}, bitcast=True)")


def _apply(k: Builder, op: Op, dtype: DType, *args: str) -> str:
    return k.let(op, (_FLOAT32_TEMPLATES if dtype == FLOAT32 else _TEMPLATES)[op].format(*args))


def _cast(k: Builder, x: str, source: DType, target: DType) -> str:
    if is_integer(source) or not is_integer(target):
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
    """erfc(u) / 2 at u = -x / sqrt(2). The tail magnifies what u loses in rounding by 2u, so that is put back."""
    factor = float(np.array(-math.sqrt(0.5), dtype))
    high, low = constant(k, factor, dtype), constant(k, -math.sqrt(0.5) - factor, dtype)
    u = k.let("scaled", f"{x} * {high}")
    lost = k.let("lost", f"tl.fma({x}, {low}, tl.fma({x}, {high}, -{u}))")
    plain = k.let("normal_cdf", f"libdevice.erfc({u}) * 0.5")
    return k.let(
        "normal_cdf", f"tl.where(({u} > 1) & ({u} < 30), tl.fma({plain}, {u} * {lost} * -2, {plain}), {plain})"
    )


_COMPOSED = {Op.SIGMOID: _sigmoid, Op.NORMAL_CDF: _normal_cdf}
