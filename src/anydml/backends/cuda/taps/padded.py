"""Tap tables in ELL format, and how a kernel reads them. Of a long table, one period and its edges are stored."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.formulas import constant
from anydml.backends.cuda.taps.sizes import KernelSizes
from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.loop_builder import index_type
from anydml.ir.tap_tables import Repeat, TapTable, count_taps, folded, pieces_of

MAX_SHORT = 1 << 16  # rows. Finding a row in a period takes a few instructions, which only a long table repays
MAX_EXCEPTIONS = 2  # to the formula of a computed tap. At an integer scale, the first and last rows are exceptions
CHECKED_ROWS = 1 << 16  # that are compared with a formula at a time


@dataclass(frozen=True)
class PaddedTable:
    indices: Array  # by position in the row and stored row. It is -1 where a row has run out
    weights: Array
    source_size: int  # of the stored rows
    shortest: int
    repeat: Repeat

    @property
    def longest(self) -> int:
        return len(self.indices)

    @property
    def stored_rows(self) -> int:
        return int(self.indices.shape[1])


def padded(table: TapTable, dtype: DType, multiple: int = 1, source_multiple: int = 1) -> PaddedTable:
    """The multiples are as for `folded`."""
    _, shortest, longest = count_taps(table)
    stored, repeat = folded(table, multiple, source_multiple) if table.size > MAX_SHORT else (table, Repeat())
    indices = np.full((longest, stored.size), -1, index_type(stored.source_size - 1))
    weights = np.zeros(indices.shape, dtype)
    done = 0
    for piece in pieces_of(stored):
        row = piece.row
        at = np.arange(len(row)) - piece.start[row], done + row
        indices[at], weights[at] = piece.index, piece.weight
        done += piece.size
    return PaddedTable(indices, weights, stored.source_size, shortest, repeat)


def stored_row(sizes: KernelSizes, role: Hashable, row: str, repeat: Repeat) -> tuple[str, str]:
    """The stored row that serves a row, and how far its indices move."""
    if not repeat.count:
        return row, "0"
    k = sizes.k
    unsigned = f"tl.maximum({row} - {repeat.first}, 0).to(tl.u{k.index_type.name})"
    count = sizes.number(("repeats", role), repeat.count)
    repeats = k.let("repeats", f"tl.minimum(({unsigned} // {repeat.rows}).to({type_name(k.index_type)}), {count})")
    return k.let("stored", f"{row} - {repeats} * {repeat.rows}"), k.let("moved", f"{repeats} * {repeat.sources}")


class TapLookup:
    """Reads a padded table in a kernel. A tap whose values follow a simple formula is computed, which saves a load."""

    def __init__(self, sizes: KernelSizes, values: Array) -> None:
        self._k: Builder = sizes.k
        self._sizes = sizes
        self._values = values
        self._pointer = ""

    def at(self, tap: int | str, row: str) -> str:
        k, values = self._k, self._values
        if isinstance(tap, int) and (entry := self._computed(tap, row)):
            return entry
        self._pointer = self._pointer or k.table(values)
        pitch = self._sizes.number((self, "pitch"), values.shape[1])
        return k.load(f"{self._pointer} + {tap} * {pitch} + {row}", values.dtype)

    def _computed(self, tap: int, row: str) -> str | None:
        """A formula for weights that are all equal or indices that take equal steps, or None.

        The middle row sets it.
        """
        k, values = self._k, self._values[tap]
        middle = len(values) // 2
        is_weight = values.dtype.kind == "f"
        step = 0 if is_weight else int(values[middle]) - int(values[middle - 1])
        start = values[middle].item() - step * middle
        exceptions: list[int] = []
        for first in range(0, len(values), CHECKED_ROWS):
            part = values[first : first + CHECKED_ROWS]
            others = first + np.flatnonzero(part != start + step * np.arange(first, first + len(part)))
            if len(exceptions) + len(others) > min(MAX_EXCEPTIONS, len(values) // 3):
                return None
            exceptions += others.tolist()

        def number(name: Hashable, value: int) -> str:
            return self._sizes.number((self, tap, name), value)

        if is_weight:
            entry = constant(k, start, values.dtype)
        else:
            entry = k.let("entry", f"{row} * {number('step', step)} + {number('start', start)}")
        for position, exception in enumerate(exceptions):
            if is_weight or not self._sizes.are_arguments:
                value = constant(k, values[exception], values.dtype)
            else:
                value = number(("value", position), int(values[exception]))
            entry = k.let("entry", f"tl.where({row} == {number(position, exception)}, {value}, {entry})")
        return entry
