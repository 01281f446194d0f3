"""The CPU's part in a plan's setup."""

import contextlib
import itertools
import weakref
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np

from anydml.backends.cpu.allocation import ALIGNMENT, aligned_zeros, release_pages, size_and_alignment
from anydml.backends.cpu.executable import CpuExecutable
from anydml.backends.cpu.launch import Argument, Launch
from anydml.backends.cpu.pool import Team
from anydml.backends.cpu.target import Target
from anydml.backends.setup import Block, Prepared
from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.layout import round_up
from anydml.ir.plan import Location, plan_of
from anydml.ir.view import Buffer

WORTH_RELEASING = 16 << 10  # bytes


class CpuSetup:
    def __init__(self, target: Target, threads: int, team: Team | None) -> None:
        self.identity = self._target = target
        self._threads, self._team = threads, team

    def describe(self, launch: Launch) -> tuple[Hashable, Iterable[Argument]]:
        arguments = launch.listed_arguments
        counts = tuple(map(len, arguments.values()))
        code = launch.kernel.key_for(self._target), tuple(arguments), counts, launch.tasks, launch.rounds
        return code, itertools.chain.from_iterable(arguments.values())

    def working(self, launches: Sequence[Launch]) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def place(self, constant: Array) -> Block:
        return Block(constant.ctypes.data, constant.nbytes, constant)

    def allocate(self, sizes: Sequence[int]) -> list[Block]:
        """Lays the blocks out in one array, so that prefetching past one kernel's weights fetches the next one's.

        Another plan may keep only one of them, so each gives its pages back when it goes.
        """
        *starts, end = itertools.accumulate((round_up(nbytes, ALIGNMENT) for nbytes in sizes), initial=0)
        memory = aligned_zeros(size_and_alignment(end)[0], np.uint8)  # The last block accounts for the padding.
        address = memory.ctypes.data
        blocks = []
        for start, stop in itertools.pairwise([*starts, len(memory)]):
            blocks.append(block := Block(address + start, stop - start, memory))
            if block.nbytes >= WORTH_RELEASING:
                weakref.finalize(block, release_pages, memory[start:stop]).atexit = False
        return blocks

    def allocate_temporary(self, nbytes: int) -> Block:
        return self.place(aligned_bytes(nbytes, ALIGNMENT, zeroed=False))

    def run(self, launches: Sequence[Launch], locations: Mapping[Buffer, Location]) -> None:
        CpuExecutable(plan_of(launches), Prepared(locations), self._target, self._threads, self._team).run()
