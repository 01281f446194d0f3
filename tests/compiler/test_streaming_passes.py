"""Copy elision, sibling fusion and the choice of layouts, as a plan shows them. NumPy and PyTorch give the results."""

import numpy as np
import pytest
import torch.nn.functional as F

import anydml as dml
from anydml.backends.cpu.backend import CpuBackend
from anydml.backends.cuda.select import select
from anydml.backends.cuda.target import Target
from anydml.compiler import optimize_program
from anydml.graphs.compiling import network_program
from tests.support import random_graphs
from tests.support.graph_plans import compiled, normal, wide


def test_the_parts_of_nested_joins_are_made_in_the_output(rng):
    def function(x, y):
        inner = dml.join([x + 1, y * 2], axis=1)
        return dml.join([inner, dml.cumulative_summation(inner, axis=0)], axis=0)

    x, y = normal(rng, 5, 7), normal(rng, 5, 9)
    plan, result = compiled(function, x=x, z=y)
    assert len(plan.steps) <= 4
    inner = np.hstack([x + 1, y * 2])
    np.testing.assert_allclose(result, np.vstack([inner, inner.cumsum(0)]), atol=1e-5)


def test_a_join_is_made_in_the_layout_of_its_transpose(rng):
    x, y = normal(rng, 5, 7), normal(rng, 5, 9)
    plan, result = compiled(lambda x, y: dml.element_wise_identity(dml.join([x + 1, y * 2], axis=1).T), x=x, z=y)
    assert len(plan.steps) == 2
    np.testing.assert_array_equal(result, np.hstack([x + 1, y * 2]).T)


def test_an_edge_is_not_made_in_a_buffer_that_is_scattered_to(rng):
    def function(x):
        shared = x + 1
        scattered = dml.scatter_elements(shared, np.int32([2]), np.float32([100]), axis=0)
        return dml.cumulative_summation(scattered, axis=0) + shared

    _, result = compiled(function, x=(x := np.arange(4, dtype=np.float32)))
    np.testing.assert_array_equal(result, np.cumsum([1, 2, 100, 4]) + x + 1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_an_edge_with_several_readers_is_one_pass_with_them(rng, dtype):
    def function(x, y, join=dml.join):
        total = x * y + x
        return join([total * x, total - y], axis=0)

    x, y = normal(rng, 6, 50, dtype=dtype), normal(rng, 6, 50, dtype=dtype)
    plan, result = compiled(function, x=x, z=y)
    assert len(plan.steps) == 1 and plan.scratch.nbytes == 0
    np.testing.assert_array_equal(result, function(x, y, np.concatenate))


def test_siblings_stay_apart_if_a_step_must_run_between_them(rng):
    def function(x):
        shifted = x + 1
        return shifted * dml.cumulative_summation(shifted, axis=0)

    plan, result = compiled(function, x=(x := normal(rng, 40)))
    assert len(plan.steps) == 3
    np.testing.assert_allclose(result, (x + 1) * np.cumsum(x + 1), atol=1e-4)


def test_a_long_history_is_not_transposed_for_a_small_convolution(rng):
    weights = normal(rng, 16, 1, 2, 3)

    def function(history, frame):
        joined = dml.join([history, frame], axis=2)
        filtered = dml.convolution(joined, weights, dilations=(8, 1), group_count=16)
        return dml.join([joined[:, :, 1:, 1:-1], filtered], axis=2)

    history, frame = normal(rng, 1, 16, 8, 40), normal(rng, 1, 16, 1, 40)
    plan, result = compiled(function, history=history, frame=frame)
    assert not any(step.kernel.name == "Transposing" for step in plan.steps)
    joined = np.concatenate([history, frame], 2)
    filtered = F.conv2d(*wide(joined, weights), dilation=(8, 1), groups=16)
    np.testing.assert_allclose(result, np.concatenate([joined[:, :, 1:, 1:-1], filtered], 2), atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 24, 1, 33), (1, 5, 3, 70)])
def test_a_pointwise_convolution_reads_planes_where_they_lie(rng, shape):
    weights, x = normal(rng, 4, shape[1], 1, 1), normal(rng, *shape)
    plan, result = compiled(lambda x: dml.convolution(x, weights), x=x)
    assert [step.kernel.name for step in plan.steps] == ["DirectConvolution"]
    np.testing.assert_allclose(result, F.conv2d(*wide(x, weights)), atol=1e-5)


def test_a_gpu_has_kernels_for_what_the_passes_give(request):
    for seed in range(request.config.option.cases):
        recipe = random_graphs.draw(seed, random_graphs.STREAMING, is_bit_exact=True)
        network = recipe.graph.network({f"out_{value}": value.expression for value in recipe.outputs})
        program = network_program(network, recipe.constants, optimize=True)
        primitives = optimize_program(program, {}, CpuBackend(threads=1), fusing=True).primitives
        written = {view.buffer.name for launch in select(primitives, Target(90, 132)) for view in launch.writes}
        assert written >= network.outputs.keys(), str(recipe)
