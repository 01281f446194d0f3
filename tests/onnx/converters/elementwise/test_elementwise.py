"""Arithmetic, logic, activations and casts, in the cases that ONNX's node tests lack."""

import math

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch

from anydml import ValidationError
from tests.support.onnx_models import agree, assert_close, model, node, session

X = np.float32([-60, -2.5, -0.5, -0.0, 1e-6, 0.5, 1.5, 60])
A, B = np.int64([7, -7, 7, -7, 2**62 + 1]), np.int64([2, 2, -2, -2, 3])


def run(device, tested, feeds, opset=21):
    return session(device, model([tested], feeds, opset=opset)).run(None, feeds)[0]


def agree_folded_too(device, nodes, inputs, **settings):
    """Constants are computed by NumPy where the type has a fold, and data by kernels."""
    outputs = " ".join(entry.output[0] for entry in nodes)
    agree(device, nodes, inputs, outputs, **settings)
    agree(device, nodes, {}, outputs, inputs, **settings)


def each(type_names, inputs):
    return [node(name, inputs, name) for name in type_names.split()]


def test_integers_truncate_and_stay_exact(device):
    nodes = [*each("Add Sub Div Mod Max Min Less GreaterOrEqual Equal BitwiseXor", "a b"), *each("Neg Abs Sign", "a")]
    agree_folded_too(device, nodes, {"a": A, "b": B})
    assert run(device, node("Mod", "a b", fmod=1), {"a": A, "b": B}).tolist() == [1, -1, 1, -1, 2]


def test_rounding_and_special_values(device):
    x = np.float32([*X, np.inf, -np.inf, np.nan])
    agree_folded_too(device, each("Round Floor Ceil Sqrt Reciprocal IsNaN IsInf", "x"), {"x": x})


def test_booleans_and_scalars_broadcast(device):
    nodes = [*each("And Or Xor Equal", "a b"), node("Not", "b", "Not"), node("Where", "a x zero", "Where")]
    agree_folded_too(device, nodes, {"a": X > 0, "b": np.array(True), "x": X, "zero": np.float32(0)})


def test_powers_of_integers_are_exact(device):
    feeds = {"x": np.int64([3, -3, 2, -1, -1, 0, 0, 1, 5]), "n": np.int32([39, 3, 62, 1001, -3, 0, 64, -7, -1])}
    assert run(device, node("Pow", "x n"), feeds).tolist() == [3**39, -27, 2**62, -1, -1, 1, 0, 1, 0]
    agree(device, node("Pow", "x n"), {"x": np.int64([9, 10, 2]), "n": np.float32([0.5, 15, 10])})


def test_a_large_integer_exponent_keeps_its_parity(device):
    feeds = {"x": np.float32([-1, -1, 2]), "n": np.int64([2**40 + 1, 2**40, -3])}
    assert run(device, node("Pow", "x n"), feeds).tolist() == [-1, 1, 0.125]


def test_constant_exponents(device):
    exponents = {f"n{number}": np.float32(n) for number, n in enumerate([-2, -1, -0.5, 0.5, 1, 2, 3, 2.5])}
    nodes = [node("Pow", f"x {name}", f"y{name}") for name in exponents]
    agree(device, nodes, {"x": np.float32([-2, 0, 0.3, 4])}, " ".join(f"y{name}" for name in exponents), exponents)


def test_a_mean_of_halves_does_not_overflow(device):
    assert run(device, node("Mean", "x x x"), {"x": np.float16([60000])}) == 60000


def test_clip_in_both_forms(device):
    agree(device, node("Clip", "x", min=-1.0), {"x": X}, opset=7)
    agree(device, node("Clip", "x - high"), {"x": A, "high": np.int64(2**62)})
    agree(device, node("Clip", "x low high"), {"x": X, "low": np.float32(1), "high": np.float32(-1)})


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shifts_by_the_width_or_more(device, direction):
    x, amounts = [5, -5, -5, 5, -5], [1, 1, 8, 100, -1]
    expected = [10, -10, 0, 0, 0] if direction == "LEFT" else [2, -3, -1, 0, -1]
    tested = node("BitShift", "x n", direction=direction)
    assert run(device, tested, {"x": np.int8(x), "n": np.int8(amounts)}, opset=28).tolist() == expected


def test_activations_at_their_defaults(device):
    names = "Relu LeakyRelu Elu Celu Selu Sigmoid HardSigmoid HardSwish Softplus Softsign Shrink ThresholdedRelu Gelu"
    agree(device, each(names, "x"), {"x": X}, names)


def test_the_activations_of_other_domains_and_old_opsets(device):
    nodes = [node(f"com.microsoft.{name}", "x", name) for name in ("Gelu", "QuickGelu")]
    nodes += [node(f"com.microsoft.{name}", "x bias", name) for name in ("BiasGelu", "FastGelu")]
    agree(device, nodes, {"x": X, "bias": X[::-1] / 3}, "Gelu QuickGelu BiasGelu FastGelu")
    names = "Affine ScaledTanh ParametricSoftplus"
    agree(device, [node(name, "x", name, alpha=2.0, beta=0.5) for name in names.split()], {"x": X}, names, opset=9)


def test_the_biased_types_of_diffusion_models(device):
    x, bias = X.reshape(1, 2, 4) / 10, X[2:6]
    values, gates = torch.from_numpy(x + bias).chunk(2, -1)
    expected = (values * torch.nn.functional.gelu(gates)).numpy()
    assert_close(run(device, node("com.microsoft.BiasSplitGelu", "x b"), {"x": x, "b": bias}), expected)
    assert_close(run(device, node("com.microsoft.BiasAdd", "x b x"), {"x": x, "b": bias}), x + bias + x)


def test_activations_of_integers(device):
    feeds = {"x": np.int32([-3, 0, 2**30 + 1]), "slope": np.int32([2])}
    assert run(device, node("Relu", "x"), feeds).tolist() == [0, 0, 2**30 + 1]
    assert run(device, node("PRelu", "x slope"), feeds).tolist() == [-6, 0, 2**30 + 1]


@pytest.mark.parametrize("x", [np.float32([-2.7, -0.0, 0.4, 100.5]), np.int64([256, -1, 0]), X > 0], ids=range(3))
def test_casts(device, x):
    types = ["BOOL", "INT8", "INT64", "FLOAT16", "DOUBLE"]
    agree_folded_too(device, [node("Cast", "x", to, to=getattr(onnx.TensorProto, to)) for to in types], {"x": x})


def test_a_cast_beyond_the_range_saturates_for_constants_as_for_data(device):
    x, tested = {"x": np.float32([math.inf, -1e20, math.nan])}, node("Cast", "x", to=onnx.TensorProto.INT32)
    assert run(device, tested, x).tolist() == [2**31 - 1, -(2**31), 0]
    assert session(device, model([tested], weights=x)).run(None, {})[0].tolist() == [2**31 - 1, -(2**31), 0]


def test_cast_like_and_bit_cast(device):
    halves = X.astype(ml_dtypes.bfloat16)
    assert_close(run(device, node("CastLike", "x like"), {"x": X, "like": halves[:0]}), halves, 0)
    assert_close(run(device, node("BitCast", "x", to=onnx.TensorProto.INT32), {"x": X}, opset=26), X.view(np.int32))


@pytest.mark.parametrize(
    ("tested", "message"),
    [
        (node("Add", "x a"), "one type"),
        (node("Add", "x short"), "shapes that broadcast"),
        (node("Cast", "x", to=onnx.TensorProto.STRING), "has type string"),
        (node("Gelu", "x", approximate="sigmoid"), "approximate"),
    ],
    ids=range(4),
)
def test_refusals(device, tested, message):
    with pytest.raises(ValidationError, match=message):
        run(device, tested, {"x": X, "a": A, "short": X[:3]})
