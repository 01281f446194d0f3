"""Runs a plan's setup, as far as no other plan holds its results already.

Results are matched by global value numbering. A constant has a number, and a step has one for each combination of its
kernel, its arguments and the values that its buffers held before. A buffer's value is the last step that wrote it. So
equal values mean equal bytes, even where several steps fill one buffer.

The tables hold everything weakly and take no lock, so a fork may come at any time. Threads that race each compute a
result, and then keep the first.
"""

import functools
import itertools
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from anydml.core.arrays import Array
from anydml.ir.plan import Location, Plan
from anydml.ir.view import COUNTER, Buffer, View

BATCH_BYTES = 8 << 20  # Once the temporaries of some steps take this much, those steps are run and the memory is freed.

Value: TypeAlias = tuple[int, int]  # the number of a constant or a step, and which of its buffers is meant


@dataclass(frozen=True, eq=False)
class Block:
    """Where a buffer lies on a device."""

    address: int
    nbytes: int
    memory: Any  # keeps it alive


class SetupDevice(Protocol):
    """What a back end does for a setup."""

    @property
    def identity(self) -> Hashable:
        """Equal for devices that have the same memory, and give the same results."""

    def describe(self, launch: Any) -> tuple[Hashable, Iterable[Any]]:
        """All that decides what a launch writes: its code with the way that it is run, and its arguments."""

    def working(self, launches: Sequence[Any]) -> AbstractContextManager[object]:
        """The context for the methods below, which will run these launches. All their work has ended when it does."""

    def place(self, constant: Array) -> Block:
        """A constant where kernels can read it."""

    def allocate(self, sizes: Sequence[int]) -> list[Block]:
        """Memory for the results, in the order of their use."""

    def allocate_temporary(self, nbytes: int) -> Block: ...

    def run(self, launches: Sequence[Any], locations: Mapping[Buffer, Location]) -> None: ...


class Prepared(NamedTuple):
    """All that a plan's steps read, besides the arguments and the scratch. It must outlive every dispatch."""

    locations: Mapping[Buffer, Location]
    blocks: Sequence[Block] = ()
    sources: Sequence[object] = ()  # through which other plans find the blocks
    shared: Mapping[int, int] = {}  # as an executable gives it


NOTHING_PREPARED = Prepared({})


@dataclass(frozen=True, eq=False)
class _Source:
    """A constant or a step. Its number is never used again."""

    constant: Array | None = None  # held, since its identity is the key
    number: int = field(default_factory=itertools.count().__next__)


_sources = weakref.WeakValueDictionary[Hashable, _Source]()


@functools.cache
def _blocks_on(identity: Hashable) -> weakref.WeakValueDictionary[Value, Block]:
    return weakref.WeakValueDictionary()


def set_up(plan: Plan[Any], device: SetupDevice) -> Prepared:
    if not (plan.constants or plan.setup) or not plan.prepared:
        return NOTHING_PREPARED
    values, sources = _number_values(plan, device)
    known = _blocks_on(device.identity)
    blocks: dict[Value, Block] = {}
    missing: dict[Value, Buffer] = {}
    for buffer in plan.prepared:
        if (block := known.get(value := values[buffer])) is None:
            missing.setdefault(value, buffer)
        else:
            blocks[value] = block
    if missing:
        for buffer, block in _compute(plan, list(missing.values()), device).items():
            blocks[values[buffer]] = known.setdefault(values[buffer], block)
    locations = {buffer: Location(0, blocks[values[buffer]].address) for buffer in plan.prepared}
    shared = {id(array): array.nbytes for array in plan.constants.values()}
    shared |= {id(block): block.nbytes for block in blocks.values() if id(block.memory) not in shared}
    return Prepared(locations, list(blocks.values()), sources, shared)


def _number_values(plan: Plan[Any], device: SetupDevice) -> tuple[dict[Buffer, Value], list[_Source]]:
    """The value that each buffer has after the setup, and the sources whose numbers are in those values."""
    values: dict[Buffer, Value] = {COUNTER: (-1, 0)}
    sources = []
    for buffer, array in plan.constants.items():
        sources.append(source := _sources.get(id(array)) or _sources.setdefault(id(array), _Source(array)))
        values[buffer] = source.number, 0
    for launch in plan.setup:
        code, arguments = device.describe(launch)
        positions: dict[Buffer, int] = {}
        words = tuple([word if type(word) is int else _key_of(word, positions) for word in arguments])
        written = tuple([positions.setdefault(view.buffer, len(positions)) for view in launch.writes])
        # A buffer that nothing has written yet is known by its size.
        key = code, words, written, tuple([values.get(buffer, buffer.nbytes) for buffer in positions])
        sources.append(source := _sources.get(key) or _sources.setdefault(key, _Source()))
        for view, position in zip(launch.writes, written, strict=True):
            values[view.buffer] = source.number, position
    return values, sources


def _key_of(argument: Any, positions: dict[Buffer, int]) -> Hashable:
    """A view's buffer is named by its position among the launch's buffers, which are added to `positions`."""
    if type(argument) is View:
        return positions.setdefault(argument.buffer, len(positions)), argument.offset * argument.dtype.itemsize
    if isinstance(argument, np.ndarray):
        return argument.tobytes()
    return repr(argument)


def _compute(plan: Plan[Any], wanted: Sequence[Buffer], device: SetupDevice) -> dict[Buffer, Block]:
    """New blocks for some of the plan's prepared buffers."""
    written = [buffer for buffer in wanted if buffer not in plan.constants]
    launches = _launches_for(written, plan.setup)
    last_use = {view.buffer: launch for launch in launches for view in launch.reads + launch.writes}
    with device.working(launches):
        results = dict(zip(written, device.allocate([buffer.nbytes for buffer in written]), strict=True))
        results |= {buffer: device.place(plan.constants[buffer]) for buffer in wanted if buffer in plan.constants}
        live = dict(results)
        batch: list[Any] = []
        batch_bytes = 0
        for launch in launches:
            for buffer in (view.buffer for view in launch.reads + launch.writes):
                if buffer not in live and buffer is not COUNTER:
                    constant = plan.constants.get(buffer)
                    block = device.allocate_temporary(buffer.nbytes) if constant is None else device.place(constant)
                    live[buffer] = block
                    batch_bytes += 0 if block.memory is constant else block.nbytes
            batch.append(launch)
            if batch_bytes >= BATCH_BYTES or launch is launches[-1]:
                device.run(batch, {buffer: Location(0, block.address) for buffer, block in live.items()})
                done = set(batch)
                live = {b: block for b, block in live.items() if b in results or last_use[b] not in done}
                batch, batch_bytes = [], 0
    return results


def _launches_for(buffers: Sequence[Buffer], setup: Sequence[Any]) -> list[Any]:
    """The launches that the buffers depend on, in order. They never write to a block that other plans can see."""
    writers: dict[Buffer, list[Any]] = {}
    for launch in setup:
        for view in launch.writes:
            writers.setdefault(view.buffer, []).append(launch)
    needed = set()
    waiting = list(buffers)
    while waiting:
        for launch in writers.pop(waiting.pop(), ()):
            needed.add(launch)
            waiting += [view.buffer for view in launch.reads + launch.writes]
    return [launch for launch in setup if launch in needed]
