"""The tap table of a window that slides along one axis."""

from dataclasses import dataclass, replace

import numpy as np

from anydml.core.layout import ceil_div
from anydml.ir.tap_matrix import Indices, TapMatrix
from anydml.ir.tap_tables import BandedTable, Period
from anydml.ops.pooling.window import Window1d


@dataclass(frozen=True)
class WindowTable(BandedTable):
    """Each row has the taps of one position of the window. They average, unless `counts_padding` is None."""

    window: Window1d
    counts_padding: bool | None

    def rows(self, first: int, end: int) -> TapMatrix:
        window = self.window
        origins = np.arange(first, end) * window.stride - window.start_padding

        def taps_before(element: int) -> Indices:
            return np.minimum(np.maximum(-((origins - element) // window.dilation), 0), window.size)

        skipped = taps_before(0)
        lengths = taps_before(self.source_size) - skipped
        rows = TapMatrix.from_ranges(origins + skipped * window.dilation, lengths, window.dilation)
        if self.counts_padding is None:
            return rows
        divisors = taps_before(window.padding_end(self.source_size)) if self.counts_padding else lengths
        return replace(rows, weight=1 / divisors.repeat(lengths))

    def band(self, row: int) -> tuple[int, int]:
        return self.window.element(row, 0), self.window.element(row, self.window.size - 1)

    def row_length(self) -> int:
        return min(self.window.size, self.source_size)

    def period(self) -> Period:
        """All the windows that lie wholly inside the axis are alike."""
        window = self.window
        end = (self.source_size + window.start_padding - window.extent) // window.stride + 1
        return Period(1, window.stride, ceil_div(window.start_padding, window.stride), min(end, self.size))
