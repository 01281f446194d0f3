import os

import pytest

from anydml.com import building, directx_headers
from anydml.core.exceptions import ValidationError
from tests.support.c_programs import compiler, lacking


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    """The workers of pytest-xdist share it, since the library takes long to build."""
    own = tmp_path_factory.getbasetemp()
    return (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "com"


@pytest.fixture(autouse=True)
def private_libraries(data_folder, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(data_folder))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("CXX", f"{compiler('g++')} -Wall -Wextra -Werror")
    try:
        directx_headers.include_folder()
    except ValidationError:
        lacking("DirectX-Headers is not installed")


@pytest.fixture
def cflags():
    return ["-std=c++17", *building.compiler_flags()]
