"""A graph as DirectML's structs and files give it: nodes in any order, and inputs that have no tensors of their own."""

import graphlib
import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from anydml.core.enums import TensorDataType, TensorFlags
from anydml.core.exceptions import ValidationError, raise_first
from anydml.core.tensor import TensorDesc, byte_extent
from anydml.core.user_warnings import warn_user
from anydml.graphs.builder import Graph
from anydml.graphs.edges import check_fits_edge, constant_edge, output_edges
from anydml.graphs.expression import Expression
from anydml.graphs.network import Edge, GraphSignature, Network, Node, Port, pruned
from anydml.schema import rules, validation
from anydml.schema.fields import Kind
from anydml.schema.operator import Errors, Operator

MAX_NODES = 1 << 17

_UNREAD = TensorDesc("uint8", (1,))  # for an input that nothing reads, so that it may be bound all the same


@dataclass(frozen=True, eq=False)
class Constant:
    label: str
    size: int
    load: Callable[[int], Any]  # given n, returns a buffer with at least the first n bytes


class NodeOutput(NamedTuple):
    """An output of a node."""

    node: int
    slot: str


Source = str | Constant | NodeOutput  # a string names an input of the graph


class EdgeListNode(NamedTuple):
    label: str
    desc: Operator
    sources: dict[str, Source]  # for each input that the description has


@dataclass(frozen=True, eq=False)
class EdgeList(GraphSignature):
    """Nodes with the source of each of their inputs. A graph input gets its tensor from the nodes that read it."""

    inputs: Sequence[str]
    nodes: Sequence[EdgeListNode]
    outputs: Mapping[str, NodeOutput]

    def all_slots(self, kind: Kind | None = None) -> dict[str, TensorDesc | None]:
        inputs = self.inputs if kind in (None, Kind.INPUT) else ()
        outputs = self.outputs if kind in (None, Kind.OUTPUT) else ()
        return {name: self.tensor(name) for name in (*inputs, *outputs)}

    def tensors(self, kind: Kind | None = None) -> dict[str, TensorDesc]:
        return {name: tensor for name, tensor in self.all_slots(kind).items() if tensor}

    def tensor(self, name: str) -> TensorDesc | None:
        return self._written(self.outputs[name]) if name in self.outputs else self._as_read.get(name)

    def types_of(self, name: str) -> set[TensorDataType]:
        """The data types in which an output is written or an input is read. Each reader may use its own."""
        return {self._written(self.outputs[name]).DataType} if name in self.outputs else self._types_read[name]

    def errors(self, strict: bool) -> Errors:
        """The errors of the nodes or, if there are none, of the edges. No constant is loaded."""
        found = (replace(e, label=node.label) for node in self.nodes for e in validation.errors(node.desc, strict))
        return rules.in_order(found, self._check_edges())

    def network(self) -> Network:
        """The nodes that the outputs depend on, sorted and ready to compile. Raises the first error."""
        return pruned(self._whole_network())

    def as_graph(self) -> tuple[Graph, dict[str, Expression]]:
        """A `Graph` of all the nodes, which a caller may extend, and its outputs. Raises the first error."""
        network = self._whole_network()
        graph = Graph.resuming(network, constant_count=len(self._constants()))
        outputs = {
            name: Expression(graph, edge, tensor, tensor.TotalTensorSizeInBytes)
            for name, (edge, tensor) in network.outputs.items()
        }
        return graph, outputs

    def _whole_network(self) -> Network:
        raise_first(self.errors(strict=False))
        inputs = {name: Port(Edge(name), self._as_read.get(name, _UNREAD)) for name in self.inputs}
        edges: dict[Source, Edge] = {name: port.edge for name, port in inputs.items()}
        for number, (constant, tensor) in enumerate(self._constants().items(), 1):
            data = memoryview(constant.load(byte_extent(tensor)))
            edges[constant] = constant_edge(f"{constant.label}/constant {number}", data, tensor)
        nodes: list[Node] = []
        for number in self._topological_order:
            given_label, desc, sources = self.nodes[number]
            label = given_label or f"node {len(nodes)}"
            for warning in desc.warnings():
                warn_user(f'"{label}": {warning}')
            read = {slot: edges[sources[slot]] for slot in desc.tensors(Kind.INPUT)}
            written = output_edges(desc, given_label, len(nodes))
            edges |= {NodeOutput(number, slot): edge for slot, edge in written.items()}
            nodes.append(Node(desc, read | written, label))
        outputs = {name: Port(edges[output], self._written(output)) for name, output in self.outputs.items()}
        return Network(tuple(nodes), inputs, outputs)

    def _constants(self) -> dict[Constant, TensorDesc]:
        return {source: tensor for source, tensor in self._as_read.items() if isinstance(source, Constant)}

    def _written(self, output: NodeOutput) -> TensorDesc:
        tensor = self.nodes[output.node].desc.tensor(output.slot)
        assert tensor
        return tensor

    def _node_inputs(self) -> Iterator[tuple[EdgeListNode, str, TensorDesc, Source]]:
        for node in self.nodes:
            for slot, tensor in node.desc.tensors(Kind.INPUT).items():
                yield node, slot, tensor, node.sources[slot]

    @cached_property
    def _as_read(self) -> dict[Source, TensorDesc]:
        """For each input and constant, the reader's tensor that extends furthest, with the strictest requirements."""
        readers: dict[Source, list[TensorDesc]] = {}
        for _, _, tensor, source in self._node_inputs():
            if not isinstance(source, NodeOutput):
                readers.setdefault(source, []).append(tensor)
        return {
            source: replace(
                max(tensors, key=byte_extent),
                TotalTensorSizeInBytes=max(t.TotalTensorSizeInBytes for t in tensors),
                GuaranteedBaseOffsetAlignment=max(t.GuaranteedBaseOffsetAlignment for t in tensors),
            )
            for source, tensors in readers.items()
        }

    @cached_property
    def _types_read(self) -> dict[Source, set[TensorDataType]]:
        types: dict[Source, set[TensorDataType]] = {}
        for _, _, tensor, source in self._node_inputs():
            types.setdefault(source, set()).add(tensor.DataType)
        return types

    def _check_edges(self) -> Errors:
        for node, slot, tensor, source in self._node_inputs():
            for error in self._check_edge(slot, tensor, source):
                yield replace(error, operator=node.desc.type_name, label=node.label)
        try:
            _ = self._topological_order
        except graphlib.CycleError as error:
            cycle = " -> ".join(f'"{self.nodes[number].label}"' for number in error.args[1])
            yield ValidationError(
                "The edges", verb="form the cycle", actual=cycle, expected="none", operator=self.type_name
            )

    def _check_edge(self, slot: str, tensor: TensorDesc, source: Source) -> Errors:
        if isinstance(source, str):
            if tensor.Flags != (flags := self._as_read[source].Flags):
                why = f"Another tensor that reads {source} has those. An input is either owned or not."
                yield ValidationError(
                    f"{slot}.Flags", actual=_flag_name(tensor.Flags), expected=_flag_name(flags), why=why
                )
            return
        if isinstance(source, Constant):
            size, origin = source.size, f'the constant "{source.label}"'
        else:
            size = self._written(source).TotalTensorSizeInBytes
            origin = f'{source.slot} of "{self.nodes[source.node].label}"'
        yield from check_fits_edge(slot, tensor, size, origin)

    @cached_property
    def _topological_order(self) -> list[int]:
        """Each node after its sources, and otherwise as given, since the order decides what is in memory at once."""
        sources = ([s.node for s in node.sources.values() if isinstance(s, NodeOutput)] for node in self.nodes)
        sorter = graphlib.TopologicalSorter(dict(enumerate(sources)))
        sorter.prepare()
        order: list[int] = []
        ready: list[int] = []
        while sorter.is_active():
            for number in sorter.get_ready():
                heapq.heappush(ready, number)
            order.append(heapq.heappop(ready))
            sorter.done(order[-1])
        return order


def errors(desc: Operator | EdgeList, strict: bool) -> list[ValidationError]:
    return list(desc.errors(strict)) if isinstance(desc, EdgeList) else validation.errors(desc, strict)


def compilable(desc: Operator | EdgeList) -> Operator | Network:
    """The form that `Device.compile` takes."""
    return desc.network() if isinstance(desc, EdgeList) else desc


def _flag_name(flags: TensorFlags) -> str:
    return "OWNED_BY_DML" if flags else "NONE"
