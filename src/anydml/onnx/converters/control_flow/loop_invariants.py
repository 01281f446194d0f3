"""Finds the values that a loop carries without ever changing them, as tf2onnx does with weights.

The body captures them instead. Weights then stay constants, which are packed once and never copied.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from anydml.onnx.converters.control_flow import iteration
from anydml.onnx.evaluation.evaluator import NeedsHostCall, Subgraph
from anydml.onnx.evaluation.tensor import Value
from anydml.onnx.model.structure import GraphBody

Item = TypeVar("Item")


def source_of(name: str, body: GraphBody) -> str:
    """Follows Identity nodes back, and returns the name of the value that they copy."""
    for node in reversed(body.nodes):
        if node.type == "Identity" and node.outputs == (name,):
            name = node.inputs[0]
    return name


class Invariants:
    """A loop's invariants. Carried values start at the body's input `first_input` and output `first_output`."""

    def __init__(self, loop_body: Subgraph, initial: Sequence[Value], first_input: int, first_output: int) -> None:
        body = loop_body.body
        self._values = {
            number: value
            for number, value in enumerate(initial)
            if source_of(body.results[first_output + number], body) == body.inputs[first_input + number].name
        }
        captured = {body.inputs[first_input + number].name: value for number, value in self._values.items()}
        body = body.for_outputs(self._without(range(len(body.outputs)), first_output))
        body = replace(body, inputs=tuple(self._without(body.inputs, first_input)))
        self.body = Subgraph(body, {**loop_body.captured, **captured})
        self.changing = self._without(initial, 0)

    def _without(self, items: Sequence[Item], first: int) -> list[Item]:
        return [item for position, item in enumerate(items) if position - first not in self._values]

    def repeat(self, operands: Sequence[Value], loop: Callable[..., list[Any]]) -> tuple[Value, ...]:
        """Calls `iteration.repeat`, and inserts the invariants among the outputs again."""
        try:
            outputs = list(iteration.repeat(self.body, operands, loop))
        except NeedsHostCall as host_call:
            host_call.invariant_outputs = self._values
            raise
        for number, value in self._values.items():
            outputs.insert(number, value)
        return tuple(outputs)
