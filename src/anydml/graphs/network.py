"""A finished graph, as plain data. Pickles of version 1 name these classes and their fields."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.stored import Stored
from anydml.core.tensor import TensorDesc
from anydml.schema.fields import Kind
from anydml.schema.operator import Operator


@dataclass(frozen=True, eq=False)
class Edge(Stored):
    """The bytes of an input, a constant or a node's output. Each reader has its own tensor over them."""

    name: str
    data: Array | None = None  # a constant's bytes, from `shared_constant`


class Port(NamedTuple):
    """An input or an output of the graph."""

    edge: Edge
    tensor: TensorDesc


@dataclass(frozen=True, eq=False)
class Node:
    desc: Operator
    edges: Mapping[str, Edge]  # for each tensor of the description
    label: str

    def ports(self, kind: Kind) -> dict[str, Port]:
        return {name: Port(self.edges[name], tensor) for name, tensor in self.desc.tensors(kind).items()}


class GraphSignature:
    """The part of a `Signature` that all graphs share. With it, the binding rules treat a graph as a description."""

    type_name: ClassVar[str] = "GRAPH"
    outputs: Mapping[str, object]

    def list_names(self) -> tuple[str, ...]:
        return ()

    def is_output(self, name: str) -> bool:
        return name in self.outputs

    def runs_in_place(self, output: str, input: str, strict: bool) -> bool:
        return False

    def is_partly_written(self, output: str) -> bool:
        return False


@dataclass(frozen=True, eq=False)
class Network(GraphSignature, Stored):
    """A graph whose nodes are in topological order."""

    nodes: tuple[Node, ...]
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    unused_inputs: frozenset[str] = frozenset()  # these may be bound, and need not be

    def tensors(self, kind: Kind | None = None) -> dict[str, TensorDesc]:
        sides = {Kind.INPUT: self.inputs, Kind.OUTPUT: self.outputs}
        return {name: port.tensor for side in sides if kind in (None, side) for name, port in sides[side].items()}

    def tensor(self, name: str) -> TensorDesc:
        return (self.inputs.get(name) or self.outputs[name]).tensor


def pruned(network: Network) -> Network:
    """The network without the nodes and the inputs that no output depends on."""
    needed = {port.edge for port in network.outputs.values()}
    nodes = []
    for node in reversed(network.nodes):
        if any(port.edge in needed for port in node.ports(Kind.OUTPUT).values()):
            needed.update(node.edges.values())
            nodes.append(node)
    inputs = {name: port for name, port in network.inputs.items() if port.edge in needed}
    unused = network.unused_inputs | (network.inputs.keys() - inputs.keys())
    return Network(tuple(reversed(nodes)), inputs, network.outputs, frozenset(unused))


def with_tensors(desc: Operator, tensors: Mapping[str, TensorDesc | None]) -> Operator:
    """The description with some of its tensors replaced, by names as `Operator.slots` gives them."""
    fields = {}
    for field in (field for field in desc.fields() if field.is_tensor):
        slots = [tensors.get(name, tensor) for name, tensor in desc.slots(field).items()]
        fields[field.name] = slots if field.count else slots[0]
    return dataclasses.replace(desc, **fields)


@contextlib.contextmanager
def naming(type_name: str, label: str) -> Iterator[None]:
    """Adds the node's operator and label to any `ValidationError` that is raised inside."""
    try:
        yield
    except ValidationError as error:
        raise dataclasses.replace(error, operator=type_name, label=label) from None
