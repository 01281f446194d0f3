import numpy as np
import pytest

import anydml as dml
from anydml import ops
from tests.support.accuracy import assert_close, assert_same_bits, epsilon, wide
from tests.support.activations import ACTIVATIONS, activate_with_error, random_activation, short_name
from tests.support.guarded import run
from tests.support.layouts import fit, lay_out, normal, numpy_type, pick_float_type, pick_sizes
from tests.support.onnx_runtime import run_node

each_activation = pytest.mark.parametrize("kind", ACTIVATIONS, ids=short_name)
IN_PLACE = {"OutputTensor": "InputTensor"}


def check(device, rng, desc, x, in_place=None):
    y = run(device, desc, {"InputTensor": x}, rng, in_place=in_place)["OutputTensor"]
    assert_close(y, *activate_with_error(desc, wide(x), epsilon(x.dtype)))
    return y


def both(tensor):
    return {"InputTensor": tensor, "OutputTensor": tensor}


def apply(device, kind, x, **attributes):
    desc = kind(**both(dml.TensorDesc(x.dtype, x.shape)), **attributes)
    return run(device, desc, {"InputTensor": x})["OutputTensor"]


@pytest.mark.parametrize("seed", range(3))
@each_activation
def test_random_shapes_and_layouts(device, rng, kind, seed):
    dtype, sizes = pick_float_type(rng), pick_sizes(rng, rng.integers(1, 9), 5000)
    source, target = lay_out(rng, dtype, sizes, "any input"), lay_out(rng, dtype, sizes, "any output")
    desc = random_activation(rng, kind, InputTensor=source, OutputTensor=target)
    check(device, rng, desc, normal(rng, source, deviation=3))


@each_activation
def test_in_place(device, rng, kind):
    tensor = lay_out(rng, pick_float_type(rng), pick_sizes(rng, 3, 5000), "any output")
    check(device, rng, random_activation(rng, kind, **both(tensor)), normal(rng, tensor), IN_PLACE)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@each_activation
def test_whole_range_with_nan_and_infinities(device, rng, kind, dtype):
    magnitudes = np.concatenate([np.geomspace(1e-45, 1e37, 4000), np.linspace(0, 110, 8000), rng.random(8000) * 4])
    values = np.concatenate([magnitudes, -magnitudes, [np.nan, np.inf, -np.inf]])
    tensor = dml.TensorDesc(dtype, values.shape)
    check(device, rng, random_activation(rng, kind, **both(tensor)), fit(tensor, rng.permutation(values)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@each_activation
def test_every_half_precision_value(device, rng, kind, dtype):
    tensor = dml.TensorDesc(dtype, (1 << 16,))
    x = np.arange(1 << 16, dtype=np.uint16).view(numpy_type(tensor))
    # With factors up to 1, nothing overflows on the way to a result that is in range.
    check(device, rng, random_activation(rng, kind, (0.3, 0.75, 1.0), **both(tensor)), x)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("length", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 1_000_003])
def test_lengths_round_the_vector_width(device, rng, length, dtype):
    tensor = dml.TensorDesc(dtype, (length,))
    desc = ops.ActivationLeakyRelu(**both(tensor), Alpha=0.3)
    for in_place in None, IN_PLACE:  # in place, an element that is visited twice comes out wrong
        check(device, rng, desc, fit(tensor, -1 - rng.random(length)), in_place)


@pytest.mark.parametrize(
    ("sizes", "source_layout", "target_layout"),
    [
        ((2, 64, 56, 56), "nhwc", "nhwc"),
        ((2, 67, 33, 35), "nhwc", "packed"),
        ((2, 67, 33, 35), "packed", "nhwc"),
        ((1, 3, 225, 223), "nhwc", "packed"),
        ((70_001, 3), "padded", "padded"),
        ((3, 70_001), "padded", "strided"),
        ((37, 41, 129), "broadcast", "packed"),
    ],
    ids=str,
)
def test_large_tensors_that_change_layout(device, rng, sizes, source_layout, target_layout):
    source, target = (lay_out(rng, "float32", sizes, layout) for layout in (source_layout, target_layout))
    check(device, rng, ops.ActivationLeakyRelu(InputTensor=source, OutputTensor=target, Alpha=0.2), normal(rng, source))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("alpha", [0.0, -0.0, 0.01, 1.0, 3.0, -2.0, 1e-30, np.inf])
def test_leaky_relu_follows_its_formula_to_the_bit(device, alpha, dtype):
    x = np.array([0.0, -0.0, 1.5, -1.5, np.inf, -np.inf, np.nan, 6e-8, -6e-8, -1e-40, -60000], dtype)
    with np.errstate(all="ignore"):
        expected = np.where(x >= 0, x, float(np.float32(alpha)) * x.astype(np.float64)).astype(dtype)
    y = apply(device, ops.ActivationLeakyRelu, x, Alpha=alpha)
    numbers = ~np.isnan(expected)
    assert np.isnan(y[~numbers]).all()
    assert_same_bits(y[numbers], expected[numbers])


@pytest.mark.parametrize(
    "kind",
    [ops.ActivationElu, ops.ActivationGelu, ops.ActivationIdentity, ops.ActivationSoftsign, ops.ActivationTanh],
    ids=short_name,
)
def test_zero_keeps_its_sign(device, kind):
    x = np.array([0.0, -0.0], np.float32)
    assert_same_bits(apply(device, kind, x), x)


def test_thresholds_are_exclusive(device):
    x = np.array([-0.75, -0.5, 0.5, 0.75], np.float32)
    assert apply(device, ops.ActivationThresholdedRelu, x, Alpha=0.5).tolist() == [0, 0, 0, 0.75]
    assert apply(device, ops.ActivationShrink, x, Threshold=0.5, Bias=0.25).tolist() == [-0.5, 0, 0, 0.5]


def integers(rng, dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.max, *range(max(limits.min, -5), 6), *rng.integers(limits.min, limits.max, 70)]
    return np.array(values, dtype)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32"])
def test_relu_of_integers(device, rng, dtype):
    x = integers(rng, dtype)
    assert_same_bits(apply(device, ops.ActivationRelu, x), np.maximum(x, 0))


@pytest.mark.parametrize("bias", [2.5, -3.0])
@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "uint8", "uint16", "uint32"])
def test_shrink_of_integers_truncates_and_saturates(device, rng, dtype, bias):
    x, limits = integers(rng, dtype), np.iinfo(dtype)
    exact = [value - bias if value > 1.5 else value + bias if value < -1.5 else 0 for value in x.tolist()]
    expected = [min(max(int(value), limits.min), limits.max) for value in exact]
    assert apply(device, ops.ActivationShrink, x, Bias=bias, Threshold=1.5).tolist() == expected


@pytest.mark.parametrize(
    ("kind", "attributes", "op_type", "onnx_attributes"),
    [
        (ops.ActivationCelu, {"Alpha": 1.5}, "Celu", {"alpha": 1.5}),
        (ops.ActivationElu, {}, "Elu", {}),
        (ops.ActivationGelu, {}, "Gelu", {}),
        (ops.ActivationHardSigmoid, {}, "HardSigmoid", {}),
        (ops.ActivationLeakyRelu, {}, "LeakyRelu", {}),
        (ops.ActivationScaledElu, {}, "Selu", {}),
        (ops.ActivationShrink, {"Bias": 0.25}, "Shrink", {"bias": 0.25}),
        (ops.ActivationSoftplus, {}, "Softplus", {}),
        (ops.ActivationThresholdedRelu, {}, "ThresholdedRelu", {}),
    ],
)
def test_meanings_and_defaults_agree_with_onnx_runtime(device, rng, kind, attributes, op_type, onnx_attributes):
    x = rng.normal(0, 2, 500).astype(np.float32)
    (expected,) = run_node(op_type, [x], **onnx_attributes)
    # ONNX Runtime's own float32 error is absolute where it subtracts 1 from an exponential.
    assert_close(apply(device, kind, x, **attributes), expected, 8 * epsilon(x.dtype) * (1 + abs(expected)))


@each_activation
def test_the_reference_device_rounds_once(rng, kind):
    tensor = dml.TensorDesc("float32", (2000,))
    desc, x = random_activation(rng, kind, **both(tensor)), normal(rng, tensor, deviation=3)
    y = run(dml.Device("reference"), desc, {"InputTensor": x})["OutputTensor"]
    assert_close(y, *activate_with_error(desc, wide(x), epsilon("float64")))
