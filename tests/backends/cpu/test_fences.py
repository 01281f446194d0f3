"""No kernel reaches past any of its buffers. `pytest tests/ops --fences ending` asks that of every test there."""

import pytest

import anydml as dml
from tests.support import cpu_kernels
from tests.support.fences import put_up_fences


@pytest.mark.parametrize("placement", ["starting a page", "ending a page"])
@pytest.mark.parametrize("name", cpu_kernels.GRAPHS)
def test_every_family_of_kernel(monkeypatch, name, placement):
    put_up_fences(monkeypatch, placement)
    cpu_kernels.check(dml.Device(threads=3), name)
