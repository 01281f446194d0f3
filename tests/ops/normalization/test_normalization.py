import dataclasses

import numpy as np
import pytest
import torch

from anydml import ops
from tests.support.accuracy import assert_close, epsilon, wide
from tests.support.activations import ACTIVATIONS, random_activation, short_name
from tests.support.guarded import run
from tests.support.layouts import fit, normal, pick, pick_float_type, pick_sizes
from tests.support.normalization import NORMALIZATIONS, expected_outputs, make_case
from tests.support.onnx_runtime import run_node

each_normalization = pytest.mark.parametrize("kind", NORMALIZATIONS, ids=lambda kind: kind.__name__)

# Sizes, the axes that the statistics run along, and layouts.
SHAPES = {
    "large planes": ((2, 5, 113, 111), [1], "packed"),
    "7x7 planes": ((33, 130, 7, 7), [1], "packed"),
    "2x2 planes": ((50, 37, 2, 2), [1], "packed"),
    "padded planes": ((3, 6, 30, 29), [1], "padded"),
    "nhwc 3": ((4, 3, 61, 67), [1], "nhwc"),
    "nhwc 24": ((3, 24, 29, 31), [1], "nhwc"),
    "nhwc 256": ((3, 256, 14, 13), [1], "nhwc"),
    "nhwc 3000": ((2, 3000, 5, 7), [1], "nhwc"),
    "one channel": ((7, 1, 201, 199), [1], "packed"),
    "columns": ((1001, 77), [1], "packed"),
    "rows": ((1001, 77), [0], "packed"),
    "instances": ((5, 6, 17, 19), [0, 1], "packed"),
    "alternate axes": ((5, 6, 17, 19), [1, 3], "packed"),
    "no sums": ((3, 5, 67), [0, 1, 2], "packed"),
    "one element": ((1,), [], "packed"),
    "nhwc input only": ((3, 19, 23, 21), [1], {"InputTensor": "nhwc"}),
    "nhwc gradient only": ((3, 19, 23, 21), [1], {"InputGradientTensor": "nhwc", "OutputTensor": "nhwc"}),
}


def check(device, rng, desc, inputs, constants=()):
    outputs = run(device, desc, inputs, rng, constants=constants)
    for name, (expected, error) in expected_outputs(desc, inputs).items():
        assert_close(outputs[name], expected, error, name)
    return outputs


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
@each_normalization
def test_random_axes_and_layouts(device, rng, kind, seed):
    dtype, sizes = pick_float_type(rng), pick_sizes(rng, 1 + seed % 8, 20_000)
    kept = np.flatnonzero(rng.random(len(sizes)) < 0.4)
    fields = {"Epsilon": pick(rng, [1e-5, 1e-3, 0.5])}
    if kind is ops.BatchNormalizationTraining and rng.random() < 0.5:
        fields["FusedAddTensor"] = None
    parameter_type = pick(rng, [dtype, "float32"]) if "16" in dtype else dtype
    case = make_case(rng, kind, sizes, kept, dtype, parameter_type=parameter_type, layouts="random", **fields)
    check(device, rng, *case, constants=pick(rng, [(), (), ("ScaleTensor",)]))


@pytest.mark.parametrize("shape", SHAPES)
@each_normalization
def test_typical_shapes(device, rng, kind, shape):
    sizes, kept, layouts = SHAPES[shape]
    check(device, rng, *make_case(rng, kind, sizes, kept, layouts=layouts))


@pytest.mark.parametrize("shape", ["large planes", "7x7 planes", "nhwc 3", "nhwc 24", "nhwc 256"])
@pytest.mark.parametrize("parameter_type", ["float16", "float32"])
def test_gradient_of_half_precision_data(device, rng, shape, parameter_type):
    sizes, kept, layouts = SHAPES[shape]
    kind = ops.BatchNormalizationGrad
    check(device, rng, *make_case(rng, kind, sizes, kept, "float16", parameter_type=parameter_type, layouts=layouts))


@pytest.mark.parametrize(
    ("sizes", "layout"),
    [((8, 16, 127, 129), "packed"), ((8, 16, 127, 129), "nhwc"), ((1, 1, 1500, 1501), "packed")],
    ids=str,
)
def test_sums_of_millions_do_not_drift(device, rng, sizes, layout):
    desc, inputs = make_case(rng, ops.BatchNormalizationGrad, sizes, [1], layouts=layout)
    inputs["InputGradientTensor"] = normal(rng, desc.InputGradientTensor, 1.1, 0.01)  # a running total would drift
    check(device, rng, desc, inputs)


@pytest.mark.parametrize("layout", ["packed", "nhwc"])
@each_normalization
def test_large_mean_beside_a_small_variance(device, rng, kind, layout):
    check(device, rng, *make_case(rng, kind, (4, 5, 33, 31), [1], layouts=layout, centre=10_000))


@pytest.mark.parametrize("kind", [ops.BatchNormalization, ops.BatchNormalizationTraining], ids=lambda k: k.__name__)
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=short_name)
def test_fused_activation(device, rng, kind, activation):
    dtype, layout = pick(rng, ["float32", "float16"]), pick(rng, ["packed", "nhwc"])
    fused = random_activation(rng, activation)
    check(device, rng, *make_case(rng, kind, (2, 19, 5, 7), [1], dtype, layouts=layout, FusedActivation=fused))


def test_inference_parameters_broadcast_each_in_its_own_way(device, rng):
    desc, inputs = make_case(rng, ops.BatchNormalization, (3, 4, 5, 18), [1], Spatial=False)
    for name, kept in ("MeanTensor", [0, 3]), ("ScaleTensor", []), ("BiasTensor", [0, 1, 2, 3]):
        other, values = make_case(rng, ops.BatchNormalization, (3, 4, 5, 18), kept)
        desc, inputs[name] = dataclasses.replace(desc, **{name: getattr(other, name)}), values[name]
    check(device, rng, desc, inputs)


@pytest.mark.parametrize("layout", ["packed", "nhwc"])
@each_normalization
def test_nan_stays_within_its_channel(device, rng, kind, layout):
    desc, inputs = make_case(rng, kind, (4, 5, 33, 31), [1], layouts=layout)
    inputs["InputTensor"][3, 1, 32, 30] = inputs["InputTensor"][0, 3, 0, 0] = np.nan
    outputs = check(device, rng, desc, inputs)
    assert all(np.isfinite(values[:, ::2]).all() for values in outputs.values())


@pytest.mark.parametrize("layout", ["packed", "nhwc"])
def test_infinities_give_infinite_sums(device, rng, layout):
    """Lanes past the end of a row must add nothing, not even 0 times infinity."""
    desc, inputs = make_case(rng, ops.BatchNormalizationGrad, (4, 5, 33, 31), [1], layouts=layout)
    inputs["InputGradientTensor"] = abs(inputs["InputGradientTensor"]) + 1
    inputs["InputGradientTensor"][3, 1, 32, 30], inputs["InputTensor"][3, 1, 32, 30] = np.inf, 100
    inputs["MeanTensor"][0, 3] = np.inf
    outputs = run(device, desc, inputs, rng)
    scale, bias = (outputs[f"Output{name}GradientTensor"].ravel() for name in ("Scale", "Bias"))
    assert (scale[1], scale[3], bias[1]) == (np.inf, -np.inf, np.inf)
    assert np.isfinite([*scale[::2], *bias[::2], bias[3]]).all()


def test_a_training_step_matches_autograd(device, rng):
    forward, inputs = make_case(rng, ops.BatchNormalizationTraining, (4, 3, 5, 6), [1], "float64", FusedAddTensor=None)
    backward, others = make_case(rng, ops.BatchNormalizationTrainingGrad, (4, 3, 5, 6), [1], "float64")
    _, mean, variance = run(device, forward, inputs).values()
    x, scale, bias = inputs.values()
    others.update(InputTensor=x, ScaleTensor=scale, MeanTensor=mean, VarianceTensor=variance)

    leaves = [wide(values).requires_grad_() for values in (x, scale.ravel(), bias.ravel())]
    y = torch.nn.functional.batch_norm(leaves[0], None, None, *leaves[1:], training=True, eps=forward.Epsilon)
    gradients = torch.autograd.grad(y, leaves, wide(others["InputGradientTensor"]))
    for actual, expected in zip(run(device, backward, others).values(), gradients, strict=True):
        assert_close(actual, expected.reshape(actual.shape), 1e-12)


def test_inference_agrees_with_onnx_runtime(device, rng):
    desc, inputs = make_case(rng, ops.BatchNormalization, (2, 7, 9, 11), [1], Epsilon=0.01)
    inputs["MeanTensor"] = fit(desc.MeanTensor, np.linspace(-1, 1, 7).reshape(7, 1, 1))
    x, mean, variance, scale, bias = inputs.values()
    (expected,) = run_node("BatchNormalization", [x, *map(np.ravel, (scale, bias, mean, variance))], epsilon=0.01)
    magnitude = (abs(x) + abs(mean)) * abs(scale) / np.sqrt(variance) + abs(bias)
    assert_close(run(device, desc, inputs)["OutputTensor"], expected, 6 * epsilon(x.dtype) * magnitude)
