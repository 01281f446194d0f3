"""Batch-norm folding and layout propagation, as a plan shows them. The results stay PyTorch's."""

import numpy as np
import pytest
import torch.nn.functional as F

import anydml as dml
from tests.support.graph_plans import compiled, normal, wide

FOLDING_TOLERANCE = 2.0**-22  # of the sum of the magnitudes of an output's terms, as docs/graphs.md states


def batch_norm_parameters(rng, channels, scale=1.0):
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
    x[range(16), range(16), 2, 2], parameters = normal(rng, 16), batch_norm_parameters(rng, 16)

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


@pytest.mark.parametrize("is_large", [False, True])
def test_weights_that_would_overflow_are_not_folded(rng, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr("anydml.graphs.passes.fold_batch_norm.MAX_FOLDED_HERE", 0)
    x, weights = normal(rng, 1, 2, 3, 3) * np.float32(1e-30), normal(rng, 2, 2, 1, 1) * np.float32(1e30)
    parameters = batch_norm_parameters(rng, 2, 1e20)
    _, y = compiled(lambda x: dml.batch_normalization(dml.convolution(x, weights), *parameters), x=x)
    mean, variance, gain, shift = (value.ravel() for value in wide(*parameters))
    np.testing.assert_allclose(y, F.batch_norm(F.conv2d(*wide(x, weights)), mean, variance, gain, shift), rtol=1e-4)


def test_edges_between_convolutions_have_their_channels_last_and_share_the_arena(rng):
    weights = [normal(rng, 16, 16, 1, 1) / 4 for _ in range(8)]

    def layers(x, convolve, relu):
        for layer_weights in weights:
            x = relu(convolve(x, layer_weights)) + x  # a second reader keeps the layers apart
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
