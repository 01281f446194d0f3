"""pytest may read this file before `pytest_configure` has set the environment, so it imports PyTorch late."""

import zlib

import pytest


@pytest.fixture(autouse=True)
def seeded(request):
    import torch

    torch.manual_seed(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def torch_device(device, device_name, monkeypatch):
    """The PyTorch device for a test's tensors. The reference device and the interpreter stand in for the CPU."""
    from tests.support.training import run_host_tensors_on

    if device_name in ("reference", "interpreter"):
        run_host_tensors_on(device, monkeypatch)
    return "cuda" if device_name == "cuda" else "cpu"
