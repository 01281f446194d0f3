"""torch.nn.GRU, with any gate activations, either reset form, and lengths."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from anydml.core.exceptions import ValidationError
from anydml.core.values import to_bool, to_tuple
from anydml.ops.elementwise.activations import Activation
from anydml.torch.eligibility import can_serve, has_size
from anydml.torch.gru_formulas import STOCK_ACTIVATIONS, Formula, is_stock_gru, names_and_values, plain_gru_layer
from anydml.torch.gru_onnx import gru_attributes, gru_node
from anydml.torch.recurrent import RecurrentModule, States
from anydml.torch.recurrent_operators import read_activations
from anydml.torch.recurrent_script import GruScript


class GRU(RecurrentModule, GruScript, nn.GRU, stands_in_for=nn.GRU):
    """As torch.nn.GRU.

    `activations` are descriptions from anydml.ops: f for the update and reset gates, then g for the new value. A
    bidirectional GRU may have a second pair for the reverse direction. Without `linear_before_reset`, the state is
    reset before it is multiplied by its weights, as by default in ONNX.
    """

    __constants__: ClassVar[list[str]] = [
        *nn.GRU.__constants__,
        "_is_stock",
        "_names_and_values",
        "linear_before_reset",
    ]
    __jit_unused_properties__: ClassVar[list[str]] = ["all_weights", "activations", "_is_stock", "_names_and_values"]

    # A converted module has these defaults, and no attribute of its own.
    linear_before_reset = True
    _activations = ""  # JSON text

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        activations: Sequence[Activation] | None = None,
        linear_before_reset: bool = True,
        **others: Any,
    ) -> None:
        options = num_layers, bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, *options, device=device, dtype=dtype, **others)
        try:
            self.linear_before_reset = to_bool(linear_before_reset, "linear_before_reset")
            if activations is not None:
                self._activations = _write_activations(activations, 2 if bidirectional else 1)
        except ValidationError as error:
            raise error.within("GRU") from None

    def _formulas(self) -> tuple[str, bool]:
        return self._activations or STOCK_ACTIVATIONS[1 if self.bidirectional else 0], self.linear_before_reset

    @property
    def _is_stock(self) -> bool:
        """Whether the module computes what torch.nn.GRU does."""
        return is_stock_gru(*self._formulas())

    @property
    def _names_and_values(self) -> tuple[Formula, ...]:
        return names_and_values(self._formulas()[0])  # type: ignore[no-any-return]

    @property
    def activations(self) -> tuple[Activation, ...]:
        """f and g for each direction."""
        return read_activations(self._formulas()[0])

    def extra_repr(self) -> str:
        parts = [super().extra_repr()]
        if self._formulas()[0] not in STOCK_ACTIVATIONS:
            parts.append(f"activations=[{', '.join(type(activation).__name__ for activation in self.activations)}]")
        if not self.linear_before_reset:
            parts.append("linear_before_reset=False")
        return ", ".join(parts)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "qconfig" and not self._is_stock:
            value = None  # Quantisation would put PyTorch's formulas in place of this module's.
        super().__setattr__(name, value)

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None, lengths: Tensor | Sequence[int] | None = None
    ) -> tuple[Any, Tensor]:
        """With `lengths`, each row of a padded batch runs for its own number of steps, and its output is zero after."""
        if lengths is None and self._is_stock:
            return self._forward(super().forward, input, hx)  # type: ignore[no-any-return]
        if lengths is not None and isinstance(input, PackedSequence):
            raise self._refusal("lengths", actual="given", expected=None, why="A PackedSequence has its own.")
        data = input.data if isinstance(input, PackedSequence) else input
        weights = self._weights()
        uses_kernels = has_size(data) and can_serve(
            data, hx, lengths if isinstance(lengths, Tensor) else None, *weights
        )
        run_layer = self._run_kernels if uses_kernels else self._run_formulas
        return self._run(run_layer, weights, input, (hx,), lengths)  # type: ignore[no-any-return]

    def _run_formulas(
        self, x: Tensor, states: States, lengths: Tensor | None, weights: list[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Runs one layer in PyTorch's operators, or as ONNX's."""
        (hx,) = states
        if hx is None:
            hx = x.new_zeros(2 if self.bidirectional else 1, x.shape[1], self.hidden_size)
        if torch.onnx.is_in_onnx_export() and (attributes := gru_attributes(*self._formulas(), self.hidden_size)):
            output, final = gru_node(x, hx, lengths, attributes, weights)
        else:
            output, final = plain_gru_layer(x, hx, lengths, *self._formulas(), weights)
        return output, [final]


def _write_activations(activations: Sequence[Activation], directions: int) -> str:
    listed: Any = to_tuple(activations, "activations")
    if len(listed) not in (2, 2 * directions):
        why = "They are f and then g, for all directions or for each."
        raise ValidationError(
            "activations", verb="has length", actual=len(listed), expected="2 or 4" if directions > 1 else 2, why=why
        )
    for number, activation in enumerate(listed):
        if not isinstance(activation, Activation):
            expected = "a description, such as anydml.ops.ActivationRelu()"
            raise ValidationError(f"activations[{number}]", actual=repr(activation), expected=expected)
    text = json.dumps([activation.to_json() for activation in listed] * (2 * directions // len(listed)))
    read_activations(text)
    return text
