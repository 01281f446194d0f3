"""RNN, GRU and LSTM. Each computes its input projection for all steps at once, in one matrix product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from anydml.core.enums import RecurrentNetworkDirection, TensorDataType, to_member
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc, expand_rank
from anydml.ir.program import Program
from anydml.ir.view import View
from anydml.ops.elementwise.activations import Activation, ActivationSigmoid, ActivationTanh, check_nested
from anydml.ops.recurrent import layer
from anydml.ops.recurrent.equations import Equations, Formula, GruEquations, LstmEquations, RnnEquations
from anydml.schema import rules
from anydml.schema.fields import Bool, Count, Float32, Input, Kind, OptionalInput, OptionalOutput, Takes
from anydml.schema.operator import Application, Basis, Errors, Operator

Lengths = Annotated[OptionalInput, Takes((TensorDataType.UINT32,))]
Activations = Annotated[Sequence[Activation], Kind.OPERATOR, Count("ActivationDescCount")]

# The final states, each with the initial one that it may replace.
_IN_PLACE = {("OutputSingleTensor", "HiddenInitTensor"), ("OutputCellSingleTensor", "CellMemInitTensor")}


def _direction_count(direction: RecurrentNetworkDirection | str) -> int:
    member = to_member(RecurrentNetworkDirection, direction, "Direction")
    return 2 if member == RecurrentNetworkDirection.BIDIRECTIONAL else 1


class _RecurrentOperator(Operator):
    """The base of RNN, GRU and LSTM. Their fields are in different orders, so these annotations declare no fields."""

    InputTensor: TensorDesc
    WeightTensor: TensorDesc
    RecurrenceTensor: TensorDesc
    BiasTensor: TensorDesc | None
    HiddenInitTensor: TensorDesc | None
    SequenceLengthsTensor: TensorDesc | None
    OutputSequenceTensor: TensorDesc | None
    OutputSingleTensor: TensorDesc | None
    ActivationDescs: Sequence[Activation]
    Direction: RecurrentNetworkDirection | str

    gates: ClassVar[int]
    default_activations: ClassVar[tuple[type[Activation], ...]]  # of one direction

    ranks = range(4, 5)
    rank_agnostic = False
    takes_owned_inputs = False
    caveat = "What happens past a row's length, and with a length of 0 or above the number of steps, is our choice."

    @classmethod
    def _describe(
        cls,
        inputs: Sequence[TensorDesc | None],
        direction: RecurrentNetworkDirection | str,
        activations: Sequence[Activation] | None,
        **attributes: Any,
    ) -> Application:
        input_names, (sequence, *finals) = cls.tensor_names()
        fields: dict[str, Any] = {name: t and expand_rank(t, 4) for name, t in zip(input_names, inputs, strict=True)}
        x, directions = fields["InputTensor"], _direction_count(direction)
        state = directions, x.Sizes[2], fields["RecurrenceTensor"].Sizes[3]
        fields[sequence] = TensorDesc(x.DataType, (x.Sizes[1], *state))
        fields |= dict.fromkeys(finals, TensorDesc(x.DataType, (1, *state)))
        defaults = [kind() for kind in cls.default_activations] * directions
        fields |= {"ActivationDescs": defaults if activations is None else activations, "Direction": direction}
        return Application(cls(**fields, **attributes))

    def check(self, strict: bool) -> Errors:
        yield from rules.same_type(self, *(name for name in self.tensors() if name != "SequenceLengthsTensor"))
        _, steps, batch, inputs = self.InputTensor.Sizes
        hidden, directions, gates = self.RecurrenceTensor.Sizes[3], _direction_count(self.Direction), self.gates
        direction = RecurrentNetworkDirection(int(self.Direction)).name
        meaning = f"Direction={direction} means {'one direction' if directions == 1 else 'two directions'}"
        rows = f"{gates} * hidden".removeprefix("1 * ")
        state = (1, directions, batch, hidden), "(1, directions, batch, hidden)"
        shapes = {
            "InputTensor": ((1, steps, batch, inputs), "(1, steps, batch, inputs)"),
            "RecurrenceTensor": ((1, directions, gates * hidden, hidden), f"(1, directions, {rows}, hidden)"),
            "WeightTensor": ((1, directions, gates * hidden, inputs), f"(1, directions, {rows}, inputs)"),
            "BiasTensor": ((1, 1, directions, 2 * gates * hidden), f"(1, 1, directions, {2 * gates} * hidden)"),
            "HiddenInitTensor": state,
            "CellMemInitTensor": state,
            "SequenceLengthsTensor": ((1, 1, 1, batch), "(1, 1, 1, batch)"),
            "PeepholeTensor": ((1, 1, directions, 3 * hidden), "(1, 1, directions, 3 * hidden)"),
            "OutputSequenceTensor": ((steps, directions, batch, hidden), "(steps, directions, batch, hidden)"),
            "OutputSingleTensor": state,
            "OutputCellSingleTensor": state,
        }
        for name, (sizes, shape) in shapes.items():
            if hasattr(self, name):
                why = f"The sizes are {shape}" + (f", and {meaning}." if "directions" in shape else ".")
                yield from rules.has_sizes(self, name, sizes, why)
        if not self.tensors(Kind.OUTPUT):
            sequence, *finals = self.tensor_names()[1]
            why = (
                f"{' and '.join(finals)} {'are' if finals[1:] else 'is'} absent too, and at least one output is needed."
            )
            yield ValidationError(sequence, actual="absent", expected="a tensor", why=why)
        length = len(self.ActivationDescs)
        count = len(self.default_activations)
        if length != count * directions:
            why = f"Each direction takes {' and then '.join('fgh'[:count])}, and {meaning}."
            yield ValidationError(
                "ActivationDescs", verb="has length", actual=length, expected=count * directions, why=why
            )
        for number, activation in enumerate(self.ActivationDescs):
            yield from check_nested(f"ActivationDescs[{number}]", activation)

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        return not strict and (output, input) in _IN_PLACE

    def lower(self, p: Program) -> None:
        directions = tuple(
            layer.Direction(self._parameters(p, number), self._equations(p, number), self._is_reverse(number))
            for number in range(_direction_count(self.Direction))
        )
        initial, final = ([p.view(tensor)[0] if tensor else None for tensor in own] for own in self._states())
        states = layer.States(initial, self._sequence(p), final)
        layer.lower_layer(p, layer.Layer(p.view(self.InputTensor)[0], self._lengths(p), directions), states)

    def _states(self) -> tuple[list[TensorDesc | None], list[TensorDesc | None]]:
        """The initial states, and the final ones."""
        return [self.HiddenInitTensor], [self.OutputSingleTensor]

    # In the methods below, `number` is the index of a direction.

    def _equations(self, p: Program, number: int) -> Equations:
        raise NotImplementedError

    def _parameters(self, p: Program, number: int) -> layer.GateParameters:
        weights, recurrence = (p.view(tensor)[0, number] for tensor in (self.WeightTensor, self.RecurrenceTensor))
        biases = p.view(self.BiasTensor)[0, 0, number].split(0, 2, weights.sizes[0]) if self.BiasTensor else None
        return layer.GateParameters(weights, recurrence, biases and biases[0], biases and biases[1])

    def _activations(self, number: int) -> list[Formula]:
        count = len(self.default_activations)
        return [activation.formula for activation in self.ActivationDescs[number * count : (number + 1) * count]]

    def _is_reverse(self, number: int) -> bool:
        return number == 1 or self.Direction == RecurrentNetworkDirection.BACKWARD

    def _lengths(self, p: Program) -> View | None:
        return p.view(self.SequenceLengthsTensor)[0, 0, 0] if self.SequenceLengthsTensor else None

    def _sequence(self, p: Program) -> View | None:
        """The output sequence, viewed as (steps, batch, directions, hidden)."""
        return p.view(self.OutputSequenceTensor).pick_axes([0, 2, 1, 3]) if self.OutputSequenceTensor else None


@dataclass(frozen=True, kw_only=True)
class _OneState(_RecurrentOperator):
    InputTensor: Input
    WeightTensor: Input
    RecurrenceTensor: Input
    BiasTensor: OptionalInput = None
    HiddenInitTensor: OptionalInput = None
    SequenceLengthsTensor: Lengths = None
    OutputSequenceTensor: OptionalOutput = None
    OutputSingleTensor: OptionalOutput = None
    ActivationDescs: Activations
    Direction: RecurrentNetworkDirection | str = RecurrentNetworkDirection.FORWARD


class Rnn(_OneState, value=76, since="1_0"):
    """Runs one layer of a simple recurrent network, time-major. The new state is f(x W' + h R' + Wb + Rb).

    The activations are f for each direction.
    """

    gates = 1
    default_activations = (ActivationTanh,)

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
        direction: RecurrentNetworkDirection | str = "forward",
        activations: Sequence[Activation] | None = None,
    ) -> Application:
        return cls._describe([input, weight, recurrence, bias, hidden_init, sequence_lengths], direction, activations)

    def _equations(self, p: Program, number: int) -> Equations:
        return RnnEquations(*self._activations(number))


@dataclass(frozen=True, kw_only=True)
class Gru(_OneState, value=78, since="1_0"):
    """Runs one layer of gated recurrent units, time-major, with the gates in the order z, r, h.

    z = f(x Wz' + h Rz' + Wbz + Rbz), r likewise, and the new state is (1 - z) * n + z * h. With LinearBeforeReset,
    as in PyTorch, n = g(x Wh' + r * (h Rh' + Rbh) + Wbh); without, n = g(x Wh' + (r * h) Rh' + Rbh + Wbh).
    The activations are f and g for each direction.
    """

    LinearBeforeReset: Bool

    gates = 3
    default_activations = (ActivationSigmoid, ActivationTanh)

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
        inputs = input, weight, recurrence, bias, hidden_init, sequence_lengths
        return cls._describe(inputs, direction, activations, LinearBeforeReset=linear_before_reset)

    def _equations(self, p: Program, number: int) -> Equations:
        f, g = self._activations(number)
        return GruEquations(f, g, self.LinearBeforeReset, reset_first=False)


@dataclass(frozen=True, kw_only=True)
class Lstm(_RecurrentOperator, value=77, since="1_0"):
    """Runs one layer of long short-term memory, time-major, with the gates in the order i, o, f, c.

    Each gate starts as x W' + h R' + Wb + Rb. The peepholes, in the order i, o, f, add P * C to it, where C is the old
    cell for i and f, and the new one for o. With UseClipThreshold, it is then clipped to within ClipThreshold of zero.
    The new cell is f(f) * C + f(i) * g(c), or with CoupleInputForget (1 - f(i)) * C + f(i) * g(c). The new hidden state
    is f(o) * h(C), of the new cell. The activations are f, g and h for each direction.
    """

    InputTensor: Input
    WeightTensor: Input
    RecurrenceTensor: Input
    BiasTensor: OptionalInput = None
    HiddenInitTensor: OptionalInput = None
    CellMemInitTensor: OptionalInput = None
    SequenceLengthsTensor: Lengths = None
    PeepholeTensor: OptionalInput = None
    OutputSequenceTensor: OptionalOutput = None
    OutputSingleTensor: OptionalOutput = None
    OutputCellSingleTensor: OptionalOutput = None
    ActivationDescs: Activations
    Direction: RecurrentNetworkDirection | str = RecurrentNetworkDirection.FORWARD
    ClipThreshold: Float32 = 0.0
    UseClipThreshold: Bool = False
    CoupleInputForget: Bool = False

    gates = 4
    default_activations = (ActivationSigmoid, ActivationTanh, ActivationTanh)
    basis = Basis.INFERRED
    caveat = (
        "As in ONNX Runtime, the output peephole reads the new cell, the cell itself is never clipped, and a coupled "
        "forget gate is 1 less the input gate. Lengths are treated as for GRU."
    )

    @classmethod
    def describe(
        cls,
        input: TensorDesc,
        weight: TensorDesc,
        recurrence: TensorDesc,
        bias: TensorDesc | None = None,
        hidden_init: TensorDesc | None = None,
        cell_mem_init: TensorDesc | None = None,
        sequence_lengths: TensorDesc | None = None,
        peephole: TensorDesc | None = None,
        *,
        direction: RecurrentNetworkDirection | str = "forward",
        activations: Sequence[Activation] | None = None,
        clip_threshold: float | None = None,
        couple_input_forget: bool = False,
    ) -> Application:
        inputs = input, weight, recurrence, bias, hidden_init, cell_mem_init, sequence_lengths, peephole
        clipping = {} if clip_threshold is None else {"ClipThreshold": clip_threshold, "UseClipThreshold": True}
        return cls._describe(inputs, direction, activations, CoupleInputForget=couple_input_forget, **clipping)

    def check(self, strict: bool) -> Errors:
        yield from super().check(strict)
        if self.UseClipThreshold and not self.ClipThreshold >= 0:
            why = "The gates are clipped to the range from -ClipThreshold to ClipThreshold."
            yield ValidationError("ClipThreshold", actual=self.ClipThreshold, expected="at least 0", why=why)

    def _states(self) -> tuple[list[TensorDesc | None], list[TensorDesc | None]]:
        return [self.HiddenInitTensor, self.CellMemInitTensor], [self.OutputSingleTensor, self.OutputCellSingleTensor]

    def _equations(self, p: Program, number: int) -> Equations:
        f, g, h = self._activations(number)
        peepholes = self._peepholes(p.view(self.PeepholeTensor), number) if self.PeepholeTensor else None
        clip = self.ClipThreshold if self.UseClipThreshold else None
        return LstmEquations(f, g, h, "iofg", peepholes, clip, self.CoupleInputForget)

    def _peepholes(self, whole: View, number: int) -> View:
        """The peephole weights, as an input of the cell that is the same for every step and batch row."""
        steps_and_rows, hidden = self.InputTensor.Sizes[1:3], self.RecurrenceTensor.Sizes[3]
        return whole[:, :, number].split(2, 3, hidden).broadcast((*steps_and_rows, 3, hidden))
