"""A BatchNorm with momentum=None keeps stock's running statistics, in the kernels and in every tracer."""

import copy

import pytest
import torch
from torch import nn

from anydml.torch import convert, thresholds
from tests.support.training import assert_all_close, results_of
from tests.torch.test_tracing import needs_trace

pytestmark = pytest.mark.filterwarnings("ignore:.*the trace to be incorrect", "ignore:.*torch.jit.*deprecated")


@pytest.fixture(params=["kernels", pytest.param("jit.trace", marks=needs_trace), "compile", "export"])
def prepare(request, monkeypatch):
    """A function that converts a copy of a module, and makes it run in one of the ways."""

    def prepared(stock, x):
        ours = convert(copy.deepcopy(stock))
        if request.param == "jit.trace":
            ours = torch.jit.trace(ours, x, check_trace=False)
            ours.load_state_dict(stock.state_dict())  # Tracing ran one batch.
        elif request.param == "compile":
            monkeypatch.setattr(thresholds, "batch_norm", lambda *_: False)
            torch.compiler.reset()
            ours = torch.compile(ours, fullgraph=True, backend="aot_eager")
        elif request.param == "export":
            ours = torch.export.export(ours, (x,)).module()
        return ours

    return prepared


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_rounds_only_the_new_statistics(native_device, prepare, dtype):
    """The channels have a large mean, a variance beyond float16's range, and an infinite running variance."""
    stock = nn.BatchNorm1d(3, momentum=None, device=native_device, dtype=dtype)
    x = torch.tensor([[992, -1000, 1], [1008, 1000, 2]], device=native_device, dtype=dtype)
    ours = prepare(stock, x)
    for count in 2, 256, 2048, 70_000:  # bfloat16 cannot hold 257, and float16 neither 2,049 nor 70,001
        exact = nn.BatchNorm1d(3, momentum=None, device=native_device, dtype=torch.float64)
        for module in ours, exact:
            mean, variance, batches = module.buffers()
            mean.zero_()
            variance.copy_(torch.tensor([0, 0, torch.inf]))
            batches.fill_(count)
        assert_all_close(results_of(ours, [x])[:1], [exact(x.double())], dtype)
        for actual, expected in zip(ours.buffers(), exact.buffers(), strict=True):
            torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=0, atol=0)


def test_gradients_keep_the_type_of_the_parameters(native_device, prepare):
    stock = nn.BatchNorm1d(3, momentum=None, device=native_device, dtype=torch.float16)
    x = torch.randn(9, 3, device=native_device, dtype=torch.float16)
    ours = prepare(stock, x)
    actual = results_of(ours, [x], ours.parameters())
    assert {tensor.dtype for tensor in actual} == {torch.float16}
    assert_all_close(actual, results_of(stock.double(), [x.double()], stock.parameters()), torch.float16)
