"""Turns a unit of generated code into functions in memory, by way of the disk cache."""

import ctypes
import functools
import itertools
import os
import threading
from collections.abc import Callable
from typing import Any, ClassVar

import llvmlite.binding as llvm

from anydml.backends.cpu import cache
from anydml.backends.cpu.codegen.function import Module
from anydml.backends.cpu.target import Target

MAX_LOADED = 512  # units kept in memory beyond those in use


class Unit:
    """Something to compile. A subclass is a frozen dataclass, and its code depends on its fields alone."""

    exports: ClassVar[tuple[str, ...]] = ("main",)

    @property
    def name(self) -> str:
        return type(self).__name__

    def emit(self, module: Module) -> None:
        raise NotImplementedError


class Library:
    """Loaded code, which is unmapped when this object goes."""

    def __init__(self, code: bytes, exports: tuple[str, ...]) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        self._tracker = builder.link(_linker(), f"anydml{next(_library_numbers)}")

    def address(self, name: str = "main") -> int:
        return int(self._tracker[name])


_library_numbers = itertools.count()  # LLVM never lets a library's name be used again
_loaded: dict[str, Library] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit LLVM in the middle of a compilation
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def load(unit: Unit, target: Target) -> Library:
    key = repr((unit, target))
    with _lock:
        library = _loaded.pop(key, None)
        if library is None:
            entry = cache.Entry(unit.name, key)
            if (code := entry.read()) is None:
                entry.write(code := _generate(unit, target, lambda machine, module: machine.emit_object(module)))
            library = Library(code, unit.exports)
        _loaded[key] = library
        if len(_loaded) > MAX_LOADED:
            del _loaded[next(iter(_loaded))]
        return library


def assembly(unit: Unit, target: Target) -> str:
    """For reading, when tuning a kernel."""
    with _lock:
        return str(_generate(unit, target, lambda machine, module: machine.emit_assembly(module)))


def keep_forever(*objects: object) -> None:
    """For what native threads may still be using while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))


def _generate(unit: Unit, target: Target, finish: Callable[[Any, Any], Any]) -> Any:
    text = Module(target)
    unit.emit(text)
    machine = _machine(target)
    with llvm.create_context() as context, llvm.parse_assembly(str(text), context) as module:
        module.data_layout = str(machine.target_data)
        module.verify()
        # Kernels are vectorised and unrolled as they are written, so a little tidying is all that pays.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)))
        return finish(machine, module)


@functools.cache
def _machine(target: Target) -> Any:
    _linker()
    family = llvm.Target.from_triple(target.triple)
    return family.create_target_machine(target.processor, target.features, 2, "pic", "small", jit=True)


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    linker = llvm.create_lljit_compiler()
    keep_forever(linker)
    return linker
