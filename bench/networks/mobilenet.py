"""MobileNetV2 of width 1, on images of 224x224."""

import torch
from torch import nn

from bench.networks.layers import Layers, calibrated, noise, normalized_convolution, seeded
from bench.networks.network import Network

# Expansion, channels, blocks and stride.
STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, expansion: int, stride: int) -> None:
        super().__init__()
        wide, self.is_residual = inputs * expansion, inputs == outputs and stride == 1
        self.branch = Layers(
            expand=normalized_convolution(inputs, wide, 1, activation=nn.ReLU6) if expansion > 1 else None,
            depthwise=normalized_convolution(wide, wide, 3, stride, groups=wide, activation=nn.ReLU6),
            project=normalized_convolution(wide, outputs, 1, gain=0.3 if self.is_residual else 1),
        )

    def forward(self, x):
        return x + self.branch(x) if self.is_residual else self.branch(x)

    def express(self, x):
        return x + self.branch.express(x) if self.is_residual else self.branch.express(x)


def network(batch: int = 1, dtype="float32") -> Network:
    with seeded():
        layers, channels = {"stem": normalized_convolution(3, 32, 3, 2, activation=nn.ReLU6)}, 32
        for stage, (expansion, outputs, blocks, stride) in enumerate(STAGES, 1):
            for block in range(blocks):
                layers[f"stage{stage}_{block}"] = InvertedResidual(channels, outputs, expansion, 1 if block else stride)
                channels = outputs
        layers["head"] = normalized_convolution(channels, 1280, 1, activation=nn.ReLU6)
        module = Layers(**layers, mean=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(1280, 1000))
        calibrated(module, torch.randn(2, 3, 224, 224))
        return Network(module, {"image": noise(batch, 3, 224, 224, dtype=dtype)}, ("logits",))
