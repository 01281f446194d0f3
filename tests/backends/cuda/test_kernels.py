"""Each way in which a loop or taps can run, on small cases that the interpreter can afford."""

from dataclasses import replace

import numpy as np
import pytest

from anydml import TensorDesc, ops
from anydml.backends.cuda.codegen import builder
from anydml.backends.cuda.loops import reduction_tiling, tiling
from tests.support import normalization, resampling
from tests.support.accuracy import assert_close, epsilon, wide
from tests.support.activations import ACTIVATIONS, activate_with_error, random_activation, short_name
from tests.support.gpu import Pretended
from tests.support.guarded import dispatch
from tests.support.layouts import fit, lay_out, normal


@pytest.fixture(params=["32-bit", "64-bit"])
def index_width(request, monkeypatch):
    if request.param == "64-bit":
        monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", 0)


def run(gpu, rng, desc, inputs, kernels):
    op = gpu.compile(desc)
    assert [line.split()[1] for line in op.explain().splitlines() if line.startswith("  kernel")] == kernels
    return dispatch(op, desc, inputs, rng)


def check_activation(gpu, rng, desc, x):
    (y,) = run(gpu, rng, desc, {"InputTensor": x}, ["elementwise"]).values()
    assert_close(y, *activate_with_error(desc, wide(x), epsilon(x.dtype)))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("kind", ACTIVATIONS, ids=short_name)
def test_each_formula(gpu, rng, kind, dtype):
    values = [*np.linspace(-14, 14, 201), 0.0, -0.0, 1e-40, -1e-6, np.inf, -np.inf, np.nan]
    tensor = TensorDesc(dtype, (len(values),))
    desc = random_activation(rng, kind, InputTensor=tensor, OutputTensor=tensor)
    check_activation(gpu, rng, desc, fit(tensor, values))


@pytest.mark.parametrize(
    ("sizes", "source", "target"),
    [
        ((1,), "packed", "packed"),
        ((3, 1031), "packed", "packed"),
        ((5, 7, 80), "padded", "packed"),
        ((2, 70, 5, 9), "packed", "nhwc"),
        ((4, 5, 6), "broadcast", "strided"),
    ],
    ids=str,
)
def test_elementwise_layouts(gpu, rng, index_width, sizes, source, target):
    source, target = (lay_out(rng, "bfloat16", sizes, layout) for layout in (source, target))
    check_activation(gpu, rng, ops.ActivationLeakyRelu(InputTensor=source, OutputTensor=target), normal(rng, source))


def test_integers_saturate(gpu, rng):
    tensor, x = TensorDesc("int8", (5,)), np.array([-128, -3, 0, 3, 127], np.int8)
    desc = ops.ActivationShrink(InputTensor=tensor, OutputTensor=tensor, Bias=-10.5, Threshold=1)
    (y,) = run(gpu, rng, desc, {"InputTensor": x}, ["elementwise"]).values()
    assert y.tolist() == [-128, -13, 0, 13, 127]


GRADIENT, TRAINING = ops.BatchNormalizationGrad, ops.BatchNormalizationTraining
ROWS, COLUMNS = "row_reduction", "column_reduction"


@pytest.mark.parametrize(
    ("kind", "sizes", "layout", "kernels"),
    [
        (GRADIENT, (3, 5, 6, 7), "packed", [ROWS]),
        (GRADIENT, (9, 7, 13, 13), "packed", [ROWS]),
        (GRADIENT, (3, 2, 60, 61), "packed", [ROWS, ROWS]),
        (GRADIENT, (3, 70, 5, 9), "nhwc", [COLUMNS, COLUMNS]),
        (GRADIENT, (4, 3, 32, 32), "nhwc", [COLUMNS, COLUMNS]),
        (TRAINING, (2, 21, 18, 18), "nhwc", [COLUMNS, COLUMNS, COLUMNS, COLUMNS, "elementwise"]),
        (GRADIENT, (33, 12, 7, 7), "packed", [COLUMNS, ROWS]),
        (GRADIENT, (90, 3, 7, 7), "packed", [COLUMNS, ROWS]),
        (TRAINING, (2, 3, 40, 41), "packed", [ROWS]),
        (TRAINING, (3, 2, 60, 61), "packed", [ROWS, ROWS, ROWS, ROWS, "elementwise"]),
        (ops.BatchNormalizationTrainingGrad, (3, 70, 5, 9), "nhwc", [COLUMNS, COLUMNS, "elementwise"]),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_reductions(gpu, rng, monkeypatch, index_width, kind, sizes, layout, kernels):
    monkeypatch.setattr(tiling, "SMALL_LOOP", 9000)
    monkeypatch.setattr(reduction_tiling, "MAX_HELD", 4)
    desc, inputs = normalization.make_case(rng, kind, sizes, [1], layouts=layout)
    outputs = run(gpu, rng, desc, inputs, kernels)
    for name, (expected, error) in normalization.expected_outputs(desc, inputs).items():
        assert_close(outputs[name], expected, error, name)


ALONG, ACROSS = "taps_along_rows", "taps_across_rows"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("original", "resized", "layout", "kernels"),
    [
        ((2, 3, 8, 16), (2, 3, 16, 32), "packed", [ALONG]),
        ((1, 2, 6, 150), (1, 2, 9, 227), "padded", [ALONG]),
        ((1, 1, 9, 3, 8), (1, 1, 18, 6, 16), "packed", [ALONG]),
        ((1, 3, 5, 6), (1, 3, 10, 12), "nhwc", [ALONG]),
        ((1, 128, 9, 3), (1, 128, 18, 6), "nhwc", [ACROSS]),
        ((1, 21, 3, 8), (1, 21, 6, 16), "nhwc", [ALONG]),
        ((1, 12, 2, 2), (1, 12, 16, 16), "nhwc", [ACROSS]),
        ((1, 2, 3, 2), (1, 2, 3, 90), "packed", [ALONG, ALONG]),
        ((2, 4, 13, 13), (2, 4, 26, 26), "packed", [ALONG]),
        ((3, 2, 7, 9), (3, 2, 21, 27), "packed", [ALONG]),
        ((4, 3, 5, 70), (4, 3, 8, 141), "padded", [ALONG]),
        ((1, 4, 9, 3, 5), (1, 4, 18, 6, 11), "packed", [ALONG]),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_taps(gpu, rng, index_width, original, resized, layout, kernels, dtype):
    axes = resampling.axes_between(original, resized)
    desc = resampling.describe(rng, ops.ResampleGrad, axes, "linear", dtype, (layout, layout))
    values = normal(rng, desc.InputGradientTensor)
    expected, error = resampling.expected_output(ops.ResampleGrad, axes, "linear", values)
    values.flat[[0, values.size // 3, -1]] = np.inf  # a padding tap of weight zero would spread these as NaN
    shares, _ = resampling.expected_output(ops.ResampleGrad, axes, "linear", np.isinf(values).astype(dtype))
    (result,) = run(gpu, rng, desc, {"InputGradientTensor": values}, kernels).values()
    assert_close(result, np.where(shares > 0, np.inf, expected), error)


def test_taps_that_are_far_apart(gpu, rng):
    axes = resampling.axes_between((2, 900), (2, 20))
    desc = resampling.describe(rng, ops.Resample1, axes, "linear")
    values = normal(rng, desc.InputTensor)
    (result,) = run(gpu, rng, desc, {"InputTensor": values}, [ACROSS]).values()
    assert_close(result, *resampling.expected_output(ops.Resample1, axes, "linear", values))


def test_a_window_that_starts_beyond_32_bits(interpreter):
    """The channels join a row about as long as pooling takes. Only the pages that are touched take any memory."""
    width = 2**30 - 3  # odd, so that a start counts single elements
    x = np.zeros((1, 1, width, 3), np.uint8).transpose(0, 3, 1, 2)
    x[0, :, 0, -1] = 5, 6, 7
    sliding = {"window_size": (1, 2), "dilations": (1, width), "start_padding": (0, 1)}
    desc = ops.MaxPooling2.describe(TensorDesc("uint8", x.shape, (0, 1, 0, 3)), **sliding).desc
    op, y = interpreter.compile(replace(desc, OutputIndicesTensor=None)), np.zeros((1, 3, 1, 1), np.uint8)
    op(InputTensor=Pretended(x), OutputTensor=y)
    assert y.ravel().tolist() == [5, 6, 7] and ALONG in op.explain()
