"""The inner loop of the kernels that are fitted to one shape: a tile of sums, kept in registers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anydml.backends.cpu.codegen.function import Function, Variable
from anydml.backends.cpu.codegen.memory import prefetch, vector_type
from anydml.backends.cpu.codegen.values import Number, Type, Value
from anydml.backends.cpu.products.microkernel import multiply_add
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType

MOST_ROWS = 8  # each needs a register for its address
LEAST_SUMS = 16  # with fewer, the loads and the loop are no longer hidden behind the multiply-adds
FETCH_ROWS = 4  # whose multiply-adds take as long as their weights take to come from L2
SHORT_RUN = 8  # is unrolled whole


class Ahead(NamedTuple):
    """Weights to fetch while others are multiplied: where they start, and how many bytes for each step of the depth."""

    address: Value
    pace: Value


@dataclass(frozen=True)
class Tile:
    dtype: DType
    rows: int
    vectors: int
    unroll: int = 1  # steps of the depth in each turn of the loop
    prefetches: int = 0  # in each turn

    @classmethod
    def fitting(cls, target: Target, dtype: DType, row_count: int, columns: int) -> "Tile":
        """The shape that wastes least at the edges. Of equals, the one with the most sums for each load."""
        lanes = target.lanes(dtype)

        def cost(shape: tuple[int, int]) -> float:
            rows, vectors = shape
            cycles = max(max(rows, FETCH_ROWS) * vectors, rows + vectors, 8) + (rows + vectors + LEAST_SUMS / 2) / 10
            return cycles * ceil_div(row_count, rows) * ceil_div(columns, vectors * lanes)

        shapes = [(rows, vectors) for vectors in range(1, 6) for rows in range(1, MOST_ROWS + 1)]
        return cls(dtype, *min((s for s in shapes if (s[0] + 1) * s[1] + 1 <= target.registers), key=cost))

    def streaming(self, target: Target, run: int, tiles: int) -> "Tile":
        """For runs of this length, where so many tiles share the fetching of the next weights, or none need."""
        unroll = run if run <= SHORT_RUN else next(count for count in (4, 3, 2, 1) if run % count == 0)
        prefetches = tiles and ceil_div(unroll * self.line_bytes(target), tiles * CACHE_LINE)
        return Tile(self.dtype, self.rows, self.vectors, unroll, prefetches)

    def line_bytes(self, target: Target) -> int:
        """Of a panel, for one step of the depth."""
        return self.vectors * target.vector_bytes

    def width(self, target: Target) -> int:
        return self.vectors * target.lanes(self.dtype)

    def whole(self, row_count: int) -> int:
        return round_up(row_count, self.rows)


class Sums:
    """Those of one tile by one panel, which moves on as runs of the rows are multiplied."""

    def __init__(self, f: Function, tile: Tile, panel: Value, ahead: Ahead) -> None:
        self._f, self._tile, self._pace = f, tile, ahead.pace
        self._type = vector_type(tile.dtype, f.target.lanes(tile.dtype))
        self._panel, self._ahead = f.variable(panel), f.variable(ahead.address)
        zero = f.constant(0, self._type)
        self._sums: list[list[Variable]] = [[f.variable(zero) for _ in range(tile.vectors)] for _ in range(tile.rows)]

    @property
    def values(self) -> list[list[Value]]:
        return [[total.value for total in row] for row in self._sums]

    def add_run(self, rows: Sequence[Value], start: Number, end: Number) -> None:
        """Of the bytes from `start` to `end` in each row: a multiple of the turn, and at least one."""
        f, turn = self._f, self._tile.unroll * self._tile.dtype.itemsize
        at = f.variable(start)
        with f.loop() as turns:
            self.add_turn(rows, at.value)
            at.value += turn
            turns.leave_if(at.value >= end)

    def add_turn(self, rows: Sequence[Value], at: Value) -> None:
        f, tile, type, panel = self._f, self._tile, self._type, self._panel.value
        for number in range(tile.prefetches):
            prefetch(self._ahead.value + number * CACHE_LINE)
        if tile.prefetches:
            self._ahead.value += self._pace * tile.unroll
        for k in range(tile.unroll):
            weights = [f.load(type, panel + (k * tile.vectors + v) * type.nbytes) for v in range(tile.vectors)]
            for row, own in zip(rows, self._sums, strict=True):
                element = f.load(Type(type.element), row + at + k * tile.dtype.itemsize).splat(type.lanes)
                for total, weight in zip(own, weights, strict=True):
                    total.value = multiply_add(element, weight, total.value)
        self._panel.value = panel + tile.unroll * tile.vectors * type.nbytes
