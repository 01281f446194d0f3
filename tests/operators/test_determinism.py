"""The same bits on every run and at every thread count, at sizes large enough to be shared among threads."""

import pytest
from support import normalization, recurrent, resampling
from support.accuracy import assert_same_bits
from support.guarded import dispatch
from support.layouts import lay_out, normal

import anydml as dml
from anydml import ops


def check(rng, desc, inputs, constants=()):
    bound, first = {name: values for name, values in inputs.items() if name not in constants}, None
    for threads in 1, 2, 5:
        op = dml.Device("cpu", threads=threads).compile(desc, constants={name: inputs[name] for name in constants})
        for _ in range(2):
            outputs = dispatch(op, desc, bound, rng)  # at other alignments each time
            first = first or outputs
            for name, values in outputs.items():
                assert_same_bits(values, first[name], f"{name} on {threads} threads")


@pytest.mark.parametrize(
    ("kind", "dtype", "layout"),
    [(ops.ActivationLeakyRelu, "float32", "packed"), (ops.ActivationGelu, "float16", "padded")],
)
def test_activation(rng, kind, dtype, layout):
    tensor = lay_out(rng, dtype, (601, 1003), layout)
    check(rng, kind(InputTensor=tensor, OutputTensor=tensor), {"InputTensor": normal(rng, tensor)})


@pytest.mark.parametrize(
    ("kind", "sizes", "layout"),
    [
        (ops.BatchNormalizationGrad, (8, 32, 56, 55), "packed"),
        (ops.BatchNormalizationGrad, (32, 500, 7, 7), "packed"),
        (ops.BatchNormalizationGrad, (3, 1, 500, 501), "packed"),
        (ops.BatchNormalizationGrad, (4, 3, 250, 251), "nhwc"),
        (ops.BatchNormalizationGrad, (8, 256, 20, 19), "nhwc"),
        (ops.BatchNormalizationTraining, (4, 3, 250, 251), "packed"),
        (ops.BatchNormalizationTrainingGrad, (8, 24, 60, 61), "nhwc"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_batch_normalization(rng, kind, sizes, layout):
    check(rng, *normalization.make_case(rng, kind, sizes, [1], layouts=layout))


@pytest.mark.parametrize(
    ("sampling", "original", "resized", "layout"),
    [
        ("nearest", (2, 32, 56, 56), (2, 32, 112, 112), "packed"),
        ("linear", (2, 32, 56, 56), (2, 32, 112, 112), "packed"),
        ("linear", (1, 1, 500, 601), (1, 1, 777, 1000), "packed"),
        ("linear", (2, 64, 50, 50), (2, 64, 75, 75), "nhwc"),
    ],
    ids=str,
)
def test_resample_gradient(rng, sampling, original, resized, layout):
    axes = resampling.axes_between(original, resized)
    desc = resampling.describe(rng, ops.ResampleGrad, axes, sampling, layouts=(layout, layout))
    check(rng, desc, {"InputGradientTensor": normal(rng, desc.InputGradientTensor)})


@pytest.mark.parametrize(
    ("sizes", "direction", "linear", "constants"),
    [
        ((40, 1, 256, 256), "forward", True, recurrent.WEIGHTS),
        ((30, 2, 64, 300), "backward", False, ()),
        ((12, 37, 128, 128), "forward", False, recurrent.WEIGHTS),
        ((12, 16, 128, 200), "bidirectional", True, ()),
    ],
    ids=["batch 1", "batch 2", "batch 37", "bidirectional"],
)
def test_gru(rng, sizes, direction, linear, constants):
    check(rng, *recurrent.make_case(rng, sizes, direction, LinearBeforeReset=linear), constants)
