"""The table that the scheduler walks, in a relocatable form: words, and a list of those that need an address added."""

import enum
import itertools
import struct
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from anydml.backends.cpu.allocation import aligned_words
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.tables import LINE, PlanWord, RangeWord, StepWord
from anydml.core.arrays import Array
from anydml.ir.plan import Location
from anydml.ir.view import Buffer, View
from anydml.symbolic import as_int, one_instruction, smaller

if TYPE_CHECKING:
    from anydml.backends.cpu.launch import Launch

WORD_BYTES = 8

# A table is written for every new shape, and looking up an enum's member is slow.
_POOL = int(PlanWord.POOL)
_THREAD_COUNT = int(PlanWord.THREAD_COUNT)
_NANOSECONDS = int(PlanWord.NANOSECONDS)
_STEP_COUNT = int(PlanWord.STEP_COUNT)
_STEPS = int(PlanWord.STEPS)
_KERNEL = int(StepWord.KERNEL)
_ARGUMENTS = int(StepWord.ARGUMENTS)
_TASKS = int(StepWord.TASKS)
_ROUNDS = int(StepWord.ROUNDS)
_STEP_THREAD_COUNT = int(StepWord.THREAD_COUNT)
_RANGES = int(StepWord.RANGES)
_STEP_SIZE = len(StepWord)
_FIRST_TASK = int(RangeWord.FIRST_TASK)
_RANGE_TASKS = int(RangeWord.TASKS)
_RANGE_SIZE = int(RangeWord.SIZE)


class Anchor(enum.Enum):
    TABLE = "the table itself"
    POOL = "the process's pool"


_ANCHORS = (Anchor.TABLE, Anchor.POOL)

# What a relocation adds the address of. An array is a kernel's constant table, and a unit stands for its `main`.
Symbol: TypeAlias = Anchor | Unit | Buffer | Array


class PlanTable(NamedTuple):
    """The words are the plan's header and steps, then each step's arguments, and then each step's ranges."""

    words: Array
    relocations: Array  # a row for each word that holds an offset from a symbol: its index, and the symbol's number

    def linked(self, addresses: Sequence[int]) -> Array:
        """A copy for the scheduler. `addresses` are those of the symbols after the first, which is the table."""
        return link_words(self.words.tolist(), self.relocations.tolist(), addresses)


class EncodedSteps(NamedTuple):
    """A `PlanTable` in Python's own types, with its symbols by number. Its numbers may be recorded and replayed."""

    words: Sequence[int]
    relocations: Sequence[Sequence[int]]
    symbols: Sequence[Symbol]


def link_words(words: Sequence[int], relocations: Sequence[Sequence[int]], addresses: Sequence[int]) -> Array:
    table, address = aligned_words(len(words))
    bases = (address, *addresses)
    linked = list(words)
    for index, symbol in relocations:
        linked[index] += bases[symbol]
    struct.pack_into(f"{len(linked)}q", table.data, 0, *linked)
    return table


def write_table(launches: Sequence["Launch"], locations: Mapping[Buffer, Location]) -> tuple[PlanTable, list[Symbol]]:
    """The table, and its symbols by number."""
    words, relocations, symbols = encode_steps(launches, locations)
    return PlanTable(np.array(words, np.int64), np.array(relocations, np.int64)), list(symbols)


def encode_steps(launches: Sequence["Launch"], locations: Mapping[Buffer, Location]) -> EncodedSteps:
    """A buffer that has no location becomes a symbol."""
    symbols: list[Symbol] = [*_ANCHORS]
    numbers: dict[int, int] = {}  # by identity, since hashing a unit is slow
    steps = range(_STEPS, _STEPS + len(launches) * _STEP_SIZE, _STEP_SIZE)
    words = [0] * steps.stop
    relocations = [(_POOL, 1)]

    def relocate(index: int, symbol: Symbol) -> None:
        number = numbers.setdefault(id(symbol), len(symbols))
        if number == len(symbols):
            symbols.append(symbol)
        relocations.append((index, number))

    nanoseconds = 0.0
    for step, launch in zip(steps, launches, strict=True):
        listed = launch.listed_arguments
        relocate(step + _KERNEL, launch.kernel.unit_for(listed))
        relocations.append((step + _ARGUMENTS, 0))
        words[step + _ARGUMENTS] = len(words) * WORD_BYTES
        words[step + _TASKS] = launch.tasks
        words[step + _ROUNDS] = launch.rounds
        words[step + _STEP_THREAD_COUNT] = launch.thread_count
        nanoseconds += launch.nanoseconds
        for value in itertools.chain.from_iterable(listed.values()):
            if type(value) is int:
                words += 0, value
            elif isinstance(value, View):
                if (location := locations.get(value.buffer)) is None:
                    relocate(len(words) + 1, value.buffer)
                base, start = location or (0, 0)
                words += base, start + value.offset * value.dtype.itemsize
            elif not isinstance(value, int) and _has_address(value):
                relocate(len(words) + 1, value)
                words += 0, 0
            else:
                words += 0, as_int(value)

    words[_THREAD_COUNT] = max(words[_STEPS + _STEP_THREAD_COUNT : steps.stop : _STEP_SIZE])
    words[_STEP_COUNT] = len(launches)
    words[_NANOSECONDS] = as_int(smaller(nanoseconds, 2.0**62))
    if words[_THREAD_COUNT] > 1:  # A plan for one thread never reads its ranges.
        words += [0] * (-len(words) % LINE)
        for step in steps:
            relocations.append((step + _RANGES, 0))
            words[step + _RANGES] = len(words) * WORD_BYTES
            words += _ranges(words[step + _TASKS], words[step + _STEP_THREAD_COUNT])
    return EncodedSteps(tuple(words), tuple(relocations), tuple(symbols))


def _ranges(tasks: int, thread_count: int) -> list[int]:
    words = [0] * (thread_count * _RANGE_SIZE)
    for thread in range(thread_count):
        first = thread * tasks // thread_count
        words[thread * _RANGE_SIZE + _FIRST_TASK] = first
        words[thread * _RANGE_SIZE + _RANGE_TASKS] = (thread + 1) * tasks // thread_count - first
    return words


@one_instruction
def _has_address(argument: object) -> bool:
    """While planning is recorded, this also sees what an opaque result is."""
    if isinstance(argument, list | tuple):
        raise TypeError("A list of arguments must not be opaque, since its length decides the table's layout.")
    return isinstance(argument, (np.ndarray, Unit))
