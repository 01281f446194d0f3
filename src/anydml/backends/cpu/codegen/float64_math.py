"""Transcendental functions in float64, where exactness matters more than speed: the C library's, lane by lane."""

import functools
import math

from anydml.backends.cpu.codegen.values import Type, Value


def c_library(name: str, *arguments: Value) -> Value:
    """Calls a function of doubles on each lane. Narrower arguments give a result of their own type."""
    f = arguments[0].function
    given = arguments[0].type
    wide = given.of("double")
    double = Type("double")
    addresses = [f.stack_memory(wide) for _ in arguments]
    for address, argument in zip(addresses, arguments, strict=True):
        f.store(address, argument.to_float("double"))
    for offset in f.range(0, wide.nbytes, double.nbytes):
        f.store(
            addresses[0] + offset, f.call(name, double, *(f.load(double, address + offset) for address in addresses))
        )
    return f.load(wide, addresses[0]).to_float(given.element)


exp = functools.partial(c_library, "exp")
expm1 = functools.partial(c_library, "expm1")
log = functools.partial(c_library, "log")
log1p = functools.partial(c_library, "log1p")
power = functools.partial(c_library, "pow")
remainder = functools.partial(c_library, "fmod")
sin = functools.partial(c_library, "sin")
cos = functools.partial(c_library, "cos")
tan = functools.partial(c_library, "tan")
asin = functools.partial(c_library, "asin")
acos = functools.partial(c_library, "acos")
atan = functools.partial(c_library, "atan")
atan2 = functools.partial(c_library, "atan2")
sinh = functools.partial(c_library, "sinh")
cosh = functools.partial(c_library, "cosh")
tanh = functools.partial(c_library, "tanh")
asinh = functools.partial(c_library, "asinh")
acosh = functools.partial(c_library, "acosh")
atanh = functools.partial(c_library, "atanh")
erf = functools.partial(c_library, "erf")


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return (x < 0).select(small, 1) / (1 + small)


def normal_cdf(x: Value) -> Value:
    return 0.5 * c_library("erfc", x / -math.sqrt(2))
