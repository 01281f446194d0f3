"""One recurrent layer and its gradient as PyTorch operators, on time-major sequences.

Both operators' arguments end with eight parameters: weight_ih, weight_hh, bias_ih and bias_hh for each direction.
`mode` is that of torch.nn.RNNBase, and only an LSTM has the cell state `cx`. `activations` and `linear_before_reset`
matter only to a GRU. The former is the JSON text of a list with f and g for each direction.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from anydml.core.exceptions import ValidationError, raise_first
from anydml.core.layout import Sizes
from anydml.ir.expr import Expr, sigmoid, tanh, where
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.elementwise.activations import Activation, check_nested
from anydml.ops.recurrent.equations import Equations, GruEquations, LstmEquations, RnnEquations
from anydml.ops.recurrent.gradient import lower_gradient
from anydml.ops.recurrent.layer import Direction, GateParameters, Layer, States, lower_layer
from anydml.schema.json.descriptions import from_json
from anydml.torch.operator import TorchOperator
from anydml.torch.tensors import require, require_floats

PARAMETERS = [name + suffix for suffix in ("", "_reverse") for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]


def read_activations(text: str) -> tuple[Activation, ...]:
    activations: Any = tuple(map(from_json, json.loads(text)))
    for number, activation in enumerate(activations):
        raise_first(check_nested(f"activations[{number}]", activation))
    return tuple(activations)


def _relu(x: Expr) -> Expr:
    """In this form the slope is 0 at 0 and 1 at NaN, as PyTorch's is."""
    return where(x <= 0, 0, x)


_FIXED_EQUATIONS: dict[str, Equations] = {
    "LSTM": LstmEquations(sigmoid, tanh, tanh, order="ifgo"),
    "RNN_TANH": RnnEquations(tanh),
    "RNN_RELU": RnnEquations(_relu),
}


def _equations(mode: str, activations: str, linear_before_reset: bool, parameters: Sequence[Any]) -> list[Equations]:
    """Those of each direction."""
    directions = 1 if all(parameter is None for parameter in parameters[4:]) else 2
    if mode in _FIXED_EQUATIONS:
        return [_FIXED_EQUATIONS[mode]] * directions
    if mode != "GRU":
        raise ValidationError("mode", actual=repr(mode), expected=" or ".join(["GRU", *_FIXED_EQUATIONS]))
    formulas = [activation.formula for activation in read_activations(activations)]
    if len(formulas) != 2 * directions:
        raise ValidationError("activations", verb="has length", actual=len(formulas), expected=2 * directions)
    pairs = zip(formulas[::2], formulas[1::2], strict=True)
    return [GruEquations(f, g, linear_before_reset, reset_first=True) for f, g in pairs]


def _check(
    input: Tensor,
    hx: Tensor | None,
    cx: Tensor | None,
    lengths: Tensor | None,
    equations: Sequence[Equations],
    parameters: Sequence[Any],
) -> tuple[Sizes, Sizes, Sizes]:
    """Returns the shapes of the output sequence, of each state, and of what the gradient needs."""
    require_floats("input", input)
    if input.dim() != 3 or input.shape[0] == 0:
        raise ValidationError(
            "input", verb="has shape", actual=tuple(input.shape), expected="(steps, batch, features), with steps"
        )
    steps, batch, features = input.shape
    directions, hidden = len(equations), parameters[1].shape[-1]
    rows = equations[0].gates * hidden
    shapes = (rows, features), (rows, hidden), (rows,), (rows,)
    for number, (name, parameter) in enumerate(zip(PARAMETERS[: 4 * directions], parameters, strict=False)):
        require(name, parameter, shapes[number % 4], input.dtype, why=f"The input has {features} features.")
        if (parameter is None) != (parameters[number % 4] is None):
            raise ValidationError(name, actual="given for one direction", expected="both directions alike")
        _require_contiguous(name, parameter)
    state = directions, batch, hidden
    require("hx", hx, state, input.dtype)
    require("cx", cx, state, input.dtype)
    if cx is not None and equations[0].states == 1:
        raise ValidationError("cx", actual="given", expected=None, why="Only an LSTM has a cell state.")
    require("lengths", lengths, (batch,), torch.int32)
    return (steps, batch, directions * hidden), state, (directions, steps, batch, equations[0].saved_count, hidden)


def _require_contiguous(name: str, tensor: Tensor | None) -> None:
    if tensor is not None and not tensor.is_contiguous():
        raise ValidationError(name, verb="has strides", actual=tensor.stride(), expected="those of a contiguous tensor")


def _layer(
    input: View, lengths: View | None, equations: Sequence[Equations], parameters: Sequence[View | None]
) -> Layer:
    directions = tuple(
        Direction(GateParameters(*parameters[4 * n : 4 * n + 4]), own, reverse=n == 1)
        for n, own in enumerate(equations)
    )
    return Layer(input, lengths and replace(lengths, dtype=np.dtype(np.uint32)), directions)


def _states(
    layer: Layer, initial: Sequence[View | None], sequence: View | None, final: Sequence[View | None]
) -> States:
    directions, count = len(layer.directions), layer.directions[0].equations.states
    by_direction = sequence and sequence.split(2, directions, sequence.sizes[2] // directions)
    return States(initial[:count], by_direction, final[:count])


def _allocate(
    input: Tensor,
    hx: Tensor | None,
    cx: Tensor | None,
    lengths: Tensor | None,
    mode: str,
    activations: str,
    linear_before_reset: bool,
    saves: bool,
    *parameters: Tensor | None,
) -> list[Tensor]:
    """The sequence, the final hidden state, the final cell state, and what the gradient will need."""
    equations = _equations(mode, activations, linear_before_reset, parameters)
    sequence, state, saved = _check(input, hx, cx, lengths, equations, parameters)
    shapes = sequence, state, state if mode == "LSTM" else (0,), saved if saves else (0,)
    return [input.new_empty(shape) for shape in shapes]


def _lower(
    p: Program,
    results: list[View | None],
    input: View,
    hx: View | None,
    cx: View | None,
    lengths: View | None,
    mode: str,
    activations: str,
    linear_before_reset: bool,
    saves: bool,
    *parameters: View | None,
) -> None:
    sequence, *final, saved = results
    layer = _layer(input, lengths, _equations(mode, activations, linear_before_reset, parameters), parameters)
    lower_layer(p, layer, _states(layer, [hx, cx], sequence, final), saved)


def _allocate_gradients(
    sequence_gradient: Tensor | None,
    final_h_gradient: Tensor | None,
    final_c_gradient: Tensor | None,
    wanted: list[bool],
    mode: str,
    activations: str,
    linear_before_reset: bool,
    saved: Tensor,
    lengths: Tensor | None,
    input: Tensor,
    hx: Tensor | None,
    cx: Tensor | None,
    *parameters: Tensor | None,
) -> list[Tensor]:
    """The gradients of the input, of hx, of cx and of the parameters."""
    equations = _equations(mode, activations, linear_before_reset, parameters)
    sequence, state, saved_shape = _check(input, hx, cx, lengths, equations, parameters)
    require("The output's gradient", sequence_gradient, sequence, input.dtype)
    require("The final state's gradient", final_h_gradient, state, input.dtype)
    if final_c_gradient is not None and mode != "LSTM":
        why = "Only an LSTM has a cell state."
        raise ValidationError("The final cell state's gradient", actual="given", expected=None, why=why)
    require("The final cell state's gradient", final_c_gradient, state, input.dtype)
    why = "The forward pass saves nothing if it is traced with gradients disabled."
    require("saved", saved, saved_shape, input.dtype, why=why)
    _require_contiguous("saved", saved)
    pairs = zip((input, hx, cx, *parameters), wanted, strict=True)
    return [input.new_empty(tensor.shape if is_wanted and tensor is not None else 0) for tensor, is_wanted in pairs]


def _lower_gradients(
    p: Program,
    results: list[View | None],
    sequence_gradient: View | None,
    final_h_gradient: View | None,
    final_c_gradient: View | None,
    wanted: list[bool],
    mode: str,
    activations: str,
    linear_before_reset: bool,
    saved: View,
    lengths: View | None,
    input: View,
    hx: View | None,
    cx: View | None,
    *parameters: View | None,
) -> None:
    layer = _layer(input, lengths, _equations(mode, activations, linear_before_reset, parameters), parameters)
    states = _states(layer, results[1:3], sequence_gradient, [final_h_gradient, final_c_gradient])
    gradients = [GateParameters(*results[3 + 4 * n : 7 + 4 * n]) for n in range(len(layer.directions))]
    lower_gradient(p, layer, saved, states, results[0], gradients)


_REQUIRED_PARAMETERS = ("weight_ih", "weight_hh")
_PARAMETER_LIST = ", ".join(
    f"Tensor {name}" if name in _REQUIRED_PARAMETERS else f"Tensor? {name}" for name in PARAMETERS
)
_KIND = "str mode, str activations, bool linear_before_reset"
FORWARD = TorchOperator(
    "Recurrent",
    f"recurrent(Tensor input, Tensor? hx, Tensor? cx, Tensor? lengths, {_KIND}, bool saves, {_PARAMETER_LIST})"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    _allocate,
    _lower,
)
BACKWARD = TorchOperator(
    "Recurrent",
    "recurrent_backward(Tensor? sequence_gradient, Tensor? final_h_gradient, Tensor? final_c_gradient, bool[] wanted,"
    f" {_KIND}, Tensor saved, Tensor? lengths, Tensor input, Tensor? hx, Tensor? cx, {_PARAMETER_LIST})"
    f" -> ({', '.join(['Tensor'] * (3 + len(PARAMETERS)))})",
    _allocate_gradients,
    _lower_gradients,
)
