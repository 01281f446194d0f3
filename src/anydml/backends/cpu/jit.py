"""Turns a unit of generated code into functions in memory, by way of the disk cache."""

import ctypes
import functools
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import llvmlite.binding as llvm

from anydml.backends.cpu import cache
from anydml.backends.cpu.codegen.function import Module
from anydml.backends.cpu.target import Target
from anydml.core.progress import tracked

MAX_LOADED = 512  # units kept in memory beyond those in use
LINKING_BYTES = 16 << 10  # what a unit costs beyond its object file: whole pages, and the linker's records
LIBRARIES_PER_LINKER = 128  # a linker keeps 9 KB of each library that it ever had, until it goes itself


class Unit:
    """Something to compile. A subclass is a frozen dataclass, and its code depends on its fields alone."""

    exports: ClassVar[tuple[str, ...]] = ("main",)

    @property
    def name(self) -> str:
        return type(self).__name__

    def key_for(self, target: Target) -> str:
        """Text that stands for the unit's code. It is remembered, since writing out a formula is slow."""
        remembered: tuple[Target, str] | None = vars(self).get("_key")
        if remembered is None or remembered[0] is not target:
            remembered = vars(self)["_key"] = target, repr((self, target))
        return remembered[1]

    def emit(self, module: Module) -> None:
        raise NotImplementedError


class ObjectFile(NamedTuple):
    """A compiled unit. The symbol of each export is NAME_EXPORT."""

    name: str
    exports: tuple[str, ...]
    contents: bytes


class _Library:
    """A linked library. Once this object has been collected, the next load unmaps its code."""

    def __init__(self, builder: Any, target: Target) -> None:
        number = next(_library_numbers)
        linker = _linker(number // LIBRARIES_PER_LINKER, _has_jitlink(target))
        self.symbols = builder.link(linker, f"anydml{number}")
        # The collector may come on any thread, outside the lock that keeps a fork from catching LLVM at work.
        weakref.finalize(self, _unused.append, (self.symbols, linker)).atexit = False


@dataclass(frozen=True)
class Code:
    """A loaded unit."""

    addresses: dict[str, int]  # by export
    library: _Library
    file: ObjectFile

    @property
    def nbytes(self) -> int:
        return 2 * len(self.file.contents) + LINKING_BYTES  # the file, and the code that is mapped from it


_library_numbers = itertools.count()  # LLVM never lets a library's name be used again
_loaded: dict[str, Code] = {}  # the least recently used first
_unused: list[tuple[Any, Any]] = []  # each library's symbols, and the linker that must outlast them
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit LLVM in the middle of a compilation
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def load(units: Sequence[Unit], target: Target) -> list[Code]:
    keys = [unit.key_for(target) for unit in units]
    with _lock:
        if missing := {key: unit for key, unit in zip(keys, units, strict=True) if key not in _loaded}:
            _loaded.update(zip(missing, link(_object_files(missing, target), target), strict=True))
        codes = [_loaded.setdefault(key, _loaded.pop(key)) for key in keys]
        while len(_loaded) > MAX_LOADED:
            del _loaded[next(iter(_loaded))]
        _close_unused()
        return codes


def _object_files(units: dict[str, Unit], target: Target) -> list[ObjectFile]:
    folder = cache.cache_folder()
    files = []
    for key, unit in tracked(units.items(), "generating code"):
        entry = cache.CacheEntry(folder, unit.name, key)
        if (code := entry.read()) is None:
            entry.write(code := _generate(unit, target, entry.name, lambda machine, ir: machine.emit_object(ir)))
        files.append(ObjectFile(entry.name, unit.exports, code))
    return files


def link(files: Sequence[ObjectFile], target: Target) -> list[Code]:
    """Links all the files into one library, since making a library costs more than all that goes into it."""
    with _lock:
        builder = llvm.JITLibraryBuilder().add_current_process()
        for file in files:
            builder.add_object_img(file.contents)
            for export in file.exports:
                builder.export_symbol(f"{file.name}_{export}")
        library = _Library(builder, target)
        _close_unused()
    return [
        Code({export: library.symbols[f"{file.name}_{export}"] for export in file.exports}, library, file)
        for file in files
    ]


def _close_unused() -> None:
    while _unused:
        symbols, _linker_in_use = _unused.pop()
        symbols.close()


def assembly(unit: Unit, target: Target) -> str:
    """The unit's assembly, to read when tuning a kernel."""
    with _lock:
        return str(_generate(unit, target, unit.name, lambda machine, ir: machine.emit_assembly(ir)))


def object_code(text: str, machine: Any) -> bytes:
    """Compiles LLVM IR as a kernel's is compiled, for any machine."""
    with _lock:
        _start_llvm()
        return bytes(_compile(text, machine, lambda machine, ir: machine.emit_object(ir)))


def keep_forever(*objects: object) -> None:
    """Leaks objects that native threads may still be using while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))


def _generate(unit: Unit, target: Target, name: str, finish: Callable[[Any, Any], Any]) -> Any:
    text = Module(target, name)
    unit.emit(text)
    return _compile(str(text), _machine(target), finish)


def _compile(text: str, machine: Any, finish: Callable[[Any, Any], Any]) -> Any:
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.data_layout = str(machine.target_data)
        module.verify()
        _passes().run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)))
        # Strength reduction takes most of the time on nested loops, and gains nothing on these. The option is
        # global, so it is put back for any other user of llvmlite.
        llvm.set_option("anydml", "-disable-lsr=true")
        try:
            return finish(machine, module)
        finally:
            llvm.set_option("anydml", "-disable-lsr=false")


@functools.cache  # llvmlite never frees a pass manager
def _passes() -> Any:
    """Kernels are vectorised and unrolled as they are written, so a little tidying is all that pays."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    return passes


@functools.cache
def _machine(target: Target) -> Any:
    _start_llvm()
    # LLVM cannot link COFF in memory unless the system happens to map its sections in order, so Windows gets ELF.
    triple = f"{target.triple}-elf" if "windows" in target.triple else target.triple
    family = llvm.Target.from_triple(triple)
    relocation, code_model = ("pic", "small") if _has_jitlink(target) else ("static", "large")
    return family.create_target_machine(target.processor, target.features, 2, relocation, code_model, jit=True)


def _has_jitlink(target: Target) -> bool:
    """JITLink maps an object's code and constants as one block, so short relative addresses always reach.

    On Windows llvmlite has only RuntimeDyld, which maps each section alone. They may land over 2 GiB apart, as beside a
    large array, so there the code has 64-bit addresses.
    """
    return "windows" not in target.triple


@functools.lru_cache(maxsize=1)
def _linker(number: int, use_jitlink: bool) -> Any:
    _start_llvm()
    return llvm.create_lljit_compiler(use_jit_link=use_jitlink)


def _start_llvm() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
