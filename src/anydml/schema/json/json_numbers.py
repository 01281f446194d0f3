"""The numbers of a description as JSON: FLOAT, UINT and DML_SCALAR_UNION."""

import math
from collections.abc import Mapping

import numpy as np

from anydml.core.enums import TensorDataType
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES
from anydml.core.values import to_float32
from anydml.schema.coercion import to_scalar
from anydml.schema.json import json_values as values


def read_float32(value: object, field: str) -> float:
    """An integer that a FLOAT does not hold is passed on, for the description to round or refuse."""
    rounded = to_float32(values.read_float(value, field), field)
    return value if isinstance(value, int) and value != rounded else rounded


def read_uint(value: object, field: str) -> int:
    return values.read_integer(value, field, 0, 2**32 - 1)


def write_float32(value: float) -> float | str:
    """Writes the shortest number that is the same FLOAT: 0.1 rather than 0.10000000149011612."""
    if not math.isfinite(value):
        return str(value)
    short = float(str(np.float32(value)))
    return short if np.float32(short) == value else value


def _is_held_as_bits(data_type: TensorDataType) -> bool:
    """The union has no member for floats of 16 bits."""
    return data_type in (TensorDataType.FLOAT16, TensorDataType.BFLOAT16)


def _member(data_type: TensorDataType) -> str:
    return "UInt16" if _is_held_as_bits(data_type) else data_type.name.capitalize().replace("Ui", "UI")


def read_scalar(value: object, data_type: TensorDataType, field: str) -> float:
    """Reads a scalar union: either a number, or an object that holds the union's member for the type."""
    if not isinstance(value, Mapping):
        return _read_number(value, data_type, field)
    try:
        if _is_held_as_bits(data_type):
            bits = values.required(value, "UInt16", lambda bits, key: values.read_integer(bits, key, 0, 2**16 - 1))
            return float(np.uint16(bits).view(NUMPY_TYPES[data_type]))
        return values.required(value, _member(data_type), lambda number, key: _read_number(number, data_type, key))
    except ValidationError as error:
        raise error.within(None, field) from None


def _read_number(value: object, data_type: TensorDataType, field: str) -> float:
    dtype = NUMPY_TYPES[data_type]
    if dtype.kind in "iu":
        return values.read_integer(value, field, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return to_scalar(values.read_float(value, field), data_type, field)


def write_scalar(value: float, data_type: TensorDataType) -> object:
    """DxDispatch takes a number that is not finite only within an object."""
    if math.isfinite(value):
        return write_float32(value) if data_type is TensorDataType.FLOAT32 else value
    if _is_held_as_bits(data_type):
        return {"UInt16": int(np.array(value, NUMPY_TYPES[data_type]).view(np.uint16))}
    return {_member(data_type): str(value)}
