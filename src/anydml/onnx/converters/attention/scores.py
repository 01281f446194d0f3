"""Unfused attention, for what DirectML's operator lacks: soft-capped scores, sinks, and the scores as an output.

Tensors are (batch, heads, length, size), and half precision is worked on in float32.
"""

import math

from anydml import functions as dml
from anydml.onnx.converters.composition import apply, concatenate
from anydml.onnx.converters.products.matmul import matmul
from anydml.onnx.evaluation.tensor import Tensor, elementwise


def scores_of(query: Tensor, key: Tensor, scale: float | None, bias: Tensor | None, softcap: float = 0.0) -> Tensor:
    """softcap * tanh(scale * query @ transposed key / softcap) + bias, where a softcap of 0 is none."""
    scale = 1 / math.sqrt(query.shape[3]) if scale is None else scale
    scores = _grouped_product(query, key.move_axis(2, 3)) * scale
    if softcap:
        scores = elementwise(dml.element_wise_tanh, scores / softcap) * softcap
    return scores + bias.widened().broadcast_to(scores.shape) if bias else scores


def weights_of(scores: Tensor, sink: Tensor | None) -> Tensor:
    """The softmax of the scores. An attention sink is an extra score for each head, which has no value vector."""
    keys = scores.shape[3]
    if sink:
        scores = concatenate([scores, sink.widened().reshape((-1, 1, 1)).broadcast_to((*scores.shape[:3], 1))], 3)
    return apply(dml.activation_softmax1, scores, axes=3)[..., :keys]


def weighted_values(weights: Tensor, value: Tensor) -> Tensor:
    return _grouped_product(weights, value).astype(value.dtype)


def _grouped_product(a: Tensor, b: Tensor) -> Tensor:
    """A batched product in which each group of neighbouring heads of `a` uses one head of `b`."""
    batch, heads, rows, k_size = a.shape
    groups = b.shape[1]
    product = matmul(a.widened().reshape((batch, groups, heads // groups * rows, k_size)), b.widened())
    return product.reshape((batch, heads, rows, b.shape[3]))
