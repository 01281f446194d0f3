"""Compiles a function of expressions for the CPU, for tests that look at the plan."""

import numpy as np
import torch

import anydml as dml


def compiled(function, **arrays):
    """The plan, and its result for the arrays."""
    graph = dml.Graph()
    y = function(*(graph.input(name, dml.TensorDesc(a.dtype, a.shape)) for name, a in arrays.items()))
    op = dml.Device("cpu", threads=2).compile(graph, outputs={"y": y})
    return op.executable._plan, op(arrays)["y"]


def normal(rng, *sizes, dtype=np.float32):
    return rng.standard_normal(sizes).astype(dtype)


def wide(*arrays):
    return [torch.from_numpy(array.astype(np.float64)) for array in arrays]
