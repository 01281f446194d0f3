"""The taps kernel for a resampled innermost axis whose taps lie close together, as at scales from 1/5 up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import finish_streaming, lane_mask, strided_slow_paths, vectors
from anydml.backends.cpu.codegen.values import I64, Number, Value
from anydml.backends.cpu.launch import Kernel, Launch, Task, split_work
from anydml.backends.cpu.taps.deinterleaving import deinterleaved
from anydml.backends.cpu.taps.outer_axes import OuterTaps, OuterTapsEmitter, Ranges, count_row_reads, plan_outer_taps
from anydml.backends.cpu.taps.permutations import pick, takes_part_by
from anydml.backends.cpu.taps.prefetching import InnerLoop, Reading
from anydml.backends.cpu.taps.row_groups import GroupPlan, Members, RowGroup, plan_groups
from anydml.backends.cpu.taps.windows import WindowForm, Windows, plan_windows
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.taps import Taps
from anydml.symbolic import smaller

# These were chosen by the gradients and by pooling, on Zen 5.
GROUP_ROWS = 4
SHORT_GROUP_ROWS = 8  # for rows that are shorter than a window
MIN_PLANES = 3
MAX_OUTER_TAPS = 9  # for a row. Windows overlap, so with more it is quicker to sum whole rows in memory
# The longest source row for windows that overlap, where loads are costly. Chosen by max pooling, and by the gradients
# in float16, on Zen 3.
MAX_COSTLY_ROW = 96


@dataclass(frozen=True)
class TapsInRegisters(Kernel):
    """Applies the outer axes' taps to a window of each row of a group, and resamples the windows by permuting them.

    Nothing goes through memory in between, so the loads of one window overlap the arithmetic of another.
    """

    outer_taps: OuterTaps
    form: WindowForm
    group: RowGroup
    is_staged: bool  # each row is put together in worker memory, and then stored

    def emit_task(self, f: Function, task: Task) -> None:
        emitter = OuterTapsEmitter(f, task, self.outer_taps, task.number)
        lanes, size, numbers = emitter.lanes, emitter.dtype.itemsize, range(self.group.size)
        length = task.integer("length")
        outputs, terms = task.integers("window")
        starts, entries = task.pointers("windows")
        stages = [task.worker_memory() + n * task.integer("pitch") for n in numbers if self.is_staged]
        masks = [lane_mask(task.integer("source_length") - n * lanes, lanes) for n in range(self.form.vectors)]
        last_unmasked = task.pointer("source") + task.integer("last_unmasked")
        for indices, plane, target in emitter.rows():
            members = Members(emitter, task, self.group, indices, plane, target)
            targets = [members.target(n) for n in numbers]
            if self.group.are_neighbours:
                rows, offsets = [members.locate_neighbour(n) for n in numbers], [members.plane_offset(0)]
            else:
                rows, offsets = [emitter.locate(indices, plane)], [members.plane_offset(n) for n in numbers]
            initials = [emitter.initial(ranges) for ranges, _ in rows]
            start, entry = f.variable(starts), f.variable(entries)
            for column in f.range(0, length, outputs):
                emitter.cursor.advance(0, offsets, level=2 if self.group.are_neighbours else 1)
                first, windows = f.load(I64, start.value), []
                for (ranges, source), initial in zip(rows, initials, strict=True):
                    window = emitter.source_at(source, first)
                    windows += self._reduced(emitter, ranges, window, offsets, initial, masks, plane > last_unmasked)
                results = _resampled(emitter, windows, entry.value, terms, self.form.is_deinterleaved)
                start.value += 8
                entry.value += terms * (2 * emitter.type.nbytes)
                # What a vector has beyond the window's outputs, the next window overwrites.
                if self.is_staged:
                    for stage, result in zip(stages, results, strict=True):
                        f.store(stage + column * size, result)
                else:
                    for is_whole in f.either(column + lanes <= length):
                        for row, result in zip(targets, results, strict=True):
                            emitter.store(row, column, result, None if is_whole else length - column)
            for stage, row in zip(stages, targets, strict=False):
                for (column,), count in vectors(f, length, lanes):
                    emitter.store(row, column, f.load(emitter.type, stage + column * size), count)
        if self.outer_taps.target.streaming:
            finish_streaming(f)

    def _reduced(
        self,
        emitter: OuterTapsEmitter,
        ranges: Ranges,
        window: Value,
        offsets: Sequence[Number],
        initial: Value,
        masks: list[Value],
        needs_masks: Value,
    ) -> list[list[Value]]:
        """Applies the outer axes' taps to the same window of the planes at these offsets."""
        f = emitter.f
        totals = [[f.variable(initial) for _ in masks] for _ in offsets]
        for is_masked in f.either(needs_masks) if self.form.is_overhanging else [False]:
            for address, weight in emitter.taps(ranges, window):
                for own, offset in zip(totals, offsets, strict=True):
                    for part, (total, mask) in enumerate(zip(own, masks, strict=True)):
                        value = emitter.load(address + offset, part * emitter.lanes, mask if is_masked else None)
                        total.value = emitter.add_tap(total.value, value, weight)
        return [[total.value for total in own] for own in totals]


def _resampled(
    emitter: OuterTapsEmitter, windows: list[list[Value]], entry: Value, terms: Value, is_deinterleaved: bool
) -> list[Value]:
    f, type = emitter.f, emitter.type
    step = 2 * type.nbytes
    turns = [windows]  # the windows that successive terms pick from
    if is_deinterleaved:
        turns = [[[deinterleaved(low, high, parity)] for low, high in windows] for parity in range(2)]

    def term(address: Value, turn: int) -> Iterator[tuple[Value, Value, Value]]:
        address += turn * step
        picks, weights = f.load(type.of("i32"), address), f.load(type, address + type.nbytes)
        takes_part = takes_part_by(weights)
        return ((takes_part, pick(window, picks), weights) for window in turns[turn])

    def add_terms(address: Value, first_turn: int) -> None:
        for turn in range(first_turn, len(turns)):
            for total, (takes_part, value, weights) in zip(totals, term(address, turn), strict=True):
                total.value = takes_part.select(emitter.join(total.value, value, weights), total.value)

    def first_total(takes_part: Value, value: Value, weights: Value) -> Value:
        if emitter.is_maximum:
            return takes_part.select(value, emitter.least)
        return takes_part.select(value * weights, weights)

    totals = [f.variable(first_total(*own)) for own in term(entry, turn=0)]
    add_terms(entry, first_turn=1)
    for offset in f.range(len(turns) * step, terms * step, len(turns) * step):
        add_terms(entry + offset, first_turn=0)
    return [total.value for total in totals]


def launch_in_registers(taps: Taps, target: Target, threads: int) -> Launch | None:
    """Returns None where the innermost table has no windows, or another kernel is quicker."""
    lanes, table = target.lanes(taps.dtype), taps.tables[-1]
    if not table or strided_slow_paths(taps.reads + taps.writes):
        return None
    if (windows := plan_windows(table, taps.dtype, lanes)) is None:
        return None
    row_count, row_reads = math.prod(taps.target.sizes[:-1]), count_row_reads(taps)
    if not windows.form.is_overhanging and row_reads > MAX_OUTER_TAPS * row_count:
        return None
    if _overlap_costs_too_much(taps, windows):
        return None
    # AVX2's sixteen registers cannot hold two vectors for each row of a larger group.
    most = SHORT_GROUP_ROWS if windows.form.is_overhanging and not windows.form.is_deinterleaved else GROUP_ROWS
    takes_neighbours = _suits_neighbours(taps)
    groups = plan_groups(taps, GROUP_ROWS if takes_neighbours else 1 if taps.tables[0] else most, takes_neighbours)
    window_count = ceil_div(table.size, windows.outputs)
    loop = InnerLoop((groups.count if takes_neighbours else row_count) * window_count, 1)
    reading = Reading(rows=groups.group.size) if takes_neighbours else Reading(is_even=True)
    outer_taps, arguments = plan_outer_taps(taps, table.source_size, target, [loop], reading)
    # Streaming stores take whole vectors, and are slow where several rows have a line half filled.
    fills_lines = windows.form.is_full and (target.vector_bytes == CACHE_LINE or groups.group.size == 1)
    kernel = TapsInRegisters(outer_taps, windows.form, groups.group, outer_taps.target.streaming and not fills_lines)
    nanoseconds = window_count * (row_reads * windows.form.vectors + row_count * (windows.terms + 2)) / 3
    tasks, share = split_work(groups.count, nanoseconds, threads)
    pitch = round_up(table.size + lanes, lanes) * taps.dtype.itemsize
    arguments |= groups.arguments | {
        "length": table.size,
        "source_length": table.source_size,
        "last_unmasked": _last_unmasked(taps, windows.form.vectors * lanes, groups),
        "window": [windows.outputs, windows.terms],
        "windows": [windows.starts, windows.picks_and_weights],
        "pitch": pitch,
        "share": share,
    }
    return Launch(
        kernel,
        arguments,
        reads=taps.reads,
        outputs=taps.writes,
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=groups.group.size * pitch if kernel.is_staged else 0,
        summary=taps,
    )


def _overlap_costs_too_much(taps: Taps, windows: Windows) -> bool:
    """Windows that overlap load some elements twice. With AVX2, that is slow if each is converted or tested for NaN."""
    is_costly = taps.is_maximum or taps.source.dtype.itemsize < taps.dtype.itemsize
    has_overlap = windows.form.is_deinterleaved and not windows.form.is_full
    return is_costly and has_overlap and taps.source.sizes[-1] > MAX_COSTLY_ROW


def _suits_neighbours(taps: Taps) -> bool:
    """Planes share more work than neighbours do, so this is only where there are too few of them."""
    if len(taps.tables) < 2 or not taps.tables[-2]:
        return False
    return taps.tables[0] is not None or taps.target.sizes[0] < MIN_PLANES


def _last_unmasked(taps: Taps, window: int, groups: GroupPlan) -> int:
    """The offset in bytes of the last group whose windows may overhang their rows, and still lie within the source.

    No term picks the lanes that overhang.
    """
    source = taps.source
    if smaller(0, *source.strides) < 0:
        return -1 << 48
    axes = zip(taps.tables[:-1], source.sizes, source.strides, strict=False)
    last_plane = sum((size - 1) * stride for table, size, stride in axes if not table)
    reach = 0 if groups.group.are_neighbours else (groups.group.size - 1) * groups.spacing * source.strides[0]
    return (last_plane - reach + source.sizes[-1] - window) * source.dtype.itemsize
