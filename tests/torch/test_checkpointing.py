"""A checkpointed BatchNorm runs twice, and the second pass may be cut short. Its state must end as PyTorch's does."""

import functools

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

import anydml.torch

SELECTIVE = functools.partial(create_selective_checkpoint_contexts, lambda *_, **__: CheckpointPolicy.PREFER_RECOMPUTE)
WAYS = {
    "cut short": {"use_reentrant": False},
    "reentrant": {"use_reentrant": True},
    "selective": {"use_reentrant": False, "context_fn": SELECTIVE},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("is_strided", [False, True])
def test_the_average_is_that_of_the_batches(native_device, way, is_strided):
    norm = anydml.torch.BatchNorm1d(2, momentum=None).to(native_device)
    if is_strided:
        norm.running_mean = torch.zeros(4, device=native_device)[::2]
    for mean in 0.0, 10.0, 20.0:
        x = torch.tensor([[mean - 1] * 2, [mean + 1] * 2], device=native_device, requires_grad=True)
        checkpoint(norm, x, **WAYS[way]).sum().backward()
    assert norm.running_mean.tolist() == pytest.approx([10, 10]) and norm.running_var.tolist() == pytest.approx([2, 2])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("momentum", [0.1, None])
@pytest.mark.parametrize("after", [nn.Identity, nn.Tanh])
def test_the_state_is_pytorchs(way, momentum, after):
    stock, ours = (nn.Sequential(m.BatchNorm2d(3, momentum=momentum), after()) for m in (nn, anydml.torch))
    for batch in 4, 0, 2:
        x = torch.randn(batch, 3, 2, 2, requires_grad=True)
        for model in stock, ours:
            checkpoint(model, x, **WAYS[way]).sum().backward()
        torch.testing.assert_close(ours.state_dict(), stock.state_dict())
