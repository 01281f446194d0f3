"""GPUs that the suite has never run on: each kind of kernel compiles for them, and is within their limits."""

import pytest

from tests.support import fitting


@pytest.mark.parametrize("architecture", fitting.GPUS)
def test_every_kind_of_kernel_compiles_and_fits(architecture, tmp_path):
    pytest.importorskip("triton")
    names = fitting.names_that_fit(fitting.sweep, [architecture], tmp_path)
    assert {"attention", "convolution", "matmul", "recurrence", "recurrence_step", "taps_along_rows"} <= names
