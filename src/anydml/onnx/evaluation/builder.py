"""The anydml graph that a stage of a model becomes, and what is known about it while it is built."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from anydml import functions as dml
from anydml import ops
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DType, TensorDesc, strides_of
from anydml.graphs.builder import Graph
from anydml.graphs.expression import Expression
from anydml.graphs.network import Edge
from anydml.onnx.model import limits
from anydml.onnx.model.types import NARROW_TYPES, stored_type
from anydml.runtime.device import Device
from anydml.schema.operator import Operator
from anydml.symbolic import has_symbols, is_recording, outside_recording, pinned

RANDOM_STATE = "random_state"  # the input of a graph that draws random numbers: Philox's counter and key
RANDOM_STATE_WORDS = 6

_current: ContextVar["StageBuilder"] = ContextVar("builder")


def current_builder() -> "StageBuilder":
    """The builder of the stage being traced. It is a context variable so that constants belong to no graph."""
    return _current.get()


class Requirement(NamedTuple):
    holds: Expression  # one byte, which is 0 where the data breaks it
    error: ValidationError


class StageBuilder:
    """Builds one stage's graph. `may_cut` allows graph breaks, and is false where a model must be one graph."""

    def __init__(self, device: Device, weight_bytes: int, may_cut: bool) -> None:
        self.graph = Graph()
        self.device = device
        self.may_cut = may_cut
        self.decisions: list[Any] = []  # the tensors that earlier stages computed for the first node, in its order
        self.depth = 0  # the nesting of branches, loops and functions around the current node
        self.routine_depth = 0  # the nesting around the whole stage, which Python drives
        self.requirements: list[Requirement] = []
        self.node_count = 0
        self.random_draws = 0
        self._constant_limit = limits.MAX_CONSTANT_BYTES + limits.CONSTANT_BYTES_PER_WEIGHT_BYTE * weight_bytes
        self._constant_bytes = 0
        self._constants: dict[int, tuple[Array, Expression]] = {}  # by the array's identity
        self._random_state: Expression | None = None
        self._varying: set[Edge] = set()
        self._symbolic: set[Edge] = set()  # constants that depend on a symbol
        self._nodes_seen = 0

    @contextlib.contextmanager
    def as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        if self.routine_depth + self.depth >= limits.MAX_NESTING:
            raise ValidationError("The nesting", actual="deeper", expected=f"at most {limits.MAX_NESTING} levels")
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def count_node(self, count: int = 1) -> None:
        self.node_count += count
        if self.node_count > limits.MAX_NODES:
            why = "Functions are expanded and loops unrolled."
            raise ValidationError(
                "The count of nodes", actual="greater", expected=f"at most {limits.MAX_NODES}", why=why
            )

    def count_constant(self, nbytes: int) -> None:
        self._constant_bytes += nbytes
        if self._constant_bytes > self._constant_limit:
            field = "What is computed from constants"
            raise ValidationError(
                field, verb="has byte size", actual=self._constant_bytes, expected=f"at most {self._constant_limit}"
            )

    def input(self, name: str, tensor: TensorDesc) -> Expression:
        expression = self.graph.input(name, tensor)
        self._varying.add(expression._edge)
        return expression

    def constant(self, array: Array) -> Expression:
        """Adds an array to the graph once. A broadcast array keeps its zero strides, and is not expanded."""
        if id(array) not in self._constants:
            stored = stored_type(array.dtype)
            values = np.atleast_1d(array.astype(stored) if array.dtype in NARROW_TYPES else array.view(stored))
            distinct = self.graph.constant(values[tuple(slice(None if step else 1) for step in values.strides)])
            if distinct.shape != values.shape:
                distinct = distinct.reinterpret(values.shape, strides_of(distinct.tensor))
            self._constants[id(array)] = array, distinct
        return self._constants[id(array)][1]

    def fill(self, value: Any, dtype: DType) -> Expression:
        """One element, which the setup writes, so that it may be a symbol."""
        return self._generated(ops.FillValueConstant.describe(sizes=(1,), data_type=dtype.name, value=value).desc)

    def positions(self, count: int) -> Expression:
        """0 to count - 1, which the setup writes, so that the count may be a symbol."""
        return self._generated(ops.FillValueSequence.describe(sizes=(count,), data_type="int64").desc)

    def _generated(self, desc: Operator) -> Expression:
        result: Expression = self.graph.add(desc)["OutputTensor"]
        return result

    def as_data(self, expression: Expression) -> Expression:
        """A copy of a constant that counts as depending on the inputs."""
        copy: Expression = dml.element_wise_identity(expression)
        self._varying.add(copy.edge)
        return copy

    def random_state(self) -> Expression:
        """An input that differs at every run. Each node that draws from it takes the next of `random_draws`."""
        if self._random_state is None:
            self._random_state = self.input(RANDOM_STATE, TensorDesc("uint32", (RANDOM_STATE_WORDS,)))
        return self._random_state

    def is_constant(self, expression: Expression) -> bool:
        """Whether the expression depends on no input of the graph."""
        for node in self.graph._nodes[self._nodes_seen :]:
            outputs = (edge for name, edge in node.edges.items() if node.desc.is_output(name))
            if not self._varying.isdisjoint(node.edges.values()):
                self._varying.update(outputs)
            elif is_recording() and (not self._symbolic.isdisjoint(node.edges.values()) or has_symbols(node.desc)):
                self._symbolic.update(outputs)
        self._nodes_seen = len(self.graph._nodes)
        return expression._edge not in self._varying

    def is_fixed(self, expression: Expression) -> bool:
        """Whether the expression depends on no symbol either."""
        if not self.is_constant(expression) or expression.edge in self._symbolic:
            return False
        return not has_symbols(expression.tensor)

    def evaluate(self, expression: Expression) -> Array:
        """The value of a constant expression. Any symbol that it depends on is pinned."""
        name = "the value"
        network = pinned(self.graph.network({name: expression}))
        with outside_recording():
            return np.array(self.device.compile(network)()[name])
