"""A plan of launches, loaded: the table that the scheduler reads, and the memory that it points to."""

import textwrap
from collections.abc import Callable, Mapping

import numpy as np

from anydml.backends.cpu import jit
from anydml.backends.cpu.allocation import aligned_words, aligned_zeros
from anydml.backends.cpu.dispatcher import Dispatcher
from anydml.backends.cpu.image import PlanImage, image_of
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.limits import Limits
from anydml.backends.cpu.plan_table import WORD_BYTES, Symbol, write_table
from anydml.backends.cpu.pool import Team, shared_pool
from anydml.backends.cpu.profiling import judge, time_steps
from anydml.backends.cpu.target import Target
from anydml.backends.explaining import counted, explain_kernel, explain_plan
from anydml.backends.profile import Profile
from anydml.backends.setup import Prepared
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div
from anydml.ir.plan import Location, Plan, plan_of
from anydml.ir.printer import describe
from anydml.ir.view import COUNTER

BYTES_PER_PLAN = 3000  # the executable, with an entry and its frame
BYTES_PER_LAUNCH = 4000  # with its views, its arguments and its summary


class CpuExecutable(Dispatcher):
    def __init__(self, plan: Plan[Launch], prepared: Prepared, target: Target, threads: int, team: Team | None) -> None:
        self._plan, self._target, self._threads, self._team = plan, target, threads, team
        self._prepared = prepared
        locations = {**plan.dispatch_locations(), **prepared.locations, COUNTER: Location(0, 0)}
        table, symbols = write_table(plan.steps, locations)
        units = [symbol for symbol in symbols if isinstance(symbol, jit.Unit)]
        self._code = dict(zip(map(id, units), jit.load(units, target), strict=True))
        self._data: list[Array] = []  # the kernels' constant tables
        super().__init__(
            table.linked([shared_pool().address, *map(self._address, symbols[2:])]),
            (self._code, self._data, prepared),
            argument_count=len(plan.arguments),
            scratch_bytes=plan.scratch.nbytes,
            threads=threads,
            team=team,
        )

    @property
    def nbytes(self) -> int:
        """Python's objects are estimated, since following every reference would take longer than loading."""
        nbytes = BYTES_PER_PLAN + BYTES_PER_LAUNCH * (len(self._plan.setup) + len(self._plan.steps))
        nbytes += self._table.nbytes + sum(self._prepared.shared.values())
        for table in self._data:  # A launch holds the original.
            nbytes += 2 * table.nbytes
        return nbytes + sum({id(code): code.nbytes for code in self._code.values()}.values())

    @property
    def shared(self) -> Mapping[int, int]:
        return self._prepared.shared

    def profile(self, *arrays: Array) -> Profile:
        bound = [*arrays, aligned_zeros(self._plan.scratch.nbytes, np.uint8)]
        times = time_steps(self._new_frame(bound), len(self._plan.steps), self._target)
        return Profile(tuple(judge(self._plan, times, Limits(self._target, self._threads, self._bind_probe))))

    def _bind_probe(self, launch: Launch, memory: Array) -> Callable[[], None]:
        plan = plan_of([launch], (launch.outputs[0].buffer,))
        return CpuExecutable(plan, Prepared({}), self._target, self._threads, self._team).bind(memory)

    def image(self) -> PlanImage:
        return image_of(self._plan, self._target)

    def explain(self) -> str:
        return explain_plan(self._plan, str(self._target), _explain)

    def _address(self, symbol: Symbol) -> int:
        if isinstance(symbol, jit.Unit):
            return self._code[id(symbol)].addresses["main"]
        assert isinstance(symbol, np.ndarray), symbol
        copy, address = aligned_words(ceil_div(symbol.nbytes, WORD_BYTES))
        np.ndarray(symbol.shape, symbol.dtype, copy)[...] = symbol
        self._data.append(copy)
        return address


def _explain(launch: Launch) -> str:
    traits = [counted(launch.tasks, "task")]
    if launch.rounds > 1:
        traits.append(counted(launch.rounds, "round"))
    traits.append(counted(launch.thread_count, "thread"))
    summary = launch.summary if isinstance(launch.summary, str) else describe(launch.summary)
    summary = "\n".join([summary, *(textwrap.indent(describe(part), "  ") for part in launch.summary_parts)])
    return explain_kernel(launch.kernel.name, traits, summary, launch.slow_paths)
