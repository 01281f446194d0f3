"""What the compiler makes of a graph, as its plan shows, and that the results stay PyTorch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml

FOLDING_TOLERANCE = 2.0**-22  # of the sum of the magnitudes of an output's terms, as docs/graphs.md states


def compiled(function, **arrays):
    graph = dml.Graph()
    y = function(*(graph.input(name, dml.TensorDesc(a.dtype, a.shape)) for name, a in arrays.items()))
    op = dml.Device("cpu", threads=2).compile(graph, outputs={"y": y})
    return op.executable._plan, op(arrays)["y"]


def normal(rng, *sizes, dtype=np.float32):
    return rng.standard_normal(sizes).astype(dtype)


def wide(*arrays):
    return [torch.from_numpy(array.astype(np.float64)) for array in arrays]


def test_ten_pointwise_nodes_are_one_pass(rng):
    def chain(x, leaky, clip, tanh):
        return tanh(clip(abs(leaky(x * 1.5 + 0.25) * x) - x)) * 0.5 + x

    ours = dml.activation_leaky_relu, lambda x: dml.element_wise_clip(x, min=-2, max=2), dml.activation_tanh
    plan, y = compiled(lambda x: chain(x, *ours), x=(x := normal(rng, 50, 70)))
    assert len(plan.steps) == 1 and plan.scratch.nbytes == 0
    np.testing.assert_allclose(y, chain(*wide(x), F.leaky_relu, lambda x: x.clip(-2, 2), torch.tanh), atol=1e-6)


def test_a_value_with_two_readers_that_are_fused_is_not_stored(rng):
    def swish(x):
        return (shifted := x + 1) * dml.activation_sigmoid(shifted)

    plan, y = compiled(swish, x=(x := normal(rng, 50, 70)))
    assert len(plan.steps) == 1
    np.testing.assert_allclose(y, F.silu(*wide(x + 1)), atol=1e-6)


def test_constant_nodes_run_once_and_dead_ones_never(rng):
    weights = normal(rng, 8, 8)

    def function(x):
        dml.cumulative_summation(x, axis=0)
        return x + dml.activation_softmax1((fixed := x.graph.constant(weights)) @ fixed)

    plan, y = compiled(function, x=(x := normal(rng, 8, 8)))
    assert len(plan.steps) == 1 and plan.setup
    np.testing.assert_allclose(y, x + torch.softmax(*wide(weights @ weights), -1).numpy(), atol=1e-5)


def test_a_product_takes_its_bias_activation_and_shortcut_along(rng):
    weights, bias = normal(rng, 40, 40), normal(rng, 40)
    plan, y = compiled(lambda x: dml.activation_gelu(x @ weights + bias) + x, x=(x := normal(rng, 9, 40)))
    assert len(plan.steps) == 1
    np.testing.assert_allclose(y, F.gelu(*wide(x.astype(float) @ weights + bias)).numpy() + x, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_an_epilogue_changes_no_bit_of_a_product(device, rng, dtype):
    weights, bias, x = (
        normal(rng, 300, 50, dtype=dtype),
        normal(rng, 50, dtype=dtype),
        normal(rng, 20, 300, dtype=dtype),
    )

    def result(function):
        graph = dml.Graph()
        y = function(graph.input("x", dml.TensorDesc(dtype, x.shape)) @ weights)
        return device.compile(graph, outputs={"y": y})(x=x)["y"]

    np.testing.assert_array_equal(result(lambda y: y * bias + bias), result(lambda y: y) * bias + bias)


def normalised(rng, channels, scale=1.0):
    mean, gain, shift = (normal(rng, 1, channels, 1, 1) for _ in range(3))
    return mean, np.square(normal(rng, 1, channels, 1, 1)), gain * np.float32(scale), shift


@pytest.mark.parametrize(("groups", "direction"), [(1, "forward"), (4, "forward"), (2, "backward")])
def test_folding_a_batch_normalisation_stays_within_its_tolerance(rng, groups, direction):
    """Each sum has one term that is not zero, so that the error is that of the folding alone."""
    x, weights, bias = (
        np.zeros((16, 16, 5, 5), np.float32),
        normal(rng, 16, 16 // groups, 2, 2),
        normal(rng, 1, 16, 1, 1),
    )
    x[range(16), range(16), 2, 2], parameters = normal(rng, 16), normalised(rng, 16)

    def block(x):
        y = dml.convolution(x, weights, bias, group_count=groups, direction=direction)
        return dml.batch_normalization(y, *parameters, epsilon=2**-10)

    plan, y = compiled(block, x=x)
    assert any(buffer.name == "folded bias" for buffer in plan.constants)
    convolve = F.conv2d if direction == "forward" else F.conv_transpose2d
    sums, (mean, variance, gain, shift, bias) = convolve(*wide(x, weights), groups=groups), wide(*parameters, bias)
    gain = gain / (variance + 2**-10).sqrt()
    terms = sums * gain, (bias - mean) * gain + shift
    assert (abs(y - sum(terms).numpy()) <= FOLDING_TOLERANCE * sum(map(abs, terms)).numpy()).all()


def test_weights_that_would_overflow_are_not_folded(rng):
    x, weights = normal(rng, 1, 2, 3, 3) * np.float32(1e-30), normal(rng, 2, 2, 1, 1) * np.float32(1e30)
    parameters = normalised(rng, 2, 1e20)
    _, y = compiled(lambda x: dml.batch_normalization(dml.convolution(x, weights), *parameters), x=x)
    mean, variance, gain, shift = (value.ravel() for value in wide(*parameters))
    np.testing.assert_allclose(y, F.batch_norm(F.conv2d(*wide(x, weights)), mean, variance, gain, shift), rtol=1e-4)


def test_edges_between_convolutions_have_their_channels_last_and_share_the_arena(rng):
    weights = [normal(rng, 16, 16, 1, 1) / 4 for _ in range(8)]

    def layers(x, convolve, relu):
        for own in weights:
            x = relu(convolve(x, own)) + x  # a second reader keeps the layers apart
        return x

    plan, y = compiled(lambda x: layers(x, dml.convolution, dml.activation_relu), x=(x := normal(rng, 1, 16, 96, 96)))
    inner = [step.writes[0] for step in plan.steps[1:-2]]
    assert len(inner) >= 5 and all(view.sizes[-1] == 16 and view.strides[-1] == 1 for view in inner)
    assert plan.scratch.nbytes < 3.3 * x.nbytes
    np.testing.assert_allclose(y, layers(*wide(x), lambda x, w: F.conv2d(x, *wide(w)), F.relu), atol=1e-4)


def test_an_edge_that_is_read_as_flat_bytes_keeps_its_layout(rng):
    weights, x = normal(rng, 16, 16, 1, 1), normal(rng, 1, 16, 3, 5)
    _, y = compiled(lambda x: dml.cumulative_summation(dml.convolution(x, weights).reinterpret((240,)), axis=0), x=x)
    np.testing.assert_allclose(y, F.conv2d(*wide(x, weights)).ravel().cumsum(0), atol=1e-4)
