"""Links an encoded plan: loads its kernels, copies their tables, and writes all the addresses into its words."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from anydml.backends.cpu import jit
from anydml.backends.cpu.allocation import aligned_words
from anydml.backends.cpu.dispatcher import Dispatcher
from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.plan_table import WORD_BYTES, EncodedSteps, encode_steps, link_words
from anydml.backends.cpu.pool import Team, shared_pool
from anydml.backends.cpu.target import Target
from anydml.backends.setup import NOTHING_PREPARED, Prepared
from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array
from anydml.core.layout import round_up
from anydml.ir.plan import Location, Plan
from anydml.ir.view import COUNTER

BYTES_PER_PLAN = 3000  # Python's objects, with an entry and its frame
MAX_COPIED_BYTES = 1 << 16  # A larger table is used where it lies, if it is aligned.

_NULL = Location(0, 0)


class EncodedPlan(NamedTuple):
    steps: EncodedSteps
    argument_count: int
    scratch_bytes: int
    target: Target
    threads: int
    team: Team | None

    def load(self) -> "LinkedPlan":
        return LinkedPlan(self, NOTHING_PREPARED)


def encode_plan(plan: Plan[Launch], prepared: Prepared, target: Target, threads: int, team: Team | None) -> EncodedPlan:
    locations = {**plan.dispatch_locations(), **prepared.locations, COUNTER: _NULL}
    steps = encode_steps(plan.steps, locations)
    return EncodedPlan(steps, len(plan.arguments), plan.scratch.nbytes, target, threads, team)


class LinkedPlan(Dispatcher):
    def __init__(self, encoded: EncodedPlan, prepared: Prepared) -> None:
        (words, relocations, symbols), argument_count, scratch_bytes, target, threads, team = encoded
        self._prepared = prepared
        self._data: list[Array] = []  # the kernels' constant tables
        self._code = jit.load([symbol for symbol in symbols if isinstance(symbol, jit.Unit)], target)
        code = iter(self._code)
        tables = iter(self._place([symbol for symbol in symbols if isinstance(symbol, np.ndarray)]))
        addresses = [shared_pool().address]
        for symbol in symbols[2:]:
            addresses.append(next(code).addresses["main"] if isinstance(symbol, jit.Unit) else next(tables))
        super().__init__(
            link_words(words, relocations, addresses),
            (self._code, self._data, prepared),
            argument_count=argument_count,
            scratch_bytes=scratch_bytes,
            threads=threads,
            team=team,
        )

    @property
    def nbytes(self) -> int:
        """Python's objects are estimated, since following every reference would take longer than loading."""
        nbytes = BYTES_PER_PLAN + self._table.nbytes + sum(self._prepared.shared.values())
        for table in self._data:
            nbytes += table.nbytes
        for code in dict(zip(map(id, self._code), self._code, strict=True)).values():
            nbytes += code.nbytes
        return nbytes

    @property
    def shared(self) -> Mapping[int, int]:
        return self._prepared.shared

    def _place(self, tables: list[Array]) -> list[int]:
        """The tables' addresses. Those that are copied share one allocation."""
        if not tables:
            return []
        addresses = [0] * len(tables)
        offsets = {}
        nbytes = 0
        for number, table in enumerate(tables):
            if table.nbytes > MAX_COPIED_BYTES and table.flags.c_contiguous and table.ctypes.data % CACHE_LINE == 0:
                self._data.append(table)
                addresses[number] = table.ctypes.data
            else:
                offsets[number] = nbytes
                nbytes += round_up(table.nbytes, CACHE_LINE)
        memory, start = aligned_words(nbytes // WORD_BYTES)
        self._data.append(memory)
        for number, offset in offsets.items():
            table = tables[number]
            np.ndarray(table.shape, table.dtype, memory, offset)[...] = table
            addresses[number] = start + offset
        return addresses
