"""com.microsoft's normalisations of a sum: of a residual path, or of embeddings."""

import functools
import operator

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.ir.expr import FLOAT32, INT32
from anydml.onnx.converters.composition import apply, checked_take, require_one_of
from anydml.onnx.converters.normalization.norms import group_norm
from anydml.onnx.converters.normalization.statistics import inverse_deviation, mean, normalize
from anydml.onnx.converters.quantization.quantized_tensor import per_tensor
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, full
from anydml.onnx.model.structure import OnnxNode


@converts("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    node: OnnxNode,
) -> tuple[Tensor | None, ...]:
    total = _sum(x, skip, bias)
    axes = [x.rank - 1]
    centered = "Simplified" not in node.type
    y = normalize(total, axes, epsilon, gamma, beta, centered=centered).astype(x.dtype)
    if not (node.wants(1) or node.wants(2)):
        return y, None, None, total.astype(x.dtype)
    center = mean(total, axes) if centered else full((*x.shape[:-1], 1), 0, total.dtype)
    inverse = inverse_deviation(total - center, axes, epsilon)
    return y, center.astype(FLOAT32), inverse.astype(FLOAT32), total.astype(x.dtype)


@converts("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12, node: OnnxNode
) -> tuple[Tensor | None, ...]:
    return skip_layer_normalization(x, skip, gamma, None, bias, epsilon=epsilon, node=node)


@converts("com.microsoft.SkipGroupNorm")
def skip_group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    activation: int,
    groups: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """A skip of (batch, channels) is the same at every pixel."""
    require_one_of("channels_last", channels_last, 1)
    total = _sum(x, skip[:, None, None] if skip.rank == 2 else skip, bias)
    y = group_norm(total, gamma, beta, activation=activation, groups=groups, epsilon=epsilon)
    return y.astype(x.dtype), total.astype(x.dtype)


@converts("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    input_ids: Tensor,
    segment_ids: Tensor | None,
    word_embedding: Tensor,
    position_embedding: Tensor,
    segment_embedding: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, ...]:
    """`mask_index_type` only tells shape inference whether the second output, each row's count of 1s, is there."""
    require_one_of("mask_index_type", mask_index_type, 0, 1)
    words, positions, segments = _rows(
        input_ids, position_ids, segment_ids, word_embedding, position_embedding, segment_embedding
    )
    total = _sum(words, positions, segments)
    dtype = word_embedding.dtype
    return normalize(total, [2], epsilon, gamma, beta).astype(dtype), _counts(mask, input_ids), total.astype(dtype)


@converts("com.microsoft.QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    input_ids: Tensor,
    segment_ids: Tensor | None,
    word_embedding: Tensor,
    position_embedding: Tensor,
    segment_embedding: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None,
    *parameters: Tensor | None,
    epsilon: float = 1e-12,
) -> tuple[Tensor, Tensor]:
    """The parameters are the scales of the three tables, gamma and beta, and then their zero points."""
    if len(parameters) != 10:
        raise ValidationError("The count of scales and zero points", actual=len(parameters), expected=10)
    rows = _rows(input_ids, None, segment_ids, word_embedding, position_embedding, segment_embedding)
    reals = []
    for values, scale, zero_point in zip((*rows, gamma, beta), parameters[:5], parameters[5:], strict=True):
        if values and scale:
            reals.append(per_tensor(values, scale, zero_point).dequantized())
        elif values:
            raise ValidationError("A scale", actual="absent", expected="one for each quantised input")
    return normalize(_sum(*reals[:-2]), [2], epsilon, *reals[-2:]), _counts(mask, input_ids)


def _rows(
    input_ids: Tensor,
    position_ids: Tensor | None,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Each token's word, position and segment embeddings."""
    if input_ids.rank != 2:
        raise ValidationError("input_ids", verb="has shape", actual=input_ids.shape, expected="(batch, length)")
    if (segment_ids is None) != (segments is None):
        raise ValidationError(
            "segment_ids and segment_embedding", verb="have just", actual="one", expected="both or neither"
        )
    length = input_ids.shape[1]
    if not position_ids and length > positions.shape[0]:
        why = "That is the count of rows in position_embedding."
        raise ValidationError(
            "input_ids", verb="has length", actual=length, expected=f"at most {positions.shape[0]}", why=why
        )
    return (
        checked_take(words, input_ids, 0),
        checked_take(positions, position_ids, 0) if position_ids else positions[:length],
        segments and segment_ids and checked_take(segments, segment_ids, 0),
    )


def _counts(mask: Tensor | None, input_ids: Tensor) -> Tensor:
    if not (mask and mask.size):
        return full(input_ids.shape[:1], 0, INT32)
    return apply(dml.reduce, mask.equals(1).astype(INT32), function="sum", axes=1).reshape(input_ids.shape[:1])


def _sum(x: Tensor, *others: Tensor | None) -> Tensor:
    terms = list(filter(None, others))
    require_one_type(x, *terms)
    return functools.reduce(operator.add, (term.widened().broadcast_to(x.shape) for term in terms), x.widened())
