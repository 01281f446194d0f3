"""The headers that stand in for Microsoft's, and what `anydml config --directml` says when something is missing."""

import pytest
from typer.testing import CliRunner

from anydml.cli import app
from tests.support.c_programs import WARNINGS, asserting, build


def check(name, flags, source):
    build(name, *WARNINGS, *flags, "-fsyntax-only", "-x", "c++", "-", source=source)


def test_every_struct_and_value_is_directmls(catalogue, cflags):
    facts = [f"{name} == {value}" for kind in catalogue["enums"].values() for name, value in kind["values"].items()]
    for name, struct in catalogue["structs"].items():
        facts.append(f"sizeof({name}) == {struct['sizeof']}")
        for field in struct["fields"]:
            facts.append(f"offsetof({name}, {field['name']}) == {field['offset']}")
            facts.append(f"std::is_same_v<decltype({name}::{field['name']}), {field['ctype']}>")
    check("g++", cflags, f"#include <DirectML.h>\n{asserting(facts)}")


def test_a_directml_h_on_the_include_path_is_preferred(cflags, tmp_path):
    (tmp_path / "DirectML.h").write_text("constexpr bool is_the_users = true;")
    check("g++", [*cflags, f"-isystem{tmp_path}"], f"#include <directml.h>\n{asserting(['is_the_users'])}")


@pytest.mark.parametrize("name", ["g++", "clang++"])
def test_the_habits_of_windows_programs_compile(name, cflags):
    source = """
        #include <Windows.h>
        #include <dxgi1_6.h>
        #include <wrl.h>
        #include <wil/resource.h>
        #include <anydml.h>
        #include <DirectML.h>

        // A port to WSL declares the IIDs itself, and DirectMLX defines this function.
        WINADAPTER_IID(IDMLDevice, 0x6dbd6437, 0x96fd, 0x423f, 0xa9, 0x8c, 0xae, 0x5e, 0x7c, 0x2a, 0x57, 0x3f);
        inline UINT64 DMLCalcBufferTensorSize(DML_TENSOR_DATA_TYPE, UINT, const UINT *, const UINT *) { return 0; }

        struct Properties : D3D12_HEAP_PROPERTIES {};
        void use(const D3D12_HEAP_PROPERTIES *, UINT64);
        HRESULT run() try {
            use(&Properties(), DMLCalcBufferTensorSize(DML_TENSOR_DATA_TYPE_INT8, 0, nullptr, nullptr));
            Microsoft::WRL::ComPtr<IDMLDevice> device;
            RETURN_IF_FAILED(DMLCreateDevice(nullptr, DML_CREATE_DEVICE_FLAG_NONE, IID_PPV_ARGS(&device)));
            return S_OK;
        } CATCH_RETURN()
    """
    quiet = ["-w"] if name == "g++" else []  # g++ warns of the temporary's address, and no flag names that warning.
    check(name, [*cflags, *quiet], source)


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("ANYDML_DIRECTX_HEADERS", "Install Debian's directx-headers-dev"),
        ("CXX", "The C++ compiler is '/missing', which is not found"),
    ],
)
def test_it_says_what_to_install(variable, words, monkeypatch):
    monkeypatch.setenv(variable, "/missing")
    result = CliRunner().invoke(app, ["config", "--directml", "--cflags", "--libs"], catch_exceptions=False)
    assert result.exit_code == 1 and not result.stdout and words in result.output
