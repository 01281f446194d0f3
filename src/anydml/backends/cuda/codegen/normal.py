"""The normal distribution in float32. With the library's erfc, GELU in half precision could not keep up with memory."""

import math

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import reciprocal

_FAR = 14.5  # here the tail has rounded to 0
# A minimax fit of normal_cdf(-a) * exp(a^2 / 2) / t in 1 - t, lowest power first, where t = 1 / (1 + a / 4).
_TAIL = (0.5, -1.0957658, 1.3083535, -0.7968454, 0.067234196, 0.19722344, -0.05320407, -0.052813906, 0.02561247)
_LN2 = float(np.float32(math.log(2)))


def quick_normal_cdf(k: Builder, x: str) -> str:
    a = k.let("size", f"tl.minimum(tl.abs({x}), {_FAR}, tl.PropagateNan.ALL)")
    half = k.let("half", f"{a} * -0.5")
    t = reciprocal(k, f"tl.fma({a}, 0.25, 1.0)")
    rest, series = k.let("rest", f"{a} * 0.25 * {t}"), repr(_TAIL[-1])
    for coefficient in reversed(_TAIL[:-1]):
        series = k.let("series", f"tl.fma({series}, {rest}, {coefficient!r})")
    # What the exponent loses in rounding is put back into the factor.
    exponent = k.let("exponent", f"{half} * {a}")
    binary = k.let("binary", f"{exponent} * {math.log2(math.e)!r}")
    lost = k.let("lost", f"tl.fma({half}, {a}, {exponent} * -1) + tl.fma({binary}, {-_LN2!r}, {exponent})")
    lost, factor = k.let("lost", f"tl.fma({binary}, {_LN2 - math.log(2)!r}, {lost})"), k.let("factor", f"{series} * {t}")
    tail = k.let("tail", f"tl.fma({factor}, {lost}, {factor}) * libdevice.exp2({binary})")
    return k.let("normal_cdf", f"tl.where({x} < 0, {tail}, 1 - {tail})")
