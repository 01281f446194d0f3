"""One GRU layer and its gradient as PyTorch operators, on time-major sequences.

Both operators' arguments end with eight parameters: weight_ih, weight_hh, bias_ih and bias_hh for each direction.
`activations` is the JSON text of a list with f and g for each direction.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from anydml.core.exceptions import ValidationError, raise_first
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.elementwise.activations import Activation, check_nested
from anydml.ops.recurrent.gru_gradient import lower_gradient
from anydml.ops.recurrent.gru_layer import GateParameters, GruDirection, GruLayer, GruStates, lower_layer, saved_count
from anydml.schema.json.descriptions import from_json
from anydml.torch.autograd import differentiable, refuse_second_derivative
from anydml.torch.operator import TorchOperator
from anydml.torch.tensors import require, require_floats

PARAMETERS = [name + suffix for suffix in ("", "_reverse") for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]


def read_activations(text: str) -> tuple[Activation, ...]:
    activations: Any = tuple(map(from_json, json.loads(text)))
    for number, activation in enumerate(activations):
        raise_first(check_nested(f"activations[{number}]", activation))
    return tuple(activations)


def _check(
    input: Tensor, hx: Tensor | None, lengths: Tensor | None, activations: str, parameters: Sequence[Any]
) -> tuple[int, int]:
    """Returns the number of directions, and the hidden size."""
    require_floats("input", input)
    if input.dim() != 3 or input.shape[0] == 0:
        raise ValidationError(
            "input", verb="has shape", actual=tuple(input.shape), expected="(steps, batch, features), with steps"
        )
    (_, batch, features) = input.shape
    hidden = parameters[1].shape[-1]
    directions = 1 if all(parameter is None for parameter in parameters[4:]) else 2
    shapes = (3 * hidden, features), (3 * hidden, hidden), (3 * hidden,), (3 * hidden,)
    for number, (name, parameter) in enumerate(zip(PARAMETERS[: 4 * directions], parameters, strict=False)):
        require(name, parameter, shapes[number % 4], input.dtype, why=f"The input has {features} features.")
        if (parameter is None) != (parameters[number % 4] is None):
            raise ValidationError(name, actual="given for one direction", expected="both directions alike")
        _require_contiguous(name, parameter)
    require("hx", hx, (directions, batch, hidden), input.dtype)
    require("lengths", lengths, (batch,), torch.int32)
    if (count := len(read_activations(activations))) != 2 * directions:
        raise ValidationError("activations", verb="has length", actual=count, expected=2 * directions)
    return directions, hidden


def _require_contiguous(name: str, tensor: Tensor | None) -> None:
    if tensor is not None and not tensor.is_contiguous():
        raise ValidationError(name, verb="has strides", actual=tensor.stride(), expected="those of a contiguous tensor")


def _layer(
    input: View, lengths: View | None, activations: str, linear_before_reset: bool, parameters: Sequence[View | None]
) -> GruLayer:
    formulas = [activation.formula for activation in read_activations(activations)]
    directions = tuple(
        GruDirection(
            GateParameters(*parameters[4 * n : 4 * n + 4]), formulas[2 * n], formulas[2 * n + 1], reverse=n == 1
        )
        for n in range(len(formulas) // 2)
    )
    lengths = lengths and replace(lengths, dtype=np.dtype(np.uint32))
    return GruLayer(input, lengths, directions, linear_before_reset, reset_first=True)


def _by_direction(sequence: View | None, layer: GruLayer) -> View | None:
    return sequence and sequence.split(2, len(layer.directions), sequence.sizes[2] // len(layer.directions))


def _allocate(
    input: Tensor,
    hx: Tensor | None,
    lengths: Tensor | None,
    activations: str,
    linear_before_reset: bool,
    saves: bool,
    *parameters: Tensor | None,
) -> list[Tensor]:
    """The sequence, the final states, and what the gradient will need."""
    (directions, hidden) = _check(input, hx, lengths, activations, parameters)
    (steps, batch, _) = input.shape
    saved = (directions, steps, batch, saved_count(linear_before_reset), hidden) if saves else (0,)
    sequence = (steps, batch, directions * hidden)
    final = (directions, batch, hidden)
    return [input.new_empty(shape) for shape in (sequence, final, saved)]


def _lower(
    p: Program,
    results: list[View | None],
    input: View,
    hx: View | None,
    lengths: View | None,
    activations: str,
    linear_before_reset: bool,
    saves: bool,
    *parameters: View | None,
) -> None:
    layer = _layer(input, lengths, activations, linear_before_reset, parameters)
    lower_layer(p, layer, GruStates(hx, _by_direction(results[0], layer), results[1]), results[2])


def _allocate_gradients(
    sequence_gradient: Tensor | None,
    final_gradient: Tensor | None,
    wanted: list[bool],
    activations: str,
    linear_before_reset: bool,
    saved: Tensor,
    lengths: Tensor | None,
    input: Tensor,
    hx: Tensor | None,
    *parameters: Tensor | None,
) -> list[Tensor]:
    """The gradients of the input, of hx and of the parameters."""
    (directions, hidden) = _check(input, hx, lengths, activations, parameters)
    (steps, batch, _) = input.shape
    require("The output's gradient", sequence_gradient, (steps, batch, directions * hidden), input.dtype)
    require("The final state's gradient", final_gradient, (directions, batch, hidden), input.dtype)
    why = "The forward pass saves nothing if it is traced with gradients disabled."
    require("saved", saved, (directions, steps, batch, saved_count(linear_before_reset), hidden), input.dtype, why=why)
    _require_contiguous("saved", saved)
    pairs = zip((input, hx, *parameters), wanted, strict=True)
    return [input.new_empty(tensor.shape if is_wanted and tensor is not None else 0) for tensor, is_wanted in pairs]


def _lower_gradients(
    p: Program,
    results: list[View | None],
    sequence_gradient: View | None,
    final_gradient: View | None,
    wanted: list[bool],
    activations: str,
    linear_before_reset: bool,
    saved: View,
    lengths: View | None,
    input: View,
    hx: View | None,
    *parameters: View | None,
) -> None:
    layer = _layer(input, lengths, activations, linear_before_reset, parameters)
    states = GruStates(results[1], _by_direction(sequence_gradient, layer), final_gradient)
    gradients = [GateParameters(*results[2 + 4 * n : 6 + 4 * n]) for n in range(len(layer.directions))]
    lower_gradient(p, layer, saved, states, results[0], gradients)


_REQUIRED_PARAMETERS = ("weight_ih", "weight_hh")
_PARAMETER_LIST = ", ".join(
    f"Tensor {name}" if name in _REQUIRED_PARAMETERS else f"Tensor? {name}" for name in PARAMETERS
)
FORWARD = TorchOperator(
    "GRU",
    "gru(Tensor input, Tensor? hx, Tensor? lengths, str activations, bool linear_before_reset, bool saves,"
    f" {_PARAMETER_LIST}) -> (Tensor, Tensor, Tensor)",
    _allocate,
    _lower,
)
BACKWARD = TorchOperator(
    "GRU",
    "gru_backward(Tensor? sequence_gradient, Tensor? final_gradient, bool[] wanted, str activations,"
    f" bool linear_before_reset, Tensor saved, Tensor? lengths, Tensor input, Tensor? hx, {_PARAMETER_LIST})"
    f" -> ({', '.join(['Tensor'] * (2 + len(PARAMETERS)))})",
    _allocate_gradients,
    _lower_gradients,
)
refuse_second_derivative(BACKWARD)


def _save_context(ctx: Any, arguments: tuple[Any, ...], results: tuple[Tensor, ...]) -> None:
    input, hx, lengths, ctx.activations, ctx.linear_before_reset, _, *parameters = arguments
    ctx.mark_non_differentiable(results[2])
    ctx.save_for_backward(results[2], lengths, input, hx, *parameters)


def _backward(ctx: Any, sequence: Tensor | None, final: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:2] + ctx.needs_input_grad[6:]  # the input, hx and the parameters
    results = BACKWARD(sequence, final, wanted, ctx.activations, ctx.linear_before_reset, *ctx.saved_tensors)
    input, hx, *parameters = (result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True))
    return input, hx, None, None, None, None, *parameters


gru_layer = differentiable(FORWARD, _save_context, _backward)
