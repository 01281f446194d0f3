"""The kernels for large tensors of odd sizes, on small cases that the interpreter can afford."""

import numpy as np
import pytest

from anydml import ops
from anydml.backends.cuda import taps
from anydml.backends.cuda.codegen import builder
from anydml.backends.cuda.loops import reduction_tiling, tiling
from tests.support import normalization, resampling
from tests.support.accuracy import assert_close
from tests.support.guarded import dispatch
from tests.support.layouts import normal

BANDS, FLAT = "taps_in_bands", "taps_in_memory_order"


@pytest.mark.parametrize(
    ("original", "resized", "layout", "dtype", "kernel"),
    [
        ((1, 5, 5, 15), (1, 5, 11, 31), "packed", "float16", BANDS),
        ((1, 3, 3, 9), (1, 3, 6, 26), "packed", "bfloat16", BANDS),
        ((1, 1, 41, 9), (1, 1, 45, 19), "packed", "float32", BANDS),
        ((1, 3, 3, 5), (1, 3, 5, 11), "nhwc", "float16", BANDS),
        ((2, 33, 2, 3), (2, 33, 3, 7), "nhwc", "float16", BANDS),
        ((2, 3, 17, 9), (2, 3, 19, 11), "packed", "float32", BANDS),
        ((1, 19, 11, 11), (1, 19, 5, 5), "packed", "bfloat16", FLAT),
        ((9, 51, 3, 3), (9, 51, 2, 2), "nhwc", "float32", FLAT),
    ],
    ids=str,
)
def test_resample_gradients(gpu, rng, monkeypatch, original, resized, layout, dtype, kernel):
    monkeypatch.setattr(taps, "MIN_ODD_PICTURES", 0)
    axes = resampling.axes_between(original, resized)
    desc = resampling.describe(rng, ops.ResampleGrad, axes, "linear", dtype, (layout, layout))
    values = normal(rng, desc.InputGradientTensor)
    expected, error = resampling.expected_output(ops.ResampleGrad, axes, "linear", values)
    values.flat[[0, values.size // 3, -1]] = np.inf  # an absent tap that is not masked would spread these as NaN
    shares, _ = resampling.expected_output(ops.ResampleGrad, axes, "linear", np.isinf(values).astype(dtype))
    op = gpu.compile(desc)
    assert kernel in op.explain()
    (result,) = dispatch(op, desc, {"InputGradientTensor": values}, rng).values()
    assert_close(result, np.where(shares > 0, np.inf, expected), error)


@pytest.mark.parametrize(
    ("kind", "sizes", "layout", "dtype", "index_limit"),
    [
        (ops.BatchNormalizationGrad, (3, 5, 9, 9), "packed", "float32", builder.INT32_INDEX_LIMIT),
        (ops.BatchNormalizationGrad, (35, 3, 13, 13), "packed", "float16", 0),
        (ops.BatchNormalizationTrainingGrad, (3, 2, 61, 61), "packed", "float32", builder.INT32_INDEX_LIMIT),
        (ops.BatchNormalizationGrad, (67, 3, 5, 5), "packed", "float16", builder.INT32_INDEX_LIMIT),
        (ops.BatchNormalizationTraining, (35, 5, 3, 3), "packed", "float32", 0),
        (ops.BatchNormalizationGrad, (3, 5, 13, 13), "nhwc", "float16", builder.INT32_INDEX_LIMIT),
        (ops.BatchNormalizationTraining, (3, 5, 21, 21), "nhwc", "float32", 0),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_peeled_reductions(gpu, rng, monkeypatch, kind, sizes, layout, dtype, index_limit):
    monkeypatch.setattr(tiling, "SMALL_LOOP", 1000)
    monkeypatch.setattr(reduction_tiling, "MAX_HELD", 1)
    monkeypatch.setattr(builder, "INT32_INDEX_LIMIT", index_limit)
    desc, inputs = normalization.make_case(rng, kind, sizes, [1], dtype, parameter_type="float32", layouts=layout)
    outputs = dispatch(gpu.compile(desc), desc, inputs, rng)
    for name, (expected, error) in normalization.expected_outputs(desc, inputs).items():
        assert_close(outputs[name], expected, error, name)
