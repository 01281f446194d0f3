"""The module `sys`, against the public catalogue of DirectML's structs and against anydml.h."""

import re

from anydml.capi import building
from anydml.schema.operator import OPERATORS
from tests.support.cargo import CRATE

SOURCE = (CRATE / "src/sys/generated.rs").read_text()
# As windows-sys spells them.
TYPES = {"UINT": "u32", "INT": "i32", "FLOAT": "f32", "DOUBLE": "f64", "SIZE_T": "usize", "BYTE": "u8"}
TYPES |= {f"{u}INT{bits}": f"{u.lower() or 'i'}{bits}" for u in ("", "U") for bits in (8, 16, 32, 64)}
TYPES |= {"void": "c_void", "const char*": "PCSTR", "IDMLOperator*": "IDMLOperator", "BYTE[8]": "[u8; 8]"}


def in_rust(c_type):
    return TYPES.get(c_type) or (f"*const {in_rust(c_type[6:-1])}" if c_type.endswith("*") else c_type)


def test_the_structs_have_directmls_fields(catalogue):
    structs = re.findall(r"pub (?:struct|union) (DML_\w+) \{(.*?)\}", SOURCE, re.DOTALL)
    assert len(structs) > len(OPERATORS)
    for name, body in structs:
        expected = [(field["name"], in_rust(field["ctype"])) for field in catalogue["structs"][name]["fields"]]
        assert re.findall(r"pub (\w+): (.*),", body) == expected


def test_the_enums_have_directmls_values_and_only_flags_are_unsigned(catalogue):
    members = re.findall(r"pub const (\w+): (DML_\w+) = (\d+);", SOURCE)
    assert len(members) > len(OPERATORS)
    for name, kind, value in members:
        assert catalogue["enums"][kind]["values"][name] == int(value)
        assert f"pub type {kind} = {'u32' if kind.endswith('_FLAGS') else 'i32'};" in SOURCE


def test_every_name_of_the_c_library_is_there():
    header = (building.INCLUDE / "anydml.h").read_text()
    names = set(re.findall(r"\b(?:anydml_\w+|ANYDML_OK|ANYDML_E_\w+)", header))
    assert names == set(re.findall(r"pub (?:fn|struct|const) (anydml_\w+|ANYDML_\w+)", SOURCE))
