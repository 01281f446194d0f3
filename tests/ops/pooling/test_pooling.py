"""Pooling, folding and local response normalisation: the documented examples, corners, refusals and larger sizes."""

import dataclasses

import numpy as np
import pytest
from torch.nn import functional

import anydml as dml
from anydml import TensorDesc, ops
from anydml.ops.pooling import window_access
from tests.support.accuracy import assert_close, wide
from tests.support.applying import applied
from tests.support.examples import counting, example, noise, refused
from tests.support.oracles import Draw, check, oracles
from tests.support.oracles.windows import Geometry

NAN, INF, HUGE = np.nan, np.inf, 2**32 - 1


def plane(rows, dtype=np.float32):
    return np.array([[rows]], dtype)


def test_documented_pooling_examples(device):
    window = {"window_size": 2, "include_padding": True}
    assert applied(device, ops.AveragePooling, counting(1, 1, 3, 3) + 1, **window)[0].tolist() == [[[[3, 4], [6, 7]]]]
    (spread,) = applied(device, ops.AveragePoolingGrad, plane([[1, 2], [3, 4]]), sizes=(1, 1, 3, 3), **window)
    assert spread.tolist() == [[[[0.25, 0.75, 0.5], [1, 2.5, 1.5], [0.75, 1.75, 1]]]]
    x = plane([[1, 2, 3], [2, 4, 2], [5, 6, 7]])
    values, indices = applied(device, ops.MaxPooling2, x, window_size=2, with_indices=True)
    assert (values.tolist(), indices.tolist()) == ([[[[4, 4], [6, 7]]]], [[[[4, 4], [7, 8]]]])
    (gradient,) = applied(device, ops.MaxPoolingGrad, x, plane([[1, 2], [4, 5]]), window_size=2)
    assert gradient.tolist() == [[[[0, 0, 0], [0, 3, 0], [0, 4, 5]]]]


def test_documented_folding_examples(device):
    window = {"window_sizes": 3, "start_padding": (1, 0), "end_padding": (1, 0)}
    (folded,) = applied(device, ops.Fold, counting(1, 18, 8), sizes=(1, 2, 4, 4), **window)
    assert folded[0, 0].tolist() == [[26, 70, 102, 60], [78, 183, 231, 129], [84, 195, 243, 135], [82, 182, 214, 116]]
    assert folded[0, 1, -1].tolist() == [226, 470, 502, 260]
    (columns,) = applied(device, ops.Unfold, counting(1, 1, 5, 5), **window)
    assert columns.shape == (1, 9, 15)
    assert columns[0, 1].tolist() == [0, 0, 0, 1, 2, 3, 6, 7, 8, 11, 12, 13, 16, 17, 18]
    assert columns[0, 8].tolist() == [7, 8, 9, 12, 13, 14, 17, 18, 19, 22, 23, 24, 0, 0, 0]


def test_nan_and_infinities_in_max_pooling(device):
    x, window = plane([[NAN, 1, 2, NAN, NAN, NAN, -INF, -INF, INF, 3]]), {"window_size": (1, 2), "strides": 2}
    expected = plane([[NAN, NAN, NAN, -INF, INF]])
    np.testing.assert_array_equal(applied(device, ops.MaxPooling, x, **window)[0], expected)
    columns = np.ascontiguousarray(x.swapaxes(2, 3))
    np.testing.assert_array_equal(
        applied(device, ops.MaxPooling, columns, window_size=(2, 1), strides=2)[0].ravel(), expected.ravel()
    )
    values, indices = applied(device, ops.MaxPooling1, x, **window, with_indices=True)
    np.testing.assert_array_equal(values, expected)
    assert indices.ravel().tolist() == [0, 3, 4, 6, 8]


def test_windows_of_nothing_but_padding(device):
    x, window = plane([[-5, -7]]), {"window_size": 1, "start_padding": (0, 1)}
    assert applied(device, ops.AveragePooling, x, **window, include_padding=False)[0].ravel().tolist() == [0, -5, -7]
    assert applied(device, ops.MaxPooling, x, **window)[0].ravel().tolist() == [-INF, -5, -7]
    assert applied(device, ops.MaxPooling, x.astype(np.int8), **window)[0].ravel().tolist() == [-128, -5, -7]
    values, indices = applied(device, ops.MaxPooling1, x, **window, with_indices=True)
    assert indices.ravel().tolist() == [HUGE, 0, 1]
    np.testing.assert_array_equal(applied(device, ops.MaxUnpooling, values, indices, sizes=x.shape)[0], x)


def test_a_vast_window_costs_no_more_than_its_input(device):
    x, window = counting(1, 2, 3, 3), {"window_size": 2**29, "strides": 2**28, "start_padding": 2**29 - 2}
    assert applied(device, ops.AveragePooling, x, **window, include_padding=False)[0].ravel().tolist() == [2, 11]
    assert applied(device, ops.MaxPooling1, x, **window, with_indices=True)[1].ravel().tolist() == [4, 13]
    assert applied(device, ops.MaxPoolingGrad, x, x[..., 1:2, 1:2].copy(), **window)[0].sum() == 17
    (normalized,) = applied(device, ops.LocalResponseNormalization, x, local_size=HUGE, alpha=HUGE, beta=1, bias=0)
    np.testing.assert_allclose(normalized, x / (x * x).sum(1), 1e-6)


WINDOWED = [ops.AveragePooling1, ops.AveragePoolingGrad, ops.MaxPooling, ops.QuantizedLinearAveragePooling]


@pytest.mark.parametrize("kind", WINDOWED)
def test_windows_too_many_for_tables(device, rng, monkeypatch, kind):
    monkeypatch.setattr(window_access, "MAX_TABLE", 0)
    for _ in range(2):
        check(device, oracles()[kind](Draw(rng), kind), rng)


@pytest.mark.parametrize("kind", [*WINDOWED, ops.MaxPooling2, ops.MaxPoolingGrad, ops.Fold, ops.Unfold])
def test_sizes_for_threads(device, rng, kind):
    check(device, oracles()[kind](Draw(rng), kind, Geometry.even((2, 19, 37, 45), 3, 2, 1)), rng)


@pytest.mark.parametrize("kind", WINDOWED)
def test_many_small_planes(device, rng, kind):
    geometry = Geometry((3, 7, 9, 13), [3, 4], [2, 1], [1, 1], [3, 1], [0, 2])
    check(device, oracles()[kind](Draw(rng, plain=True), kind, geometry), rng)


def test_the_functions_against_pytorchs():
    x = noise(2, 9, 8, 5).transpose(0, 3, 1, 2)
    window, in_torch = {"window_size": 3, "strides": 2, "start_padding": 1, "end_padding": 1}, (wide(x), 3, 2, 1)
    values, absent = dml.max_pooling2(x, **window)
    assert absent is None and values.transpose(0, 2, 3, 1).flags.c_contiguous
    assert_close(values, functional.max_pool2d(*in_torch))
    for padded in True, False:
        expected = functional.avg_pool2d(*in_torch, count_include_pad=padded)
        assert_close(dml.average_pooling(x, **window, include_padding=padded), expected, 1e-6)
    assert_close(dml.lp_pooling(x[0], window_size=2), functional.lp_pool1d(wide(x[0]), 2, 2, 1), 1e-6)
    columns = dml.unfold(x, window_sizes=(2, 3), dilations=2)
    assert_close(columns, functional.unfold(wide(x), (2, 3), 2))
    expected = functional.fold(wide(columns), x.shape[2:], (2, 3), 2)
    assert_close(dml.fold(columns, sizes=x.shape, window_sizes=(2, 3), dilations=2), expected, 1e-5)
    expected = functional.local_response_norm(wide(x), 3, alpha=0.5)
    assert_close(dml.local_response_normalization(x, local_size=3, alpha=0.5), expected, 1e-6)
    assert dml.upsample_2d(x, scale_size=(3, 2), interpolation_mode="linear").shape == (2, 5, 18, 24)


def test_quantized_pooling_takes_vectors_for_channels():
    x, scales = np.array([[[[10, 13]], [[10, 13]]]], np.uint8), np.array([1, 100], np.float32)
    one, zero = np.ones(1, np.float32), np.array([-3], np.int8)
    y = dml.quantized_linear_average_pooling(x, scales, None, one, zero, window_size=(1, 2), include_padding=False)
    assert (y.dtype, y.ravel().tolist()) == (np.int8, [9, 127])


def test_antialiasing_starts_below_one_half(device):
    x = noise(1, 2, 12, 40)
    options = {"interpolation_mode": "linear", "rounding_direction": "increasing", "antialiased": True}
    for sizes, widens in ((6, 20), False), ((5, 3), True):
        expected = functional.interpolate(wide(x), sizes, mode="bilinear", antialias=widens)
        assert_close(applied(device, ops.Resample3, x, sizes=(1, 2, *sizes), **options)[0], expected, 1e-6)


def floats(*sizes):
    return TensorDesc("float32", sizes)


@pytest.mark.parametrize(
    ("kind", "changes", "field"),
    [
        (ops.MaxPooling2, {"Strides": (1, 0)}, "Strides[1]"),
        (ops.MaxPooling2, {"Strides": (1, 1, 1)}, "Strides"),
        (ops.MaxPooling2, {"Dilations": (HUGE, 1)}, "Dilations[0]"),
        (ops.MaxPooling2, {"Dilations": (4, 1)}, "WindowSize"),
        (ops.MaxPooling2, {"WindowSize": (0, 2)}, "WindowSize"),
        (ops.MaxPooling2, {"WindowSize": (2, HUGE)}, "WindowSize"),
        (ops.MaxPooling2, {"StartPadding": (0, HUGE)}, "StartPadding[1]"),
        (ops.MaxPooling2, {"StartPadding": (0, 2**29), "EndPadding": (0, 2**29)}, "InputTensor"),
        (ops.MaxPooling2, {"Strides": (2, 2)}, "OutputTensor"),
        (ops.MaxPooling2, {"OutputIndicesTensor": TensorDesc("uint32", (2, 3, 3, 4))}, "OutputIndicesTensor"),
        (ops.MaxPooling2, {"InputTensor": floats(4, 6)}, "InputTensor"),
        (ops.LpPooling, {"P": 0}, "P"),
        (ops.AveragePoolingGrad, {"OutputGradientTensor": floats(2, 3, 4, 7)}, "InputGradientTensor"),
        (ops.MaxPoolingGrad, {"OutputGradientTensor": floats(2, 3, 4, 7)}, "OutputGradientTensor"),
        (ops.MaxUnpooling, {"IndicesTensor": TensorDesc("uint32", (2, 3, 4, 5))}, "IndicesTensor"),
        (ops.QuantizedLinearAveragePooling, {"OutputScaleTensor": floats(3)}, "OutputScaleTensor"),
        (ops.Fold, {"WindowSizes": (2, 3)}, "InputTensor"),
        (ops.Unfold, {"WindowSizes": (2, 3)}, "OutputTensor"),
        (ops.Unfold, {"WindowSizes": (2,)}, "WindowSizes"),
        (ops.LocalResponseNormalization, {"LocalSize": 0}, "LocalSize"),
        (ops.Upsample2D, {"ScaleSize": (0, 1)}, "ScaleSize"),
        (ops.Upsample2D, {"ScaleSize": (3, 2)}, "OutputTensor"),
        (ops.Upsample2D, {"ScaleSize": (HUGE, HUGE)}, "OutputTensor"),
        (ops.Resample3, {"Scales": (1, 1, 1, 0)}, "Scales"),
        (
            ops.Resample3,
            {"InputTensor": floats(1, 1, 1, 2**20), "OutputTensor": floats(1, 1, 1, 2**20), "Scales": (1, 1, 1, 1e-9)},
            "Scales[3]",
        ),
    ],
)
def test_refusals(kind, changes, field):
    with refused(field):
        dml.Device("reference").compile(dataclasses.replace(example(kind), **changes))


def test_32_bit_indices_must_reach_every_element():
    desc, _ = ops.MaxPooling1.describe(floats(2, 2, 2**15, 2**15), window_size=1, with_indices=True)
    assert desc.OutputIndicesTensor.DataType.name == "UINT64"
    narrow = dataclasses.replace(desc, OutputIndicesTensor=TensorDesc("uint32", desc.OutputTensor.Sizes))
    with refused("OutputIndicesTensor"):
        dml.Device("reference").compile(narrow)


def test_bad_arguments_of_the_functions():
    with refused("InputTensor"):
        dml.max_pooling(noise(4, 4), window_size=2)
    with refused("WindowSize"):
        dml.max_pooling(noise(1, 1, 4, 4), window_size=5)
    with refused("Strides"):
        dml.unfold(noise(1, 1, 4, 4), window_sizes=2, strides=0)
