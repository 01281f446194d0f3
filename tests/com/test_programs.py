"""Whole DirectML programs. The cases in the folder `cases` check themselves, and print their names as they pass."""

import ctypes
import re
import shlex
from pathlib import Path

import pytest

from tests.support.c_programs import WARNINGS, build, compiler, in_a_shell, run_bare
from tests.support.paths import ROOT

CASES = sorted(Path(__file__).with_name("cases").glob("*.cpp"))
EXAMPLE = ROOT / "examples/directml_program.cpp"


def linker_flags():
    """From the command, since this process has another sys.path, for which the library would be built again."""
    return shlex.split(in_a_shell("anydml config --directml --libs", ROOT))


def build_cases(name, flags, program):
    source = "".join(f'#include "{file}"\n' for file in CASES)
    arguments = ["-x", "c++", "-", "-x", "none", *linker_flags(), "-o", program]
    build(name, *WARNINGS, *flags, *arguments, source=source)


def run_cases(program):
    for file in CASES:
        result = run_bare(program, f"cases/{file.name}")
        assert result.stdout.split() == re.findall(r"^CASE\((\w+)\)", file.read_text(), re.MULTILINE)
        if file.stem == "refusals":
            assert "\nanydml: ID3D12GraphicsCommandList::Dispatch: This method is not implemented.\n" in result.stderr
            assert "Sanitizer" not in result.stderr
        else:
            assert not result.stderr


def test_the_cases(cflags, tmp_path):
    build_cases("g++", cflags, tmp_path / "app")
    run_cases(tmp_path / "app")


@pytest.mark.slow
@pytest.mark.parametrize(("sanitizers", "sign"), [("address,undefined", b"__asan_report"), ("thread", b"__tsan_read")])
def test_the_cases_and_the_library_under_the_sanitizers(sanitizers, sign, cflags, tmp_path, monkeypatch):
    flags = ["-g", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    monkeypatch.setenv("CC", " ".join([compiler("clang"), *flags]))
    monkeypatch.setenv("CXX", " ".join([compiler("clang++"), "-Wall", "-Wextra", "-Werror", *flags]))
    build_cases("clang++", [*cflags, *flags], tmp_path / "app")
    assert sign in Path(linker_flags()[0]).read_bytes()
    run_cases(tmp_path / "app")


def test_the_manuals_command_builds_the_example(tmp_path):
    manual = (ROOT / "docs/directml.md").read_text().splitlines()
    (line,) = [line for line in manual if line.startswith(compiler("clang++"))]
    (tmp_path / "main.cpp").symlink_to(EXAMPLE)
    in_a_shell(line, tmp_path)
    result = run_bare(tmp_path / "a.out")
    assert (result.stdout, result.stderr) == ("-0.5 -0.25 0 3\n", "")


def test_two_source_files_share_the_iids_and_load_the_libraries_by_name(cflags, tmp_path):
    (tmp_path / "other.cpp").write_text("#include <directml.h>\nconst GUID *iid() { return &IID_IDMLDevice; }")
    (tmp_path / "main.cpp").write_text("""
        #include <dlfcn.h>
        #include <initguid.h>
        #include <DirectML.h>
        const GUID *iid();
        int main() {
            void *create = dlsym(dlopen("libdirectml.so", RTLD_NOW), "DMLCreateDevice");
            bool has_d3d12 = dlopen("libd3d12.so", RTLD_NOW) && dlopen("libdxcore.so", RTLD_NOW);
            printf("%d %d %d", iid() == &IID_IDMLDevice, create == (void *)DMLCreateDevice, has_d3d12);
        }
    """)
    sources = sorted(tmp_path.glob("*.cpp"))
    build("g++", *WARNINGS, *cflags, *sources, *linker_flags(), "-ld3d12", "-ldl", "-o", tmp_path / "app")
    assert run_bare(tmp_path / "app").stdout == "1 1 1"


def test_a_dispatch_runs_while_another_thread_holds_the_gil(cflags, tmp_path):
    """The module runs in this process. PyDLL keeps the GIL during the call, and a dispatch that took it would hang."""
    source = f"""
        #include <future>
        #include "{CASES[0].with_name("engine.h")}"
        extern "C" int PyGILState_Check();
        extern "C" float first_result() {{
            Engine engine;
            Compiled op = engine.compile(engine.product());
            Resource weights = engine.initialize(op, {{nullptr, engine.upload({{1, 2, 3, 4}}), nullptr}});
            engine.submit();
            Resource y = engine.buffer(8);
            engine.record(op, {{engine.upload({{1, 10}}), nullptr, nullptr}}, {{y}}, weights);
            auto result = std::async(std::launch::async, [&] {{ return engine.download(y)[0]; }});
            CHECK(PyGILState_Check() && result.wait_for(std::chrono::seconds(60)) == std::future_status::ready);
            return result.get();
        }}
    """
    module = tmp_path / "module.so"
    arguments = ["-shared", "-fPIC", "-x", "c++", "-", "-x", "none", *linker_flags(), "-o", module]
    build("g++", *WARNINGS, *cflags, *arguments, source=source)
    first_result = ctypes.PyDLL(module).first_result
    first_result.restype = ctypes.c_float
    assert first_result() == 31
