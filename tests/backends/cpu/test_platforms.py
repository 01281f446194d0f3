"""Every family of kernel runs here, and compiles for other systems with only the symbols that those have.

This file and test_conformance.py need only pytest and anydml's own dependencies, so they also run under an emulator.
"""

import dataclasses
import re

import llvmlite.binding as llvm
import pytest

import anydml as dml
from anydml.backends.cpu import jit
from anydml.backends.cpu.launch import Kernel
from anydml.backends.cpu.scheduler import Scheduler
from anydml.backends.cpu.target import Target
from tests.support import cpu_kernels

STABLE_API = {
    *("PyEval_SaveThread", "PyEval_RestoreThread", "PyThread_acquire_lock", "PyThread_release_lock", "Py_NewRef"),
    *("PyObject_GetBuffer", "PyBuffer_Release", "PyLong_AsVoidPtr", "PyTuple_GetItem"),
}
SYSTEMS = {
    "Linux on Arm": (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), {"sched_yield"}),
    "macOS on Arm": (Target("arm64-apple-darwin23", "apple-m1", ""), {"sched_yield", "bzero", "__chkstk_darwin"}),
    "Windows": (Target("x86_64-pc-windows-msvc", "haswell", "+avx2,+fma,+f16c,+bmi2"), {"SwitchToThread", "__chkstk"}),
}


@pytest.mark.parametrize("name", cpu_kernels.GRAPHS)
def test_kernels_agree_with_the_reference(name):
    cpu_kernels.check(dml.Device(threads=3), name)


@pytest.fixture
def units_for(monkeypatch):
    def units(target):
        device, found = dml.Device(threads=2), [Scheduler(), Scheduler(is_timed=True)]
        device.backend.target = target
        monkeypatch.setattr(device.backend, "load", lambda plan: found.extend(units_of(plan)) or Unloaded())
        for name in cpu_kernels.GRAPHS:
            y, _ = cpu_kernels.build(name)
            device.compile(y.graph, outputs={"y": y})
        return {repr(unit): unit for unit in found}.values()

    return units


class Unloaded:
    run = None


def units_of(plan):
    return [unit for launch in plan.setup + plan.steps for unit in launch.units]


def families(kind=Kernel):
    """The kernels that can be made, other than the profile's."""
    is_own = dataclasses.is_dataclass(kind) and not kind.__subclasses__() and not kind.__module__.endswith(".limits")
    return {kind.__name__} if is_own else set().union(*map(families, kind.__subclasses__()))


@pytest.mark.slow
@pytest.mark.parametrize("system", SYSTEMS)
def test_other_systems(units_for, system):
    llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
    target, own_symbols = SYSTEMS[system]
    units, needed = units_for(target), set()
    lacking = set() if target.has("avx2") else {"TapsInRegisters"}  # which needs wide permutations
    assert families() - lacking <= {unit.name for unit in units}
    for unit in units:
        text = jit.assembly(unit, target)
        called = set(re.findall(r"^\s+(?:bl|b|callq|jmp)\s+([\w.$]+)", text, re.MULTILINE))
        called |= set(re.findall(r"([\w.$]+)@GOT", text)) | set(re.findall(r"movabsq\s+\$([A-Za-z_][\w.$]*)", text))
        if system == "Windows":  # whose linker may put the constants out of a relative address's reach
            assert "%rip" not in text and not re.search(r"callq\s+[^*\s]", text)
        needed |= called - set(re.findall(r"^([\w.$]+):", text, re.MULTILINE))
    needed = {name[1:] for name in needed} if "darwin" in target.triple else needed
    assert STABLE_API <= needed <= cpu_kernels.C_LIBRARY | STABLE_API | own_symbols
