"""A tile of queries: which they are, which keys they see, and where their operands lie."""

from typing import NamedTuple

from anydml.backends.cuda.attention.tiling import AttentionTile
from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import total
from anydml.core.layout import ceil_div
from anydml.ir.attention import Attention
from anydml.ir.view import View


class Queries(NamedTuple):
    """Some of a tile's rows. Those past the end stand for the last query again, which is cheaper than a mask."""

    heads: str
    positions: str
    exist: str


def pointers_to(k: Builder, a: Attention, writes_target: bool) -> dict[View, str]:
    inputs = {view: k.input(view) for view in a.reads}
    return inputs | {a.target: k.output(a.target)} if writes_target else inputs


class QueryTile:
    """The coordinates of the tile with this `number`, and the keys that its queries see."""

    def __init__(self, k: Builder, a: Attention, tile: AttentionTile, number: str, pointers: dict[View, str]) -> None:
        self._k, self._a, self._pointers = k, a, pointers
        tiles = ceil_div(a.rows, tile.rows)
        self._rest = number
        self.column_tile = self._next_coordinate(ceil_div(a.value.sizes[3], tile.columns))
        self.chunk = self._next_coordinate(tile.chunks)
        if a.past_lengths:  # the last queries are the slowest, so they start first
            self.group = self._next_coordinate(a.key.sizes[1])
            self.batch = self._next_coordinate(a.key.sizes[0])
            row_tile = k.let("row_tile", f"{k.count(tiles - 1)} - {self._rest}")
        else:
            row_tile = self._next_coordinate(tiles)
            self.group = self._next_coordinate(a.key.sizes[1])
            self.batch = self._rest
        self._first_row = first = k.let("first_row", f"{row_tile} * {tile.rows}")
        self._row_count = k.count(a.rows)
        self.seen_by_all = self.seen_by_any = self._key_count = k.count(a.key.sizes[2])
        if a.past_lengths:
            length = f"tl.load({self.address(a.past_lengths)})"
            self._past = k.let("past", f"tl.minimum(tl.maximum({length}, 0), {self._key_count})")
            last = f"(tl.minimum({first} + {tile.rows}, {self._row_count}) - 1)"
            self.seen_by_all, self.seen_by_any = (self.seen_by(f"{row} // {a.group_size}") for row in (first, last))

    def seen_by(self, positions: str) -> str:
        """How many keys the queries at these positions see."""
        if not self._a.past_lengths:
            return self._key_count
        return self._k.let("seen", f"tl.minimum({self._past} + {positions} + 1, {self._key_count})")

    def queries(self, rows_in_tile: str) -> Queries:
        k, group_size = self._k, self._a.group_size
        rows = k.let("rows", f"{self._first_row} + {rows_in_tile}")
        exist = k.let("is_row", f"{rows} < {self._row_count}")
        rows = k.let("rows", f"tl.minimum({rows}, {self._row_count} - 1)")
        positions = k.let("positions", f"{rows} // {group_size}")
        if group_size == 1:
            return Queries(self.group, positions, exist)
        return Queries(k.let("heads", f"{self.group} * {group_size} + {rows} % {group_size}"), positions, exist)

    def address(self, view: View, *indices: str) -> str:
        """Of an element in the tile's row of the batch."""
        pairs = zip((self.batch, *indices), view.steps, strict=True)
        terms = (f"{index} * {self._k.integer(stride)}" for index, stride in pairs if index != "0")
        return f"{self._pointers[view]} + {total(*terms)}"

    def _next_coordinate(self, size: int) -> str:
        """Takes the next coordinate off the tile's number, innermost first."""
        if size == 1:
            return "0"
        k = self._k
        count = k.count(size)
        coordinate, self._rest = (k.let("coordinate", f"{self._rest} {operator} {count}") for operator in ("%", "//"))
        return coordinate
