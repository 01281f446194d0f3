"""A model that is traced with one input gives PyTorch's results for others."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import anydml.torch
from anydml.torch import convert
from tests.support.training import results_of

pytestmark = pytest.mark.filterwarnings("ignore:.*the trace to be incorrect", "ignore:.*torch.jit.*deprecated")
needs_trace = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no torch.jit.trace")

# A stock module, the shape that it is traced with, and another.
IMAGES = (2, 3, 4, 4), (3, 3, 7, 5)
MODULES = {
    "bilinear": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), *IMAGES),
    "fractions": (lambda: nn.Upsample(scale_factor=(1.5, 0.7)), *IMAGES),
    "recomputed": (lambda: nn.Upsample(scale_factor=1.5, mode="bilinear", recompute_scale_factor=True), *IMAGES),
    "corners": (lambda: nn.UpsamplingBilinear2d(scale_factor=3), *IMAGES),
    "to a size": (lambda: nn.Upsample((9, 6), mode="nearest-exact"), *IMAGES),
    "linear": (lambda: nn.Upsample(scale_factor=2, mode="linear"), (2, 3, 4), (3, 3, 9)),
    "volume": (lambda: nn.Upsample(scale_factor=2, mode="trilinear"), (2, 2, 3, 3, 3), (3, 2, 2, 4, 5)),
    "batch norm": (lambda: nn.BatchNorm2d(3).eval(), *IMAGES),
    "leaky relu": (lambda: nn.LeakyReLU(0.2), *IMAGES),
    "gru": (lambda: nn.GRU(3, 4, 2, batch_first=True, bidirectional=True), (2, 4, 3), (3, 7, 3)),
    "unbatched gru": (lambda: nn.GRU(3, 4), (4, 3), (7, 3)),
}


@needs_trace
@pytest.mark.parametrize("name", MODULES)
def test_a_trace_follows_the_sizes_of_its_input(name):
    make, example, shape = MODULES[name]
    stock, x = make(), torch.randn(shape)
    traced = torch.jit.trace(convert(copy.deepcopy(stock)), torch.randn(example))
    torch.testing.assert_close(*(results_of(m, [x], m.parameters()) for m in (traced, stock)))


@pytest.mark.parametrize("name", ["bilinear", "fractions", "recomputed", "to a size"])
def test_an_exported_program_follows_the_sizes_of_its_input(name):
    make, example, shape = MODULES[name]
    stock = make()
    x = torch.randn(shape)
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    program = torch.export.export(convert(make()), (torch.randn(example),), dynamic_shapes=(free,))
    torch.testing.assert_close(program.module()(x), stock(x))


@needs_trace
@pytest.mark.parametrize(
    "size_of", [lambda skip: skip.shape[2:], lambda skip: (skip.size(2) * 2, 5), lambda skip: skip.size(3)]
)
def test_a_size_that_is_taken_from_another_tensor(size_of):
    def resize(x, skip):
        return anydml.torch.interpolate(x, size_of(skip), mode="bilinear")

    traced = torch.jit.trace(resize, (torch.ones(1, 1, 2, 2), torch.ones(1, 1, 4, 4)))
    x, skip = torch.randn(2, 3, 3, 4), torch.ones(1, 1, 7, 9)
    torch.testing.assert_close(traced(x, skip), functional.interpolate(x, size_of(skip), mode="bilinear"))


class Sequences(nn.Module):
    def __init__(self, gru, packs):
        super().__init__()
        self.gru, self.packs = gru, packs

    def forward(self, x, lengths):
        if not self.packs:
            return self.gru(x, lengths=lengths)
        output, final = self.gru(pack_padded_sequence(x, lengths, enforce_sorted=False))
        return pad_packed_sequence(output)[0], final


@needs_trace
@pytest.mark.parametrize("packs", [False, True])
@pytest.mark.parametrize("lengths", [[3, 9, 1, 7], [2], [4, 4]])
def test_a_traced_gru_follows_its_lengths(packs, lengths):
    stock, x = nn.GRU(3, 4, bidirectional=True), torch.randn(max(lengths), len(lengths), 3)
    traced = torch.jit.trace(Sequences(convert(stock), packs), (torch.randn(4, 2, 3), torch.tensor([4, 2])))
    torch.testing.assert_close(*(model(x, torch.tensor(lengths)) for model in (traced, Sequences(stock, True))))


@needs_trace
@pytest.mark.parametrize("momentum", [0.1, None])
def test_a_traced_batch_norm_keeps_its_statistics_at_any_batch_size(momentum):
    stock, example = nn.BatchNorm1d(3, momentum=momentum), torch.randn(4, 3)
    traced = torch.jit.trace(convert(copy.deepcopy(stock)), example, check_trace=False)
    stock(example)
    for batch in 7, 0, 2:
        x = torch.randn(batch, 3)
        torch.testing.assert_close(traced(x), stock(x))
        torch.testing.assert_close(list(traced.buffers()), list(stock.buffers()))


def test_a_pytorch_without_torchscript_trains(monkeypatch):
    """Such a release keeps only a few names in torch.jit, so that other libraries still import."""
    kept = {"annotate", "export", "ignore", "interface", "is_scripting", "is_tracing", "script", "unused"}
    for name in [name for name, value in vars(torch.jit).items() if callable(value) and name[0] != "_"]:
        if name not in kept:
            monkeypatch.delattr(torch.jit, name)
    assert not hasattr(torch.jit, "trace")
    stock = nn.Sequential(nn.BatchNorm1d(2), nn.LeakyReLU(inplace=True), nn.Upsample(scale_factor=2), nn.GRU(6, 4))
    ours, x = convert(copy.deepcopy(stock)), torch.randn(5, 2, 3)
    torch.testing.assert_close(*(results_of(m, [x], m.parameters()) for m in (ours, stock)))
