"""Writes serialized graphs with the flatbuffers package, from the C structs of their operators."""

import ctypes
import struct

import flatbuffers

from anydml import abi
from anydml.schema.fields import Kind

# The AttributeFieldVariant of each C type, alone and in an array.
VARIANTS = {ctypes.c_uint32: (3, 7), ctypes.c_int32: (5, 8), ctypes.c_float: (6, 9), abi.DML_SIZE_2D: (11, None)}


class Writer:
    """Each method returns an offset. A table's fields are offsets, None, or pairs of a Builder's type and a number."""

    def __init__(self):
        self.builder = flatbuffers.Builder()

    def table(self, *fields):
        self.builder.StartObject(len(fields))
        for number, field in enumerate(fields):
            if isinstance(field, tuple):
                getattr(self.builder, f"Prepend{field[0]}Slot")(number, field[1], 0)
            elif field is not None:
                self.builder.PrependUOffsetTRelativeSlot(number, field, 0)
        return self.builder.EndObject()

    def union(self, variant, value, before=(), after=()):
        return self.table(*before, ("Uint8", variant), value, *after)

    def string(self, text):
        return self.builder.CreateSharedString(text)

    def vector(self, offsets):
        offsets = list(offsets)
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def strings(self, texts):
        return self.vector(map(self.string, texts))

    def raw(self, data, count=None):
        """A struct, or with `count` a vector."""
        self.builder.Prep(4, len(data))
        for byte in reversed(data if count is None else struct.pack("<I", count) + data):
            self.builder.PrependByte(byte)
        return self.builder.Offset()

    def tensor(self, tensor):
        sizes, strides = (
            v and self.raw(struct.pack(f"<{len(v)}I", *v), len(v)) for v in (tensor.Sizes, tensor.Strides)
        )
        data_type = self.string(f"DML_TENSOR_DATA_TYPE_{tensor.DataType.name}")
        return self.table(data_type, sizes, strides, ("Uint64", tensor.TotalTensorSizeInBytes))

    def attributes(self, desc):
        outer, fields = abi.to_struct(desc), {field.name: field for field in desc.fields()}
        body = getattr(abi, f"DML_{desc.type_name}_OPERATOR_DESC").from_address(outer.Desc)
        values = []
        for name, c_type in body._fields_:
            if name not in fields or not fields[name].is_tensor:
                data = ctypes.string_at(
                    ctypes.addressof(body) + getattr(type(body), name).offset, ctypes.sizeof(c_type)
                )
                variant, value = self._value(fields.get(name), getattr(desc, name, 0), c_type, data)
                values.append(self.union(variant, value, [self.string(name)]))
        return self.vector(values)

    def _value(self, field, value, c_type, data):
        kind = field and field.kind
        if value is None:
            return int(kind is Kind.OPERATOR), None  # as ONNX Runtime writes them
        if kind is Kind.OPERATOR:
            return (
                (2, self.table(self.vector(map(self.activation, value))))
                if field.count
                else (1, self.activation(value))
            )
        if kind is Kind.SCALE_BIAS:
            return 10, self.raw(struct.pack("<2f", *value))
        if kind is Kind.SCALAR_UNION:
            return 12, self.union(1, self.raw(data))
        if field and field.count:
            return VARIANTS[c_type._type_][1], self.table(
                self.raw(bytes((c_type._type_ * len(value))(*value)), len(value))
            )
        if kind is Kind.BOOL and field.name.startswith("Use"):  # the older ones are UINT
            return 13, self.raw(data[:1])
        return 3 if kind in (Kind.BOOL, Kind.ENUM) else VARIANTS[c_type][0], self.raw(data)

    def activation(self, desc):
        return self.table(self.string(desc.to_json()["type"]), self.attributes(desc))

    def operator(self, desc):
        sides = (self.vector(map(self.tensor, desc.tensors(kind).values())) for kind in (Kind.INPUT, Kind.OUTPUT))
        return self.table(self.string(desc.to_json()["type"]), *sides, self.attributes(desc))

    def node(self, name, content, inputs, outputs):
        """`content` is a description, a constant's bytes, or the name of its file."""
        if isinstance(content, str):
            kind, desc = 2, self.union(1, self.table(self.string(content)))
        elif isinstance(content, bytes):
            kind, desc = 2, self.union(2, self.table(self.builder.CreateByteVector(content)))
        else:
            kind, desc = 1, self.operator(content)
        return self.union(kind, desc, after=[self.string(name), self.strings(inputs), self.strings(outputs)])

    def graph(self, nodes, inputs, outputs):
        """The whole file."""
        self.builder.Finish(self.table(self.vector(nodes), self.strings(inputs), self.strings(outputs)))
        return bytes(self.builder.Output())


def serialize(nodes, inputs, outputs):
    """`nodes` maps each name to its content, and the names of its input edges and of its output edges."""
    writer = Writer()
    return writer.graph([writer.node(name, *node) for name, node in nodes.items()], inputs, outputs)
