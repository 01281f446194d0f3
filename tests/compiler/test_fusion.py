"""Fusion, constant folding and dead-code elimination, as a plan shows them. The results stay PyTorch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import anydml as dml
from tests.support.graph_plans import compiled, normal, wide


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


def test_a_product_has_its_bias_activation_and_shortcut_in_its_epilogue(rng):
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
