"""Reduces each row of an operand to its largest magnitude, for the persistent kernel's `scaling`."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import as_tree
from anydml.backends.cuda.codegen.instructions import WORD, larger_word, largest_in_warp, shuffle
from anydml.backends.cuda.codegen.shared_memory import DoubleBuffer, SharedMemory
from anydml.backends.cuda.recurrence.partition import TILE_ROWS, Partition
from anydml.backends.cuda.recurrence.scaling import MaxExponent, max_exponent_of
from anydml.backends.cuda.target import WARP
from anydml.core.layout import ceil_div, round_up


class RowMaximum(ABC):
    """Gives each thread the maximum of one row. The threads of a warp cover all rows of the tile."""

    row: str  # this thread's row of the tile
    needs_sticky_bit: bool  # to tell a tiny element from zero

    def __init__(self, k: Builder) -> None:
        self._k = k
        self._warp = k.let("warp", f"{k.lanes(k.threads)} // {WARP}")
        self._lane = k.let("lane", f"{k.lanes(k.threads)} % {WARP}")

    def note_sent(self, elements: Sequence[tuple[str, Sequence[str]]]) -> None:  # noqa: B027
        """Takes each element's mask, and its unscaled value in each operand."""

    @abstractmethod
    def note_received(self, words: Sequence[str], are_last: bool) -> None:
        """Takes the words of some operands.

        With several programs, a barrier must come between the last words and `max_exponent`.
        """

    @abstractmethod
    def max_exponent(self, exponent: str) -> MaxExponent: ...

    def _larger(self, words: Sequence[str]) -> str:
        return as_tree(words, functools.partial(larger_word, self._k))

    def _across_lanes(self, magnitude: str, distances: Sequence[int]) -> str:
        for distance in distances:
            magnitude = self._larger([magnitude, shuffle(self._k, magnitude, f"{self._lane} ^ {distance}")])
        return magnitude

    def _across_warps(self, memory: SharedMemory, address: str, distance: int) -> str:
        """The largest of all warps' words. Those of four warps are adjacent, and the next four lie `distance` on."""
        fours = (memory.load(address, n * distance, min(self._k.warps, 4)) for n in range(ceil_div(self._k.warps, 4)))
        return self._larger([word for four in fours for word in four])


class SenderRowMaximum(RowMaximum):
    """For a single program: each thread stores the magnitude of what it sends. Its elements lie in one row."""

    needs_sticky_bit = False

    def __init__(self, k: Builder, partition: Partition, row: str) -> None:
        super().__init__(k)
        self.row, self._is_doubled = row, partition.is_doubled
        size = round_up(k.warps, 4) * WARP  # words in each of two slots
        self._memory = SharedMemory(k, WORD, 2 * size)
        self._slots = DoubleBuffer(k, self._memory, size)
        self._own_address = self._slots.location(
            f"{self._warp} // 4 * {4 * WARP} + {self._lane} * 4 + {self._warp} % 4"
        )
        self._same_lane = self._slots.location(f"{self._lane} * 4")

    def note_sent(self, elements: Sequence[tuple[str, Sequence[str]]]) -> None:
        magnitudes = []
        for mask, values in elements:
            largest = self._larger([f"{value}.to(tl.int32, bitcast=True)" for value in values])
            magnitudes.append(f"({largest} & tl.where({mask}, 0x7FFFFFFF, 0))")
        self._memory.store(self._own_address, 0, self._larger(magnitudes))

    def note_received(self, words: Sequence[str], are_last: bool) -> None:
        if are_last:
            own = self._across_warps(self._memory, self._same_lane, 4 * WARP)
            self._slots.switch()
            self._largest = self._across_two_rows(own) if self._is_doubled else self._across_lanes(own, (4, 8, 16))

    def _across_two_rows(self, magnitude: str) -> str:
        """Two independent warp reductions take less time than four dependent shuffles."""
        k = self._k
        rows = [largest_in_warp(k, f"tl.where({self.row} == {row}, {magnitude}, 0)") for row in (0, 1)]
        return k.let("largest", f"tl.where({self.row} == 0, {', '.join(rows)})")

    def max_exponent(self, exponent: str) -> MaxExponent:
        return max_exponent_of(self._k, self._largest, exponent)


class ReceiverRowMaximum(RowMaximum):
    """For several programs, each of which receives the whole operand.

    The high part is in a word's upper half, so words compare as their high parts do.
    """

    needs_sticky_bit = True

    def __init__(self, k: Builder, partition: Partition, row: str) -> None:
        super().__init__(k)
        self.row = row
        self._memory = SharedMemory(k, WORD, TILE_ROWS * k.warps)
        self._own_address = self._memory.locate(f"{self._lane} // 4 * {k.warps} + {self._warp}")
        self._tracked = self._memory.locate(f"{row} * {partition.columns * k.warps}")
        self._largest: list[str] = []

    def note_received(self, words: Sequence[str], are_last: bool) -> None:
        self._largest = [self._larger([*self._largest, *words])]
        if are_last:
            self._memory.store(self._own_address, 0, self._across_lanes(self._largest.pop(), (1, 2)))

    def max_exponent(self, exponent: str) -> MaxExponent:
        word = self._across_warps(self._memory, self._tracked, 4)
        return MaxExponent(self._k.let("max_exponent", f"{word} >> 26"), f"({word} != 0)", saturates=True)
