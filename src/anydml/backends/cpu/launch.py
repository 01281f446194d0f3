"""A launch is one step of a plan: a kernel, the arguments that it gets at run time, and how it splits into tasks.

A kernel's fields are all that its code depends on. Sizes and strides are arguments, so one kernel serves many shapes.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from anydml.backends.cpu.codegen.function import Function, Module
from anydml.backends.cpu.codegen.values import I64, POINTER, VOID, Number, Value
from anydml.backends.cpu.jit import MAX_LOADED, Unit
from anydml.backends.cpu.parameters import number_parameters
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import argument_bits
from anydml.ir.program import Primitive
from anydml.ir.view import View, temporary
from anydml.symbolic import is_recording, one_instruction

# A number, the start of a view, a constant table, or the address of another unit's code.
Argument: TypeAlias = int | View | Array | Unit

# A thread that is still spinning from the last step pays for itself with about this much work.
NANOSECONDS_PER_THREAD = 700
# Enough tasks that a thread which falls behind can be helped, and few enough that claiming them costs nothing.
TASKS_PER_THREAD = 16
NANOSECONDS_PER_TASK = 2000


class Kernel(Unit):
    def emit_task(self, f: Function, task: "Task") -> None:
        raise NotImplementedError

    def unit_for(self, arguments: Mapping[str, Sequence[Argument]]) -> "KernelUnit":
        """The replays of a record share their kernels, so they also share this unit, which remembers its key."""
        units: dict[tuple[object, ...], KernelUnit] = vars(self).setdefault("_units", {})
        signature = (*arguments, *map(len, arguments.values()))
        if (unit := units.get(signature)) is None:
            unit = KernelUnit(self, tuple([(name, len(values)) for name, values in arguments.items()]))
            units[signature] = unit = unit if is_recording() else _first_equal(unit)
        return unit


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    arguments: Mapping[str, Argument | Sequence[Argument]]  # A sequence is a list or a tuple.
    reads: tuple[View, ...]
    outputs: tuple[View, ...]
    tasks: int  # in each round; they may run in any order, on any thread
    nanoseconds: float  # a guess at the time on one thread
    rounds: int = 1  # each ends before the next begins
    threads: int = 1  # at most
    worker_bytes: int = 0  # scratch memory for each thread
    flops: int = 0  # the multiplications and additions of its matrix products
    summary: Primitive | str = ""
    summary_parts: Sequence[Primitive] = ()  # listed under the summary, if the launch runs several primitives
    slow_paths: Sequence[str] = field(default_factory=tuple)

    def __post_init__(self) -> None:
        """Moves the parameters of the kernel's formulas to the arguments."""
        kernel, parameters = number_parameters(self.kernel)
        if parameters:
            bits = [argument_bits(node.value, node.dtype) for node in parameters]
            vars(self).update(kernel=kernel, arguments={**self.arguments, "parameters": bits})

    @property
    def thread_count(self) -> int:
        """How many threads take part."""
        if self.threads == 1:
            return 1
        return _thread_count(self.threads, self.tasks, self.nanoseconds / self.rounds)

    @property
    def writes(self) -> tuple[View, ...]:
        return (*self.outputs, self._worker_memory) if self.worker_bytes else self.outputs

    @functools.cached_property
    def _worker_memory(self) -> View:
        return temporary("worker memory", np.dtype(np.uint8), (self.thread_count, round_up(self.worker_bytes, 128)))

    @property
    def listed_arguments(self) -> dict[str, Sequence[Argument]]:
        listed: dict[str, Any]
        listed = {
            name: value if isinstance(value, (list, tuple)) else (value,) for name, value in self.arguments.items()
        }
        if self.worker_bytes:
            listed.update(worker_memory=[self._worker_memory], worker_bytes=[self._worker_memory.strides[0]])
        return listed

    @property
    def units(self) -> list[Unit]:
        """The kernel's unit, and then the units that it calls."""
        listed = self.listed_arguments
        called = (value for values in listed.values() for value in values if isinstance(value, Unit))
        return [self.kernel.unit_for(listed), *called]


@dataclass(frozen=True)
class KernelUnit(Unit):
    kernel: Kernel
    argument_counts: tuple[tuple[str, int], ...]

    @property
    def name(self) -> str:
        return self.kernel.name

    def emit(self, module: Module) -> None:
        f = module.function("main", VOID, POINTER, POINTER, I64, I64, I64)
        task = Task(f, dict(self.argument_counts))
        with f.in_prologue():
            f.formula_arguments = task.parameter_addresses()
        self.kernel.emit_task(f, task)


@functools.lru_cache(maxsize=MAX_LOADED)
def _first_equal(unit: KernelUnit) -> KernelUnit:
    """A replay builds a kernel anew if it has sizes among its fields. An equal one may know its key already."""
    return unit


class Task:
    """What a kernel is given, as seen from inside it.

    Each argument is two words: the number of a buffer, and an offset into it. Buffer 0 starts at address 0.
    """

    def __init__(self, f: Function, counts: Mapping[str, int]) -> None:
        self._f = f
        self._counts = counts
        self._starts = dict(zip(counts, itertools.accumulate(counts.values(), initial=0), strict=False))
        self._arguments, self._buffers, self.number, self.round, self._worker = f.parameters

    def _word_address(self, name: str, index: Number, word: int) -> Value:
        return self._arguments + (16 * index + (16 * self._starts[name] + 8 * word))

    def integer(self, name: str, index: Number = 0) -> Value:
        return self._f.load(I64, self._word_address(name, index, 1))

    def integers(self, name: str) -> list[Value]:
        return [self.integer(name, index) for index in range(self._counts[name])]

    def parameter_addresses(self) -> list[Value]:
        """Where each parameter of the formulas lies. A narrow one is the start of its little-endian word."""
        return [self._word_address("parameters", index, 1) for index in range(self._counts.get("parameters", 0))]

    def pointer(self, name: str, index: Number = 0) -> Value:
        buffer = self._f.load(I64, self._word_address(name, index, 0))
        return self._f.load(POINTER, self._buffers + 8 * buffer) + self.integer(name, index)

    def pointers(self, name: str) -> list[Value]:
        return [self.pointer(name, index) for index in range(self._counts[name])]

    def table(self, name: str, rows: int) -> list[list[Value]]:
        """An argument that lists `rows` equal rows, one after another."""
        values = self.integers(name)
        width = len(values) // rows
        return [values[row * width : (row + 1) * width] for row in range(rows)]

    def share(self, total: Value, number: Value | None = None) -> tuple[Value, Value]:
        """This task's first and end item among `total`, given an argument "share" from `split_work`."""
        size = self.integer("share")
        first = (self.number if number is None else number) * size
        return first, (first + size).minimum(total)

    def worker_memory(self) -> Value:
        return self.pointer("worker_memory") + self._worker * self.integer("worker_bytes")


@one_instruction
def _thread_count(threads: int, tasks: int, nanoseconds: float) -> int:
    return max(1, min(threads, tasks, int(nanoseconds / NANOSECONDS_PER_THREAD)))


@one_instruction
def split_work(items: int, nanoseconds: float, threads: int) -> tuple[int, int]:
    """How many tasks to make of independent items, and how many items each gets."""
    wanted = threads * min(TASKS_PER_THREAD, max(1, int(nanoseconds / NANOSECONDS_PER_TASK / threads)))
    share = ceil_div(items, wanted if nanoseconds >= 2 * NANOSECONDS_PER_THREAD else 1)
    return ceil_div(items, share), share


def byte_strides(view: View, axes: Sequence[int]) -> list[int]:
    return [view.strides[axis] * view.dtype.itemsize for axis in axes]


def walk_grid(
    f: Function,
    sizes: Sequence[Value],
    starts: Sequence[Value],
    strides: Sequence[Sequence[Value]],
    span: tuple[Number, Number],
) -> Iterator[tuple[list[Value], list[Value]]]:
    """Visits the points of a grid whose row-major positions lie in `span`. Yields the indices, and each view's address.

    `strides` has a list for each view. It divides only on starting a new row, so short bodies stay cheap.
    """
    if not sizes:
        yield [], list(starts)
        return
    position = f.variable(span[0])
    stop = f.as_value(span[1])
    with f.loop() as rows:
        rows.leave_if(position.value >= stop)
        indices: list[Value] = []
        rest = position.value
        for size in reversed(sizes[1:]):
            indices.insert(0, rest % size)
            rest //= size
        *outer, first = rest, *indices
        row_starts = [
            start + sum(index * stride for index, stride in zip(outer, own, strict=False))
            for start, own in zip(starts, strides, strict=True)
        ]
        end = sizes[-1].minimum(first + stop - position.value)
        position.value += end - first
        for index in f.range(first, end):
            yield [*outer, index], [start + index * own[-1] for start, own in zip(row_starts, strides, strict=True)]
