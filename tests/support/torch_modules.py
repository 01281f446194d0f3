"""One small case of each stock module that `convert` swaps, and a model that holds them all."""

import copy

import torch
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from anydml.torch import convert

IMAGE = (3, 4, 3, 2)
SEQUENCE = (3, 2, 4)

# A stock module, and the shape of its input.
MODULES = {
    "gru": (lambda: nn.GRU(4, 3, 2, batch_first=True, bidirectional=True), SEQUENCE),
    "lstm": (lambda: nn.LSTM(4, 3, bidirectional=True), SEQUENCE),
    "rnn": (lambda: nn.RNN(4, 3, bias=False), SEQUENCE),
    "relu rnn": (lambda: nn.RNN(4, 3, nonlinearity="relu"), (3, 4)),
    "gru cell": (lambda: nn.GRUCell(4, 3), (2, 4)),
    "lstm cell": (lambda: nn.LSTMCell(4, 3), (2, 4)),
    "batch norm": (lambda: randomized(nn.BatchNorm2d(4, track_running_stats=False)), IMAGE),
    "plain batch norm": (lambda: nn.BatchNorm1d(4, affine=False, track_running_stats=False), (5, 4)),
    "frozen batch norm": (lambda: randomized(nn.BatchNorm2d(4)).eval(), IMAGE),
    "bilinear": (lambda: nn.Upsample(scale_factor=1.5, mode="bilinear"), IMAGE),
    "nearest": (lambda: nn.UpsamplingNearest2d(scale_factor=2), IMAGE),
    "nearest exact": (lambda: nn.Upsample(7, mode="nearest-exact"), SEQUENCE),
    "leaky relu": (lambda: nn.LeakyReLU(0.2), IMAGE),
    "leaky relu in place": (lambda: nn.Sequential(nn.Linear(2, 2), nn.Softsign(), nn.LeakyReLU(0.2, True)), IMAGE),
}


def randomized(norm):
    for tensor in norm.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return norm


def stock_and_ours(name, device="cpu", dtype=torch.float32):
    """A stock module, a converted copy of it, and an input."""
    make, shape = MODULES[name]
    stock = make().to(device, dtype)
    return stock, convert(copy.deepcopy(stock)), torch.randn(shape, device=device, dtype=dtype)


def flat_output(module, *inputs):
    return torch.cat([output.flatten() for output in tree_leaves(module(*inputs))])


class Everything(nn.Module):
    """Takes images of 3 channels. tests/torch/modules-2.pt holds one, so it must keep its name and its results."""

    def __init__(self):
        super().__init__()
        layers = nn.Conv2d(3, 4, 1), randomized(nn.BatchNorm2d(4)), nn.LeakyReLU(0.2)
        self.images = nn.Sequential(*layers, nn.Upsample(scale_factor=2, mode="bilinear"))
        self.gru = nn.GRU(4, 5, batch_first=True)
        self.lstm = nn.LSTM(5, 3, batch_first=True, bidirectional=True)
        self.cell = nn.GRUCell(6, 2)

    def forward(self, x):
        images = functional.interpolate(self.images(x), scale_factor=2.0)
        sequence, _ = self.gru(images.mean(2).transpose(1, 2))
        sequence, _ = self.lstm(sequence)
        return self.cell(sequence[:, -1])
