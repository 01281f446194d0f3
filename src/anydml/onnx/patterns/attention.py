"""softmax(scale * query @ key + bias) @ value, as one operator that never holds the scores.

A mask that replaces scores, by Where, is left alone: it also hides a score of NaN, which no bias can.
"""

import functools
import operator
from typing import NamedTuple

from anydml import functions as dml
from anydml.core.layout import Sizes
from anydml.core.tensor import strides_of
from anydml.ir.expr import FLOAT32
from anydml.onnx.converters.attention.primitives import attention
from anydml.onnx.converters.composition import apply, where
from anydml.onnx.evaluation.operand_checks import broadcast_shape
from anydml.onnx.evaluation.registry import recognizes
from anydml.onnx.evaluation.tensor import Producer, Tensor
from anydml.onnx.patterns.matching import either_order, number, operands, with_number

_MAX_NODES = 6  # between the first product and the softmax
_SCALE_RANGE = 2.0**-20, 2.0**20  # a factor beyond these is not moved, since the product might then overflow


class _Scores(NamedTuple):
    product: Tensor
    scale: float
    biases: tuple[Tensor, ...]
    shape: Sizes  # at which the biases are added. Exporters reshape the axes before the last two


@recognizes("MatMul")
def written_out_attention(producer: Producer) -> Tensor | None:
    weights, value = producer.inputs
    probabilities, zeroes_nan = _before_nan_guard(_before_casts(weights, value))
    softmax = _before_casts(probabilities, value).made_by("Softmax")
    if not (softmax and _is_along_last_axis(softmax) and (scores := _scores(softmax.inputs[0], value, _MAX_NODES))):
        return None
    (query, query_scale), (key, key_scale) = map(_unscaled, operands(scores.product, "MatMul"))
    tensors = query, key, value
    if any(tensor.dtype != weights.dtype for tensor in (*tensors, *scores.biases)):
        return None
    if min(tensor.rank for tensor in tensors) < 2 or len(scores.shape) > 4 or value.shape[-2] != weights.shape[-1]:
        return None
    # Constant keys or values are weights, which a plain product packs only once.
    if (
        key.is_constant
        or value.is_constant
        or broadcast_shape(weights.shape[:-2], value.shape[:-2]) != weights.shape[:-2]
    ):
        return None

    def regrouped(x: Tensor, product: Tensor) -> Tensor:
        """Broadcasts an operand to its product's batch axes, and reshapes those to match the biases."""
        return x.broadcast_to((*product.shape[:-2], *x.shape[-2:])).reshape((*scores.shape[:-2], *x.shape[-2:]))

    groups = [_before_repetition(x, scores.shape[:-2]) for x in (_before_transposition(key), value)]
    if groups[0] and groups[1] and groups[0].shape[1] == groups[1].shape[1]:
        keys, values = groups[0], groups[1]
    else:
        keys = regrouped(key, scores.product).move_axis(-1, -2)
        values = regrouped(value, weights)
    bias = functools.reduce(operator.add, scores.biases) if scores.biases else None
    result = _attend(regrouped(query, scores.product), keys, values, scores.scale * query_scale * key_scale, bias)
    result = result.reshape((*weights.shape[:-1], value.shape[-1]))
    if not zeroes_nan:
        return result
    # A row of zeros times the values is NaN only where those are not finite, and then any other row is NaN too.
    return where(result.equals(result), result, apply(dml.reduce, value * 0, function="sum", axes=-2))


def _attend(query: Tensor, key: Tensor, value: Tensor, scale: float, bias: Tensor | None) -> Tensor:
    """Gives the operands four axes, in the way that needs no copy."""
    if query.rank == 3:
        outer, rows, _ = strides_of(query.expression.tensor)
        if outer > rows:  # the first axis is a batch, and not heads that lie side by side
            bias = bias[:, None] if bias and bias.rank == 3 else bias
            return attention(query[:, None], key[:, None], value[:, None], scale, bias)
    query, key, value = (tensor.reshape((1,) * (4 - tensor.rank) + tensor.shape) for tensor in (query, key, value))
    return attention(query, key, value, scale, bias)


def _scores(x: Tensor, value: Tensor, depth: int) -> _Scores | None:
    x, scale = _unscaled(_before_casts(x, value))
    if x.made_by("MatMul"):
        return _Scores(x, scale, (), x.shape)
    if scale != 1 or not depth:
        return None
    if source := _before_regrouping(x):
        return _scores(source, value, depth - 1)
    for term, bias in either_order(x.made_by("Add")):
        inner = _scores(term, value, depth - 1) if term.shape == x.shape else None
        if inner and (not inner.biases or inner.shape == x.shape):
            return inner._replace(biases=(*inner.biases, bias), shape=x.shape)
    return None


def _unscaled(x: Tensor) -> tuple[Tensor, float]:
    """Strips constant factors, and the zero that Paddle adds after one. Returns the tensor and their product."""
    scale = 1.0
    for _ in range(_MAX_NODES):
        for operand in operands(x, "Div", "Mul"):
            if operand.size == 1 and operand.is_constant:
                operand.read()  # which makes a scale known that was left to the kernels, such as a power
        if (terms := with_number(x.made_by("Add"))) and terms[1] == 0:
            x = terms[0]
        elif (factors := with_number(x.made_by("Div", "Mul"))) and _SCALE_RANGE[0] <= scale * factors[
            1
        ] <= _SCALE_RANGE[1]:
            x, scale = factors[0], scale * factors[1]
        else:
            break
    return x, scale


def _before_casts(x: Tensor, value: Tensor) -> Tensor:
    """Skips the casts that widen half precision for the softmax. The kernel works in float32 anyway."""
    types = (value.dtype, FLOAT32) if value.dtype.itemsize == 2 else ()
    while (inputs := operands(x, "Cast", "CastLike")) and x.dtype in types and inputs[0].dtype in types:
        x = inputs[0]
    return x


def _before_nan_guard(x: Tensor) -> tuple[Tensor, bool]:
    """PyTorch's scaled_dot_product_attention puts zeros in place of the NaN of a row that is masked wholly."""
    if inputs := operands(x, "Where"):
        condition, replacement, kept = inputs
        if list(operands(condition, "IsNaN")) == [kept] and number(replacement, kept) == 0:
            return kept, True
    return x, False


def _is_along_last_axis(softmax: Producer) -> bool:
    axis = softmax.node.attributes.get("axis", -1 if softmax.node.opset >= 13 else 1)
    return axis in (-1, softmax.inputs[0].rank - 1)


def _before_regrouping(x: Tensor) -> Tensor | None:
    """The input of a Reshape that keeps the last two axes."""
    inputs = operands(x, "Reshape")
    return inputs[0] if inputs and x.rank >= 2 and inputs[0].shape[-2:] == x.shape[-2:] else None


def _before_transposition(x: Tensor) -> Tensor | None:
    """The input of a Transpose of the last two axes, but for any regrouping of the others."""
    inner = _before_regrouping(x) or x
    producer = inner.made_by("Transpose")
    swap = (*range(inner.rank - 2), inner.rank - 1, inner.rank - 2)
    return producer.inputs[0] if producer and producer.node.attributes.get("perm") == swap else None


def _before_repetition(x: Tensor | None, batch_and_heads: Sizes) -> Tensor | None:
    """Grouped heads are written out by repeating each: (batch, groups, 1, length, size) is expanded and reshaped."""
    while x and (source := _before_regrouping(x)):
        x = source
    if x and x.rank == 5 and (inputs := operands(x, "Expand")):
        batch, groups, repeats, length, size = x.shape
        if (batch, groups * repeats) == batch_and_heads and inputs[0].shape == (batch, groups, 1, length, size):
            return inputs[0][:, :, 0]
    return None
