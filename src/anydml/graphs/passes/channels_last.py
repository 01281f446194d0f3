"""Layout propagation: gives the edges around convolutions a channels-last layout, wherever no reader can tell.

The descriptions are changed before they are lowered, so each operator is still lowered to suit its layout. The edges
that nodes connect form a *region*, which keeps its layout if transposing at its border would cost more than its
convolutions gain. That is so where a streaming model passes a long history through a small convolution.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from anydml.core.layout import are_equal, packed_strides
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, bit_width, strides_of
from anydml.graphs.network import Edge, Network, Node, with_tensors
from anydml.ir.composition import compose_views
from anydml.ir.view import COUNTER, View
from anydml.schema.fields import Kind
from anydml.symbolic import smaller

CONVOLUTIONS = ("CONVOLUTION", "CONVOLUTION_INTEGER", "QUANTIZED_LINEAR_CONVOLUTION")
# The layout does not spread through these, whose second axis is no channel.
_MATRIX_OPERATORS = ("GEMM", "MATRIX_MULTIPLY", "QUANTIZED_LINEAR_MATRIX", "RNN", "GRU", "LSTM", "MULTIHEAD_ATTENTION")
MIN_CHANNELS = 8  # with fewer, vectors are better filled with pixels
# With its channels first, a convolution costs about one more transposed element for each result, and one for this many
# multiply-adds. Chosen by GTCRN on Zen 5.
MULTIPLY_ADDS_PER_ELEMENT = 40

Tensors = dict[tuple[Node, str], TensorDesc]
Changes = dict[Node, dict[str, TensorDesc]]


def with_channels_last(network: Network) -> Network:
    changes: Changes = {}
    for region in _regions(_possible_changes(network)):
        if _pays(region):
            changes |= region
    nodes = (replace(n, desc=with_tensors(n.desc, changes[n])) if n in changes else n for n in network.nodes)
    return replace(network, nodes=tuple(nodes))


def _possible_changes(network: Network) -> Changes:
    written = {port.edge: port.tensor for node in network.nodes for port in node.ports(Kind.OUTPUT).values()}
    for port in network.outputs.values():
        written.pop(port.edge, None)
    tensors_of_edge: dict[Edge, Tensors] = defaultdict(dict)
    for node in network.nodes:
        for name, tensor in node.desc.tensors().items():
            tensors_of_edge[node.edges[name]][node, name] = tensor

    changes: Changes = defaultdict(dict)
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
    return changes


def _regions(changes: Changes) -> Iterator[Changes]:
    """The connected components of the changed edges."""
    nodes_of: dict[Edge, list[Node]] = defaultdict(list)
    for node, tensors in changes.items():
        for name in tensors:
            nodes_of[node.edges[name]].append(node)
    while nodes_of:
        region: Changes = {}
        _, worklist = nodes_of.popitem()
        while worklist:
            if (node := worklist.pop()) not in region:
                region[node] = changes[node]
                worklist += [other for name in changes[node] for other in nodes_of.pop(node.edges[name], ())]
        yield region


def _pays(region: Changes) -> bool:
    """Whether the convolutions gain more than the border costs. Both are counted in transposed elements."""
    gain = cost = 0
    for node, changed in region.items():
        tensors = node.desc.tensors()
        if node.desc.type_name in CONVOLUTIONS:
            results, weights = tensors["OutputTensor"].Sizes, tensors["FilterTensor"].Sizes
            terms = math.prod(weights) // results[1]
            gain += math.prod(results) * (MULTIPLY_ADDS_PER_ELEMENT + terms) // MULTIPLY_ADDS_PER_ELEMENT
            continue
        for name, tensor in tensors.items():
            if name not in changed and node.edges[name].data is None:  # A slice touches only a part of its input.
                cost += smaller(_view(tensor).distinct, *(math.prod(own.Sizes) for own in changed.values()))
    return gain >= cost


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
