"""Lays the edges around convolutions out with their channels last, wherever no one can tell.

The descriptions are changed before they are lowered, so each operator still fits its work to the layout it meets.
"""

from collections import defaultdict
from dataclasses import replace

from anydml.core.layout import packed_strides
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, bit_width, strides_of
from anydml.graphs.network import Edge, Network, Node, with_tensors
from anydml.ir.composition import compose_views
from anydml.ir.view import COUNTER, View
from anydml.schema.fields import Kind

CONVOLUTIONS = ("CONVOLUTION", "CONVOLUTION_INTEGER", "QUANTIZED_LINEAR_CONVOLUTION")
# The layout does not spread through these, whose second axis is no channel.
_OF_MATRICES = ("GEMM", "MATRIX_MULTIPLY", "QUANTIZED_LINEAR_MATRIX", "RNN", "GRU", "LSTM", "MULTIHEAD_ATTENTION")
FEWEST_CHANNELS = 8  # with fewer, vectors are better filled with pixels

Tensors = dict[tuple[Node, str], TensorDesc]


def with_channels_last(network: Network) -> Network:
    made = {port.edge: port.tensor for node in network.nodes for port in node.ports(Kind.OUTPUT).values()}
    for port in network.outputs.values():
        made.pop(port.edge, None)
    touching: dict[Edge, Tensors] = defaultdict(dict)
    for node in network.nodes:
        for name, tensor in node.desc.tensors().items():
            touching[node.edges[name]][node, name] = tensor

    changes: dict[Node, dict[str, TensorDesc]] = defaultdict(dict)
    waiting = [node for node in network.nodes if node.desc.type_name in CONVOLUTIONS]
    reached = set(waiting)
    while waiting:
        node = waiting.pop()
        for name, tensor in node.desc.tensors().items():
            edge = node.edges[name]
            is_image = node.desc.type_name not in CONVOLUTIONS or name in ("InputTensor", "OutputTensor")
            if not is_image or edge not in made or made[edge].Sizes != tensor.Sizes:
                continue
            for (other, field), new in _channels_last(made.pop(edge), touching[edge]).items():
                changes[other][field] = new
                is_alike = new.Sizes == tensor.Sizes and not other.desc.type_name.startswith(_OF_MATRICES)
                if is_alike and other not in reached:
                    reached.add(other)
                    waiting.append(other)
    nodes = (replace(n, desc=with_tensors(n.desc, changes[n])) if n in changes else n for n in network.nodes)
    return replace(network, nodes=tuple(nodes))


def _channels_last(made: TensorDesc, tensors: Tensors) -> Tensors:
    """Every tensor of an edge as it would then be, or none if one has no such form."""
    rank, bits = len(made.Sizes), bit_width(made.DataType)
    if not 3 <= rank <= 5 or made.Sizes[1] < FEWEST_CHANNELS or bits < 8:
        return {}
    moved = replace(_view(made), strides=packed_strides(made.Sizes, (0, *range(2, rank), 1)))
    changed = {}
    for place, tensor in tensors.items():
        view = compose_views(_view(tensor), _view(made), moved)
        if view is None or bit_width(tensor.DataType) != bits:
            return {}
        changed[place] = TensorDesc(tensor.DataType, tensor.Sizes, view.strides)
    return changed


def _view(tensor: TensorDesc) -> View:
    return View(COUNTER, NUMPY_TYPES[tensor.DataType], tensor.Sizes, strides_of(tensor))
