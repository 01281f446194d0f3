"""The CPU as a back end. The kernels' code is imported by the first compilation, since a stored plan needs none."""

import contextlib
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anydml.backends.cpu.cores import available_threads
from anydml.backends.cpu.pool import Team
from anydml.backends.cpu.tables import MAX_THREADS
from anydml.backends.cpu.target import Target, host_target
from anydml.backends.explaining import counted
from anydml.backends.setup import NOTHING_PREPARED, set_up
from anydml.ir.plan import Plan
from anydml.ir.program import Primitive

if TYPE_CHECKING:
    from anydml.backends.cpu.executable import CpuExecutable
    from anydml.backends.cpu.launch import Launch
    from anydml.backends.cpu.linking import EncodedPlan
    from anydml.backends.cpu.select import Group
    from anydml.backends.cpu.setup import CpuSetup


class CpuBackend:
    memory = None
    optimizes_graphs = True
    has_winograd = True

    def __init__(self, threads: int | None, team: Team | None = None, target: Target | None = None) -> None:
        """With another processor's `target`, it can choose kernels but must not load them."""
        self.target = target or host_target()
        self.threads = min(threads or available_threads(), MAX_THREADS)
        self._team = team

    @property
    def description(self) -> str:
        return f"{self.target}, {counted(self.threads, 'thread')}"

    def compiling(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def group(self, primitives: Sequence[Primitive]) -> Sequence["Group"]:
        from anydml.backends.cpu.select import group_primitives

        return group_primitives(primitives, self.target)

    def select(self, group: "Group") -> list["Launch"]:
        from anydml.backends.cpu.select import select_launches

        return select_launches(group, self.target, self.threads)

    def load(self, plan: Plan["Launch"]) -> "CpuExecutable":
        from anydml.backends.cpu.executable import CpuExecutable

        return CpuExecutable(plan, set_up(plan, self._setup), self.target, self.threads, self._team)

    def encode(self, plan: Plan["Launch"]) -> "EncodedPlan":
        from anydml.backends.cpu.linking import encode_plan

        return encode_plan(plan, NOTHING_PREPARED, self.target, self.threads, self._team)

    @functools.cached_property
    def _setup(self) -> "CpuSetup":
        from anydml.backends.cpu.setup import CpuSetup

        return CpuSetup(self.target, self.threads, self._team)
