"""Where the kernels cannot serve, or would be slower, PyTorch's own operators give the stock module's very bits."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._pytree import tree_leaves

from anydml import ValidationError
from anydml.torch import BatchNorm1d, LeakyReLU, convert
from tests.support.torch_modules import MODULES, stock_and_ours
from tests.support.training import kernel_calls, results_of

pytestmark = pytest.mark.filterwarnings("ignore")


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize("name", MODULES)
@pytest.mark.parametrize("wrap", [lambda x: x.as_subclass(Tagged), lambda x: TwoTensor(x, x + 1)], ids=["tag", "pair"])
def test_a_tensor_subclass(name, wrap):
    stock, ours, x = stock_and_ours(name)
    try:
        expected = stock(wrap(x))
    except (AssertionError, RuntimeError) as error:
        pytest.skip(f"the stock module fails too: {error}")
    for mine, right in zip(tree_leaves(ours(wrap(x))), tree_leaves(expected), strict=True):
        assert type(mine) is type(right)
        assert torch.equal(getattr(mine, "b", mine), getattr(right, "b", right))


@pytest.mark.parametrize("name", MODULES)
def test_the_meta_device(name):
    stock, ours, x = stock_and_ours(name, "meta")
    assert [y.shape for y in tree_leaves(ours(x))] == [y.shape for y in tree_leaves(stock(x))]


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged], ids=str)
def test_a_nested_tensor(layout):
    x = torch.nested.nested_tensor([torch.randn(2, 3), torch.randn(4, 3)], layout=layout)
    try:
        expected = nn.LeakyReLU(0.2)(x).unbind()
    except NotImplementedError:
        with pytest.raises(NotImplementedError):
            LeakyReLU(0.2)(x)
    else:
        torch.testing.assert_close(LeakyReLU(0.2)(x).unbind(), expected)


@pytest.mark.parametrize("name", ["leaky relu", "nearest"])
def test_a_quantised_tensor(name):
    stock, ours, x = stock_and_ours(name)
    x = torch.quantize_per_tensor(x, 0.1, 100, torch.quint8)
    assert torch.equal(ours(x), stock(x))


def test_complex_numbers():
    stock, x = nn.RNN(2, 3, dtype=torch.complex64), torch.randn(4, 2, 2, dtype=torch.complex64)
    torch.testing.assert_close(convert(stock)(x), stock(x))


def test_a_function_mode_sees_pytorchs_operator():
    class ToTanh(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return args[0].tanh() if function is nn.functional.leaky_relu else function(*args, **kwargs or {})

    x = torch.randn(5)
    with ToTanh():
        assert torch.equal(LeakyReLU()(x), x.tanh())


def test_a_default_device_leaves_the_kernels_on():
    with torch.device("cpu"), kernel_calls() as calls:
        LeakyReLU()(torch.randn(5))
    assert calls


@pytest.mark.real_thresholds
@pytest.mark.parametrize("name", [name for name in MODULES if "norm" in name or "relu" in name.split()[1:]])
def test_small_tensors_give_pytorchs_bits(name):
    stock, ours, x = stock_and_ours(name)
    with kernel_calls() as calls:
        torch.testing.assert_close(*(results_of(m, [x], m.parameters()) for m in (ours, stock)), rtol=0, atol=0)
    assert not calls


@pytest.mark.real_thresholds
@pytest.mark.parametrize(
    ("stock", "shape"),
    [
        (nn.BatchNorm2d(16), (16, 16, 32, 32)),
        (nn.Upsample(256, mode="bilinear"), (1, 2, 1, 1)),
        (nn.LeakyReLU(), (1 << 22,)),
        (nn.GRU(256, 256), (1, 1, 256)),
        (nn.LSTM(256, 256), (20, 16, 256)),
        (nn.GRUCell(256, 256), (1, 256)),
    ],
    ids=str,
)
def test_large_tensors_reach_the_kernels(stock, shape):
    with kernel_calls() as calls:
        convert(stock)(torch.ones(shape))
    assert calls


@pytest.mark.real_thresholds
@pytest.mark.parametrize("wanted", [None, "input", "state", "weight"])
def test_a_small_cell_runs_the_kernels_only_for_a_gradient(wanted):
    cell, x, hx = convert(nn.GRUCell(3, 4)).requires_grad_(False), torch.ones(2, 3), torch.ones(2, 4)
    if wanted:
        {"input": x, "state": hx, "weight": cell.weight_hh}[wanted].requires_grad_()
    with kernel_calls() as calls:
        cell(x, hx)
    assert bool(calls) == bool(wanted)


@pytest.mark.real_thresholds
def test_an_error_is_both_pytorchs_and_ours():
    module = BatchNorm1d(3)
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(RuntimeError, match=r"(?s)weight has shape \(3,\).*PyTorch says: running_mean should") as caught:
        module(torch.zeros(2, 4))
    assert isinstance(caught.value, ValidationError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    torch.testing.assert_close(module.state_dict(), before)
