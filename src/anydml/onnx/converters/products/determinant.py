"""Det, by Gaussian elimination with partial pivoting. Each column is a few nodes, for all the matrices at once."""

import math

import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT64, INT64
from anydml.onnx.converters.composition import apply, where
from anydml.onnx.evaluation.builder import current_builder
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, full

NODES_PER_COLUMN = 16  # about what a column counts for against the limit on nodes


@converts("Det")
def determinant(x: Tensor) -> Tensor:
    """The determinant, in float64 so that the partial products of a float32 matrix's pivots do not overflow."""
    if x.rank < 2 or x.shape[-1] != x.shape[-2]:
        raise ValidationError("X", verb="has shape", actual=x.shape, expected="square matrices")
    if not x.size:
        return full(x.shape[:-2], 1, x.dtype)
    current_builder().count_node(NODES_PER_COLUMN * x.shape[-1])
    rest = x.astype(FLOAT64).reshape((math.prod(x.shape[:-2]), *x.shape[-2:]))
    product = constant(1, FLOAT64)
    for size in range(x.shape[-1], 1, -1):
        position = apply(dml.argmax, abs(rest[:, :, :1]), axes=1)
        pivot_row = apply(dml.gather_elements, rest, position.broadcast_to((rest.shape[0], 1, size)), axis=1)
        others = where(position.equals(constant(np.arange(1, size)[:, None], INT64)), rest[:, :1], rest[:, 1:])
        pivot = pivot_row[:, :, :1]
        product = product * where(position.equals(0), pivot, -pivot)
        rest = others[:, :, 1:] - others[:, :, :1] / where(pivot.equals(0), 1, pivot) * pivot_row[:, :, 1:]
    return (product * rest).reshape(x.shape[:-2]).astype(x.dtype)
