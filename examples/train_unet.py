"""Trains a small U-Net to remove the noise from a photograph, with PyTorch's kernels and with anydml's.

The photograph is the US Navy's portrait of Grace Hopper (public domain), and comes with Matplotlib.
"""

import torch
from matplotlib import cbook, image
from torch import nn
from training import compare, parse_options

NOISE = 0.2
BATCHES = {"cpu": (8, 64), "cuda": (16, 256)}  # the number of square patches, and their side in pixels


def block(inputs, outputs, stride=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = block(3, 16)
        self.down = nn.ModuleList([block(16, 32, stride=2), block(32, 64, stride=2)])
        self.upsample = nn.Upsample(scale_factor=2, mode="bilinear")
        self.up = nn.ModuleList([block(64 + 32, 32), block(32 + 16, 16)])
        self.last = nn.Conv2d(16, 3, 1)

    def forward(self, noisy):
        x = self.first(noisy)
        skips = []
        for layer in self.down:
            skips.append(x)
            x = layer(x)
        for layer in self.up:
            x = layer(torch.cat([self.upsample(x), skips.pop()], 1))
        return self.last(x)


loss_of = nn.functional.mse_loss


def batches(device):
    """Returns a function that draws a batch of noisy patches, and the clean ones."""
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        photograph = torch.tensor(image.imread(file, format="jpeg"), device=device).permute(2, 0, 1) / 255
    count, side = BATCHES[device]

    def draw():
        _, height, width = photograph.shape
        tops = torch.randint(height - side, (count,)).tolist()
        lefts = torch.randint(width - side, (count,)).tolist()
        corners = zip(tops, lefts, strict=True)
        clean = torch.stack([photograph[:, y : y + side, x : x + side] for y, x in corners]).contiguous()
        return clean + NOISE * torch.randn_like(clean), clean

    return draw


if __name__ == "__main__":
    options = parse_options(__doc__, "unet-loss.png")
    torch.manual_seed(0)
    compare(Model(), loss_of, batches(options.device), options)
