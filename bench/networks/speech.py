"""A small noise suppressor, which takes one frame of a spectrum at each call and returns it masked.

Four convolutions with LeakyReLU each halve the bins, and the first also sees the two frames before. A GRU of 256
units and a linear layer give the mask. The two frames and the GRU's state are carried from call to call.
"""

import torch
from torch import nn

import anydml as dml
from bench.networks.layers import Layers, array, noise, seeded
from bench.networks.network import Network

BINS, PAST_FRAMES, HIDDEN = 257, 2, 256
CHANNELS = (1, 16, 32, 32, 16)
FEATURES = 15 * CHANNELS[-1]


class Suppressor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = {}
        for number in range(1, len(CHANNELS)):
            frames = 1 + PAST_FRAMES if number == 1 else 1
            layers[f"conv{number}"] = conv = nn.Conv2d(*CHANNELS[number - 1 : number + 1], (frames, 3), stride=(1, 2))
            layers[f"act{number}"] = nn.LeakyReLU(0.2)
            nn.init.kaiming_normal_(conv.weight, 0.2)
        self.encoder, self.gru = Layers(**layers), nn.GRU(FEATURES, HIDDEN)
        self.decoder = Layers(linear=nn.Linear(HIDDEN, BINS), mask=nn.Sigmoid())

    def forward(self, frame, past, state):
        window = torch.cat([past, frame], dim=2)
        _, state = self.gru(self.encoder(window).view(1, 1, FEATURES), state)
        return frame * self.decoder(state), window[:, :, 1:], state

    def express(self, frame, past, state):
        window = dml.join([past, frame], axis=2)
        features = self.encoder.express(window).reinterpret((1, 1, FEATURES))
        weights = dml.gru_weights_from_torch(*(array(weight, frame) for weight in self.gru.parameters()))
        with frame.graph.label("gru"):
            _, single = dml.gru(features, *weights, state, linear_before_reset=True)
        state = single.reinterpret(state.shape)
        return frame * self.decoder.express(state), dml.slice(window, offsets=(0, 0, 1, 0)), state


def network() -> Network:
    with seeded():
        inputs = {"frame": noise(1, 1, 1, BINS), "past": noise(1, 1, PAST_FRAMES, BINS), "state": noise(1, 1, HIDDEN)}
        carried = {"past": "next_past", "state": "next_state"}
        return Network(Suppressor().eval(), inputs, ("masked", *carried.values()), carried)
