"""The functions of C's mathematics library in float32, as vector code. Their error bounds are in the tests.

Each has C's special cases, and keeps its relative accuracy near zero and down through the subnormal numbers. A lane's
result never depends on the other lanes. The polynomials are minimax fits, lowest power first.
"""

from anydml.backends.cpu.codegen.float32_math.circular import acos, asin, atan, atan2, cos, sin, tan
from anydml.backends.cpu.codegen.float32_math.exponential import (
    cosh,
    erf,
    exp,
    exp_of_nonpositive,
    expm1,
    normal_cdf,
    sigmoid,
    sinh,
    tanh,
)
from anydml.backends.cpu.codegen.float32_math.logarithmic import acosh, asinh, atanh, log, log1p, power
from anydml.backends.cpu.codegen.float32_math.modulus import remainder

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "cos",
    "cosh",
    "erf",
    "exp",
    "exp_of_nonpositive",
    "expm1",
    "log",
    "log1p",
    "normal_cdf",
    "power",
    "remainder",
    "sigmoid",
    "sin",
    "sinh",
    "tan",
    "tanh",
]
