"""Folds a batch normalisation into the weights of the convolution before it, where all of them are constants.

Each weight is rounded once more. Half precision has too few bits for that, so there it is fused instead.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from anydml import ops
from anydml.core.arrays import Array
from anydml.core.constants import shared_constant
from anydml.core.enums import ConvolutionDirection, TensorDataType
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, strides_of
from anydml.graphs.network import Edge, Network, Node
from anydml.schema.fields import Kind

# The setup scales a larger filter, so that only its packed form is kept. For a small one that would take too long.
MAX_FOLDED_HERE = 256 << 10  # bytes


def fold_batch_norms(network: Network) -> Network:
    reader_counts = Counter(port.edge for node in network.nodes for port in node.ports(Kind.INPUT).values())
    reader_counts.update(port.edge for port in network.outputs.values())
    nodes: list[Node | None] = []
    convolutions: dict[Edge, int] = {}
    for node in network.nodes:
        if node.desc.type_name == "BATCH_NORMALIZATION" and reader_counts[edge := node.edges["InputTensor"]] == 1:
            convolution = nodes[convolutions[edge]] if edge in convolutions else None
            if convolution and (folded := _folded(convolution, node)):
                nodes[convolutions[edge]] = None
                nodes += folded[:-1]
                node = folded[-1]
        if node.desc.type_name == "CONVOLUTION":
            convolutions[node.edges["OutputTensor"]] = len(nodes)
        nodes.append(node)
    return replace(network, nodes=tuple(filter(None, nodes)))


def _folded(convolution: Node, batch_norm: Node) -> list[Node]:
    """The nodes that replace the two, which end with a convolution, or else none."""
    desc = convolution.desc
    norm = batch_norm.desc
    assert isinstance(desc, ops.Convolution) and isinstance(norm, ops.BatchNormalization)
    written, read = ((t.DataType, t.Sizes, strides_of(t)) for t in (desc.OutputTensor, norm.InputTensor))
    is_wide = desc.OutputTensor.DataType in (TensorDataType.FLOAT32, TensorDataType.FLOAT64)
    if written != read or desc.FusedActivation or not is_wide:
        return []
    parameters = [_per_channel(batch_norm, f"{name}Tensor") for name in ("Mean", "Variance", "Scale", "Bias")]
    parameters.append(_per_channel(convolution, "BiasTensor") if desc.BiasTensor else np.zeros(1))
    weights = _values(convolution, "FilterTensor")
    known = [values for values in parameters if values is not None]
    if weights is None or len(known) < len(parameters) or not all(np.isfinite(values).all() for values in known):
        return []

    mean, variance, scale, shift, bias = np.broadcast_arrays(*known, np.zeros(desc.OutputTensor.Sizes[1]))[:-1]
    groups = desc.GroupCount
    taps = (1,) * (weights.ndim - 2)
    is_forward = desc.Direction == ConvolutionDirection.FORWARD
    by_group = weights.reshape(groups, -1, *weights.shape[1:])
    try:
        with np.errstate(all="raise", under="ignore"):
            gain = scale / np.sqrt(variance + norm.Epsilon)
            factors = gain.astype(weights.dtype).reshape(groups, *((-1, 1) if is_forward else (1, -1)), *taps)
            new_bias = ((bias - mean) * gain + shift).astype(weights.dtype).reshape(1, -1, *taps)
            scaling, new_filter = _scaled(convolution, by_group, factors)
    except FloatingPointError:
        return []

    desc = replace(
        desc,
        FilterTensor=TensorDesc(weights.dtype, weights.shape),
        BiasTensor=TensorDesc(weights.dtype, new_bias.shape),
        OutputTensor=norm.OutputTensor,
        FusedActivation=norm.FusedActivation,
    )
    edges = {
        "InputTensor": convolution.edges["InputTensor"],
        "FilterTensor": new_filter,
        "BiasTensor": _edge_of("folded bias", new_bias),
        "OutputTensor": batch_norm.edges["OutputTensor"],
    }
    return [*scaling, Node(desc, edges, convolution.label)]


def _scaled(convolution: Node, weights: Array, factors: Array) -> tuple[list[Node], Edge]:
    """The edge of the scaled filter, and any node that writes it. NumPy reports any overflow."""
    extremes = np.array([[weights.min()], [weights.max()]])
    if weights.nbytes <= MAX_FOLDED_HERE or not np.isfinite(extremes).all():
        return [], _edge_of("folded filter", weights * factors)
    np.multiply(extremes, factors.ravel())  # This overflows if any product may.
    desc = ops.ElementWiseMultiply(
        ATensor=_tensor_of(weights),
        BTensor=_tensor_of(np.broadcast_to(factors, weights.shape)),
        OutputTensor=TensorDesc(weights.dtype, weights.shape),
    )
    edges = {
        "ATensor": convolution.edges["FilterTensor"],
        "BTensor": _edge_of("folded factors", factors),
        "OutputTensor": Edge("folded filter"),
    }
    return [Node(desc, edges, convolution.label)], edges["OutputTensor"]


def _tensor_of(values: Array) -> TensorDesc:
    return TensorDesc(values.dtype, values.shape, [stride // values.itemsize for stride in values.strides])


def _values(node: Node, name: str) -> Array | None:
    """The values of one of the node's inputs, or None if it is not a constant."""
    data = node.edges[name].data
    tensor = node.desc.tensors()[name]
    dtype = NUMPY_TYPES[tensor.DataType]
    steps = [stride * dtype.itemsize for stride in strides_of(tensor)]
    return None if data is None else np.ndarray(tensor.Sizes, dtype, data, 0, steps)


def _per_channel(node: Node, name: str) -> Array | None:
    values = _values(node, name)
    if values is None or any(values.strides[:1] + values.strides[2:]):
        return None
    return np.array(np.moveaxis(values, 1, -1)[(0,) * (values.ndim - 1)], np.float64)


def _edge_of(name: str, values: Array) -> Edge:
    return Edge(name, shared_constant(np.ascontiguousarray(values), values.nbytes))
