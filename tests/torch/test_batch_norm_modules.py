"""anydml.torch's batch normalisations against PyTorch's."""

import copy

import pytest
import torch
from torch import nn
from torch.func import functional_call

import anydml.torch
from anydml import ValidationError, ops
from anydml.backends.cpu import jit
from anydml.ops.normalization import batch as normalization
from anydml.runtime import families, plan_cache
from anydml.torch import BatchNorm1d, BatchNorm2d, convert
from tests.support.training import assert_all_close, assert_like_stock, in_float64, results_of

KINDS = {2: nn.BatchNorm1d, 3: nn.BatchNorm1d, 4: nn.BatchNorm2d, 5: nn.BatchNorm3d}
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def stock_for(shape, **options):
    module = KINDS[len(shape)](shape[1], **options)
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 2)
    return module


@pytest.mark.parametrize("is_training", [True, False], ids=["training", "frozen"])
@pytest.mark.parametrize("shape", [(9, 5), (4, 3, 11), (3, 1, 5, 4), (5, 37, 13, 13), (2, 6, 3, 4, 5)], ids=str)
@pytest.mark.parametrize("channels_last", [False, True], ids=["", "channels last"])
def test_it_matches_stock(torch_device, shape, is_training, channels_last):
    stock = stock_for(shape).train(is_training).to(torch_device)
    x = torch.randn(shape).to(torch_device) * 3 + 1
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x
    output, *_ = assert_like_stock(stock, x)
    if len(shape) > 3:
        assert output.is_contiguous(
            memory_format=CHANNELS_LAST[len(shape)] if channels_last else torch.contiguous_format
        )
    else:
        assert output.is_contiguous()


@pytest.mark.parametrize("is_training", [True, False], ids=["training", "frozen"])
@pytest.mark.parametrize(
    ("dtype", "parameter_type"),
    [(torch.float64,) * 2, (torch.float16, torch.float32), (torch.bfloat16, torch.float32), (torch.bfloat16,) * 2],
    ids=str,
)
def test_other_types(torch_device, is_training, dtype, parameter_type):
    stock = stock_for(shape := (4, 6, 5, 5)).train(is_training).to(torch_device, parameter_type)
    _, dx, *others, _ = assert_like_stock(stock, torch.randn(shape).to(torch_device, dtype))
    assert dx.dtype == dtype and all(tensor.dtype == parameter_type for tensor in others)


@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None}, {"momentum": 1.0, "eps": 0.3}, {"affine": False}, {"track_running_stats": False}],
    ids=str,
)
def test_several_batches_and_then_evaluation(torch_device, options):
    stock = stock_for((4, 3, 5), **options)
    ours, exact = convert(copy.deepcopy(stock)).to(torch_device), stock.double()
    for batch, is_training in (4, True), (2, True), (7, True), (3, False):
        x = torch.randn(batch, 3, 5) + batch
        actual = results_of(ours.train(is_training), [x.to(torch_device)], ours.parameters())
        assert_all_close(actual, results_of(exact.train(is_training), [x.double()], exact.parameters()), torch.float32)
        assert list(ours.state_dict()) == list(exact.state_dict())
        assert_all_close(ours.buffers(), exact.buffers(), torch.float32)


def test_running_statistics_may_be_views_with_gaps(torch_device):
    stock, x = stock_for((4, 3, 5)), torch.randn(4, 3, 5)
    ours = convert(copy.deepcopy(stock)).to(torch_device)
    ours.running_mean, ours.running_var = torch.stack([ours.running_mean, ours.running_var], 1).unbind(1)
    assert_all_close([ours(x.to(torch_device)), *ours.buffers()], [stock(x), *stock.buffers()], torch.float32)


def test_autograd_learns_of_overwritten_statistics(native_device):
    module, x = BatchNorm1d(3).to(native_device), torch.randn(4, 3, device=native_device)
    frozen = module.eval()(x)
    module.train()(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        frozen.sum().backward()


@pytest.mark.parametrize("is_training", [True, False], ids=["training", "frozen"])
def test_gradcheck(torch_device, is_training):
    module = convert(stock_for((3, 2, 2))).train(is_training).to(torch_device, torch.float64)

    def run(x, weight, bias):
        return functional_call(module, {"weight": weight, "bias": bias}, x)

    x = torch.randn(3, 2, 2).to(torch_device, torch.float64)
    assert torch.autograd.gradcheck(run, [t.detach().requires_grad_() for t in (x, module.weight, module.bias)])


@pytest.mark.parametrize("is_training", [True, False], ids=["training", "frozen"])
@pytest.mark.parametrize("wanted", ["x", "weight", "bias"])
def test_one_gradient_alone(torch_device, is_training, wanted):
    stock = stock_for(shape := (6, 20, 9, 9)).train(is_training).requires_grad_(False)
    gradients = []
    x, incoming = torch.randn(2, *shape)
    for module in convert(copy.deepcopy(stock)).to(torch_device), stock.double():
        own = x.to(module.weight, copy=True)
        leaf = (own if wanted == "x" else getattr(module, wanted)).requires_grad_()
        gradients.append(torch.autograd.grad(module(own), leaf, incoming.to(own)))
    assert_all_close(*gradients, torch.float32)


def test_the_frozen_gradient_is_directmls_operator(monkeypatch):
    lowered, lower = [], ops.BatchNormalizationGrad.lower
    monkeypatch.setattr(ops.BatchNormalizationGrad, "lower", lambda desc, p: lowered.append(desc) or lower(desc, p))
    BatchNorm1d(3, eps=0.125).eval()(torch.randn(2, 3)).sum().backward()
    assert [desc.Epsilon for desc in lowered] == [0.125]


@pytest.mark.parametrize("channels_last", [False, True], ids=["", "channels last"])
@pytest.mark.parametrize("data", ["far from zero", "the sample is unlike the rest", "constant"])
def test_statistics_of_an_input_beyond_the_cache(torch_device, monkeypatch, data, channels_last):
    """A large input's statistics are taken in one pass, about the mean of a sample."""
    monkeypatch.setattr(normalization, "CACHED_BYTES", 0)
    # Plans and records hold the limit that they were made with, so this test shares none with the others.
    monkeypatch.setattr(plan_cache, "shared", plan_cache.PlanCache())
    monkeypatch.setattr(families, "families", plan_cache.PlanCache())
    x = torch.randn(32, 5, 10, 23)
    if data == "the sample is unlike the rest":
        x[:2] += 1000
    elif data == "constant":
        x = torch.full_like(x, 10_000.1)
    else:
        x += 10_000.1
    x = x.contiguous(memory_format=torch.channels_last) if channels_last else x
    ours = BatchNorm2d(5, momentum=1.0).to(torch_device)
    exact = nn.BatchNorm2d(5, momentum=1.0).double()
    actual, expected = in_float64([ours(x.to(torch_device)), exact(x.double())])
    torch.testing.assert_close(actual, expected, rtol=4e-6, atol=2e-6)
    torch.testing.assert_close(*(in_float64(module.buffers()) for module in (ours, exact)), rtol=4e-6, atol=1e-12)


def test_new_lengths_need_few_new_kernels():
    module, before = BatchNorm1d(7), len(jit._loaded)
    for length in range(20, 60):
        module(torch.randn(3, 7, length)).sum().backward()
    assert len(jit._loaded) - before <= 4


@pytest.mark.parametrize("name", ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"])
def test_it_is_a_kind_of_the_stock_module(name):
    ours = getattr(anydml.torch, name)(3, 0.1, 0.2, False)
    stock = getattr(nn, name)(3, 0.1, 0.2, False)
    assert isinstance(ours, type(stock)) and repr(ours) == repr(stock)


@pytest.mark.parametrize(
    ("module", "x", "words"),
    [
        (BatchNorm1d(3), torch.zeros(1, 3), "more than 1 value per channel"),
        (BatchNorm1d(3), torch.zeros(2, 4), r"weight has shape \(3,\); expected \(4,\)"),
        (BatchNorm1d(3, affine=False), torch.zeros(2, 4), r"running_mean has shape \(3,\); expected \(4,\)"),
        (BatchNorm1d(3, affine=False).eval(), torch.zeros(2, 4), "running_mean has shape"),
        (BatchNorm1d(3), torch.zeros(2, 3).double(), "weight has type torch.float32"),
        (BatchNorm1d(3), torch.zeros(2, 3).long(), "input has type torch.int64"),
    ],
)
def test_a_refusal_leaves_the_statistics_alone(module, x, words):
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(ValidationError, match=words):
        module(x)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
