"""Writes the Rust crate's generated modules, from the ctypes structs and the header that derive from the operators."""

import ctypes
import enum
import re
import textwrap

from anydml.abi import enums, structs
from anydml.capi.callbacks import Options, Result
from anydml.core.tensor import bit_width
from anydml.schema.fields import Kind
from anydml.schema.operator import OPERATORS
from tools.header import FIELD_TYPES, header_source

WIDTH = 120  # as in rust/rustfmt.toml
NOTICE = "//!\n//! Generated from anydml's declarations by tools/generate.py."

NUMBERS = {
    **{getattr(ctypes, f"c_{u}int{bits}"): f"{u or 'i'}{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
    ctypes.c_float: "f32",
    ctypes.c_double: "f64",
    ctypes.c_void_p: "*const c_void",
    ctypes.c_char_p: "PCSTR",
}
C_NUMBERS = {
    **{f"{u}int{bits}_t": f"{u or 'i'}{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
    "int": "HRESULT",
    "ANYDML_BOOL": "BOOL",
    "size_t": "usize",
    "char": "c_char",
    "void": "c_void",
}


def from_ctypes(kind):
    if issubclass(kind, ctypes.Array):
        return f"[{from_ctypes(kind._type_)}; {kind._length_}]"
    if issubclass(kind, ctypes._Pointer):
        return f"*const {from_ctypes(kind._type_)}"
    return NUMBERS.get(kind, kind.__name__)


def from_c(c_type):
    const, name, stars = re.fullmatch(r"(const )?(?:struct )?(\w+) ?(\**)", c_type.strip()).groups()
    depth = len(stars) - name.startswith("IDML")  # In windows-sys, an interface's name stands for a pointer to it.
    pointers = "*mut " * (depth - 1) + ("*const " if const else "*mut ") if depth else ""
    return pointers + C_NUMBERS.get(name, name)


def declaration_from_c(declaration):
    c_type, name = re.fullmatch(r"\s*(.*?)(\w+)\s*", declaration).groups()
    return f"{name}: {from_c(c_type)}"


def field_type(struct_name, field, kind):
    c_type = FIELD_TYPES.get((struct_name, field))
    return from_c(c_type) if c_type else from_ctypes(kind)


def enum_source(name, kind):
    members = [f"pub const {enums.PREFIXES[kind]}{key}: {name} = {int(n)};" for key, n in kind.__members__.items()]
    return "\n".join([f"pub type {name} = {'u32' if issubclass(kind, enum.Flag) else 'i32'};", *members])


def record_source(keyword, name, declarations):
    fields = "".join(f"    pub {declaration},\n" for declaration in declarations)
    return f"#[repr(C)]\n#[derive(Clone, Copy)]\npub {keyword} {name} {{\n{fields}}}"


def struct_source(name, struct):
    declarations = [f"{field}: {field_type(name, field, kind)}" for field, kind in struct._fields_]
    return record_source("union" if issubclass(struct, ctypes.Union) else "struct", name, declarations)


def wrapped(text, indent, hanging=""):
    """Breaks lines at spaces, but not at a `~`, which becomes a space."""
    return textwrap.fill(text, WIDTH, initial_indent=indent, subsequent_indent=indent + hanging).replace("~", " ")


def layout_source(name, struct):
    offsets = ", ".join(f"{field}:~{getattr(struct, field).offset}" for field, _ in struct._fields_)
    return wrapped(f"{name}:~{ctypes.sizeof(struct)} {{~{offsets}~}}", "    ", hanging="    ")


def function_source(comment, result, name, parameters):
    """Lays the function out as rustfmt does: on one line if it fits, and otherwise a parameter to a line."""
    parameters = [] if parameters == "void" else list(map(declaration_from_c, parameters.split(",")))
    end = ");" if result == "void " else f") -> {from_c(result)};"
    source = f"    pub fn {name}({', '.join(parameters)}{end}"
    if len(source) > WIDTH:
        lines = "".join(f"        {parameter},\n" for parameter in parameters)
        source = f"    pub fn {name}(\n{lines}    {end}"
    return wrapped(" ".join(comment.split()), "    /// ") + "\n" + source


def library_items(header):
    """The types and the functions that anydml.h adds to DirectML's."""
    for name in re.findall(r"^typedef struct (anydml_\w+) \1;", header, re.MULTILINE):
        yield f"#[repr(C)]\npub struct {name} {{\n    _opaque: [u8; 0],\n}}"
    for body, name in re.findall(r"^typedef struct \{([^}]*)\} (anydml_\w+);", header, re.MULTILINE):
        declarations = re.sub(r"/\*.*?\*/", "", body, flags=re.DOTALL).split(";")[:-1]
        yield record_source("struct", name, map(declaration_from_c, declarations))
    functions = re.findall(r"^(?:/\*([^/]*)\*/\n)?(\w[\w *]*?)(anydml_\w+)\(([^)]*)\);", header, re.MULTILINE)
    yield 'extern "C" {\n' + "\n\n".join(function_source(*function) for function in functions) + "\n}"


def sys_source():
    header = header_source()
    limits = re.findall(r"^#define (DML_\w+) (\d+)u$", header, re.MULTILINE)
    results = [f"pub const ANYDML_{result.name}: HRESULT = 0x{result % 2**32:08X}_u32 as i32;" for result in Result]
    data_types = [f'    (DML_TENSOR_DATA_TYPE_{t.name}, "{t.name}", {bit_width(t)}),\n' for t in enums.DATA_TYPES]
    items = [
        f"//! DirectML's constants and structs, and the types and functions of `anydml.h`.\n{NOTICE}",
        "use std::ffi::{c_char, c_void};",
        "use super::{IDMLOperator, BOOL, HRESULT, PCSTR};",
        "\n".join(f"pub const {name}: u32 = {value};" for name, value in limits),
        *(enum_source(*item) for item in enums.ENUMS.items()),
        *(struct_source(*item) for item in structs.STRUCTS.items()),
        *(f"pub type {alias} = {struct.__name__};" for alias, struct in structs.ALIASES.items()),
        "\n".join(results),
        *library_items(header),
        "/// Each data type, with its name and its width in bits.\n"
        f"pub(crate) const DATA_TYPES: &[(DML_TENSOR_DATA_TYPE, &str, u64)] = &[\n{''.join(data_types)}];",
        "assert_layouts! {\n"
        + "\n".join(layout_source(*item) for item in (structs.STRUCTS | {"anydml_options": Options}).items())
        + "\n}",
        "default_to_zeros! {\n" + wrapped(" ".join(structs.STRUCTS), "    ") + "\n}",
    ]
    return "\n\n".join(items) + "\n"


def operator_source(name, kind):
    def tensors(role):
        fields = [field for field in kind.fields() if field.kind is role]
        return ", ".join(f"{field.name}[{field.count}]" if field.count else field.name for field in fields)

    struct = structs.OPERATOR_STRUCTS[kind.type_value].__name__
    signature = wrapped(f"({tensors(Kind.INPUT)}) -> ({tensors(Kind.OUTPUT)});", 8 * " ", hanging=" ")
    return f"    DML_OPERATOR_{name}:\n        {struct}\n{signature}\n"


def operators_source():
    operators = "".join(operator_source(*item) for item in OPERATORS.items())
    about = "//! Each operator's type, its struct, and its input and output tensors in the order of their buffers."
    return f"{about}\n{NOTICE}\n\noperators! {{\n{operators}}}\n"
