"""Whole programs in C and C++, built as the manual says."""

import os
import re
import shutil
from pathlib import Path

from anydml.capi import building
from tests.support.c_programs import INCLUDE, WARNINGS, build, compiler, in_a_shell, run_bare

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/core_operators.c"
CORE = ["ACTIVATION_LEAKY_RELU", "BATCH_NORMALIZATION_GRAD", "RESAMPLE_GRAD", "GRU"]


def assert_all_four_are_right(result):
    assert re.findall(r"^([A-Z_]+) is right$", result.stdout, re.MULTILINE) == CORE and not result.stderr


def test_the_example(tmp_path):
    (line,) = re.findall(rf"^{compiler('cc')} .*", (ROOT / "docs/c.md").read_text(), re.MULTILINE)
    (tmp_path / "app.c").symlink_to(EXAMPLE)
    in_a_shell(f"{line} -o app", tmp_path)
    assert_all_four_are_right(run_bare(tmp_path / "app"))
    assert_all_four_are_right(run_bare(tmp_path / "app", "reference", PYTHONHOME="/no", PYTHONPATH="/no", PATH="/no"))
    assert "0x80070057: The device is 'tpu'" in run_bare(tmp_path / "app", "tpu", status=1).stderr


def test_the_c_example_and_the_library_under_the_sanitizers(tmp_path, monkeypatch):
    flags = ["-g", "-fsanitize=address,undefined"]
    monkeypatch.setenv("CC", " ".join([compiler("cc"), *flags]))
    build("cc", "-std=c11", *WARNINGS, *flags, INCLUDE, EXAMPLE, building.library(), "-o", tmp_path / "app")
    assert b"__asan_report" in building.library().read_bytes()
    assert_all_four_are_right(run_bare(tmp_path / "app"))


def test_the_manuals_program(library_path, tmp_path):
    blocks = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/c.md").read_text(), re.DOTALL)
    includes = "".join(f"#include <{name}.h>\n" for name in ("assert", "stdio", "anydml"))
    (source := tmp_path / "app.cpp").write_text(f"{includes}int main() {{\n{''.join(blocks)}}}")
    build("c++", *WARNINGS, INCLUDE, source, library_path, "-o", tmp_path / "app")
    assert len(blocks) == 3 and not run_bare(tmp_path / "app").stderr


def test_an_awkward_host(library_path, tmp_path):
    build("cc", INCLUDE, Path(__file__).with_name("awkward_host.c"), "-pthread", "-ldl", "-lm", "-o", tmp_path / "app")
    assert not run_bare(tmp_path / "app", library_path, LANG="C.UTF-8").stderr


def test_a_stale_library_says_how_to_replace_it(tmp_path):
    """The package lies in an oddly named folder, which only the library's build finds through PYTHONPATH."""
    folder = tmp_path / "a b,é\"'\\\n%s"
    shutil.copytree(building.HERE.parent, folder / "anydml", ignore=shutil.ignore_patterns("__pycache__"))
    search_path = os.pathsep.join([str(folder), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]).rstrip(os.pathsep)
    variables = {"PYTHONPATH": search_path, "XDG_DATA_HOME": str(folder)}
    config = "anydml config --cflags --libs"
    shutil.copy(EXAMPLE, tmp_path / "app.c")
    in_a_shell(f'eval {compiler("cc")} app.c -o app "$({config})"', tmp_path, **variables)
    assert_all_four_are_right(run_bare(tmp_path / "app", "reference"))

    with (folder / "anydml/capi/library/shared.h").open("a") as file:
        file.write("/* a later release */\n")
    stderr = run_bare(tmp_path / "app", status=1).stderr
    assert "This library was built for another release of anydml. Run `anydml config --libs` again." in stderr
    _, _, last_error = stderr.partition("0x80004005: ")
    assert last_error.startswith("The Python at") and "run `anydml config --libs` again" in last_error
    in_a_shell(config, tmp_path, **variables)
    assert_all_four_are_right(run_bare(tmp_path / "app", "reference"))
