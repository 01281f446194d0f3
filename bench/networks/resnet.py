"""ResNet-50 v1.5, which strides in its 3x3 convolutions, on images of 224x224."""

import torch
from torch import nn

import anydml as dml
from bench.networks.layers import Layers, calibrated, noise, normalized_convolution, seeded
from bench.networks.network import Network

STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))  # width, blocks, stride


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.branch = Layers(
            reduce=normalized_convolution(inputs, width, 1, activation=nn.ReLU),
            spatial=normalized_convolution(width, width, 3, stride, activation=nn.ReLU),
            expand=normalized_convolution(width, 4 * width, 1, gain=0.3),
        )
        projection = normalized_convolution(inputs, 4 * width, 1, stride) if inputs != 4 * width else None
        self.shortcut = Layers(shortcut=projection)

    def forward(self, x):
        return torch.relu(self.branch(x) + self.shortcut(x))

    def express(self, x):
        return dml.activation_relu(self.branch.express(x) + self.shortcut.express(x))


def network(batch: int = 1, dtype="float32") -> Network:
    with seeded():
        layers = {"stem": normalized_convolution(3, 64, 7, 2, activation=nn.ReLU), "pool": nn.MaxPool2d(3, 2, 1)}
        channels = 64
        for stage, (width, blocks, stride) in enumerate(STAGES, 1):
            for block in range(blocks):
                layers[f"layer{stage}_{block}"] = Bottleneck(channels, width, 1 if block else stride)
                channels = 4 * width
        module = Layers(**layers, mean=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(channels, 1000))
        calibrated(module, torch.randn(2, 3, 224, 224))
        return Network(module, {"image": noise(batch, 3, 224, 224, dtype=dtype)}, ("logits",))
