"""Evaluates a body partially: what is known is computed now, and the rest becomes nodes of the current graph."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from anydml.core.exceptions import ValidationError
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.function_bodies import body_of, local_function
from anydml.onnx.evaluation.registry import converter_of, patterns_ending_in
from anydml.onnx.evaluation.shape_inference import infer_outputs
from anydml.onnx.evaluation.tensor import NeedsValue, Producer, Tensor, Value, constant, empty
from anydml.onnx.model import limits
from anydml.onnx.model.structure import GraphBody, OnnxNode
from anydml.onnx.model.types import Declaration
from anydml.symbolic import is_symbol

# What NumPy and Python raise where a malformed model gives a converter inputs that do not fit together.
_INPUT_MISMATCHES = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Routine:
    """A body that is called on arrays and compiled to stages of its own. `known` holds its constants."""

    body: GraphBody
    known: Mapping[str, Value]
    parameters: tuple[str, ...]  # the names of the others, in the order of a call's arguments
    labels: tuple[tuple[Hashable, ...] | None, ...]  # for each parameter, as `Declaration.free_sizes` gives them
    keeps_results_on_gpu: bool = False
    depth: int = 0  # the nesting. An inner routine's results may alias its arguments, or one another


class Caller(Protocol):
    def __call__(self, routine: Routine, arguments: Sequence[Any]) -> list[Any]: ...


class NeedsHostCall(Exception):
    """A node cannot be part of a graph, as with a loop that the data ends. The graph is cut, and Python drives it.

    `function` takes the means to call routines and the operands as arrays, and returns the node's outputs, less
    those that are `invariant_outputs` already.
    """

    def __init__(self, operands: Sequence[Value], function: Callable[[Caller, list[Any]], list[Any]]) -> None:
        self.operands = operands
        self.function = function
        self.invariant_outputs: Mapping[int, Value] = {}  # by their positions among the outputs


GRAPH_BREAKS = (NeedsValue, NeedsHostCall)


@dataclass(frozen=True)
class Subgraph:
    """A branch, a loop's body or a function, with the values that it takes from the graphs around it."""

    body: GraphBody
    captured: Mapping[str, Value]

    def inline(self, arguments: Sequence[Value]) -> list[Value]:
        """Adds the subgraph's nodes to the current graph."""
        values = {**self.captured, **self._named(arguments)}
        with current_builder().nested():
            for node in self.body.nodes:
                convert(node, values, self.body)
        return [value_of(name, values, self.body) for name in self.body.results]

    def call(self, arguments: Sequence[Value]) -> list[Value]:
        """Inlines the subgraph if it has no graph break, and else has it called between two stages."""
        try:
            return self.inline(arguments)
        except GRAPH_BREAKS:
            if not current_builder().may_cut:
                raise
        routine, operands = _detach(self.body, {**self.captured, **self._named(arguments)}, ())
        raise NeedsHostCall(operands, lambda call, arrays: call(routine, arrays))

    def detach(self) -> tuple[Routine, list[Value]]:
        """Closure conversion: returns a routine, and the operands that it takes before the body's inputs."""
        return _detach(self.body, self.captured, self.body.inputs)

    def _named(self, arguments: Sequence[Value]) -> dict[str, Value]:
        names = [declared.name for declared in self.body.inputs]
        if len(arguments) > len(names):
            raise ValidationError(
                "The count of inputs", actual=len(arguments), expected=f"at most the body's {len(names)}"
            )
        absent = {name: None for name in names[len(arguments) :] if name not in self.body.constants}
        return dict(zip(names, arguments, strict=False)) | absent


def _detach(body: GraphBody, values: Mapping[str, Value], inputs: Sequence[Declaration]) -> tuple[Routine, list[Value]]:
    known: dict[str, Value] = {}
    operands: dict[str, Value] = {}
    for name, value in values.items():
        if isinstance(value, Tensor) and value.is_fixed:
            known[name] = constant(value.read())
        else:
            operands[name] = value
    parameters = (*operands, *(declared.name for declared in inputs))
    labels = (*map(_free_sizes, operands.values()), *(declared.free_sizes for declared in inputs))
    routine = Routine(body, known, parameters, labels, depth=current_builder().routine_depth + 1)
    return routine, list(operands.values())


def _free_sizes(value: Value) -> tuple[Hashable, ...] | None:
    if not isinstance(value, Tensor):
        return None
    return tuple(("captured", axis) if is_symbol(size) else None for axis, size in enumerate(value.shape))


def value_of(name: str, values: Mapping[str, Value], body: GraphBody) -> Value:
    if name in values:
        return values[name]
    if name and name not in body.constants:
        raise ValidationError(
            f'The value "{name}"', actual="never defined", expected="an input, a weight or a node's output"
        )
    return body.constants.get(name)


def convert(node: OnnxNode, values: dict[str, Value], body: GraphBody) -> None:
    """Converts one node, and adds its outputs to `values`."""
    builder = current_builder()
    earlier = len(builder.requirements)
    try:
        builder.count_node()
        inputs = [value_of(name, values, body) for name in node.inputs]
        attributes = dict(node.attributes)
        for name, inner in node.attributes.items():
            if isinstance(inner, GraphBody):
                attributes[name] = Subgraph(inner, {outer: value_of(outer, values, body) for outer in inner.captured})
        with builder.graph.label(node.name), _mismatches_as_validation_errors(inputs):
            outputs = _outputs_of(node, inputs, attributes)
        name_outputs(node.outputs, outputs, values)
        _record_producers(Producer(node, inputs), outputs)
    except ValidationError as error:
        raise node.with_context(error) from error.__cause__
    except GRAPH_BREAKS:
        del builder.requirements[earlier:]  # the node will be converted again
        raise
    builder.requirements[earlier:] = [
        own._replace(error=node.with_context(own.error)) for own in builder.requirements[earlier:]
    ]


def name_outputs(names: Sequence[str], outputs: Sequence[Any], values: dict[str, Any]) -> None:
    if any(names[len(outputs) :]):
        raise ValidationError("The count of outputs", actual=len(names), expected=f"at most {len(outputs)}")
    values.update((name, value) for name, value in zip(names, outputs, strict=False) if name)


@contextlib.contextmanager
def _mismatches_as_validation_errors(inputs: Sequence[Value]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        if error.operator and "(opset" not in error.operator:  # the label of one of DirectML's operators is the node's
            error.label = None
        raise
    except _INPUT_MISMATCHES as error:
        why = f"{type(error).__name__}: {error}"
        expected = "inputs that suit one another and the attributes"
        raise ValidationError("The inputs", verb="are", actual=list(inputs), expected=expected, why=why) from error


def _outputs_of(node: OnnxNode, inputs: list[Value], attributes: dict[str, Any]) -> Sequence[Value]:
    if (converter := converter_of(node)) and not local_function(node):
        if current_builder().device.name != "reference":  # which runs each node as given, and so checks the patterns
            for pattern in patterns_ending_in(node):
                if (recognized := pattern(Producer(node, inputs))) is not None:
                    return [recognized]
        try:
            result = converter.function(*inputs, **attributes, **({"node": node} if converter.takes_node else {}))
        except (ValidationError, *_INPUT_MISMATCHES):
            if (nothing := _empty_outputs(node, inputs)) is None:
                raise
            return nothing
        if result is not NotImplemented:
            return result if isinstance(result, tuple) else [result]
    if (function := body_of(node, inputs)) is None:
        raise ValidationError(
            "The type", actual=node.type, expected="one that anydml runs", why="The manual lists them."
        )
    outer = {
        name: value
        for inner in attributes.values()
        if isinstance(inner, Subgraph)
        for name, value in inner.captured.items()
    }
    return Subgraph(function, outer).call(inputs)


def _empty_outputs(node: OnnxNode, inputs: Sequence[Value]) -> list[Value] | None:
    """The outputs, if an input is empty and shape inference finds all outputs empty. DirectML has no empty tensors."""
    if not any(isinstance(value, Tensor) and value.size == 0 for value in inputs):
        return None
    inferred = infer_outputs(node, inputs)
    outputs: list[Value] = []
    for name in node.outputs:
        declared = inferred.get(name, Declaration(name))
        sizes = [size for size in declared.shape or () if isinstance(size, int)]
        if name and (0 not in sizes or tuple(sizes) != declared.shape):
            return None
        outputs.append(empty(sizes, declared.dtype) if name else None)
    return outputs


def _record_producers(producer: Producer, outputs: Sequence[Value]) -> None:
    """Records where new tensors came from, and counts those that constant folding allocates against its limit."""
    builder = current_builder()
    sources = [value for value in producer.inputs if isinstance(value, Tensor)]
    for tensor in outputs:
        if not isinstance(tensor, Tensor) or tensor in sources or not tensor.size:
            continue
        if tensor.size * tensor.dtype.itemsize > limits.MAX_TENSOR_BYTES:
            raise ValidationError(
                "An output", actual=tensor, expected=f"one of at most {limits.MAX_TENSOR_BYTES >> 30} GiB"
            )
        if tensor.known is None and tensor.producer is None:
            tensor.producer = producer
        if tensor.is_constant and not any(_is_view(tensor, source) for source in sources):
            builder.count_constant(tensor.size * tensor.dtype.itemsize)


def _is_view(tensor: Tensor, source: Tensor) -> bool:
    if not source.size or tensor.known is None or source.known is None or tensor.size > source.size:
        return False
    return np.may_share_memory(tensor.known, source.known)
