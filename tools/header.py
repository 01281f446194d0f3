"""Fills in anydml.h.in from the operators' declarations, by way of the ctypes structs that derive from them."""

import ctypes
import enum
import string
from pathlib import Path

from anydml.abi import enums, structs
from anydml.capi.callbacks import Options, Result
from anydml.core.enums import c_name
from anydml.core.tensor import bit_width
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS

NUMBERS = {
    **{getattr(ctypes, f"c_{u}int{bits}"): f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64)},
    ctypes.c_float: "float",
    ctypes.c_double: "double",
    ctypes.c_void_p: "const void *",
    ctypes.c_char_p: "const char *",
}
# The C types of the fields whose ctypes types do not tell them, such as enums.
FIELD_TYPES = {
    ("DML_BUFFER_TENSOR_DESC", "DataType"): "DML_TENSOR_DATA_TYPE",
    ("DML_BUFFER_TENSOR_DESC", "Flags"): "DML_TENSOR_FLAGS",
    ("DML_TENSOR_DESC", "Type"): "DML_TENSOR_TYPE",
    ("DML_OPERATOR_DESC", "Type"): "DML_OPERATOR_TYPE",
    ("DML_GRAPH_EDGE_DESC", "Type"): "DML_GRAPH_EDGE_TYPE",
    ("DML_GRAPH_NODE_DESC", "Type"): "DML_GRAPH_NODE_TYPE",
    ("DML_OPERATOR_GRAPH_NODE_DESC", "Operator"): "IDMLOperator *",
    ("DML_CONSTANT_DATA_GRAPH_NODE_DESC", "DataSize"): "size_t",
} | {
    (structs.OPERATOR_STRUCTS[kind.type_value].__name__, field.name): c_name(field.enum)
    if field.enum
    else "ANYDML_BOOL"
    for kind in OPERATORS.values()
    for field in kind.fields()
    if field.enum or field.kind is Kind.BOOL
}
RESULT_NOTES = {
    Result.E_FAIL: "anything else, as when Python cannot start",
    Result.E_INVALIDARG: "a description, a buffer or another argument is refused",
    Result.E_UNSUPPORTED: "DXGI_ERROR_UNSUPPORTED: this machine cannot use that device",
}


def enum_source(name, kind):
    prefix = enums.PREFIXES[kind]
    members = "".join(f"    {prefix}{member} = {int(value)},\n" for member, value in kind.__members__.items())
    flags = f"\nANYDML_FLAGS({name})" if issubclass(kind, enum.Flag) else ""
    return f"typedef ANYDML_ENUM({name}) {{\n{members}}} {name};{flags}"


def type_source(kind):
    if issubclass(kind, ctypes._Pointer):
        return f"const {type_source(kind._type_)} *"
    return NUMBERS.get(kind, kind.__name__)


def field_source(struct_name, field, kind):
    if issubclass(kind, ctypes.Array):
        return f"{type_source(kind._type_)} {field}[{kind._length_}]"
    return f"{FIELD_TYPES.get((struct_name, field)) or type_source(kind)} {field}".replace("* ", "*")


def struct_source(name, struct):
    fields = "".join(f"    {field_source(name, *field)};\n" for field in struct._fields_)
    return f"typedef {'union' if issubclass(struct, ctypes.Union) else 'struct'} {name} {{\n{fields}}} {name};"


def layout_source(struct):
    name = struct.__name__
    facts = [f"offsetof({name}, {field}) == {getattr(struct, field).offset}" for field, _ in struct._fields_[1:]]
    return "\n".join(f"ANYDML_ASSERT({fact});" for fact in [f"sizeof({name}) == {ctypes.sizeof(struct)}", *facts])


def result_source(result):
    value = f"((int){result % 2**32:#010X}u)".replace("0X", "0x") if result else "0"
    comment = f" /* {RESULT_NOTES[result]} */" if result in RESULT_NOTES else ""
    return f"#define ANYDML_{result.name} {value}{comment}"


def header_source():
    definitions = [enum_source(*item) for item in enums.ENUMS.items()]
    definitions += [struct_source(*item) for item in structs.STRUCTS.items()]
    definitions += [f"typedef {struct.__name__} {alias};" for alias, struct in structs.ALIASES.items()]
    operators = [struct for struct in structs.STRUCTS.values() if struct not in structs.COMMON_STRUCTS]
    enum_sizes = [f"ANYDML_ASSERT(sizeof({name}) == {ctypes.sizeof(structs.ENUM)});" for name in enums.ENUMS]
    bits = {int(kind): bit_width(kind) for kind in enums.DATA_TYPES}
    template = Path(__file__).with_name("anydml.h.in").read_text(encoding="utf-8")
    return string.Template(template).safe_substitute(
        definitions="\n\n".join(definitions),
        operator_layouts="\n".join(enum_sizes + list(map(layout_source, operators))),
        common_layouts="\n".join(map(layout_source, structs.COMMON_STRUCTS)),
        results="\n".join(map(result_source, Result)),
        bits_by_type=", ".join(str(bits.get(value, 0)) for value in range(max(bits) + 1)),
        options_size=ctypes.sizeof(Options),
    )
