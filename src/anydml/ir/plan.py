"""The flat plan that a back end runs."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from anydml.core.arrays import Array
from anydml.ir.view import Buffer, View


class Step(Protocol):
    """A primitive, or a back end's kernel launch."""

    @property
    def reads(self) -> tuple[View, ...]: ...

    @property
    def writes(self) -> tuple[View, ...]: ...


AnyStep = TypeVar("AnyStep", bound=Step)


def changing_buffers(steps: Sequence[Step], arguments: tuple[Buffer, ...]) -> set[Buffer]:
    """The arguments, and all that is written by a step that touches a changing buffer."""
    changing = set(arguments)
    while True:  # Twice is enough, unless several steps fill one buffer.
        unchanging = []
        for step in steps:
            writes = step.writes
            for view in step.reads + writes:
                if view.buffer in changing:
                    for written in writes:
                        changing.add(written.buffer)
                    break
            else:
                unchanging.append(step)
        if len(unchanging) in (0, len(steps)):
            return changing
        steps = unchanging


@dataclass(frozen=True)
class Arena:
    """Temporaries that share one block of memory."""

    offsets: Mapping[Buffer, int]
    nbytes: int

    def locations(self, base: int = 0, address: int = 0) -> dict[Buffer, "Location"]:
        """For a block that starts at a dispatch's base, or at a fixed address."""
        return {buffer: Location(base, address + offset) for buffer, offset in self.offsets.items()}


class Location(NamedTuple):
    """Where a buffer lies at run time. A dispatch has a list of base addresses: null, each argument, and the scratch.

    Base 0 is null, so an offset from it is an absolute address, or a plain number.
    """

    base: int
    offset: int  # in bytes


@dataclass(frozen=True)
class Plan(Generic[AnyStep]):
    arguments: tuple[Buffer, ...]  # what each dispatch binds, in order
    constants: Mapping[Buffer, Array]  # all that the setup or the steps read, as `shared_constant` gives them
    setup: tuple[AnyStep, ...]  # run once, since they depend on constants alone
    steps: tuple[AnyStep, ...]  # run in order at each dispatch
    scratch: Arena  # what the steps write; each binding has its own

    @functools.cached_property
    def prepared(self) -> dict[Buffer, None]:
        """The constants and the results of the setup that the steps read, in order of use."""
        fixed = {*self.constants, *(view.buffer for step in self.setup for view in step.writes)}
        if not fixed:
            return {}
        return dict.fromkeys(view.buffer for step in self.steps for view in step.reads if view.buffer in fixed)

    @property
    def scratch_base(self) -> int:
        return 1 + len(self.arguments)

    def dispatch_locations(self) -> dict[Buffer, Location]:
        """The locations of the buffers that each dispatch supplies: the arguments and the scratch."""
        arguments = {buffer: Location(1 + number, 0) for number, buffer in enumerate(self.arguments)}
        return arguments | self.scratch.locations(base=self.scratch_base)


def plan_of(steps: Sequence[AnyStep], arguments: tuple[Buffer, ...] = ()) -> Plan[AnyStep]:
    """A plan of steps that need no setup and no scratch."""
    return Plan(arguments=arguments, constants={}, setup=(), steps=tuple(steps), scratch=Arena({}, 0))


def locate(view: View, locations: Mapping[Buffer, Location]) -> Location:
    """The location of a view's first element."""
    base, start = locations[view.buffer]
    return Location(base, start + view.offset * view.dtype.itemsize)
