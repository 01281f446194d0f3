"""What every taps kernel does first: apply the outer axes' tables, which combine whole source rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import (
    Access,
    LaneStep,
    is_beyond_cache,
    lane_mask,
    suits_streaming,
    vector_type,
)
from anydml.backends.cpu.codegen.values import BOOL, Number, Type, Value
from anydml.backends.cpu.launch import Argument, Task, byte_strides, walk_grid
from anydml.backends.cpu.taps.outer_tables import OuterTable, TableFormat, table_arguments, table_format
from anydml.backends.cpu.taps.prefetching import ROW_BY_ROW, Cursor, InnerLoop, Reading, plan_cursor
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div
from anydml.core.tensor import DType
from anydml.ir.expr import is_integer, limits
from anydml.ir.tap_tables import count_taps
from anydml.ir.taps import Taps
from anydml.symbolic import pinned

# How much of a row is accumulated at once. Twice as much made the NHWC gradients slower on Zen 4, and half as much did
# so on Zen 3.
MAX_VECTORS = 8
MAX_BYTES = 256

Ranges: TypeAlias = list[tuple[Value, Value]]  # the first and the end tap of each outer table


@dataclass(frozen=True)
class OuterTaps:
    source: Access
    target: Access
    dtype: DType
    is_maximum: bool
    has_table: tuple[bool, ...]  # for each outer axis
    formats: tuple[TableFormat, ...]  # for each table
    vectors: int
    prefetch_lines: tuple[int, ...]  # for each inner loop. If `reduced_vectors` is used, its loop is first


def vectors_at_once(width: int, lanes: int, most: int) -> int:
    """How many vectors of a row are accumulated together, so that the last ones are about as full as the others."""
    row_vectors = ceil_div(width, lanes)
    return pinned(ceil_div(row_vectors, ceil_div(row_vectors, most)))


def _source_vectors(taps: Taps, width: int, target: Target) -> int:
    is_strided = Access.along(taps.source, -1).step == LaneStep.STRIDED
    most = 1 if is_strided else min(MAX_VECTORS, MAX_BYTES // target.vector_bytes)
    return vectors_at_once(width, target.lanes(taps.dtype), most)


def count_row_reads(taps: Taps) -> int:
    """How many source rows the outer axes' taps read in all."""
    tables = zip(taps.tables[:-1], taps.target.sizes, strict=False)
    return math.prod(count_taps(table).total if table else size for table, size in tables)


def tap_loop(taps: Taps, width: int, target: Target) -> InnerLoop:
    """The inner loop of `reduced_vectors`."""
    vectors = _source_vectors(taps, width, target)
    return InnerLoop(count_row_reads(taps) * ceil_div(width, vectors * target.lanes(taps.dtype)), 2 + 1.5 * vectors)


def outer_nanoseconds(taps: Taps) -> float:
    return count_row_reads(taps) * (2 + taps.source.sizes[-1] / 32) + taps.target.count / 32


def plan_outer_taps(
    taps: Taps, width: int, target: Target, loops: Sequence[InnerLoop], reading: Reading = ROW_BY_ROW
) -> tuple[OuterTaps, dict[str, Argument | Sequence[Argument]]]:
    """For a kernel that works on `width` elements of a source row at a time, and prefetches in these loops."""
    outer = range(len(taps.tables) - 1)
    source_strides = byte_strides(taps.source, outer)
    tabled = [(table, stride) for table, stride in zip(taps.tables[:-1], source_strides, strict=True) if table]
    prefetch_lines, cursor = plan_cursor(taps, width, loops, reading, target)
    written = Access.along(
        taps.target, -1, is_beyond_cache(target, taps.source, taps.target) and suits_streaming(taps.target, -1)
    )
    has_table = tuple(table is not None for table in taps.tables[:-1])
    outer_taps = OuterTaps(
        source=Access.along(taps.source, -1),
        target=written,
        dtype=taps.dtype,
        is_maximum=taps.is_maximum,
        has_table=has_table,
        formats=tuple(table_format(table) for table, _ in tabled),
        vectors=_source_vectors(taps, width, target),
        prefetch_lines=pinned(prefetch_lines),
    )
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "source": taps.source,
        "target": taps.target,
        "sizes": taps.target.sizes[:-1],
        "source_strides": [0 if table else stride for table, stride in zip(taps.tables, source_strides, strict=False)],
        "target_strides": byte_strides(taps.target, outer),
        "lane_strides": [byte_strides(view, [-1])[0] for view in (taps.source, taps.target)],
        "cursor": cursor,
    }
    for number, (table, stride) in enumerate(tabled):
        arguments[f"table{number}"] = table_arguments(table, outer_taps.formats[number], stride, taps.dtype)
    return outer_taps, arguments


class OuterTapsEmitter:
    def __init__(self, f: Function, task: Task, outer_taps: OuterTaps, share: Value) -> None:
        """`share` is the number of this task's share of the output rows."""
        self.f = f
        self._task = task
        self._outer_taps = outer_taps
        self.dtype = outer_taps.dtype
        self.is_maximum = outer_taps.is_maximum
        self.lanes = f.target.lanes(outer_taps.dtype)
        self.type = vector_type(outer_taps.dtype, self.lanes)
        self.least = f.constant(-math.inf, self.type)
        self._sizes = task.integers("sizes")
        self._source_step, self._target_step = task.integers("lane_strides")
        self._tables = [
            OuterTable(f, task, f"table{number}", form, Type(self.type.element))
            for number, form in enumerate(outer_taps.formats)
        ]
        self.span = task.share(math.prod(self._sizes, start=f.constant(1)), share)
        self.cursor = Cursor(f, task, outer_taps.prefetch_lines, self.span[0])

    def rows(self) -> Iterator[tuple[list[Value], Value, Value]]:
        """Visits output rows. Yields the indices, the source's address on the axes without a table, and the row."""
        f = self.f
        task = self._task
        starts = [task.pointer("source"), task.pointer("target")]
        strides = [task.integers("source_strides"), task.integers("target_strides")]
        for indices, (source, target) in walk_grid(f, self._sizes, starts, strides, self.span):
            yield indices, source, target

    def locate(self, indices: Sequence[Value], source: Value) -> tuple[Ranges, Value]:
        """Each table's range of taps for an output row, and `source` moved to where their offsets count from."""
        tabled = [index for index, has_table in zip(indices, self._outer_taps.has_table, strict=True) if has_table]
        ranges = []
        for table, index in zip(self._tables, tabled, strict=True):
            taps, source = table.locate(index, source)
            ranges.append(taps)
        return ranges, source

    def reduced_vectors(
        self, ranges: Ranges, source: Value, first: Value, end: Value
    ) -> Iterator[tuple[Value, Value, Value | None]]:
        """Yields each vector from column `first` to `end`: its column, its value, and its count of lanes if partial."""
        f = self.f
        access = self._outer_taps.source
        step = self._outer_taps.vectors * self.lanes
        initial = self.initial(ranges)
        for column in f.range(first, end, step):
            for is_whole in f.either(column + step <= end):
                offsets = range(0, step, self.lanes)
                counts = [None if is_whole else end - column - offset for offset in offsets]
                masks = [
                    count
                    if count is None or access.avoids_masks(f, count, to_store=False)
                    else lane_mask(count, self.lanes)
                    for count in counts
                ]
                accumulators = [f.variable(initial) for _ in offsets]
                for address, weight in self.taps(ranges, self.source_at(source, column)):
                    self.cursor.advance(0)
                    for accumulator, offset, mask in zip(accumulators, offsets, masks, strict=True):
                        accumulator.value = self.add_tap(accumulator.value, self.load(address, offset, mask), weight)
                for accumulator, offset, count in zip(accumulators, offsets, counts, strict=True):
                    yield column + offset, accumulator.value, count

    def initial(self, ranges: Ranges) -> Value:
        """What a reduction starts from. Adding to -0 keeps the sign of any term, but an empty sum is +0."""
        if self.is_maximum:
            return self.least
        has_taps = self.f.constant(1, BOOL)
        for start, stop in ranges:
            has_taps &= start < stop
        return has_taps.select(self.f.constant(-0.0, Type(self.type.element)), 0).splat(self.lanes)

    def source_at(self, row: Value, column: Number) -> Value:
        return self._outer_taps.source.advance(row, column, self._source_step)

    def load(self, row: Value, column: Number, mask: Value | None) -> Value:
        access = self._outer_taps.source
        value = access.load(self.source_at(row, column), self.lanes, self._source_step, mask)
        if is_integer(access.dtype):
            return value.convert("sitofp" if access.dtype.kind == "i" else "uitofp", "float")
        return value

    def add_tap(self, accumulator: Value, value: Value, weight: Value | None) -> Value:
        """There is no weight where no outer axis has a table."""
        return value if weight is None else self.join(accumulator, value, weight.splat(self.lanes))

    def join(self, accumulator: Value, value: Value, weights: Value) -> Value:
        if self.is_maximum:
            return value.equals(value).select(accumulator.maximum(value), value)
        return value.multiply_add(weights, accumulator)

    def store(self, row: Value, column: Value, value: Value, count: Value | None) -> None:
        access = self._outer_taps.target
        if is_integer(access.dtype):
            least, greatest = limits(access.dtype)
            whole = value.maximum(least).minimum(greatest).intrinsic("rint").convert("fptosi", "i32")
            value = whole.convert("trunc", vector_type(access.dtype, self.lanes).element)
        access.store(access.advance(row, column, self._target_step), value, self._target_step, count)

    def taps(self, ranges: Ranges, address: Value, weight: Value | None = None) -> Iterator[tuple[Value, Value | None]]:
        """Nests a loop for each range."""
        if not ranges:
            yield address, weight
            return
        for offset, own in self._tables[-len(ranges)].taps(*ranges[0]):
            yield from self.taps(ranges[1:], address + offset, own if weight is None else weight * own)
