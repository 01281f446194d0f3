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
from anydml.backends.cuda.taps.padded import MAX_SHORT, PaddedTable, TapLookup, padded, stored_row
from anydml.backends.cuda.taps.resampler import Resampler, empty_result, reduce_taps, storable
from anydml.backends.cuda.taps.sizes import Digit, KernelSizes, digits_of, is_small, vector_length
from anydml.backends.cuda.target import DECLARED_SHARED_BYTES, VECTOR_BYTES, WARP, Target
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.loop_builder import index_type
from anydml.ir.tap_matrix import Indices
from anydml.ir.tap_tables import Repeat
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
WINDOW_LENGTHS = 8  # that rows of one segment are rounded up to, from 0 to each power of two


@dataclass(frozen=True)
class SourceWindows:
    """A row is cut into segments of `segment` outputs, and the taps of each lie in one window of the source."""

    table: PaddedTable
    segment: int
    count: int  # of segments
    starts: Indices  # for each stored segment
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

    @property
    def repeat(self) -> Repeat:
        """The table's repeat, counted in segments."""
        repeat = self.table.repeat
        return repeat._replace(first=repeat.first // self.segment, rows=ceil_div(repeat.rows, self.segment))

    def positions(self) -> Array:
        """Where each tap of the table lies in its window's shared memory. Absent taps read the last gap."""
        indices = self.table.indices
        result = np.empty(indices.shape, np.int16 if self.table.stored_rows > MAX_SHORT else np.int32)
        for first in range(0, self.table.stored_rows, MAX_SHORT):
            part = indices[:, first : first + MAX_SHORT]
            positions = part - self.starts[np.arange(first, first + part.shape[1]) // self.segment]
            result[:, first : first + MAX_SHORT] = np.where(part < 0, self.pitch - 1, positions + positions // BANKS)
        return result

    def passes(self, rows: int) -> int:
        """The passes that staging `rows` takes. In each pass, every thread resamples one vector."""
        return ceil_div(rows * self.vectors, self.threads)

    def shared_size(self, rows: int) -> int:
        """The elements of shared memory for `rows`. The last pass may run on into further rows."""
        return ceil_div(self.passes(rows) * self.threads, self.vectors) * self.pitch


def plan_windows(taps: Taps) -> SourceWindows | None:
    """The windows, or None if they would not fit in shared memory or would be mostly unused."""
    if taps.tables[-1] is None:
        return None
    size = taps.target.sizes[-1]
    vector = vector_length(taps.source)
    threads = THREADS if vector * taps.source.dtype.itemsize == VECTOR_BYTES else NARROW_THREADS
    table = padded(taps.tables[-1], taps.dtype, threads, vector)
    segment = min(power_of_two(size), threads)
    while segment:
        first, last = _bounds(table, segment)
        starts = first // vector * vector
        length = round_up(max(int((last - starts).max()) + 1, 1), vector)
        rows_bytes = threads // segment * length * taps.dtype.itemsize
        if length > 4 * segment * table.longest + vector or rows_bytes > MAX_ROWS_BYTES:
            break
        if length <= MAX_WINDOW:
            if size <= segment and is_small(taps):  # Otherwise each length of a row would have a kernel of its own.
                length = round_up(length, max(power_of_two(length) // WINDOW_LENGTHS, vector))
            return SourceWindows(table, segment, ceil_div(size, segment), starts, length, vector, threads)
        segment //= 2
    return None


def _bounds(table: PaddedTable, segment: int) -> tuple[Indices, Indices]:
    """The first and the last source element that each stored segment reads."""
    cuts = np.arange(0, table.stored_rows, segment)
    leading = table.indices[0]
    first = np.minimum.reduceat(np.where(leading < 0, table.source_size - 1, leading), cuts)
    last = np.maximum.reduceat(table.indices, cuts, axis=1).max(axis=0, initial=0)
    return first.astype(np.int64), last.astype(np.int64)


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
    programs = ceil_div(count, rows) * windows.count
    k = Builder("taps_along_rows", target, programs, windows.threads // WARP, taps.reads + taps.writes)
    tile = _StagedRows(k, taps, windows, digits, rows, planes)
    tile.emit_staging()
    tile.emit_gathering()
    return k.launch(taps, registers=REGISTERS)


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
        self._sizes = sizes = KernelSizes(k, taps, windows.vector, 1)
        tile, segment = sizes.divided("segments", k.program, windows.count)
        self._first_row = k.let("row", f"{tile} * {rows}")
        self._segment = k.let("segment", segment)
        self._stored_segment, self._moved = stored_row(sizes, "segments", self._segment, windows.repeat)
        self._count = k.count(math.prod(digit.size for digit in digits))
        self._dtype = taps.dtype
        self._vectors = windows.vectors
        self._passes = windows.passes(rows)
        self._planes = range(planes)
        self._plane_size = windows.shared_size(rows)
        self._shared = SharedMemory(k, self._dtype, planes * self._plane_size)

    def _locate(self, row: str) -> tuple[dict[int, str], str]:
        return self._sizes.locate(self._digits, f"({self._first_row} + {row})", self._count)

    def emit_staging(self) -> None:
        k, source, shared, threads = self._k, self._taps.source, self._shared, self._windows.threads
        sizes = self._sizes
        vector = self._windows.vector
        pitch = self._windows.pitch
        start = self._moved
        if self._windows.starts.any():
            starts = TapLookup(sizes, (self._windows.starts // vector).astype(index_type(source.sizes[-1]))[None])
            start = k.let("start", total(f"{k.as_index(starts.at(0, self._stored_segment))} * {vector}", self._moved))
        most_unrolled = MAX_LOADS // (self._passes * len(self._planes))
        resampler = Resampler(sizes, len(source.sizes) - 1, most_unrolled)
        resampled = []
        for number in range(self._passes):
            lane = k.let("lane", f"{number * threads} + {k.lanes(threads, 0)}")
            row = k.let("row", f"{lane} // {self._vectors}")
            first = k.let("first", f"{lane} % {self._vectors} * {vector}")
            indices, _ = self._locate(row)
            inside = f"tl.minimum({start} + {first}, {sizes.number('last vector', source.sizes[-1] - vector, vector)})"
            columns = k.let("columns", f"({inside} + {k.lanes(vector, 1)}) * {sizes.source_stride(-1)}")
            is_wanted = f"{row} < {self._rows}" if (number + 1) * threads > self._rows * self._vectors else None
            index = f"{row} * {pitch} + {first} + {first} // {BANKS} + {k.lanes(vector, 1)}"
            for plane in self._planes:
                shift = sizes.number(("source plane", plane), plane * source.strides[0], vector) if plane else "0"
                values = resampler.resample(indices, columns, is_wanted, [threads, vector], shift)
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
        sizes = self._sizes
        lookups = TapLookup(sizes, self._windows.positions()), TapLookup(sizes, table.weights)
        thread = k.let("thread", k.lanes(threads))
        entries = []
        row = f"{thread} // {segment}"
        column = k.let("column", f"{self._segment} * {segment} + {thread} % {segment}")
        stored = f"{self._stored_segment} * {segment} + {thread} % {segment}" if table.repeat.count else column
        last = sizes.number("last stored", table.stored_rows - 1)
        for tap in range(table.longest):
            position, weight = (lookup.at(tap, f"tl.minimum({stored}, {last})") for lookup in lookups)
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
        pointer = k.let("pointer", f"{k.output(target)} + {column} * {sizes.target_stride(-1)}")
        for step, of_planes in results.items():
            indices, exists = self._locate(f"{row} + {step}")
            mask = every(exists, f"{column} < {sizes.number('columns', target.sizes[-1])}")
            address = k.let("address", f"{pointer} + ({sizes.target_offset(indices)})")
            for plane, result in enumerate(of_planes):
                shift = sizes.number(("target plane", plane), plane * target.strides[0]) if plane else "0"
                k.store(total(address, shift), storable(k, self._taps, result), mask)
