"""Cuts a body into stages, each of which is one compiled graph. A stage ends where the data must decide what follows.

A run keeps its arrays in one list, which starts with the arguments and grows by each stage's outputs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from anydml import functions as dml
from anydml.backends.interface import Executable
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.footprint import footprint
from anydml.core.layout import Sizes
from anydml.core.tensor import DType, TensorDesc
from anydml.graphs.expression import Expression
from anydml.onnx.evaluation.builder import RANDOM_STATE, Builder
from anydml.onnx.evaluation.evaluator import Caller, RunsBetweenStages, convert, value_of
from anydml.onnx.evaluation.tensor import Tensor, Undecided, Value, computed, constant, empty
from anydml.onnx.execution.memory import allocator
from anydml.onnx.model.structure import Body, Node
from anydml.onnx.model.types import NARROW_TYPES, UINT8, stored_type
from anydml.runtime.device import Device


class Held(NamedTuple):
    """A tensor that is one of the run's arrays."""

    number: int
    shape: Sizes
    dtype: DType


Saved: TypeAlias = "Held | Tensor | list[Saved] | None"  # a value between stages. A `Tensor` here is known


@dataclass(frozen=True)
class Cut:
    """Where a stage starts: at a node, with the values that it and the later ones read."""

    body: Body
    position: int
    values: Mapping[str, Saved]
    array_count: int
    keeps_results_on_gpu: bool
    depth: int  # the routine's
    decisions: tuple[Array, ...] = ()  # the values that the node has asked for so far


class Finish(NamedTuple):
    results: list[Saved]


class Decision(NamedTuple):
    """The next stage depends on the values of one array."""

    array: int
    cut: Cut


class Interlude(NamedTuple):
    """Python drives the node at the cut, and the next stage depends on the shapes of its outputs."""

    operands: list[Saved]
    function: Callable[[Caller, list[Any]], list[Any]]
    outputs: list[str]  # the names of what the function returns
    cut: Cut


@dataclass(frozen=True, slots=True)
class Stage:
    executable: Executable | None  # takes its inputs, the random state if it draws numbers, and its outputs
    inputs: list[int]
    draws_random_numbers: bool
    allocators: list[Callable[[], Any]]
    refusals: list[ValidationError]  # if there are any, the last output has a byte for each, which is 0 to raise it
    end: Finish | Decision | Interlude
    gives_results: bool  # whether its outputs are the body's results, just as they are

    @property
    def nbytes(self) -> int:
        ends_in = [] if isinstance(self.end, Finish) else list(self.end.cut.values.values())
        return footprint(self.allocators, ends_in) + (self.executable.nbytes if self.executable else 0)


def build_stage(cut: Cut, device: Device, weight_bytes: int) -> Stage:
    builder = Builder(device, weight_bytes, may_cut=True)
    builder.routine_depth = cut.depth
    with builder.as_current():
        ports = _Ports(builder, cut.array_count)
        end = _trace(cut, builder, ports)
    on_gpu = cut.keeps_results_on_gpu or not isinstance(end, Finish)
    allocators = [allocator(held.shape, held.dtype, device if on_gpu else None) for held in ports.new]
    if requirements := builder.requirements:
        ports.outputs["requirements"] = dml.join([requirement.holds for requirement in requirements], axis=0)
        allocators.append(allocator((len(requirements),), UINT8, None))
    executable, input_names = None, []
    if ports.outputs:
        network = builder.graph.network(ports.outputs)
        executable, input_names = device._build(network, {})[2], list(network.inputs)
    return Stage(
        executable=executable,
        inputs=[int(name) for name in input_names if name != RANDOM_STATE],
        draws_random_numbers=RANDOM_STATE in input_names,
        allocators=allocators,
        refusals=[requirement.error for requirement in requirements],
        end=end,
        gives_results=isinstance(end, Finish) and end.results == ports.new,
    )


def _trace(cut: Cut, builder: Builder, ports: "_Ports") -> Finish | Decision | Interlude:
    body, values = cut.body, {name: ports.restore(saved) for name, saved in cut.values.items()}

    def cut_at(position: int, decisions: tuple[Array, ...] = ()) -> Cut:
        live = {name: ports.save(value) for name, value in values.items() if body.last_reads.get(name, -1) >= position}
        count = cut.array_count + len(ports.new)
        return replace(cut, position=position, values=live, array_count=count, decisions=decisions)

    builder.decisions = list(cut.decisions)
    for position in range(cut.position, len(body.nodes)):
        try:
            _convert_as_after_cut(body.nodes[position], values, body, is_first=position == cut.position)
        except Undecided as needed:
            array = ports.hold(needed.tensor).number
            return Decision(array, cut_at(position, cut.decisions if position == cut.position else ()))
        except RunsBetweenStages as interlude:
            operands = [ports.save(operand) for operand in interlude.operands]
            names, settled = dict(enumerate(body.nodes[position].outputs)), interlude.settled
            values |= {name: settled[number] for number, name in names.items() if name and number in settled}
            rest = [name for number, name in names.items() if number not in settled]
            return Interlude(operands, interlude.function, rest, replace(cut_at(position + 1), position=position))
        if position == cut.position:
            ports.keep_decisions()
    finish = ports.save if cut.depth else ports.result
    return Finish([finish(value_of(name, values, body)) for name in body.results])


def _convert_as_after_cut(node: Node, values: dict[str, Value], body: Body, is_first: bool) -> None:
    """Decisions are handed out in order, so a node must ask for the same one before a cut as after it.

    If it needs one, it is therefore converted again, with inputs that tell only what they will tell after the cut.
    """
    try:
        convert(node, values, body)
    except Undecided:
        if is_first:
            raise
        for name in node.reads:
            _forget_history(values.get(name))
        convert(node, values, body)


def _forget_history(value: Value) -> None:
    if isinstance(value, list):
        for item in value:
            _forget_history(item)
    elif value is not None:
        value.origin = value.join = value.decided = None
        if value.is_constant:
            value.read()


class _Ports:
    """The inputs and outputs of a stage's graph. Each is named by its number among the run's arrays."""

    def __init__(self, builder: Builder, array_count: int) -> None:
        self._builder, self._array_count = builder, array_count
        self._inputs: dict[int, Tensor] = {}
        self._held: dict[Tensor, Held] = {}
        self.outputs: dict[str, Expression] = {}
        self.new: list[Held] = []

    def restore(self, saved: Saved) -> Value:
        if isinstance(saved, list):
            return [self.restore(item) for item in saved]
        if not isinstance(saved, Held):
            return saved
        if saved.number not in self._inputs:
            described = TensorDesc(stored_type(saved.dtype), saved.shape or (1,))
            tensor = computed(self._builder.input(str(saved.number), described), saved.shape, saved.dtype)
            self._inputs[saved.number], self._held[tensor] = tensor, saved
        return self._inputs[saved.number]

    def keep_decisions(self) -> None:
        """The stage is for these very values, so later nodes may know them too."""
        for tensor in self._inputs.values():
            tensor.known = tensor.decided

    def save(self, value: Value) -> Saved:
        if isinstance(value, list):
            return [self.save(item) for item in value]
        if value is None:
            return None
        return self.hold(value) if value.known is None else constant(value.known)

    def hold(self, tensor: Tensor) -> Held:
        if tensor not in self._held:
            self._held[tensor] = self._output(tensor)
        return self._held[tensor]

    def result(self, value: Value) -> Saved:
        """Each result is an array of its own, whatever else has the same values."""
        if isinstance(value, list):
            return [self.result(item) for item in value]
        if value is None:
            return None
        if value.dtype in NARROW_TYPES:
            why = "Narrower tensors exist only as weights, and inside a graph."
            raise ValidationError(
                "An output", verb="has type", actual=value.dtype, expected="one of at least 8 bits", why=why
            )
        return self._output(value) if value.size else constant(value.read())

    def _output(self, tensor: Tensor) -> Held:
        self.new.append(held := Held(self._array_count + len(self.new), tensor.shape, tensor.dtype))
        self.outputs[str(held.number)] = tensor.packed()
        return held


def saved_arguments(arguments: Sequence[Any], first_number: int) -> list[Saved]:
    """How a stage sees values whose arrays join the run's in order, from this number on."""
    numbers = iter(range(first_number, 2**63))

    def saved(value: Any) -> Saved:
        if isinstance(value, list):
            return [saved(item) for item in value]
        if value is None:
            return None
        held = Held(next(numbers), value.shape, value.dtype)
        return held if 0 not in value.shape else empty(value.shape, value.dtype)

    return [saved(value) for value in arguments]
