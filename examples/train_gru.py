"""Trains a GRU to predict the next byte of Python's language reference, with PyTorch's kernels and with anydml's.

The text is that of `help()`, by the Python Software Foundation, and comes with Python.
"""

from pydoc_data.topics import topics

import torch
from torch import nn
from training import compare, parse_options

STEPS = 100
BATCH = 16
HIDDEN = 256


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(256, 64)
        self.gru = nn.GRU(64, HIDDEN, num_layers=2)
        self.scores = nn.Linear(HIDDEN, 256)

    def forward(self, text):
        return self.scores(self.gru(self.embedding(text))[0])


def loss_of(scores, next_bytes):
    return nn.functional.cross_entropy(scores.flatten(0, 1), next_bytes.flatten())


def batches(device):
    """Returns a function that draws a batch of passages, and the byte that follows each of their bytes."""
    text = torch.tensor(list(" ".join(" ".join(topics.values()).split()).encode()), device=device)

    def draw():
        starts = torch.randint(len(text) - STEPS, (BATCH,))
        passages = text[starts + torch.arange(STEPS + 1)[:, None]]
        return passages[:-1], passages[1:]

    return draw


if __name__ == "__main__":
    options = parse_options(__doc__, "gru-loss.png")
    torch.manual_seed(0)
    compare(Model(), loss_of, batches(options.device), options)
