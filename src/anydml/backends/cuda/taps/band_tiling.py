"""Chooses the bands, and the share of each program, for `taps_in_bands`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.indexing import power_of_two
from anydml.backends.cuda.taps.bands import Bands, in_bands
from anydml.backends.cuda.taps.runs import Runs
from anydml.backends.cuda.target import DECLARED_SHARED_BYTES, WARP
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import FLOAT32
from anydml.ir.tap_tables import TapTable
from anydml.ir.taps import Taps
from anydml.symbolic import pinned

# Chosen on an H200, by the odd cases of the benchmark.
THREADS = 4 * WARP
MAX_THREADS = 16 * WARP
REGISTERS = 96
MORE_REGISTERS = 128  # to stage a window of more than SHORT_WINDOW rows
SHORT_WINDOW = 24
MAX_LOADS = 340  # that are unrolled, which keeps compiling quick
MAX_SUMS = 20  # for each lane that does not stage its rows
ROWS: Sequence[int] = 16, 8, 5, 4, 3  # of a band. Longer ones load fewer rows twice, but need more registers
WHOLE_HEIGHT = 40  # Up to this many rows are one band, whose weights are constants in the code
STAGED_COLUMNS = 4  # that a thread resamples together, to share the loads of the weights
STAGED_SUMS = 32  # for each thread, so that longer bands take fewer columns
FEW_PAIRED_TAPS = 5  # along a row; with more, a lane that loads pairs takes only one pixel
FEW_TAPS = 3  # along a row; so few are quicker to load again than to stage
MANY_CHANNELS = 32
MIN_PAIRED_RUN = 16  # elements

VECTOR = 4  # rows that lie side by side in shared memory, so that one access moves them all
GAP_AFTER = 8  # such vectors, which span all the banks


@dataclass(frozen=True)
class BandTiling:
    taps: Taps  # with four axes: planes, rows, columns and channels
    down: Bands
    across: Bands
    runs: Runs  # whole rows if they are staged, and otherwise a pixel's channels
    is_staged: bool
    threads: int
    parts: int  # the lanes whose work each thread does
    registers: int

    @property
    def channels(self) -> int:
        return pinned(self.taps.target.sizes[3])

    @property
    def lanes(self) -> int:
        return self.runs.lanes_of(self.threads) * self.parts

    @property
    def tiles(self) -> int:
        """For each band of rows."""
        pixels = self.taps.target.sizes[0] * self.across.count
        return ceil_div(pixels, self.pixels) if self.is_staged else ceil_div(pixels * self.runs.lanes, self.lanes)

    # What follows is for staged rows.

    @property
    def pixels(self) -> int:
        """The most output pixels whose taps always lie in what a program stages, wherever the first one is."""
        across, runs = self.across, self.runs
        room = self.lanes * runs.elements - across.window * self.channels - 2 * (runs.elements - 1)
        row = runs.lanes * runs.elements
        starts = across.starts * self.channels
        following = np.add.outer(np.arange(max(room, 0) // row + 2) * row, starts).ravel()
        return int((np.searchsorted(following, starts + room, side="right") - np.arange(across.count)).min())

    @property
    def gathering_lanes(self) -> int:
        """The threads that take different outputs of a row. Any further ones take other rows."""
        fewest = self.threads // power_of_two(ceil_div(self.down.length, VECTOR))
        return min(max(power_of_two(self.pixels * self.channels), fewest), self.threads)

    @property
    def gathered_rows(self) -> int:
        """For each thread."""
        return round_up(ceil_div(self.down.length * self.gathering_lanes, self.threads), VECTOR)

    @property
    def pitch(self) -> int:
        """The elements of a staged row, with its gaps and with a spare pair for the lanes that have no results."""
        elements = (self.lanes + self.runs.straddles) * self.runs.elements
        return elements + elements // GAP_AFTER if self.channels == 1 else elements

    @property
    def shared_size(self) -> int:
        return self.threads // self.gathering_lanes * self.gathered_rows * self.pitch


def tile_in_bands(taps: Taps) -> BandTiling | None:
    """The taps have the axes of a `BandTiling`. None if no tiling would pay."""
    source, (_, down, across, _) = taps.source, taps.tables
    assert down and across
    channels = pinned(source.sizes[3])
    if (channels > 1 and source.strides[3] != 1) or not (columns := in_bands(across, 1)):
        return None
    is_paired = _runs(taps, across.source_size * channels).elements == 2
    # Only staged rows can be loaded in pairs, which pays once there are about two sources to an output.
    has_few_taps = columns.window <= FEW_TAPS and not (is_paired and 4 * across.source_size >= 7 * across.size)
    if channels >= MANY_CHANNELS or has_few_taps or source.strides[2] != channels:
        return _first_tiling(ROWS, down, lambda bands: _direct(taps, bands, columns))
    lengths = ROWS[1:] if is_paired else ROWS
    lengths = (down.size, *lengths) if down.size <= WHOLE_HEIGHT else lengths
    return _first_tiling(lengths, down, lambda bands: _staged(taps, bands, columns))


def _first_tiling(
    lengths: Sequence[int], down: TapTable, tile: Callable[[Bands], BandTiling | None]
) -> BandTiling | None:
    choices = (in_bands(down, length) for length in lengths)
    return next(filter(None, map(tile, filter(None, choices))), None)


def _runs(taps: Taps, length: int, *strides: int) -> Runs:
    is_paired = taps.source.dtype.itemsize == 2 and length >= MIN_PAIRED_RUN
    return Runs(length, 2 if is_paired else 1, is_paired and any(stride % 2 for stride in strides))


def _direct(taps: Taps, down: Bands, across: Bands) -> BandTiling | None:
    runs = _runs(taps, pinned(taps.source.sizes[3]), *taps.source.strides[1:3])
    # Two pixels share some of their loads. Without channels, the lanes would then store to every other element.
    if runs.length > 1 and (runs.elements == 1 or across.window <= FEW_PAIRED_TAPS):
        across = in_bands(across.table, 2) or across
    parts = 2 // across.length if runs.elements == 1 else 1
    if down.window * across.window * parts > MAX_LOADS or down.length * across.length * runs.elements > MAX_SUMS:
        return None
    return BandTiling(taps, down, across, runs, False, THREADS, parts, REGISTERS)


def _staged(taps: Taps, down: Bands, across: Bands) -> BandTiling | None:
    channels = pinned(taps.source.sizes[3])
    columns = min(STAGED_COLUMNS, max(STAGED_SUMS // power_of_two(down.length), 1))
    if down.window * columns > MAX_LOADS:
        return None
    length = across.table.source_size * channels
    runs = _runs(taps, length, taps.source.strides[1]) if columns > 1 else Runs(length, 1, False)
    # A program stages several windows, since its last one overlaps with the next program's first.
    lanes = power_of_two(max(THREADS * columns, 4 * across.window * channels)) // runs.elements
    threads = min(lanes * runs.elements // columns, max(lanes // STAGED_COLUMNS, 2 * THREADS))
    registers = REGISTERS if down.window <= SHORT_WINDOW else MORE_REGISTERS
    tiling = BandTiling(taps, down, across, runs, True, threads, lanes // threads, registers)
    return tiling if threads <= MAX_THREADS and tiling.shared_size * FLOAT32.itemsize <= DECLARED_SHARED_BYTES else None
