"""Delayed scaling in the persistent kernel. See `scaling`.

All programs of a replica find the same maximum for a row. So they choose the same factors, and agree on whether an
attempt at a step has failed. After a failure they keep their states and retry the step.
"""

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access
from anydml.backends.cuda.codegen.instructions import WORD, WarpVote, shuffle
from anydml.backends.cuda.recurrence import scaling
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import TILE_ROWS, Partition
from anydml.backends.cuda.recurrence.row_maximum import RowMaximum
from anydml.ir.view import View, temporary

MAX_RETRIES = 64  # in succession. Only the stale words of a wait that timed out can take so many


def saved_exponents(layer: GpuLayer, partition: Partition) -> View:
    """Holds the exponents of a replica's other tiles while it works on one: (tiles of all cells, shards, products,
    rows).
    """
    sizes = (len(layer.cells) * partition.tiles, partition.shards, len(layer.gates), TILE_ROWS)
    return temporary("exponents", WORD, sizes)


class ScaleTracker:
    """Keeps the exponent of each row's factor. Each thread tracks one row of the tile, and each warp all its rows."""

    def __init__(
        self, k: Builder, layer: GpuLayer, partition: Partition, row_maximum: RowMaximum, saved: View | None
    ) -> None:
        self._k = k
        self._layer = layer
        self._partition = partition
        self._row = row_maximum.row
        self._vote = WarpVote(k)
        self._saved = saved and Access(k, k.output(saved), saved)
        self._exponents: list[str] = []
        self._max_exponent = ""
        self.row_maximum = row_maximum
        self.has_failed = ""  # a scalar: whether the current attempt has failed so far

    def start(self, cell: str, first_row: str, rows: str) -> None:
        """Takes the initial exponents. Rows past the tile's last one repeat it."""
        k = self._k
        row = f"({first_row} + tl.minimum({self._row}, {rows} - 1))"
        first = scaling.first_exponent(k, self._layer, cell, row)
        self._exponents = [k.let("exponent", first) for _ in self._layer.gates]

    def _saved_index(self, tile_id: str, product: int) -> tuple[str | int, ...]:
        return tile_id, f"{self._k.program} % {self._partition.shards}", product, self._row

    def suspend(self, tile_id: str) -> None:
        """Saves the exponents. All threads store, so that each reads back its own store and needs no barrier."""
        assert self._saved
        for product, exponent in enumerate(self._exponents):
            self._saved.store(exponent, *self._saved_index(tile_id, product))

    def resume(self, tile_id: str) -> None:
        assert self._saved
        self._exponents = [self._saved.load(*self._saved_index(tile_id, n)) for n in range(len(self._exponents))]

    def factor(self, product: int, row: str) -> str:
        """The current factor of a row of the tile."""
        return scaling.factor_of(self._k, self._of_row(self._exponents[product], row))

    def update(self, product: int) -> None:
        """Checks the range of the operand that a product has received, and chooses the next factor."""
        k = self._k
        exponent = self._exponents[product]
        max_exponent = self.row_maximum.max_exponent(exponent)
        if product:  # after a failed product, the operand is meaningless
            max_exponent = max_exponent._replace(is_nonzero=f"{max_exponent.is_nonzero} & ~{self.has_failed}")
        next_exponent, fails = scaling.next_exponent(k, exponent, max_exponent)
        failed = self._vote.any(fails)
        self._max_exponent = max_exponent.value
        self.has_failed = k.let("has_failed", f"{self.has_failed} | {failed}") if product else failed
        k.line(f"{exponent} = {next_exponent}")

    def has_errors(self, row: str) -> str:
        """Whether a row's sums in the latest product are kept, and may have rounding errors from the split."""
        return f"{scaling.has_errors(self._of_row(self._max_exponent, row))} & ~{self.has_failed}"

    def _of_row(self, word: str, row: str) -> str:
        """Fetches `word` from the thread that tracks `row`. If that is another thread, lane 4g tracks row g."""
        return word if row == self._row else shuffle(self._k, word, f"{row} * 4")
