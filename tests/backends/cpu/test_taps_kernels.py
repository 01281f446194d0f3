"""The taps kernels that work on groups of rows, at sizes that leave a group, a window or a segment incomplete."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from anydml import ops
from anydml.backends.cpu import taps
from anydml.backends.cpu.codegen import memory
from anydml.backends.cpu.taps import prefetching, separable
from anydml.schema.fields import Kind
from tests.support.accuracy import assert_close, wide
from tests.support.guarded import run
from tests.support.layouts import lay_out, normal
from tests.support.processors import PROCESSORS, use_processor
from tests.support.resampling import axes_between, describe, expected_output

# The sizes of the gradient and of the resized image, and their layout.
WINDOWS = {
    "short rows": ((1, 15, 7, 7), (1, 15, 14, 14), "packed"),
    "rows of one vector and a bit": ((3, 5, 9, 9), (3, 5, 18, 18), "packed"),
    "odd planes": ((1, 7, 11, 53), (1, 7, 29, 131), "packed"),
    "one picture": ((1, 3, 11, 37), (1, 3, 22, 74), "nhwc"),
    "rows without taps": ((1, 7, 30, 70), (1, 7, 9, 21), "packed"),
}
AVX2_WINDOWS = {
    "rows shorter than one vector": ((1, 9, 3, 3), (1, 9, 5, 7), "packed"),  # the only window of one vector
    "rows that barely reach the second vector": ((1, 9, 3, 5), (1, 9, 5, 10), "packed"),
    "short rows": WINDOWS["short rows"],
    "rows of one vector and a bit": WINDOWS["rows of one vector and a bit"],
    "three taps": ((1, 5, 9, 50), (1, 5, 13, 75), "packed"),
    "one plane": ((1, 1, 9, 33), (1, 1, 17, 65), "packed"),
    "three channels": ((2, 3, 6, 30), (2, 3, 8, 40), "nhwc"),
}
HALVING = {
    "twice": ((1, 5, 7, 37), (1, 5, 14, 74), "packed"),
    "a little under twice": ((1, 3, 5, 64), (1, 3, 9, 125), "packed"),
    "a little over twice": ((1, 3, 5, 24), (1, 3, 11, 51), "packed"),
    "one row of several segments": ((1, 1, 1, 9001), (1, 1, 1, 18002), "packed"),
}
SEPARABLE = {
    "odd channels": ((2, 37, 7, 23), (2, 37, 19, 57), "nhwc"),
    "narrow channels": ((1, 11, 5, 40), (1, 11, 20, 160), "nhwc"),
    "many channels": ((1, 75, 3, 9), (1, 75, 12, 33), "nhwc"),
}


def check_gradient(device, rng, sizes, resized, layout):
    """Infinities show whether a lane without a tap, or beyond the row, takes part in a sum."""
    axes = axes_between(sizes, resized)
    desc = describe(rng, ops.ResampleGrad, axes, "linear", layouts=(layout, layout))
    values = normal(rng, desc.InputGradientTensor)
    infinite = rng.random(values.shape) < 0.003
    expected, error = expected_output(ops.ResampleGrad, axes, "linear", values)
    reached = expected_output(ops.ResampleGrad, axes, "linear", infinite)[0] > 0
    (actual,) = run(device, desc, {"InputGradientTensor": np.where(infinite, np.inf, values)}, rng).values()
    assert_close(actual, torch.where(reached, np.inf, expected), error)
    return device.compile(desc).explain()


@pytest.mark.parametrize("name", WINDOWS)
def test_windows(name, rng):
    device = dml.Device("cpu")
    explanation = check_gradient(device, rng, *WINDOWS[name])
    assert "TapsInRegisters" in explanation or device.backend.target.vector_bytes < 64


@pytest.mark.parametrize("name", AVX2_WINDOWS)
def test_windows_with_avx2(name, rng, monkeypatch):
    assert "TapsInRegisters" in check_gradient(use_processor("haswell", monkeypatch), rng, *AVX2_WINDOWS[name])


def avx2_with(kernel, monkeypatch):
    if kernel == "TapsAlongRows":
        monkeypatch.setattr(taps, "launch_in_registers", lambda *_: None)
    return use_processor("haswell", monkeypatch)


@pytest.mark.parametrize("name", HALVING)
def test_rows_that_halve_with_avx2(name, rng, monkeypatch):
    assert "TapsAlongRows" in check_gradient(avx2_with("TapsAlongRows", monkeypatch), rng, *HALVING[name])


@pytest.mark.parametrize("kernel", ["TapsInRegisters", "TapsAlongRows"])
@pytest.mark.parametrize(("mode", "resized"), [("linear", 74), ("nearest_neighbor", 55)])
def test_avx2_keeps_the_sign_of_zero(kernel, mode, resized, rng, monkeypatch):
    """From 55 elements, some outputs have a single tap, which is an odd element of its window."""
    desc = describe(rng, ops.ResampleGrad, axes_between((1, 5, 7, 37), (1, 5, 14, resized)), mode)
    zeros = np.full(desc.InputGradientTensor.Sizes, -0.0, np.float32)
    device = avx2_with(kernel, monkeypatch)
    (actual,) = run(device, desc, {"InputGradientTensor": zeros}, rng).values()
    assert np.signbit(actual).all()
    assert kernel in device.compile(desc).explain()


@pytest.mark.parametrize("kernel", ["TapsInRegisters", "TapsAlongRows"])
def test_maxima_of_rows_that_halve(kernel, rng, monkeypatch):
    source, target = (lay_out(rng, "float32", (1, 5, *plane), "packed") for plane in [(9, 75), (5, 38)])
    window = {"WindowSize": (3, 3), "Strides": (2, 2), "StartPadding": (1, 1), "EndPadding": (1, 1)}
    values = normal(rng, source, mean=-3)
    values[0, -1, 4, 32] = np.nan
    desc = ops.MaxPooling(InputTensor=source, OutputTensor=target, **window)
    device = avx2_with(kernel, monkeypatch)
    (actual,) = run(device, desc, {"InputTensor": values}, rng).values()
    assert_close(actual, F.max_pool2d(wide(values), 3, 2, 1), 0)
    assert kernel in device.compile(desc).explain()


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", SEPARABLE)
def test_segments(name, processor, rng, monkeypatch):
    monkeypatch.setattr(separable, "SEGMENT_ELEMENTS", 64)
    assert "SeparableTaps" in check_gradient(use_processor(processor, monkeypatch), rng, *SEPARABLE[name])


@pytest.mark.parametrize(
    "case",
    [WINDOWS["odd planes"], ((1, 7, 8, 64), (1, 7, 16, 128), "packed"), ((1, 7, 16, 128), (1, 7, 8, 64), "packed")],
    ids=str,
)
def test_as_if_beyond_the_cache(case, rng, monkeypatch):
    monkeypatch.setattr(memory, "STREAMING_BYTES", 0)
    monkeypatch.setattr(prefetching, "PREFETCHING_BYTES", 0)
    check_gradient(dml.Device("cpu"), rng, *case)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("channels", "layout"), [(7, "packed"), (21, "nhwc")])
def test_maxima(channels, layout, dtype, rng):
    tensor = lay_out(rng, dtype, (1, channels, 9, 35), layout)
    window = {"WindowSize": (3, 3), "Strides": (1, 1), "StartPadding": (1, 1), "EndPadding": (1, 1)}
    values = normal(rng, tensor, mean=-3)
    values[0, -1, 4, -1] = np.nan
    desc = ops.MaxPooling(InputTensor=tensor, OutputTensor=tensor, **window)
    (actual,) = run(dml.Device("cpu"), desc, {"InputTensor": values}, rng).values()
    assert_close(actual, F.max_pool2d(wide(values), 3, 1, 1), 0)


def test_threads_that_share_a_row_change_no_bit(rng):
    axes = axes_between((1, 11, 3, 300), (1, 11, 12, 1200))
    desc = describe(rng, ops.ResampleGrad, axes, "linear", layouts=("nhwc", "nhwc"))
    inputs = {name: normal(rng, tensor) for name, tensor in desc.tensors(Kind.INPUT).items()}
    alone, shared = (run(dml.Device("cpu", threads=n), desc, inputs, rng)["OutputGradientTensor"] for n in (1, 2))
    np.testing.assert_array_equal(shared, alone)
    assert_close(shared, *expected_output(ops.ResampleGrad, axes, "linear", *inputs.values()))
