"""The recurrent operators. Each hoists its input's share of the gates into one matrix product over all steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from anydml.core.enums import RecurrentNetworkDirection, TensorDataType, to_member
from anydml.core.errors import ValidationError
from anydml.core.tensor import TensorDesc, spread
from anydml.ir.program import Program
from anydml.ops import gru_layer, rules
from anydml.ops.activations import Activation, ActivationSigmoid, ActivationTanh, check_nested
from anydml.ops.fields import Bool, Count, Input, Kind, OptionalInput, OptionalOutput, Takes
from anydml.ops.gru_layer import Layer, Parameters, States, lower_layer
from anydml.ops.operator import Application, Findings, Operator


def _direction_count(direction: RecurrentNetworkDirection | str) -> int:
    member = to_member(RecurrentNetworkDirection, direction, "Direction")
    return 2 if member == RecurrentNetworkDirection.BIDIRECTIONAL else 1


@dataclass(frozen=True, kw_only=True)
class Gru(Operator, value=78, since="1_0"):
    """One layer of gated recurrent units, time-major, with the gates in the order z, r, h.

    z = f(x Wz' + h Rz' + Wbz + Rbz), r likewise, and the new state is (1 - z) * n + z * h. With LinearBeforeReset,
    as in PyTorch, n = g(x Wh' + r * (h Rh' + Rbh) + Wbh); without, n = g(x Wh' + (r * h) Rh' + Rbh + Wbh).
    The activations are f and g for each direction.
    """

    InputTensor: Input
    WeightTensor: Input
    RecurrenceTensor: Input
    BiasTensor: OptionalInput = None
    HiddenInitTensor: OptionalInput = None
    SequenceLengthsTensor: Annotated[OptionalInput, Takes((TensorDataType.UINT32,))] = None
    OutputSequenceTensor: OptionalOutput = None
    OutputSingleTensor: OptionalOutput = None
    ActivationDescs: Annotated[Sequence[Activation], Kind.OPERATOR, Count("ActivationDescCount")]
    Direction: RecurrentNetworkDirection | str = RecurrentNetworkDirection.FORWARD
    LinearBeforeReset: Bool

    ranks = range(4, 5)
    rank_agnostic = False
    takes_owned_inputs = False

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        weight: TensorDesc,
        recurrence: TensorDesc,
        bias: TensorDesc | None = None,
        hidden_init: TensorDesc | None = None,
        sequence_lengths: TensorDesc | None = None,
        *,
        linear_before_reset: bool,
        direction: RecurrentNetworkDirection | str = "forward",
        activations: Sequence[Activation] | None = None,
    ) -> Application:
        input, recurrence, directions = spread(input, 4), spread(recurrence, 4), _direction_count(direction)
        steps, batch, hidden = *input.Sizes[1:3], recurrence.Sizes[3]
        desc = cls(
            InputTensor=input,
            WeightTensor=spread(weight, 4),
            RecurrenceTensor=recurrence,
            BiasTensor=bias and spread(bias, 4),
            HiddenInitTensor=hidden_init and spread(hidden_init, 4),
            SequenceLengthsTensor=sequence_lengths and spread(sequence_lengths, 4),
            OutputSequenceTensor=TensorDesc(input.DataType, (steps, directions, batch, hidden)),
            OutputSingleTensor=TensorDesc(input.DataType, (1, directions, batch, hidden)),
            ActivationDescs=[ActivationSigmoid(), ActivationTanh()] * directions
            if activations is None
            else activations,
            Direction=direction,
            LinearBeforeReset=linear_before_reset,
        )
        return Application(desc)

    def check(self, strict: bool) -> Findings:
        yield from rules.same_type(self, *(name for name in self.tensors() if name != "SequenceLengthsTensor"))
        _, steps, batch, inputs = self.InputTensor.Sizes
        hidden, directions = self.RecurrenceTensor.Sizes[3], _direction_count(self.Direction)
        direction = RecurrentNetworkDirection(int(self.Direction)).name
        meaning = f"Direction={direction} means {'one direction' if directions == 1 else 'two directions'}"
        shapes = {
            "InputTensor": ((1, steps, batch, inputs), "(1, steps, batch, inputs)"),
            "RecurrenceTensor": ((1, directions, 3 * hidden, hidden), "(1, directions, 3 * hidden, hidden)"),
            "WeightTensor": ((1, directions, 3 * hidden, inputs), "(1, directions, 3 * hidden, inputs)"),
            "BiasTensor": ((1, 1, directions, 6 * hidden), "(1, 1, directions, 6 * hidden)"),
            "HiddenInitTensor": ((1, directions, batch, hidden), "(1, directions, batch, hidden)"),
            "SequenceLengthsTensor": ((1, 1, 1, batch), "(1, 1, 1, batch)"),
            "OutputSequenceTensor": ((steps, directions, batch, hidden), "(steps, directions, batch, hidden)"),
            "OutputSingleTensor": ((1, directions, batch, hidden), "(1, directions, batch, hidden)"),
        }
        for name, (sizes, shape) in shapes.items():
            why = f"The sizes are {shape}" + (f", and {meaning}." if "directions" in shape else ".")
            yield from rules.has_sizes(self, name, sizes, why)
        if not self.tensors(Kind.OUTPUT):
            why = "OutputSingleTensor is absent too, and at least one output is needed."
            yield ValidationError(None, "OutputSequenceTensor", "absent", "a tensor", why=why)
        if len(self.ActivationDescs) != 2 * directions:
            why = f"Each direction takes f and then g, and {meaning}."
            yield ValidationError(None, "ActivationDescs", len(self.ActivationDescs), 2 * directions, "has length", why)
        for number, activation in enumerate(self.ActivationDescs):
            yield from check_nested(f"ActivationDescs[{number}]", activation)

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        return not strict and (output, input) == ("OutputSingleTensor", "HiddenInitTensor")

    def lower(self, p: Program) -> None:
        directions = tuple(self._direction(p, number) for number in range(_direction_count(self.Direction)))
        lengths, initial, sequence, final = map(
            p.optional_view,
            (self.SequenceLengthsTensor, self.HiddenInitTensor, self.OutputSequenceTensor, self.OutputSingleTensor),
        )
        x, lengths = p.view(self.InputTensor)[0], lengths and lengths[0, 0, 0]
        states = States(initial and initial[0], sequence and sequence.pick_axes([0, 2, 1, 3]), final and final[0])
        lower_layer(p, Layer(x, lengths, directions, self.LinearBeforeReset, reset_first=False), states)

    def _direction(self, p: Program, number: int) -> gru_layer.Direction:
        weights, recurrence = (p.view(tensor)[0, number] for tensor in (self.WeightTensor, self.RecurrenceTensor))
        biases = p.view(self.BiasTensor)[0, 0, number].split(0, 2, weights.sizes[0]) if self.BiasTensor else None
        f, g = (activation.formula for activation in self.ActivationDescs[2 * number : 2 * number + 2])
        reverse = number == 1 or self.Direction == RecurrentNetworkDirection.BACKWARD
        parameters = Parameters(weights, recurrence, biases and biases[0], biases and biases[1])
        return gru_layer.Direction(parameters, f, g, reverse)
