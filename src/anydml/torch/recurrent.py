"""What GRU, LSTM and RNN share: stacked layers, the forms of input, and the choice between kernels and PyTorch."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from anydml.core.exceptions import ValidationError
from anydml.torch import thresholds
from anydml.torch.autograd import needs_gradient
from anydml.torch.eligibility import can_compile, can_serve, has_size
from anydml.torch.errors import STOCK_ERRORS, explain
from anydml.torch.recurrent_autograd import recurrent_layer
from anydml.torch.recurrent_operators import FORWARD
from anydml.torch.stand_in import Replacement, stock_class
from anydml.torch.tensors import look_up

States = Sequence[Tensor | None]  # The hidden state and, for an LSTM, the cell state.
# Takes a time-major input, the states, the lengths and one layer's weights. Gives the output and the final states.
RunLayer = Callable[[Tensor, States, Tensor | None, list[Tensor]], tuple[Tensor, Sequence[Tensor]]]

_CASTABLE = (torch.float32, torch.float16, torch.bfloat16)


class RecurrentModule(nn.RNNBase, metaclass=Replacement):
    # TorchScript compiles these in place of `forward`.
    __overloads__: ClassVar[dict[str, list[str]]] = {"forward": ["_script_tensor", "_script_packed"]}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "forward" in vars(cls) and stock_class(cls) is cls:
            cls.__overloads__ = {}  # A user's own `forward` must not be passed over.

    def _formulas(self) -> tuple[str, bool]:
        """The operator's arguments `activations` and `linear_before_reset`."""
        return "", True

    def _can_compile(self) -> bool:
        """Whether torch.compile should trace the module. It runs a stock one outside its graphs."""
        return not self.proj_size and all(map(can_compile, self.parameters()))

    def _forward(self, stock_forward: Callable[..., Any], input: Any, hx: Any) -> Any:
        """Runs the kernels if they can serve and would be quicker, and otherwise `stock_forward`."""
        states = self._states(hx)
        data = input.data if isinstance(input, PackedSequence) else input
        is_supported = states is not None and not self.proj_size and has_size(data)
        if is_supported and states is not None and self._prefers_kernels(input, data, states):
            weights = self._weights()
            if can_serve(data, *states, *weights):
                try:
                    return self._run(self._run_kernels, weights, input, states, None)
                except ValidationError:
                    pass  # PyTorch either serves the call or refuses it too.
        try:
            return stock_forward(input, hx)
        except STOCK_ERRORS as error:
            if is_supported:
                explain(error, self._run, self._check_layer, self._weights(), input, states, None)
            raise

    def _states(self, hx: Any) -> States | None:
        """The states as a sequence, or None if `hx` has a form that only PyTorch can judge."""
        return (hx,)

    def _prefers_kernels(self, input: Any, data: Tensor, states: States) -> bool:
        """Whether the kernels suit this call better than PyTorch's layer, by its context and then by its size."""
        if torch.compiler.is_compiling():
            return True  # PyTorch's layer would be unrolled.
        if (
            data.is_nested
            or data.dim() < 2
            or (self.mode != "GRU" and data.is_cpu and torch.is_autocast_enabled("cpu"))
        ):
            return False
        if data.is_cuda and torch.is_grad_enabled() and not self.training:
            return True  # cuDNN has no gradient in evaluation mode.
        if data is not input:
            steps = len(input.batch_sizes)
        else:
            steps = data.shape[1 if self.batch_first and data.dim() == 3 else 0]
        batch = data.numel() // max(steps * self.input_size, 1)
        has_gradient = needs_gradient(itertools.chain((data, *states), self.parameters()))
        return thresholds.recurrence(self.mode, data, steps, batch, self.hidden_size, has_gradient)

    def _weights(self) -> list[Tensor]:
        return look_up(self, self._flat_weights_names)

    def _title(self) -> str:
        """The module's name in errors. An RNN's mode also names its activation."""
        return str(self.mode).partition("_")[0]

    def _refusal(self, name: str, **parts: Any) -> ValidationError:
        return ValidationError(name, operator=self._title(), **parts)

    def _run(self, run_layer: RunLayer, weights: list[Tensor], input: Any, states: States, lengths: Any) -> Any:
        """The module's result, for any form of input."""
        if isinstance(input, PackedSequence):
            output, finals = self._run_packed(run_layer, weights, input, states)
        elif input.dim() == 2:
            self._check_states(states)
            batched = [None if state is None else state[:, None] for state in states]
            output, finals = self._run_layers(run_layer, weights, input[:, None], batched, lengths)
            output, finals = output[:, 0], [final[:, 0] for final in finals]
        elif input.dim() == 3:
            x = input.transpose(0, 1) if self.batch_first else input
            self._check_states(states, x.shape[1])
            output, finals = self._run_layers(run_layer, weights, x, states, lengths)
            output = output.transpose(0, 1) if self.batch_first else output
        else:
            raise self._refusal("input", verb="has dimension count", actual=input.dim(), expected="2 or 3")
        return output, tuple(finals) if self.mode == "LSTM" else finals[0]

    def _check_states(self, states: States, *batch: int) -> None:
        expected = (self.num_layers * (2 if self.bidirectional else 1), *batch, self.hidden_size)
        for name, state in zip(("hx", "cx"), states, strict=False):
            if state is not None and not torch.jit.is_tracing() and state.shape != expected:
                why = "Layers and directions come first, also with batch_first."
                raise self._refusal(name, verb="has shape", actual=tuple(state.shape), expected=expected, why=why)

    def _run_packed(
        self, run_layer: RunLayer, weights: list[Tensor], packed: PackedSequence, states: States
    ) -> tuple[Any, Sequence[Tensor]]:
        """Pads with one indexed copy. PyTorch's own functions take one for each distinct length, or each step."""
        data, batch_sizes, sorted_indices, unsorted_indices = packed
        if data.dim() != 2:
            raise self._refusal("input.data", verb="has dimension count", actual=data.dim(), expected=2)
        is_present = torch.arange(batch_sizes[0], device="cpu") < batch_sizes[:, None]
        steps, batch = is_present.shape  # a trace follows shapes, but not Python's integers
        features = data.shape[1]
        self._check_states(states, batch)
        positions = is_present.flatten().nonzero()[:, 0].to(data.device)
        padded = data.new_zeros(steps * batch, features).index_copy(0, positions, data).view(steps, batch, features)
        states = [None if state is None else _reordered(state, sorted_indices) for state in states]
        output, finals = self._run_layers(run_layer, weights, padded, states, is_present.sum(0))
        packed = PackedSequence(output.flatten(0, 1).index_select(0, positions), *packed[1:])
        return packed, [_reordered(final, unsorted_indices) for final in finals]

    def _run_layers(
        self, run_layer: RunLayer, weights: list[Tensor], x: Tensor, states: States, lengths: Any
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Runs all the layers on a time-major batch."""
        if not torch.jit.is_tracing() and x.shape[2] != self.input_size:
            raise self._refusal("input", verb="has feature count", actual=x.shape[2], expected=self.input_size)
        lengths = None if lengths is None else _checked_lengths(lengths, x)
        try:
            if self.num_layers == 1:
                return run_layer(x, states, lengths, weights)
            return self._run_stacked(run_layer, weights, x, states, lengths)
        except ValidationError as error:
            raise error.within(self._title()) from None

    def _run_stacked(
        self, run_layer: RunLayer, weights: list[Tensor], x: Tensor, states: States, lengths: Tensor | None
    ) -> tuple[Tensor, Sequence[Tensor]]:
        directions = 2 if self.bidirectional else 1
        count = len(weights) // self.num_layers
        finals = []
        for layer in range(self.num_layers):
            if layer and self.training and self.dropout:
                x = nn.functional.dropout(x, self.dropout)
            own = [None if state is None else state[layer * directions : (layer + 1) * directions] for state in states]
            x, final = run_layer(x, own, lengths, weights[layer * count : (layer + 1) * count])
            finals.append(final)
        return x, [torch.cat(parts) for parts in zip(*finals, strict=True)]

    def _run_kernels(
        self, x: Tensor, states: States, lengths: Tensor | None, weights: list[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        results = recurrent_layer(*self._operator_arguments(x, states, lengths, weights))
        return results[0], results[1 : 1 + len(states)]

    def _check_layer(
        self, x: Tensor, states: States, lengths: Tensor | None, weights: list[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Checks what `_run_kernels` would, and returns zeros of the shapes that it would."""
        FORWARD.check(*self._operator_arguments(x, states, lengths, weights))
        directions = 2 if self.bidirectional else 1
        final = x.new_zeros(directions, x.shape[1], self.hidden_size)
        return x.new_zeros(*x.shape[:2], directions * self.hidden_size), [final] * len(states)

    def _operator_arguments(
        self, x: Tensor, states: States, lengths: Tensor | None, weights: list[Tensor]
    ) -> tuple[Any, ...]:
        """The forward operator's arguments, for the weights of one layer."""
        parameters: list[Any] = [weight.contiguous() for weight in weights]
        if not self.bias:
            parameters[2:2] = None, None
        tensors = [x, *states, None][:3] + parameters + [None] * (8 - len(parameters))
        if torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu") and x.dtype in _CASTABLE:
            tensors = _autocast(tensors)
        saves = needs_gradient(tensors)
        return *tensors[:3], lengths, self.mode, *self._formulas(), saves, *tensors[3:]


def _autocast(tensors: list[Any]) -> list[Any]:
    """Casts the input, the states and the parameters. On the CPU, PyTorch's GRU keeps the type of the first two."""
    x, hx, *_ = tensors
    kept = x.dtype if hx is None else torch.promote_types(x.dtype, hx.dtype)
    dtype = torch.get_autocast_dtype("cuda") if x.is_cuda else kept
    return [t.to(dtype) if t is not None and t.dtype in _CASTABLE else t for t in tensors]


def _reordered(state: Tensor, indices: Tensor | None) -> Tensor:
    return state if indices is None else state.index_select(1, indices)


def _checked_lengths(lengths: Tensor | Sequence[int], x: Tensor) -> Tensor:
    """The lengths as int32. Reading them on a GPU would mean waiting, so a negative one there counts as 0."""
    if not isinstance(lengths, Tensor):
        lengths = torch.tensor(lengths, dtype=None if x.shape[1] else torch.int64, device="cpu")
    if lengths.is_floating_point() or lengths.is_complex() or lengths.dtype == torch.bool:
        raise ValidationError("lengths", verb="has type", actual=lengths.dtype, expected="integers", operator="GRU")
    lengths = lengths.long()
    if not torch.compiler.is_compiling() and lengths.is_cpu and can_serve(lengths) and (lengths < 0).any():
        raise ValidationError(
            "lengths", verb="holds", actual=int(lengths.min()), expected="none below 0", operator="GRU"
        )
    return lengths.reshape(-1).clamp(0, x.shape[0]).to(x.device, torch.int32)
