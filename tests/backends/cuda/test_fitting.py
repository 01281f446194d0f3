"""A kernel is made to fit its GPU, or refused before it is launched. This needs no GPU."""

import dataclasses
from types import SimpleNamespace

import pytest

from anydml.backends.cuda.launch import Kernel
from anydml.backends.cuda.select import select
from anydml.backends.cuda.target import Target
from tests.support import fitting

pytest.importorskip("triton")

from anydml.backends.cuda import compiling


@pytest.mark.slow
def test_the_largest_kernels_compile_for_other_gpus_and_fit(tmp_path):
    assert {"attention", "matmul"} <= fitting.names_that_fit(fitting.sample, fitting.GPUS, tmp_path)


@pytest.fixture
def compile_with(monkeypatch):
    """With a compiler whose kernels need so much for each stage. Gives the stages, and if tensor memory is used."""

    def compile_with(architecture, stage_kib, columns=0, fails_as=()):
        def compile_once(kernel, target, unaligned, stages, lowered_as):
            if lowered_as in fails_as:
                raise RuntimeError("PassManager::run failed")
            needs = SimpleNamespace(shared=stages * stage_kib << 10, tmem_size=0 if lowered_as else columns)
            return SimpleNamespace(metadata=needs, choice=(stages, bool(needs.tmem_size)))

        monkeypatch.setattr(compiling, "_compile", compile_once)
        return compiling.compile_kernel.__wrapped__(Kernel("large", "", (), 4, 4), Target(architecture, 100)).choice

    return compile_with


@pytest.mark.parametrize(
    ("architecture", "stage_kib", "columns", "expected"),
    [
        (90, 56, 0, (4, False)),
        (86, 56, 0, (1, False)),
        (120, 33, 0, (3, False)),
        (100, 56, 512, (4, True)),
        (100, 80, 512, (2, True)),
        (100, 120, 512, (1, False)),
        (100, 56, 576, (4, False)),
        (103, 60, 1024, (3, False)),
    ],
)
def test_a_kernel_gives_up_no_more_than_it_must(compile_with, architecture, stage_kib, columns, expected):
    assert compile_with(architecture, stage_kib, columns) == expected


def test_a_kernel_that_cannot_fit_is_refused(compile_with):
    with pytest.raises(RuntimeError, match=r"large needs 102,400 bytes of shared memory.* room for 101,376"):
        compile_with(86, 100)


def test_a_kernel_that_triton_cannot_compile_with_tensor_memory_goes_without(compile_with):
    assert compile_with(100, 10, 128, fails_as=[None]) == (4, False)
    for architecture, fails_as in (90, [None]), (100, [None, compiling.WITHOUT_TENSOR_MEMORY]):
        with pytest.raises(RuntimeError, match="PassManager"):
            compile_with(architecture, 10, fails_as=fails_as)


def test_an_unknown_primitive_is_not_skipped():
    unknown = dataclasses.make_dataclass("Unknown", [("reads", tuple), ("writes", tuple)])((), ())
    with pytest.raises(AssertionError, match="Unknown"):
        select([unknown], Target(90, 132))
