"""From C structs to descriptions. No pointer, count or enum value is trusted."""

import ctypes
import mmap
import os
from typing import Any

import numpy as np

from anydml.abi.enums import DATA_TYPES, DML_TENSOR_TYPE
from anydml.abi.structs import (
    DML_BUFFER_TENSOR_DESC,
    DML_OPERATOR_DESC,
    ELEMENT_TYPES,
    OPERATOR_STRUCTS,
    UINT,
    is_pointer,
    require_nestable,
)
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, to_data_type
from anydml.core.values import MAX_ARRAY_LENGTH, to_unsigned
from anydml.schema.fields import Field, Kind
from anydml.schema.operator import OPERATORS, Operator
from anydml.schema.validation import MAX_RANK

_KINDS = {kind.type_value: kind for kind in OPERATORS.values()}


def from_address(address: int) -> Operator:
    """The description of the DML_OPERATOR_DESC at an address. It is a deep copy, so the memory may then be freed."""
    return from_struct(copy_from(DML_OPERATOR_DESC, to_unsigned(address, "address"), "address"))


def from_struct(struct: ctypes.Structure) -> Operator:
    """The description of a DML_OPERATOR_DESC. It is a deep copy, and is validated only when it is compiled."""
    if not isinstance(struct, DML_OPERATOR_DESC):
        raise ValidationError("struct", verb="is a", actual=type(struct).__name__, expected="a DML_OPERATOR_DESC")
    kind = _kind_of(struct)
    try:
        return _operator(kind, struct.Desc)
    except ValidationError as error:
        raise error.within(kind.type_name) from None


def _kind_of(struct: Any) -> type[Operator]:
    if struct.Type not in _KINDS:
        raise ValidationError(
            "Type", actual=struct.Type, expected="the DML_OPERATOR_TYPE of an operator that anydml has"
        )
    return _KINDS[struct.Type]


def _operator(kind: type[Operator], address: int | None) -> Operator:
    struct = copy_from(OPERATOR_STRUCTS[kind.type_value], address, "Desc")
    return kind(**{field.name: _field(field, struct) for field in kind.fields()})


def _field(field: Field, struct: Any) -> object:
    value = getattr(struct, field.name)
    element = ELEMENT_TYPES[field.kind]
    if field.typed_by:
        data_type = to_data_type(getattr(struct, field.typed_by), field.typed_by)
        return np.frombuffer(bytes(value), NUMPY_TYPES[data_type])[0].item()
    if not is_pointer(field):
        return _element(field, value, field.name)
    if not value and (field.optional or field.unless_nested):
        return None
    if field.count is None:
        return _element(field, copy_from(element, address_in(value), field.name), field.name)
    count = getattr(struct, field.count)
    if count > MAX_ARRAY_LENGTH:
        raise ValidationError(field.count, actual=count, expected=f"at most {MAX_ARRAY_LENGTH}")
    items = copy_from(element * count, address_in(value), field.name) if count else ()
    return [_element(field, item, f"{field.name}[{i}]") for i, item in enumerate(items)]


def _element(field: Field, value: Any, name: str) -> object:
    try:
        if field.kind is Kind.OPERATOR:
            kind = _kind_of(value)
            require_nestable(kind)
            return _operator(kind, value.Desc)
        if field.kind in (Kind.SCALE_BIAS, Kind.SIZE_2D):
            return [getattr(value, member) for member, _ in value._fields_]
        return _tensor(value) if field.is_tensor else value
    except ValidationError as error:
        raise error.within(None, name) from None


def _tensor(struct: Any) -> TensorDesc:
    if struct.Type != DML_TENSOR_TYPE.BUFFER:
        raise ValidationError("Type", actual=struct.Type, expected="DML_TENSOR_TYPE_BUFFER")
    buffer = copy_from(DML_BUFFER_TENSOR_DESC, struct.Desc, "Desc")
    if buffer.DataType not in DATA_TYPES:
        raise ValidationError(
            "DataType", actual=buffer.DataType, expected="one of " + ", ".join(t.name for t in DATA_TYPES)
        )
    if not 1 <= buffer.DimensionCount <= MAX_RANK:
        raise ValidationError("DimensionCount", actual=buffer.DimensionCount, expected=f"1 to {MAX_RANK}")
    per_axis = UINT * buffer.DimensionCount
    tensor = TensorDesc(
        DataType=buffer.DataType,
        Sizes=list(copy_from(per_axis, address_in(buffer.Sizes), "Sizes")),
        Strides=list(copy_from(per_axis, address_in(buffer.Strides), "Strides")) if buffer.Strides else None,
        Flags=buffer.Flags,
        TotalTensorSizeInBytes=buffer.TotalTensorSizeInBytes,
        GuaranteedBaseOffsetAlignment=buffer.GuaranteedBaseOffsetAlignment,
    )
    # TensorDesc replaces a size of 0 by the least that fits, but DirectML refuses it.
    if tensor.TotalTensorSizeInBytes > buffer.TotalTensorSizeInBytes:
        raise ValidationError("TotalTensorSizeInBytes", actual=0, expected=f"at least {tensor.TotalTensorSizeInBytes}")
    return tensor


def address_in(pointer: Any) -> int | None:
    return ctypes.c_void_p.from_buffer(pointer).value


def copy_from(c_type: Any, address: int | None, name: str) -> Any:
    """A copy of the struct or array at an address."""
    if not address:
        raise ValidationError(name, actual="null", expected="a pointer")
    memory = memoryview(c_type.from_address(address)).cast("B")
    if not _is_readable(memory):
        raise ValidationError(
            name, actual=hex(address), expected=f"the address of {len(memory)} bytes that can be read"
        )
    return c_type.from_buffer_copy(memory)


def _is_readable(memory: memoryview) -> bool:
    """Writes one byte of each page to a pipe. The system call reports a wild pointer, where a read would crash."""
    reader, writer = os.pipe()
    try:
        for offset in (*range(0, len(memory), mmap.PAGESIZE), len(memory) - 1):
            os.write(writer, memory[offset : offset + 1])
            os.read(reader, 1)  # a full pipe would block for ever
    except OSError:
        return False
    finally:
        os.close(reader)
        os.close(writer)
    return True
