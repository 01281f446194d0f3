"""The normal distribution in float32. With the library's erfc, GELU in half precision could not keep up with memory."""

import math

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import reciprocal

_FAR = 14.5  # here the tail has rounded to 0
# A minimax fit of normal_cdf(-a) * exp(a^2 / 2) / t in 3 / 8 - t, lowest power first, where t = 1 / (1 + a / 4).
_TAIL = (
    *(0.1562051, -0.22284529, 0.2685509, -0.26341265, 0.19409484),
    *(-0.08536042, -0.0041285334, 0.075248435, 0.025612464),
)
_LN2 = float(np.float32(math.log(2)))


def quick_normal_cdf(k: Builder, x: str) -> str:
    a = k.let("size", f"tl.minimum(tl.abs({x}), {_FAR}, tl.PropagateNan.ALL)")
    half = k.let("half", f"{a} * -0.5")
    t = reciprocal(k, f"tl.fma({a}, 0.25, 1.0)")
    rest = k.let("rest", f"tl.fma({a} * 0.25, {t}, -0.625)")
    series = repr(_TAIL[-1])
    for coefficient in reversed(_TAIL[:-1]):
        series = k.let("series", f"tl.fma({series}, {rest}, {coefficient!r})")
    # What the exponent loses in rounding is put back into the factor.
    exponent = k.let("exponent", f"{half} * {a}")
    binary = k.let("binary", f"{exponent} * {math.log2(math.e)!r}")
    lost = k.let("lost", f"tl.fma({half}, {a}, {exponent} * -1) + tl.fma({binary}, {-_LN2!r}, {exponent})")
    lost = k.let("lost", f"tl.fma({binary}, {_LN2 - math.log(2)!r}, {lost})")
    factor = k.let("factor", f"{series} * {t}")
    tail = k.let("tail", f"tl.fma({factor}, {lost}, {factor}) * libdevice.exp2({binary})")
    return k.let("normal_cdf", f"tl.where({x} < 0, {tail}, 1 - {tail})")
