"""Turns what users pass for a field into what DirectML's struct would hold."""

import contextlib
import math
import numbers
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from anydml.core.enums import TensorDataType, to_member
from anydml.core.errors import ValidationError
from anydml.core.tensor import NUMPY_TYPES, DType, TensorDesc, bit_width, to_data_type
from anydml.core.values import is_real_number, to_bool, to_float32, to_integer, to_tuple
from anydml.ops.fields import Field, Kind, ScaleBias, Size2D


def convert(field: Field, values: Mapping[str, Any], operator_class: type) -> object:
    """`values` are those of all the fields, the earlier ones already converted."""
    value = values[field.name]
    if value is None and (field.optional or (field.is_tensor and not field.count)):
        return None  # a missing tensor is a finding, not yet an error
    if field.typed_by:
        return to_scalar(value, values[field.typed_by], field.name)
    if field.count is None:
        return _convert_one(field, value, field.name, operator_class)
    items = enumerate(to_tuple(value, field.name))
    return tuple(_convert_one(field, item, f"{field.name}[{i}]", operator_class) for i, item in items)


def _convert_one(field: Field, value: object, name: str, operator_class: type) -> object:
    match field.kind:
        case Kind.FLOAT:
            return to_float32(value, name)
        case Kind.BOOL:
            return to_bool(value, name)
        case Kind.UINT | Kind.INT:
            return to_integer(value, name, "uint32" if field.kind is Kind.UINT else "int32")
        case Kind.ENUM:
            return to_data_type(value, name) if field.enum is TensorDataType else to_member(field.enum, value, name)
        case Kind.SCALE_BIAS:
            return ScaleBias(*(to_float32(*part) for part in _parts(value, name, ScaleBias._fields)))
        case Kind.SIZE_2D:
            return Size2D(*(to_integer(*part, "uint32") for part in _parts(value, name, Size2D._fields)))
    if isinstance(value, TensorDesc if field.is_tensor else operator_class):
        return value
    expected = "a TensorDesc" if field.is_tensor else "a description, such as ops.ActivationRelu()"
    raise ValidationError(None, name, repr(value), expected)


def _parts(value: object, name: str, members: tuple[str, ...]) -> list[tuple[object, str]]:
    """The members of a small struct, each with its name."""
    if len(parts := to_tuple(value, name)) != len(members):
        raise ValidationError(None, name, repr(value), f"({', '.join(members)})")
    return [(part, f"{name}.{member}") for part, member in zip(parts, members, strict=True)]


def to_scalar(value: Any, data_type: TensorDataType, name: str) -> float:
    """A scalar union's number. It is rounded to a type of floats, and must fit a type of integers exactly."""
    dtype = NUMPY_TYPES[data_type]
    if bit_width(data_type) < 8:
        raise ValidationError(None, name, data_type.name, "a type of 8 bits or more", "has type")
    if dtype.kind in "iu":
        is_whole_float = is_real_number(value) and not isinstance(value, numbers.Rational) and float(value).is_integer()
        return to_integer(int(value) if is_whole_float else value, name, dtype.name)
    if is_real_number(value):
        with contextlib.suppress(OverflowError):
            return float(as_element(float(value), dtype))
    raise ValidationError(None, name, repr(value), "a number")


def as_element(value: float, dtype: DType) -> NDArray[Any]:
    """What CAST makes of a number: for integers it is truncated and saturated, NaN giving 0."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))
    with np.errstate(over="ignore"):
        if dtype == ml_dtypes.bfloat16:  # which ml_dtypes reaches through float32, rounding twice
            facts = ml_dtypes.finfo(dtype)
            step = max(2.0 ** (math.frexp(value)[1] - 1 - facts.nmant), float(facts.smallest_subnormal))
            value = np.rint(value / step) * step
        return np.array(value, dtype)
