"""Runs a loop's body. A short loop of known length is unrolled, and any other is driven from Python.

Each kind of loop is written once, against `Iterations`. It gets tensors where it is unrolled, and else arrays.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.onnx.converters.composition import stack
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.evaluator import GRAPH_BREAKS, Caller, NeedsHostCall, Routine, Subgraph
from anydml.onnx.evaluation.tensor import Tensor, Value, constant
from anydml.onnx.execution.memory import to_host
from anydml.onnx.model.types import Declaration
from anydml.schema.arguments import to_axis

# Unrolling saves some 10 microseconds an iteration at each run, and costs a millisecond a node to compile.
UNROLLED_NODES = 256


class Iterations(Protocol):
    def expect(self, count: int) -> None:
        """Says how often the body will run, where that is known beforehand."""

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        """Runs the body once."""

    def constant(self, array: Array) -> Any:
        """The array as an argument of the body."""

    def read(self, value: Any) -> Array:
        """The numbers in a value, to decide how the loop goes on."""

    def number(self, value: Any) -> Any:
        """As `read`, for a value of one element."""

    def indexable(self, value: Any) -> Any:
        """The value in a form that NumPy's indices work on."""

    def stack(self, items: Sequence[Any], axis: int) -> Any:
        """Joins values of one shape along a new axis."""


def repeat(body: Subgraph, operands: Sequence[Value], loop: Callable[..., list[Any]]) -> tuple[Value, ...]:
    """Runs `loop(iterations, *operands)`, which returns the node's outputs. A cached stage may keep `loop`."""
    builder = current_builder()
    try:
        with builder.nested():
            return tuple(loop(_UnrolledLoop(body), *operands))
    except (*GRAPH_BREAKS, _TooLongToUnroll):
        if not builder.may_cut:
            raise
    routine, captured = body.detach()
    count = len(captured)
    raise NeedsHostCall(
        [*captured, *operands], lambda call, arrays: loop(_HostLoop(call, routine, arrays[:count]), *arrays[count:])
    )


def stacked(iterations: Iterations, items: Sequence[Any], declared: Declaration, axis: int = 0) -> Any:
    """Stacks a scan output over all iterations. With no iterations, the body's declaration gives the shape."""
    if not items:
        shape = [size if isinstance(size, int) else 0 for size in declared.shape or ()]
        shape.insert(to_axis(axis, len(shape) + 1), 0)
        return iterations.constant(np.empty(shape, declared.dtype))
    field = f'The output "{declared.name}"'
    if any(item is None or isinstance(item, list) for item in items):
        raise ValidationError(field, actual="a sequence or an optional", expected="a tensor, which can be stacked")
    if any((item.dtype, item.shape) != (items[0].dtype, items[0].shape) for item in items):
        kinds = {f"{item.dtype}{list(item.shape)}" for item in items}
        raise ValidationError(
            field, actual=" and ".join(sorted(kinds)[:2]), expected="one type and shape in all iterations"
        )
    return iterations.stack(items, to_axis(axis, len(items[0].shape) + 1))


class _TooLongToUnroll(Exception):
    pass


class _UnrolledLoop:
    def __init__(self, body: Subgraph) -> None:
        self._body = body
        self._builder = current_builder()
        self._nodes_before = self._builder.node_count

    def expect(self, count: int) -> None:
        self._require_short((count - 1) * len(self._body.body.nodes))

    def run(self, arguments: Sequence[Value]) -> list[Value]:
        self._require_short(self._builder.node_count - self._nodes_before)  # with those of inner loops and functions
        self._builder.count_node()  # since a body may have none
        return self._body.inline(arguments)

    def _require_short(self, nodes: int) -> None:
        if self._builder.may_cut and nodes > UNROLLED_NODES:
            raise _TooLongToUnroll

    def constant(self, array: Array) -> Tensor:
        return constant(array)

    def read(self, value: Tensor) -> Array:
        return value.read()

    def number(self, value: Tensor) -> Any:
        return value.item()

    def indexable(self, value: Tensor) -> Tensor:
        return value

    def stack(self, items: Sequence[Tensor], axis: int) -> Tensor:
        return stack(items, axis)


class _HostLoop:
    def __init__(self, call: Caller, routine: Routine, captured: list[Any]) -> None:
        self._call = call
        self._routine = routine
        self._captured = captured

    def expect(self, count: int) -> None:
        pass

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        return self._call(self._routine, [*self._captured, *arguments])

    def constant(self, array: Array) -> Array:
        return array

    def read(self, value: Any) -> Array:
        return to_host(value)

    def number(self, value: Any) -> Any:
        return to_host(value).item()

    def indexable(self, value: Any) -> Array:
        return to_host(value)

    def stack(self, items: Sequence[Any], axis: int) -> Array:
        return np.ascontiguousarray(np.stack([to_host(item) for item in items], axis))
