"""Shares runs of contiguous elements among lanes, for loads at constant offsets from each run.

A lane takes one element, or two of 16 bits as one aligned word, since narrower loads cannot keep the memory busy. At
an odd offset a lane's pair straddles two words, and the next lane supplies the second. A word at the end of a run may
hold one element from outside it, which reaches no result.
"""

from dataclasses import dataclass

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import load_float, load_halves, shuffle, widened_half
from anydml.backends.cuda.target import WARP
from anydml.core.tensor import DType


@dataclass(frozen=True)
class Runs:
    length: int
    elements: int  # for each lane
    straddles: bool  # whether pairs are loaded at odd offsets too

    @property
    def lanes(self) -> int:
        """For each run. A run of pairs may start in the middle of a word, and its last lane may only supply a word."""
        return self.length if self.elements == 1 else self.length // 2 + 1 + self.straddles

    @property
    def warp_lanes(self) -> int:
        """The lanes of a warp that get results. If pairs straddle, the last one repeats the next warp's first."""
        return WARP - self.straddles

    def lanes_of(self, threads: int) -> int:
        return threads // WARP * self.warp_lanes

    def lane_of(self, thread: str) -> str:
        return f"({thread} - {thread} // {WARP})" if self.straddles else thread

    def has_results(self, thread: str) -> str | None:
        return f"{thread} % {WARP} < {self.warp_lanes}" if self.straddles else None

    def parity(self, k: Builder, address: str) -> str:
        """1 if a run of pairs starts in the middle of a word, and otherwise 0."""
        return "0" if self.elements == 1 else k.let("parity", f"(({address}).to(tl.int64) >> 1 & 1).to(tl.int32)")


class RunLoader:
    """A lane's elements of the run at `address`. They begin at index `first`, and may lie outside the run."""

    def __init__(self, k: Builder, runs: Runs, dtype: DType, address: str, lane: str) -> None:
        self._k, self._runs, self._dtype = k, runs, dtype
        parity = runs.parity(k, address)
        self.first = k.let("first", f"{lane} * {runs.elements} - {parity}")
        self._indices = [self.first]  # of what is loaded at even offsets, and at odd ones
        if runs.elements == 2:
            last = runs.length - 1
            even = f"tl.minimum({self.first}, {last} - (({parity} + {last}) & 1))"
            odd = f"tl.minimum(tl.maximum({self.first} - 1, {parity} - 1), {last} - (({parity} + {runs.length}) & 1))"
            self._indices = [k.let("index", index) for index in (even, odd)]
        self._addresses = [k.let("address", f"{address} + {index}") for index in self._indices]

    def load(self, offset: int, mask: str | None) -> list[str]:
        k, dtype = self._k, self._dtype
        if self._runs.elements == 1:
            return [load_float(k, self._addresses[0], offset, dtype, mask)]
        index = self._indices[offset % 2]
        are_inside = f"{index} >= 0", f"{index} < {self._runs.length - 1}"
        word = load_halves(k, self._addresses[offset % 2], offset, mask, are_inside)
        if offset % 2 == 0:
            return [widened_half(k, word, dtype, 0), widened_half(k, word, dtype, 1)]
        following = shuffle(k, word, f"(tl.arange(0, {k.threads}) + 1) % {WARP}")
        return [widened_half(k, word, dtype, 1), widened_half(k, following, dtype, 0)]
