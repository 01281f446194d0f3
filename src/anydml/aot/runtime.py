"""The code of an exported model's four functions. It needs only malloc, free, memset, memcpy and a way to yield.

The prepared weights lie in static memory, so they need no count of references, and go when a plug-in is unloaded.
"""

import contextlib
from collections.abc import Iterator, Sequence

from anydml.aot import x86
from anydml.aot.instance import InstanceLayout, InstanceWord
from anydml.aot.interface import Interface, StatePair
from anydml.aot.platforms import Platform
from anydml.aot.tables import ROW_WORDS, Base, PlanTables, ReadOnlyData
from anydml.backends.cpu.allocation import HUGE_PAGE, size_and_alignment
from anydml.backends.cpu.codegen.function import Function, Module
from anydml.backends.cpu.codegen.values import BOOL, I32, I64, POINTER, VOID, Number, Type, Value
from anydml.compiler.memory import ALIGNMENT
from anydml.core.tensor import byte_extent

PUBLIC_FUNCTIONS = ("create", "run", "reset", "destroy")

UNPREPARED, BEING_PREPARED, PREPARED = range(3)  # the states of the weights
MADV_HUGEPAGE = 14  # Linux's
DEFAULT_MXCSR = 0x1F80


class Runtime:
    """`kernels` has, for each level, the names of its units' functions."""

    def __init__(
        self,
        module: Module,
        interface: Interface,
        platform: Platform,
        tables: Sequence[PlanTables],
        kernels: Sequence[Sequence[str]],
        in_place: Sequence[StatePair],
    ) -> None:
        self._module, self._interface, self._platform = module, interface, platform
        self._tables, self._kernels = tables, kernels
        self._layout = InstanceLayout(interface, tables, in_place)
        prepared_bytes = max(level.prepared_bytes for level in tables)
        self._prepared_bytes, self._prepared_alignment = size_and_alignment(prepared_bytes)
        if not platform.is_linux:  # Only there can a program ask for huge pages.
            self._prepared_bytes, self._prepared_alignment = prepared_bytes, ALIGNMENT

    @property
    def static_bytes(self) -> int:
        return self._prepared_bytes + self._prepared_alignment

    def globals(self, data: ReadOnlyData) -> list[str]:
        escaped = "\\" + data.contents.hex("\\")
        lines = [
            f'@anydml.data = internal constant [{len(data.contents)} x i8] c"{escaped}", align {ALIGNMENT}',
            f"@anydml.prepared = internal global [{self.static_bytes} x i8] zeroinitializer, align 16",
            f"@anydml.status = internal global i64 {UNPREPARED}, align 8",
        ]
        for level, names in enumerate(self._kernels):
            addresses = ", ".join(f"ptr @{name}" for name in names)
            lines.append(f"@anydml.kernels{level} = internal constant [{len(names)} x ptr] [{addresses}]")
        return lines

    def emit(self) -> None:
        function = self._module.function
        tensors = [POINTER] * (len(self._interface.inputs) + len(self._interface.outputs))
        self._emit_walk(function("walk", VOID, POINTER, POINTER))
        self._emit_prepare(function("prepare", BOOL, POINTER, POINTER, I64))
        self._emit_create(function("create", POINTER))
        self._emit_run(function("run", VOID, POINTER, *tensors))
        self._emit_reset(function("reset", VOID, POINTER))
        self._emit_destroy(function("destroy", VOID, POINTER))

    def _base(self, instance: Value, number: int) -> Value:
        """The address of the word that holds a base."""
        return instance + 8 * (InstanceWord.BASES + number)

    def _own_base(self, instance: Value, base: Base) -> Value:
        return self._base(instance, self._layout.first_own_base + base)

    def _emit_walk(self, f: Function) -> None:
        """Runs a list of steps."""
        instance, table = f.parameters
        bases = self._base(instance, 0)
        for number in f.range(0, f.load(I64, table)):
            step = table + 8 + number * 8 * len(ROW_WORDS)
            kernel, arguments, tasks, rounds = (f.load(I64, step + 8 * word) for word in range(len(ROW_WORDS)))
            code = f.load(POINTER, bases + 8 * kernel)
            for round in f.range(0, rounds):
                for task in f.range(0, tasks):
                    f.call(code, VOID, _global(f, "data") + arguments, bases, task, round, 0)

    def _emit_create(self, f: Function) -> None:
        layout = self._layout
        allocation = f.call("malloc", POINTER, layout.nbytes + layout.alignment)
        with f.when(_integer(allocation).equals(0)):
            f.finish(allocation)
        instance = _aligned(allocation, layout.alignment)
        if layout.alignment == HUGE_PAGE:
            self._ask_for_huge_pages(instance, layout.always_used_bytes)
        # This also maps the pages, so that the first run meets no page faults there.
        _fill_with_zeros(instance, layout.always_used_bytes)
        f.store(instance + 8 * InstanceWord.ALLOCATION, allocation)
        f.store(self._own_base(instance, Base.DATA), _global(f, "data"))
        f.store(self._own_base(instance, Base.PREPARED), _aligned(_global(f, "prepared"), self._prepared_alignment))

        levels = self._platform.levels[: len(self._tables)]
        best = x86.emit_best_level(f, levels) if len(levels) > 1 else f.constant(0)
        for level in f.switch(best, range(len(levels))):
            tables = self._tables[level]
            _copy(self._own_base(instance, Base.FIRST_UNIT), _global(f, f"kernels{level}"), 8 * len(tables.units))
            f.store(instance + 8 * InstanceWord.STEPS, _global(f, "data") + tables.steps)
            setup = _global(f, "data") + tables.setup
            with f.when(~f.call("prepare", BOOL, instance, setup, tables.setup_scratch_bytes)):
                f.call("free", VOID, allocation)
                f.finish(Value(f, "null", POINTER))
        f.store(self._own_base(instance, Base.SCRATCH), instance + layout.scratch)
        f.finish(instance)

    def _emit_prepare(self, f: Function) -> None:
        """Runs the setup, or waits for the thread that does. Returns whether there was memory for it."""
        instance, setup, scratch_bytes = f.parameters
        status = _global(f, "status")
        with f.loop() as waiting:
            pair = f.emit(
                Type("{i64, i1}"), f"cmpxchg {status}, i64 {UNPREPARED}, i64 {BEING_PREPARED} seq_cst seq_cst"
            )
            seen = f.emit(I64, f"extractvalue {pair}, 0")
            waiting.leave_if(seen.equals(UNPREPARED))
            with f.when(seen.equals(PREPARED)):
                f.finish(f.constant(1, BOOL))
            # Sleeping, unlike yielding, also lets a thread of lower priority finish the setup.
            if self._platform.is_windows:
                f.call("Sleep", VOID, f.constant(1, I32))
            else:
                f.call("usleep", I32, f.constant(100, I32))
        scratch = f.call("malloc", POINTER, scratch_bytes + ALIGNMENT)
        has_memory = ~_integer(scratch).equals(0)
        with f.when(has_memory):
            if self._prepared_alignment == HUGE_PAGE:
                self._ask_for_huge_pages(f.load(POINTER, self._own_base(instance, Base.PREPARED)), self._prepared_bytes)
            f.store(self._own_base(instance, Base.SCRATCH), _aligned(scratch, ALIGNMENT))
            with _default_floating_point_mode(f):
                f.call("walk", VOID, instance, setup)
            f.call("free", VOID, scratch)
        outcome = has_memory.select(f.constant(PREPARED), UNPREPARED)
        f.emit(VOID, f"store atomic {outcome}, {status} seq_cst, align 8")
        f.finish(has_memory)

    def _ask_for_huge_pages(self, address: Value, nbytes: int) -> None:
        if self._platform.is_linux:
            f = address.function
            f.call("madvise", I32, address, nbytes // HUGE_PAGE * HUGE_PAGE, f.constant(MADV_HUGEPAGE, I32))

    def _emit_run(self, f: Function) -> None:
        interface, layout = self._interface, self._layout
        instance, *pointers = f.parameters
        addresses = dict(zip([*interface.inputs, *interface.outputs], pointers, strict=True))

        # Kernels may write an output before they have read all of an input, so an input that overlaps one is copied.
        for name, offset in layout.input_copies.items():
            nbytes, start = byte_extent(interface.inputs[name]), _integer(addresses[name])
            overlaps = f.constant(0, BOOL)
            for output, tensor in interface.outputs.items():
                distance = _integer(addresses[output]) - start
                overlaps |= (distance > -byte_extent(tensor)) & (distance < nbytes)
            with f.when(overlaps):
                _copy(instance + offset, addresses[name], nbytes)
            addresses[name] = overlaps.select(instance + offset, addresses[name])

        side = f.load(I64, instance + 8 * InstanceWord.STATE_SIDE)
        other_side = layout.state_bytes - side
        f.store(instance + 8 * InstanceWord.STATE_SIDE, other_side)
        for pair, offset in layout.state.items():
            addresses[pair.input] = instance + offset + side
            addresses[pair.output] = instance + offset + other_side
        for pair, offset in layout.state_in_place.items():
            addresses[pair.input] = addresses[pair.output] = instance + offset

        for name, base in layout.argument_bases.items():
            f.store(self._base(instance, base), addresses[name])
        f.call("walk", VOID, instance, f.load(POINTER, instance + 8 * InstanceWord.STEPS))

    def _emit_reset(self, f: Function) -> None:
        (instance,) = f.parameters
        _fill_with_zeros(instance + self._layout.state_start, self._layout.scratch - self._layout.state_start)

    def _emit_destroy(self, f: Function) -> None:
        (instance,) = f.parameters
        with f.when(~_integer(instance).equals(0)):
            f.call("free", VOID, f.load(POINTER, instance + 8 * InstanceWord.ALLOCATION))


@contextlib.contextmanager
def _default_floating_point_mode(f: Function) -> Iterator[None]:
    """All instances share the setup's results, so those must not depend on the mode of whichever thread came first."""
    if f.target.is_x86:
        saved, default = f.stack_memory(I32), f.stack_memory(I32)
        f.store(default, f.constant(DEFAULT_MXCSR, I32))
        f.call("llvm.x86.sse.stmxcsr", VOID, saved)
        f.call("llvm.x86.sse.ldmxcsr", VOID, default)
        yield
        f.call("llvm.x86.sse.ldmxcsr", VOID, saved)
    else:
        saved = f.call("llvm.aarch64.get.fpcr", I64)
        f.call("llvm.aarch64.set.fpcr", VOID, 0)
        yield
        f.call("llvm.aarch64.set.fpcr", VOID, saved)


def _global(f: Function, name: str) -> Value:
    return Value(f, f"@anydml.{name}", POINTER)


def _integer(address: Value) -> Value:
    return address.convert("ptrtoint", "i64")


def _aligned(address: Value, alignment: int) -> Value:
    return address + ((0 - _integer(address)) & (alignment - 1))


def _fill_with_zeros(address: Value, nbytes: Number) -> None:
    f = address.function
    f.call("llvm.memset.p0.i64", VOID, address, f.constant(0, Type("i8")), nbytes, f.constant(0, BOOL))


def _copy(target: Value, source: Value, nbytes: Number) -> None:
    f = target.function
    f.call("llvm.memcpy.p0.p0.i64", VOID, target, source, nbytes, f.constant(0, BOOL))
