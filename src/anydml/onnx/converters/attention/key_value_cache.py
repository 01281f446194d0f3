"""Caches of keys or values, (batch, heads, capacity, head size), which are filled to a length that is data."""

from anydml import functions as dml
from anydml.core.exceptions import ValidationError
from anydml.onnx.converters.composition import apply, where
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.evaluation.operand_checks import require_one_type
from anydml.onnx.evaluation.tensor import Tensor


def check_cache(past_key: Tensor | None, past_value: Tensor | None, key: Tensor, value: Tensor) -> None:
    if not (past_key and past_value):
        if past_key or past_value:
            raise ValidationError("past_key and past_value", verb="have just", actual="one", expected="both or neither")
        return
    require_one_type(past_key, past_value, key, value)
    expected = [(*new.shape[:2], *past_key.shape[2:3], new.shape[3]) for new in (key, value)]
    if (shapes := [past_key.shape, past_value.shape]) != expected:
        why = "The sizes are (batch, heads, length, head size)."
        raise ValidationError("past_key and past_value", verb="have shapes", actual=shapes, expected=expected, why=why)


def write_cache(cache: Tensor, new: Tensor, start: Tensor) -> Tensor:
    """The cache with new entries from `start` on, which is a scalar or (batch, 1, 1, 1)."""
    if new.shape[2] > cache.shape[2]:
        raise ValidationError(
            "The cache", verb="has length", actual=cache.shape[2], expected=f"at least {new.shape[2]}"
        )
    if not new.size:
        return cache
    indices = (start + arange(new.shape[2])[:, None]).broadcast_to(new.shape)
    return apply(dml.scatter_elements, cache, indices, new, axis=2)


def zero_beyond(cache: Tensor, length: Tensor) -> Tensor:
    """Zeroes the cache from `length` on. A caller's buffer may hold NaN there, which a weight of 0 would not hide."""
    return where(arange(cache.shape[2])[:, None] < length, cache, 0)
