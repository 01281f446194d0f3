"""torch.nn.GRU, with any gate activations, either reset form, and lengths."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from anydml.core.exceptions import ValidationError
from anydml.core.values import to_bool, to_tuple
from anydml.ops.elementwise.activations import Activation, ActivationSigmoid, ActivationTanh
from anydml.torch.recurrent_autograd import recurrent_layer
from anydml.torch.recurrent_operators import read_activations

_DEFAULT_ACTIVATIONS = (ActivationSigmoid(), ActivationTanh())
_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)


class GRU(torch.nn.RNNBase):
    """As torch.nn.GRU. It does not inherit from that class, whose subclasses torch.compile refuses.

    `activations` are descriptions from anydml.ops: f for the update and reset gates, then g for the new value. A
    bidirectional GRU may have a second pair for the reverse direction. Without `linear_before_reset`, the state is
    reset before it is multiplied by its weights, as by default in ONNX.
    """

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
    ) -> None:
        super().__init__(
            "GRU",
            input_size,
            hidden_size,
            num_layers=num_layers,
            bias=bias,
            batch_first=batch_first,
            dropout=dropout,
            bidirectional=bidirectional,
            device=device,
            dtype=dtype,
        )
        self._set_formulas(activations, linear_before_reset)

    def _set_formulas(self, activations: Sequence[Activation] | None, linear_before_reset: bool) -> None:
        try:
            self.linear_before_reset = to_bool(linear_before_reset, "linear_before_reset")
            self._activations = _write_activations(activations, self._direction_count)
        except ValidationError as error:
            raise error.within("GRU") from None

    @property
    def _direction_count(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def activations(self) -> tuple[Activation, ...]:
        """f and g for each direction."""
        return read_activations(self._activations)

    def extra_repr(self) -> str:
        parts = [super().extra_repr()]
        if self.activations != _DEFAULT_ACTIVATIONS * self._direction_count:
            parts.append(f"activations=[{', '.join(type(activation).__name__ for activation in self.activations)}]")
        if not self.linear_before_reset:
            parts.append("linear_before_reset=False")
        return ", ".join(parts)

    def flatten_parameters(self) -> None:
        """Does nothing: the kernels read each parameter where it lies, at every call."""

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None, *, lengths: Tensor | Sequence[int] | None = None
    ) -> tuple[Any, Tensor]:
        """With `lengths`, each row of a padded batch runs for its own number of steps, and its output is zero after."""
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise ValidationError(
                    "lengths", actual="given", expected=None, why="A PackedSequence has its own.", operator="GRU"
                )
            return self._run_packed(input, hx)
        if input.dim() not in (2, 3):
            raise ValidationError(
                "input", verb="has dimension count", actual=input.dim(), expected="2 or 3", operator="GRU"
            )
        if input.dim() == 2:
            self._check_state(hx)
            output, final = self._run(input[:, None], None if hx is None else hx[:, None], lengths)
            return output[:, 0], final[:, 0]
        self._check_state(hx, input.shape[0 if self.batch_first else 1])
        output, final = self._run(input.transpose(0, 1) if self.batch_first else input, hx, lengths)
        return output.transpose(0, 1) if self.batch_first else output, final

    def _check_state(self, hx: Tensor | None, *batch: int) -> None:
        expected = (self.num_layers * self._direction_count, *batch, self.hidden_size)
        if hx is not None and tuple(hx.shape) != expected:
            why = "Layers and directions come first, also with batch_first."
            raise ValidationError(
                "hx", verb="has shape", actual=tuple(hx.shape), expected=expected, why=why, operator="GRU"
            )

    def _run_packed(self, packed: PackedSequence, hx: Tensor | None) -> tuple[PackedSequence, Tensor]:
        """Pads with one indexed copy. PyTorch's own functions take one for each distinct length, or each step."""
        data, batch_sizes, sorted_indices, unsorted_indices = packed
        if data.dim() != 2:
            raise ValidationError(
                "input.data", verb="has dimension count", actual=data.dim(), expected=2, operator="GRU"
            )
        is_present = torch.arange(batch_sizes[0], device="cpu") < batch_sizes[:, None]
        steps, batch = is_present.shape  # a trace follows shapes, but not Python's integers
        features = data.shape[1]
        self._check_state(hx, batch)
        positions = is_present.flatten().nonzero()[:, 0].to(data.device)
        padded = data.new_zeros(steps * batch, features).index_copy_(0, positions, data).view(steps, batch, features)
        hx = None if hx is None else self.permute_hidden(hx, sorted_indices)
        output, final = self._run(padded, hx, lengths=is_present.sum(0))
        packed = PackedSequence(output.flatten(0, 1).index_select(0, positions), *packed[1:])
        return packed, self.permute_hidden(final, unsorted_indices)

    def _run(self, x: Tensor, hx: Tensor | None, lengths: Tensor | Sequence[int] | None) -> tuple[Tensor, Tensor]:
        """Runs all the layers on a time-major batch."""
        if x.shape[2] != self.input_size:
            raise ValidationError(
                "input", verb="has feature count", actual=x.shape[2], expected=self.input_size, operator="GRU"
            )
        directions = self._direction_count
        finals = []
        lengths = None if lengths is None else _checked_lengths(lengths, x)
        for layer in range(self.num_layers):
            if layer and self.training and self.dropout:
                x = torch.nn.functional.dropout(x, self.dropout)
            layer_directions = slice(layer * directions, (layer + 1) * directions)
            state = hx if hx is None or self.num_layers == 1 else hx[layer_directions]
            tensors = _autocast([x, state, *self._layer_parameters(layer_directions)])
            x, state, *parameters = tensors
            saves = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
            saves = saves or torch.jit.is_tracing()  # a trace serves with gradients and without
            kind = self.mode, self._activations, self.linear_before_reset
            x, final, _, _ = recurrent_layer(x, state, None, lengths, *kind, saves, *parameters)
            finals.append(final)
        return x, torch.cat(finals) if self.num_layers > 1 else finals[0]

    def _layer_parameters(self, directions: slice) -> list[Tensor | None]:
        """A layer's eight parameters, or None. They are looked up by name, so parametrisations and pruning apply."""
        parameters: list[Tensor | None] = []
        for names in self._all_weights[directions]:
            parameters += [getattr(self, name).contiguous() for name in names] + [None] * (4 - len(names))
        return parameters + [None] * (8 - len(parameters))


def _write_activations(activations: Sequence[Activation] | None, directions: int) -> str:
    listed: Any = _DEFAULT_ACTIVATIONS if activations is None else to_tuple(activations, "activations")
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


def _checked_lengths(lengths: Tensor | Sequence[int], x: Tensor) -> Tensor:
    """The lengths as int32. Reading them on a GPU would mean waiting, so a negative one there counts as 0."""
    if not isinstance(lengths, Tensor):
        lengths = torch.tensor(lengths, dtype=None if x.shape[1] else torch.int64, device="cpu")
    if lengths.is_floating_point() or lengths.is_complex() or lengths.dtype == torch.bool:
        raise ValidationError("lengths", verb="has type", actual=lengths.dtype, expected="integers", operator="GRU")
    lengths = lengths.long()
    if not torch.compiler.is_compiling() and lengths.is_cpu and (lengths < 0).any():
        raise ValidationError(
            "lengths", verb="holds", actual=int(lengths.min()), expected="none below 0", operator="GRU"
        )
    return torch.atleast_1d(lengths).clamp(0, x.shape[0]).to(x.device, torch.int32)


def _autocast(tensors: list[Any]) -> list[Any]:
    """Casts the input, the state and the parameters. On the CPU, PyTorch's GRU keeps the type of the first two."""
    x, hx, *_ = tensors
    if not torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu") or x.dtype not in _CASTABLE:
        return tensors
    kept = x.dtype if hx is None else torch.promote_types(x.dtype, hx.dtype)
    dtype = torch.get_autocast_dtype("cuda") if x.is_cuda else kept
    return [t.to(dtype) if t is not None and t.dtype in _CASTABLE else t for t in tensors]
