"""From descriptions to C structs. ctypes keeps alive whatever a struct is given a pointer to."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from anydml.abi.enums import DATA_TYPES, DML_TENSOR_TYPE
from anydml.abi.structs import (
    DML_BUFFER_TENSOR_DESC,
    DML_OPERATOR_DESC,
    DML_SCALAR_UNION,
    DML_TENSOR_DESC,
    ELEMENT_TYPES,
    OPERATOR_STRUCTS,
    UINT,
    is_pointer,
    require_nestable,
)
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES, TensorDesc
from anydml.schema.fields import Field, Kind
from anydml.schema.operator import Operator


def to_struct(desc: Operator) -> Any:
    """Returns a DML_OPERATOR_DESC, which keeps everything that it points to alive."""
    if not isinstance(desc, Operator) or not hasattr(desc, "type_value"):
        raise ValidationError("desc", verb="is a", actual=type(desc).__name__, expected="a description from anydml.ops")
    try:
        return _operator(desc)
    except ValidationError as error:
        raise error.within(desc.type_name) from None


def _operator(desc: Operator) -> Any:
    values: dict[str, Any] = {}
    for field in desc.fields():
        value = getattr(desc, field.name)
        if value is None:
            continue
        if field.typed_by:
            number = np.array(value, NUMPY_TYPES[getattr(desc, field.typed_by)]).tobytes()
            values[field.name] = DML_SCALAR_UNION.from_buffer_copy(number.ljust(8, b"\0"))
            continue
        if field.count is None:
            element = _element(field, value, field.name)
            values[field.name] = ctypes.pointer(element) if is_pointer(field) else element
            continue
        if values.setdefault(field.count, len(value)) != len(value):
            why = f"The struct has one {field.count} for several arrays."
            raise ValidationError(
                field.name, verb="has length", actual=len(value), expected=values[field.count], why=why
            )
        items = (_element(field, item, f"{field.name}[{i}]") for i, item in enumerate(value))
        values[field.name] = (ELEMENT_TYPES[field.kind] * len(value))(*items)
    return DML_OPERATOR_DESC(desc.type_value, ctypes.pointer(OPERATOR_STRUCTS[desc.type_value](**values)))


def _element(field: Field, value: Any, name: str) -> Any:
    try:
        if field.kind is Kind.OPERATOR:
            require_nestable(type(value))
            return _operator(value)
        if field.kind in (Kind.SCALE_BIAS, Kind.SIZE_2D):
            return ELEMENT_TYPES[field.kind](*value)
        return _tensor(value) if field.is_tensor else value
    except ValidationError as error:
        raise error.within(None, name) from None


def _tensor(tensor: TensorDesc) -> Any:
    if tensor.DataType not in DATA_TYPES:
        raise ValidationError("DataType", actual=tensor.DataType.name, expected="a type that DirectML has")
    buffer = DML_BUFFER_TENSOR_DESC(
        DataType=tensor.DataType,
        Flags=tensor.Flags,
        DimensionCount=len(tensor.Sizes),
        Sizes=_uints(tensor.Sizes, "Sizes"),
        Strides=None if tensor.Strides is None else _uints(tensor.Strides, "Strides"),
        TotalTensorSizeInBytes=_checked_unsigned(tensor.TotalTensorSizeInBytes, 64, "TotalTensorSizeInBytes"),
        GuaranteedBaseOffsetAlignment=_checked_unsigned(
            tensor.GuaranteedBaseOffsetAlignment, 32, "GuaranteedBaseOffsetAlignment"
        ),
    )
    return DML_TENSOR_DESC(DML_TENSOR_TYPE.BUFFER, ctypes.pointer(buffer))


def _uints(values: Sequence[int], name: str) -> Any:
    return (UINT * len(values))(*(_checked_unsigned(value, 32, f"{name}[{i}]") for i, value in enumerate(values)))


def _checked_unsigned(value: int, bits: int, name: str) -> int:
    """ctypes would silently wrap a value that is too large."""
    if not 0 <= value < 1 << bits:
        raise ValidationError(
            name, actual=value, expected=f"at most {(1 << bits) - 1}", why=f"The struct holds {bits} bits."
        )
    return value
