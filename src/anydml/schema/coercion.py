"""Converts the value that a user passes for a field to the value that DirectML's struct would hold."""

import contextlib
import math
import numbers
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from anydml.core.enums import TensorDataType, to_member
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES, DType, TensorDesc, bit_width, to_data_type
from anydml.core.values import is_real_number, is_whole_number, to_bool, to_float32, to_integer, to_tuple
from anydml.schema.fields import Element, Field, Kind, ScaleBias, Size2D
from anydml.symbolic import as_float, as_int, one_instruction

EXACT_IN_FLOAT32 = 2**24  # FLOAT32 holds every whole number up to this one.


def convert(field: Field, values: Mapping[str, Any], operator_class: type) -> object:
    """Converts one field. `values` holds every field by name, with the earlier ones already converted."""
    value = values[field.name]
    if value is None and (field.optional or (field.is_tensor and not field.count)):
        return None  # Validation reports a missing tensor later.
    if field.typed_by:
        return to_scalar(value, values[field.typed_by], field.name, field.element or Element.VALUE)
    if field.count is None:
        return _convert_one(field, value, field.name, values, operator_class)
    items = enumerate(to_tuple(value, field.name))
    return tuple(_convert_one(field, item, f"{field.name}[{i}]", values, operator_class) for i, item in items)


def _convert_one(field: Field, value: object, name: str, values: Mapping[str, Any], operator_class: type) -> object:
    match field.kind:
        case Kind.FLOAT:
            return _to_float(field, value, name, values)
        case Kind.BOOL:
            return to_bool(value, name)
        case Kind.UINT | Kind.INT:
            return to_integer(value, name, "uint32" if field.kind is Kind.UINT else "int32")
        case Kind.ENUM:
            return to_data_type(value, name) if field.enum is TensorDataType else to_member(field.enum, value, name)
        case Kind.SCALE_BIAS:
            return ScaleBias(
                *(_to_float(field, *part, values) for part in _struct_members(value, name, ScaleBias._fields))
            )
        case Kind.SIZE_2D:
            return Size2D(*(to_integer(*part, "uint32") for part in _struct_members(value, name, Size2D._fields)))
    if isinstance(value, TensorDesc if field.is_tensor else operator_class):
        return value
    expected = "a TensorDesc" if field.is_tensor else "a description, such as ops.ActivationRelu()"
    raise ValidationError(name, actual=repr(value), expected=expected)


def _to_float(field: Field, value: object, name: str, values: Mapping[str, Any]) -> float:
    data_type = next((tensor.DataType for tensor in values.values() if isinstance(tensor, TensorDesc)), None)
    return _to_float_for(data_type, value, name, field.element)


@one_instruction
def _to_float_for(data_type: TensorDataType | None, value: object, name: str, element: Element | None) -> float:
    """Rounds to a FLOAT. Refuses a number that would become another whole number, if that could change a result."""
    rounded, number = to_float32(value, name), to_number(value, name)
    if data_type is None:  # A nested activation works on floats.
        return rounded
    if element and isinstance(number, int):  # A float is cast as DirectML casts it, since C programs pass those.
        require_representable(number, data_type, name, element)
    if (
        abs(number) > EXACT_IN_FLOAT32
        and rounded != number
        and _needs_every_digit(number, NUMPY_TYPES[data_type], name, element)
    ):
        why = f"A FLOAT would make it {rounded:.0f}."
        if element:
            why += " The operator's function carries it in the tensor's own type."
        raise ValidationError(name, actual=repr(value), expected="a number that FLOAT32 holds exactly", why=why)
    return rounded


def _needs_every_digit(number: float, dtype: DType, name: str, element: Element | None) -> bool:
    if dtype.kind in "iu":
        return is_changed_by_float32(number, dtype) if element else abs(number) <= 2**64
    is_odd_power = name == "Exponent" and number % 2 == 1  # Rounded, it is even, and the sign is lost.
    return is_odd_power or (dtype == np.float64 and isinstance(number, int))


@one_instruction
def is_changed_by_float32(number: float, dtype: DType) -> bool:
    """Whether rounding the number to a FLOAT first changes its value as an integer type or as float64."""
    if math.isnan(number) or not (dtype.kind in "iu" or dtype == np.float64):
        return False
    rounded = float(as_element(float(number), np.dtype(np.float32)))
    return bool(as_element(rounded, dtype) != as_element(number, dtype))


def to_number(value: Any, name: str) -> float:
    """Converts to a Python int or float. Those compare exactly, whereas NumPy's scalars round to compare."""
    if is_real_number(value):
        with contextlib.suppress(OverflowError):
            number = as_float(value)
            return as_int(value) if is_whole_number(value) else number
    raise ValidationError(name, actual=repr(value), expected="a number within the range of FLOAT64")


@one_instruction
def require_representable(number: float, data_type: TensorDataType, name: str, element: Element) -> None:
    """Refuses what a cast would saturate, or change to 0 or infinity. Rounding and truncation are not refused."""
    dtype = NUMPY_TYPES[data_type]
    is_unbounded = element is (Element.LOWER_BOUND if number < 0 else Element.UPPER_BOUND) and not math.isnan(number)
    if math.isinf(number) or bit_width(data_type) < 8:  # An infinity asks for the end of the range.
        return
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        stored = element_value(number, dtype)
        is_representable = is_unbounded or limits.min - 1 < number < limits.max + 1
    else:
        stored = float(as_element(float(number), dtype))
        is_representable = is_unbounded if math.isinf(stored) else stored != 0 or number == 0
    if not is_representable:
        why = f"In that type it would be {stored}."
        raise ValidationError(name, actual=repr(number), expected=f"a number that {data_type.name} can hold", why=why)


def _struct_members(value: object, name: str, members: tuple[str, ...]) -> list[tuple[object, str]]:
    """The members of a small struct, each with its name."""
    if len(parts := to_tuple(value, name)) != len(members):
        raise ValidationError(name, actual=repr(value), expected=f"({', '.join(members)})")
    return [(part, f"{name}.{member}") for part, member in zip(parts, members, strict=True)]


@one_instruction
def to_scalar(value: Any, data_type: TensorDataType, name: str, element: Element = Element.VALUE) -> float:
    """Converts a scalar union's number. It is rounded to a float type, and must fit an integer type exactly."""
    dtype = NUMPY_TYPES[data_type]
    if bit_width(data_type) < 8:
        raise ValidationError(name, verb="has type", actual=data_type.name, expected="a type of 8 bits or more")
    if dtype.kind in "iu":
        is_whole_float = is_real_number(value) and not isinstance(value, numbers.Rational) and float(value).is_integer()
        return to_integer(int(value) if is_whole_float else value, name, dtype.name)
    require_representable(number := to_number(value, name), data_type, name, element)
    return float(as_element(float(number), dtype))


@one_instruction
def element_value(value: float, dtype: DType) -> float:
    """What `as_element` gives, as a Python number."""
    element: float = as_element(value, dtype).item()
    return element


def as_element(value: float, dtype: DType) -> NDArray[Any]:
    """Converts a number as CAST does: for an integer type it is truncated and saturated, and NaN gives 0."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        value = 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))
    with np.errstate(over="ignore"):
        if dtype == ml_dtypes.bfloat16:  # ml_dtypes would convert through float32, and so round twice.
            info = ml_dtypes.finfo(dtype)
            step = max(2.0 ** (math.frexp(value)[1] - 1 - info.nmant), float(info.smallest_subnormal))
            value = np.rint(value / step) * step
        return np.array(value, dtype)
