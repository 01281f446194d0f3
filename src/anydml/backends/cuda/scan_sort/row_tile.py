"""Addresses a tile of rows, for the scan and sort kernels."""

import math
from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import flat_offset, scaled
from anydml.ir.view import View


def row_count(view: View) -> int:
    return math.prod(view.sizes[:-1])


class RowTile:
    """The same `height` consecutive rows, in each of several views."""

    def __init__(self, k: Builder, reads: Sequence[View], writes: Sequence[View], tile: str, height: int) -> None:
        self._k = k
        self._views = [*reads, *writes]
        rows = k.let("rows", f"{tile} * {height} + {k.lanes(height, 0)}")
        has_vectors = any(view.strides[-2:-1] == (1,) for view in self._views)  # across the rows
        count = k.stride(row_count(reads[0])) if has_vectors else k.count(row_count(reads[0]))
        self.mask = k.let("is_row", f"{rows} < {count}")
        self._starts = [
            k.let("start", f"{pointer} + {rows} * 0 + ({flat_offset(k, view, range(len(view.sizes) - 1), rows)})")
            for pointer, view in zip([*map(k.input, reads), *map(k.output, writes)], self._views, strict=True)
        ]

    def address(self, view: int, positions: str) -> str:
        stride = self._k.integer(self._views[view].strides[-1])
        return f"{self._starts[view]} + " + (
            f"({positions}) * 0" if stride == "0" else scaled(f"({positions})", stride)
        )
