"""The GRU that both benchmarks pose, whichever library holds its arrays."""

from dataclasses import dataclass

import anydml as dml
from bench.case import spell

WEIGHTS = ("WeightTensor", "RecurrenceTensor", "BiasTensor")


@dataclass(frozen=True)
class GruLayer:
    """With a bias, an initial state and both outputs."""

    operator = "gru"
    steps: int
    batch: int
    inputs: int
    hidden: int
    direction: str = "forward"
    linear_before_reset: bool = True
    ragged: bool = False

    @property
    def directions(self):
        return 2 if self.direction == "bidirectional" else 1

    def traits(self):
        return [
            spell((self.steps, self.batch, self.inputs, self.hidden)),
            self.direction != "forward" and self.direction,
            not self.linear_before_reset and "reset_before_linear",
            self.ragged and "ragged",
        ]

    def arrays(self, random, empty, dtype):
        """The weights, the inputs apart from the lengths, and the outputs."""
        gates, state = (1, self.directions, 3 * self.hidden), (self.directions, self.batch, self.hidden)
        shapes = (*gates, self.inputs), (*gates, self.hidden), (1, 1, self.directions, 6 * self.hidden)
        bound = self.hidden**-0.5  # as PyTorch initialises them
        weights = {n: random(s, dtype, low=-bound, high=bound) for n, s in zip(WEIGHTS, shapes, strict=True)}
        inputs = {
            "InputTensor": random((1, self.steps, self.batch, self.inputs), dtype),
            "HiddenInitTensor": random((1, *state), dtype),
        }
        outputs = {
            "OutputSequenceTensor": empty((self.steps, *state), dtype),
            "OutputSingleTensor": empty((1, *state), dtype),
        }
        return weights, inputs, outputs

    def description(self, tensors):
        return dml.ops.Gru(
            **tensors,
            ActivationDescs=[dml.ops.ActivationSigmoid(), dml.ops.ActivationTanh()] * self.directions,
            Direction=self.direction,
            LinearBeforeReset=self.linear_before_reset,
        )
