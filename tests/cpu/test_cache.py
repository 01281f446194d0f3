"""The kernel cache saves compiling, and nothing that happens to it changes an answer."""

import numpy as np
import pytest

import anydml as dml
from anydml.backends.cpu import jit


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Runs an operator as a new process would, and returns how many kernels that compiled."""
    device, tensor, generate = dml.Device(), dml.TensorDesc("float32", (3,)), jit._generate
    monkeypatch.setenv("ANYDML_CACHE_DIR", str(tmp_path / "cache"))

    def run(alpha=0.5):
        compiled = []
        monkeypatch.setattr(jit, "_loaded", {})
        monkeypatch.setattr(jit, "_generate", lambda *arguments: compiled.append(1) or generate(*arguments))
        op = device.compile(dml.ops.ActivationLeakyRelu(InputTensor=tensor, OutputTensor=tensor, Alpha=alpha))
        assert op(InputTensor=np.float32([-2, 0, 3]))["OutputTensor"].tolist() == [-2 * alpha, 0, 3]
        return len(compiled)

    return run


def test_a_kernel_is_compiled_once(compilations):
    assert [compilations(), compilations(), compilations(alpha=0.25)] == [1, 0, 1]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:500], lambda b: b[:100] + bytes(50) + b[150:]])
def test_a_damaged_file_is_replaced(compilations, tmp_path, damage):
    compilations()
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_one_kernel_is_not_taken_for_another(compilations, tmp_path):
    compilations(0.5), compilations(0.25)
    first, second = (tmp_path / "cache").iterdir()
    second.write_bytes(first.read_bytes())
    assert compilations(0.5) + compilations(0.25) == 1


def test_a_folder_that_cannot_be_made(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert [compilations(), compilations()] == [1, 1]
