"""Recurrent layers whose state fits in a vector. PyTorch gives the results."""

import numpy as np
import pytest
import torch

import anydml as dml
from tests.support.graph_plans import compiled, normal
from tests.support.processors import PROCESSORS, use_processor


def gru_and_module(inputs, hidden, bidirectional):
    """A function of expressions, and PyTorch's layer with the same weights."""
    module = torch.nn.GRU(inputs, hidden, bidirectional=bidirectional).requires_grad_(False)

    def stacked(name):
        parameters = (value for key, value in module.named_parameters() if key.startswith(name))
        return np.stack([torch.cat([z, r, n]) for r, z, n in (value.chunk(3) for value in parameters)])

    weights = stacked("weight_ih"), stacked("weight_hh"), np.hstack([stacked("bias_ih"), stacked("bias_hh")])
    direction = "bidirectional" if bidirectional else "forward"
    return lambda x: dml.gru(x, *weights, linear_before_reset=True, direction=direction)[0], module.double()


def side_by_side(x, hidden, layers, bidirectional):
    """The plan of layers on equal parts of the inputs, its result, and PyTorch's."""
    torch.manual_seed(0)
    steps, rows, inputs = x.shape
    parts = [slice(number * inputs // layers, (number + 1) * inputs // layers) for number in range(layers)]
    functions, modules = zip(*(gru_and_module(inputs // layers, hidden, bidirectional) for _ in parts), strict=True)
    plan, y = compiled(lambda x: dml.join([f(x[:, :, p]) for f, p in zip(functions, parts, strict=True)], axis=1), x=x)
    expected = torch.cat([m(torch.tensor(x[:, :, p]).double())[0] for m, p in zip(modules, parts, strict=True)], 2)
    return plan, y.transpose(0, 2, 1, 3).reshape(steps, rows, -1), expected


@pytest.mark.parametrize(
    ("shape", "hidden", "layers", "bidirectional", "launches"),
    [
        ((9, 1, 16), 4, 2, True, 1),
        ((2, 7, 15), 3, 3, False, 1),  # a spare slot, and spare lanes in each
        ((3, 133, 6), 5, 1, False, 1),  # several tasks, two vectors at once, and spare rows
        ((4, 3, 40), 16, 1, True, 3),  # projections of their own, and a vector for each direction
    ],
)
def test_layers_share_a_launch(rng, shape, hidden, layers, bidirectional, launches):
    plan, actual, expected = side_by_side(normal(rng, *shape), hidden, layers, bidirectional)
    assert len(plan.steps) == launches and plan.steps[-1].kernel.name == "NarrowRecurrence"
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("processor", PROCESSORS)
def test_a_nan_stays_in_its_own_row_of_its_own_layer(rng, processor, monkeypatch):
    use_processor(processor, monkeypatch)
    x = normal(rng, 5, 3, 10)
    x[2, 1, 7] = np.nan
    _, actual, expected = side_by_side(x, hidden=3, layers=2, bidirectional=False)
    assert np.isnan(actual).sum() == 3 * 3
    np.testing.assert_allclose(actual, expected, atol=1e-6)
