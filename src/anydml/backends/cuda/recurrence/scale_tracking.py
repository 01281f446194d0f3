"""The factors of the persistent kernel. See `scaling`.

Every program of a group finds the same levels. So all choose the same factors, and all agree when an attempt at a step
has failed. Then they keep their states, and take the step again.
"""

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access
from anydml.backends.cuda.codegen.instructions import WORD, WarpVote, shuffle
from anydml.backends.cuda.recurrence import scaling
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import TILE_ROWS, Partition
from anydml.backends.cuda.recurrence.row_maximum import RowMaximum
from anydml.ir.view import View, temporary

MAX_RETRIES = 64  # in a row. Only the words of a wait that expired can take so many


def saved_exponents(layer: GpuLayer, partition: Partition) -> View:
    """(tiles of all cells, slices, products, rows): where a group's tiles take turns."""
    sizes = (len(layer.cells) * partition.tiles, partition.shards, len(layer.gates), TILE_ROWS)
    return temporary("exponents", WORD, sizes)


class ScaleTracker:
    """Each thread follows one row of the tile, and each warp all of them."""

    def __init__(
        self, k: Builder, layer: GpuLayer, partition: Partition, row_maximum: RowMaximum, saved: View | None
    ) -> None:
        self._k, self._layer, self._partition, self._row, self._vote = k, layer, partition, row_maximum.row, WarpVote(k)
        self._saved = saved and Access(k, k.output(saved), saved)
        self._exponents: list[str] = []
        self._max_exponent = ""
        self.row_maximum = row_maximum
        self.has_failed = ""  # a scalar, for the attempt so far

    def start(self, cell: str, first_row: str, rows: str) -> None:
        """Rows past the tile's last one are copies of it."""
        k, row = self._k, f"({first_row} + tl.minimum({self._row}, {rows} - 1))"
        first = scaling.first_exponent(k, self._layer, cell, row)
        self._exponents = [k.let("exponent", first) for _ in self._layer.gates]

    def _saved_index(self, tile_id: str, product: int) -> tuple[str | int, ...]:
        return tile_id, f"{self._k.program} % {self._partition.shards}", product, self._row

    def suspend(self, tile_id: str) -> None:
        """All threads store, so that each reads back what it stored itself."""
        assert self._saved
        for product, exponent in enumerate(self._exponents):
            self._saved.store(exponent, *self._saved_index(tile_id, product))

    def resume(self, tile_id: str) -> None:
        assert self._saved
        self._exponents = [self._saved.load(*self._saved_index(tile_id, n)) for n in range(len(self._exponents))]

    def factor(self, product: int, row: str) -> str:
        """For a row of the tile."""
        return scaling.factor_of(self._k, self._of_row(self._exponents[product], row))

    def update(self, product: int) -> None:
        """Judges the operand that a product has received, and moves its factor on."""
        k, exponent = self._k, self._exponents[product]
        max_exponent = self.row_maximum.max_exponent(exponent)
        if product:  # after a failure, the operand tells nothing
            max_exponent = max_exponent._replace(is_nonzero=f"{max_exponent.is_nonzero} & ~{self.has_failed}")
        next_exponent, fails = scaling.next_exponent(k, exponent, max_exponent)
        failed, self._max_exponent = self._vote.any(fails), max_exponent.value
        self.has_failed = k.let("has_failed", f"{self.has_failed} | {failed}") if product else failed
        k.line(f"{exponent} = {next_exponent}")

    def has_errors(self, row: str) -> str:
        """Whether a row's sums in the latest product count, and may have errors."""
        return f"{scaling.has_errors(self._of_row(self._max_exponent, row))} & ~{self.has_failed}"

    def _of_row(self, word: str, row: str) -> str:
        """Where a thread's elements lie in other rows, thread 4g follows row g."""
        return word if row == self._row else shuffle(self._k, word, f"{row} * 4")
