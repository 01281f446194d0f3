"""Small networks, written as their well-known originals are, so that ONNX Runtime's optimisers recognise them."""

import math

import torch
from torch import nn
from torch.nn import functional

WORDS = 50
WIDTH = 32
HEADS = 2
LAYERS = 2
POSITIONS = 32
HEAD_SIZE = WIDTH // HEADS


class ResidualNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.LeakyReLU(0.1), nn.MaxPool2d(2))
        self.block = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.ReLU6(), nn.Conv2d(8, 8, 1))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 10))

    def forward(self, image):
        x = self.stem(image)
        return self.head(functional.silu(x + self.block(x)))


def by_head(x):
    return x.view(*x.size()[:-1], HEADS, HEAD_SIZE).permute(0, 2, 1, 3)


def attend(query, key, value, bias):
    scores = query @ key.transpose(-1, -2) / math.sqrt(HEAD_SIZE) + bias
    context = (scores.softmax(-1) @ value).permute(0, 2, 1, 3).contiguous()
    return context.view(*context.size()[:-2], WIDTH)


class TransformerLayer(nn.Module):
    def __init__(self, gelu):
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(gelu), nn.Linear(2 * WIDTH, WIDTH))
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)

    def project(self, x):
        return [by_head(linear(x)) for linear in (self.query, self.key, self.value)]


class Encoder(nn.Module):
    """An encoder in the style of BERT."""

    def __init__(self):
        super().__init__()
        self.words, self.segments, self.positions = (nn.Embedding(rows, WIDTH) for rows in (WORDS, 2, POSITIONS))
        self.norm, self.layers = nn.LayerNorm(WIDTH), nn.ModuleList(TransformerLayer("none") for _ in range(LAYERS))
        self.register_buffer("position_ids", torch.arange(POSITIONS)[None])

    def forward(self, tokens, segments, mask):
        x = self.words(tokens) + self.segments(segments)
        x = self.norm(x + self.positions(self.position_ids[:, : tokens.size(1)]))
        bias = (1.0 - mask[:, None, None, :].to(x.dtype)) * -10000.0
        for layer in self.layers:
            x = layer.first_norm(layer.output(attend(*layer.project(x), bias)) + x)
            x = layer.second_norm(layer.feed_forward(x) + x)
        return x


class Decoder(nn.Module):
    """A decoder in the style of GPT-NeoX, with rotary embeddings. Each layer takes and returns its keys and values."""

    def __init__(self):
        super().__init__()
        self.words, self.norm, self.logits = nn.Embedding(WORDS, WIDTH), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WORDS)
        self.layers = nn.ModuleList(TransformerLayer("tanh") for _ in range(LAYERS))
        self.register_buffer("frequencies", 100.0 ** -(torch.arange(0, HEAD_SIZE, 2) / HEAD_SIZE).repeat(2))

    def forward(self, tokens, *past):
        keys = torch.arange(past[0].size(2) + tokens.size(1))
        queries = keys[past[0].size(2) :, None]
        bias, angles = torch.where(keys <= queries, 0.0, -math.inf), queries * self.frequencies

        def rotated(x):
            first, second = x.chunk(2, -1)
            return x * angles.cos() + torch.cat([-second, first], -1) * angles.sin()

        x, present = self.words(tokens), []
        for layer, past_key, past_value in zip(self.layers, past[::2], past[1::2], strict=True):
            query, key, value = layer.project(layer.first_norm(x))
            present += torch.cat([past_key, rotated(key)], 2), torch.cat([past_value, value], 2)
            x = x + layer.output(attend(rotated(query), *present[-2:], bias))
            x = x + layer.feed_forward(layer.second_norm(x))
        return self.logits(self.norm(x)), *present
