import shlex

import pytest

from tests.support.c_programs import compiler
from tests.support.cargo import in_a_shell


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    """The name needs quoting, so every build shows that the crate reads a quoted path."""
    return tmp_path_factory.mktemp("data") / "Zoë's data"


@pytest.fixture(autouse=True)
def private_libraries(data_folder, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(data_folder))
    for name in "CC", "ANYDML_COMMAND", "CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def library_path(data_folder):
    """A library that is built during a Cargo build is newer than that build, so the next would compile all again."""
    compiler("cc")
    printed = in_a_shell("anydml config --libs", data_folder.parent, XDG_DATA_HOME=str(data_folder), CC="").stdout
    return shlex.split(printed)[0]
