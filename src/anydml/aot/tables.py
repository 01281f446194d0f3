"""A plan as read-only tables that hold no address, so that they need no relocation and all instances share them.

A kernel's argument is the number of a base and an offset from it. Here the bases are null, the plan's arguments, the
scratch, the read-only data, the prepared weights, and then each unit's code.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.image import setup_arenas
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.plan_table import WORD_BYTES, write_table
from anydml.backends.cpu.tables import PlanWord, StepWord
from anydml.compiler.memory import ALIGNMENT
from anydml.core.arrays import Array, flat_bytes
from anydml.ir.plan import Location, Plan
from anydml.ir.view import COUNTER

# What a row keeps of the scheduler's. The kernel is the number of its base, and the arguments an offset in the data.
ROW_WORDS = (StepWord.KERNEL, StepWord.ARGUMENTS, StepWord.TASKS, StepWord.ROUNDS)


class Base(enum.IntEnum):
    """The bases that follow the plan's arguments."""

    SCRATCH = 0
    DATA = 1
    PREPARED = 2
    FIRST_UNIT = 3


class ReadOnlyData:
    """The weights and the tables of all the levels. Equal contents are stored once."""

    def __init__(self) -> None:
        self.contents = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, array: Array) -> int:
        """Returns its offset."""
        data = array.tobytes()
        if data not in self._offsets:
            alignment = ALIGNMENT if len(data) >= 1024 else 16
            self.contents += bytes(-len(self.contents) % alignment)
            self._offsets[data] = len(self.contents)
            self.contents += data
        return self._offsets[data]


@dataclass(frozen=True, kw_only=True)
class PlanTables:
    """One level's plan. A list of steps is its length and then its rows, and is given by its offset in the data."""

    units: Sequence[Unit]
    setup: int
    steps: int
    setup_scratch_bytes: int
    prepared_bytes: int
    scratch_bytes: int


def tables_of(plan: Plan[Launch], data: ReadOnlyData) -> PlanTables:
    first = plan.scratch_base
    locations = plan.dispatch_locations() | {COUNTER: Location(0, 0)}
    for buffer, array in plan.constants.items():
        locations[buffer] = Location(first + Base.DATA, data.add(flat_bytes(array, buffer.nbytes)))
    prepared, setup_scratch = setup_arenas(plan)
    locations |= prepared.locations(base=first + Base.PREPARED) | setup_scratch.locations(base=first + Base.SCRATCH)

    units: dict[str, tuple[int, Unit]] = {}  # by their text, with their bases

    def base_of(unit: Unit) -> int:
        return units.setdefault(repr(unit), (first + Base.FIRST_UNIT + len(units), unit))[0]

    def step_table(launches: Sequence[Launch]) -> int:
        """Writes the scheduler's table for one thread, and puts a base in place of each relocation."""
        if not launches:
            return data.add(np.zeros(1, np.int64))
        (words, relocations), symbols = write_table(launches, locations)
        arguments_start = PlanWord.STEPS + len(launches) * len(StepWord)
        for index, number in relocations.tolist():
            symbol = symbols[number]
            if isinstance(symbol, np.ndarray):
                words[index - 1 : index + 1] = first + Base.DATA, data.add(symbol)
            elif isinstance(symbol, Unit):  # An argument's base comes before its offset, and a row has no offset.
                words[index - 1 if index >= arguments_start else index] = base_of(symbol)
        rows = words[PlanWord.STEPS : arguments_start].reshape(len(launches), -1)
        _, *arguments = np.split(words, rows[:, StepWord.ARGUMENTS] // WORD_BYTES)
        rows[:, StepWord.ARGUMENTS] = [data.add(each) for each in arguments]
        return data.add(np.append(len(launches), rows[:, ROW_WORDS]))

    setup, steps = step_table(plan.setup), step_table(plan.steps)
    return PlanTables(
        units=[unit for _, unit in units.values()],
        setup=setup,
        steps=steps,
        setup_scratch_bytes=setup_scratch.nbytes,
        prepared_bytes=prepared.nbytes,
        scratch_bytes=plan.scratch.nbytes,
    )
