"""The CPU's part in a plan's setup."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from anydml.backends.cpu.allocation import ALIGNMENT, aligned_zeros
from anydml.backends.cpu.executable import CpuExecutable
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.pool import Team
from anydml.backends.cpu.target import Target
from anydml.backends.setup import Block, Prepared
from anydml.core.arrays import Array
from anydml.core.layout import round_up
from anydml.ir.plan import Location, plan_of
from anydml.ir.view import Buffer


class CpuSetup:
    def __init__(self, target: Target, threads: int, team: Team | None) -> None:
        self._target, self._threads, self._team = target, threads, team

    def allocate(self, sizes: Sequence[int]) -> list[Block]:
        """Lays buffers out in order of use, so that prefetching past one kernel's weights fetches the next one's."""
        *starts, end = itertools.accumulate((round_up(nbytes, ALIGNMENT) for nbytes in sizes), initial=0)
        memory = aligned_zeros(end, np.uint8)
        address = memory.ctypes.data
        return [Block(address + start, memory) for start in starts]

    def place(self, constant: Array) -> Block:
        return Block(constant.ctypes.data, constant)

    def run(self, launches: Sequence[Launch], locations: Mapping[Buffer, Location]) -> None:
        CpuExecutable(plan_of(launches), Prepared(locations), self._target, self._threads, self._team).run()
