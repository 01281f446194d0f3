"""Taps along rows: the innermost axis is resampled too, as in NCHW.

A program first resamples some rows along the other axes, with vector loads, and stages them in shared memory. Then each
thread gathers the taps of one column from there, for several rows. Any table will do, periodic or not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import every, power_of_two, total
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.taps.resampler import (
    Digit,
    Resampler,
    TapLookup,
    digits_of,
    empty_result,
    locate,
    offset_of,
    padded,
    reduce_taps,
    storable,
    vector_length,
)
from anydml.backends.cuda.target import DECLARED_SHARED_BYTES, VECTOR_BYTES, WARP, Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.loop_builder import index_type
from anydml.ir.printer import describe
from anydml.ir.tap_matrix import Indices
from anydml.ir.tap_tables import TapTable
from anydml.ir.taps import Taps

# Chosen on an H100 and an H200, by the NCHW cases of the benchmark.
THREADS = 4 * WARP
NARROW_THREADS = 2 * WARP  # where loads are narrow, fewer threads make more loads each
VECTORS = 256  # that a program stages
MAX_OUTPUTS = 16  # that a thread gathers
REGISTERS = 96
# Where a load has at most NARROW_LOAD_BYTES, a program takes the same rows of up to PLANES planes.
PLANES = 4
NARROW_LOAD_BYTES = 4
MAX_WINDOW = 1024
MAX_ROWS_BYTES = 32 << 10  # of the rows that the threads gather at once, which leaves room for their gaps
MAX_LOADS = 128  # that are unrolled, which keeps compiling quick
BANKS = 32


@dataclass(frozen=True)
class SourceWindows:
    """A row is cut into segments of `segment` outputs, and the taps of each lie in one window of the source."""

    table: TapTable
    segment: int
    starts: Indices
    length: int
    vector: int
    threads: int

    @property
    def pitch(self) -> int:
        """A window's size in shared memory. Padding after every 32 elements avoids bank conflicts."""
        return self.length + ceil_div(self.length, BANKS)

    @property
    def vectors(self) -> int:
        """The number of vectors in a window."""
        return self.length // self.vector

    def passes(self, rows: int) -> int:
        """The passes that staging `rows` takes. In each pass, every thread resamples one vector."""
        return ceil_div(rows * self.vectors, self.threads)

    def shared_size(self, rows: int) -> int:
        """The elements of shared memory for `rows`. The last pass may run on into further rows."""
        return ceil_div(self.passes(rows) * self.threads, self.vectors) * self.pitch


def plan_windows(taps: Taps) -> SourceWindows | None:
    """The windows, or None if they would not fit in shared memory or would be mostly unused."""
    table = taps.tables[-1]
    vector = vector_length(taps.source)
    threads = THREADS if vector * taps.source.dtype.itemsize == VECTOR_BYTES else NARROW_THREADS
    segment = min(power_of_two(table.size), threads) if table else 0
    while table and segment:
        first, last = (np.full(ceil_div(table.size, segment), end) for end in (table.source_size - 1, 0))
        np.minimum.at(first, table.row // segment, table.index)
        np.maximum.at(last, table.row // segment, table.index)
        starts = first // vector * vector
        length = round_up(max(int((last - starts).max()) + 1, 1), vector)
        rows_bytes = threads // segment * length * taps.dtype.itemsize
        if length > 4 * segment * table.lengths.max() + vector or rows_bytes > MAX_ROWS_BYTES:
            break
        if length <= MAX_WINDOW:
            return SourceWindows(table, segment, starts, length, vector, threads)
        segment //= 2
    return None


def launch_along(taps: Taps, windows: SourceWindows, target: Target) -> Launch:
    if len(taps.tables) == 1:
        taps = taps.with_axes(lambda view: view[(None,)], (None, *taps.tables))
    outer = len(taps.tables) - 1
    at_once = windows.threads // windows.segment
    digits = digits_of(taps, outer)
    wanted = VECTORS * (2 if len(digits) > outer else 1)  # a tile of rows in two axes has a larger halo
    rows = min(power_of_two(ceil_div(wanted * windows.vector, windows.length)), MAX_OUTPUTS * at_once)
    while rows > 1 and windows.shared_size(rows) * taps.dtype.itemsize > DECLARED_SHARED_BYTES:
        rows //= 2
    if (planes := _planes_to_share(taps, windows, rows)) > 1:
        digits[0] = Digit(0, digits[0].size // planes, planes)
    count = math.prod(digit.size for digit in digits)
    rows = max(min(rows // planes, power_of_two(count)), at_once)
    programs = ceil_div(count, rows) * len(windows.starts)
    k = Builder("taps_along_rows", target, programs, windows.threads // WARP, taps.reads + taps.writes)
    tile = _StagedRows(k, taps, windows, digits, rows, planes)
    tile.emit_staging()
    tile.emit_gathering()
    return k.launch(describe(taps), registers=REGISTERS)


def _planes_to_share(taps: Taps, windows: SourceWindows, rows: int) -> int:
    """How many planes a program takes. They share their taps, which cost more to find than a narrow vector to load.

    Wider vectors gain more from taking neighbouring rows, which read the same cache lines.
    """
    has_planes = not taps.tables[0] and any(taps.tables[:-1])
    if not has_planes or windows.vector * taps.source.dtype.itemsize > NARROW_LOAD_BYTES:
        return 1
    # Each plane needs at least one gathering step and one staging pass.
    steps = ceil_div(rows * windows.segment, windows.threads)
    return math.gcd(taps.target.sizes[0], PLANES, power_of_two(windows.passes(rows)), steps)


class _StagedRows:
    """A program's rows, the same in each of its planes: one window of each, in shared memory."""

    def __init__(
        self, k: Builder, taps: Taps, windows: SourceWindows, digits: Sequence[Digit], rows: int, planes: int
    ) -> None:
        self._k = k
        self._taps = taps
        self._windows = windows
        self._digits = digits
        self._rows = rows
        self._first_row = k.let("row", f"{k.program} // {len(windows.starts)} * {rows}")
        self._segment = k.let("segment", f"{k.program} % {len(windows.starts)}")
        self._count = k.count(math.prod(digit.size for digit in digits))
        self._dtype = taps.dtype
        self._vectors = windows.vectors
        self._passes = windows.passes(rows)
        self._planes = range(planes)
        self._plane_size = windows.shared_size(rows)
        self._shared = SharedMemory(k, self._dtype, planes * self._plane_size)

    def _locate(self, row: str) -> tuple[dict[int, str], str]:
        return locate(self._k, self._taps.target, self._digits, f"({self._first_row} + {row})", self._count)

    def emit_staging(self) -> None:
        k, source, shared, threads = self._k, self._taps.source, self._shared, self._windows.threads
        vector = self._windows.vector
        pitch = self._windows.pitch
        start = "0"
        if self._windows.starts.any():
            starts = TapLookup(k, (self._windows.starts // vector).astype(index_type(source.sizes[-1]))[None])
            start = k.let("start", f"{k.as_index(starts.at(0, self._segment))} * {vector}")
        most_unrolled = MAX_LOADS // (self._passes * len(self._planes))
        resampler = Resampler(k, self._taps, len(source.sizes) - 1, most_unrolled)
        resampled = []
        for number in range(self._passes):
            lane = k.let("lane", f"{number * threads} + {k.lanes(threads, 0)}")
            row = k.let("row", f"{lane} // {self._vectors}")
            first = k.let("first", f"{lane} % {self._vectors} * {vector}")
            indices, _ = self._locate(row)
            inside = f"tl.minimum({start} + {first}, {source.sizes[-1] - vector})"
            columns = k.let("columns", f"({inside} + {k.lanes(vector, 1)}) * {source.strides[-1]}")
            is_wanted = f"{row} < {self._rows}" if (number + 1) * threads > self._rows * self._vectors else None
            index = f"{row} * {pitch} + {first} + {first} // {BANKS} + {k.lanes(vector, 1)}"
            for plane in self._planes:
                values = resampler.resample(indices, columns, is_wanted, [threads, vector], plane * source.strides[0])
                resampled.append((index, plane, values))
        for index, plane, values in resampled:  # after all the loads, so that they are in flight together
            shared.store(shared.locate(index), plane * self._plane_size, values)
        row = k.let("row", k.lanes(self._rows))  # each row's last gap holds what absent taps read
        start = shared.locate(f"{row} * {pitch}")
        absent = empty_result(k, self._taps, [self._rows])
        for plane in self._planes:
            shared.store(start, plane * self._plane_size + pitch - 1, absent)

    def emit_gathering(self) -> None:
        k, target, shared, threads = self._k, self._taps.target, self._shared, self._windows.threads
        table, segment, pitch = self._windows.table, self._windows.segment, self._windows.pitch
        positions = table.index - self._windows.starts[table.row // segment]
        lookups = (
            TapLookup(k, padded(table, (positions + positions // BANKS).astype(np.int32), pitch - 1)),
            TapLookup(k, padded(table, table.weight.astype(self._dtype), 0)),
        )
        thread = k.let("thread", k.lanes(threads))
        entries = []
        row = f"{thread} // {segment}"
        column = k.let("column", f"{self._segment} * {segment} + {thread} % {segment}")
        for tap in range(table.lengths.max()):
            position, weight = (lookup.at(tap, f"tl.minimum({column}, {table.size - 1})") for lookup in lookups)
            entries.append((shared.locate(f"{row} * {pitch} + {position}"), weight))
        k.barrier()

        def gathered(offset: int) -> str:
            return reduce_taps(
                k, self._taps, [(weight, shared.load(position, offset)[0]) for position, weight in entries]
            )

        results = {
            step: [gathered(plane * self._plane_size + step * pitch) for plane in self._planes]
            for step in range(0, self._rows, threads // segment)
        }
        pointer = k.let("pointer", f"{k.output(target)} + {column} * {target.strides[-1]}")
        for step, of_planes in results.items():
            indices, exists = self._locate(f"{row} + {step}")
            mask = every(exists, f"{column} < {table.size}")
            address = k.let("address", f"{pointer} + ({offset_of(target, indices)})")
            for plane, result in enumerate(of_planes):
                k.store(total(address, str(plane * target.strides[0])), storable(k, self._taps, result), mask)
