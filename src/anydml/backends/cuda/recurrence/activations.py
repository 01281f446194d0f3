"""Sigmoid and tanh with short dependency chains, since they lie on the critical path of every time step.

Both are within 2e-7 of the true value, and tanh keeps its relative accuracy near zero.
"""

import math

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.formulas import Shortcuts
from anydml.backends.cuda.codegen.instructions import exp2, reciprocal
from anydml.ir.expr import Op

# A minimax fit of (tanh(x) / x - 1) / x^2 in x^2, lowest power first, for |x| up to _NEAR_ZERO.
_TANH = (-0.33332947, 0.13320713, -0.052670978, 0.016435942)
_NEAR_ZERO = 0.55


def _sigmoid(k: Builder, x: str) -> str:
    return reciprocal(k, f"1 + {exp2(k, f'{x} * {-math.log2(math.e)!r}')}")


def _tanh(k: Builder, x: str) -> str:
    half_gap = reciprocal(k, f"1 + {exp2(k, f'tl.abs({x}) * {2 * math.log2(math.e)!r}')}")
    sign = k.let("sign", f"tl.where({x} < 0, -1.0, 1.0)")
    square = k.let("square", f"{x} * {x}")
    series = repr(_TANH[-1])
    for coefficient in reversed(_TANH[:-1]):
        series = k.let("series", f"tl.fma({series}, {square}, {coefficient!r})")
    near = f"tl.fma({series} * {square}, {x}, {x})"
    far = f"tl.fma({half_gap}, {sign} * -2, {sign})"
    return k.let("tanh", f"tl.where(tl.abs({x}) < {_NEAR_ZERO}, {near}, {far})")


FAST_ACTIVATIONS: Shortcuts = {Op.SIGMOID: _sigmoid, Op.TANH: _tanh}
