"""What is said when a GPU is asked for, whatever is missing."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

import anydml as dml
from anydml.backends.cuda import discovery
from anydml.cli import app
from tests.support.examples import refused
from tests.support.paths import ROOT

LEAKY = str(ROOT / "examples/models/leaky_relu.json")


@pytest.fixture
def old_gpu(monkeypatch):
    """PyTorch reports one GPU, of compute capability 7.5."""
    pytest.importorskip("triton")
    monkeypatch.setattr(discovery, "_open_gpu", discovery._open_gpu.__wrapped__)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    gpu = SimpleNamespace(name="Tesla T4", major=7, minor=5, total_memory=15 << 30)
    answers = {"is_available": True, "device_count": 1, "current_device": 0}
    for name, answer in {**answers, "get_device_properties": gpu, "get_device_capability": (7, 5)}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


def assert_refused_everywhere(words):
    for name in "cuda", "cuda:0":
        with pytest.raises(dml.ValidationError) as caught:
            dml.Device(name)
        assert words in str(caught.value)
    run, listing = (CliRunner().invoke(app, command) for command in (["run", LEAKY, "-a", "CUDA"], ["devices"]))
    assert (run.exit_code, listing.exit_code) == (2, 0)
    assert words in run.output
    assert words in listing.output.splitlines()[2]


@pytest.mark.parametrize("package", ["torch", "triton"])
def test_a_missing_package(old_gpu, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert_refused_everywhere(f"lacks the package {package}")
    assert_refused_everywhere("pip install 'anydml[cuda]'")


@pytest.mark.parametrize(("hip", "build"), [(None, "CPU-only"), ("7.0", "ROCm")])
def test_another_build_of_torch(old_gpu, monkeypatch, hip, build):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.version, "hip", hip)
    assert_refused_everywhere(f"a {build} build of PyTorch")


def test_no_gpu(old_gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert_refused_everywhere("finds no GPU; expected an NVIDIA GPU and its driver")


def test_a_gpu_that_is_too_old(old_gpu):
    assert_refused_everywhere("Tesla T4, compute capability 7.5, 15 GiB")
    with refused("The device 'cuda:0'", expected="compute capability 8.0 or later"):
        dml.Device("cuda")


def test_a_number_out_of_range(old_gpu):
    with refused("The device", actual="'cuda:1'", expected="'cuda:0'"):
        dml.Device("cuda:1")


@pytest.mark.parametrize("name", ["cuda:", "cuda:-1", "cuda:one", "cuda0", "cuda:0\n", "cuda:" + "9" * 5000], ids=len)
def test_a_malformed_name(name):
    with refused("The device", "such as 'cuda:1'"):
        dml.Device(name)


@pytest.mark.parametrize("adapter", [[], ["-a", "float64"], ["-a", "no such thing"]], ids=str)
def test_other_adapters_load_no_torch(adapter):
    program = "import atexit, sys, anydml.cli; atexit.register(lambda: print(*sys.modules)); anydml.cli.main()"
    command = [sys.executable, "-c", program, "run", LEAKY, *adapter]
    loaded = subprocess.run(command, capture_output=True, text=True).stdout.split()
    assert "anydml.cli" in loaded
    assert not {"torch", "triton"} & set(loaded)


def test_the_command_line_on_a_gpu(cuda):
    name = torch.cuda.get_device_name(0)
    assert f"cuda:0: {name}" in CliRunner().invoke(app, ["devices"]).output
    command = [sys.executable, "-m", "anydml", "run", LEAKY, "-a", "cuda", "--verify", "--explain"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert all(words in result.stdout for words in (f"Running on 'cuda: {name}", "target: sm_", "largest error"))


@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_it_needs_linux(monkeypatch, system):
    monkeypatch.setattr(discovery, "sys", SimpleNamespace(platform=system))
    with pytest.raises(dml.ValidationError, match=f"is on {system}; expected Linux"):
        discovery.count_gpus()
