"""A GRU or an RNN that clips its gates, step by step, since only DirectML's LSTM has a threshold."""

from collections.abc import Sequence

from anydml.onnx.converters.composition import maximum, minimum, split, stack, where
from anydml.onnx.converters.products.matmul import matmul
from anydml.onnx.converters.recurrent.gates import GateActivation
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.tensor import Tensor, full

NODES_PER_STEP = 16  # about what a step counts for against the limit on nodes


def unrolled(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None,
    initial: Tensor | None,
    lengths: Tensor | None,
    gates: Sequence[GateActivation],
    clip: float,
    direction: str,
    linear_before_reset: bool,
) -> tuple[Tensor, Tensor]:
    """The sequence and the final state. The inputs have ONNX's time-major shapes, and an RNN has one activation."""
    steps, batch, _ = x.shape
    directions, rows, hidden = r.shape
    wide = x.widened()
    current_builder().count_node(NODES_PER_STEP * steps * directions)
    biases = b.widened() if b else full((directions, 2 * rows), 0, wide.dtype)
    count = len(gates) // directions
    sequences = []
    finals = []
    for number in range(directions):
        input_bias, state_bias = split(biases[number], [rows, rows], 0)
        projected = matmul(wide, w[number].widened().move_axis(0, 1), c=input_bias)
        own_gates = gates[number * count : (number + 1) * count]
        cell = _ClippedCell(r[number].widened().move_axis(0, 1), state_bias, own_gates, clip, linear_before_reset)
        h = initial[number].widened() if initial else full((batch, hidden), 0, wide.dtype)
        outputs = {}
        is_backward = number == 1 or direction == "backward"
        for step in reversed(range(steps)) if is_backward else range(steps):
            new = cell.step(projected[step], h)
            if lengths:
                is_inside = lengths[:, None] > step
                h = where(is_inside, new, h)
                outputs[step] = where(is_inside, new, 0)
            else:
                h = outputs[step] = new
        sequences.append(stack([outputs[step] for step in range(steps)], 0))
        finals.append(h)
    return stack(sequences, 1).astype(x.dtype), stack(finals, 0).astype(x.dtype)


class _ClippedCell:
    def __init__(
        self, weights: Tensor, bias: Tensor, gates: Sequence[GateActivation], clip: float, linear_before_reset: bool
    ) -> None:
        self.hidden = weights.shape[0]
        count = weights.shape[1] // weights.shape[0]
        self.weights, self.biases = split(weights, [self.hidden] * count, 1), split(bias, [self.hidden] * count, 0)
        self.gates = gates
        self.clip = clip
        self.linear_before_reset = linear_before_reset

    def step(self, projected: Tensor, h: Tensor) -> Tensor:
        inputs = split(projected, [self.hidden] * len(self.weights), 1)
        first = self._activated(0, inputs[0] + self._product(0, h))
        if len(inputs) == 1:
            return first
        update = first
        reset = self._activated(0, inputs[1] + self._product(1, h))
        recurrent = reset * self._product(2, h) if self.linear_before_reset else self._product(2, reset * h)
        return (1 - update) * self._activated(1, inputs[2] + recurrent) + update * h

    def _product(self, gate: int, h: Tensor) -> Tensor:
        return matmul(h, self.weights[gate], c=self.biases[gate])

    def _activated(self, activation: int, total: Tensor) -> Tensor:
        return self.gates[activation](minimum(maximum(total, -self.clip), self.clip))
