"""Joins the recurrent layer's operator to its gradient."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from anydml.torch.autograd import differentiable, gradients_by_recomputing
from anydml.torch.eligibility import can_serve_backward
from anydml.torch.gru_formulas import is_stock_gru, plain_gru_layer
from anydml.torch.recurrent_operators import BACKWARD, FORWARD


def _save_context(ctx: Any, arguments: tuple[Any, ...], results: tuple[Tensor, ...]) -> None:
    input, hx, cx, lengths, mode, activations, linear_before_reset, _, *parameters = arguments
    ctx.kind = mode, activations, linear_before_reset
    ctx.mark_non_differentiable(*results[3 if mode == "LSTM" else 2 :])
    ctx.save_for_backward(results[3], lengths, input, hx, cx, *parameters)


def _backward(
    ctx: Any, sequence: Tensor | None, final_h: Tensor | None, final_c: Tensor | None, _: None
) -> tuple[Tensor | None, ...]:
    wanted = ctx.needs_input_grad[:3] + ctx.needs_input_grad[8:]  # the input, hx, cx and the parameters
    incoming = sequence, final_h, final_c
    saved, lengths, *inputs = ctx.saved_tensors
    if can_serve_backward(*incoming):
        results = BACKWARD(*incoming, wanted, *ctx.kind, saved, lengths, *inputs)
    else:
        results = gradients_by_recomputing(functools.partial(plain_layer, lengths, *ctx.kind), inputs, wanted, incoming)
    gradients = [result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True)]
    return *gradients[:3], None, None, None, None, None, *gradients[3:]


def plain_layer(
    lengths: Tensor | None, mode: str, activations: str, linear_before_reset: bool, *tensors: Any
) -> Sequence[Tensor | None]:
    """The forward operator's first three results, from PyTorch's operators."""
    x, hx, cx, *parameters = tensors
    weights = [parameter for parameter in parameters if parameter is not None]
    is_bidirectional = parameters[4] is not None
    zeros = x.new_zeros(2 if is_bidirectional else 1, x.shape[1], weights[1].shape[1])
    states = [zeros if state is None else state for state in ([hx, cx] if mode == "LSTM" else [hx])]
    with torch.autocast(x.device.type, enabled=False):
        if mode == "GRU" and (lengths is not None or not is_stock_gru(activations, linear_before_reset)):
            return *plain_gru_layer(x, states[0], lengths, activations, linear_before_reset, weights), None
        return _step_by_step(mode, x, states, lengths, weights)


def _step_by_step(
    mode: str, x: Tensor, initial: list[Tensor], lengths: Tensor | None, weights: list[Tensor]
) -> Sequence[Tensor | None]:
    """Runs PyTorch's cells. Its whole layers would use cuDNN on a GPU, which has no second derivatives."""
    cell = getattr(torch, f"{mode.lower()}_cell")
    directions = len(initial[0])
    count = len(weights) // directions
    rows = x.unbind()
    sequences = []
    finals = []
    for direction in range(directions):
        states = [state[direction] for state in initial]
        own = weights[direction * count : (direction + 1) * count]
        outputs = {}
        for t in reversed(range(len(rows))) if direction else range(len(rows)):
            updated = cell(rows[t], states, *own) if mode == "LSTM" else [cell(rows[t], states[0], *own)]
            outputs[t] = updated[0]
            if lengths is not None:  # Only a PackedSequence gives these modes lengths, and its padding is zero.
                is_running = (t < lengths)[:, None]
                outputs[t] = torch.where(is_running, updated[0], 0)
                updated = [torch.where(is_running, new, old) for new, old in zip(updated, states, strict=True)]
            states = updated
        sequences.append(torch.stack([outputs[t] for t in range(len(rows))]))
        finals.append(states)
    final_h, *final_c = map(torch.stack, zip(*finals, strict=True))
    return torch.cat(sequences, 2), final_h, final_c[0] if final_c else None


recurrent_layer = differentiable(FORWARD, _save_context, _backward)
