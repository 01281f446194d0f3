import collections
import json
import os
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import anydml as dml
from anydml.backends.cuda import discovery
from tests.support.paths import SHARED

DEVICES = ("cpu", "reference", "cuda", "interpreter")


def pytest_addoption(parser):
    about = "Run the tests on this device, in place of cpu and reference. 'interpreter' stands in for a GPU."
    parser.addoption("--device", action="append", choices=DEVICES, help=about)
    parser.addoption("--cases", type=int, default=6, help="Random cases for each operator and its oracle.")
    parser.addoption("--fences", choices=["starting", "ending"], help="Put the CPU's buffers against protected pages.")


def pytest_configure(config):
    config.option.device = config.option.device or ["cpu", "reference"]
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning threads would slow the other test processes
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "cuda" not in config.option.device:
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this as it is imported
    elif "interpreter" in config.option.device:
        raise pytest.UsageError("Triton either compiles or interprets: choose one of cuda and interpreter.")


def pytest_terminal_summary(terminalreporter):
    """Says what a clone without the public test files did not check, which a count of skips would hide."""
    skipped = collections.Counter(
        report.nodeid.partition("::")[0]
        for report in terminalreporter.stats.get("skipped", [])
        if "../shared" in str(report.longrepr)
    )
    if not skipped:
        return
    terminalreporter.section("skipped because the public test files are not in ../shared", yellow=True)
    for file, count in sorted(skipped.items()):
        terminalreporter.line(f"{file}: {count} skipped")
    terminalreporter.line("The other tests need no such files: they compare with PyTorch, ONNX Runtime and formulas.")


def pytest_generate_tests(metafunc):
    if "device_name" in metafunc.fixturenames:
        metafunc.parametrize("device_name", metafunc.config.option.device, scope="session")


@pytest.fixture(scope="session", autouse=True)
def private_kernel_cache(tmp_path_factory):
    """The tests neither read nor fill the user's cache, unless one is named. No test gets another's stored plans."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("anydml.onnx.execution.run_store.WORTH_STORING_SECONDS", float("inf"))
        patch.setenv("ANYDML_CACHE_DIR", os.environ.get("ANYDML_CACHE_DIR") or str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of public test vectors and specifications, which lies beside the checkout."""
    if not (SHARED / "conformance").is_dir():
        report = pytest.fail if os.environ.get("ANYDML_REQUIRE_TEST_DATA") else pytest.skip
        report("the public test files are not in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def catalogue(shared):
    """The facts of DirectML.h: its constants, enums and structs."""
    types, operators = (json.loads((shared / "spec" / f"{name}.json").read_text()) for name in ("types", "operators"))
    types["structs"] |= {operator["struct"]: operator for operator in operators["operators"]}
    return types


@pytest.fixture(scope="session")
def device(request, device_name, private_kernel_cache):
    return request.getfixturevalue("interpreter") if device_name == "interpreter" else dml.Device(device_name)


@pytest.fixture(scope="session")
def interpreter(request):
    """A CUDA device whose kernels run in Triton's interpreter. `tests.support.interpreter` makes others."""
    if "cuda" in request.config.option.device:
        pytest.skip("Triton compiles in this run, so it cannot interpret")
    pytest.importorskip("triton")
    from tests.support.interpreter import interpreted_device

    return interpreted_device()


@pytest.fixture(scope="session")
def cuda(request):
    if "cuda" not in request.config.option.device:
        pytest.skip("needs a GPU: run with --device cuda")
    return dml.Device("cuda")


@pytest.fixture(scope="session")
def gpu(request):
    """The GPU in a run that has one, and otherwise the interpreter."""
    return request.getfixturevalue("cuda" if "cuda" in request.config.option.device else "interpreter")


@pytest.fixture(autouse=True)
def interpreter_as_the_gpu(request, monkeypatch):
    """In a test that has the interpreter, the functions and every new CUDA device use it too."""
    chosen = "device_name" in request.fixturenames and request.getfixturevalue("device_name") == "interpreter"
    if chosen or "interpreter" in request.fixturenames:
        card = request.getfixturevalue("interpreter").memory
        monkeypatch.setattr(discovery, "open_gpu", lambda index: card)


@pytest.fixture(autouse=True)
def fences(request, monkeypatch):
    if request.config.option.fences:
        from tests.support.fences import put_up_fences

        put_up_fences(monkeypatch, f"{request.config.option.fences} a page")


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that each case has its own data, and the same on every device."""
    name = request.node.name
    if "device" in request.fixturenames:
        name = name.replace(request.getfixturevalue("device_name"), "")
    return np.random.default_rng(zlib.crc32(name.encode()))


@pytest.fixture
def anydml(tmp_path, monkeypatch):
    """Runs a command on a model given as data, text or bytes, in a folder of its own."""
    from typer.testing import CliRunner

    from anydml.cli import app

    monkeypatch.chdir(tmp_path)

    def invoke(command, model, *flags):
        text = json.dumps(model) if isinstance(model, dict) else model
        Path("model.json").write_bytes(text.encode() if isinstance(text, str) else text)
        return CliRunner().invoke(app, [command, "model.json", *flags], catch_exceptions=False)

    return invoke


@pytest.fixture
def native_device(device_name):
    """The PyTorch device for tests of PyTorch's machinery, which skip the stand-in devices."""
    if device_name not in ("cpu", "cuda"):
        pytest.skip("it does not depend on the kernels")
    return device_name


@pytest.fixture(autouse=True)
def kernels_at_any_size(request, monkeypatch):
    """Makes the PyTorch modules run anydml's kernels on small tensors too."""
    if "anydml.torch" in sys.modules and not request.node.get_closest_marker("real_thresholds"):
        from tests.support.training import use_kernels_at_any_size  # PyTorch must not load before `pytest_configure`.

        use_kernels_at_any_size(monkeypatch)
