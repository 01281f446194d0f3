"""Cuts a body into stages, each one compiled graph. A cut is a graph break, where what follows depends on data.

A run keeps its arrays in one list, which starts with the arguments and grows by each stage's outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import TensorDesc
from anydml.graphs.expression import Expression
from anydml.graphs.network import Network
from anydml.onnx.evaluation.builder import StageBuilder, current_builder
from anydml.onnx.evaluation.cuts import Cut, Labels, LiveValue, RuntimeArray, ShapeValue
from anydml.onnx.evaluation.evaluator import Caller, NeedsHostCall, convert, value_of
from anydml.onnx.evaluation.tensor import NeedsValue, Tensor, Value, computed, constant, empty, from_elements
from anydml.onnx.model.structure import GraphBody, OnnxNode
from anydml.onnx.model.types import NARROW_TYPES, stored_type
from anydml.runtime.device import Device
from anydml.symbolic import is_symbol

NO_ARRAY = -1  # the number of an empty tensor that a stage gives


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


class TracedStage(NamedTuple):
    network: Network | None  # None if the stage computes nothing
    outputs: list[RuntimeArray]
    requirement_errors: list[ValidationError]  # If there are any, one more output has a byte for each.
    end: Return | Decision | HostCall


def trace_stage(cut: Cut, device: Device, weight_bytes: int) -> TracedStage:
    builder = StageBuilder(device, weight_bytes, may_cut=True)
    builder.routine_depth = cut.depth
    with builder.as_current():
        boundary = _StageBoundary(builder, cut.array_count)
        end = _trace(cut, builder, boundary)
    if requirements := builder.requirements:
        boundary.outputs["requirements"] = dml.join([requirement.holds for requirement in requirements], axis=0)
    network = builder.graph.network(boundary.outputs) if boundary.outputs else None
    return TracedStage(network, boundary.new_arrays, [requirement.error for requirement in requirements], end)


def _trace(cut: Cut, builder: StageBuilder, boundary: "_StageBoundary") -> Return | Decision | HostCall:
    body = cut.body
    values = {name: boundary.restore(saved) for name, saved in cut.values.items()}

    def cut_at(position: int, decisions: tuple[Any, ...] = ()) -> Cut:
        live = {
            name: boundary.save(value) for name, value in values.items() if body.last_reads.get(name, -1) >= position
        }
        count = cut.array_count + len(boundary.new_arrays)
        return replace(cut, position=position, values=live, array_count=count, decisions=decisions)

    builder.decisions = [boundary.restore(decision) for decision in cut.decisions]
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
        if value.is_fixed:
            value.read()
        elif value.size and value.elements is None and value.is_constant:  # It crosses the cut as an array.
            value.become(computed(current_builder().as_data(value.expression), value.shape, value.dtype))


class _StageBoundary:
    """The inputs and outputs of a stage's graph. Each is named by its number among the run's arrays."""

    def __init__(self, builder: StageBuilder, array_count: int) -> None:
        self._builder = builder
        self._array_count = array_count
        self._inputs: dict[int, Tensor] = {}
        self._arrays: dict[Tensor, RuntimeArray] = {}
        self._symbols: dict[int, Any] = {}  # those that have labels, by identity
        self.outputs: dict[str, Expression] = {}
        self.new_arrays: list[RuntimeArray] = []

    def restore(self, saved: LiveValue) -> Value:
        if isinstance(saved, list):
            return [self.restore(item) for item in saved]
        if isinstance(saved, ShapeValue):
            return from_elements(saved.elements, saved.shape, saved.dtype)
        if not isinstance(saved, RuntimeArray):
            return saved
        if 0 in saved.shape:
            return empty(saved.shape, saved.dtype)
        if saved.number not in self._inputs:
            described = TensorDesc(stored_type(saved.dtype), saved.shape or (1,))
            tensor = computed(self._builder.input(str(saved.number), described), saved.shape, saved.dtype)
            self._inputs[saved.number], self._arrays[tensor] = tensor, saved
        return self._inputs[saved.number]

    def keep_decisions(self) -> None:
        """Makes the decided inputs constants for later nodes too, since the stage is specialised on their values."""
        for tensor in self._inputs.values():
            if tensor.decided:
                tensor.become(tensor.decided)

    def save(self, value: Value) -> LiveValue:
        if isinstance(value, list):
            return [self.save(item) for item in value]
        if value is None:
            return None
        if not value.size:
            return RuntimeArray(NO_ARRAY, value.shape, value.dtype, self._labels(value.shape))
        if value.elements is not None:
            return ShapeValue(value.elements, value.shape, value.dtype, self._labels(value.elements))
        return self.to_array(value) if value.known is None else constant(value.known)

    def _labels(self, numbers: Sequence[Any]) -> Labels:
        """Labels each symbol by the order of its first appearance."""
        self._symbols.update((id(number), number) for number in numbers if is_symbol(number))
        order = list(self._symbols)
        return tuple(order.index(id(number)) if is_symbol(number) else None for number in numbers)

    def to_array(self, tensor: Tensor) -> RuntimeArray:
        if tensor not in self._arrays:
            self._arrays[tensor] = self._output(tensor)
        return self._arrays[tensor]._replace(labels=self._labels(tensor.shape))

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
        return self._output(value) if value.size else self.save(value)

    def _output(self, tensor: Tensor) -> RuntimeArray:
        number = self._array_count + len(self.new_arrays)
        self.new_arrays.append(array := RuntimeArray(number, tensor.shape, tensor.dtype, self._labels(tensor.shape)))
        self.outputs[str(array.number)] = tensor.packed()
        return array
