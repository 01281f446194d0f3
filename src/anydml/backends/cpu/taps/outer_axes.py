"""What both taps kernels do first: apply the outer axes' tables, which combine whole source rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import (
    Access,
    LaneStep,
    is_beyond_cache,
    lane_mask,
    suits_streaming,
    vector_type,
)
from anydml.backends.cpu.codegen.values import BOOL, Type, Value
from anydml.backends.cpu.launch import Argument, Task, byte_strides, walk_grid
from anydml.backends.cpu.taps.outer_tables import OuterTable, TableFormat, table_arguments, table_format
from anydml.backends.cpu.taps.prefetching import Cursor, InnerLoop, plan_cursor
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


@dataclass(frozen=True)
class OuterTaps:
    source: Access
    target: Access
    dtype: DType
    is_maximum: bool
    has_table: tuple[bool, ...]  # for each outer axis
    formats: tuple[TableFormat, ...]  # for each table
    vectors: int
    prefetch_lines: tuple[int, ...]  # for each inner loop, starting with that over the taps


def plan_outer_taps(
    taps: Taps, width: int, target: Target, *other_loops: InnerLoop
) -> tuple[OuterTaps, dict[str, Argument | Sequence[Argument]], float]:
    """For a kernel that works on `width` elements of a source row at a time. Also guesses the nanoseconds."""
    source = Access.along(taps.source, -1)
    outer = range(len(taps.tables) - 1)
    row_vectors = ceil_div(width, target.lanes(taps.dtype))
    max_vectors = 1 if source.step == LaneStep.STRIDED else min(MAX_VECTORS, MAX_BYTES // target.vector_bytes)
    vectors = pinned(ceil_div(row_vectors, ceil_div(row_vectors, max_vectors)))
    source_strides = byte_strides(taps.source, outer)
    tabled = [(table, stride) for table, stride in zip(taps.tables, source_strides, strict=False) if table]

    row_reads = math.prod(
        count_taps(table).total if table else size
        for table, size in zip(taps.tables[:-1], taps.target.sizes, strict=False)
    )

    tap_loop = InnerLoop(row_reads * ceil_div(row_vectors, vectors), 2 + 1.5 * vectors)
    prefetch_lines, cursor = plan_cursor(taps, width, [tap_loop, *other_loops])
    written = Access.along(
        taps.target, -1, is_beyond_cache(taps.source, taps.target) and suits_streaming(taps.target, -1)
    )
    has_table = tuple(table is not None for table in taps.tables[:-1])
    outer_taps = OuterTaps(
        source=source,
        target=written,
        dtype=taps.dtype,
        is_maximum=taps.is_maximum,
        has_table=has_table,
        formats=tuple(table_format(table) for table, _ in tabled),
        vectors=vectors,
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
    return outer_taps, arguments, row_reads * (2 + taps.source.sizes[-1] / 32) + taps.target.count / 32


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

    def rows(self) -> Iterator[tuple[list[tuple[Value, Value]], Value, Value]]:
        """Visits output rows. Yields each table's range of taps, where their offsets count from, and the row."""
        f = self.f
        task = self._task
        starts = [task.pointer("source"), task.pointer("target")]
        strides = [task.integers("source_strides"), task.integers("target_strides")]
        for indices, (source, target) in walk_grid(f, self._sizes, starts, strides, self.span):
            tabled = [index for index, has_table in zip(indices, self._outer_taps.has_table, strict=True) if has_table]
            ranges, origin = [], source
            for table, index in zip(self._tables, tabled, strict=True):
                taps, origin = table.locate(index, origin)
                ranges.append(taps)
            yield ranges, origin, target

    def reduced_vectors(
        self, ranges: list[tuple[Value, Value]], source: Value, first: Value, end: Value
    ) -> Iterator[tuple[Value, Value, Value | None]]:
        """Yields each vector from column `first` to `end`: its column, its value, and its count of lanes if partial."""
        f = self.f
        access = self._outer_taps.source
        step = self._outer_taps.vectors * self.lanes
        has_taps = f.constant(1, BOOL)
        for start, stop in ranges:
            has_taps &= start < stop
        # Adding to -0 keeps the sign of any term, but an empty sum is +0.
        initial = self.least if self.is_maximum else has_taps.select(f.constant(-0.0, self.type), 0)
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
                for address, weight in self._taps(ranges, access.advance(source, column, self._source_step), None):
                    self.cursor.advance(0)
                    for accumulator, offset, mask in zip(accumulators, offsets, masks, strict=True):
                        at = access.advance(address, offset, self._source_step)
                        value = access.load(at, self.lanes, self._source_step, mask)
                        if is_integer(access.dtype):
                            value = value.convert("sitofp" if access.dtype.kind == "i" else "uitofp", "float")
                        accumulator.value = (
                            value if weight is None else self.join(accumulator.value, value, weight.splat(self.lanes))
                        )
                for accumulator, offset, count in zip(accumulators, offsets, counts, strict=True):
                    yield column + offset, accumulator.value, count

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

    def _taps(
        self, ranges: list[tuple[Value, Value]], address: Value, weight: Value | None
    ) -> Iterator[tuple[Value, Value | None]]:
        """Nests a loop for each range."""
        if not ranges:
            yield address, weight
            return
        for offset, own in self._tables[-len(ranges)].taps(*ranges[0]):
            yield from self._taps(ranges[1:], address + offset, own if weight is None else weight * own)
