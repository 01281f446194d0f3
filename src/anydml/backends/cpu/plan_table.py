"""The table that the scheduler walks, in a relocatable form: words, and a list of those that need an address added."""

import enum
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from anydml.backends.cpu.allocation import aligned_zeros
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.tables import LINE, PlanWord, RangeWord, StepWord
from anydml.core.arrays import Array
from anydml.core.layout import round_up
from anydml.ir.plan import Location
from anydml.ir.view import Buffer, View

if TYPE_CHECKING:
    from anydml.backends.cpu.launch import Launch

WORD_BYTES = 8


class Anchor(enum.Enum):
    TABLE = "the table itself"
    POOL = "the process's pool"


# What a relocation adds the address of. An array is a kernel's constant table, and a unit stands for its `main`.
Symbol: TypeAlias = Anchor | Unit | Buffer | Array


class PlanTable(NamedTuple):
    """The words are the plan's header and steps, then each step's arguments, and then each step's ranges."""

    words: Array
    relocations: Array  # a row for each word that holds an offset from a symbol: its index, and the symbol's number

    def linked(self, addresses: Sequence[int]) -> Array:
        """A copy for the scheduler. `addresses` are those of the symbols after the first, which is the table."""
        table = aligned_zeros(len(self.words))
        table[:] = self.words
        indices, symbols = self.relocations.T
        table[indices] += np.array([table.ctypes.data, *addresses], np.int64)[symbols]
        return table


def write_table(launches: Sequence["Launch"], locations: Mapping[Buffer, Location]) -> tuple[PlanTable, list[Symbol]]:
    """The table, and its symbols by number. A buffer that has no location becomes a symbol."""
    symbols: list[Symbol] = [Anchor.TABLE, Anchor.POOL]
    numbers: dict[Hashable, int] = {}
    words = [0] * (PlanWord.STEPS + len(launches) * len(StepWord))
    relocations = [PlanWord.POOL, 1]

    def relocate(index: int, symbol: Symbol) -> None:
        number = numbers.setdefault(id(symbol) if isinstance(symbol, np.ndarray) else symbol, len(symbols))
        if number == len(symbols):
            symbols.append(symbol)
        relocations.extend((index, number))

    steps = range(PlanWord.STEPS, len(words), len(StepWord))
    for step, launch in zip(steps, launches, strict=True):
        relocate(step + StepWord.KERNEL, launch.units[0])
        relocations += step + StepWord.ARGUMENTS, 0, step + StepWord.RANGES, 0
        words[step + StepWord.ARGUMENTS] = len(words) * WORD_BYTES
        words[step + StepWord.TASKS] = launch.tasks
        words[step + StepWord.ROUNDS] = launch.rounds
        words[step + StepWord.THREAD_COUNT] = launch.thread_count
        for values in launch.listed_arguments.values():
            for value in values:
                if isinstance(value, View):
                    if (location := locations.get(value.buffer)) is None:
                        relocate(len(words) + 1, value.buffer)
                    base, start = location or (0, 0)
                    words += base, start + value.offset * value.dtype.itemsize
                elif isinstance(value, (np.ndarray, Unit)):
                    relocate(len(words) + 1, value)
                    words += 0, 0
                else:
                    words += 0, value

    thread_counts = [words[step + StepWord.THREAD_COUNT] for step in steps]
    words[PlanWord.THREAD_COUNT] = max(thread_counts)
    words[PlanWord.STEP_COUNT] = len(launches)
    words[PlanWord.NANOSECONDS] = int(sum(launch.nanoseconds for launch in launches))
    next_range = round_up(len(words), LINE)
    table = np.zeros(next_range + sum(thread_counts) * RangeWord.SIZE, np.int64)
    table[: len(words)] = words
    for step, launch, thread_count in zip(steps, launches, thread_counts, strict=True):
        table[step + StepWord.RANGES] = next_range * WORD_BYTES
        for thread in range(thread_count):
            first = thread * launch.tasks // thread_count
            table[next_range + RangeWord.FIRST_TASK] = first
            table[next_range + RangeWord.TASKS] = (thread + 1) * launch.tasks // thread_count - first
            next_range += RangeWord.SIZE
    return PlanTable(table, np.array(relocations, np.int64).reshape(-1, 2)), symbols
