"""Elementwise arithmetic and mathematical functions."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anydml import functions as dml
from anydml.ir.expr import FLOAT64, INT64
from anydml.onnx.converters.composition import as_tensor_like, maximum, minimum, require_one_of, where
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, elementwise

# Only those that are exact in NumPy too are folded there, so that folding changes no bit.
_UNARY: dict[str, tuple[Callable[..., Any], Callable[..., Any] | None]] = {
    "Acos": (dml.element_wise_acos, None),
    "Acosh": (dml.element_wise_acosh, None),
    "Asin": (dml.element_wise_asin, None),
    "Asinh": (dml.element_wise_asinh, None),
    "Atan": (dml.element_wise_atan, None),
    "Atanh": (dml.element_wise_atanh, None),
    "Ceil": (dml.element_wise_ceil, np.ceil),
    "Cos": (dml.element_wise_cos, None),
    "Cosh": (dml.element_wise_cosh, None),
    "Exp": (dml.element_wise_exp, None),
    "Floor": (dml.element_wise_floor, np.floor),
    "Log": (dml.element_wise_log, None),
    "Reciprocal": (dml.element_wise_recip, np.reciprocal),
    "Round": (dml.element_wise_round, np.rint),
    "Sign": (dml.element_wise_sign, None),
    "Sin": (dml.element_wise_sin, None),
    "Sinh": (dml.element_wise_sinh, None),
    "Sqrt": (dml.element_wise_sqrt, np.sqrt),
    "Tan": (dml.element_wise_tan, None),
    "Tanh": (dml.element_wise_tanh, None),
}
_BINARY = {"Add": operator.add, "Div": operator.truediv, "Mul": operator.mul, "Sub": operator.sub}
_CONSTANT_EXPONENTS = (-2, -1, -0.5, 0.5, 1, 2, 3)  # which need no logarithm


def _unary(kernel: Callable[..., Any], fold: Callable[..., Any] | None) -> Callable[[Tensor], Tensor]:
    return lambda x: elementwise(kernel, x, fold=fold)


for name, (kernel, fold) in _UNARY.items():
    converts(name)(_unary(kernel, fold))
for name, function in _BINARY.items():
    converts(name)(function)


@converts("Abs")
def absolute(x: Tensor) -> Tensor:
    return abs(x)


@converts("Neg")
def negate(x: Tensor) -> Tensor:
    return -x


@converts("Erf")
def erf(x: Tensor) -> Tensor:
    return elementwise(dml.element_wise_erf, x if x.is_float else x.astype(FLOAT64)).astype(x.dtype)


@converts("Expm1")
def expm1(x: Tensor) -> Tensor:
    """exp(x) - 1. Near 0 this is 2 t / (1 - t) for t = tanh(x / 2), which does not cancel."""
    wide = x.widened()
    t = elementwise(dml.element_wise_tanh, wide * 0.5)
    near_zero = where(abs(wide) < 2.0**-60, wide, 2 * t / (1 - t))
    return where(abs(wide) < 1, near_zero, elementwise(dml.element_wise_exp, wide) - 1).astype(x.dtype)


@converts("Log1p")
def log1p(x: Tensor) -> Tensor:
    """log(1 + x). Near 0 this is 2 atanh(x / (2 + x)), which does not cancel."""
    wide = x.widened()
    near_zero = where(abs(wide) < 2.0**-60, wide, 2 * elementwise(dml.element_wise_atanh, wide / (2 + wide)))
    return where(abs(wide) < 0.5, near_zero, elementwise(dml.element_wise_log, 1 + wide)).astype(x.dtype)


@converts("Pow")
def power(x: Tensor, exponent: Tensor) -> Tensor:
    is_one_number = exponent.known is not None and exponent.size == 1 and exponent.rank <= x.rank
    if x.is_float and is_one_number and exponent.item() in _CONSTANT_EXPONENTS:
        return elementwise(dml.element_wise_constant_pow, x, exponent=float(exponent.item()))
    if x.is_float:  # DirectML's exponents have no integers of 64 bits
        exponent = exponent.astype(FLOAT64) if exponent.dtype.itemsize == 8 else exponent
        return elementwise(dml.element_wise_pow, x, exponent)
    if exponent.is_float:
        # A GPU's pow is not exact where it could be, and 2.99... must not be truncated to 2.
        real = elementwise(dml.element_wise_pow, x.astype(FLOAT64), exponent)
        whole = elementwise(dml.element_wise_round, real)
        return where(abs(real - whole) <= abs(whole) * 2.0**-50, whole, real).astype(x.dtype)
    return _integer_power(x, exponent.astype(INT64))


def _integer_power(x: Tensor, exponent: Tensor) -> Tensor:
    """Exact exponentiation by squaring. Past six bits only the exponent's parity matters, unless it overflows."""
    rest = where((exponent >= 0) & (exponent < 64), exponent, 62 + modulus(exponent, constant(2, INT64)))
    result = where((exponent < 0) & ~abs(x).equals(1), 0, as_tensor_like(x, 1))
    square = x
    for _ in range(6):
        result = where(modulus(rest, constant(2, INT64)).equals(1), result * square, result)
        rest, square = rest / 2, square * square
    return result


@converts("Mod")
def modulus(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    require_one_of("fmod", fmod, 0, 1)
    require_one_type(a, b)
    if fmod:
        return elementwise(dml.element_wise_modulus_truncate, a, b, fold=np.fmod)
    return elementwise(dml.element_wise_modulus_floor, a, b, fold=np.mod)


@converts("Sum")
def variadic_sum(first: Tensor, *others: Tensor) -> Tensor:
    return _wide_sum(first, *others).astype(first.dtype)


@converts("Mean")
def mean(first: Tensor, *others: Tensor) -> Tensor:
    return (_wide_sum(first, *others) / (1 + len(others))).astype(first.dtype)


def _wide_sum(*terms: Tensor) -> Tensor:
    require_one_type(*terms)
    return functools.reduce(operator.add, (term.widened() for term in terms))


@converts("Max")
def variadic_max(first: Tensor, *others: Tensor) -> Tensor:
    return functools.reduce(maximum, others, first)


@converts("Min")
def variadic_min(first: Tensor, *others: Tensor) -> Tensor:
    return functools.reduce(minimum, others, first)


@converts("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    """Where the bounds cross, the upper one wins."""
    with np.errstate(over="ignore"):  # the attributes' defaults are float32's extremes, whatever the type
        x = x if min is None else maximum(x, as_tensor_like(x, min).reshape(()))
        return x if max is None else minimum(x, as_tensor_like(x, max).reshape(()))


@converts("Affine")
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return elementwise(dml.activation_linear, x, alpha=alpha, beta=beta)
