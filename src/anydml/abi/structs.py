"""The C structs. Each operator's struct is derived from its declaration."""

import ctypes
from ctypes import POINTER, c_char_p, c_float, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from anydml.core.exceptions import ValidationError
from anydml.schema.fields import Field, Kind
from anydml.schema.operator import OLDER_NAMES, OPERATORS, Operator

BOOL = ENUM = c_int32
UINT = c_uint32


class _Struct(ctypes.Structure):
    __slots__ = ()  # so that a misspelt field is an error, as in C

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("Desc", "Data") and isinstance(value, ctypes._Pointer | ctypes.Array):  # as C converts to void*
            value = ctypes.cast(value, c_void_p)
        super().__setattr__(name, value)


def _struct(name: str, /, **fields: Any) -> Any:
    return type(name, (_Struct,), {"_fields_": list(fields.items()), "__slots__": (), "__module__": "anydml.abi"})


DML_BUFFER_TENSOR_DESC = _struct(
    "DML_BUFFER_TENSOR_DESC",
    DataType=ENUM,
    Flags=ENUM,
    DimensionCount=UINT,
    Sizes=POINTER(UINT),
    Strides=POINTER(UINT),
    TotalTensorSizeInBytes=c_uint64,
    GuaranteedBaseOffsetAlignment=UINT,
)
DML_TENSOR_DESC = _struct("DML_TENSOR_DESC", Type=ENUM, Desc=c_void_p)
DML_OPERATOR_DESC = _struct("DML_OPERATOR_DESC", Type=ENUM, Desc=c_void_p)
DML_SCALE_BIAS = _struct("DML_SCALE_BIAS", Scale=c_float, Bias=c_float)
DML_SIZE_2D = _struct("DML_SIZE_2D", Width=UINT, Height=UINT)

DML_GRAPH_EDGE_DESC = _struct("DML_GRAPH_EDGE_DESC", Type=ENUM, Desc=c_void_p)
DML_INPUT_GRAPH_EDGE_DESC = _struct(
    "DML_INPUT_GRAPH_EDGE_DESC", GraphInputIndex=UINT, ToNodeIndex=UINT, ToNodeInputIndex=UINT, Name=c_char_p
)
DML_OUTPUT_GRAPH_EDGE_DESC = _struct(
    "DML_OUTPUT_GRAPH_EDGE_DESC", FromNodeIndex=UINT, FromNodeOutputIndex=UINT, GraphOutputIndex=UINT, Name=c_char_p
)
DML_INTERMEDIATE_GRAPH_EDGE_DESC = _struct(
    "DML_INTERMEDIATE_GRAPH_EDGE_DESC",
    FromNodeIndex=UINT,
    FromNodeOutputIndex=UINT,
    ToNodeIndex=UINT,
    ToNodeInputIndex=UINT,
    Name=c_char_p,
)
DML_GRAPH_NODE_DESC = _struct("DML_GRAPH_NODE_DESC", Type=ENUM, Desc=c_void_p)
# The description stands in for DirectML's IDMLOperator.
DML_OPERATOR_GRAPH_NODE_DESC = _struct(
    "DML_OPERATOR_GRAPH_NODE_DESC", Operator=POINTER(DML_OPERATOR_DESC), Name=c_char_p
)
DML_CONSTANT_DATA_GRAPH_NODE_DESC = _struct(
    "DML_CONSTANT_DATA_GRAPH_NODE_DESC", Data=c_void_p, DataSize=c_size_t, Name=c_char_p
)
DML_GRAPH_DESC = _struct(
    "DML_GRAPH_DESC",
    InputCount=UINT,
    OutputCount=UINT,
    NodeCount=UINT,
    Nodes=POINTER(DML_GRAPH_NODE_DESC),
    InputEdgeCount=UINT,
    InputEdges=POINTER(DML_GRAPH_EDGE_DESC),
    OutputEdgeCount=UINT,
    OutputEdges=POINTER(DML_GRAPH_EDGE_DESC),
    IntermediateEdgeCount=UINT,
    IntermediateEdges=POINTER(DML_GRAPH_EDGE_DESC),
)


class DML_SCALAR_UNION(ctypes.Union):
    __module__ = "anydml.abi"
    __slots__ = ()
    _fields_ = (
        ("Bytes", ctypes.c_uint8 * 8),
        ("Int8", ctypes.c_int8),
        ("UInt8", ctypes.c_uint8),
        ("Int16", ctypes.c_int16),
        ("UInt16", ctypes.c_uint16),
        ("Int32", c_int32),
        ("UInt32", c_uint32),
        ("Int64", ctypes.c_int64),
        ("UInt64", c_uint64),
        ("Float32", c_float),
        ("Float64", ctypes.c_double),
    )


# The C type of a field's value, or of each element if it is an array.
ELEMENT_TYPES: dict[Kind, Any] = {
    Kind.INPUT: DML_TENSOR_DESC,
    Kind.OUTPUT: DML_TENSOR_DESC,
    Kind.OPERATOR: DML_OPERATOR_DESC,
    Kind.FLOAT: c_float,
    Kind.BOOL: BOOL,
    Kind.ENUM: ENUM,
    Kind.UINT: UINT,
    Kind.INT: c_int32,
    Kind.SCALAR_UNION: DML_SCALAR_UNION,
    Kind.SCALE_BIAS: DML_SCALE_BIAS,
    Kind.SIZE_2D: DML_SIZE_2D,
}


def is_pointer(field: Field) -> bool:
    return field.count is not None or field.is_tensor or field.kind in (Kind.OPERATOR, Kind.SCALE_BIAS)


def require_nestable(kind: type[Operator]) -> None:
    """An activation holds no other operator, so this check also stops a cycle of pointers."""
    if not kind.can_be_nested():
        raise ValidationError("Type", actual=kind.type_name, expected="an activation that can be fused")


def _operator_struct(kind: type[Operator]) -> Any:
    fields: dict[str, Any] = {}
    for field in kind.fields():
        if field.count:
            fields.setdefault(field.count, UINT)
        element = ELEMENT_TYPES[field.kind]
        fields[field.name] = POINTER(element) if is_pointer(field) else element
    return _struct(f"DML_{OLDER_NAMES.get(kind.type_name, kind.type_name)}_OPERATOR_DESC", **fields)


OPERATOR_STRUCTS = {kind.type_value: _operator_struct(kind) for kind in OPERATORS.values()}
COMMON_STRUCTS = (DML_BUFFER_TENSOR_DESC, DML_TENSOR_DESC, DML_OPERATOR_DESC)
_ATTRIBUTE_STRUCTS = (DML_SCALE_BIAS, DML_SIZE_2D, DML_SCALAR_UNION)
_GRAPH_STRUCTS = (
    DML_GRAPH_EDGE_DESC,
    DML_INPUT_GRAPH_EDGE_DESC,
    DML_OUTPUT_GRAPH_EDGE_DESC,
    DML_INTERMEDIATE_GRAPH_EDGE_DESC,
    DML_GRAPH_NODE_DESC,
    DML_OPERATOR_GRAPH_NODE_DESC,
    DML_CONSTANT_DATA_GRAPH_NODE_DESC,
    DML_GRAPH_DESC,
)
STRUCTS = {s.__name__: s for s in (*COMMON_STRUCTS, *_ATTRIBUTE_STRUCTS, *OPERATOR_STRUCTS.values(), *_GRAPH_STRUCTS)}
ALIASES = {
    f"DML_{name}_OPERATOR_DESC": OPERATOR_STRUCTS[kind.type_value]
    for name, kind in OPERATORS.items()
    if name in OLDER_NAMES
}
