"""The kernel cache saves compiling, and nothing that happens to it changes an answer."""

import dataclasses
import errno
import importlib.resources
import os
import py_compile
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import anydml as dml
from anydml.backends.cpu import cache, jit
from anydml.backends.cpu.pool import shared_pool
from anydml.backends.cpu.target import host_target
from anydml.cli import app

PACKAGE = Path(dml.__file__).parent


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Runs an operator as a new process would, and returns how many kernels that compiled."""
    device, generate = dml.Device(), jit._generate
    shared_pool()  # whose scheduler is compiled once in a process
    monkeypatch.setenv("ANYDML_CACHE_DIR", str(tmp_path / "cache"))

    def run(stride=1):
        """Each small stride has a kernel of its own."""
        compiled, spaced = [], dml.TensorDesc("float32", (3,), (stride,))
        monkeypatch.setattr(jit, "_loaded", {})
        monkeypatch.setattr(jit, "_generate", lambda *arguments: compiled.append(1) or generate(*arguments))
        op = device.compile(dml.ops.ActivationLeakyRelu(InputTensor=spaced, OutputTensor=spaced, Alpha=0.5))
        assert op(InputTensor=np.float32([-2, 0, 3]).repeat(stride)[::stride])["OutputTensor"].tolist() == [-1, 0, 3]
        return len(compiled)

    return run


def test_a_kernel_is_compiled_once(compilations):
    assert [compilations(), compilations(), compilations(stride=2)] == [1, 0, 1]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:500], lambda b: b[:100] + bytes(50) + b[150:]])
def test_a_damaged_file_is_replaced(compilations, tmp_path, damage):
    compilations()
    (path,) = (tmp_path / "cache").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_one_kernel_is_not_taken_for_another(compilations, tmp_path):
    compilations(1), compilations(2)
    first, second = (tmp_path / "cache").iterdir()
    second.write_bytes(first.read_bytes())
    assert compilations(1) + compilations(2) == 1


def test_a_folder_that_cannot_be_made(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert [compilations(), compilations()] == [1, 1]


def test_a_full_disk_leaves_nothing_behind(compilations, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        counts = [compilations(), compilations()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert counts == [1, 1] and not any((tmp_path / "cache").iterdir())


def test_a_read_only_cache_is_still_read(compilations, monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError(errno.EROFS, "Read-only file system")

    compilations()
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(tempfile, "mkstemp", refuse)
    assert [compilations(), compilations(2), compilations(2)] == [0, 1, 1]


def test_another_processor_has_files_of_its_own(compilations):
    compilations()
    target = dataclasses.replace(host_target(), features=host_target().features + ",-sse4a")
    tensor = dml.TensorDesc("float32", (3,))
    op = dml.Device().compile(dml.ops.ActivationLeakyRelu(InputTensor=tensor, OutputTensor=tensor, Alpha=0.5))
    jit.load(op.executable._plan.steps[0].units, target)
    assert len(cache.files_in(cache.cache_folder())) == 2


SUM = """
import pathlib, sys, numpy as np
{loading}
import anydml as dml
print(int(dml.element_wise_add(np.float32([5]), np.float32([2]))[0]))
"""
# As a freezer's importer does, this serves modules that have no files.
FROZEN = """
import importlib.util
class Frozen:
    def find_spec(self, name, *_):
        if name.partition(".")[0] == "anydml":
            return importlib.util.spec_from_loader(name, self, is_package=self.path(name).is_dir())
    def path(self, name):
        return pathlib.Path(sys.argv[1], *name.split("."))
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        path = self.path(module.__name__)
        file = path / "__init__.pyc" if path.is_dir() else path.with_suffix(".pyc")
        exec(__import__("marshal").loads(file.read_bytes()[16:]), vars(module))
sys.meta_path.insert(0, Frozen())
"""
SUBTRACTING = """
_text = Module.__str__
Module.__str__ = lambda module: _text(module).replace("fadd", "fsub")
"""


@pytest.fixture(scope="module")
def bytecode(tmp_path_factory):
    """A copy of the package, with each module's bytecode in place of its source."""
    folder = tmp_path_factory.mktemp("bytecode") / "anydml"
    for source in PACKAGE.rglob("*.py"):
        py_compile.compile(source, folder / source.relative_to(PACKAGE).with_suffix(".pyc"))
    return folder


def release(bytecode, folder, addition=""):
    """The package in a folder of its own, with more lines in the module that writes LLVM's IR."""
    edited, draft = "backends/cpu/codegen/function.py", folder / "draft.py"
    shutil.copytree(bytecode, folder / "anydml")
    draft.write_text((PACKAGE / edited).read_text("utf-8") + addition, "utf-8")
    py_compile.compile(draft, folder / "anydml" / f"{edited}c", dfile=edited)
    return folder


def five_plus_two(folder, form, cache_folder):
    path = shutil.make_archive(folder, "zip", folder) if form == "zip" else folder
    script = SUM.format(loading=FROZEN if form == "frozen" else "sys.path.insert(0, sys.argv[1])")
    environment = os.environ | {"ANYDML_CACHE_DIR": str(cache_folder)}
    return int(subprocess.check_output([sys.executable, "-c", script, path], env=environment, timeout=120))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["folder", "zip", "frozen"])
def test_releases_do_not_share_kernels_however_they_are_installed(bytecode, tmp_path, form):
    """Both have the same version number, and one of them subtracts where it should add."""
    wrong, right = release(bytecode, tmp_path / "wrong", SUBTRACTING), release(bytecode, tmp_path / "right")
    cache_folder = tmp_path / "cache"
    assert [five_plus_two(folder, form, cache_folder) for folder in (wrong, right)] == [3, 7]
    assert len(list(cache_folder.glob("Elementwise*"))) == (0 if form == "frozen" else 2)


def test_the_digest_follows_all_that_a_back_end_can_import(tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "anydml", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(importlib.resources, "files", lambda package: tmp_path.joinpath(*package.split(".")))
    digest = cache.generator_digest.__wrapped__
    seen = [digest()]
    assert seen == [cache.generator_digest()]
    for folder in "backends/cpu/loops", "ir/decompositions", "ir", "core":
        with (copy / folder / "__init__.py").open("a") as file:
            file.write("# An edit.\n")
        seen.append(digest())
    for package in dml, np:
        monkeypatch.setattr(package, "__version__", "99")
        seen.append(digest())
    assert len(set(seen)) == len(seen) and None not in seen
    (copy / "ir" / "expr.py").unlink()
    assert digest() is None


def test_only_private_files_are_read(compilations, tmp_path, monkeypatch):
    compilations()
    (path,) = (tmp_path / "cache").iterdir()
    assert (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    path.chmod(0o666)
    assert [compilations(), compilations()] == [1, 0]
    path.unlink(), os.mkfifo(path)  # which would never end
    assert compilations() == 1
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    assert compilations() == 1


def test_the_least_recently_used_go_first_and_other_files_stay(compilations, tmp_path, monkeypatch):
    for stride in 2, 3, 4:
        compilations(stride)
    (other := tmp_path / "cache" / "main.o").write_bytes(bytes(1 << 16))
    for file in (files := cache.files_in(other.parent)):
        os.utime(file.path, (0, 0))
    assert compilations(3) == 0
    monkeypatch.setattr(cache, "MAX_BYTES", max(file.nbytes for file in files))
    monkeypatch.setattr(cache, "WRITES_PER_TRIM", 1)
    compilations(1)
    assert len(cache.files_in(other.parent)) == 2 and other.exists() and compilations(3) == 0


def test_the_command_shows_and_clears_it(compilations, tmp_path):
    compilations()
    (path,) = (folder := tmp_path / "cache").iterdir()
    (folder / f"{path.name}.draft").touch(), (folder / "notes.old").touch()
    shown, cleared = (CliRunner().invoke(app, ["cache", *flags]).output for flags in ([], ["--clear"]))
    assert (shown, cleared) == (f"{folder}: 2 kernels, 0.0 of 256 MiB\n", f"{folder}: 0 kernels, 0.0 of 256 MiB\n")
    assert [path.name for path in folder.iterdir()] == ["notes.old"] and compilations() == 1


def test_many_writers_of_which_some_are_killed(tmp_path):
    """They die between writing a file and giving it its name."""
    script = """
import os, pathlib, numpy as np, anydml as dml
import anydml.backends.cpu.select
dml.Device(), dml.ops.ElementWiseAdd
for child in range(6):
    if not os.fork():
        if child % 3 == 0:
            pathlib.Path.replace = lambda *_: os._exit(0)
        for dtype in "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4":
            assert dml.element_wise_add(*np.array([[1, 2], [3, 4]], dtype)).tolist() == [4, 6]
        os._exit(0)
assert not any(os.wait()[1] for _ in range(6))
"""
    environment = os.environ | {"ANYDML_CACHE_DIR": str(tmp_path)}
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script], check=True, timeout=120, env=environment)
    assert len(list(tmp_path.glob("Elementwise*.o"))) == 10
