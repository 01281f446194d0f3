"""Random numbers, from the Philox generator. A run, a stage and a node each have a range of its counter."""

import math
from collections.abc import Sequence

import ml_dtypes
import numpy as np

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.expr import BOOL, FLOAT32, FLOAT64, INT32, INT64
from anydml.onnx.converters.composition import apply, apply_multi_output, concatenate, require_one_of, where
from anydml.onnx.converters.reduction.reductions import reduce
from anydml.onnx.evaluation.builder import RANDOM_STATE_WORDS, current_builder
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, computed, constant, elementwise, empty, full
from anydml.onnx.model.types import FLOAT_TYPES, to_dtype, to_element_type

_COUNTER_WORDS = 4  # the lower two count within a dispatch, and the upper two count dispatches
_DRAW_SHIFT = 8  # in the second word, which leaves 2**40 blocks to each of 2**24 draws


def _words(shape: Sizes, seed: float | None) -> Tensor:
    """Random UINT32s. A seed replaces the session's key."""
    if any(size < 0 for size in shape):
        raise ValidationError("shape", actual=shape, expected="sizes of at least 0")
    if 0 in shape:
        return empty(shape, np.uint32)
    builder = current_builder()
    offset = np.zeros(RANDOM_STATE_WORDS, np.uint32)
    offset[1] = builder.random_draws << _DRAW_SHIFT
    builder.random_draws += 1
    state = computed(builder.random_state()) + constant(offset)
    if seed is not None:
        state = concatenate([state[:_COUNTER_WORDS], constant(np.array([seed], FLOAT64).view(np.uint32))], 0)
    return apply_multi_output(dml.random_generator, state, sizes=(math.prod(shape),))[0].reshape(shape)


def _unit_uniform(shape: Sizes, dtype: DType, seed: float | None) -> Tensor:
    """Uniform in [0, 1), with only as many bits as the type holds, so that none rounds to 1. Halves come as float32."""
    bits = ml_dtypes.finfo(dtype).nmant + 1
    if dtype == FLOAT64:
        high = _words(shape, seed).astype(FLOAT64)
        low = _top_bits(_words(shape, seed), bits - 32).astype(FLOAT64)
        return high * 2.0**-32 + low * 2.0**-bits
    return _top_bits(_words(shape, seed), bits).astype(FLOAT32) * 2.0**-bits


def _top_bits(words: Tensor, count: int) -> Tensor:
    return elementwise(dml.element_wise_bit_shift_right, words, constant(32 - count, np.uint32)).astype(INT32)


def _float_type(element_type: int) -> DType:
    if (dtype := to_dtype(element_type, "dtype")) not in FLOAT_TYPES:
        raise ValidationError("dtype", actual=dtype, expected="a type of floats")
    return dtype


def _wide(dtype: DType) -> DType:
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


@converts("RandomUniform")
def uniform(
    *, shape: Sequence[int], dtype: int = 1, low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Tensor:
    target = _float_type(dtype)
    return (_unit_uniform(tuple(shape), target, seed) * (high - low) + low).astype(target)


@converts("RandomUniformLike")
def uniform_like(
    x: Tensor, *, dtype: int | None = None, low: float = 0.0, high: float = 1.0, seed: float | None = None
) -> Tensor:
    return uniform(shape=x.shape, dtype=dtype or to_element_type(x.dtype), low=low, high=high, seed=seed)


@converts("RandomNormal")
def normal(
    *, shape: Sequence[int], dtype: int = 1, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Tensor:
    """Normal samples, by the Box-Muller transform."""
    target = _float_type(dtype)
    u, v = (_unit_uniform(tuple(shape), _wide(target), seed) for _ in range(2))
    radius = elementwise(dml.element_wise_sqrt, elementwise(dml.element_wise_log, 1 - u) * -2)
    return (radius * elementwise(dml.element_wise_cos, v * math.tau) * scale + mean).astype(target)


@converts("RandomNormalLike")
def normal_like(
    x: Tensor, *, dtype: int | None = None, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Tensor:
    return normal(shape=x.shape, dtype=dtype or to_element_type(x.dtype), mean=mean, scale=scale, seed=seed)


@converts("Bernoulli")
def bernoulli(probabilities: Tensor, *, dtype: int | None = None, seed: float | None = None) -> Tensor:
    hits = _unit_uniform(probabilities.shape, _wide(probabilities.dtype), seed) < probabilities.widened()
    return hits.astype(probabilities.dtype if dtype is None else to_dtype(dtype, "dtype"))


@converts("Multinomial")
def multinomial(logits: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None) -> Tensor:
    """Each sample is a binary search in the running sum of its row's weights."""
    require_one_of("dtype", dtype, to_element_type(INT32), to_element_type(INT64))
    if logits.rank != 2 or not logits.shape[1]:
        raise ValidationError(
            "The input", verb="has shape", actual=logits.shape, expected="a matrix with at least one class"
        )
    batches, classes = logits.shape
    target = to_dtype(dtype, "dtype")
    draws = _unit_uniform((batches, sample_size), FLOAT64, seed)
    if not draws.size:
        return empty(draws.shape, target)
    weights = elementwise(dml.element_wise_exp, logits.widened() - reduce(logits, "max", (1,)).widened())
    sums = apply(dml.cumulative_summation, weights.astype(FLOAT64), axis=1)
    draws, picked = draws * sums[:, -1:], full(draws.shape, 0, INT64)
    for bit in reversed(range((classes - 1).bit_length())):
        further = picked + (1 << bit)
        is_passed = (further < classes) & (apply(dml.gather_elements, sums, further - 1, axis=1) <= draws)
        picked = where(is_passed, further, picked)
    return picked.astype(target)


@converts("Dropout")
def dropout_for_inference(x: Tensor, *, ratio: float = 0.5) -> tuple[Tensor, Tensor]:
    """Until opset 10 the mask has the data's type."""
    return x, full(x.shape, 1, x.dtype)


@converts("Dropout", since=10)
def dropout(
    x: Tensor, ratio: Tensor | float | None = None, training_mode: Tensor | None = None, *, seed: int | None = None
) -> tuple[Tensor, Tensor]:
    """A ratio or a mode that is data stays data."""
    if training_mode is None or (training_mode.known is not None and not training_mode.item()):
        return x, full(x.shape, True, BOOL)
    wide = x.widened()
    drop_ratio = ratio.reshape(()).astype(wide.dtype) if isinstance(ratio, Tensor) else constant(0.5, wide.dtype)
    if drop_ratio.known is not None and not 0 <= drop_ratio.item() < 1:
        raise ValidationError("ratio", actual=drop_ratio.item(), expected="at least 0, and below 1")
    drop_ratio = where(training_mode.reshape(()), drop_ratio, 0)
    is_kept = _unit_uniform(x.shape, wide.dtype, seed) >= drop_ratio
    return where(is_kept, wide * (1 / (1 - drop_ratio)), 0).astype(x.dtype), is_kept
