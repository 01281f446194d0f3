"""The elementwise operators: floats in NumPy's and PyTorch's float64, and integers in Python's, which are exact."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import torch
import torch.nn.functional as F
from torch.optim.adam import adam as torch_adam

from anydml import ops
from anydml.schema.data_types import TRUTHS
from anydml.schema.fields import Kind
from tests.support.accuracy import epsilon, wide
from tests.support.activations import ACTIVATIONS, activate_with_error, random_activation
from tests.support.layouts import fit, numpy_type
from tests.support.oracles import Case, oracle

LIBRARY = 4  # epsilons, for a transcendental function: the bound of ours, and of CUDA's
SPECIAL = (0.0, -0.0, 1.0, -1.0, 0.5, -1.5, 2.5, math.inf, -math.inf, math.nan)
SCALE_BIASES = (None, None, (2.0, 0.25), (-0.5, 1.0), (1.0, 0.0))


def is_integral(tensor):
    return numpy_type(tensor).kind in "iu"


def lay_out_all(draw, kind, **own_types):
    """A description for each tensor field, all of the same sizes."""
    sizes, dtype = draw.sizes(draw.rank(kind.ranks)), draw.data_type(kind)
    return {
        f.name: (draw.input if f.kind is Kind.INPUT else draw.output)(own_types.get(f.name, dtype), sizes)
        for f in kind.fields()
        if f.is_tensor
    }


def values_for(draw, tensor, low=-8, high=8, coarse=False):
    """Random values, with special ones among them. Coarse floats have so few bits that each ScaleBias here is exact."""
    if is_integral(tensor):
        limits = np.iinfo(numpy_type(tensor))
        special = np.array([limits.min, limits.max, limits.max - 1, 0], limits.dtype)
        usual = np.where(draw.rng.random(tensor.Sizes) < 0.7, draw.values(tensor, low, high), draw.values(tensor))
    else:
        special, usual = np.array(SPECIAL), draw.rng.uniform(low, high, tensor.Sizes)
        usual = np.round(usual * 1024) / 1024 if coarse else usual
    return fit(tensor, np.where(draw.rng.random(tensor.Sizes) < 0.1, draw.rng.choice(special, tensor.Sizes), usual))


def exact(values):
    return values.astype(object) if values.dtype.kind in "iu" else wide(values).numpy()


def each(function, *arrays):
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def wrapped(integers, tensor):
    return each(lambda n: int(n) % 2**64, integers).astype(np.uint64).astype(numpy_type(tensor))


def saturated(number, dtype):
    limits = np.iinfo(dtype)
    return 0 if math.isnan(number) else int(min(max(number, limits.min), limits.max))


def all_saturated(floats, tensor):
    return each(lambda number: saturated(number, numpy_type(tensor)), floats).astype(numpy_type(tensor))


def scale_and_bias(values, scale_bias):
    if scale_bias is None or (scale_bias == (1, 0) and values.dtype.kind in "iu"):
        return exact(values)
    return wide(values).numpy() * scale_bias[0] + scale_bias[1]


def case_of(desc, inputs, result, epsilons=0.5):
    """Exact integers wrap, and floats that become integers saturate."""
    ((name, tensor),) = desc.tensors(Kind.OUTPUT).items()
    inputs = dict(zip(desc.tensors(Kind.INPUT), inputs, strict=True))
    if is_integral(tensor):
        return Case(desc, inputs, {name: (all_saturated if result.dtype.kind == "f" else wrapped)(result, tensor)})
    error = epsilons * (epsilon(numpy_type(tensor)) * abs(np.nan_to_num(result, posinf=0, neginf=0)) + 2.0**-149)
    return Case(desc, inputs, {name: result}, {name: error})


def in_torch(function):
    return lambda *arrays: function(*map(torch.from_numpy, arrays)).numpy()


# The function, how many epsilons it may be off by, and the range that most arguments come from.
UNARY = {
    ops.ElementWiseAbs: (abs, 0, -8, 8),
    ops.ElementWiseAcos: (in_torch(torch.acos), LIBRARY, -1.1, 1.1),
    ops.ElementWiseAcosh: (in_torch(torch.acosh), LIBRARY, 0.5, 9),
    ops.ElementWiseAsin: (in_torch(torch.asin), LIBRARY, -1.1, 1.1),
    ops.ElementWiseAsinh: (in_torch(torch.asinh), LIBRARY, -8, 8),
    ops.ElementWiseAtan: (in_torch(torch.atan), LIBRARY, -8, 8),
    ops.ElementWiseAtanh: (in_torch(torch.atanh), LIBRARY, -1.1, 1.1),
    ops.ElementWiseCeil: (np.ceil, 0, -8, 8),
    ops.ElementWiseCos: (in_torch(torch.cos), LIBRARY, -40, 40),
    ops.ElementWiseCosh: (in_torch(torch.cosh), LIBRARY, -12, 12),
    ops.ElementWiseErf: (in_torch(torch.erf), LIBRARY, -5, 5),
    ops.ElementWiseExp: (in_torch(torch.exp), LIBRARY, -20, 20),
    ops.ElementWiseFloor: (np.floor, 0, -8, 8),
    ops.ElementWiseIdentity: (lambda x: x, 0, -8, 8),
    ops.ElementWiseLog: (in_torch(torch.log), LIBRARY, -1, 20),
    ops.ElementWiseLogicalNot: (lambda x: x == 0, 0, 0, 2),
    ops.ElementWiseNegate: (operator.neg, 0, -8, 8),
    ops.ElementWiseRecip: (np.reciprocal, 0.5, -8, 8),
    ops.ElementWiseSign: (lambda x: (x > 0).astype(x.dtype) - (x < 0), 0, -8, 8),
    ops.ElementWiseSin: (in_torch(torch.sin), LIBRARY, -40, 40),
    ops.ElementWiseSinh: (in_torch(torch.sinh), LIBRARY, -12, 12),
    ops.ElementWiseSqrt: (np.sqrt, 0.5, -1, 20),
    ops.ElementWiseTan: (in_torch(torch.tan), LIBRARY, -40, 40),
    ops.ElementWiseTanh: (in_torch(torch.tanh), LIBRARY, -10, 10),
}


@oracle(*UNARY)
@np.errstate(all="ignore")
def unary(draw, kind):
    (function, epsilons, low, high), tensors = UNARY[kind], lay_out_all(draw, kind)
    scale_bias = draw.pick(SCALE_BIASES) if hasattr(kind, "ScaleBias") else None
    desc = kind(**tensors, **({"ScaleBias": scale_bias} if scale_bias else {}))
    x = values_for(draw, desc.InputTensor, low, high, coarse=bool(scale_bias))
    return case_of(desc, [x], function(scale_and_bias(x, scale_bias)), epsilons)


def truncated_quotient(a, b):
    return int(Fraction(a, b)) if b else 0


# The function of float arrays, that of two integers, and how many epsilons floats may be off by.
BINARY = {
    ops.ActivationParameterizedRelu: (
        lambda x, a: np.where(x >= 0, x, a * x),
        lambda x, a: x if x >= 0 else a * x,
        0.5,
    ),
    ops.ElementWiseAdd: (np.add, operator.add, 0.5),
    ops.ElementWiseAtanYx: (np.arctan2, None, LIBRARY),
    ops.ElementWiseDifferenceSquare: (lambda a, b: (a - b) ** 2, lambda a, b: (a - b) ** 2, 1.5),
    ops.ElementWiseDivide: (np.divide, truncated_quotient, 0.5),
    ops.ElementWiseLogicalAnd: (None, lambda a, b: bool(a and b), 0),
    ops.ElementWiseLogicalOr: (None, lambda a, b: bool(a or b), 0),
    ops.ElementWiseLogicalXor: (None, lambda a, b: bool(a) != bool(b), 0),
    ops.ElementWiseMax: (np.maximum, max, 0),
    ops.ElementWiseMean: (lambda a, b: (a + b) / 2, lambda a, b: truncated_quotient(a + b, 2), 0.5),
    ops.ElementWiseMin: (np.minimum, min, 0),
    ops.ElementWiseModulusFloor: (np.mod, lambda a, b: b and a % b, 0.5),
    ops.ElementWiseModulusTruncate: (np.fmod, lambda a, b: b and a - b * truncated_quotient(a, b), 0),
    ops.ElementWiseMultiply: (np.multiply, operator.mul, 0.5),
    ops.ElementWiseSubtract: (np.subtract, operator.sub, 0.5),
}


@oracle(*BINARY)
@np.errstate(all="ignore")
def binary(draw, kind):
    (of_floats, of_integers, epsilons), desc = BINARY[kind], kind(**lay_out_all(draw, kind))
    a, b = (values_for(draw, tensor, -3, 4) for tensor in desc.tensors(Kind.INPUT).values())
    result = each(of_integers, exact(a), exact(b)) if is_integral(desc.OutputTensor) else of_floats(exact(a), exact(b))
    return case_of(desc, [a, b], result, epsilons)


@oracle(ops.ElementWiseAdd1)
def add_and_activate(draw, kind):
    activation = random_activation(draw.rng, draw.pick(ACTIVATIONS)) if draw.pick([True, True, False]) else None
    desc = kind(**lay_out_all(draw, kind), FusedActivation=activation)
    a, b = draw.values(desc.ATensor), draw.values(desc.BTensor)
    total, eps = wide(a) + wide(b), epsilon(a.dtype)
    y, error = activate_with_error(activation, total, eps, eps / 2 * total.abs())
    return Case(desc, {"ATensor": a, "BTensor": b}, {"OutputTensor": y.numpy()}, {"OutputTensor": error.numpy()})


COMPARISONS = {
    ops.ElementWiseLogicalEquals: operator.eq,
    ops.ElementWiseLogicalGreaterThan: operator.gt,
    ops.ElementWiseLogicalGreaterThanOrEqual: operator.ge,
    ops.ElementWiseLogicalLessThan: operator.lt,
    ops.ElementWiseLogicalLessThanOrEqual: operator.le,
}


@oracle(*COMPARISONS)
def comparison(draw, kind):
    desc = kind(**lay_out_all(draw, kind, OutputTensor=draw.other_type(TRUTHS)))
    a = values_for(draw, desc.ATensor)
    b = fit(desc.BTensor, np.where(draw.rng.random(a.shape) < 0.3, a, values_for(draw, desc.BTensor)))
    return case_of(desc, [a, b], COMPARISONS[kind](exact(a), exact(b)))


@oracle(ops.ElementWiseIsNan)
def is_nan(draw, kind):
    desc = kind(**lay_out_all(draw, kind, OutputTensor=draw.other_type(TRUTHS)))
    return case_of(desc, [x := values_for(draw, desc.InputTensor)], np.isnan(exact(x)))


@oracle(ops.ElementWiseIsInfinity)
def is_infinity(draw, kind):
    mode, function = draw.pick([("either", np.isinf), ("positive", np.isposinf), ("negative", np.isneginf)])
    desc = kind(**lay_out_all(draw, kind, OutputTensor="uint8"), InfinityMode=mode)
    return case_of(desc, [x := values_for(draw, desc.InputTensor)], function(exact(x)))


@oracle(ops.ElementWiseIf)
def choice(draw, kind):
    desc = kind(**lay_out_all(draw, kind, ConditionTensor="uint8"))
    condition, a, b = (values_for(draw, tensor, -1, 1) for tensor in desc.tensors(Kind.INPUT).values())
    return case_of(desc, [condition, a, b], np.where(condition != 0, exact(a), exact(b)), 0)


BITWISE = {
    ops.ElementWiseBitAnd: np.bitwise_and,
    ops.ElementWiseBitNot: np.invert,
    ops.ElementWiseBitOr: np.bitwise_or,
    ops.ElementWiseBitXor: np.bitwise_xor,
}


def unsigned(values):
    return values.view(f"u{values.itemsize}")


@oracle(*BITWISE)
def bitwise(draw, kind):
    desc = kind(**lay_out_all(draw, kind))
    inputs = {name: values_for(draw, tensor) for name, tensor in desc.tensors(Kind.INPUT).items()}
    result = BITWISE[kind](*map(unsigned, inputs.values())).view(numpy_type(desc.OutputTensor))
    return Case(desc, inputs, {"OutputTensor": result})


@oracle(ops.ElementWiseBitCount)
def bit_count(draw, kind):
    desc = kind(**lay_out_all(draw, kind, OutputTensor=draw.other_type(TRUTHS)))
    x = values_for(draw, desc.InputTensor)
    return case_of(desc, [x], each(int.bit_count, exact(unsigned(x))))


@oracle(ops.ElementWiseBitShiftLeft, ops.ElementWiseBitShiftRight)
def shift(draw, kind):
    desc = kind(**lay_out_all(draw, kind))
    a = draw.values(desc.ATensor)
    b = values_for(draw, desc.BTensor, 0, 8 * a.itemsize + 1)
    function = operator.lshift if kind is ops.ElementWiseBitShiftLeft else operator.rshift
    return case_of(desc, [a, b], each(lambda n, by: function(n, min(by, 100)), exact(a), exact(b)))


@oracle(ops.ElementWiseRound)
def rounding(draw, kind):
    def away_from_zero(x):
        return np.copysign(np.floor(abs(x) + 0.5), x)  # float64 has room for the sum

    modes = [("halves_to_nearest_even", np.rint), ("toward_zero", np.trunc), ("toward_infinity", away_from_zero)]
    mode, function = draw.pick(modes)
    desc = kind(**lay_out_all(draw, kind), RoundingMode=mode)
    return case_of(desc, [x := values_for(draw, desc.InputTensor)], function(exact(x)), 0)


def pick_bounds(draw, kind, tensor):
    """The fields, and the bounds that they stand for."""
    dtype = numpy_type(tensor)
    given = draw.pick([(-1.3, 2.7), (2.5, 6.0), (3.0, 1.0), (-math.inf, 0.1), (-1e30, 1e30), (-200.0, 300.0)])
    with np.errstate(over="ignore"):
        bounds = [saturated(b, dtype) if is_integral(tensor) else float(np.float32(b).astype(dtype)) for b in given]
    if any(field.name == "MinMaxDataType" for field in kind.fields()):
        return {"MinMaxDataType": dtype, "Min": bounds[0], "Max": bounds[1]}, bounds
    return dict(zip(("Min", "Max"), given, strict=True)), bounds


@oracle(ops.ElementWiseClip, ops.ElementWiseClip1, ops.ElementWiseThreshold)
@np.errstate(all="ignore")
def clip(draw, kind):
    tensors, scale_bias = lay_out_all(draw, kind), draw.pick(SCALE_BIASES)
    fields, (low, high) = pick_bounds(draw, kind, tensors["InputTensor"])
    if kind is ops.ElementWiseThreshold:
        fields, high = {"Min": fields["Min"]}, math.inf
    x = values_for(draw, tensors["InputTensor"], coarse=True)
    result = np.maximum(np.minimum(scale_and_bias(x, scale_bias), high), low)
    return case_of(kind(**tensors, **fields, ScaleBias=scale_bias), [x], result, 0)


@oracle(ops.ElementWiseClipGrad, ops.ElementWiseClipGrad1, ops.ActivationReluGrad)
@np.errstate(all="ignore")
def gradient(draw, kind):
    tensors = lay_out_all(draw, kind)
    x, dy = values_for(draw, tensors["InputTensor"]), values_for(draw, tensors["InputGradientTensor"])
    if kind is ops.ActivationReluGrad:
        return case_of(kind(**tensors), [x, dy], np.where(exact(x) > 0, exact(dy), 0), 0)
    fields, (low, high) = pick_bounds(draw, kind, tensors["InputTensor"])
    x = fit(tensors["InputTensor"], np.where(draw.rng.random(x.shape) < 0.1, np.array(high, x.dtype), x))
    if is_integral(tensors["InputTensor"]):  # No element is at a bound that lies beyond the type.
        limits = np.iinfo(x.dtype)
        low, high = -math.inf if fields["Min"] < limits.min else low, math.inf if fields["Max"] > limits.max else high
    result = np.where((exact(x) <= low) | (exact(x) >= high), 0, exact(dy))
    return case_of(kind(**tensors, **fields), [x, dy], result, 0)


def integer_power(x, exponent):
    if exponent >= 0:
        return pow(x, exponent, 2**64)
    return x ** (exponent % 2) if abs(x) == 1 else 0


@oracle(ops.ElementWisePow)
@np.errstate(all="ignore")
def power(draw, kind):
    desc = kind(
        **lay_out_all(draw, kind, ExponentTensor=draw.other_type(kind.data_types)), ScaleBias=draw.pick(SCALE_BIASES)
    )
    x, exponent = values_for(draw, desc.InputTensor, -2, 6, coarse=True), values_for(draw, desc.ExponentTensor, -3, 5)
    base = scale_and_bias(x, desc.ScaleBias)
    if base.dtype == object and is_integral(desc.ExponentTensor):
        return case_of(desc, [x, exponent], each(integer_power, base, exact(exponent)))
    return case_of(desc, [x, exponent], np.power(base.astype(float), wide(exponent).numpy()), LIBRARY)


@oracle(ops.ElementWiseConstantPow)
@np.errstate(all="ignore")
def constant_power(draw, kind):
    exponent = draw.pick([2.0, 3.0, 0.5, -0.5, -1.0, -2.0, -3.0, 1.0, 0.0, 5.0, 1.75, -0.3])
    desc = kind(**lay_out_all(draw, kind), ScaleBias=draw.pick(SCALE_BIASES), Exponent=exponent)
    x = values_for(draw, desc.InputTensor, -2, 6, coarse=True)
    # A lone exponent of 0.5 would make NumPy take a square root, which has other special cases.
    result = np.power(scale_and_bias(x, desc.ScaleBias), np.full(x.shape, desc.Exponent))
    return case_of(desc, [x], result, LIBRARY)


def nearest(number, dtype):
    """Rounds once, which NumPy's own conversions to bfloat16 do not."""
    if not math.isfinite(number) or number == 0:
        return float(number)
    info = ml_dtypes.finfo(dtype)
    step = Fraction(2) ** (max(math.frexp(number)[1] - 1, info.minexp) - info.nmant)
    return float(round(Fraction(number) / step) * step)


@oracle(ops.Cast)
def cast(draw, kind):
    target = draw.pick(["float32", "bfloat16", *(member.name.lower() for member in kind.data_types)])
    desc = kind(**lay_out_all(draw, kind, OutputTensor=target))
    reach = draw.pick([300, 70_000, 1e10, 1e20, 1e-5])
    x = values_for(draw, desc.InputTensor, *((-300, 300) if is_integral(desc.InputTensor) else (-reach, reach)))
    if is_integral(desc.OutputTensor):
        return case_of(desc, [x], exact(x))
    result = each(lambda number: nearest(number, numpy_type(desc.OutputTensor)), exact(x)).astype(float)
    return case_of(desc, [x], result, 0)


@oracle(ops.ValueScale2d)
def value_scale(draw, kind):
    (batch, _, *plane), dtype = draw.sizes(4), draw.data_type(kind)
    sizes = (batch, channels := draw.pick([3, 1, 5]), *plane)
    tensors = {"InputTensor": draw.input(dtype, sizes), "OutputTensor": draw.output(dtype, sizes)}
    desc = kind(**tensors, Scale=draw.pick([1 / 255, -2.0]), Bias=draw.rng.normal(size=channels))
    x = draw.values(desc.InputTensor, 0, 255)
    product, bias = exact(x) * desc.Scale, np.reshape(desc.Bias, (-1, 1, 1))
    error = epsilon(x.dtype) * (abs(product) + abs(bias))
    return Case(desc, {"InputTensor": x}, {"OutputTensor": product + bias}, {"OutputTensor": error})


@oracle(ops.ActivationSwish)
def swish(draw, kind):
    desc = kind(**lay_out_all(draw, kind), SigmoidInputScale=draw.pick([1.0, 1.702, -0.5]))
    x = draw.values(desc.InputTensor, -12, 12)
    inner = wide(x) * desc.SigmoidInputScale
    return case_of(desc, [x], (F.silu(inner) / desc.SigmoidInputScale).numpy(), LIBRARY + inner.abs().numpy() / 2)


@oracle(ops.ActivationHardSwish)
def hard_swish(draw, kind):
    desc = kind(**lay_out_all(draw, kind), Alpha=draw.pick([1 / 6, 0.2, -1.0]), Beta=draw.pick([0.5, 0.3]))
    x = draw.values(desc.InputTensor, -5, 5)
    y = wide(x) * F.hardtanh(desc.Alpha * wide(x) + desc.Beta, 0, 1)
    error = 2 * epsilon(x.dtype) * abs(exact(x))  # of a factor that is at most 1
    return Case(desc, {"InputTensor": x}, {"OutputTensor": y.numpy()}, {"OutputTensor": error})


@oracle(ops.AdamOptimizer)
def adam(draw, kind):
    """PyTorch adds its epsilon after correcting the second moment, so it is given one that is corrected likewise."""
    tensors, step = lay_out_all(draw, kind), draw.pick([1, 2, 10, 200])
    ones = (1,) * len(tensors["GradientTensor"].Sizes)
    tensors["TrainingStepTensor"] = draw.input(draw.pick(["float32", "float16", "uint32"]), ones)
    betas = {"Beta1": draw.pick([0.9, 0.5, 0.0]), "Beta2": draw.pick([0.999, 0.95])}
    desc = kind(**tensors, **betas, LearningRate=draw.pick([1e-3, 0.5]), Epsilon=draw.pick([1e-8, 0.1]))
    inputs = {name: draw.values(tensor) for name, tensor in desc.tensors(Kind.INPUT).items()}
    inputs["InputSecondMomentTensor"] = draw.values(desc.InputSecondMomentTensor, 0.01, 2)
    inputs["TrainingStepTensor"] = fit(desc.TrainingStepTensor, step)

    x, m, v, g, _ = map(wide, inputs.values())
    before, m_terms = x.clone(), desc.Beta1 * m.abs() + (1 - desc.Beta1) * g.abs()
    correction = math.sqrt(1 - desc.Beta2**step)
    options = {"lr": desc.LearningRate, "beta1": desc.Beta1, "beta2": desc.Beta2, "eps": desc.Epsilon / correction}
    options |= {"amsgrad": False, "weight_decay": 0, "maximize": False}
    torch_adam([x], [g], [m], [v], [], [torch.tensor(step - 1.0)], **options)

    eps, rate = epsilon(numpy_type(desc.GradientTensor)), desc.LearningRate * correction / (1 - desc.Beta1**step)
    errors = eps * (before.abs() + 12 * rate * m_terms / (v.sqrt() + desc.Epsilon)), 2 * eps * m_terms, 3 * eps * v
    expected, errors = (dict(zip(kind.tensor_names()[1], map(np.asarray, a), strict=True)) for a in ((x, m, v), errors))
    return Case(desc, inputs, expected, errors)
