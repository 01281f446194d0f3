"""Kernels are checked as they are loaded, and unloaded once nothing can run them. A mock driver stands in for a GPU."""

import contextlib
import functools
import itertools
from types import SimpleNamespace

import pytest
import torch

from anydml.backends.cuda import driver
from anydml.backends.cuda.launch import Kernel, Launch
from tests.support.mock_driver import MockDriver

pytest.importorskip("triton")

from anydml.backends.cuda import gpu as gpu_module

POOLED, LENT = 0x70, 0x80  # streams
RECENT = 4


class Rig:
    def __init__(self, monkeypatch):
        self.driver, self._numbers, self.stream = MockDriver(), itertools.count(), 0
        self.needs = SimpleNamespace(name="add", num_warps=4, shared=0)
        gpu = SimpleNamespace(name="mock", major=9, minor=0, multi_processor_count=132, total_memory=0)
        with monkeypatch.context() as patch:
            patch.setattr(driver.ctypes, "CDLL", lambda name: self.driver)
            library = driver._library.__wrapped__()
        monkeypatch.setattr(driver, "_library", lambda: library)
        monkeypatch.setattr(gpu_module, "RECENT_KERNELS", RECENT)
        compiled = SimpleNamespace(asm={"cubin": b""}, metadata=self.needs)
        monkeypatch.setattr(gpu_module, "compile_kernel", lambda *_: compiled)
        monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda index: self.stream, raising=False)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: gpu)
        monkeypatch.setattr(torch.cuda, "get_stream_from_external", lambda handle, index: _stream(handle))
        monkeypatch.setattr(torch.cuda, "current_stream", lambda index: _stream(self.stream))
        monkeypatch.setattr(torch.cuda, "default_stream", lambda index: _stream(0))
        self.memory = gpu_module.Gpu(0)

    def load(self, source=None):
        kernel = Kernel("add", source or str(next(self._numbers)), (), 4, 1)
        self.memory.compile_ahead([(kernel, frozenset())])
        return self.memory.load(Launch(kernel, (), 1, (), (), ""), frozenset())

    def dispatch(self, route, stream):
        """As an operator does, which is then dropped. Returns its module."""
        self.stream = stream
        run = functools.partial(self.load(), [])
        module = max(self.driver.modules)
        run = self.memory.record(run) if route == "graph" else run
        self.memory.share([], stream)
        for _ in range(2):
            run(stream)
        return module

    def load_many(self):
        for _ in range(10 * RECENT):
            self.load()

    @contextlib.contextmanager
    def capture(self, stream):
        self.driver.capturing.add(stream)
        yield
        self.driver.capturing.remove(stream)


def _stream(handle):
    return SimpleNamespace(cuda_stream=handle, stream_id=35 if handle == POOLED else handle)


@pytest.fixture
def rig(monkeypatch):
    yield (rig := Rig(monkeypatch))
    assert not rig.driver.misuses


@pytest.fixture(params=["launch", "graph"])
def route(request):
    return request.param


def test_ever_new_kernels_do_not_pile_up(rig):
    rig.load_many()
    assert len(rig.driver.modules) <= RECENT + 3 and len(rig.driver.events) <= 2


def test_a_kernel_stays_while_it_is_held_and_is_loaded_once(rig):
    replay = rig.memory.record(functools.partial(rig.load("held"), []))
    (module,) = rig.driver.modules
    rig.load_many()
    replay(0)
    rig.load("held")([], 0)
    assert rig.driver.pending == [(0, module)] * 2


@pytest.mark.parametrize("stream", [0, POOLED])
def test_a_kernel_stays_until_its_work_is_done(rig, route, stream):
    module = rig.dispatch(route, stream)
    rig.load_many()
    assert module in rig.driver.modules
    rig.driver.finish()
    rig.load_many()
    assert module not in rig.driver.modules and len(rig.driver.modules) <= RECENT + 3


def test_a_kernel_in_the_callers_graph_stays_and_nothing_is_unloaded_during_the_capture(rig, route):
    rig.load_many()
    with rig.capture(POOLED):
        module = rig.dispatch(route, POOLED)
        rig.load_many()
    rig.load_many()
    assert rig.driver.captured[POOLED] == [module] * 2
    assert module in rig.driver.modules and len(rig.driver.modules) <= RECENT + 4


def test_a_stream_that_was_only_lent_is_never_touched_again(rig, route):
    module = rig.dispatch(route, LENT)
    rig.load_many()  # an event on that stream would hold these up, since its work is never finished
    assert module in rig.driver.modules and len(rig.driver.modules) <= RECENT + 4


def test_declared_and_dynamic_shared_memory_count_together(rig):
    rig.needs.shared, rig.driver.function_attributes[1] = 200 << 10, 27 << 10
    rig.load()
    rig.needs.shared += 1
    with pytest.raises(RuntimeError, match=r"add needs 232,449 bytes of shared memory.* room for 232,448"):
        rig.load()


def test_a_kernel_with_too_many_registers_for_its_threads_is_refused(rig):
    rig.needs.num_warps, rig.driver.function_attributes[0] = 16, 256
    with pytest.raises(RuntimeError, match=r"add needs 512 threads with their registers.* room for 256"):
        rig.load()
