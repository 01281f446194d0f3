"""Enters the scheduler with a linked table. This is all of an executable that a dispatch needs."""

from collections.abc import Callable, Sequence

import numpy as np

from anydml.backends.cpu.allocation import (
    aligned_words,
    aligned_zeros,
    borrow_scratch,
    return_scratch,
    size_and_alignment,
)
from anydml.backends.cpu.pool import EntryKind, Team, shared_pool
from anydml.backends.cpu.tables import FrameWord, PlanWord
from anydml.backends.interface import NativeEntry
from anydml.core.alignment import writable_address
from anydml.core.arrays import Array


class Dispatcher:
    """`kept` is all that the table points to."""

    def __init__(
        self, table: Array, kept: object, *, argument_count: int, scratch_bytes: int, threads: int, team: Team | None
    ) -> None:
        self._table, self._kept = table, kept
        self._argument_count, self._scratch_bytes = argument_count, scratch_bytes
        self._pool = shared_pool()
        words = table.data  # Its items are quicker to reach than an array's.
        if (thread_count := words[PlanWord.THREAD_COUNT]) > 1:
            self._pool.make_ready(thread_count, team)
            words[PlanWord.TEAM_SIZE] = threads if team else 0
        self._idle: list[Callable[..., None]] = []
        self._idle_at: list[Callable[..., None]] = []

    def run(self, *arrays: Array) -> None:
        try:
            entry = self._idle.pop()
        except IndexError:
            entry = self._new_entry(EntryKind.ARRAYS)
        if nbytes := self._scratch_bytes:
            entry(*arrays, scratch := borrow_scratch(nbytes))
            return_scratch(scratch)
        else:
            entry(*arrays)
        self._idle.append(entry)

    def run_at(self, addresses: Sequence[int]) -> None:
        try:
            entry = self._idle_at.pop()
        except IndexError:
            entry = self._new_entry(EntryKind.ADDRESSES)
        if nbytes := self._scratch_bytes:
            entry(*addresses, writable_address(scratch := borrow_scratch(nbytes)))
            return_scratch(scratch)
        else:
            entry(*addresses)
        self._idle_at.append(entry)

    def bind(self, *arrays: Array) -> Callable[[], None]:
        return self._new_entry(EntryKind.BOUND, [*arrays, aligned_zeros(self._scratch_bytes, np.uint8)])

    def native_entry(self) -> NativeEntry:
        scratch = size_and_alignment(self._scratch_bytes)
        return NativeEntry(self._pool.dispatch, self._new_frame(), FrameWord.BUFFERS + 1, *scratch)

    def _new_entry(self, kind: EntryKind, arrays: Sequence[Array] = ()) -> Callable[..., None]:
        """The arrays of a bound entry are the arguments and then the scratch. The others take those at each call."""
        # Not `self`, which holds idle entries: a cycle would keep large buffers until the collector came by.
        return self._pool.entry(self._new_frame(arrays), kind, (self._table, arrays, self._kept))

    def _new_frame(self, arrays: Sequence[Array] = ()) -> Array:
        frame, _ = aligned_words(FrameWord.BUFFERS + self._argument_count + 2)  # also null, and the scratch
        frame[FrameWord.PLAN] = writable_address(self._table)
        if arrays:
            frame[FrameWord.BUFFERS + 1 :][: len(arrays)] = [array.ctypes.data for array in arrays]
        return frame
