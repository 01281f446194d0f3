"""Transcendental functions in float64, where exactness matters more than speed: the C library's, lane by lane."""

import math

from anydml.backends.cpu.codegen.values import Type, Value, concatenate


def _c_library(name: str, x: Value) -> Value:
    return concatenate([x.function.call(name, Type("double"), x.lane(i)).splat(1) for i in range(x.type.lanes)])


def exp(x: Value) -> Value:
    return _c_library("exp", x)


def expm1(x: Value) -> Value:
    return _c_library("expm1", x)


def log1p(x: Value) -> Value:
    return _c_library("log1p", x)


def tanh(x: Value) -> Value:
    return _c_library("tanh", x)


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))
    return (x < 0).select(small, 1) / (1 + small)


def normal_cdf(x: Value) -> Value:
    return 0.5 * _c_library("erfc", x * -math.sqrt(0.5))
