"""anydml.h, as compilers see it, against the public catalogue of DirectML's structs."""

import pytest

from anydml import abi
from anydml.schema.operator import OPERATORS
from tests.support.c_programs import (
    E_FAIL,
    E_INVALIDARG,
    E_OUTOFMEMORY,
    INCLUDE,
    UNSUPPORTED,
    WARNINGS,
    asserting,
    build,
    run_bare,
)

HEADER = "#include <anydml.h>\n"
STRUCTS = ["DML_BUFFER_TENSOR_DESC", "DML_TENSOR_DESC", "DML_OPERATOR_DESC", "DML_SCALE_BIAS", "DML_SIZE_2D"]
STRUCTS += ["DML_SCALAR_UNION", *(getattr(abi, f"DML_{name}_OPERATOR_DESC").__name__ for name in OPERATORS)]
STRUCTS += [name for name in abi.__all__ if "_GRAPH_" in name and name.endswith("_DESC")]


def check(source, standard="c++11", *flags):
    name, language = ("c++", "c++") if "++" in standard else ("cc", "c")
    build(name, f"-std={standard}", *WARNINGS, *flags, INCLUDE, "-fsyntax-only", "-x", language, "-", source=source)


@pytest.mark.parametrize("standard", ["c11", "c2x", "c++11", "c++20"])
def test_it_compiles_twice_over_without_a_warning(standard):
    check(2 * HEADER + "DML_GRU_OPERATOR_DESC gru; struct DML_TENSOR_DESC tensor; UINT64 size = TRUE;", standard)


def test_every_field_and_value_is_directmls(catalogue):
    facts = [f"{name} == {value}" for name, value in catalogue["constants"].items()]
    for kind in catalogue["enums"].values():
        facts += [f"{name} == {value}" for name, value in kind["values"].items() if name in abi.__all__]
    for name in STRUCTS:
        facts.append(f"sizeof({name}) == {catalogue['structs'][name]['sizeof']}")
        for field in catalogue["structs"][name]["fields"]:
            facts.append(f"offsetof({name}, {field['name']}) == {field['offset']}")
            facts.append(f"std::is_same<decltype({name}::{field['name']}), {field['ctype']}>::value")
    facts.append("std::is_same<DML_SCATTER_ELEMENTS_OPERATOR_DESC, DML_SCATTER_OPERATOR_DESC>::value")
    narrow = "using BYTE = uint8_t; using INT8 = int8_t; using UINT8 = uint8_t; using INT16 = int16_t;"
    narrow += "using UINT16 = uint16_t; using DOUBLE = double; using SIZE_T = size_t;"
    check(f"#include <type_traits>\n{HEADER}{narrow}{asserting(facts)}")


def test_the_results_are_hresults():
    results = {"FAIL": E_FAIL, "INVALIDARG": E_INVALIDARG, "OUTOFMEMORY": E_OUTOFMEMORY, "UNSUPPORTED": UNSUPPORTED}
    check(HEADER + asserting(f"ANYDML_E_{name} == {value - 2**32}" for name, value in results.items()))


@pytest.mark.parametrize(("name", "language"), [("cc", "c"), ("c++", "c++")])
def test_the_size_of_a_buffer_tensor(name, language, tmp_path):
    """The size reaches the last element, and is rounded up to a multiple of 4. It is 0 where there is none."""
    sizes = {
        ("FLOAT32", (2, 3, 4), None): 96,
        ("FLOAT16", (3, 1, 1), None): 8,
        ("INT64", (2, 3, 4), (0, 10, 2)): 8 * (20 + 6 + 1),
        ("UINT4", (1, 3, 3), None): 8,
        ("UINT8", (2**16, 2**16, 3), None): 3 * 2**32,
        ("FLOAT32", (2, 0, 4), None): 0,
        ("FLOAT64", (2**31, 2**31, 2**31), None): 0,
        ("UNKNOWN", (1, 1, 1), None): 0,
    }
    body = ""
    for kind, shape, strides in sizes:
        arrays = f"UINT shape[] = {{{str(shape)[1:-1]}}}, strides[] = {{{str(strides or (0, 0))[1:-1]}}};"
        size = f"DMLCalcBufferTensorSize(DML_TENSOR_DATA_TYPE_{kind}, 3, shape, {int(bool(strides))} ? strides : 0)"
        body += f'{{ {arrays} printf("%" PRIu64 " ", {size}); }}'
    source = f"{HEADER}#include <inttypes.h>\n#include <stdio.h>\nint main(void) {{ {body} }}"
    build(name, *WARNINGS, INCLUDE, "-x", language, "-", "-o", tmp_path / "app", source=source)
    assert list(map(int, run_bare(tmp_path / "app").stdout.split())) == list(sizes.values())


def test_flags_combine_in_cpp_also_within_extern_c():
    check(
        f'extern "C" {{\n{HEADER}}}\n'
        "constexpr DML_EXECUTION_FLAGS two = DML_EXECUTION_FLAG_DESCRIPTORS_VOLATILE | DML_EXECUTION_FLAGS(1);"
        "void own(DML_BUFFER_TENSOR_DESC &tensor) { tensor.Flags |= DML_TENSOR_FLAG_OWNED_BY_DML; }"
        + asserting(["two == 5", "(two & ~DML_EXECUTION_FLAG_DESCRIPTORS_VOLATILE) == 1"])
    )


@pytest.mark.parametrize("flag", ["-fshort-enums", "-fpack-struct"])
def test_another_layout_does_not_compile(flag):
    with pytest.raises(AssertionError, match=r"static.assert(ion)? failed"):
        check(HEADER, "c11", flag)


@pytest.mark.parametrize("sign", ["ANYDML_NO_WINDOWS_TYPES", "DEFINE_ENUM_FLAG_OPERATORS(type)"])
def test_windows_types_can_come_from_elsewhere(sign):
    check(f"#define {sign}\ntypedef unsigned BOOL;\n{HEADER}", "c11")


def test_microsofts_definitions_serve_where_they_came_first():
    """A stand-in for an early DirectML.h, which has its guard and lacks most operators."""
    microsofts = """
        #define DIRECTML_H
        typedef unsigned UINT, BOOL;
        static const UINT DML_TENSOR_DIMENSION_COUNT_MAX = 5;
        enum DML_TENSOR_DATA_TYPE { DML_TENSOR_DATA_TYPE_UNKNOWN };
        enum DML_EXECUTION_FLAGS { DML_EXECUTION_FLAG_NONE };
        enum DML_OPERATOR_TYPE { DML_OPERATOR_INVALID, DML_OPERATOR_ELEMENT_WISE_IDENTITY };
        struct DML_BUFFER_TENSOR_DESC {
            int DataType, Flags; UINT DimensionCount; const UINT *Sizes, *Strides;
            unsigned long long TotalTensorSizeInBytes; UINT GuaranteedBaseOffsetAlignment;
        };
        struct DML_TENSOR_DESC { int Type; const void *Desc; };
        struct DML_OPERATOR_DESC { DML_OPERATOR_TYPE Type; const void *Desc; };
    """
    use = 'DML_OPERATOR_DESC desc = {DML_OPERATOR_ELEMENT_WISE_IDENTITY, 0}; int r = anydml_compile("cpu", &desc, 0);'
    check(microsofts + HEADER + use)
