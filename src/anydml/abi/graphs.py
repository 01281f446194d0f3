"""From a DML_GRAPH_DESC to a graph. No pointer, count or index is trusted."""

import contextlib
import ctypes
import mmap
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from anydml.abi import structs
from anydml.abi.enums import DML_GRAPH_EDGE_TYPE, DML_GRAPH_NODE_TYPE
from anydml.abi.reading import address_in, copy_from, from_struct
from anydml.core.exceptions import ValidationError
from anydml.core.values import to_unsigned
from anydml.graphs.builder import Graph
from anydml.graphs.edge_list import MAX_NODES, Constant, EdgeList, EdgeListNode, NodeOutput, Source
from anydml.graphs.expression import Expression
from anydml.schema.fields import Kind
from anydml.schema.operator import Operator

MAX_COUNTS = {"InputCount": 1 << 16, "OutputCount": 1 << 16, "NodeCount": MAX_NODES}
MAX_EDGES = 1 << 20  # of one type
MAX_CONSTANT_BYTES = 32 << 30  # DirectML's largest tensor
MAX_NAME_BYTES = 1024  # a longer name is cut

_EDGE_STRUCTS = {
    "Input": structs.DML_INPUT_GRAPH_EDGE_DESC,
    "Intermediate": structs.DML_INTERMEDIATE_GRAPH_EDGE_DESC,
    "Output": structs.DML_OUTPUT_GRAPH_EDGE_DESC,
}


def graph_from_address(address: int) -> tuple[Graph, dict[str, Expression]]:
    """Reads the DML_GRAPH_DESC at an address, as `graph_from_struct` does."""
    return graph_from_struct(copy_from(structs.DML_GRAPH_DESC, to_unsigned(address, "address"), "address"))


def graph_from_struct(struct: ctypes.Structure) -> tuple[Graph, dict[str, Expression]]:
    """The graph of a DML_GRAPH_DESC, and the `outputs` to compile it with. Everything is copied.

    The graph's tensors are named input0, input1, output0 and so on. A node's Operator points to a DML_OPERATOR_DESC.
    """
    if not isinstance(struct, structs.DML_GRAPH_DESC):
        raise ValidationError("struct", verb="is a", actual=type(struct).__name__, expected="a DML_GRAPH_DESC")
    return read_edge_list(struct, _description_at).as_graph()


def _description_at(address: int | None) -> Operator:
    return from_struct(copy_from(structs.DML_OPERATOR_DESC, address, "Operator"))


def read_edge_list(struct: Any, find_operator: Callable[[int | None], Operator]) -> EdgeList:
    """`find_operator` returns the description that a node's Operator pointer stands for."""
    try:
        return _GraphDescReader(struct, find_operator).read()
    except ValidationError as error:
        raise error if error.operator else error.within(EdgeList.type_name) from None


class _GraphDescReader:
    def __init__(self, struct: Any, find_operator: Callable[[int | None], Operator]) -> None:
        self._struct = struct
        self._find_operator = find_operator
        self._inputs = [f"input{number}" for number in range(self._count("InputCount", least=0))]
        self._outputs: list[NodeOutput | None] = [None] * self._count("OutputCount", least=1)
        self._nodes: list[EdgeListNode] = []
        self._by_index: list[int | Constant] = []  # for each of Nodes: its index in self._nodes, or a constant
        self._slots: list[dict[Kind, list[str]]] = []

    def read(self) -> EdgeList:
        for index, node in enumerate(self._array("Node", structs.DML_GRAPH_NODE_DESC, least=1)):
            self._read_node(f"Nodes[{index}]", node)
        for kind in _EDGE_STRUCTS:
            for index, edge in enumerate(self._array(f"{kind}Edge", structs.DML_GRAPH_EDGE_DESC, least=0)):
                self._read_edge(f"{kind}Edges[{index}]", kind, edge)
        for label, desc, sources in self._nodes:
            for index, (slot, tensor) in enumerate(desc.all_slots(Kind.INPUT).items()):
                if tensor and slot not in sources:
                    expected = f"one with ToNodeInputIndex {index}"
                    raise ValidationError(
                        slot, verb="has", actual="no edge", expected=expected, operator=desc.type_name, label=label
                    )
        if None in self._outputs:
            expected = f"one with GraphOutputIndex {self._outputs.index(None)}"
            raise ValidationError("OutputEdges", verb="leave", actual="an output without an edge", expected=expected)
        outputs = {f"output{number}": result for number, result in enumerate(self._outputs) if result}
        return EdgeList(self._inputs, self._nodes, outputs)

    def _count(self, field: str, least: int) -> int:
        count: int = getattr(self._struct, field)
        most = MAX_COUNTS.get(field, MAX_EDGES)
        if not least <= count <= most:
            raise ValidationError(field, actual=count, expected=f"{least} to {most}")
        return count

    def _array(self, noun: str, element: Any, least: int) -> Any:
        count = self._count(f"{noun}Count", least)
        field = f"{noun}s"
        return copy_from(element * count, address_in(getattr(self._struct, field)), field) if count else ()

    def _read_node(self, location: str, node: Any) -> None:
        with _errors_located_at(location):
            if node.Type == DML_GRAPH_NODE_TYPE.OPERATOR:
                body = copy_from(structs.DML_OPERATOR_GRAPH_NODE_DESC, node.Desc, "Desc")
            elif node.Type == DML_GRAPH_NODE_TYPE.CONSTANT:
                body = copy_from(structs.DML_CONSTANT_DATA_GRAPH_NODE_DESC, node.Desc, "Desc")
            else:
                raise ValidationError("Type", actual=node.Type, expected="DML_GRAPH_NODE_TYPE_OPERATOR or _CONSTANT")
            name = _name_of(body)
        with _errors_located_at(location, name):
            if node.Type == DML_GRAPH_NODE_TYPE.CONSTANT:
                self._by_index.append(_constant(name or location, body))
                return
            desc = self._find_operator(address_in(body.Operator))
        self._by_index.append(len(self._nodes))
        self._slots.append({kind: list(desc.all_slots(kind)) for kind in (Kind.INPUT, Kind.OUTPUT)})
        self._nodes.append(EdgeListNode(name or location, desc, {}))

    def _read_edge(self, location: str, kind: str, edge: Any) -> None:
        with _errors_located_at(location):
            if edge.Type != DML_GRAPH_EDGE_TYPE[kind.upper()]:
                raise ValidationError("Type", actual=edge.Type, expected=f"DML_GRAPH_EDGE_TYPE_{kind.upper()}")
            body = copy_from(_EDGE_STRUCTS[kind], edge.Desc, "Desc")
            name = _name_of(body)
        with _errors_located_at(location, name):
            if kind == "Input":
                index = _checked_index(body, "GraphInputIndex", len(self._inputs), "InputCount")
                self._connect_node_input(body, self._inputs[index])
            elif kind == "Intermediate":
                self._connect_node_input(body, self._edge_source(body))
            else:
                self._connect_graph_output(body, self._edge_source(body))

    def _node(self, edge: Any, field: str) -> int | Constant:
        return self._by_index[_checked_index(edge, field, len(self._by_index), "NodeCount")]

    def _slot(self, number: int, kind: Kind, edge: Any, field: str) -> str:
        (label, desc, _) = self._nodes[number]
        slots = self._slots[number][kind]
        title = f'{desc.type_name} "{label}"'
        slot = slots[_checked_index(edge, field, len(slots), f"The number of {kind.name.lower()}s of {title}")]
        if desc.tensor(slot) is None:
            why = f"It stands for {slot}, which is null in {title}."
            raise ValidationError(
                field, actual=getattr(edge, field), expected="the index of a tensor that is present", why=why
            )
        return slot

    def _edge_source(self, edge: Any) -> Constant | NodeOutput:
        node = self._node(edge, "FromNodeIndex")
        if isinstance(node, Constant):
            _checked_index(edge, "FromNodeOutputIndex", 1, "The number of outputs of a constant")
            return node
        return NodeOutput(node, self._slot(node, Kind.OUTPUT, edge, "FromNodeOutputIndex"))

    def _connect_node_input(self, edge: Any, source: Source) -> None:
        node = self._node(edge, "ToNodeIndex")
        if isinstance(node, Constant):
            raise _not_an_operator(edge, "ToNodeIndex", node)
        slot = self._slot(node, Kind.INPUT, edge, "ToNodeInputIndex")
        if slot in self._nodes[node].sources:
            why = f'Another edge leads to {slot} of "{self._nodes[node].label}".'
            raise ValidationError(
                "ToNodeInputIndex", actual=edge.ToNodeInputIndex, expected="an input without an edge", why=why
            )
        self._nodes[node].sources[slot] = source

    def _connect_graph_output(self, edge: Any, source: Constant | NodeOutput) -> None:
        if isinstance(source, Constant):
            raise _not_an_operator(edge, "FromNodeIndex", source)
        index = _checked_index(edge, "GraphOutputIndex", len(self._outputs), "OutputCount")
        if self._outputs[index]:
            raise ValidationError("GraphOutputIndex", actual=index, expected="an output that no other edge leads to")
        self._outputs[index] = source


@contextlib.contextmanager
def _errors_located_at(location: str, name: str = "") -> Iterator[None]:
    """Adds the node's or the edge's location and name to any error that is raised inside."""
    try:
        yield
    except ValidationError as error:
        if error.operator:
            raise replace(error, label=name or location) from None
        why = f'{error.why} The Name of {location} is "{name}".'.lstrip() if name else error.why
        raise replace(error.within(None, location), why=why) from None


def _checked_index(edge: Any, field: str, count: int, counted: str) -> int:
    """An edge's index field, which must be below `count`. `counted` names that count in the error."""
    index: int = getattr(edge, field)
    if index >= count:
        raise ValidationError(field, actual=index, expected=f"less than {count}", why=f"{counted} is {count}.")
    return index


def _not_an_operator(edge: Any, field: str, constant: Constant) -> ValidationError:
    why = f'"{constant.label}" is a constant.'
    return ValidationError(field, actual=getattr(edge, field), expected="the index of an operator node", why=why)


def _constant(label: str, body: Any) -> Constant:
    if not 1 <= body.DataSize <= MAX_CONSTANT_BYTES:
        raise ValidationError("DataSize", actual=body.DataSize, expected=f"1 to {MAX_CONSTANT_BYTES}")
    data = copy_from(ctypes.c_uint8 * body.DataSize, body.Data, "Data")
    return Constant(label, body.DataSize, lambda _: data)


def _name_of(body: Any) -> str:
    """Reads a Name one page at a time, and no byte past its end, which may be unmapped or watched by a sanitizer."""
    address = ctypes.c_void_p.from_buffer(body, type(body).Name.offset).value
    text = b""
    while address and len(text) < MAX_NAME_BYTES:
        size = min(mmap.PAGESIZE - address % mmap.PAGESIZE, MAX_NAME_BYTES - len(text))
        copy_from(ctypes.c_char, address, "Name")  # This refuses a page that cannot be read.
        part = (ctypes.c_char * size).from_address(address).value
        text += part
        if len(part) < size:
            break
        address += size
    return text.decode(errors="replace")
