"""A straight-line program of calls and guards over numbered slots, and its interpreter."""

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

Function = Callable[..., Any]

GUARD = -1  # in place of a result's slot

_is_recording = ContextVar("is_recording", default=False)
is_recording = _is_recording.get


@contextlib.contextmanager
def recording(is_on: bool = True) -> Iterator[None]:
    token = _is_recording.set(is_on)
    try:
        yield
    finally:
        _is_recording.reset(token)


def outside_recording() -> contextlib.AbstractContextManager[None]:
    """For work on pinned values whose results outlive the recording, such as compiling and running a kernel."""
    return recording(False)


class Instruction(NamedTuple):
    function: Function
    operands: tuple[int, ...]  # slots
    result: int  # a slot, or GUARD if the function must give True
    may_be_dropped: bool  # if its result is unused. A call that could raise is kept


class Tape:
    """The first slots are the inputs. Each other one holds a constant or an instruction's result."""

    def __init__(self, input_count: int) -> None:
        self.input_count = input_count
        self.is_open = True
        self.constants: list[Any] = [None] * input_count  # for each slot
        self.instructions: list[Instruction] = []
        self.results: dict[Hashable, Any] = {}  # by function and operands, so that nothing is recorded twice
        self._constant_slots: dict[Hashable, int] = {}

    def constant(self, value: Any) -> int:
        key = value if type(value) is int else (id(value),)
        slot = self._constant_slots.get(key)
        if slot is None:
            slot = self._constant_slots[key] = len(self.constants)
            self.constants.append(value)
        return slot

    def is_constant(self, slot: int) -> bool:
        value = self.constants[slot]
        return self._constant_slots.get(value if type(value) is int else (id(value),)) == slot

    def call(self, function: Function, operands: tuple[int, ...], may_be_dropped: bool = False) -> int:
        """Returns the result's slot."""
        slot = len(self.constants)
        self.constants.append(None)
        self.instructions.append(Instruction(function, operands, slot, may_be_dropped))
        return slot

    def guard(self, function: Function, operands: tuple[int, ...]) -> None:
        if (key := (GUARD, function, operands)) not in self.results:
            self.results[key] = True
            self.instructions.append(Instruction(function, operands, GUARD, may_be_dropped=False))

    def close(self) -> None:
        """From here on its symbols act as their values."""
        self.is_open = False
        self.results.clear()


class FailedGuard(NamedTuple):
    position: int


class Record:
    """A finished tape, which computes the value of one slot."""

    def __init__(self, tape: Tape, result: int) -> None:
        needed, kept = {result}, []
        for instruction in reversed(tape.instructions):
            if instruction.result in needed or not instruction.may_be_dropped:
                needed.update(instruction.operands)
                kept.append(instruction)
        kept.reverse()
        self.constants = [value if slot in needed else None for slot, value in enumerate(tape.constants)]  # by slot
        self.input_count = tape.input_count
        self.result = result
        # A list for each column, and shared getters, leave the garbage collector few objects to visit.
        self._functions = [instruction.function for instruction in kept]
        self._operands = [instruction.operands for instruction in kept]
        self._results = [instruction.result for instruction in kept]
        self._getters = list(map(functools.cache(_getter), self._operands))

    def __len__(self) -> int:
        return len(self._functions)

    def instructions(self) -> Iterator[tuple[Function, tuple[int, ...], int]]:
        """The function, the operands and the result of each."""
        return zip(self._functions, self._operands, self._results, strict=True)

    def replay(self, inputs: Sequence[Any]) -> Any:
        """The result, or a `FailedGuard`."""
        slots = self.constants.copy()
        slots[: self.input_count] = inputs
        remaining = iter(self._functions)
        for function, get_operands, result in zip(remaining, self._getters, self._results, strict=True):
            if result != GUARD:
                slots[result] = function(*get_operands(slots))
            elif not function(*get_operands(slots)):
                return FailedGuard(len(self) - operator.length_hint(remaining))
        return slots[self.result]


def _getter(slots: tuple[int, ...]) -> Callable[[list[Any]], Sequence[Any]]:
    """`itemgetter` gives a sequence only for a slice, or for several items."""
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
