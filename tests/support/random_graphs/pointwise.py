"""Generators that add pointwise nodes. Floats stay near 1, and only exact ones meet a discontinuous function."""

import ml_dtypes
import numpy as np

import anydml as dml
from tests.support.random_graphs.recipe import is_float

FLOATS = (np.float32, np.float32, np.float16, ml_dtypes.bfloat16, np.float64)
INTEGERS = (np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64)


def activation(r, x=None):
    function, is_exact, attributes = r.choose(
        *[(dml.activation_relu, True, {})] * 3,
        (dml.element_wise_clip, True, {"min": -0.25, "max": 0.75}),
        (dml.element_wise_abs, True, {}),
        (dml.element_wise_negate, True, {}),
        (dml.element_wise_identity, True, {}),
        (dml.element_wise_identity, False, {"scale_bias": (0.7, -0.2)}),
        (dml.activation_leaky_relu, False, {"alpha": 0.3}),
        (dml.activation_sigmoid, False, {}),
        (dml.activation_tanh, False, {}),
        (dml.activation_gelu, False, {}),
        (dml.activation_elu, False, {}),
        (dml.element_wise_sin, False, {}),
    )
    return r.call(function, x or r.pick(), is_exact=is_exact, **attributes)


def arithmetic(r, x=None):
    functions = [dml.element_wise_add] * 3 + [dml.element_wise_multiply] * 2 + [dml.element_wise_subtract]
    x = x or r.pick_any()
    operands = [x, r.second_operand(x)][:: r.choose(1, -1)]
    return r.call(r.choose(*functions, dml.element_wise_max, dml.element_wise_min), *operands, is_exact=True)


def division(r):
    x = r.pick()
    if r.is_bit_exact:  # which brings infinities and NaN
        return r.call(dml.element_wise_divide, r.call(dml.element_wise_sqrt, x), r.second_operand(x))
    divisor = r.call(dml.element_wise_add, r.call(dml.element_wise_abs, r.second_operand(x)), np.ones(1, x.dtype))
    return r.call(dml.element_wise_divide, x, divisor)


def cast(r):
    x = r.pick_any()
    if not is_float(x.dtype):
        x = r.call(dml.element_wise_modulus_truncate, x, np.full(1, 3, x.dtype), is_exact=True)
    elif r.allows_discontinuity(x) and r.chance(0.4):
        x = r.call(dml.element_wise_multiply, x, np.full(1, 200, x.dtype), is_exact=True)
        return r.call(dml.cast, x, data_type=np.dtype(r.choose(*INTEGERS)).name, is_exact=True)
    return r.call(dml.cast, x, data_type=np.dtype(r.choose(*FLOATS)).name, is_exact=True)


def integers(r):
    x = r.pick(lambda value: not is_float(value.dtype))
    if is_float(x.dtype):
        x = r.call(dml.element_wise_negate, r.random(r.pick().shape, np.int32), is_exact=True)
    function = r.choose(dml.element_wise_divide, dml.element_wise_modulus_floor, dml.element_wise_bit_xor)
    return r.call(function, x, r.second_operand(x), is_exact=True)


def selection(r):
    x, tested = r.pick_any(), None
    if r.allows_discontinuity(x) and r.allows_discontinuity(other := r.second_operand(x)):
        tested = r.call(dml.element_wise_logical_less_than, x, other, is_exact=True)
    condition = tested or r.rng.integers(0, 2, x.shape[-2:]).astype(np.uint8)
    return r.call(dml.element_wise_if, condition, x, r.second_operand(x), is_exact=True)


def rounding(r):
    x = r.pick(lambda value: is_float(value.dtype) and r.allows_discontinuity(value))
    return r.call(r.choose(dml.element_wise_floor, dml.element_wise_round, dml.element_wise_sign), x, is_exact=True)


def batch_norm(r, x=None):
    x = x or r.pick()
    sizes = [size if axis == 1 or r.chance(0.05) else 1 for axis, size in enumerate(x.shape)]
    dtype = np.float32 if x.dtype.itemsize == 2 and r.chance(0.3) else x.dtype
    mean, scale, bias = (r.random(sizes, dtype) for _ in range(3))
    variance = r.random(sizes, dtype, scale=0.5, offset=1)
    return r.call(dml.batch_normalization, x, mean, variance, scale, bias, fused_activation=fused(r))


def fused(r):
    return r.choose(*[None] * 6, dml.ops.ActivationRelu(), dml.ops.ActivationTanh())


GENERATORS = {activation: 6, arithmetic: 8, division: 1, cast: 3, integers: 1, selection: 1, rounding: 1, batch_norm: 2}
