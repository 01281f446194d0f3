import zlib

import numpy as np
import pytest
import torch

torch.set_num_threads(1)  # the oracles' idle workers would spin against ours


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that each case has its own data, and the same on every device."""
    name = request.node.name
    if "device" in request.fixturenames:
        name = name.replace(request.getfixturevalue("device_name"), "")
    return np.random.default_rng(zlib.crc32(name.encode()))
