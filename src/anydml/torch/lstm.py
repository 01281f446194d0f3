"""torch.nn.LSTM and torch.nn.RNN."""

from typing import Any

from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from anydml.torch.recurrent import RecurrentModule, States
from anydml.torch.recurrent_script import LstmScript, RnnScript


class LSTM(RecurrentModule, LstmScript, nn.LSTM, stands_in_for=nn.LSTM):
    """As torch.nn.LSTM. With `proj_size`, PyTorch's own operators run."""

    def forward(self, input: Tensor | PackedSequence, hx: tuple[Tensor, Tensor] | None = None) -> Any:
        return self._forward(super().forward, input, hx)

    def _states(self, hx: Any) -> States | None:
        return pair_of_states(hx)


class RNN(RecurrentModule, RnnScript, nn.RNN, stands_in_for=nn.RNN):
    """As torch.nn.RNN."""

    def forward(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> Any:
        return self._forward(super().forward, input, hx)


def pair_of_states(hx: Any) -> States | None:
    """An LSTM's two states, or None if `hx` has a form that only PyTorch can judge."""
    if hx is None:
        return None, None
    return hx if isinstance(hx, (tuple, list)) and len(hx) == 2 else None
