"""A linked plan together with its launches, so that it can also be explained, profiled and stored."""

import textwrap
from collections.abc import Callable

import numpy as np

from anydml.backends.cpu.allocation import aligned_zeros
from anydml.backends.cpu.image import PlanImage, image_of
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.limits import Limits
from anydml.backends.cpu.linking import LinkedPlan, encode_plan
from anydml.backends.cpu.pool import Team
from anydml.backends.cpu.profiling import judge, time_steps
from anydml.backends.cpu.target import Target
from anydml.backends.explaining import counted, explain_kernel, explain_plan
from anydml.backends.profile import Profile
from anydml.backends.setup import Prepared
from anydml.core.arrays import Array
from anydml.ir.plan import Plan, plan_of
from anydml.ir.printer import describe

BYTES_PER_LAUNCH = 4000  # with its views, its arguments and its summary


class CpuExecutable(LinkedPlan):
    def __init__(self, plan: Plan[Launch], prepared: Prepared, target: Target, threads: int, team: Team | None) -> None:
        self._plan, self._target, self._threads, self._team = plan, target, threads, team
        super().__init__(encode_plan(plan, prepared, target, threads, team), prepared)

    @property
    def nbytes(self) -> int:
        launches = BYTES_PER_LAUNCH * (len(self._plan.setup) + len(self._plan.steps))
        return super().nbytes + launches + sum([table.nbytes for table in self._data])  # A launch holds the original.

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


def _explain(launch: Launch) -> str:
    traits = [counted(launch.tasks, "task")]
    if launch.rounds > 1:
        traits.append(counted(launch.rounds, "round"))
    traits.append(counted(launch.thread_count, "thread"))
    summary = launch.summary if isinstance(launch.summary, str) else describe(launch.summary)
    summary = "\n".join([summary, *(textwrap.indent(describe(part), "  ") for part in launch.summary_parts)])
    return explain_kernel(launch.kernel.name, traits, summary, launch.slow_paths)
