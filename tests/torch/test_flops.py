"""FlopCounterMode counts a converted GRU's products as it counts those of PyTorch's on the CPU."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils.flop_counter import FlopCounterMode

from anydml.torch import GRU, convert


def counts(run):
    """The FLOPs of the forward pass, and of the backward pass."""
    with FlopCounterMode(display=False) as counter:
        output, final = run()
        forwards = counter.get_total_flops()
        ((output if isinstance(output, torch.Tensor) else output.data).sum() + final.sum()).backward()
    return forwards, counter.get_total_flops() - forwards


@pytest.mark.parametrize("options", [{}, {"num_layers": 2, "bidirectional": True, "bias": False}])
@pytest.mark.parametrize("wanted", ["weight", "weight x hx", "x", "weight_hh", "weight_ih"])
@pytest.mark.parametrize("lengths", [None, [5, 2, 5, 3]])
def test_both_passes_count_as_stock(options, wanted, lengths):
    stock, wanted = nn.GRU(3, 4, **options), tuple(wanted.split())
    for name, parameter in stock.named_parameters():
        parameter.requires_grad_(name.startswith(wanted))
    x = torch.randn(5, 4, 3, requires_grad="x" in wanted)
    hx = torch.randn(4 if options else 1, 4, 4, requires_grad=True) if "hx" in wanted else None

    def run(gru):
        return gru(pack_padded_sequence(x, lengths, enforce_sorted=False) if lengths else x, hx)

    assert counts(lambda: run(convert(copy.deepcopy(stock)))) == counts(lambda: run(stock))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("where", ["here", "meta"])
def test_the_forward_pass_by_its_formula(native_device, mode, where):
    device = native_device if where == "here" else where
    gru = GRU(3, 4, linear_before_reset=False, device=device)
    x = torch.ones(5, 2, 3, device=device)
    with mode(), FlopCounterMode(display=False) as counter:
        gru(x, lengths=[5, 5])
    assert counter.get_total_flops() == 2 * 5 * 2 * 12 * (3 + 4)
