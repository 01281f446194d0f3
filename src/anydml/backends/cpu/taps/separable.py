"""The taps kernel for channels last, where taps overlap enough that it pays to apply the axes one after another."""

import math
from dataclasses import dataclass, replace

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import finish_streaming, strided_slow_paths, suits_streaming
from anydml.backends.cpu.codegen.values import I64, Type, Value
from anydml.backends.cpu.launch import Kernel, Launch, Task, split_work
from anydml.backends.cpu.taps.outer_axes import (
    OuterTaps,
    OuterTapsEmitter,
    count_row_reads,
    plan_outer_taps,
    tap_loop,
    vectors_at_once,
)
from anydml.backends.cpu.taps.outer_tables import MAX_SHORT, OuterTable, TableFormat, table_arguments
from anydml.backends.cpu.taps.prefetching import InnerLoop, Reading
from anydml.backends.cpu.taps.row_groups import Members, RowGroup, plan_groups
from anydml.backends.cpu.taps.terms import FAR
from anydml.backends.cpu.target import Target
from anydml.core.arrays import Array
from anydml.core.layout import ceil_div, round_up
from anydml.core.memo import memoized
from anydml.ir.decompositions.taps import with_pixels_in_rows
from anydml.ir.tap_matrix import TapMatrix
from anydml.ir.tap_tables import TapTable, count_taps, pieces_of
from anydml.ir.taps import Taps
from anydml.symbolic import one_instruction, opaque_result

SEGMENT_ELEMENTS = 1536  # of a source row, about. A group's segments stay in L1 between the two steps
MAX_SEGMENT_ELEMENTS = 1 << 15
MIN_TASKS_PER_THREAD = 4
TAP_COST = 2  # of finding a tap, where loading a vector costs 1
# With whole vectors of channels, the one-step kernel has aligned loads and no masks, and is harder to beat.
ALIGNED_SHARE = 0.6
GROUP_ROWS = 4
_SHORT = TableFormat(has_pages=False, is_narrow=False)


@dataclass(frozen=True)
class SeparableTaps(Kernel):
    """Applies the outer axes' taps to a segment of a row of pixels, and resamples that from the worker's memory.

    The first step takes the channels of all the pixels as one row, so it fills its vectors whatever their number.
    """

    outer_taps: OuterTaps
    group: RowGroup
    vectors: int  # of channels at a time
    is_narrow: bool  # the channels do not fill a vector

    def emit_task(self, f: Function, task: Task) -> None:
        parts, segment_count = task.integer("parts"), task.integer("segment_count")
        emitter = OuterTapsEmitter(f, task, self.outer_taps, task.number // parts)
        own_segments = [(task.number % parts + n) * segment_count // parts for n in range(2)]
        table = OuterTable(f, task, "pixel_table", _SHORT, Type(emitter.type.element))
        size, held, pitch = emitter.dtype.itemsize, task.worker_memory(), task.integer("pitch")
        channels, segments = task.integer("channels"), task.pointer("segments")
        for indices, plane, target in emitter.rows():
            members = Members(emitter, task, self.group, indices, plane, target)
            targets = [members.target(n) for n in range(self.group.size)]
            for segment in f.range(*own_segments):
                first_pixel, end_pixel, first, end = (f.load(I64, segments + 32 * segment + 8 * n) for n in range(4))
                origin = held + first * -size
                for member in f.range(0, members.count(self.group.size)):
                    row = origin + member * pitch
                    for column, value, _ in emitter.reduced_vectors(*members.locate_neighbour(member), first, end):
                        f.store(row + column * size, value)
                rows = [(origin + members.distance(n) * pitch, target) for n, target in enumerate(targets)]
                for channel in f.range(0, channels, self.vectors * emitter.lanes):
                    self._resample(emitter, table, rows, (first_pixel, end_pixel), channel, channels)
        if self.outer_taps.target.streaming:
            finish_streaming(f)

    def _resample(
        self,
        emitter: OuterTapsEmitter,
        table: OuterTable,
        rows: list[tuple[Value, Value]],
        pixels: tuple[Value, Value],
        channel: Value,
        channels: Value,
    ) -> None:
        f, lanes = emitter.f, emitter.lanes
        # A vector that would overhang the last channel steps back instead, which needs no mask.
        columns = [(channel + n * lanes).minimum(channels - lanes).maximum(0) for n in range(self.vectors)]
        for pixel in f.range(*pixels):
            taps, _ = table.locate(pixel, rows[0][0])
            initial = emitter.initial([taps])
            totals = [[f.variable(initial) for _ in rows] for _ in columns]
            for offset, weight in table.taps(*taps):
                emitter.cursor.advance(1)
                for own, column in zip(totals, columns, strict=True):
                    element = offset + column * emitter.dtype.itemsize
                    for total, (source, _) in zip(own, rows, strict=True):
                        total.value = emitter.add_tap(total.value, f.load(emitter.type, source + element), weight)
            elements = [pixel * channels + column for column in columns]
            # What a vector has beyond narrow channels, the segment's next pixels overwrite.
            count = (pixels[1] - pixel) * channels if self.is_narrow else None
            for number, (_, target) in enumerate(rows):
                for own, element in zip(totals, elements, strict=True):
                    emitter.store(target, element, own[number].value, count)


def launch_separable(taps: Taps, target: Target, threads: int) -> Launch | None:
    """Returns None where it is quicker to apply all the axes at once."""
    if (rows := with_pixels_in_rows(taps)) is None or strided_slow_paths(taps.reads + taps.writes):
        return None
    table, channels, lanes = taps.tables[-2], taps.target.sizes[-1], target.lanes(taps.dtype)
    row_count, row_reads = math.prod(rows.target.sizes[:-1]), count_row_reads(rows)
    if not (table and taps.tables[-3]) or not _pays(table, channels, lanes, row_count, row_reads):
        return None
    segment_count, longest = _segment_facts(table, channels)
    groups = plan_groups(rows, GROUP_ROWS, are_neighbours=True)
    vectors = vectors_at_once(channels, lanes, min(4, target.registers // GROUP_ROWS - 1))
    width = rows.source.sizes[-1]
    across = InnerLoop(
        groups.count * count_taps(table).total * ceil_div(channels, vectors * lanes), 2 + vectors * groups.group.size
    )
    outer_taps, arguments = plan_outer_taps(
        rows, width, target, [tap_loop(rows, width, target), across], Reading(groups.group.size)
    )
    if not suits_streaming(taps.target, -1):
        outer_taps = replace(outer_taps, target=replace(outer_taps.target, streaming=False))
    nanoseconds = (row_reads * width / lanes + across.iterations * across.cycles) / 3
    tasks, share = split_work(groups.count, nanoseconds, threads)
    parts = _parts_of_rows(tasks, segment_count, nanoseconds, threads)
    pitch = round_up(longest + outer_taps.vectors * lanes, lanes) * taps.dtype.itemsize
    arguments |= groups.arguments | {
        "pitch": pitch,
        "channels": channels,
        "segments": _opaque_segments(table, channels),
        "segment_count": segment_count,
        "pixel_table": table_arguments(table, _SHORT, channels * taps.dtype.itemsize, taps.dtype),
        "parts": parts,
        "share": share,
    }
    return Launch(
        SeparableTaps(outer_taps, groups.group, vectors, bool(channels < lanes)),
        arguments,
        reads=taps.reads,
        outputs=taps.writes,
        tasks=tasks * parts,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=groups.group.size * pitch,
        summary=taps,
    )


@one_instruction
def _pays(table: TapTable, channels: int, lanes: int, rows: int, row_reads: int) -> bool:
    if max(table.size, table.source_size) > MAX_SHORT:
        return False
    across = count_taps(table).total * (ceil_div(channels, lanes) + TAP_COST)
    down = (row_reads + rows) * table.source_size * channels / lanes
    share = 1 if channels % lanes else ALIGNED_SHARE
    if down + rows * across >= share * row_reads * across:
        return False
    return _segment_facts(table, channels)[1] <= MAX_SEGMENT_ELEMENTS


@one_instruction
def _parts_of_rows(tasks: int, segments: int, nanoseconds: float, threads: int) -> int:
    """Where the groups of rows are too few for the threads, several tasks share each one's segments."""
    if tasks >= MIN_TASKS_PER_THREAD * threads or threads == 1:
        return 1
    return max(min(split_work(tasks * segments, nanoseconds, threads)[0] // tasks, segments), 1)


@one_instruction
def _segment_facts(table: TapTable, channels: int) -> tuple[int, int]:
    """How many segments there are, and the most source elements in one."""
    segments = _segments(table, channels)
    return len(segments), int((segments[:, 3] - segments[:, 2]).max())


@opaque_result
def _opaque_segments(table: TapTable, channels: int) -> Array:
    return _segments(table, channels)


@memoized
def _segments(table: TapTable, channels: int) -> Array:
    """For each segment, its first and end pixel, and the first and end element of the source row that they read."""
    rows = TapMatrix.stacked(list(pieces_of(table)))
    low, high = rows.bounds(FAR)
    # Neighbouring segments both sum the pixels that they share, so a segment is much longer than a pixel's taps.
    pixels = max(SEGMENT_ELEMENTS // channels, 4 * int((high - low).max()), 1)
    firsts = np.arange(0, table.size, ceil_div(table.size, ceil_div(table.source_size, pixels)))
    ends = np.maximum.reduceat(high, firsts) + 1
    starts = np.minimum(np.minimum.reduceat(low, firsts), ends)
    return np.stack([firsts, np.append(firsts[1:], table.size), starts * channels, ends * channels], axis=1)
