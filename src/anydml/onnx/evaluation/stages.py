"""Cuts a body into stages, each one compiled graph. A cut is a graph break, where what follows depends on data.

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
from anydml.onnx.evaluation.builder import RANDOM_STATE, StageBuilder
from anydml.onnx.evaluation.evaluator import Caller, NeedsHostCall, convert, value_of
from anydml.onnx.evaluation.tensor import NeedsValue, Tensor, Value, computed, constant, empty
from anydml.onnx.execution.memory import allocator
from anydml.onnx.model.structure import GraphBody, OnnxNode
from anydml.onnx.model.types import NARROW_TYPES, UINT8, stored_type
from anydml.runtime.device import Device


class RuntimeArray(NamedTuple):
    """A tensor that is one of the run's arrays."""

    number: int
    shape: Sizes
    dtype: DType


LiveValue: TypeAlias = (
    "RuntimeArray | Tensor | list[LiveValue] | None"  # a value between stages. A `Tensor` here is known
)


@dataclass(frozen=True)
class Cut:
    """Where a stage starts: at a node, with the values that it and the later ones read."""

    body: GraphBody
    position: int
    values: Mapping[str, LiveValue]
    array_count: int
    keeps_results_on_gpu: bool
    depth: int  # the nesting of the routine that the body belongs to
    decisions: tuple[Array, ...] = ()  # the values that the node has asked for so far


class Return(NamedTuple):
    results: list[LiveValue]


class Decision(NamedTuple):
    """Ends a stage. The next one is specialised on the values of one array."""

    array: int
    cut: Cut


class HostCall(NamedTuple):
    """Ends a stage. Python runs the node at the cut, and the next stage is specialised on its output shapes."""

    operands: list[LiveValue]
    function: Callable[[Caller, list[Any]], list[Any]]
    outputs: list[str]  # the names of what the function returns
    cut: Cut


@dataclass(frozen=True, slots=True)
class Stage:
    executable: Executable | None  # takes its inputs, the random state if it draws numbers, and its outputs
    inputs: list[int]
    draws_random_numbers: bool
    allocators: list[Callable[[], Any]]
    requirement_errors: list[
        ValidationError
    ]  # if there are any, the last output has a byte for each, which is 0 to raise it
    end: Return | Decision | HostCall
    gives_results: bool  # whether its outputs are the body's results, just as they are

    @property
    def nbytes(self) -> int:
        ends_in = [] if isinstance(self.end, Return) else list(self.end.cut.values.values())
        return footprint(self.allocators, ends_in) + (self.executable.nbytes if self.executable else 0)


def build_stage(cut: Cut, device: Device, weight_bytes: int) -> Stage:
    builder = StageBuilder(device, weight_bytes, may_cut=True)
    builder.routine_depth = cut.depth
    with builder.as_current():
        boundary = _StageBoundary(builder, cut.array_count)
        end = _trace(cut, builder, boundary)
    on_gpu = cut.keeps_results_on_gpu or not isinstance(end, Return)
    allocators = [allocator(array.shape, array.dtype, device if on_gpu else None) for array in boundary.new_arrays]
    if requirements := builder.requirements:
        boundary.outputs["requirements"] = dml.join([requirement.holds for requirement in requirements], axis=0)
        allocators.append(allocator((len(requirements),), UINT8, None))
    executable, input_names = None, []
    if boundary.outputs:
        network = builder.graph.network(boundary.outputs)
        executable = device._build(network, {})[2]
        input_names = list(network.inputs)
    return Stage(
        executable=executable,
        inputs=[int(name) for name in input_names if name != RANDOM_STATE],
        draws_random_numbers=RANDOM_STATE in input_names,
        allocators=allocators,
        requirement_errors=[requirement.error for requirement in requirements],
        end=end,
        gives_results=isinstance(end, Return) and end.results == boundary.new_arrays,
    )


def _trace(cut: Cut, builder: StageBuilder, boundary: "_StageBoundary") -> Return | Decision | HostCall:
    body = cut.body
    values = {name: boundary.restore(saved) for name, saved in cut.values.items()}

    def cut_at(position: int, decisions: tuple[Array, ...] = ()) -> Cut:
        live = {
            name: boundary.save(value) for name, value in values.items() if body.last_reads.get(name, -1) >= position
        }
        count = cut.array_count + len(boundary.new_arrays)
        return replace(cut, position=position, values=live, array_count=count, decisions=decisions)

    builder.decisions = list(cut.decisions)
    for position in range(cut.position, len(body.nodes)):
        try:
            _convert_as_after_cut(body.nodes[position], values, body, is_first=position == cut.position)
        except NeedsValue as needed:
            array = boundary.to_array(needed.tensor).number
            return Decision(array, cut_at(position, cut.decisions if position == cut.position else ()))
        except NeedsHostCall as host_call:
            operands = [boundary.save(operand) for operand in host_call.operands]
            names = dict(enumerate(body.nodes[position].outputs))
            invariant_outputs = host_call.invariant_outputs
            values |= {
                name: invariant_outputs[number]
                for number, name in names.items()
                if name and number in invariant_outputs
            }
            rest = [name for number, name in names.items() if number not in invariant_outputs]
            return HostCall(operands, host_call.function, rest, replace(cut_at(position + 1), position=position))
        if position == cut.position:
            boundary.keep_decisions()
    export = boundary.save if cut.depth else boundary.result
    return Return([export(value_of(name, values, body)) for name in body.results])


def _convert_as_after_cut(node: OnnxNode, values: dict[str, Value], body: GraphBody, is_first: bool) -> None:
    """Converts a node. Decisions are replayed in order, so it must ask for the same one before and after a cut.

    A node that needs a decision is therefore converted again, with its inputs stripped of what a cut would lose.
    """
    try:
        convert(node, values, body)
    except NeedsValue:
        if is_first:
            raise
        for name in node.reads:
            _forget_provenance(values.get(name))
        convert(node, values, body)


def _forget_provenance(value: Value) -> None:
    if isinstance(value, list):
        for item in value:
            _forget_provenance(item)
    elif value is not None:
        value.producer = value.join = value.decided = None
        if value.is_constant:
            value.read()


class _StageBoundary:
    """The inputs and outputs of a stage's graph. Each is named by its number among the run's arrays."""

    def __init__(self, builder: StageBuilder, array_count: int) -> None:
        self._builder = builder
        self._array_count = array_count
        self._inputs: dict[int, Tensor] = {}
        self._arrays: dict[Tensor, RuntimeArray] = {}
        self.outputs: dict[str, Expression] = {}
        self.new_arrays: list[RuntimeArray] = []

    def restore(self, saved: LiveValue) -> Value:
        if isinstance(saved, list):
            return [self.restore(item) for item in saved]
        if not isinstance(saved, RuntimeArray):
            return saved
        if saved.number not in self._inputs:
            described = TensorDesc(stored_type(saved.dtype), saved.shape or (1,))
            tensor = computed(self._builder.input(str(saved.number), described), saved.shape, saved.dtype)
            self._inputs[saved.number], self._arrays[tensor] = tensor, saved
        return self._inputs[saved.number]

    def keep_decisions(self) -> None:
        """Makes the decided inputs constants for later nodes too, since the stage is specialised on their values."""
        for tensor in self._inputs.values():
            tensor.known = tensor.decided

    def save(self, value: Value) -> LiveValue:
        if isinstance(value, list):
            return [self.save(item) for item in value]
        if value is None:
            return None
        return self.to_array(value) if value.known is None else constant(value.known)

    def to_array(self, tensor: Tensor) -> RuntimeArray:
        if tensor not in self._arrays:
            self._arrays[tensor] = self._output(tensor)
        return self._arrays[tensor]

    def result(self, value: Value) -> LiveValue:
        """Makes a value a result, which gets an array of its own even where another has the same values."""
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

    def _output(self, tensor: Tensor) -> RuntimeArray:
        self.new_arrays.append(
            array := RuntimeArray(self._array_count + len(self.new_arrays), tensor.shape, tensor.dtype)
        )
        self.outputs[str(array.number)] = tensor.packed()
        return array


def live_arguments(arguments: Sequence[Any], first_number: int) -> list[LiveValue]:
    """Describes arguments as live values, whose arrays are numbered in order from `first_number`."""
    numbers = iter(range(first_number, 2**63))

    def saved(value: Any) -> LiveValue:
        if isinstance(value, list):
            return [saved(item) for item in value]
        if value is None:
            return None
        array = RuntimeArray(next(numbers), value.shape, value.dtype)
        return array if 0 not in value.shape else empty(value.shape, value.dtype)

    return [saved(value) for value in arguments]
