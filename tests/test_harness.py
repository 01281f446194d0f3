"""The test suite's own checks: that its comparison can fail, and what a clone without the public files does."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.support.accuracy import assert_close
from tests.support.paths import ROOT


def test_a_result_must_lie_within_the_bound():
    assert_close(np.float32([1.25]), [1], error=0.25)
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_close(np.float32([1.5]), [1], error=0.25)


@pytest.mark.parametrize("bound", [np.inf, np.nan])
def test_a_bound_that_is_not_finite_is_refused(bound):
    with pytest.raises(AssertionError, match="bound is not finite"):
        assert_close(np.float32([1, 1e9]), [1, 1], error=[0, bound])


def test_an_infinity_or_a_nan_is_expected_exactly_whatever_its_bound():
    assert_close(np.float32([np.inf, np.nan]), [np.inf, np.nan], error=np.inf)
    with pytest.raises(AssertionError, match="elements are wrong"):
        assert_close(np.float32([1e9]), [np.inf], error=np.inf)


def test_a_plain_clone_checks_outside_values_and_says_what_it_skipped(tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "tests", clone / "tests", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", clone)
    (conformance,) = clone.rglob("test_conformance.py")
    (oracles,) = clone.rglob("test_oracles.py")
    command = [sys.executable, "-m", "pytest", "-q", conformance, f"{oracles}::test_random_cases[cpu-CONVOLUTION]"]
    environment = {name: value for name, value in os.environ.items() if name != "ANYDML_REQUIRE_TEST_DATA"}
    result = subprocess.run(command, cwd=clone, env=environment, capture_output=True, text=True, timeout=300)

    assert result.returncode == 0, result.stdout
    _, _, summary = result.stdout.partition("skipped because the public test files are not in ../shared")
    listed = re.search(r"test_conformance\.py: (\d+) skipped", summary)
    assert listed and f"1 passed, {listed[1]} skipped" in summary, result.stdout
