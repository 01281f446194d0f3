"""anydml.torch.LeakyReLU against PyTorch's."""

import math

import pytest
import torch
from torch import nn

from anydml.torch import LeakyReLU
from tests.support.training import results_of

SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-40, -1e-40]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("slope", [0.01, 0, 3, -0.5])
def test_it_gives_the_very_values_of_stock(native_device, dtype, slope):
    x = torch.cat([torch.randn(100), torch.tensor(SPECIAL)]).to(dtype)
    actual = results_of(LeakyReLU(slope), [x.to(native_device)])
    expected = results_of(nn.LeakyReLU(slope), [x])
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_device=False)


VIEWS = {
    "whole": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT,
    "with gaps": lambda x: x[:, 1:, ::2],
    "one number": lambda x: x[1, 1, 1, 1],
}


@pytest.mark.parametrize("inplace", [False, True], ids=["", "in place"])
@pytest.mark.parametrize("view", VIEWS)
def test_layouts(native_device, view, inplace):
    x, results = torch.randn(2, 3, 4, 5, device=native_device), []
    for module in LeakyReLU(0.1, inplace), nn.LeakyReLU(0.1, inplace):

        def run(x, module=module):
            output = module(part := VIEWS[view](whole := x * 2))
            assert (output is part) == inplace
            return output, whole

        results.append(results_of(run, [x]))
        with torch.no_grad():
            results[-1] += run(x)
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert results[0][0].stride() == results[1][0].stride()


def test_a_broadcast_input_and_gradient(torch_device):
    x = torch.randn(3, 1, device=torch_device, requires_grad=True)
    gradients = (torch.autograd.grad(m(x.expand(3, 40)).sum(), x) for m in (LeakyReLU(0.25), nn.LeakyReLU(0.25)))
    torch.testing.assert_close(*gradients)


def test_gradcheck(torch_device):
    assert torch.autograd.gradcheck(
        LeakyReLU(), torch.randn(9, dtype=torch.float64, device=torch_device, requires_grad=True)
    )


def test_in_place_with_a_slope_that_changes_signs():
    x = torch.randn(9)
    torch.testing.assert_close(results_of(lambda x: LeakyReLU(-2, True)(x + 0), [x]), results_of(nn.LeakyReLU(-2), [x]))


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.view(-1), lambda x: x.detach().expand(2, 3)])
def test_what_may_not_be_overwritten_stays_whole(view):
    x = torch.full((3,), -1.0, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"leaf|more than one element"):
        LeakyReLU(inplace=True)(view(x))
    assert x.tolist() == [-1] * 3


@pytest.mark.parametrize("has_gradient", [True, False])
def test_autograd_learns_of_an_overwritten_input(has_gradient):
    x = torch.randn(3, requires_grad=has_gradient) + 1
    product = x * torch.randn(3, requires_grad=True)
    LeakyReLU(inplace=True)(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
