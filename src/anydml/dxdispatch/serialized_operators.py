"""The operators of a serialized graph. As in DxDispatch, tensors and attributes are matched by position."""

import enum
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from anydml.core.enums import TensorFlags
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import NUMPY_TYPES, TensorDesc, to_data_type
from anydml.core.values import to_tuple
from anydml.dxdispatch.flatbuffer import FlatBufferTable
from anydml.schema.fields import Field, Kind
from anydml.schema.json.descriptions import find_operator
from anydml.schema.operator import Operator

# The fields of each table, in the schema's order. A union has two: its type, and then its value.
OPERATOR_TYPE, OPERATOR_INPUTS, OPERATOR_OUTPUTS, OPERATOR_ATTRIBUTES = range(4)
TENSOR_DATA_TYPE, TENSOR_SIZES, TENSOR_STRIDES, TENSOR_TOTAL_SIZE = range(4)
ATTRIBUTE_NAME, ATTRIBUTE_VARIANT, ATTRIBUTE_VALUE = range(3)
ACTIVATION_TYPE, ACTIVATION_ATTRIBUTES = range(2)
SCALAR_VARIANT, SCALAR_VALUE = range(2)
ARRAY_DATA = 0
SCALAR_AS_BYTES = 1


class Variant(enum.IntEnum):
    """What an attribute holds."""

    NONE = 0
    Activation = 1
    ActivationArray = 2
    UInt32 = 3
    UInt64 = 4
    Int32 = 5
    Float32 = 6
    UIntArray = 7
    IntArray = 8
    FloatArray = 9
    ScaleBias = 10
    Size2D = 11
    ScalarUnionData = 12
    Bool = 13


_SINGLE_VARIANTS = {
    Kind.OPERATOR: [Variant.Activation],
    Kind.FLOAT: [Variant.Float32],
    Kind.BOOL: [Variant.Bool, Variant.UInt32],  # the older operators have the second
    Kind.ENUM: [Variant.UInt32],
    Kind.UINT: [Variant.UInt32],
    Kind.INT: [Variant.Int32],
    Kind.SCALAR_UNION: [Variant.ScalarUnionData],
    Kind.SCALE_BIAS: [Variant.ScaleBias],
    Kind.SIZE_2D: [Variant.Size2D],
}
_ARRAY_VARIANTS = {
    Kind.OPERATOR: [Variant.ActivationArray],
    Kind.FLOAT: [Variant.FloatArray],
    Kind.UINT: [Variant.UIntArray],
    Kind.INT: [Variant.IntArray],
}
_NUMBERS = {Variant.UInt32: "I", Variant.Int32: "i", Variant.Float32: "f", Variant.Bool: "B"}
_PAIRS = {Variant.ScaleBias: "ff", Variant.Size2D: "II"}
_ARRAYS = {Variant.UIntArray: "I", Variant.IntArray: "i", Variant.FloatArray: "f"}


def read_operator(
    table: FlatBufferTable, inputs: Sequence[str], outputs: Sequence[str], owned: Collection[str]
) -> Operator:
    """`inputs` and `outputs` name the edge of each slot, or are empty where the tensor is absent."""
    kind = find_operator(table.string(OPERATOR_TYPE), "type")
    try:
        values = _tensors(kind, Kind.INPUT, inputs, table.tables(OPERATOR_INPUTS), owned)
        values |= _tensors(kind, Kind.OUTPUT, outputs, table.tables(OPERATOR_OUTPUTS), ())
        return _with_attributes(kind, values, table.tables(OPERATOR_ATTRIBUTES))
    except ValidationError as error:
        raise error.within(kind.type_name) from None


def _tensors(
    kind: type[Operator], side: Kind, edges: Sequence[str], tables: Iterator[FlatBufferTable], owned: Collection[str]
) -> dict[str, Any]:
    def read(name: str, edge: str) -> TensorDesc | None:
        if not edge:
            return None
        if (table := next(tables, None)) is None:
            raise ValidationError(name, verb="has", actual="an edge but no tensor", expected="both or neither")
        try:
            return _tensor(table, TensorFlags.OWNED_BY_DML if edge in owned else TensorFlags.NONE)
        except ValidationError as error:
            raise error.within(None, name) from None

    fields = [field for field in kind.fields() if field.kind is side]
    extra = len(edges) - len(fields)  # extra edges belong to the array field, of which a side has at most one
    if extra < 0 or (extra and not any(field.count for field in fields)):
        why = "There is one for each tensor field, which is empty where the tensor is absent."
        raise ValidationError(
            f"{side.name.lower()}Names", verb="has length", actual=len(edges), expected=len(fields), why=why
        )
    remaining = iter(edges)
    tensors: dict[str, Any] = {}
    for field in fields:
        if field.count:
            tensors[field.name] = [read(f"{field.name}[{i}]", next(remaining)) for i in range(1 + extra)]
        else:
            tensors[field.name] = read(field.name, next(remaining))
    return tensors


def _tensor(table: FlatBufferTable, flags: TensorFlags) -> TensorDesc:
    sizes = to_tuple(table.array(TENSOR_SIZES, "I"), "Sizes")
    strides = to_tuple(table.array(TENSOR_STRIDES, "I"), "Strides")
    return TensorDesc(
        DataType=table.string(TENSOR_DATA_TYPE),
        Sizes=sizes,
        Strides=strides or None,
        Flags=flags,
        TotalTensorSizeInBytes=table.number(TENSOR_TOTAL_SIZE, "Q"),
    )


def _with_attributes(kind: type[Operator], tensors: dict[str, Any], attributes: Iterator[FlatBufferTable]) -> Operator:
    """The count of an array is an attribute too, where the C struct has it."""
    values: dict[str, Any] = dict(tensors)
    counts: dict[str, int] = {}
    for field in kind.fields():
        if field.count and field.count not in counts:
            counts[field.count] = _value(next(attributes, None), field.count, _SINGLE_VARIANTS[Kind.UINT])
        if not field.is_tensor:
            values[field.name] = _attribute(next(attributes, None), field, values)
        if field.count and (length := len(values[field.name])) != counts[field.count]:
            raise ValidationError(
                field.name, verb="has length", actual=length, expected=f"{counts[field.count]}, its {field.count}"
            )
    return kind(**values)


def _attribute(table: FlatBufferTable | None, field: Field, earlier: dict[str, Any]) -> Any:
    if field.optional and not (table and table.number(ATTRIBUTE_VARIANT, "B") and table.has(ATTRIBUTE_VALUE)):
        return None  # ONNX Runtime writes the variant of an absent activation, and no value
    value = _value(table, field.name, (_ARRAY_VARIANTS if field.count else _SINGLE_VARIANTS)[field.kind])
    if field.typed_by:
        return np.frombuffer(value, NUMPY_TYPES[to_data_type(earlier[field.typed_by], field.typed_by)])[0].item()
    return value


def _value(table: FlatBufferTable | None, name: str, allowed: Sequence[Variant]) -> Any:
    variant = table.number(ATTRIBUTE_VARIANT, "B") if table else Variant.NONE
    if table is None or variant not in allowed:
        actual = Variant(variant).name if variant in list(Variant) else f"variant {variant}"
        raise ValidationError(name, verb="holds", actual=actual if variant else "nothing", expected=allowed[0].name)
    if variant in _NUMBERS:
        return table.member(ATTRIBUTE_VALUE, _NUMBERS[variant])[0]
    if variant in _PAIRS:
        return table.member(ATTRIBUTE_VALUE, _PAIRS[variant])
    value = table.table(ATTRIBUTE_VALUE)
    if variant in _ARRAYS:
        return to_tuple(value.array(ARRAY_DATA, _ARRAYS[variant]), name)
    if variant == Variant.Activation:
        return _activation(value, name)
    if variant == Variant.ActivationArray:
        return [_activation(item, f"{name}[{i}]") for i, item in enumerate(value.tables(ARRAY_DATA))]
    if value.number(SCALAR_VARIANT, "B") != SCALAR_AS_BYTES:
        raise ValidationError(name, verb="holds", actual="another kind of scalar", expected="a ByteArray")
    return value.member(SCALAR_VALUE, "8s")[0]


def _activation(table: FlatBufferTable, name: str) -> Operator:
    try:
        kind = find_operator(table.string(ACTIVATION_TYPE), "Type")
        if not kind.can_be_nested():  # an activation holds no other operator, so this ends the recursion
            raise ValidationError("Type", actual=kind.type_name, expected="an activation that can be fused")
        return _with_attributes(kind, {}, table.tables(ACTIVATION_ATTRIBUTES))
    except ValidationError as error:
        raise error.within(None, name) from None
