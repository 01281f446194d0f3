import os
from pathlib import Path

import pytest

import anydml as dml

SHARED = Path(__file__).parent.parent.parent / "shared"


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    """The tests neither read nor fill the user's cache, unless one is named."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANYDML_CACHE_DIR", os.environ.get("ANYDML_CACHE_DIR") or str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of public test vectors and specifications, which lies beside the checkout."""
    if not (SHARED / "conformance").is_dir():
        report = pytest.fail if os.environ.get("ANYDML_REQUIRE_TEST_DATA") else pytest.skip
        report("the public test files are not in ../shared")
    return SHARED


@pytest.fixture(scope="session", params=["cpu", "reference"])
def device(request, private_kernel_cache):
    return dml.Device(request.param)
