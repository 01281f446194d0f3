"""A plan of launches, loaded: the tables that the scheduler reads, and the memory that they point to."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu import jit
from anydml.backends.cpu.allocation import aligned_zeros, borrow_scratch, return_scratch, size_and_alignment
from anydml.backends.cpu.launch import Argument, Launch
from anydml.backends.cpu.limits import Limits
from anydml.backends.cpu.pool import EntryKind, Team, shared_pool
from anydml.backends.cpu.profiling import judge, time_steps
from anydml.backends.cpu.tables import FrameWord, PlanWord, RangeWord, StepWord
from anydml.backends.cpu.target import Target
from anydml.backends.profile import Profile
from anydml.core.arrays import Array
from anydml.core.footprint import footprint
from anydml.ir.plan import Arena, Plan
from anydml.ir.printer import describe
from anydml.ir.view import COUNTER, Buffer, View


class NativeEntry(NamedTuple):
    """For C code, while the executable lives. It copies the frame, fills in the addresses, and calls the function."""

    function: int
    frame: Array
    first_address: int  # the word for the first argument. The others follow, and then the scratch
    scratch_bytes: int
    scratch_alignment: int


class CpuExecutable:
    def __init__(
        self, plan: Plan[Launch], constants: Mapping[Buffer, Array], target: Target, threads: int, team: Team | None
    ) -> None:
        self._plan, self._target, self._threads, self._team = plan, target, threads, team
        self._pool = shared_pool()
        self._persistent = aligned_zeros(plan.persistent.nbytes, np.uint8)
        units = [unit for launch in plan.setup + plan.steps for unit in launch.units]
        self._code = dict(zip(units, jit.load(units, target), strict=True))
        self._kept: list[object] = []  # all the data that the tables point to
        # A place is a buffer of the frame and an offset. Buffer 0 is null, so an offset into it is an address.
        self._scratch_buffer = 1 + len(plan.arguments)
        self._places = {COUNTER: (0, 0)} | {buffer: (1 + number, 0) for number, buffer in enumerate(plan.arguments)}
        for arena in plan.scratch, plan.setup_scratch:
            self._places |= {buffer: (self._scratch_buffer, at) for buffer, at in arena.offsets.items()}
        self._places |= {buffer: (0, array.ctypes.data) for buffer, array in constants.items()}
        self._places |= {
            buffer: (0, self._persistent.ctypes.data + at) for buffer, at in plan.persistent.offsets.items()
        }
        if plan.setup:
            scratch = aligned_zeros(plan.setup_scratch.nbytes, np.uint8)
            self._new_entry(self._plan_table(plan.setup), EntryKind.BOUND, [scratch] * self._scratch_buffer)()
        self._places |= {buffer: (0, array.ctypes.data) for buffer, array in plan.constants.items()}
        self._table = self._plan_table(plan.steps)
        self._idle: list[Callable[..., None]] = []
        self._idle_at: list[Callable[..., None]] = []

    @property
    def nbytes(self) -> int:
        objects = footprint(self._plan, self._persistent, self._kept, self._places, self._table)
        return objects + sum(code.nbytes for code in self._code.values())

    def run(self, *arrays: Array) -> None:
        try:
            entry = self._idle.pop()
        except IndexError:
            entry = self._new_entry(self._table, EntryKind.ARRAYS)
        if nbytes := self._plan.scratch.nbytes:
            entry(*arrays, scratch := borrow_scratch(nbytes))
            return_scratch(scratch)
        else:
            entry(*arrays)
        self._idle.append(entry)

    def run_at(self, addresses: Sequence[int]) -> None:
        """As `run`, for memory that the caller keeps alive."""
        try:
            entry = self._idle_at.pop()
        except IndexError:
            entry = self._new_entry(self._table, EntryKind.ADDRESSES)
        if nbytes := self._plan.scratch.nbytes:
            entry(*addresses, (scratch := borrow_scratch(nbytes)).ctypes.data)
            return_scratch(scratch)
        else:
            entry(*addresses)
        self._idle_at.append(entry)

    def bind(self, *arrays: Array) -> Callable[[], None]:
        return self._new_entry(
            self._table, EntryKind.BOUND, [*arrays, aligned_zeros(self._plan.scratch.nbytes, np.uint8)]
        )

    def profile(self, *arrays: Array) -> Profile:
        bound = [*arrays, aligned_zeros(self._plan.scratch.nbytes, np.uint8)]
        times = time_steps(self._new_frame(self._table, bound), len(self._plan.steps), self._target)
        return Profile(tuple(judge(self._plan, times, Limits(self._target, self._threads, self._bind_probe))))

    def _bind_probe(self, launch: Launch, memory: Array) -> Callable[[], None]:
        plan = Plan((launch.outputs[0].buffer,), {}, (), (launch,), *[Arena({}, 0)] * 3)
        return CpuExecutable(plan, {}, self._target, self._threads, self._team).bind(memory)

    def native_entry(self) -> NativeEntry:
        scratch = size_and_alignment(self._plan.scratch.nbytes)
        return NativeEntry(self._pool.dispatch, self._new_frame(self._table), FrameWord.BUFFERS + 1, *scratch)

    def explain(self) -> str:
        plan = self._plan
        lines = [f"target: {self._target}"]
        for title, launches in ("once, when compiled", plan.setup), ("at each dispatch", plan.steps):
            lines += [f"{title}:"] * bool(launches) + [textwrap.indent(_explain(launch), "  ") for launch in launches]
        lines.append(f"scratch: {plan.scratch.nbytes} bytes for each binding")
        return "\n".join(lines + [f"prepared constants: {plan.persistent.nbytes} bytes"] * bool(plan.setup))

    def _new_entry(self, table: Array, kind: EntryKind, arrays: Sequence[Array] = ()) -> Callable[..., None]:
        """The arrays of a bound entry are the arguments and then the scratch. The others take those at each call."""
        frame = self._new_frame(table, arrays)
        # Not `self`, which holds idle entries: a cycle would keep large buffers until the collector came by.
        return self._pool.entry(frame, kind, (table, arrays, self._code, self._kept, self._persistent, self._plan))

    def _new_frame(self, table: Array, arrays: Sequence[Array] = ()) -> Array:
        frame = aligned_zeros(FrameWord.BUFFERS + self._scratch_buffer + 1)
        frame[FrameWord.PLAN] = table.ctypes.data
        frame[FrameWord.BUFFERS + 1 :][: len(arrays)] = [array.ctypes.data for array in arrays]
        return frame

    def _plan_table(self, launches: Sequence[Launch]) -> Array:
        width = max(launch.thread_count for launch in launches)
        table = aligned_zeros(PlanWord.STEPS + len(launches) * len(StepWord))
        table[PlanWord.POOL] = self._pool.address
        self._pool.make_ready(width, self._team)
        table[PlanWord.TEAM_SIZE] = self._threads if self._team else 0
        table[PlanWord.THREAD_COUNT], table[PlanWord.STEP_COUNT] = width, len(launches)
        table[PlanWord.NANOSECONDS] = sum(launch.nanoseconds for launch in launches)
        for step, launch in zip(table[PlanWord.STEPS :].reshape(-1, len(StepWord)), launches, strict=True):
            words = [self._words(value) for values in launch.listed_arguments.values() for value in values]
            step[StepWord.KERNEL] = self._address(launch.units[0])
            step[StepWord.ARGUMENTS] = self._address(np.array(words, np.int64))
            step[StepWord.RANGES] = self._address(_ranges(launch))
            step[[StepWord.TASKS, StepWord.ROUNDS, StepWord.THREAD_COUNT]] = (
                launch.tasks,
                launch.rounds,
                launch.thread_count,
            )
        return table

    def _words(self, argument: Argument) -> tuple[int, int]:
        if isinstance(argument, View):
            buffer, start = self._places[argument.buffer]
            return buffer, start + argument.offset * argument.dtype.itemsize
        return 0, self._address(argument) if isinstance(argument, np.ndarray | jit.Unit) else argument

    def _address(self, item: Array | jit.Unit) -> int:
        if isinstance(item, jit.Unit):
            return self._code[item].addresses["main"]
        self._kept.append(copy := aligned_zeros(item.size, item.dtype))
        copy[:] = item.ravel()
        return copy.ctypes.data


def _ranges(launch: Launch) -> Array:
    bounds = np.arange(launch.thread_count + 1) * launch.tasks // launch.thread_count
    ranges = np.zeros((launch.thread_count, RangeWord.SIZE), np.int64)
    ranges[:, RangeWord.FIRST_TASK], ranges[:, RangeWord.TASKS] = bounds[:-1], bounds[1:] - bounds[:-1]
    return ranges


def _explain(launch: Launch) -> str:
    counts = {"task": launch.tasks, "round": launch.rounds, "thread": launch.thread_count}
    spread = ", ".join(f"{n} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n > 1 or noun != "round")
    summary = launch.summary if isinstance(launch.summary, str) else describe(launch.summary)
    details = "\n".join([summary, *(f"slow path: {reason}" for reason in launch.slow_paths)])
    return f"kernel {launch.kernel.name} ({spread})\n{textwrap.indent(details, '  ')}"
