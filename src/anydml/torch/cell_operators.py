"""One step of a GRUCell or an LSTMCell, and its gradient, as PyTorch operators.

They lower as a recurrent layer of one step. Giving the tensors that layer's axes in PyTorch would cost a view for each,
in both passes.
"""

import functools
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from anydml.core.exceptions import ValidationError
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.torch import recurrent_operators
from anydml.torch.autograd import autograd_function, gradients_by_recomputing, needs_gradient
from anydml.torch.eligibility import can_serve_backward
from anydml.torch.gru_formulas import STOCK_ACTIVATIONS
from anydml.torch.operator import TorchOperator
from anydml.torch.recurrent_autograd import plain_layer

_FORMULAS = STOCK_ACTIVATIONS[0], True
_NO_REVERSE = (None,) * 4  # the parameters of a layer's second direction


def _as_layer(tensors: Sequence[Any]) -> list[Any]:
    """Adds the axis of the steps, or of the directions, to each tensor or view."""
    return [None if tensor is None else tensor[(None,)] for tensor in tensors]


def _allocate(
    mode: str, saves: bool, input: Tensor, hx: Tensor | None, cx: Tensor | None, *weights: Any
) -> list[Tensor]:
    """The hidden state, the cell state, and what the gradient will need."""
    if (weights[2] is None) != (weights[3] is None):
        raise ValidationError("The biases", verb="have", actual="only one tensor", expected="both, or neither")
    arguments = *_as_layer([input, hx, cx]), None, mode, *_FORMULAS, saves, *weights, *_NO_REVERSE
    _, h, c, saved = recurrent_operators.FORWARD.allocate(*arguments)
    return [h.new_empty(h.shape[1:]), c.new_empty(c.shape[1:] if mode == "LSTM" else 0), saved]


def _lower(p: Program, results: list[View | None], mode: str, saves: bool, *tensors: View | None) -> None:
    arguments = *_as_layer(tensors[:3]), None, mode, *_FORMULAS, saves, *tensors[3:], *_NO_REVERSE
    recurrent_operators.FORWARD.lower(p, [None, *_as_layer(results[:2]), results[2]], *arguments)


def _allocate_gradients(
    mode: str, wanted: list[bool], h_gradient: Any, c_gradient: Any, saved: Tensor, *tensors: Any
) -> list[Tensor]:
    """The gradients of the input, the states and the weights."""
    arguments = _layer_gradient_arguments(mode, wanted, h_gradient, c_gradient, saved, *tensors)
    recurrent_operators.BACKWARD.allocate(*arguments)
    return [saved.new_empty(tensor.shape if wants else 0) for tensor, wants in zip(tensors, wanted, strict=True)]


def _lower_gradients(p: Program, results: list[View | None], *arguments: Any) -> None:
    layer_results = [*_as_layer(results[:3]), *results[3:], *_NO_REVERSE]
    recurrent_operators.BACKWARD.lower(p, layer_results, *_layer_gradient_arguments(*arguments))


def _layer_gradient_arguments(
    mode: str, wanted: list[bool], h_gradient: Any, c_gradient: Any, saved: Any, *tensors: Any
) -> tuple[Any, ...]:
    gradients = None, *_as_layer([h_gradient, c_gradient])
    inputs = *_as_layer(tensors[:3]), *tensors[3:], *_NO_REVERSE
    return *gradients, [*wanted, *[False] * 4], mode, *_FORMULAS, saved, None, *inputs


_TENSORS = "Tensor input, Tensor? hx, Tensor? cx, Tensor weight_ih, Tensor weight_hh, Tensor? bias_ih, Tensor? bias_hh"
FORWARD = TorchOperator(
    "Cell", f"cell(str mode, bool saves, {_TENSORS}) -> (Tensor, Tensor, Tensor)", _allocate, _lower
)
BACKWARD = TorchOperator(
    "Cell",
    f"cell_backward(str mode, bool[] wanted, Tensor? h_gradient, Tensor? c_gradient, Tensor saved, {_TENSORS})"
    f" -> ({', '.join(['Tensor'] * 7)})",
    _allocate_gradients,
    _lower_gradients,
)


def step(mode: str, *tensors: Tensor | None) -> Sequence[Tensor]:
    """Takes the input, both states and the four weights. The result starts with the next states."""
    if needs_gradient(tensors):
        return _step_with_gradient(mode, *tensors)  # type: ignore[no-any-return]
    return FORWARD(mode, False, *tensors)[: 2 if mode == "LSTM" else 1]  # type: ignore[no-any-return]


def _forward(ctx: Any, mode: str, *tensors: Tensor | None) -> tuple[Tensor, ...]:
    h, c, saved = FORWARD(mode, True, *tensors)
    ctx.mode = mode
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(saved, *tensors)
    return (h, c) if mode == "LSTM" else (h,)


def _backward(ctx: Any, h_gradient: Tensor | None, c_gradient: Tensor | None = None) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[1:]
    saved, *tensors = ctx.saved_tensors
    if h_gradient is None and c_gradient is None:
        return (None,) * len(ctx.needs_input_grad)
    if can_serve_backward(h_gradient, c_gradient):
        results = BACKWARD(ctx.mode, wanted, h_gradient, c_gradient, saved, *tensors)
    else:
        incoming = h_gradient, c_gradient
        results = gradients_by_recomputing(functools.partial(_plain_step, ctx.mode), tensors, wanted, incoming)
    return None, *[result if wants else None for result, wants in zip(results, wanted, strict=True)]


def _plain_step(mode: str, *tensors: Tensor | None) -> Sequence[Tensor | None]:
    """The next states, from PyTorch's operators."""
    _, *states = plain_layer(None, mode, *_FORMULAS, *_as_layer(tensors[:3]), *tensors[3:], *_NO_REVERSE)
    return [None if state is None else state[0] for state in states]


_step_with_gradient = autograd_function("Cell", _forward, _backward)
