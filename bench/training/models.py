"""Whole models, written as people write them, with no thought of anydml."""

import torch
from torch import nn
from torch.nn import functional


def mlp() -> nn.Module:
    def layer() -> list[nn.Module]:
        return [nn.Linear(64, 64, bias=False), nn.BatchNorm1d(64), nn.LeakyReLU()]

    return nn.Sequential(*layer(), *layer(), *layer(), *layer())


def discriminator() -> nn.Module:
    """DCGAN's, for pictures of 64 x 64 pixels."""
    layers = [nn.Conv2d(3, 64, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
    for width in 64, 128, 256:
        layers.append(nn.Conv2d(width, 2 * width, 4, 2, 1, bias=False))
        layers += [nn.BatchNorm2d(2 * width), nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(512, 1, 4, bias=False), nn.Sigmoid())


class UNet(nn.Module):
    """It has no module that `convert` swaps, so any gain is from its calls of F.interpolate."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in ((3, 16), (16, 32), (32, 64)))
        self.up = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in ((64 + 32, 32), (32 + 16, 16)))
        self.last = nn.Conv2d(16, 3, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for convolution in self.down:
            x = functional.silu(convolution(functional.avg_pool2d(x, 2) if skips else x))
            skips.append(x)
        for convolution, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = functional.interpolate(x, size=skip.shape[2:], mode="bilinear")
            x = functional.silu(convolution(torch.cat([x, skip], 1)))
        return self.last(x)
