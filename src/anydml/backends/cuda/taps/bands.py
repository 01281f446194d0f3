"""Tap tables in bands of neighbouring outputs, which a thread computes together so that it loads each source once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.formulas import constant
from anydml.backends.cuda.codegen.indexing import every
from anydml.backends.cuda.codegen.instructions import load_floats, masked_fma
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import FLOAT32
from anydml.ir.tap_matrix import Indices
from anydml.ir.tap_tables import TapTable

WEIGHT_VECTOR = 4  # weights that one instruction loads
MAX_WINDOW = 128  # sources


@dataclass(frozen=True)
class Bands:
    """Each band of `length` outputs reads a window of sources, which may reach past either end of the axis.

    The last band overlaps the one before it, unless `length` divides the axis.
    """

    table: TapTable
    starts: Indices  # of the windows
    weights: Array  # by band, position in the window and output. Absent taps have zero

    @property
    def count(self) -> int:
        return len(self.starts)

    @property
    def window(self) -> int:
        return int(self.weights.shape[1])

    @property
    def length(self) -> int:
        return int(self.weights.shape[2])


def in_bands(table: TapTable, longest: int) -> Bands | None:
    """Equal bands of up to `longest` outputs. None if a window is too long, or a tap could be taken for absent."""
    count = ceil_div(table.size, longest)
    length = ceil_div(table.size, count)
    matrix = table.matrix()
    firsts = np.minimum(np.arange(count) * length, table.size - length)
    rows = firsts[:, None] + np.arange(length)
    taps = np.arange(matrix.lengths.max())
    band, output, tap = np.nonzero(taps < matrix.lengths[rows][..., None])
    if not len(tap) or matrix.lengths.max() > MAX_WINDOW:
        return None
    entries = matrix.start[rows[band, output]] + tap
    index = matrix.index[entries].astype(np.int64)
    # The windows are placed so that an output's taps have about the same positions in every band.
    starts = np.full(count, table.source_size)
    np.minimum.at(starts, band, index - output * table.source_size // table.size)
    starts = np.minimum.accumulate(starts[::-1])[::-1]
    starts = starts + (index - starts[band]).min()
    positions = index - starts[band]
    if positions.max() >= MAX_WINDOW:
        return None
    weights = np.zeros((count, positions.max() + 1, length), FLOAT32)
    weights[band, positions, output] = matrix.weight[entries]
    return Bands(table, starts, weights) if np.count_nonzero(weights) == len(entries) else None


class BandTables:
    """A kernel's arguments for some bands. Weights that are the same in all bands are constants in the code instead."""

    def __init__(self, k: Builder, bands: Bands) -> None:
        self.k, self.bands = k, bands
        differs = (bands.weights != bands.weights[0]).any(axis=0)
        self.numbers = {(int(position), int(output)): n for n, (position, output) in enumerate(np.argwhere(differs))}
        padded = np.zeros((bands.count, round_up(max(len(self.numbers), 1), WEIGHT_VECTOR)), FLOAT32)
        padded[:, : len(self.numbers)] = bands.weights[:, differs]
        self.starts = k.table(bands.starts.astype(np.int32))
        self.weights = k.table(padded.reshape(bands.count, -1, WEIGHT_VECTOR).transpose(1, 0, 2))


class BandLookup:
    """One band in a kernel. The code has a multiply-add for each tap that any band has, masked where it is absent."""

    def __init__(self, tables: BandTables, band: str) -> None:
        k, bands = tables.k, tables.bands
        self._k, self._bands, self._numbers = k, bands, tables.numbers
        self.start = k.let("start", f"tl.load({tables.starts} + {band})")  # of the window
        self.first = k.let("first", f"tl.minimum({band} * {bands.length}, {bands.table.size - bands.length})")  # output
        self._repeated = k.let("repeated", f"{band} * {bands.length} - {self.first}")  # outputs of the band before
        self._address = k.let("address", f"{tables.weights} + {band} * {WEIGHT_VECTOR}")
        self._loaded: list[str] = []

    def is_inside(self, position: int) -> str | None:
        """Whether a position lies within the axis, or None if it does in every band."""
        starts, size = self._bands.starts, self._bands.table.source_size
        return every(
            f"{self.start} >= {-position}" if starts.min() + position < 0 else None,
            f"{self.start} < {size - position}" if starts.max() + position >= size else None,
        )

    def owns(self, output: int, further: str = "0") -> str | None:
        """Whether the output at `output` + `further` is this band's to store, or None if it is in every band."""
        overlap = self._bands.count * self._bands.length - self._bands.table.size
        return f"{self._repeated} <= {further} + {output}" if output < overlap else None

    def resample(self, sources: Callable[[int], Sequence[str]]) -> list[list[str]]:
        """The sums for each output. `sources` gives the values at a position, any number of which share the weights."""
        k, weights = self._k, self._bands.weights
        sums: list[list[str]] = []
        for position in map(int, np.flatnonzero(weights.any(axis=(0, 2)))):
            values = sources(position)
            if not sums:
                zero = k.let("zero", f"tl.zeros([{k.threads}], tl.float32)")
                sums = [[zero] * len(values) for _ in range(self._bands.length)]
            for output in map(int, np.flatnonzero(weights[:, position].any(axis=0))):
                weight = self._weight(position, output)
                pairs = zip(values, sums[output], strict=True)
                if weights[:, position, output].all():
                    sums[output] = [k.let("sum", f"tl.fma({weight}, {value}, {old})") for value, old in pairs]
                else:
                    sums[output] = [masked_fma(k, weight, value, old) for value, old in pairs]
        return sums

    def _weight(self, position: int, output: int) -> str:
        if (number := self._numbers.get((position, output))) is None:
            return constant(self._k, self._bands.weights[0, position, output], FLOAT32)
        while number >= len(self._loaded):
            offset = len(self._loaded) * self._bands.count
            self._loaded += load_floats(self._k, self._address, offset, WEIGHT_VECTOR)
        return self._loaded[number]
