"""Reductions, softmaxes and the normalisations of groups: the documented examples, special values and large sizes."""

import dataclasses
import math

import numpy as np
import pytest
import torch

import anydml as dml
from anydml import TensorDesc, ops
from anydml.schema.validation import validate
from tests.support.examples import example, refused
from tests.support.oracles import Draw, check, oracles, reduction

INF, NAN = math.inf, math.nan


def run(device, kind, x, **attributes):
    x = np.asarray(x, np.float32)
    desc = kind.describe(TensorDesc(x.dtype, x.shape), **attributes).desc
    return device.compile(desc)(InputTensor=x)["OutputTensor"]


@pytest.mark.parametrize(
    ("axes", "sums", "positions"),
    [(0, [[6, 7, 9]], [[1, 2, 1]]), (1, [[6], [7], [9]], [[2], [2], [1]]), (None, [[22]], [[7]])],
)
def test_the_documented_matrix(device, axes, sums, positions):
    x = [[1, 2, 3], [3, 0, 4], [2, 5, 2]]
    assert run(device, ops.Reduce, x, function="sum", axes=axes).tolist() == sums
    assert run(device, ops.Argmax, x, axes=axes, data_type="uint32").tolist() == positions


def test_documented_ties(device):
    assert run(device, ops.Argmax, [3, 2, 1, 2, 3]) == 0
    assert run(device, ops.Argmax, [3, 2, 1, 2, 3], axis_direction="decreasing") == 4
    x = [[[12, 0], [-101, 11]], [[3, 234], [0, -101]]]
    assert run(device, ops.ActivationHardmax1, x, axes=(0, 2)).tolist() == [[[0, 0], [0, 1]], [[0, 1], [0, 0]]]


@pytest.mark.parametrize("axis", [0, 1])
def test_values_that_are_not_finite(device, axis):
    rows = np.tile(np.arange(37, dtype=np.float32), (6, 1))
    rows[0, [3, 20]], rows[1, 36], rows[2, 5], rows[3], rows[4, ::2], rows[5] = NAN, NAN, INF, -INF, -INF, 1e30
    x = np.ascontiguousarray(rows if axis else rows.T)
    t = torch.from_numpy(x)
    for function, expected in ("max", t.amax), ("min", t.amin), ("log_sum_exp", t.logsumexp), ("argmin", t.argmin):
        np.testing.assert_allclose(run(device, ops.Reduce, x, function=function, axes=axis), expected(axis, True), 1e-6)
    for kind, expected in (ops.ActivationSoftmax1, t.softmax), (ops.ActivationLogSoftmax1, t.log_softmax):
        np.testing.assert_allclose(run(device, kind, x, axes=axis), expected(axis), 2e-6)


@pytest.mark.parametrize("kind", [ops.Argmax, ops.Argmin])
@pytest.mark.parametrize(("channels", "first"), [(3, True), (7, False)])
def test_positions_among_few_channels(device, rng, kind, channels, first):
    x = rng.choice([NAN, -INF, INF, *range(5)], (2, channels, 1001)).astype(np.float32)
    expected = reduction.position(x, [1], kind is ops.Argmax, first)
    np.testing.assert_array_equal(run(device, kind, x, axes=1, axis_direction=int(not first)), expected)


@dataclasses.dataclass
class Large(Draw):
    large: tuple = ()

    def sizes(self, rank, most=0):
        return self.large


@pytest.mark.parametrize("sizes", [(3, 90001), (2500, 33), (70, 50, 31)], ids=str)
@pytest.mark.parametrize("kind", [ops.Argmax, ops.ActivationSoftmax1, ops.MeanVarianceNormalization2, ops.Reduce])
def test_sizes_that_threads_share(device, rng, kind, sizes):
    for _ in range(2):
        check(device, oracles()[kind](Large(rng, large=sizes), kind), rng)


@pytest.mark.parametrize("function", dml.ReduceFunction.__members__)
def test_every_function(device, rng, function):
    for _ in range(2):
        check(device, reduction.reduce(Draw(rng), ops.Reduce, function), rng)


def test_each_function_takes_the_types_of_the_catalogue(catalogue):
    for name, types in catalogue["structs"]["DML_REDUCE_OPERATOR_DESC"]["dtypes_by_function"].items():
        for member in dml.TensorDataType:
            desc = ops.Reduce.describe(TensorDesc(member, (2, 3)), function=name).desc
            if member.name in types["InputTensor"]:
                validate(desc, strict=True)
            else:
                with refused("InputTensor"):
                    validate(desc, strict=True)


def test_a_large_mean_does_not_spoil_the_variance(device, rng):
    x = (1000 + rng.normal(size=(4, 768))).astype(np.float32)
    expected = torch.nn.functional.layer_norm(torch.from_numpy(x).double(), [768])
    np.testing.assert_allclose(run(device, ops.MeanVarianceNormalization1, x, axes=-1), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("kind", "field", "changes"),
    [
        (ops.Reduce, "Axes[0]", {"Axes": [4]}),
        (ops.Reduce, "Axes", {"Axes": [3, 3]}),
        (ops.Argmin, "Axes", {"Axes": []}),
        (ops.Reduce, "OutputTensor", {"Axes": [0]}),
        (ops.Reduce, "OutputTensor", {"Function": "argmax"}),
        (ops.ActivationSoftmax1, "Axes[1]", {"Axes": [0, 9]}),
        (ops.MeanVarianceNormalization1, "ScaleTensor", {"ScaleTensor": TensorDesc("float32", (1, 1, 1, 5))}),
        (ops.LpNormalization, "P", {"P": 3}),
        (ops.LpNormalization, "Axis", {"Axis": 4}),
    ],
)
def test_refusals(kind, field, changes):
    with refused(field):
        validate(dataclasses.replace(example(kind), **changes), strict=False)


def test_only_strictness_limits_the_first_softmax_to_two_axes():
    desc = ops.ActivationSoftmax.describe(TensorDesc("float32", (2, 3, 4))).desc
    validate(desc, strict=False)
    with refused("InputTensor", "SOFTMAX1"):
        validate(desc, strict=True)
