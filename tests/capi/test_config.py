"""`anydml config`, and what it says when the library cannot be built."""

import sysconfig

import pytest
from typer.testing import CliRunner

from anydml.cli import app
from tests.support.c_programs import INCLUDE, compiler


def config(*flags, status=0):
    result = CliRunner().invoke(app, ["config", *flags], catch_exceptions=False)
    assert result.exit_code == status and (status == 0 or not result.stdout), result.output
    return result.output


def test_a_library_that_is_built_needs_no_compiler(library_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert config("--libs", "--cflags") == f"{INCLUDE} {library_path}\n"
    assert config("--cflags") == f"{INCLUDE}\n"
    assert "--cflags, --libs or both" in config(status=2)


@pytest.mark.parametrize(
    ("lack", "words"),
    [
        (lambda patch, empty: patch.setenv("PATH", empty), "The C compiler is 'cc', which is not found"),
        (lambda patch, empty: patch.setenv("CC", "cc --no-such-flag"), "--no-such-flag"),
        (lambda patch, empty: patch.setenv("CC", "cc 'open"), "CC is"),
        (lambda patch, empty: patch.setattr(sysconfig, "get_path", lambda name: empty), "has no Python.h"),
        (lambda patch, empty: patch.setitem(sysconfig.get_config_vars(), "LIBDIR", empty), "has no shared libpython"),
        (lambda patch, empty: patch.setenv("XDG_DATA_HOME", __file__), "Not a directory"),
        (lambda patch, empty: patch.setattr("sys.platform", "darwin"), "expected Linux"),
    ],
)
def test_it_says_what_is_missing_and_leaves_no_file(lack, words, tmp_path, monkeypatch):
    compiler("cc")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    lack(monkeypatch, str(tmp_path))
    assert words in config("--cflags", "--libs", status=1)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
