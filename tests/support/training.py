"""Compares anydml.torch with PyTorch in float64, and runs it on any of anydml's devices."""

import contextlib
import copy
import ctypes
from unittest import mock

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import anydml.torch
from anydml.runtime import families, plan_cache
from anydml.torch import (
    batch_norm_operators,
    interpolation_operators,
    leaky_relu,
    loading,
    recurrent_operators,
    thresholds,
)
from anydml.torch.operator import TorchOperator
from tests.support.activations import activate

OPERATORS = [
    value
    for module in (batch_norm_operators, recurrent_operators, interpolation_operators, leaky_relu)
    for value in vars(module).values()
    if isinstance(value, TorchOperator)
]
# Relative to a tensor's largest magnitude. The half types allow for a few roundings on the way.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-6, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


def use_kernels_at_any_size(monkeypatch):
    """Without this, PyTorch's own operators would run on the small tensors of a test."""
    for name in thresholds.RULES:
        monkeypatch.setattr(thresholds, name, lambda *_: True)


@contextlib.contextmanager
def kernel_calls():
    """Collects the name of each of anydml's operators that runs."""
    names = []
    run = TorchOperator.run

    def recording(operator, *arguments, **options):
        names.append(operator.registered.name().removeprefix("anydml::"))
        return run(operator, *arguments, **options)

    with mock.patch.object(TorchOperator, "run", recording):
        yield names


def run_host_tensors_on(device, monkeypatch):
    """Returns a list that collects what each compiled program explains."""
    explanations = []
    use_kernels_at_any_size(monkeypatch)

    def load(compile_for, _):
        executable, (input_bytes, output_bytes) = compile_for(device.backend)
        sizes = input_bytes + output_bytes
        if hasattr(executable, "explain"):
            explanations.append(executable.explain())
        return loading.Loaded(lambda addresses: executable.run(*map(_array_at, addresses, sizes)), executable)

    monkeypatch.setattr(loading, "load", load)
    monkeypatch.setattr(plan_cache, "shared", plan_cache.PlanCache())
    monkeypatch.setattr(families, "families", plan_cache.PlanCache())  # their records are for another device
    return explanations


def _array_at(address, nbytes):
    return np.frombuffer((ctypes.c_byte * nbytes).from_address(address), np.uint8)


def results_of(function, inputs, parameters=(), rounding=torch.bfloat16):
    """The function's outputs, and then the gradients of its inputs and parameters.

    The incoming gradients are rounded to the type `rounding`, so they are the same whatever type is being tested.
    """
    inputs = [x.detach().requires_grad_() for x in inputs]
    outputs = tree_leaves(function(*inputs))
    generator = torch.Generator().manual_seed(1)
    incoming = [torch.randn(y.shape, generator=generator).to(rounding).to(y) for y in outputs]
    return [*outputs, *torch.autograd.grad(outputs, [*inputs, *parameters], incoming)]


def in_float64(tensors):
    return [x.detach().to("cpu", torch.float64) for x in tensors]


def assert_all_close(actual, expected, dtype, tolerance=None):
    for number, (mine, right) in enumerate(zip(in_float64(actual), in_float64(expected), strict=True)):
        largest = float(right.nan_to_num(0, 0, 0).abs().max()) if right.numel() else 0
        limit = (tolerance or TOLERANCES[dtype]) * largest
        torch.testing.assert_close(mine, right, rtol=0, atol=limit, equal_nan=True, msg=f"result {number}: {{}}".format)


def assert_like_stock(stock, *inputs, tolerance=None):
    """Compares a converted module's outputs, gradients and buffers with the stock module's in float64.

    Returns the converted module's results.
    """
    ours, exact = anydml.torch.convert(copy.deepcopy(stock)), copy.deepcopy(stock).to("cpu", torch.float64)
    assert type(ours) is not type(stock) or list(stock.children())
    actual, expected = (
        results_of(module, own, [p for p in module.parameters() if p.requires_grad]) + list(module.buffers())
        for module, own in ((ours, inputs), (exact, in_float64(inputs)))
    )
    assert_all_close(actual, expected, inputs[0].dtype, tolerance)
    assert actual[0].dtype == inputs[0].dtype
    return actual


def plain_gru(module, x, hx, lengths):
    """Computes one GRU layer by its formula."""
    outputs, finals = [], []
    running = torch.arange(len(x))[:, None, None] < torch.as_tensor(lengths)[:, None]
    for d, (w, r, *biases) in enumerate(module.all_weights):
        (f, g), h, steps = module.activations[2 * d : 2 * d + 2], hx[d], {}
        (wr, wz, wn), (rr, rz, rn) = w.chunk(3), r.chunk(3)
        (wbr, wbz, wbn), (rbr, rbz, rbn) = (bias.chunk(3) for bias in biases) if biases else [(0, 0, 0)] * 2
        for t in range(len(x))[:: -1 if d else 1]:
            row = torch.where(running[t], x[t], 0)
            reset, z = activate(f, row @ wr.T + wbr + h @ rr.T + rbr), activate(f, row @ wz.T + wbz + h @ rz.T + rbz)
            past = reset * (h @ rn.T + rbn) if module.linear_before_reset else (reset * h) @ rn.T + rbn
            h = torch.where(running[t], (1 - z) * activate(g, row @ wn.T + wbn + past) + z * h, h)
            steps[t] = torch.where(running[t], h, 0)
        outputs.append(torch.stack([steps[t] for t in range(len(x))]))
        finals.append(h)
    return torch.cat(outputs, 2), torch.stack(finals)


def gru_and_formula(module, x, hx, lengths=None, weigh=lambda outputs: outputs):
    """The `results_of` the module, and the `results_of` `plain_gru` in float64.

    The outputs of both pass through `weigh`.
    """
    exact, every_step = copy.deepcopy(module).to("cpu", torch.float64), [len(x)] * x.shape[1]
    return (
        results_of(lambda *own: weigh(module(*own, lengths=lengths)), [x, hx], module.parameters()),
        results_of(
            lambda *own: weigh(plain_gru(exact, *own, lengths or every_step)), in_float64([x, hx]), exact.parameters()
        ),
    )


def gru_case(steps, batch, features, hidden, dtype=torch.float32, device="cpu", **options):
    """A module, an input and an initial state."""
    module = anydml.torch.GRU(features, hidden, **options).to(device, dtype)
    shapes = (steps, batch, features), (1 + module.bidirectional, batch, hidden)
    return module, *(
        torch.randn(shape).to(device, dtype) * scale for shape, scale in zip(shapes, (1, 0.5), strict=True)
    )
