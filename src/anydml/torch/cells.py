"""torch.nn.GRUCell and torch.nn.LSTMCell. Each runs as a recurrent layer of one step, which is one native call."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from anydml.core.exceptions import ValidationError
from anydml.torch import thresholds
from anydml.torch.autograd import needs_gradient
from anydml.torch.cell_operators import step
from anydml.torch.eligibility import can_serve, has_size, is_observed
from anydml.torch.lstm import pair_of_states
from anydml.torch.recurrent import States
from anydml.torch.stand_in import Replacement, stock_forward
from anydml.torch.tensors import look_up

_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class GRUCell(nn.GRUCell, metaclass=Replacement, stands_in_for=nn.GRUCell):
    """As torch.nn.GRUCell."""

    _stock_forward = stock_forward(nn.GRUCell)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if not torch.jit.is_scripting():
            states = _run_kernels(self, "GRU", input, (hx,))
            if states is not None:
                return states[0]
        return self._stock_forward(input, hx)


class LSTMCell(nn.LSTMCell, metaclass=Replacement, stands_in_for=nn.LSTMCell):
    """As torch.nn.LSTMCell."""

    _stock_forward = stock_forward(nn.LSTMCell)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        if not torch.jit.is_scripting():
            states = _run_kernels(self, "LSTM", input, pair_of_states(hx))
            if states is not None:
                return states[0], states[1]
        return self._stock_forward(input, hx)  # type: ignore[no-any-return]


def _run_kernels(cell: Any, mode: str, input: Tensor, states: States | None) -> Sequence[Tensor] | None:
    """The next states, or None if PyTorch should run the step."""
    # The compiler fuses PyTorch's step itself, and under autocast that step mixes several types.
    if states is None or not has_size(input) or torch.compiler.is_compiling() or torch._C._is_any_autocast_enabled():
        return None
    batch = input.numel() // max(cell.input_size, 1)
    has_gradient = needs_gradient(itertools.chain((input, *states), cell.parameters()))
    if not thresholds.cell(input, batch, cell.hidden_size, has_gradient) or is_observed():
        return None
    tensors = [input, *states, None][:3] + look_up(cell, _PARAMETERS)
    if not can_serve(*tensors):
        return None
    try:
        if input.dim() != 1:
            return step(mode, *tensors)
        batched = [None if tensor is None else tensor[None] for tensor in tensors[:3]]
        return [state[0] for state in step(mode, *batched, *tensors[3:])]
    except ValidationError:
        return None  # PyTorch either serves the call or refuses it too.
