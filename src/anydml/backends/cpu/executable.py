"""A plan of launches, loaded: the tables that the scheduler reads, and the memory that they point to."""

import textwrap
from collections.abc import Callable, Sequence

import numpy as np

from anydml.backends.cpu import jit
from anydml.backends.cpu.allocation import aligned_zeros, borrow_scratch, return_scratch, size_and_alignment
from anydml.backends.cpu.launch import Argument, Launch
from anydml.backends.cpu.limits import Limits
from anydml.backends.cpu.pool import EntryKind, Team, shared_pool
from anydml.backends.cpu.profiling import judge, time_steps
from anydml.backends.cpu.tables import FrameWord, PlanWord, RangeWord, StepWord
from anydml.backends.cpu.target import Target
from anydml.backends.explaining import counted, explain_kernel, explain_plan
from anydml.backends.interface import NativeEntry
from anydml.backends.profile import Profile
from anydml.backends.setup import Prepared
from anydml.core.arrays import Array
from anydml.core.footprint import footprint
from anydml.ir.plan import Location, Plan, locate, plan_of
from anydml.ir.printer import describe
from anydml.ir.view import COUNTER, View


class CpuExecutable:
    def __init__(self, plan: Plan[Launch], prepared: Prepared, target: Target, threads: int, team: Team | None) -> None:
        self._plan, self._target, self._threads, self._team = plan, target, threads, team
        self._pool = shared_pool()
        self._prepared = prepared
        units = [unit for launch in plan.steps for unit in launch.units]
        self._code = dict(zip(units, jit.load(units, target), strict=True))
        self._kept: list[object] = []  # all the data that the tables point to
        self._locations = {**plan.dispatch_locations(), **prepared.locations, COUNTER: Location(0, 0)}
        self._table = self._plan_table(plan.steps)
        self._idle: list[Callable[..., None]] = []
        self._idle_at: list[Callable[..., None]] = []

    @property
    def nbytes(self) -> int:
        objects = footprint(self._plan, self._prepared, self._kept, self._locations, self._table)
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
        plan = plan_of([launch], (launch.outputs[0].buffer,))
        return CpuExecutable(plan, Prepared({}), self._target, self._threads, self._team).bind(memory)

    def native_entry(self) -> NativeEntry:
        scratch = size_and_alignment(self._plan.scratch.nbytes)
        return NativeEntry(self._pool.dispatch, self._new_frame(self._table), FrameWord.BUFFERS + 1, *scratch)

    def explain(self) -> str:
        return explain_plan(self._plan, str(self._target), _explain)

    def _new_entry(self, table: Array, kind: EntryKind, arrays: Sequence[Array] = ()) -> Callable[..., None]:
        """The arrays of a bound entry are the arguments and then the scratch. The others take those at each call."""
        frame = self._new_frame(table, arrays)
        # Not `self`, which holds idle entries: a cycle would keep large buffers until the collector came by.
        return self._pool.entry(frame, kind, (table, arrays, self._code, self._kept, self._prepared, self._plan))

    def _new_frame(self, table: Array, arrays: Sequence[Array] = ()) -> Array:
        frame = aligned_zeros(FrameWord.BUFFERS + self._plan.scratch_base + 1)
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
            return locate(argument, self._locations)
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
    traits = [counted(launch.tasks, "task")]
    if launch.rounds > 1:
        traits.append(counted(launch.rounds, "round"))
    traits.append(counted(launch.thread_count, "thread"))
    summary = launch.summary if isinstance(launch.summary, str) else describe(launch.summary)
    summary = "\n".join([summary, *(textwrap.indent(describe(part), "  ") for part in launch.summary_parts)])
    return explain_kernel(launch.kernel.name, traits, summary, launch.slow_paths)
