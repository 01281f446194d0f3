"""Taps that shrink large pictures whose rows are no whole vectors, in either layout.

Limited by the number of loads. A thread therefore takes a band of rows: it loads each source row once, at a constant
offset, for all the outputs that need it. Lanes count through planes, columns and channels as one axis, so that an odd
width leaves few of them idle.
"""

from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import every, scaled, total
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.taps.band_tiling import GAP_AFTER, VECTOR, BandTiling
from anydml.backends.cuda.taps.bands import BandLookup, BandTables
from anydml.backends.cuda.taps.runs import RunLoader
from anydml.backends.cuda.target import WARP, Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32
from anydml.ir.view import View


def launch_banded(tiling: BandTiling, target: Target) -> Launch:
    taps, programs = tiling.taps, tiling.tiles * tiling.down.count
    k = Builder("taps_in_bands", target, programs, tiling.threads // WARP, taps.reads + taps.writes)
    (_StagedTile if tiling.is_staged else _DirectTile)(k, tiling).emit()
    return k.launch(taps, registers=tiling.registers)


class _Tile:
    """Some columns of a band of rows. Consecutive programs take neighbouring bands, whose windows overlap."""

    def __init__(self, k: Builder, tiling: BandTiling) -> None:
        self._k, self._tiling, self._runs = k, tiling, tiling.runs
        self._source, self._target = tiling.taps.source, tiling.taps.target
        self._source_pointer, self._target_pointer = k.input(self._source), k.output(self._target)
        self._planes = k.count(self._target.sizes[0], "planes")
        self._thread = k.let("thread", k.lanes(tiling.threads))
        self._tile, band = self._divided(k.program, tiling.down.count)
        self._down = BandLookup(BandTables(k, tiling.down), band)
        self._across = BandTables(k, tiling.across)

    def _divided(self, number: str, divisor: int) -> list[str]:
        """The quotient and the remainder."""
        unsigned = f"({number}).to(tl.uint32)"  # cheaper to divide
        return [self._k.let("index", f"({unsigned} {op} {divisor}).to(tl.int32)") for op in ("//", "%")]

    def _lanes(self) -> list[str]:
        """The program's lanes whose work a thread does."""
        step = self._runs.lanes_of(self._tiling.threads)
        return [f"{part * step} + {self._runs.lane_of(self._thread)}" for part in range(self._tiling.parts)]

    def _address(self, pointer: str, view: View, *indices: str) -> str:
        offsets = (scaled(index, stride) for index, stride in zip(indices, view.strides, strict=False))
        return self._k.let("address", f"{pointer} + ({total(*offsets)})")

    def _window(self, plane: str, column: str = "0") -> str:
        """The address of a run in the window's first row. Lanes past the last plane load from that one."""
        plane = f"tl.minimum({plane}, {self._planes} - 1)"
        return self._address(self._source_pointer, self._source, plane, self._down.start, column)

    def _load(self, loader: RunLoader, row: int, column: int = 0, mask: str | None = None) -> list[str]:
        offset = row * self._source.strides[1] + column * self._source.strides[2]
        return loader.load(offset, every(self._down.is_inside(row), mask))


class _DirectTile(_Tile):
    """Resamples each source row along its length, and then down the band. A lane takes a band of columns too."""

    def emit(self) -> None:
        k, tiling, runs, strides = self._k, self._tiling, self._runs, self._target.strides
        sources, targets = [], []
        for own in self._lanes():
            run, lane = self._divided(f"{self._tile} * {tiling.lanes} + {own}", runs.lanes)
            plane, band = self._divided(run, tiling.across.count)
            across = BandLookup(self._across, band)
            loader = RunLoader(k, runs, self._source.dtype, self._window(plane, across.start), lane)
            sources.append((across, loader))
            indices = plane, self._down.first, across.first, loader.first
            address = self._address(self._target_pointer, self._target, *indices)
            exists = every(f"{plane} < {self._planes}", runs.has_results(self._thread))
            for column in range(tiling.across.length):
                for element in range(runs.elements):
                    is_channel = f"({loader.first} >= {-element}) & ({loader.first} < {runs.length - element})"
                    mask = k.let("mask", f"{every(exists, across.owns(column), is_channel)}")
                    targets.append((f"{address} + {column * strides[2] + element * strides[3]}", mask))

        def along(row: int, across: BandLookup, loader: RunLoader) -> list[str]:
            sums = across.resample(lambda column: self._load(loader, row, column, across.is_inside(column)))
            return [value for values in sums for value in values]

        sums = self._down.resample(lambda row: [value for source in sources for value in along(row, *source)])
        for row, values in enumerate(sums):
            for value, (address, mask) in zip(values, targets, strict=True):
                k.store(f"{address} + {row * strides[1]}", value, every(mask, self._down.owns(row)))


class _StagedTile(_Tile):
    """Resamples down the band into shared memory, and then gathers along the rows from there."""

    def emit(self) -> None:
        k, tiling, runs = self._k, self._tiling, self._runs
        self._shared = SharedMemory(k, FLOAT32, tiling.shared_size)
        plane, column = self._divided(f"{self._tile} * {tiling.pixels}", tiling.across.count)
        start = BandLookup(self._across, column).start
        self._first_lane = k.let("lane", f"{plane} * {runs.lanes} + {start} * {tiling.channels} // {runs.elements}")
        self._emit_staging()
        k.barrier()
        with k.loop("part", ceil_div(tiling.pixels * tiling.channels, tiling.gathering_lanes)) as part:
            self._emit_gathering(part)

    def _location(self, index: str, row: str = "0") -> str:
        """Gaps keep lanes that are several columns apart in different banks. Channels need none."""
        if self._tiling.channels == 1:
            index = f"{index} + (({index}) >> {GAP_AFTER.bit_length() - 1})"
        return self._shared.locate(f"{row} * {self._tiling.pitch} + ({index}) * {VECTOR}")

    def _emit_staging(self) -> None:
        k, tiling, runs = self._k, self._tiling, self._runs
        loaders, locations = [], []
        for own in self._lanes():
            plane, lane = self._divided(f"{self._first_lane} + {own}", runs.lanes)
            loaders.append(RunLoader(k, runs, self._source.dtype, self._window(plane), lane))
            has_results = runs.has_results(self._thread)
            place = f"tl.where({has_results}, {own}, {tiling.lanes})" if has_results else own
            locations += [self._location(f"({place}) * {runs.elements} + {n}") for n in range(runs.elements)]
        sums = self._down.resample(lambda row: [value for loader in loaders for value in self._load(loader, row)])
        for first in range(0, len(sums), VECTOR):
            rows = [sums[min(row, len(sums) - 1)] for row in range(first, first + VECTOR)]
            for location, *values in zip(locations, *rows, strict=True):
                self._shared.store(location, first * tiling.pitch, *values)

    def _emit_gathering(self, part: str) -> None:
        k, tiling, runs = self._k, self._tiling, self._runs
        channels, lanes, rows, pitch = tiling.channels, tiling.gathering_lanes, tiling.gathered_rows, tiling.pitch
        outputs = tiling.pixels * channels
        output = k.let("output", f"{part} * {lanes} + {self._thread} % {lanes}")
        first_row = k.let("row", f"{self._thread} // {lanes} * {rows}")
        pixel, channel = self._divided(f"{self._tile} * {outputs} + tl.minimum({output}, {outputs - 1})", channels)
        plane, column = self._divided(pixel, tiling.across.count)
        across = BandLookup(self._across, column)
        run = f"({plane} * {runs.lanes} - {self._first_lane}) * {runs.elements} + {runs.parity(k, self._window(plane))}"
        start = k.let("start", f"{run} + {across.start} * {channels} + {channel}")

        def gathered(position: int) -> Sequence[str]:
            location = self._location(f"{start} + {position * channels}", first_row)
            vectors = (self._shared.load(location, row * pitch, VECTOR) for row in range(0, rows, VECTOR))
            return [value for vector in vectors for value in vector][: tiling.down.length]

        (sums,) = across.resample(gathered)
        exists = k.let("exists", f"({output} < {outputs}) & ({plane} < {self._planes})")
        indices = plane, f"({self._down.first} + {first_row})", column, channel
        address = self._address(self._target_pointer, self._target, *indices)
        for row, value in enumerate(sums):
            may_be_past = (tiling.threads // lanes - 1) * rows + row >= tiling.down.length
            is_in_band = f"{first_row} < {tiling.down.length - row}" if may_be_past else None
            mask = every(exists, is_in_band, self._down.owns(row, first_row))
            k.store(f"{address} + {row * self._target.strides[1]}", value, mask)
