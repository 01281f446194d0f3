import zlib

import pytest
import torch

from tests.support.training import run_host_tensors_on


@pytest.fixture(autouse=True)
def seeded(request):
    torch.manual_seed(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def place(device, device_name, monkeypatch):
    """Where a test's tensors go. The reference device and the interpreter stand in for the CPU."""
    if device_name in ("reference", "interpreter"):
        run_host_tensors_on(device, monkeypatch)
    return "cuda" if device_name == "cuda" else "cpu"


@pytest.fixture
def native(device_name):
    """The same, for tests of PyTorch's machinery, to which a stand-in adds nothing."""
    if device_name not in ("cpu", "cuda"):
        pytest.skip("it does not depend on the kernels")
    return device_name
