"""One program for a whole graph. Each node is lowered as it would be alone, and its tensors become the edges."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from anydml.core.layout import overlaps_itself
from anydml.core.progress import tracked
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, bit_width, byte_extent, strides_of
from anydml.graphs.network import Edge, Network, Node, Port, naming
from anydml.ir.program import Program, with_views
from anydml.ir.view import COUNTER, Buffer, Role, View
from anydml.schema.fields import Kind

BYTE = np.dtype(np.uint8)


def lower(network: Network) -> Program:
    program = Program(network.tensors(Kind.INPUT), network.tensors(Kind.OUTPUT))
    buffers = {port.edge: program.views[name].buffer for name, port in network.inputs.items()}
    edge_bytes = _edge_sizes(network)
    # An output that is all of its edge is written where the caller wants it. The others are copied there.
    direct = {port.edge: name for name, port in network.outputs.items() if _covers(port.tensor, edge_bytes[port.edge])}

    def buffer_of(edge: Edge) -> Buffer:
        if edge not in buffers:
            assert edge.data is not None
            buffers[edge] = program.constant(edge.name, edge.data).buffer
        return buffers[edge]

    for node in tracked(network.nodes, "lowering nodes"):
        for name, (edge, tensor) in node.ports(Kind.OUTPUT).items():
            internal = Buffer(edge.name, Role.EDGE, edge_bytes[edge])
            buffers[edge] = program.views[direct[edge]].buffer if edge in direct else internal
            if node.desc.is_partly_written(name) or not _covers(tensor, edge_bytes[edge]):
                with program.loop((edge_bytes[edge],)) as k:  # what a node leaves unwritten reads as zeros
                    k.store(View(buffers[edge], BYTE, (edge_bytes[edge],), (1,)), 0)
        _add_node(program, node, {name: buffer_of(edge) for name, edge in node.edges.items()})
    for name, port in network.outputs.items():
        if buffer_of(port.edge) is not (target := program.views[name].buffer):
            program.copy(_elements(buffer_of(port.edge), port.tensor), _elements(target, port.tensor))
    return program


def _add_node(program: Program, node: Node, edges: Mapping[str, Buffer]) -> None:
    with naming(node.desc.type_name, node.label):
        alone = node.desc.program()
    buffers = {view.buffer: edges[name] for name, view in alone.views.items()} | {COUNTER: COUNTER}

    def rebound(view: View) -> View:
        return replace(view, buffer=buffers.get(view.buffer, view.buffer))

    program.primitives += [with_views(primitive, rebound) for primitive in alone.primitives]
    program.constants |= alone.constants


def _edge_sizes(network: Network) -> dict[Edge, int]:
    """The bytes that each edge needs. A reader may go past the last written element, up to TotalTensorSizeInBytes."""
    ports = [Port(node.edges[name], tensor) for node in network.nodes for name, tensor in node.desc.tensors().items()]
    edge_bytes: dict[Edge, int] = {}
    for edge, tensor in (*ports, *network.outputs.values()):
        edge_bytes[edge] = max(edge_bytes.get(edge, 0), byte_extent(tensor))
    return edge_bytes


def _covers(tensor: TensorDesc, nbytes: int) -> bool:
    """Whether each bit belongs to just one element."""
    is_full = math.prod(tensor.Sizes) * bit_width(tensor.DataType) == 8 * nbytes
    return is_full and not overlaps_itself(tensor.Sizes, strides_of(tensor))


def _elements(buffer: Buffer, tensor: TensorDesc) -> View:
    """A view of the tensor's elements, or of its bytes if the elements have 4 bits."""
    if bit_width(tensor.DataType) < 8:
        return View(buffer, BYTE, (byte_extent(tensor),), (1,))
    return View(buffer, NUMPY_TYPES[tensor.DataType], tensor.Sizes, strides_of(tensor))
