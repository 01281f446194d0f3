import pytest

from anydml.capi import building
from anydml.capi.hosted import HostedOperator
from tests.support.c_programs import Library, compiler


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(autouse=True)
def private_libraries(data_folder, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(data_folder))
    monkeypatch.delenv("CC", raising=False)


@pytest.fixture
def library_path():
    compiler("cc")
    return building.library()


@pytest.fixture
def library(library_path):
    return Library(library_path)


@pytest.fixture
def python_dispatches(monkeypatch):
    calls, dispatch = [], HostedOperator.dispatch
    monkeypatch.setattr(HostedOperator, "dispatch", lambda *arguments: calls.append(1) or dispatch(*arguments))
    return calls
