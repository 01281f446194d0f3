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
from anydml.graphs.builder import Graph
from anydml.graphs.expression import Expression
from anydml.graphs.network import GraphSignature
from anydml.schema import rules, validation
from anydml.schema.fields import Kind
from anydml.schema.operator import Errors, Operator
from anydml.schema.tensor_lists import name_items

MAX_NODES = 1 << 17

_UNREAD = TensorDesc("uint8", (1,))  # for an input that nothing reads, so that it may be bound all the same


@dataclass(frozen=True, eq=False)
class Constant:
    label: str
    size: int
    load: Callable[[int], Any]  # a buffer with at least so many of its first bytes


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
    """An input's tensor comes from the nodes that read it, so one that nothing reads has none."""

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
        """Those as which an output is written or an input is read. Each node reads an input in its own way."""
        return {self._written(self.outputs[name]).DataType} if name in self.outputs else self._types_read[name]

    def errors(self, strict: bool) -> Errors:
        """All that is wrong with its nodes, or else with its edges. No constant is loaded."""
        found = (replace(e, label=node.label) for node in self.nodes for e in validation.errors(node.desc, strict))
        return rules.in_order(found, self._check_edges())

    def build(self) -> tuple[Graph, dict[str, Expression]]:
        """The graph and its outputs. Raises the first error."""
        raise_first(self.errors(strict=False))
        graph = Graph()
        made: dict[Source, Expression] = {name: graph.input(name, self.tensor(name) or _UNREAD) for name in self.inputs}
        for source, tensor in self._as_read.items():
            if isinstance(source, Constant):
                with graph.label(source.label):
                    made[source] = graph.constant(memoryview(source.load(byte_extent(tensor))), tensor)
        for number in self._order():
            label, desc, sources = self.nodes[number]
            outputs = graph.add(desc, {slot: made[source] for slot, source in sources.items()}, label=label)
            for field, value in outputs.items():
                slots = name_items(field, value) if field in desc.list_names() else {field: value}
                made |= {NodeOutput(number, slot): expression for slot, expression in slots.items()}
        return graph, {name: made[result] for name, result in self.outputs.items()}

    def _written(self, result: NodeOutput) -> TensorDesc:
        tensor = self.nodes[result.node].desc.tensor(result.slot)
        assert tensor
        return tensor

    def _readings(self) -> Iterator[tuple[EdgeListNode, str, TensorDesc, Source]]:
        for node in self.nodes:
            for slot, tensor in node.desc.tensors(Kind.INPUT).items():
                yield node, slot, tensor, node.sources[slot]

    @cached_property
    def _as_read(self) -> dict[Source, TensorDesc]:
        """For an input or a constant: the tensor that reaches furthest, asking as much of a buffer as any does."""
        readers: dict[Source, list[TensorDesc]] = {}
        for _, _, tensor, source in self._readings():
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
        for _, _, tensor, source in self._readings():
            types.setdefault(source, set()).add(tensor.DataType)
        return types

    def _check_edges(self) -> Errors:
        for node, slot, tensor, source in self._readings():
            for error in self._check_edge(slot, tensor, source):
                yield replace(error, operator=node.desc.type_name, label=node.label)
        try:
            self._order()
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
        if byte_extent(tensor) > size:
            why = f"That is the size of {origin}, which it reads."
            yield ValidationError(
                slot, verb="has byte size", actual=byte_extent(tensor), expected=f"at most {size}", why=why
            )

    def _order(self) -> list[int]:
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


def _flag_name(flags: TensorFlags) -> str:
    return "OWNED_BY_DML" if flags else "NONE"
