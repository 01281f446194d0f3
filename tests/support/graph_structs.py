"""DML_GRAPH_DESC, filled in from short lists."""

import ctypes

import numpy as np

from anydml import abi, ops
from anydml.core.tensor import TensorDesc


def graph_struct(nodes, inputs, intermediates, outputs, input_count=None, operator=None):
    """`nodes` maps names to descriptions or arrays, and an edge is a tuple of its struct's fields."""
    operator = operator or (lambda desc: ctypes.pointer(abi.to_struct(desc)))

    def node(name, content):
        if isinstance(content, np.ndarray):
            data = (ctypes.c_char * content.nbytes).from_buffer(content)
            body = abi.DML_CONSTANT_DATA_GRAPH_NODE_DESC(data, content.nbytes, name.encode())
            return abi.DML_GRAPH_NODE_DESC(abi.DML_GRAPH_NODE_TYPE_CONSTANT, ctypes.pointer(body))
        body = abi.DML_OPERATOR_GRAPH_NODE_DESC(operator(content), name.encode())
        return abi.DML_GRAPH_NODE_DESC(abi.DML_GRAPH_NODE_TYPE_OPERATOR, ctypes.pointer(body))

    def edges(kind, items):
        body, member = getattr(abi, f"DML_{kind}_GRAPH_EDGE_DESC"), abi.DML_GRAPH_EDGE_TYPE[kind]
        listed = [abi.DML_GRAPH_EDGE_DESC(member, ctypes.pointer(body(*item))) for item in items]
        return len(items), (abi.DML_GRAPH_EDGE_DESC * len(items))(*listed) if items else None

    return abi.DML_GRAPH_DESC(
        len({edge[0] for edge in inputs}) if input_count is None else input_count,
        len(outputs),
        len(nodes),
        (abi.DML_GRAPH_NODE_DESC * len(nodes))(*(node(*item) for item in nodes.items())),
        *edges("INPUT", inputs),
        *edges("OUTPUT", outputs),
        *edges("INTERMEDIATE", intermediates),
    )


BIAS = [0.5, -1, 2, -3]


def layer(weight_flags="NONE"):
    """Arguments for graph_struct: h = relu(x @ w + BIAS), and its halves exchanged. Each node precedes its sources."""
    x, w = TensorDesc("float32", (1, 1, 2, 3)), TensorDesc("float32", (1, 1, 3, 4), Flags=weight_flags)
    h, half = TensorDesc("float32", (1, 1, 2, 4)), TensorDesc("float32", (1, 1, 2, 2))
    bias = TensorDesc("float32", h.Sizes, (0, 0, 0, 1))
    plain = {"TransA": "none", "TransB": "none", "Alpha": 1, "Beta": 1}
    nodes = {
        "join": ops.Join(InputTensors=[half, half], OutputTensor=h, Axis=3),
        "split": ops.Split(InputTensor=h, OutputTensors=[half, half], Axis=3),
        "relu": ops.ActivationRelu(InputTensor=h, OutputTensor=h),
        "gemm": ops.Gemm(ATensor=x, BTensor=w, CTensor=bias, OutputTensor=h, **plain),
        "bias": np.float32(BIAS),
    }
    return {
        "nodes": nodes,
        "inputs": [(1, 3, 1), (0, 3, 0)],
        "intermediates": [(1, 1, 0, 0), (1, 0, 0, 1), (2, 0, 1, 0), (3, 0, 2, 0), (4, 0, 3, 2)],
        "outputs": [(0, 0, 1), (2, 0, 0)],
    }


def layer_results(x, w):
    h = np.maximum(x.reshape(2, 3) @ w.reshape(3, 4) + BIAS, 0)
    return [h.ravel().tolist(), h[:, [2, 3, 0, 1]].ravel().tolist()]


def whole_numbers(rng, count):
    """Their sums of products are exact."""
    return rng.integers(-9, 10, count).astype(np.float32)
