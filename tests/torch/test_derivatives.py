"""Second derivatives, batched gradients, forward mode and torch.func, against the stock modules in float64."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.autograd.functional import hessian, jacobian
from torch.nn.utils.rnn import pack_sequence

from anydml import ops
from anydml.torch import convert
from tests.support.activations import ACTIVATIONS, random_activation, short_name
from tests.support.torch_modules import MODULES, flat_output, stock_and_ours
from tests.support.training import gru_case, kernel_calls, plain_gru

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore:.*torch.jit.*deprecated")


@pytest.fixture(params=MODULES)
def case(request, native_device):
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN's recurrences have none of these derivatives.
        yield stock_and_ours(request.param, native_device, torch.float64)


def penalty_gradients(function, inputs, parameters):
    """The gradients of a gradient penalty, which include those of the parameters' own gradients."""
    leaves = [*(x.detach().requires_grad_() for x in inputs), *parameters]
    loss = flat_output(function, *leaves[: len(inputs)]).float().sin().sum()
    slopes = torch.autograd.grad(loss, leaves, create_graph=True)
    return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), leaves, materialize_grads=True)


def test_a_gradient_penalty(case):
    stock, ours, x = case
    with kernel_calls() as calls:
        actual = penalty_gradients(ours, [x], ours.parameters())
    assert calls
    torch.testing.assert_close(actual, penalty_gradients(stock, [x], stock.parameters()), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "dtypes", [(torch.bfloat16, torch.float32), (torch.bfloat16,) * 2, (torch.float32,) * 2], ids=str
)
@pytest.mark.parametrize("is_training", [True, False])
def test_a_penalty_through_a_batch_norm_that_tracks(native_device, dtypes, is_training):
    stock = nn.BatchNorm1d(3).train(is_training).to(native_device, dtypes[1])
    ours, x = convert(copy.deepcopy(stock)), torch.randn(8, 3, 5).to(native_device, dtypes[0])
    actual, expected = (penalty_gradients(m, [x], m.parameters()) for m in (ours, stock))
    for mine, right in zip(actual, expected, strict=True):
        assert (mine - right).abs().max() <= (0.1 if x.dtype == torch.bfloat16 else 1e-5) * right.abs().max()


@pytest.mark.parametrize("kind", [nn.GRUCell, nn.LSTMCell])
def test_autocast_in_the_backward_pass_leaves_the_recomputed_step_alone(kind):
    stock, x = kind(3, 4), torch.randn(2, 3, requires_grad=True)
    slopes = []
    for module in convert(copy.deepcopy(stock)), stock:
        loss = flat_output(module, x).sum()
        with torch.autocast("cpu", torch.bfloat16):
            slopes.append(torch.autograd.grad(loss, module.bias_hh, create_graph=True))
    torch.testing.assert_close(*slopes)


def test_a_third_derivative_of_interpolation():
    stock, ours, x = stock_and_ours("bilinear", dtype=torch.float64)

    def third(module):
        y = module(x.requires_grad_())
        for _ in range(3):
            (y,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        return y

    torch.testing.assert_close(third(ours), third(stock))


def test_a_state_that_is_computed_from_the_input_is_counted_once():
    stock = nn.GRU(3, 3, dtype=torch.float64)
    ours, x = convert(copy.deepcopy(stock)), torch.randn(1, 2, 3, dtype=torch.float64)
    results = (penalty_gradients(lambda x, m=m: m(x, x), [x], m.parameters()) for m in (ours, stock))
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM, nn.RNN])
def test_a_penalty_through_a_packed_sequence(kind):
    stock = kind(3, 2, bidirectional=True, dtype=torch.float64)
    ours, rows = convert(copy.deepcopy(stock)), [torch.randn(n, 3, dtype=torch.float64) for n in (2, 4, 1)]

    def run(module, *rows):
        output, final = module(pack_sequence(rows, enforce_sorted=False))
        return output.data, final

    results = (penalty_gradients(lambda *own, m=m: run(m, *own), rows, m.parameters()) for m in (ours, stock))
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", ACTIVATIONS, ids=short_name)
def test_our_own_activations_under_torch_func(kind):
    """The kernels never run there, so this tests the formulas in PyTorch's operators."""
    rng = np.random.default_rng(0)
    activations = [ops.ActivationSigmoid(), random_activation(rng, kind)]
    module, x, hx = gru_case(3, 3, 2, 4, torch.float64, activations=activations, bidirectional=True)
    lengths = [3, 0, 2]
    actual = torch.func.jacrev(lambda x: module(x, hx, lengths=lengths))(2 * x)
    torch.testing.assert_close(actual, jacobian(lambda x: plain_gru(module, x, hx, lengths), 2 * x))


def test_a_penalty_through_our_own_options():
    activations = [ops.ActivationSoftsign(), ops.ActivationElu()]
    module, x, hx = gru_case(4, 2, 3, 2, torch.float64, activations=activations, linear_before_reset=False)
    x[2:, 1] = torch.nan
    functions = lambda *own: module(*own, lengths=[4, 2]), lambda *own: plain_gru(module, *own, [4, 2])
    results = (penalty_gradients(function, [x, hx], module.parameters()) for function in functions)
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-5)


def by_forward_mode(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


def by_dual_gradient(function, x):
    """The forward pass is plain, and only its gradient has a tangent."""
    y = function(x := x.detach().requires_grad_())
    return by_forward_mode(lambda gradient: torch.autograd.grad(y, x, gradient)[0], y.detach())


def by_vmap_over_backward(function, x):
    y = function(x := x.detach().requires_grad_())
    return torch.vmap(lambda row: torch.autograd.grad(y, x, row, retain_graph=True)[0])(torch.eye(len(y)).to(y))


WAYS = {
    "vectorised jacobian": lambda f, x: jacobian(f, x, vectorize=True),
    "vectorised hessian": lambda f, x: hessian(lambda x: f(x).sin().sum(), x, vectorize=True),
    "jacrev": lambda f, x: torch.func.jacrev(f)(x),
    "jvp": lambda f, x: torch.func.jvp(f, (x,), (x.cos(),)),
    "forward mode": by_forward_mode,
    "dual gradient": by_dual_gradient,
    "vmap over backward": by_vmap_over_backward,
}


@pytest.mark.parametrize("way", WAYS)
def test_other_derivatives(case, way):
    stock, ours, x = case
    try:
        expected = WAYS[way](lambda x: flat_output(stock, x), x)
    except (NotImplementedError, RuntimeError) as error:
        pytest.skip(f"the stock module fails too: {error}")
    torch.testing.assert_close(WAYS[way](lambda x: flat_output(ours, x), x), expected)


@pytest.mark.parametrize("name", ["frozen batch norm", "bilinear", "leaky relu"])
def test_gradients_for_each_sample(name):
    stock, ours, x = stock_and_ours(name)

    def gradients(module):
        def loss(parameters, sample):
            return torch.func.functional_call(module, parameters, (sample[None],)).square().sum()

        return torch.vmap(torch.func.grad(loss, (0, 1)), (None, 0))(dict(module.named_parameters()), x)

    torch.testing.assert_close(gradients(ours), gradients(stock))


def test_a_functional_call_runs_the_kernels_on_its_own_parameters(case):
    stock, ours, x = case
    parameters = {name: 2 * value.detach() for name, value in stock.named_parameters()}
    with kernel_calls() as calls:
        torch.testing.assert_close(*(torch.func.functional_call(m, parameters, (x,)) for m in (ours, stock)))
    assert calls
