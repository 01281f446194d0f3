"""GRU, LSTM and RNN. DirectML's operators have ONNX's order of gates and, but for a leading 1, its shapes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anydml import ops
from anydml.core.exceptions import ValidationError
from anydml.core.layout import packed_strides
from anydml.core.tensor import TensorDesc
from anydml.graphs.network import with_tensors
from anydml.onnx.converters.composition import is_all, maximum, require_one_of, where
from anydml.onnx.converters.recurrent.gates import GateActivation, read_gates
from anydml.onnx.converters.recurrent.unrolled_cells import unrolled
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.operand_checks import require_one_type, require_shape
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.requirements import require_range
from anydml.onnx.evaluation.tensor import Tensor, computed, full

_DIRECTIONS = {"forward": "forward", "reverse": "backward", "bidirectional": "bidirectional"}


@converts("RNN")
def rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    layer = _RecurrentLayer(
        x,
        w,
        r,
        b,
        sequence_lens,
        [initial_h],
        gate_count=1,
        direction=direction,
        hidden_size=hidden_size,
        layout=layout,
        clip=clip,
    )
    names = activations[: layer.directions] if len(activations) == 2 else activations  # the default has two
    gates = read_gates(names or ["Tanh"] * layer.directions, activation_alpha, activation_beta, layer.directions)
    return layer.run(ops.Rnn, gates) if clip == math.inf else layer.unroll(gates, clip)


@converts("GRU")
def gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Tensor, ...]:
    layer = _RecurrentLayer(
        x,
        w,
        r,
        b,
        sequence_lens,
        [initial_h],
        gate_count=3,
        direction=direction,
        hidden_size=hidden_size,
        layout=layout,
        clip=clip,
    )
    names = activations or ["Sigmoid", "Tanh"] * layer.directions
    gates = read_gates(names, activation_alpha, activation_beta, 2 * layer.directions)
    if clip == math.inf:
        return layer.run(ops.Gru, gates, linear_before_reset=bool(linear_before_reset))
    return layer.unroll(gates, clip, bool(linear_before_reset))


@converts("LSTM")
def lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    sequence_lens: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    p: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    layer = _RecurrentLayer(
        x,
        w,
        r,
        b,
        sequence_lens,
        [initial_h, initial_c],
        gate_count=4,
        direction=direction,
        hidden_size=hidden_size,
        layout=layout,
        clip=clip,
    )
    require_shape("P", p, (layer.directions, 3 * layer.hidden), "(directions, 3 * hidden)")
    names = activations or ["Sigmoid", "Tanh", "Tanh"] * layer.directions
    gates = read_gates(names, activation_alpha, activation_beta, 3 * layer.directions)
    threshold = None if clip == math.inf else clip
    return layer.run(
        ops.Lstm, gates, _none_if_zero(p), clip_threshold=threshold, couple_input_forget=bool(input_forget)
    )


class _RecurrentLayer:
    """The checked inputs of a node, with the steps on the first axis."""

    def __init__(
        self,
        x: Tensor,
        w: Tensor,
        r: Tensor,
        b: Tensor | None,
        lengths: Tensor | None,
        states: Sequence[Tensor | None],
        *,
        gate_count: int,
        direction: str,
        hidden_size: int | None,
        layout: int,
        clip: float,
    ) -> None:
        require_one_of("direction", direction, *_DIRECTIONS)
        require_one_of("layout", layout, 0, 1)
        if not clip > 0:
            raise ValidationError("clip", actual=clip, expected="a number above 0")
        if (x.rank, r.rank) != (3, 3):
            raise ValidationError("X and R", verb="have shapes", actual=[x.shape, r.shape], expected="three axes each")
        require_one_type(x, w, r, *filter(None, (b, *states)))
        self.direction = _DIRECTIONS[direction]
        self.is_batch_first = bool(layout)
        self.directions = directions = 2 if direction == "bidirectional" else 1
        self.hidden = hidden = r.shape[2] if hidden_size is None else hidden_size
        self.x = self._swapped(x)
        self.w = w
        self.r = r
        self.b = b
        steps, batch, inputs = self.x.shape

        rows = f"{gate_count} * hidden"
        require_shape("W", w, (directions, gate_count * hidden, inputs), f"(directions, {rows}, inputs)")
        require_shape("R", r, (directions, gate_count * hidden, hidden), f"(directions, {rows}, hidden)")
        require_shape("B", b, (directions, 2 * gate_count * hidden), f"(directions, 2 * {rows})")
        require_shape("sequence_lens", lengths, (batch,), "(batch,)")
        for name, state in zip(("initial_h", "initial_c"), states, strict=False):
            if layout:
                require_shape(name, state, (batch, directions, hidden), "(batch, directions, hidden)")
            else:
                require_shape(name, state, (directions, batch, hidden), "(directions, batch, hidden)")
        self.states = [_none_if_zero(state and self._swapped(state)) for state in states]
        self.lengths = _checked_lengths(lengths, steps)

    def run(
        self,
        kind: type[ops.Gru | ops.Lstm | ops.Rnn],
        gates: Sequence[GateActivation],
        *peepholes: Tensor | None,
        **attributes: Any,
    ) -> tuple[Tensor, ...]:
        if not all(self.x.shape[:2]):
            return self._without_steps()
        lengths = self.lengths and maximum(self.lengths, 0).astype(np.uint32)
        inputs = self.x, self.w, self.r, self.b, *self.states, lengths, *peepholes
        expressions = [tensor.expression if tensor else None for tensor in inputs]
        tensors: list[Any] = [tensor and tensor.expression.tensor for tensor in inputs]
        activations = [gate.nested() for gate in gates]
        desc = kind.describe(*tensors, direction=self.direction, activations=activations, **attributes).desc
        # The directions lie side by side in each row, which is how exporters go on to reshape the sequence.
        sizes = desc.tensors()["OutputSequenceTensor"].Sizes
        strides = packed_strides(sizes, (2, 0, 1, 3) if self.is_batch_first else (0, 2, 1, 3))
        desc = with_tensors(desc, {"OutputSequenceTensor": TensorDesc(self.x.dtype, sizes, strides)})
        made = current_builder().graph.add(desc, dict(zip(kind.tensor_names()[0], expressions, strict=True)))
        y, *finals = map(computed, made.values())
        return self._outputs(y, [final.reshape(final.shape[1:]) for final in finals])

    def unroll(
        self, gates: Sequence[GateActivation], clip: float, linear_before_reset: bool = False
    ) -> tuple[Tensor, ...]:
        if not all(self.x.shape[:2]):
            return self._without_steps()
        inputs = self.x, self.w, self.r, self.b, self.states[0], self.lengths
        y, final = unrolled(*inputs, gates, clip, self.direction, linear_before_reset)
        return self._outputs(y, [final])

    def _without_steps(self) -> tuple[Tensor, ...]:
        state = self.directions, self.x.shape[1], self.hidden
        finals = [full(state, 0, self.x.dtype) for _ in self.states]
        return self._outputs(full((self.x.shape[0], *state), 0, self.x.dtype), finals)

    def _outputs(self, y: Tensor, finals: list[Tensor]) -> tuple[Tensor, ...]:
        """As in ONNX Runtime, a row of length 0 ends with zeros, where DirectML keeps its initial state."""
        lengths = self.lengths
        if lengths and not (lengths.known is not None and lengths.known.all()):
            pairs = zip(finals, self.states, strict=True)
            finals = [where(lengths[:, None] > 0, final, 0) if initial else final for final, initial in pairs]
        return y.move_axis(2, 0) if self.is_batch_first else y, *map(self._swapped, finals)

    def _swapped(self, tensor: Tensor) -> Tensor:
        return tensor.move_axis(0, 1) if self.is_batch_first else tensor


def _none_if_zero(tensor: Tensor | None) -> Tensor | None:
    """Drops an optional input that is known to be all zeros, as exporters write, so that kernels need not read it."""
    return None if tensor and is_all(tensor, 0) else tensor


def _checked_lengths(lengths: Tensor | None, steps: int) -> Tensor | None:
    """Checks the sequence lengths, and returns None if all are known to be full."""
    if lengths is None:
        return None
    require_range(lengths, 0, steps, "A length in sequence_lens")
    return None if is_all(lengths, steps) else lengths
