"""The register tile of the shape-specialised kernels: its shape, and the loop that accumulates its sums."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from anydml.backends.cpu.codegen.function import Function, Variable
from anydml.backends.cpu.codegen.memory import prefetch, prefetch_vectors, vector_type
from anydml.backends.cpu.codegen.values import Number, Value
from anydml.backends.cpu.products.inner_loop import add_outer_product, fits_registers
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.symbolic import one_instruction

MAX_ROWS = 8  # each needs a register for its address
MAX_VECTORS = 5
MIN_SUMS = 16  # with fewer, the loads and the loop are no longer hidden behind the multiply-adds
FETCH_ROWS = 4  # the multiply-adds of this many rows take as long as their weights take to come from L2
SHORT_SEGMENT = 8  # a segment of up to this many elements is unrolled whole
MAX_UNROLL = 4
MAX_UNROLL_OF_PAIRS = 2  # Products of int16 pairs take one more register, and with 16 of them a longer loop spills.
# Each count of prefetches in an iteration is another kernel, so it is rounded up to one of these, or to all the lines.
# The multiply-adds hide the spare ones: on Zen 5, 18 to 126 rows by 384 x 1536 weights take the same time within 1%.
PREFETCH_COUNTS = (2, 6)
TYPICAL_ROWS = 64  # The usual width of a panel is the best on average for fewer rows than this.
# Each width of panel needs its own packed copy of constant weights, which would multiply with a network's shapes. Small
# weights get the best width anyway, and large ones the usual width. Those between get another where it saves a tenth:
# on Zen 5, 7 rows by 512 x 512 and 1024 x 1024 weights take 17% and 23% longer in panels of 4 vectors than of 3.
SMALL_CONSTANT_BYTES = 128 << 10
LARGE_CONSTANT_BYTES = 4 << 20
WORTH_ANOTHER_COPY = 1.1
# Fewer than FETCH_ROWS rows wait on their weights, which come quicker in several streams that are prefetched straight
# into L1. Chosen by one row by 768 x 3072 weights on Zen 5, with AVX-512 and with AVX2.
MAX_STREAMS = 4
STREAM_LEAD_BYTES = 2048


class WeightPrefetch(NamedTuple):
    """Weights to prefetch while others are multiplied: their address, and how many bytes to advance for each k."""

    address: Value
    pace: Value


@dataclass(frozen=True)
class RegisterTile:
    dtype: DType
    rows: int
    vectors: int
    unroll: int = 1  # values of k in each iteration of the loop
    prefetches: int = 0  # in each iteration
    streams: int = 1  # The tile's vectors come from this many neighbouring panels.

    @classmethod
    def for_shape(cls, target: Target, dtype: DType, row_count: int, columns: int, constant_k: int) -> "RegisterTile":
        """The shape that wastes least at the edges, and among equals the one with the most sums for each load.

        `constant_k` is the K of constant weights, and otherwise 0. The micro-kernel chooses differently, since it
        learns the number of rows only at run time.
        """
        constant_bytes = columns * constant_k * dtype.itemsize
        return cls(dtype, *_best_shape(target, target.lanes(dtype), row_count, columns, constant_bytes))

    def with_streams(self, target: Target, columns: int, threads: int) -> "RegisterTile":
        """This tile, widened to several panels, for rows that are too few to hide the fetching of their weights."""
        streams = _streams(target, self.rows, self.vectors, ceil_div(columns, self.width(target)), threads)
        return replace(self, vectors=self.vectors * streams, streams=streams)

    def with_inner_loop(self, target: Target, segment: int, tiles: int) -> "RegisterTile":
        """This tile, unrolled for segments whose lengths are multiples of `segment`.

        `tiles` tiles share the prefetching of the next weights. If it is 0, nothing is prefetched.
        """
        tiles = tiles if self.streams == 1 else 0
        is_pairs = self.dtype.kind == "i" and target.registers <= 16 and not target.multiplies_bytes
        most = MAX_UNROLL_OF_PAIRS if is_pairs else MAX_UNROLL
        unroll, prefetches = _inner_loop(segment, self.panel_row_bytes(target), tiles, self.rows * self.vectors, most)
        return replace(self, unroll=unroll, prefetches=prefetches)

    @property
    def panel_vectors(self) -> int:
        return self.vectors // self.streams

    def panel_row_bytes(self, target: Target) -> int:
        """A panel has one row for each k. This counts the rows of all the streams."""
        return self.vectors * target.vector_bytes

    def width(self, target: Target) -> int:
        return self.vectors * target.lanes(self.dtype)

    def round_up_rows(self, row_count: int) -> int:
        return round_up(row_count, self.rows)


@one_instruction
@functools.lru_cache(maxsize=1024)
def _best_shape(target: Target, lanes: int, row_count: int, columns: int, constant_bytes: int) -> tuple[int, int]:
    def cost(shape: tuple[int, int]) -> float:
        rows, vectors = shape
        return _cycles(rows, vectors, row_count) * ceil_div(columns, vectors * lanes)

    widths = range(1, MAX_VECTORS + 1)
    best = min(((rows, vectors) for vectors in widths for rows in _heights(target, vectors)), key=cost)
    if constant_bytes <= SMALL_CONSTANT_BYTES:
        return best
    usual_width = min(widths, key=lambda vectors: _typical_cycles(target, vectors) * ceil_div(columns, vectors * lanes))
    usual = min(((rows, usual_width) for rows in _heights(target, usual_width)), key=cost)
    return best if constant_bytes <= LARGE_CONSTANT_BYTES and cost(usual) > WORTH_ANOTHER_COPY * cost(best) else usual


def _heights(target: Target, vectors: int) -> list[int]:
    return [rows for rows in range(1, MAX_ROWS + 1) if fits_registers(target, rows, vectors)]


def _cycles(rows: int, vectors: int, row_count: int) -> float:
    """For one k of one panel, in tiles of this shape."""
    cycles = max(max(rows, FETCH_ROWS) * vectors, rows + vectors, 8) + (rows + vectors + MIN_SUMS / 2) / 10
    return cycles * ceil_div(row_count, rows)


@functools.cache
def _typical_cycles(target: Target, vectors: int) -> float:
    """The mean cycles for each row with a panel of this width, over the typical row counts."""
    heights = _heights(target, vectors)
    counts = range(FETCH_ROWS, TYPICAL_ROWS)
    return sum(min(_cycles(rows, vectors, count) for rows in heights) / count for count in counts) / len(counts)


@one_instruction
def _streams(target: Target, rows: int, vectors: int, panels: int, threads: int) -> int:
    def duration(streams: int) -> float:
        return ceil_div(panels, streams * threads) * (streams + 0.6)

    spare_registers = target.registers - rows - (vectors if rows > 1 else 0)  # A single row needs none for its weights.
    return min(range(1, max(min(spare_registers // (rows * vectors), MAX_STREAMS), 1) + 1), key=duration)


@one_instruction
def _inner_loop(segment: int, panel_row_bytes: int, tiles: int, sums: int, max_unroll: int) -> tuple[int, int]:
    """The values of k, and the prefetches, in each iteration."""
    unroll = segment if segment <= SHORT_SEGMENT else max(n for n in range(1, max_unroll + 1) if segment % n == 0)
    if not tiles:
        return unroll, 0
    lines = ceil_div(unroll * panel_row_bytes, CACHE_LINE)
    needed = ceil_div(lines, tiles)
    if sums < MIN_SUMS:
        return unroll, needed
    return unroll, min(count for count in (*PREFETCH_COUNTS, lines) if count >= needed)


class TileAccumulators:
    """The sums of one tile of rows by one panel. The position in the panel moves on as segments are multiplied."""

    def __init__(
        self, f: Function, tile: RegisterTile, panels: Sequence[Value], weight_prefetch: WeightPrefetch
    ) -> None:
        """`panels` has the address of each stream's weights."""
        self._f = f
        self._tile = tile
        self._pace = weight_prefetch.pace
        self._type = vector_type(tile.dtype, f.target.lanes(tile.dtype))
        self._panels = [f.variable(panel) for panel in panels]
        self._prefetch_address = f.variable(weight_prefetch.address)
        zero = f.constant(0, self._type)
        self._sums: list[list[Variable]] = [[f.variable(zero) for _ in range(tile.vectors)] for _ in range(tile.rows)]

    @property
    def values(self) -> list[list[Value]]:
        return [[total.value for total in row] for row in self._sums]

    def add_segment(self, rows: Sequence[Value], start: Number, end: Number) -> None:
        """Multiplies the bytes from `start` to `end` of each row, which make one or more whole iterations."""
        f = self._f
        iteration_bytes = self._tile.unroll * self._tile.dtype.itemsize
        at = f.variable(start)
        with f.loop() as iterations:
            self.add_iteration(rows, at.value)
            at.value += iteration_bytes
            iterations.leave_if(at.value >= end)

    def add_iteration(self, rows: Sequence[Value], at: Value) -> None:
        f = self._f
        tile = self._tile
        type = self._type
        row_bytes = tile.panel_vectors * type.nbytes
        for number in range(tile.prefetches):
            prefetch(self._prefetch_address.value + number * CACHE_LINE)
        if tile.prefetches:
            self._prefetch_address.value += self._pace * tile.unroll
        for stream, panel in enumerate(self._panels):
            sums = [row[stream * tile.panel_vectors :][: tile.panel_vectors] for row in self._sums]
            start = panel.value
            if tile.streams > 1:
                prefetch_vectors(start + STREAM_LEAD_BYTES, tile.unroll * row_bytes, level=1)
            for k in range(tile.unroll):
                weights = [
                    f.load(type, start + (k * row_bytes + offset)) for offset in range(0, row_bytes, type.nbytes)
                ]
                add_outer_product(sums, (row + at + k * tile.dtype.itemsize for row in rows), weights)
            panel.value = start + tile.unroll * row_bytes
