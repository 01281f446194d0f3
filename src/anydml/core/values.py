"""Converts what users pass for a number, a flag or an array to plain Python values."""

import contextlib
import numbers
import operator
import struct
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from anydml.core.exceptions import ValidationError
from anydml.symbolic import as_int, is_symbol

MAX_ARRAY_LENGTH = 1 << 16


def is_whole_number(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def is_real_number(value: object) -> bool:
    """Whether the value is a real number. Unlike NumPy's own scalars, bfloat16 is not registered as numbers.Real."""
    return isinstance(value, numbers.Real | ml_dtypes.bfloat16) and not isinstance(value, bool | np.timedelta64)


def to_unsigned(value: Any, field: str) -> int:
    if (type(value) is int or (is_symbol(value) and isinstance(value, int))) and 0 <= value < 1 << 64:
        return value
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and 0 <= operator.index(value) < 1 << 64:
            return operator.index(value)
    raise ValidationError(field, actual=repr(value), expected="an unsigned integer of up to 64 bits")


def to_integer(value: Any, field: str, dtype: str) -> int:
    """Converts to an int, which must be within the range of the NumPy type `dtype`."""
    limits = np.iinfo(dtype)
    if is_whole_number(value) and limits.min <= value <= limits.max:
        return as_int(value)
    raise ValidationError(field, actual=repr(value), expected=f"an integer from {limits.min} to {limits.max}")


def to_float32(value: Any, field: str) -> float:
    """Rounds as storing into a FLOAT would, so that a description equals its C struct."""
    if is_real_number(value):
        with contextlib.suppress(OverflowError):
            rounded = float(struct.unpack("<f", struct.pack("<f", float(value)))[0])
            if rounded == 0 and value != 0:
                why = "It is too small for FLOAT32."
                raise ValidationError(field, actual=repr(value), expected="a number that does not round to 0", why=why)
            return rounded
    raise ValidationError(field, actual=repr(value), expected="a number within the range of FLOAT32")


def to_bool(value: object, field: str) -> bool:
    if isinstance(value, numbers.Integral | np.bool_):
        return bool(value)
    raise ValidationError(field, actual=repr(value), expected="true or false")


def to_tuple(values: object, field: str) -> tuple[Any, ...]:
    if isinstance(values, np.ndarray) and values.ndim == 1:
        values = values[: MAX_ARRAY_LENGTH + 1].tolist()
    if not isinstance(values, Sequence) or isinstance(values, str | bytes):
        raise ValidationError(field, actual=repr(values), expected="a sequence")
    if len(values) > MAX_ARRAY_LENGTH:
        raise ValidationError(field, verb="has", actual="too many elements", expected=f"at most {MAX_ARRAY_LENGTH}")
    return tuple(values)


def to_unsigned_tuple(values: object, field: str) -> tuple[int, ...]:
    return tuple(to_unsigned(value, f"{field}[{i}]") for i, value in enumerate(to_tuple(values, field)))
