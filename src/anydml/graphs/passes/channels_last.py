"""Layout propagation: gives the edges around convolutions a channels-last layout, wherever no reader can tell.

The descriptions are changed before they are lowered, so each operator is still lowered to suit its layout.
"""

from collections import defaultdict
from dataclasses import replace

from anydml.core.layout import are_equal, packed_strides
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, bit_width, strides_of
from anydml.graphs.network import Edge, Network, Node, with_tensors
from anydml.ir.composition import compose_views
from anydml.ir.view import COUNTER, View
from anydml.schema.fields import Kind

CONVOLUTIONS = ("CONVOLUTION", "CONVOLUTION_INTEGER", "QUANTIZED_LINEAR_CONVOLUTION")
# The layout does not spread through these, whose second axis is no channel.
_MATRIX_OPERATORS = ("GEMM", "MATRIX_MULTIPLY", "QUANTIZED_LINEAR_MATRIX", "RNN", "GRU", "LSTM", "MULTIHEAD_ATTENTION")
MIN_CHANNELS = 8  # with fewer, vectors are better filled with pixels

Tensors = dict[tuple[Node, str], TensorDesc]


def with_channels_last(network: Network) -> Network:
    written = {port.edge: port.tensor for node in network.nodes for port in node.ports(Kind.OUTPUT).values()}
    for port in network.outputs.values():
        written.pop(port.edge, None)
    tensors_of_edge: dict[Edge, Tensors] = defaultdict(dict)
    for node in network.nodes:
        for name, tensor in node.desc.tensors().items():
            tensors_of_edge[node.edges[name]][node, name] = tensor

    changes: dict[Node, dict[str, TensorDesc]] = defaultdict(dict)
    worklist = [node for node in network.nodes if node.desc.type_name in CONVOLUTIONS]
    visited = set(worklist)
    while worklist:
        node = worklist.pop()
        for name, tensor in node.desc.tensors().items():
            edge = node.edges[name]
            is_image = node.desc.type_name not in CONVOLUTIONS or name in ("InputTensor", "OutputTensor")
            if not is_image or edge not in written or not are_equal(written[edge].Sizes, tensor.Sizes):
                continue
            for (other, field), new in _channels_last(written.pop(edge), tensors_of_edge[edge]).items():
                changes[other][field] = new
                spreads = are_equal(new.Sizes, tensor.Sizes) and not other.desc.type_name.startswith(_MATRIX_OPERATORS)
                if spreads and other not in visited:
                    visited.add(other)
                    worklist.append(other)
    nodes = (replace(n, desc=with_tensors(n.desc, changes[n])) if n in changes else n for n in network.nodes)
    return replace(network, nodes=tuple(nodes))


def _channels_last(written: TensorDesc, tensors: Tensors) -> Tensors:
    """Every tensor of an edge with its channels-last strides, or nothing if one of them cannot have any."""
    rank = len(written.Sizes)
    bits = bit_width(written.DataType)
    if not 3 <= rank <= 5 or written.Sizes[1] < MIN_CHANNELS or bits < 8:
        return {}
    moved = replace(_view(written), strides=packed_strides(written.Sizes, (0, *range(2, rank), 1)))
    changed = {}
    for key, tensor in tensors.items():
        view = compose_views(_view(tensor), _view(written), moved)
        if view is None or bit_width(tensor.DataType) != bits:
            return {}
        changed[key] = TensorDesc(tensor.DataType, tensor.Sizes, view.strides)
    return changed


def _view(tensor: TensorDesc) -> View:
    return View(COUNTER, NUMPY_TYPES[tensor.DataType], tensor.Sizes, strides_of(tensor))
