"""LSTM, RNN and the cells, against the stock modules in float64."""

import copy
import functools

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.nn.utils.rnn import pack_sequence

import anydml.torch
from anydml.torch import convert, revert
from tests.support.training import assert_all_close, assert_like_stock, in_float64, kernel_calls, results_of

LAYERS = {"lstm": nn.LSTM, "rnn": nn.RNN, "relu rnn": functools.partial(nn.RNN, nonlinearity="relu")}


class WithStates(nn.Module):
    """Takes the states as further inputs."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x, *states):
        return self.inner(x, states if len(states) == 2 else states[0])


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("batch", [(3,), ()], ids=["batched", "unbatched"])
def test_stacked_layers(torch_device, name, batch):
    stock = LAYERS[name](5, 7, 2, batch_first=True, bidirectional=True, bias=bool(batch)).to(torch_device)
    states = [torch.randn(4, *batch, 7, device=torch_device) for _ in range(2 if name == "lstm" else 1)]
    with kernel_calls() as calls:
        assert_like_stock(WithStates(stock), torch.randn(*batch, 6, 5, device=torch_device), *states, tolerance=1e-5)
    assert calls == ["recurrent"] * 2 + ["recurrent_backward"] * 2


@pytest.mark.parametrize("name", LAYERS)
def test_a_packed_sequence(torch_device, name):
    stock = LAYERS[name](5, 7, bidirectional=True)
    ours, exact = convert(copy.deepcopy(stock)).to(torch_device), stock.double()
    rows = [torch.randn(n, 5, device=torch_device) for n in (2, 6, 1)]
    states = [torch.randn(2, 3, 7, device=torch_device) for _ in range(2 if name == "lstm" else 1)]

    def run(module, *inputs):
        output, final = WithStates(module)(pack_sequence(inputs[:3], enforce_sorted=False), *inputs[3:])
        return output.data, final

    actual = results_of(functools.partial(run, ours), rows + states, ours.parameters())
    expected = results_of(functools.partial(run, exact), in_float64(rows + states), exact.parameters())
    assert_all_close(actual, expected, torch.float32, 1e-5)


@pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell])
@pytest.mark.parametrize("batch", [(3,), ()], ids=["batched", "unbatched"])
def test_a_cell_is_one_call_each_way(torch_device, kind, batch):
    stock = kind(5, 7, bias=bool(batch)).to(torch_device)
    states = [torch.randn(*batch, 7, device=torch_device) for _ in range(2 if kind is nn.LSTMCell else 1)]
    with kernel_calls() as calls:
        assert_like_stock(WithStates(stock), torch.randn(*batch, 5, device=torch_device), *states, tolerance=1e-5)
    assert calls == ["cell", "cell_backward"]


@pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell, nn.GRU, nn.LSTM, nn.RNN])
def test_outputs_may_be_changed_in_place_and_detached(kind):
    stock, x = kind(4, 4), torch.randn(3, 4)

    def run(module, x):
        y = torch.utils._pytree.tree_leaves(module(x))[0]
        return y.clone().mul_(2) if kind in (nn.RNN, nn.LSTM) else y.mul_(2)

    ours = convert(copy.deepcopy(stock))
    torch.testing.assert_close(*(results_of(functools.partial(run, m), [x], m.parameters()) for m in (ours, stock)))


@pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell, nn.GRU, nn.LSTM, nn.RNN])
def test_a_state_may_be_detached_in_place_where_pytorchs_may(kind):
    """Truncated backpropagation does that, and it fails on a view."""
    stock, x = kind(4, 4), torch.randn((3, 4) if "Cell" in kind.__name__ else (2, 3, 4))
    for module in stock, convert(stock):
        state = torch.utils._pytree.tree_leaves(module(x))[-1]
        assert not state.detach_().requires_grad


def test_projections_run_on_pytorchs_operators():
    stock, x = nn.LSTM(3, 5, proj_size=2), torch.randn(4, 2, 3)
    assert type(convert(stock)) is nn.LSTM
    ours = anydml.torch.LSTM(3, 5, proj_size=2)
    ours.load_state_dict(stock.state_dict())
    torch.testing.assert_close(ours(x), stock(x), rtol=0, atol=0)


@pytest.mark.parametrize("change", [parametrizations.weight_norm, functools.partial(prune.l1_unstructured, amount=0.5)])
def test_weights_that_are_computed(change):
    stock, x = nn.LSTM(3, 5), torch.randn(4, 2, 3)
    ours = convert(copy.deepcopy(stock))
    for module in stock, ours:
        change(module, "weight_hh_l0")
    with kernel_calls() as calls:
        torch.testing.assert_close(*(results_of(m, [x], m.parameters()) for m in (ours, stock)))
    assert calls == ["recurrent", "recurrent_backward"]
    with kernel_calls() as calls:
        torch.testing.assert_close(revert(ours)(x), stock(x))
    assert not calls


def test_an_lstm_compiles_to_one_graph():
    torch.compiler.reset()
    stock, x = nn.LSTM(3, 5, 2), torch.randn(4, 2, 3)
    compiled = torch.compile(convert(copy.deepcopy(stock)), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(results_of(m, [x], m.parameters()) for m in (compiled, stock)))
