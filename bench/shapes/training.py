"""Models that are trained with a new length at each step."""

import time

import numpy as np
import torch
from torch import nn

import anydml.torch

STEPS = 400
BATCH = 8
CHANNELS = 32
HIDDEN = 64


def _blocks() -> nn.Module:
    def block() -> list[nn.Module]:
        return [nn.Conv1d(CHANNELS, CHANNELS, 3, padding=1), nn.BatchNorm1d(CHANNELS), nn.LeakyReLU()]

    return nn.Sequential(*block(), *block(), *block())


def _upsample() -> nn.Module:
    return nn.Sequential(nn.Conv1d(CHANNELS, CHANNELS, 3, padding=1), nn.Upsample(scale_factor=2, mode="linear"))


# Each has a function that makes the model, the input's shape for a length, and the shortest length.
MODELS = {
    "blocks": (_blocks, lambda length: (BATCH, CHANNELS, length), 200),
    "upsample": (_upsample, lambda length: (BATCH, CHANNELS, length), 200),
    "gru": (lambda: nn.GRU(HIDDEN, HIDDEN, num_layers=2), lambda length: (length, BATCH, HIDDEN), 20),
}


def milliseconds_per_step(name: str, converts: bool, device: str) -> tuple[float, list[float]]:
    """The mean time of every step but the first, and the gradients' norm at each."""
    make_model, shape_of, shortest = MODELS[name]
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = make_model().to(device)
    model = anydml.torch.convert(model) if converts else model
    seconds, norms = [], []
    for length in np.random.default_rng(0).permutation(range(shortest, shortest + STEPS)).tolist():
        x = torch.randn(shape_of(length)).to(device)
        model.zero_grad()
        start = time.perf_counter()
        y = model(x)
        (y[0] if isinstance(y, tuple) else y).square().mean().backward()
        if device == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
        norms.append(float(nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])))
    return 1e3 * float(np.mean(seconds[1:])), norms
