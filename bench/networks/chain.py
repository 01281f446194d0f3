"""Ten pointwise operators on a tensor of 128 MB, which is larger than the caches."""

import torch
from torch import nn

import anydml as dml
from bench.networks.layers import noise, seeded
from bench.networks.network import Network


class Chain(nn.Module):
    def forward(self, x):
        scaled = x * 1.5
        gated = nn.functional.leaky_relu(scaled + 0.25, 0.1) * x
        return torch.tanh(torch.clip(abs(gated) - scaled, -2, 2)) * 0.5 + x

    def express(self, x):
        scaled = x * 1.5
        gated = dml.activation_leaky_relu(scaled + 0.25, alpha=0.1) * x
        return dml.activation_tanh(dml.element_wise_clip(abs(gated) - scaled, min=-2, max=2)) * 0.5 + x


def network(batch: int = 32) -> Network:
    with seeded():
        return Network(Chain().eval(), {"x": noise(batch, 64, 128, 128)}, ("y",))
