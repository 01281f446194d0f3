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
from anydml.backends.cpu.launch import Argument, Launch
from anydml.compiler.memory import ALIGNMENT
from anydml.core.arrays import Array, flat_bytes
from anydml.ir.plan import Location, Plan, locate
from anydml.ir.view import COUNTER, View


class Base(enum.IntEnum):
    """The bases that follow the plan's arguments."""

    SCRATCH = 0
    DATA = 1
    PREPARED = 2
    FIRST_UNIT = 3


class StepWord(enum.IntEnum):
    KERNEL = 0  # the number of its base
    ARGUMENTS = 1  # their offset in the data
    TASKS = 2
    ROUNDS = 3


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

    units = {repr(unit): unit for launch in plan.setup + plan.steps for unit in launch.units}
    unit_bases = {key: first + Base.FIRST_UNIT + number for number, key in enumerate(units)}

    def location_of(argument: Argument) -> Location:
        if isinstance(argument, View):
            return locate(argument, locations)
        if isinstance(argument, np.ndarray):
            return Location(first + Base.DATA, data.add(argument))
        return Location(unit_bases[repr(argument)], 0) if isinstance(argument, Unit) else Location(0, argument)

    def step_table(launches: Sequence[Launch]) -> int:
        words = [len(launches)]
        for launch in launches:
            arguments = [location_of(value) for values in launch.listed_arguments.values() for value in values]
            words += unit_bases[repr(launch.units[0])], data.add(np.array(arguments, np.int64))
            words += launch.tasks, launch.rounds
        return data.add(np.array(words, np.int64))

    return PlanTables(
        units=list(units.values()),
        setup=step_table(plan.setup),
        steps=step_table(plan.steps),
        setup_scratch_bytes=setup_scratch.nbytes,
        prepared_bytes=prepared.nbytes,
        scratch_bytes=plan.scratch.nbytes,
    )
