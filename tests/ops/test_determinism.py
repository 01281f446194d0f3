"""The same bits on every run and at every thread count, at sizes large enough to be shared among threads."""

import pytest

import anydml as dml
from anydml import ops
from tests.support import normalization, recurrent, resampling
from tests.support.accuracy import assert_same_bits
from tests.support.guarded import dispatch
from tests.support.layouts import lay_out, normal


@pytest.fixture(autouse=True)
def only_native_kernels(device_name):
    if device_name not in ("cpu", "cuda"):
        pytest.skip("this device does one thing at a time")


def check(device, rng, desc, inputs, constants=()):
    """On a GPU the order of a sum may depend on alignment, so there the alignment stays the same."""
    bound, first = {name: values for name, values in inputs.items() if name not in constants}, None
    is_cpu = device.name == "cpu"
    for each in [dml.Device("cpu", threads=threads) for threads in (1, 2, 5)] if is_cpu else [device] * 3:
        op = each.compile(desc, constants={name: inputs[name] for name in constants})
        for _ in range(2):
            outputs = dispatch(op, desc, bound, rng if is_cpu else None)  # with `rng`, at other alignments each time
            first = first or outputs
            for name, values in outputs.items():
                assert_same_bits(values, first[name], f"{name} on {each}")


@pytest.mark.parametrize(
    ("kind", "dtype", "layout"),
    [(ops.ActivationLeakyRelu, "float32", "packed"), (ops.ActivationGelu, "float16", "padded")],
)
def test_activation(device, rng, kind, dtype, layout):
    tensor = lay_out(rng, dtype, (601, 1003), layout)
    check(device, rng, kind(InputTensor=tensor, OutputTensor=tensor), {"InputTensor": normal(rng, tensor)})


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
def test_batch_normalization(device, rng, kind, sizes, layout):
    check(device, rng, *normalization.make_case(rng, kind, sizes, [1], layouts=layout))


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
def test_resample_gradient(device, rng, sampling, original, resized, layout):
    axes = resampling.axes_between(original, resized)
    desc = resampling.describe(rng, ops.ResampleGrad, axes, sampling, layouts=(layout, layout))
    check(device, rng, desc, {"InputGradientTensor": normal(rng, desc.InputGradientTensor)})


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
def test_gru(device, rng, sizes, direction, linear, constants):
    check(device, rng, *recurrent.make_case(rng, sizes, direction, LinearBeforeReset=linear), constants)
