"""Tells FlopCounterMode about the products in recurrent layers. As for PyTorch's own, the other modules count 0."""

from typing import Any

from torch import Tensor
from torch.utils.flop_counter import register_flop_formula

from anydml.torch.recurrent_operators import BACKWARD, FORWARD


def _rows(input: Tensor, lengths: Tensor | None) -> tuple[int, tuple[int, int]]:
    """Counts the rows that are not padding: over all steps, and at the first step of each direction."""
    steps, batch, _ = input.shape
    if lengths is None or type(lengths) is not Tensor or lengths.is_meta:  # only plain tensors have values
        return steps * batch, (batch, batch)
    started = [length for length in lengths.tolist() if length]
    return sum(started), (len(started), started.count(max(started, default=0)))


def _forward(*arguments: Any, out_val: Any = None) -> int:
    input, _, _, lengths, _, _, _, _, *parameters = arguments
    weights = sum(weight.numel() for weight in parameters[:2] + parameters[4:6] if weight is not None)
    return int(2 * _rows(input, lengths)[0] * weights)


def _backward(*arguments: Any, out_val: Any = None) -> int:
    _, _, _, wanted, _, _, _, _, lengths, input, _, _, *parameters = arguments
    rows, first_rows = _rows(input, lengths)
    wants_input, wants_state, _, *wants_parameters = wanted
    multiply_adds = 0
    for direction in range(1 if parameters[4] is None else 2):
        weights = slice(4 * direction, 4 * direction + 2)
        weight_ih, weight_hh = parameters[weights]
        wants_weight_ih, wants_weight_hh = wants_parameters[weights]
        if wants_input:
            multiply_adds += weight_ih.numel() * rows
        if wants_weight_ih:
            multiply_adds += weight_ih.numel() * rows
        if wants_weight_hh:
            multiply_adds += weight_hh.numel() * rows
        # Each step passes a gradient to the state before it. The first step does so only if hx wants one.
        state_rows = rows if wants_state else rows - first_rows[direction]
        multiply_adds += weight_hh.numel() * state_rows
    return 2 * multiply_adds


register_flop_formula(FORWARD.registered.overloadpacket, get_raw=True)(_forward)
register_flop_formula(BACKWARD.registered.overloadpacket, get_raw=True)(_backward)
