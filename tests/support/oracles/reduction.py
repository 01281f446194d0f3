"""Reductions, softmaxes and the normalisations of groups, by NumPy and PyTorch."""

import math

import numpy as np
import torch
import torch.nn.functional as F

from anydml import ReduceFunction, ops
from anydml.schema.data_types import FLOATS, INDICES, NUMBERS
from tests.support.accuracy import SUM, epsilon, wide
from tests.support.activations import ACTIVATIONS, activate_with_error, random_activation
from tests.support.layouts import fit
from tests.support.oracles import Case, oracle

RANKS = range(1, 9)


def pick_axes(draw, rank):
    return [rank - 1] if draw.plain else draw.rng.permutation(rank)[: draw.integer(1, rank)].tolist()


def reduced(sizes, axes):
    return [1 if axis in axes else size for axis, size in enumerate(sizes)]


def as_rows(function, x, axes):
    """Applies a function of the last axis over several. It keeps that axis, or leaves it with size 1."""
    order = [axis for axis in range(x.ndim) if axis not in axes] + sorted(axes)
    moved = np.transpose(x, order)
    rows = moved.reshape(-1, math.prod(x.shape[axis] for axis in axes))
    result = np.asarray(function(np.ascontiguousarray(rows)))
    shape = moved.shape if result.shape == rows.shape else moved.shape[: x.ndim - len(axes)] + (1,) * len(axes)
    return np.transpose(result.reshape(shape), np.argsort(order))


def widened(x):
    return x if x.dtype.kind in "iu" else x.astype(np.float64)


def with_ties(draw, tensor):
    values = draw.values(tensor)
    return fit(tensor, draw.rng.choice(values.ravel()[:5], values.shape)) if draw.chance() else values


def position(x, axes, largest, first=True):
    find = np.argmax if largest else np.argmin
    return as_rows(lambda r: find(r, 1) if first else r.shape[1] - 1 - find(r[:, ::-1], 1), widened(x), axes)


@oracle(ops.Argmax, ops.Argmin)
def argument(draw, kind):
    source = draw.input(draw.data_type(kind), sizes := draw.sizes(draw.rank(RANKS)))
    axes, first, x = pick_axes(draw, len(sizes)), draw.chance(), with_ties(draw, source)
    target = draw.output(draw.other_type(INDICES), reduced(sizes, axes))
    desc = kind(InputTensor=source, OutputTensor=target, Axes=axes, AxisDirection=int(not first))
    return Case(desc, {"InputTensor": x}, {"OutputTensor": position(x, axes, kind is ops.Argmax, first)})


@oracle(ops.Reduce)
def reduce(draw, kind, function=None):
    function = function or draw.pick(["MAX", *ReduceFunction.__members__])
    is_positional = function.startswith("ARG")
    types = FLOATS + INDICES if function in ("L1", "MULTIPLY", "SUM", "SUM_SQUARE") else FLOATS
    dtype = draw.wanted_type or draw.other_type(NUMBERS if function.endswith(("MAX", "MIN")) else types)
    source = draw.input(dtype, sizes := draw.sizes(draw.rank(RANKS)))
    axes = tuple(pick_axes(draw, len(sizes)))
    target = draw.output(draw.other_type(INDICES) if is_positional else dtype, reduced(sizes, axes))
    desc = kind(Function=function, InputTensor=source, OutputTensor=target, Axes=axes)
    is_float = "float" in dtype
    x = draw.values(source, 0.9, 1.1) if is_float and function in ("MULTIPLY", "LOG_SUM") else with_ties(draw, source)
    if is_positional:
        return Case(desc, {"InputTensor": x}, {"OutputTensor": position(x, axes, function == "ARGMAX")})
    expected, scale = _reduce(function, widened(x), axes)
    errors = {"OutputTensor": epsilon(x.dtype) * scale} if is_float else {}
    return Case(desc, {"InputTensor": x}, {"OutputTensor": expected}, errors)


def _reduce(function, x, axes):
    """The result, and its error in epsilons."""

    def total(terms):
        return terms.sum(axes, x.dtype, keepdims=True)

    count = math.prod(x.shape[axis] for axis in axes)
    match function:
        case "MAX" | "MIN":
            return getattr(x, function.lower())(axes, keepdims=True), 0
        case "SUM" | "L1":
            return total(abs(x) if function == "L1" else x), SUM * total(abs(x))
        case "AVERAGE":
            return total(x) / count, (SUM + 0.5) * total(abs(x)) / count
        case "SUM_SQUARE" | "L2":
            result = np.sqrt(total(x * x)) if function == "L2" else total(x * x)
            return result, (SUM + 0.5) * result
        case "MULTIPLY":
            return (result := x.prod(axes, x.dtype, keepdims=True)), count / 2 * abs(result)
        case "LOG_SUM":
            return (result := np.log(total(x))), SUM + 2 * abs(result)
    result = torch.logsumexp(wide(x), axes, keepdim=True).numpy()
    return result, SUM + 2 + np.ptp(x) / 2 + 2 * (abs(result) + math.log(count))


@oracle(ops.ActivationSoftmax, ops.ActivationLogSoftmax, ops.ActivationHardmax)
@oracle(ops.ActivationSoftmax1, ops.ActivationLogSoftmax1, ops.ActivationHardmax1)
def softmax(draw, kind):
    sizes, dtype, takes_axes = draw.sizes(draw.rank(RANKS)), draw.data_type(kind), kind.type_name.endswith("1")
    if draw.plain:
        sizes = (*[1] * (len(sizes) - 2), *sizes[-2:])
    axes, source = pick_axes(draw, len(sizes)) if takes_axes else [len(sizes) - 1], draw.input(dtype, sizes)
    desc = kind(InputTensor=source, OutputTensor=draw.output(dtype, sizes), **{"Axes": axes} if takes_axes else {})
    x = with_ties(draw, source) if draw.chance() else draw.values(source, 990, 1000)
    spread = np.ptp(widened(x))  # subtracting the largest value rounds by half an epsilon of this
    if "HARDMAX" in kind.type_name:
        expected, scale = as_rows(lambda rows: np.eye(rows.shape[1])[rows.argmax(1)], widened(x), axes), 0
    elif "LOG" in kind.type_name:
        expected = as_rows(lambda rows: wide(rows).log_softmax(1), x, axes)
        scale = SUM + 2 + spread + 2 * abs(expected)
    else:
        expected = as_rows(lambda rows: wide(rows).softmax(1), x, axes)
        scale = (SUM + 5 + spread) * expected
    return Case(desc, {"InputTensor": x}, {"OutputTensor": expected}, {"OutputTensor": epsilon(x.dtype) * scale})


@oracle(ops.MeanVarianceNormalization, ops.MeanVarianceNormalization1, ops.MeanVarianceNormalization2)
def mean_variance(draw, kind):
    sizes, dtype = draw.sizes(draw.rank(kind.ranks)), draw.data_type(kind)
    centres, divides, axes = True, draw.chance(), pick_axes(draw, len(sizes))
    if kind is ops.MeanVarianceNormalization:
        axes = draw.pick([[1, 2, 3], [2, 3]])
        fields = {"CrossChannel": 1 in axes, "NormalizeVariance": divides}
    elif kind is ops.MeanVarianceNormalization1:
        fields = {"Axes": axes, "NormalizeVariance": divides}
    else:
        fields = {"Axes": axes, "UseMean": (centres := draw.chance()), "UseVariance": divides}
    tensors = {"InputTensor": draw.input(dtype, sizes)}
    for name in (name for name in ("ScaleTensor", "BiasTensor") if draw.chance()):
        tensors[name] = draw.input(dtype, [size if draw.chance() else 1 for size in sizes])
    activation = random_activation(draw.rng, draw.pick(ACTIVATIONS)) if draw.chance() else None
    fields |= {
        "OutputTensor": draw.output(dtype, sizes),
        "Epsilon": draw.pick([1e-5, 0.1]),
        "FusedActivation": activation,
    }
    desc, inputs = kind(**tensors, **fields), {name: draw.values(tensor) for name, tensor in tensors.items()}

    x, eps = wide(inputs["InputTensor"]), epsilon(dtype if dtype == "float64" else "float32")
    centred = x - x.mean(axes, keepdim=True) if centres else x
    gain = 1 / (centred.square().mean(axes, keepdim=True) + desc.Epsilon).sqrt() if divides else 1
    normalise = F.layer_norm if centres else F.rms_norm
    y = as_rows(lambda r: normalise(wide(r), r.shape[1:], eps=desc.Epsilon), x.numpy(), axes) if divides else centred
    y, scale, bias = wide(y), wide(inputs.get("ScaleTensor", 1)), wide(inputs.get("BiasTensor", 0))
    of_mean = (SUM + 0.5) * eps * x.abs().mean(axes, keepdim=True) * gain if centres else 0
    error = (of_mean + (SUM + 3) * eps * y.abs()) * scale.abs() + eps * (y * scale + bias).abs()
    expected, error = activate_with_error(activation, y * scale + bias, eps, error)
    return Case(desc, inputs, {"OutputTensor": expected.numpy()}, {"OutputTensor": error})


@oracle(ops.LpNormalization)
def lp_normalization(draw, kind):
    sizes, dtype = draw.sizes(draw.rank(RANKS)), draw.data_type(kind)
    fields = {"Axis": draw.integer(0, len(sizes) - 1), "Epsilon": draw.pick([1e-5, 1.5]), "P": draw.pick([2, 1])}
    desc = kind(InputTensor=draw.input(dtype, sizes), OutputTensor=draw.output(dtype, sizes), **fields)
    x = draw.values(desc.InputTensor)
    expected = F.normalize(wide(x), desc.P, desc.Axis, desc.Epsilon).numpy()
    errors = {"OutputTensor": (SUM + 1) * epsilon(x.dtype) * abs(expected)}
    return Case(desc, {"InputTensor": x}, {"OutputTensor": expected}, errors)
