"""Copies a matrix to its transpose, a square of vectors at a time. Limited by shuffles."""

from dataclasses import dataclass

from anydml.backends.cpu.codegen.memory import Access, prefetch, spaced
from anydml.backends.cpu.codegen.values import Number, Value


@dataclass(frozen=True)
class Matrix:
    """Strides are in bytes."""

    access: Access
    start: Value
    row_stride: Number
    column_stride: Value | None = None  # only where the access is strided
    prefetch_lead: Value | int | None = None

    def address(self, row: Value, column: Value) -> Value:
        step = self.start.function.as_value(self.column_stride if self.column_stride is not None else 0)
        return self.access.advance(self.start + row * self.row_stride, column, step)

    def column_addresses(self, row: Value, column: Value, count: int) -> list[Value]:
        return spaced(self.address(row, column), self.row_stride, count)

    def prefetch(self, first_row: Value, end_row: Value, column: Value) -> None:
        if self.prefetch_lead is not None:
            for row in self.start.function.range(first_row, end_row):
                prefetch(self.address(row, column) + self.prefetch_lead)


def copy_transposed(source: Matrix, target: Matrix, rows: Value, columns: Value, lanes: int) -> None:
    """`rows` and `columns` are the source's."""
    f = source.start.function
    for row in f.range(0, rows, lanes):
        for column in f.range(0, columns, lanes):
            source.prefetch(row, row + lanes, column)
            target.prefetch(column, column + lanes, row)
            for is_whole in f.either((row + lanes <= rows) & (column + lanes <= columns)):
                if is_whole:
                    _copy_square(source, target, row, column, lanes)
                else:
                    _copy_edge(source, target, row, column, rows, columns, lanes)


def _copy_square(source: Matrix, target: Matrix, row: Value, column: Value, lanes: int) -> None:
    square = [
        source.access.load(address, lanes, source.column_stride)
        for address in source.column_addresses(row, column, lanes)
    ]
    for address, vector in zip(target.column_addresses(column, row, lanes), transposed(square), strict=True):
        target.access.store(address, vector, target.column_stride)


def _copy_edge(
    source: Matrix, target: Matrix, row: Value, column: Value, rows: Value, columns: Value, lanes: int
) -> None:
    addresses = [source.address((row + lane).minimum(rows - 1), column) for lane in range(lanes)]
    square = [source.access.load(address, lanes, source.column_stride, columns - column) for address in addresses]
    # Vectors past the edge land on the last real one, which is stored after them.
    for lane, vector in reversed(list(enumerate(transposed(square)))):
        address = target.address((column + lane).minimum(columns - 1), row)
        target.access.store(address, vector, target.column_stride, rows - row)


def transposed(square: list[Value]) -> list[Value]:
    square, lanes, size = list(square), len(square), 1
    while size < lanes:  # swaps the off-diagonal blocks of size 1, then 2, and so on
        low = [lane - size + lanes if lane & size else lane for lane in range(lanes)]
        high = [lane + lanes if lane & size else lane + size for lane in range(lanes)]
        for row in (row for row in range(lanes) if not row & size):
            upper = square[row]
            lower = square[row + size]
            square[row] = upper.shuffle(low, lower)
            square[row + size] = upper.shuffle(high, lower)
        size *= 2
    return square
