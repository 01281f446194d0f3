"""Building a graph. Each node is checked as it is added, so that an error points at the line that is wrong."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from anydml import ops
from anydml.binding.arrays import describe_array, to_numpy
from anydml.core.enums import TensorFlags
from anydml.core.exceptions import ValidationError, raise_first
from anydml.core.layout import Sizes, overlaps_itself
from anydml.core.stored import Stored
from anydml.core.tensor import TensorDesc, byte_extent, expand_rank, strides_of
from anydml.core.user_warnings import warn_user
from anydml.graphs.edges import constant_edge, output_edges
from anydml.graphs.expression import Expression
from anydml.graphs.network import Edge, Network, Node, Port, naming, pruned, with_tensors
from anydml.schema.calls import describe_call
from anydml.schema.fields import Kind
from anydml.schema.operator import Operator
from anydml.schema.tensor_lists import flatten_lists, group_lists
from anydml.schema.validation import check_tensor, validate


class Graph(Stored):
    """Operators joined by edges. A function that is given an expression adds a node, and returns expressions.

    `Device.compile(graph, outputs=...)` takes it as it stands. It may be extended, and compiled again.
    """

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._inputs: dict[str, Port] = {}
        self._labels: list[str] = []
        self._constant_count = 0

    def __repr__(self) -> str:
        return f"<graph of {len(self._nodes)} nodes, with inputs {list(self._inputs)}>"

    @classmethod
    def resuming(cls, network: Network, constant_count: int) -> "Graph":
        """For anydml's own use: a graph that goes on from what `so_far` gave."""
        graph = cls()
        graph._nodes = list(network.nodes)
        graph._inputs = dict(network.inputs)
        graph._constant_count = constant_count
        return graph

    def so_far(self) -> Network:
        """For anydml's own use: all the nodes and inputs, with no outputs."""
        return Network(tuple(self._nodes), dict(self._inputs), outputs={})

    @property
    def constant_count(self) -> int:
        return self._constant_count

    def input(self, name: str, tensor: TensorDesc) -> Expression:
        """A tensor that is bound by this name at each dispatch."""
        _require(name, str, "An input's name", "a string")
        if name in self._inputs:
            raise ValidationError(name, actual="an input already", expected="a new name", operator=Network.type_name)
        _require_tensor(tensor, name)
        self._inputs[name] = Port(edge := Edge(name), tensor)
        return Expression(self, edge, tensor, byte_extent(tensor))

    def constant(self, value: Any, tensor: TensorDesc | None = None) -> Expression:
        """A copy of an array in host memory, packed in row-major order, or else bound to `tensor` as in a dispatch."""
        self._constant_count += 1
        return self._constant(value, tensor, "/".join([*self._labels, f"constant {self._constant_count}"]))

    def _constant(self, value: Any, tensor: TensorDesc | None, name: str) -> Expression:
        if tensor is None:
            value = to_numpy(np.asarray(value) if isinstance(value, np.generic) else value, name)
            tensor = _row_major(describe_array(value, name), None)
        _require_tensor(tensor, name)
        return Expression(self, constant_edge(name, value, tensor), tensor, byte_extent(tensor))

    @contextlib.contextmanager
    def label(self, text: str) -> Iterator[None]:
        """Names the nodes that are added inside, in errors, explanations and profiles. Labels nest."""
        _require(text, str, "A label", "a string")
        self._labels.append(text)
        try:
            yield
        finally:
            self._labels.pop()

    def add(
        self, desc: Operator, inputs: Mapping[str, Any] | None = None, /, *, label: str | None = None, **named: Any
    ) -> dict[str, Any]:
        """Adds any description as a node. Inputs and outputs are expressions, by field name as in a dispatch.

        As in DirectML, the description's own tensors say how the bytes of each edge are read and written. An array
        among the inputs is a constant.
        """
        _require(desc, Operator, "desc", "a description from anydml.ops")
        _require({} if inputs is None else inputs, Mapping, "inputs", "a mapping from fields to expressions")
        with contextlib.nullcontext() if label is None else self.label(label), naming(desc.type_name, self._label()):
            if repeated := [name for name in named if name in (inputs or {})]:
                raise ValidationError(repeated[0], verb="is bound", actual="twice", expected="one binding")
            validate(desc, strict=False)
            bindings = flatten_lists(desc, {**(inputs or {}), **named})
            given = {name: value for name, value in bindings.items() if value is not None}
            tensors = desc.tensors(Kind.INPUT)
            if unknown := [name for name in given if name not in tensors]:
                raise ValidationError(unknown[0], actual="no input to bind", expected="one of " + ", ".join(tensors))
            if missing := [name for name in tensors if name not in given]:
                expected = f"an expression of sizes {tensors[missing[0]].Sizes}"
                raise ValidationError(missing[0], actual="not bound", expected=expected)
            expressions = {name: self._as_expression(given[name], name, tensor) for name, tensor in tensors.items()}
            return group_lists(self._append(desc, expressions))

    def apply(
        self, kind: type[Operator], inputs: Mapping[str, Any], out: Any, attributes: Mapping[str, Any]
    ) -> list[Expression | None]:
        """For anydml's own use: adds the node for a function's call. The results are packed in row-major order."""
        with naming(kind.type_name, self._label()):
            if out is not None:
                why = "A node makes its own outputs. To lay one out, add a description with Graph.add()."
                raise ValidationError("out", actual="given", expected="None with expressions", why=why)
            given = {
                name: self._as_expression(value, name, None) for name, value in inputs.items() if value is not None
            }
            described = {name: _layout_only(given[name].tensor) if name in given else None for name in inputs}
            desc, result_axes = describe_call(kind, described, attributes)
            outputs = desc.tensors(Kind.OUTPUT)
            results = {name: _row_major(tensor, result_axes.get(name)) for name, tensor in outputs.items()}
            expanded = {
                name: expand_rank(results[name], len(t.Sizes), result_axes.get(name)) for name, t in outputs.items()
            }
            if changed := {name: t for name, t in expanded.items() if strides_of(t) != strides_of(outputs[name])}:
                desc = with_tensors(desc, changed)
            validate(desc, strict=False)
            appended = self._append(desc, given)
        return [
            Expression(self, appended[name].edge, results[name], appended[name].edge_bytes)
            if name in appended
            else None
            for name in desc.all_slots(Kind.OUTPUT)
        ]

    def _label(self) -> str:
        return "/".join(self._labels) or f"node {len(self._nodes)}"

    def _as_expression(self, value: Any, name: str, tensor: TensorDesc | None) -> Expression:
        if not isinstance(value, Expression):
            return self._constant(value, tensor, name)
        if value.graph is not self:
            raise ValidationError(name, actual="an expression of another graph", expected="one of this graph")
        return value

    def _append(self, desc: Operator, inputs: Mapping[str, Expression]) -> dict[str, Expression]:
        for name, tensor in desc.tensors(Kind.INPUT).items():
            inputs[name].require_fits(name, tensor)
        for warning in desc.warnings():
            warn_user(f'"{self._label()}": {warning}')
        new_edges = output_edges(desc, "/".join(self._labels), len(self._nodes))
        outputs = {
            name: Expression(self, new_edges[name], tensor, tensor.TotalTensorSizeInBytes)
            for name, tensor in desc.tensors(Kind.OUTPUT).items()
        }
        edges = {name: expression.edge for name, expression in {**inputs, **outputs}.items()}
        self._nodes.append(Node(desc, edges, self._label()))
        return outputs

    def network(self, outputs: Mapping[str, Expression] | None) -> Network:
        """For anydml's own use: the nodes and inputs that these outputs depend on."""
        if not isinstance(outputs, Mapping) or not outputs:
            actual = "empty" if isinstance(outputs, Mapping) else f"a {type(outputs).__name__}"
            raise ValidationError(
                "outputs", actual=actual, expected="a mapping from names to expressions", operator=Network.type_name
            )
        nodes = list(self._nodes)
        ports = {}
        for name, value in outputs.items():
            _require(name, str, "An output's name", "a string")
            _require(value, Expression, name, "an expression")
            if name in self._inputs:
                why = "Tensors are bound by name. An input may be an output under another name."
                raise ValidationError(
                    name, actual="the name of an input", expected="a new name", why=why, operator=Network.type_name
                )
            if value.graph is not self:
                raise ValidationError(
                    name,
                    actual="an expression of another graph",
                    expected="one of this graph",
                    operator=Network.type_name,
                )
            ports[name] = Port(value.edge, replace(value.tensor, Flags=TensorFlags.NONE))
            if overlaps_itself(value.shape, strides_of(value.tensor)):  # an output may not, so it gets a packed copy
                ports[name] = Port(Edge(name), _row_major(value.tensor, None))
                copy = ops.ElementWiseIdentity(InputTensor=_layout_only(value.tensor), OutputTensor=ports[name].tensor)
                nodes.append(Node(copy, {"InputTensor": value.edge, "OutputTensor": ports[name].edge}, name))
                with naming(copy.type_name, name):
                    validate(copy, strict=False)
        return pruned(Network(tuple(nodes), dict(self._inputs), ports))


def _require(value: object, kind: type, name: str, expected: str) -> None:
    if not isinstance(value, kind):
        raise ValidationError(
            name, verb="is a", actual=type(value).__name__, expected=expected, operator=Network.type_name
        )


def _require_tensor(tensor: TensorDesc, name: str) -> None:
    _require(tensor, TensorDesc, f"The tensor of {name}", "a TensorDesc")
    raise_first(error.within(Network.type_name) for error in check_tensor(name, tensor))


def _layout_only(tensor: TensorDesc) -> TensorDesc:
    """The tensor as an array would be described, without flags: a function's rules know nothing of ownership."""
    return TensorDesc(tensor.DataType, tensor.Sizes, tensor.Strides)


def _row_major(tensor: TensorDesc, axes: Sizes | None) -> TensorDesc:
    return TensorDesc(tensor.DataType, tensor.Sizes if axes is None else [tensor.Sizes[axis] for axis in axes] or [1])
