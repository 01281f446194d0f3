"""A GRU layer with anydml's own options, in PyTorch's operators. It serves wherever the kernels cannot.

TorchScript compiles the functions that take lists of activations, so that a trace follows the number of steps.
"""

import functools
import json
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.scan import scan
from torch.nn import functional

from anydml.ops.elementwise.activations import ActivationSigmoid, ActivationTanh
from anydml.schema.fields import Kind
from anydml.torch.eligibility import is_exporting
from anydml.torch.recurrent_operators import read_activations

# An activation's name, such as "LeakyRelu", and the values of its fields in DirectML's order, or 0 where it has fewer.
Formula = tuple[str, float, float]

# The JSON text of PyTorch's own activations, for one direction and for two.
STOCK_ACTIVATIONS = tuple(json.dumps([ActivationSigmoid().to_json(), ActivationTanh().to_json()] * n) for n in (1, 2))


def is_stock_gru(activations: str, linear_before_reset: bool) -> bool:
    return linear_before_reset and activations in STOCK_ACTIVATIONS


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def names_and_values(activations: str) -> tuple[Formula, ...]:
    formulas = []
    for activation in read_activations(activations):
        values = [float(getattr(activation, field.name)) for field in activation.fields() if field.kind is Kind.FLOAT]
        first, second, *_ = *values, 0.0, 0.0
        formulas.append((type(activation).__name__.removeprefix("Activation"), first, second))
    return tuple(formulas)


def activate(activation: Formula, x: Tensor) -> Tensor:
    """At a kink each has the slope on the left, as the kernels do."""
    name, alpha, beta = activation
    if name == "Sigmoid":
        return x.sigmoid()
    if name == "Tanh":
        return x.tanh()
    if name == "Relu":
        return x.relu()
    if name == "Identity":
        return x
    if name == "Gelu":
        return functional.gelu(x)
    if name == "Softsign":
        return functional.softsign(x)
    if name == "Celu":
        return functional.celu(x, alpha)
    if name == "Elu":
        return functional.elu(x, alpha)
    if name == "LeakyRelu":
        return functional.leaky_relu(x, alpha)
    if name == "Softplus":
        return functional.softplus(x, alpha, 40.0)
    if name == "ThresholdedRelu":
        return x.masked_fill(x <= alpha, 0.0)
    if name == "HardSigmoid":
        return (alpha * x + beta).relu().clamp(max=1.0)
    if name == "Linear":
        return alpha * x + beta
    if name == "ParametricSoftplus":
        return alpha * functional.softplus(beta * x, 1.0, 40.0)
    if name == "ScaledElu":
        return beta * functional.elu(x, alpha)
    if name == "ScaledTanh":
        return alpha * (beta * x).tanh()
    assert name == "Shrink"
    bias, threshold = alpha, beta
    return torch.where(x > threshold, x - bias, torch.where(x < -threshold, x + bias, torch.zeros_like(x)))


def _step(
    projected: Tensor,
    h: Tensor,
    is_running: Tensor,
    weight: Tensor,
    bias: Tensor,
    activations: list[Formula],
    linear_before_reset: bool,
) -> Tensor:
    """The next state. `projected` is the step's input times its weights."""
    # With slices in place of chunks, a strict torch.export fails on a batch of free size.
    inputs, weights, biases = projected.chunk(3, 1), weight.chunk(3), bias.chunk(3)
    reset = activate(activations[0], inputs[0] + functional.linear(h, weights[0], biases[0]))
    update = activate(activations[0], inputs[1] + functional.linear(h, weights[1], biases[1]))
    if linear_before_reset:
        past = reset * functional.linear(h, weights[2], biases[2])
    else:
        past = functional.linear(reset * h, weights[2], biases[2])
    candidate = activate(activations[1], inputs[2] + past)
    return torch.where(is_running, (1 - update) * candidate + update * h, h)


def _loop(
    projected: Tensor,
    h: Tensor,
    is_running: Tensor,
    weight: Tensor,
    bias: Tensor,
    activations: list[Formula],
    linear_before_reset: bool,
) -> Tensor:
    """The state after each step."""
    rows = projected.unbind()
    states: list[Tensor] = []
    for t in range(len(rows)):
        h = _step(rows[t], h, is_running[t], weight, bias, activations, linear_before_reset)
        states.append(h)
    return torch.stack(states)


def _scan(projected: Tensor, h: Tensor, is_running: Tensor, weight: Tensor, bias: Tensor, *formulas: Any) -> Tensor:
    """As `_loop`, in the form that torch.export keeps for any number of steps."""
    weight, bias = weight.clone(), bias.clone()  # cuDNN keeps them in one buffer, and scan refuses aliases.

    def combine(h: Tensor, step: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        updated = _step(step[0], h, step[1], weight, bias, *formulas)
        return updated, updated.clone()

    return scan(combine, h.clone(memory_format=torch.contiguous_format), (projected, is_running))[1]


def gru_layer(
    x: Tensor,
    hx: Tensor,
    lengths: Tensor | None,
    activations: list[Formula],
    linear_before_reset: bool,
    weights: list[Tensor],
) -> tuple[Tensor, Tensor]:
    """The output sequence and the final states. `weights` are one layer's, in the order of `_flat_weights`."""
    times = torch.arange(x.size(0), device=x.device)[:, None, None]
    is_running = times >= 0 if lengths is None else times < lengths[None, :, None]
    x = x.masked_fill(~is_running, 0.0)  # Padding may be NaN.
    directions = len(activations) // 2
    count = len(weights) // directions
    sequences: list[Tensor] = []
    finals: list[Tensor] = []
    for direction in range(directions):
        own = weights[direction * count : (direction + 1) * count]
        zeros = torch.zeros_like(own[1][:, 0])
        projected = functional.linear(x, own[0], own[2] if count == 4 else zeros)
        mask = is_running
        if direction == 1:
            projected, mask = projected.flip(0), mask.flip(0)
        bias = own[3] if count == 4 else zeros
        pair = activations[2 * direction : 2 * direction + 2]
        if torch.jit.is_scripting():
            states = _loop(projected, hx[direction], mask, own[1], bias, pair, linear_before_reset)
        else:
            run_steps = _scan if is_exporting() else _loop
            states = run_steps(projected, hx[direction], mask, own[1], bias, pair, linear_before_reset)
        finals.append(states[-1])
        sequences.append((states.flip(0) if direction == 1 else states).masked_fill(~is_running, 0.0))
    return torch.cat(sequences, 2), torch.stack(finals)


def plain_gru_layer(
    x: Tensor, hx: Tensor, lengths: Tensor | None, activations: str, linear_before_reset: bool, weights: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """`gru_layer`, with the activations as JSON text."""
    layer = _scripted_layer() if torch.jit.is_tracing() else gru_layer
    return layer(x, hx, lengths, list(names_and_values(activations)), linear_before_reset, weights)


@functools.cache
def _scripted_layer() -> Any:
    return torch.jit.script(gru_layer)
