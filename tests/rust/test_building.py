"""Programs that depend on the crate, built as the manual says."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.c_programs import compiler, run_bare
from tests.support.cargo import CRATE, cargo, in_a_shell, require
from tests.support.paths import ROOT

MANUAL = (ROOT / "docs/rust.md").read_text(encoding="utf-8")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def app(tmp_path):
    """A folder with the manual's files, beside a checkout."""
    (tmp_path / "anydml").symlink_to(ROOT)
    write(tmp_path / "app", dict(re.findall(r"^```\w+\n(?://|#) (\S+)\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)))
    return tmp_path / "app"


def test_the_manuals_programs_build_and_then_run_anywhere(app, library_path, tmp_path):
    """A third program has the example in a library, so that the link must pass through a crate in between."""
    example = (CRATE / "examples/core_operators.rs").read_text()
    files = {
        "src/lib.rs": example.replace("fn main", "pub fn run"),
        "src/bin/wrapped.rs": "fn main() { app::run().unwrap() }",
    }
    write(app, files)
    assert " " in library_path and "warning" not in cargo("build", app).stderr
    commands = re.findall(r"^```console\n\$ cargo (.*?)\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
    assert len(commands) == 2
    for arguments, shown in commands:
        assert cargo(arguments, app).stdout == shown

    program = shutil.move(app / "target/debug/wrapped", tmp_path)
    shutil.rmtree(app)
    # The reference device stores no kernels, which would go to the user's own cache.
    result = subprocess.run([program, "reference"], env={}, cwd="/", capture_output=True, text=True, check=True)
    assert result.stdout.endswith("GRU is right\n") and not result.stderr


def test_the_manuals_program_without_cargo(app, tmp_path):
    require()
    (line,) = re.findall(rf"^{compiler('rustc')} .*", MANUAL, re.MULTILINE)
    assert not in_a_shell(line, app, XDG_DATA_HOME=str(tmp_path / "data")).stderr  # `$(...)` keeps quotes
    result = run_bare(app / "app")
    assert (result.stdout, result.stderr) == (f"{[0.25 * x if x < 0 else x for x in (-2.0, -1.0, 0.0, 3.0)]}\n", "")


class StandIn:
    """A command `anydml` that counts its runs, and a crate with only our build script, so that builds are quick."""

    def __init__(self, folder):
        require()
        self.folder = folder / "crate"
        self.command, self.library, self._log = folder / "bin/anydml", folder / "libanydml.so", folder / "runs"
        write(self.folder, {"Cargo.toml": '[package]\nname = "crate_"\nedition = "2021"', "src/lib.rs": ""})
        shutil.copy(CRATE / "build.rs", self.folder)
        self.command.parent.mkdir()
        self.install(f"touch -t 200001010000 {self.library}; echo {self.library}")
        self.path = f"{self.command.parent}{os.pathsep}{os.environ['PATH']}"

    def install(self, script):
        self.command.write_text(f'#!/bin/sh\necho "$@" >> {self._log}\n{script}\n')
        self.command.chmod(0o755)

    def runs_in_a_build(self, **variables):
        self._log.write_text("")
        cargo("check", self.folder, **{"PATH": self.path} | variables)
        return self._log.read_text().splitlines().count("config --libs")

    def failure(self, arguments="check", **variables):
        return cargo(arguments, self.folder, succeeds=False, **{"PATH": self.path} | variables).stderr


def test_the_build_script_runs_again_only_when_the_library_may_differ(tmp_path):
    anydml = StandIn(tmp_path)
    assert [anydml.runs_in_a_build(), anydml.runs_in_a_build()] == [1, 0]
    anydml.library.unlink()
    assert [anydml.runs_in_a_build(), anydml.runs_in_a_build()] == [1, 0]
    anydml.command.touch()
    assert anydml.runs_in_a_build() == 1

    variables = {}
    for name, value in {"XDG_DATA_HOME": str(tmp_path), "CC": "clang", "PATH": f"{anydml.path}:/other"}.items():
        variables[name] = value
        assert anydml.runs_in_a_build(**variables) == 1
    variables["ANYDML_COMMAND"] = str(anydml.command)
    assert anydml.runs_in_a_build(**variables) == 1
    assert anydml.runs_in_a_build(**variables | {"PATH": os.environ["PATH"]}) == 0


def test_the_build_script_says_what_is_missing(tmp_path):
    anydml = StandIn(tmp_path)
    anydml.runs_in_a_build()
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in "cargo", "rustc":
        (tools / name).symlink_to(shutil.which(name))
    message = anydml.failure(PATH=str(tools))
    assert "The command `anydml` is not on PATH" in message and "Activate" in message and "pip install ." in message
    assert 'ANYDML_COMMAND is "anydml"; expected the full path' in anydml.failure(ANYDML_COMMAND="anydml")
    assert "The target is x86_64-apple-darwin; expected" in anydml.failure("check --target x86_64-apple-darwin")

    anydml.install("echo /no/libanydml.so")
    assert 'printed "/no/libanydml.so\\n"; expected the path of a library' in anydml.failure()
    anydml.command.write_text("#!/moved/python\n")
    assert "could not be started" in anydml.failure()
    anydml.install(f'CC=missing-cc {shlex.quote(str(Path(sys.executable).with_name("anydml")))} "$@"')
    assert "Install one, such as Debian's gcc" in anydml.failure()
