"""The crate's own tests, its example, and its style."""

import re

import pytest

import anydml
from tests.support.c_programs import run_bare
from tests.support.cargo import CRATE, PACKAGE, cargo

CORE = ["ACTIVATION_LEAKY_RELU", "BATCH_NORMALIZATION_GRAD", "RESAMPLE_GRAD", "GRU"]


@pytest.fixture
def target(tmp_path_factory, library_path, monkeypatch):
    """One folder of build output for all these tests, outside the checkout."""
    folder = tmp_path_factory.getbasetemp() / "cargo-target"
    monkeypatch.setenv("CARGO_TARGET_DIR", str(folder))
    return folder


def test_its_tests_pass(target):
    counts = re.findall(r"test result: ok. (\d+) passed; 0 failed; 0 ignored", cargo("test --locked", CRATE).stdout)
    assert len(counts) == 2 and "0" not in counts  # tests/api, and the documentation's


def test_the_example_runs_the_four_core_operators(target):
    cargo("build --locked --example core_operators", CRATE)
    program = target / "debug/examples/core_operators"
    result = run_bare(program)
    assert re.findall(r"^([A-Z_]+) is right$", result.stdout, re.MULTILINE) == CORE and not result.stderr


def test_clippy_has_no_warning(target):
    cargo("clippy --locked --all-targets -- --deny warnings", CRATE)


def test_rustfmt_would_change_nothing():
    cargo("fmt --check", CRATE)


def test_it_has_the_packages_version():
    assert PACKAGE["version"] == anydml.__version__
