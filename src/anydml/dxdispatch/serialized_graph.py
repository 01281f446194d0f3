"""Serialized graphs: a FlatBuffer of nodes whose edges have names, with its larger constants in files beside it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.dxdispatch.flatbuffer import DamagedFile, FlatBufferTable, root_table
from anydml.dxdispatch.paths import in_any_case, read_path
from anydml.dxdispatch.serialized_operators import read_operator
from anydml.graphs.edge_list import MAX_NODES, Constant, EdgeList, EdgeListNode, NodeOutput, Source
from anydml.schema.fields import Kind
from anydml.schema.json.json_values import show

MAX_FILE_SIZE = 2**31 - 1  # FlatBuffers' own limit

# The fields of each table, in the schema's order, and the types of its unions.
GRAPH_NODES, GRAPH_INPUT_NAMES, GRAPH_OUTPUT_NAMES = range(3)
NODE_TYPE, NODE_DESC, NODE_NAME, NODE_INPUT_NAMES, NODE_OUTPUT_NAMES = range(5)
CONSTANT_TYPE, CONSTANT_DETAIL = range(2)
DETAIL_VALUE = 0
IS_OPERATOR = 1
IS_CONSTANT = 2
IN_A_FILE = 1
IN_THE_GRAPH = 2

# The feature levels that introduced graphs and constant nodes.
GRAPHS_SINCE = "2_1"
CONSTANT_NODES_SINCE = "6_2"


@dataclass(frozen=True, eq=False)
class SerializedGraph(EdgeList):
    since: str  # the feature level that the graph needs, spelt as an operator's `since`


def read_graph(path: Path) -> SerializedGraph:
    """Raises the first fault in the file's structure. The rules of its operators are left to `errors`."""
    with _reading(path, "sourcePath"):
        if (size := path.stat().st_size) > MAX_FILE_SIZE:
            raise ValidationError("The file", verb="has byte size", actual=size, expected=f"at most {MAX_FILE_SIZE}")
        data = path.read_bytes()
    try:
        return _GraphFileReader(path.parent).read(root_table(data))
    except DamagedFile as error:
        expected = "a FlatBuffer such as ONNX Runtime's Partition_0.bin"
        raise ValidationError(
            "The file", actual="damaged, or no serialized graph", expected=expected, why=str(error)
        ) from None


class _GraphFileReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._nodes: list[EdgeListNode] = []
        self._edges: dict[str, Source] = {}  # by name. As in DxDispatch, the latest node to write one counts
        self._files: dict[str, Constant] = {}
        self._owned: set[str] = set()  # DxDispatch hands the constants from files to DirectML as owned inputs
        self._levels = {GRAPHS_SINCE}

    def read(self, graph: FlatBufferTable) -> SerializedGraph:
        inputs = {name: name for name in graph.strings(GRAPH_INPUT_NAMES) if name}
        for number, node in enumerate(graph.tables(GRAPH_NODES)):
            if number == MAX_NODES:
                raise ValidationError("The graph", verb="has", actual="too many nodes", expected=f"at most {MAX_NODES}")
            label = node.string(NODE_NAME) or f"node {number}"
            try:
                self._read_node(node, label, inputs)
            except ValidationError as error:
                raise replace(error, operator=error.operator or "Node", label=label) from None
        outputs = {name: self._output(name, inputs) for name in graph.strings(GRAPH_OUTPUT_NAMES) if name}
        if not outputs:
            raise DamagedFile("It names no outputs.")
        return SerializedGraph(list(inputs), self._nodes, outputs, max(self._levels))

    def _read_node(self, node: FlatBufferTable, label: str, inputs: dict[str, str]) -> None:
        kind = node.number(NODE_TYPE, "B")
        read = node.strings(NODE_INPUT_NAMES)
        written = node.strings(NODE_OUTPUT_NAMES)
        if kind == IS_CONSTANT:
            self._read_constant(node.table(NODE_DESC), label, written)
            return
        if kind != IS_OPERATOR:
            raise DamagedFile(f"The node {show(label[:100])} is neither an operator nor a constant.")
        desc = read_operator(node.table(NODE_DESC), read, written, self._owned)
        sources: dict[str, Source] = {}
        for slot, edge in zip(desc.all_slots(Kind.INPUT), read, strict=True):
            if source := inputs.get(edge) or self._edges.get(edge):
                sources[slot] = source
            elif edge:
                expected = "an input of the graph, or an output of an earlier node"
                raise ValidationError(slot, verb="reads", actual=show(edge), expected=expected, operator=desc.type_name)
        slots = zip(desc.all_slots(Kind.OUTPUT), written, strict=True)
        self._edges |= {edge: NodeOutput(len(self._nodes), slot) for slot, edge in slots if edge}
        self._nodes.append(EdgeListNode(label, desc, sources))
        self._levels.add(desc.since)

    def _read_constant(self, table: FlatBufferTable, label: str, edges: list[str]) -> None:
        kind = table.number(CONSTANT_TYPE, "B")
        detail = table.table(CONSTANT_DETAIL)
        named = list(filter(None, edges))
        if kind == IN_A_FILE:
            if (name := detail.string(DETAIL_VALUE)) not in self._files:
                self._files[name] = _from_file(label, name, self._folder)
            constant = self._files[name]
            self._owned.update(named)
        elif kind == IN_THE_GRAPH:
            data = detail.array(DETAIL_VALUE, "B")
            constant = Constant(label, len(data), lambda _: data)
            self._levels.add(CONSTANT_NODES_SINCE)
        else:
            raise DamagedFile(f"The constant {show(label[:100])} has neither a file nor data.")
        self._edges |= dict.fromkeys(named, constant)

    def _output(self, name: str, inputs: dict[str, str]) -> NodeOutput:
        source = self._edges.get(name)
        if name in inputs or not isinstance(source, NodeOutput):
            if name in inputs:
                actual = "an input too"
            elif source:
                actual = "a constant"
            else:
                actual = "written by no node"
            raise ValidationError(f"The output {show(name[:100])}", actual=actual, expected="the output of an operator")
        return source


def _from_file(label: str, name: str, folder: Path) -> Constant:
    relative = read_path(f"{name}.bin", "name")
    field = "Its file"
    if relative.anchor or ".." in relative.parts:
        raise ValidationError(field, actual=show(str(relative)), expected="one within the graph's folder")
    with _reading(folder / relative, field):
        if not (path := in_any_case(folder, relative, field)).is_file():
            raise ValidationError(field, actual=show(str(path)), expected="a file that exists")
        with path.open("rb"):  # so that checking a model finds an unreadable file too
            size = path.stat().st_size

    def load(needed: int) -> Array:
        with _reading(path, "sourcePath"):
            return np.fromfile(path, np.uint8, min(size, needed))

    return Constant(label, size, load)


@contextlib.contextmanager
def _reading(path: Path, field: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValidationError(
            field, actual=show(str(path)), expected="a readable file", why=f"{error.strerror}."
        ) from None
