"""Turns what users pass for a number, a flag or an array into plain Python values."""

import contextlib
import numbers
import operator
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from anydml.core.errors import ValidationError

MAX_ARRAY_LENGTH = 1 << 16


def is_whole_number(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def to_unsigned(value: Any, field: str) -> int:
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and 0 <= operator.index(value) < 1 << 64:
            return operator.index(value)
    raise ValidationError(None, field, repr(value), "an unsigned integer")


def to_integer(value: Any, field: str, dtype: str) -> int:
    """Within the range of a NumPy type."""
    limits = np.iinfo(dtype)
    if is_whole_number(value) and limits.min <= value <= limits.max:
        return int(value)
    raise ValidationError(None, field, repr(value), f"an integer from {limits.min} to {limits.max}")


def to_float32(value: object, field: str) -> float:
    """Rounds as storing into a FLOAT would, so that a description equals its C struct."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        with contextlib.suppress(OverflowError, TypeError):
            return float(struct.unpack("<f", struct.pack("<f", float(value)))[0])
    raise ValidationError(None, field, repr(value), "a number within the range of FLOAT32")


def to_bool(value: object, field: str) -> bool:
    if isinstance(value, numbers.Integral | np.bool_):
        return bool(value)
    raise ValidationError(None, field, repr(value), "true or false")


def to_tuple(values: object, field: str) -> tuple[Any, ...]:
    if isinstance(values, np.ndarray) and values.ndim == 1:
        values = values[: MAX_ARRAY_LENGTH + 1].tolist()
    if not isinstance(values, Sequence) or isinstance(values, str | bytes):
        raise ValidationError(None, field, repr(values), "a sequence")
    if len(values) > MAX_ARRAY_LENGTH:
        raise ValidationError(None, field, "too many elements", f"at most {MAX_ARRAY_LENGTH}", verb="has")
    return tuple(values)


def to_unsigned_tuple(values: object, field: str) -> tuple[int, ...]:
    return tuple(to_unsigned(value, f"{field}[{i}]") for i, value in enumerate(to_tuple(values, field)))
