"""A sample sort, which shares the sort of a long row among threads. No bit of a stable sort depends on that."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, lane_mask, vectors
from anydml.backends.cpu.codegen.values import BOOL, Value
from anydml.backends.cpu.launch import Launch, Task, walk_grid
from anydml.backends.cpu.scan_sort.sort import (
    COUNTS_BYTES,
    MAX_LANES,
    SortKernel,
    candidate_bytes,
    count_lanes,
    row_arguments,
)
from anydml.ir.decompositions.scan_sort import sort_key
from anydml.ir.expr import Op, leaf
from anydml.ir.scan_sort import Sort
from anydml.ir.view import temporary
from anydml.symbolic import smaller

SAMPLES = 2048
SPARE_SAMPLES = 48  # With these beyond the share of the row that is kept, the rest of it seldom has to be sorted.
MIN_BUCKET = 8 * SAMPLES  # elements of the row for each bucket, since each task sorts the sample again
MAX_SPARSITY = 128  # Where fewer than one in this many elements are kept, `SortRows` discards most of them unsorted.
SPARE_ROOM = MAX_LANES  # entries, since whole vectors are stored


@dataclass(frozen=True)
class SampleSort(SortKernel):
    """A task takes one *bucket* of a row: the elements whose keys lie between two splitters, which come from a sample.

    It reads the whole row to count the elements before its bucket, and again to collect its own. That takes a small
    part of the time of sorting them, and so the tasks never wait for each other. Equal keys fall into one bucket.
    """

    def emit_task(self, f: Function, task: Task) -> None:
        buckets, length, kept = map(task.integer, ("buckets", "length", "kept"))
        number = task.number // buckets
        bucket = task.number % buckets
        grid = task.integers("sizes"), task.pointers("views"), task.table("strides", 3)
        for _, (row, *results) in walk_grid(f, *grid, (number, number + 1)):
            low, high = self._splitters(f, task, row, bucket)
            before, inside, ties = (f.variable(0) for _ in range(3))
            for _, keys, is_before, is_inside in self._classified(task, row, bucket, low, high):
                before.value += count_lanes(is_before)
                inside.value += count_lanes(is_inside)
                ties.value += count_lanes(is_inside & keys.equals(high))
            with f.when(before.value < kept):
                first_entry = number * length + before.value + task.number * SPARE_ROOM
                start = task.pointer("buffers") + first_entry * candidate_bytes(self.key.dtype)
                own = self.candidates(f, task, start, inside.value + SPARE_ROOM)
                # Most of a row may tie with the last key, as zeros do after a ReLU. Only the first of those are kept.
                wanted_ties = f.variable(kept - before.value - (inside.value - ties.value))
                for first, keys, _, is_inside in self._classified(task, row, bucket, low, high):
                    is_tie = is_inside & keys.equals(high)
                    own.add(keys, first, is_inside & (~is_tie | (wanted_ties.value > 0).splat(keys.type.lanes)))
                    wanted_ties.value -= count_lanes(is_tie)
                own.sort()
                for rank in f.range(0, inside.value.minimum(kept - before.value)):
                    self.store_result(task, row, results, before.value + rank, own.index(rank))

    def _splitters(self, f: Function, task: Task, row: Value, bucket: Value) -> tuple[Value, Value]:
        """The last key before the bucket, which means nothing for the first bucket, and the last key in it."""
        lanes = f.target.lanes(self.key.dtype)
        sample = self.candidates(f, task, task.worker_memory() + COUNTS_BYTES, f.constant(SAMPLES + SPARE_ROOM))
        for number in f.range(0, SAMPLES, lanes):
            first = number * task.integer("length") // SAMPLES
            keys = self.load_keys(row, first, task.integer("steps"), None)
            sample.add(keys, first, f.constant(1, BOOL).splat(lanes))
        sample.sort()
        covered, even_buckets = task.integers("division")
        low, high = (sample.key((n * covered // even_buckets).minimum(SAMPLES - 1)) for n in (bucket, bucket + 1))
        return low.splat(lanes), (bucket + 1 < task.integer("buckets")).select(high, -1).splat(lanes)

    def _classified(
        self, task: Task, row: Value, bucket: Value, low: Value, high: Value
    ) -> Iterator[tuple[Value, Value, Value, Value]]:
        """For each vector of the row: its first index, its keys, the lanes before the bucket, and those inside it."""
        lanes = low.type.lanes
        step = task.integer("steps")
        is_later = (bucket > 0).splat(lanes)
        for (first,), count in vectors(row.function, task.integer("length"), lanes):
            keys = self.load_keys(row, first, step, count)
            is_before = keys.compare("ule", "", low) & is_later
            masks = [is_before, keys.compare("ule", "", high) & ~is_before]
            is_before, is_inside = masks if count is None else [mask & lane_mask(count, lanes) for mask in masks]
            yield first, keys, is_before, is_inside


def suits_sample_sort(sort: Sort, threads: int) -> bool:
    """Even one thread gains where it can leave half of a row unsorted, and keeps more than it samples."""
    length = sort.source.sizes[-1]
    kept = sort.values.sizes[-1]
    if length < 2 * MIN_BUCKET or kept < SAMPLES or kept * MAX_SPARSITY < length:
        return False
    return _even_buckets(sort, threads) >= (1 if 2 * kept < length else 2)


def _even_buckets(sort: Sort, threads: int) -> int:
    """How many buckets share the part of a row that is kept."""
    length = sort.source.sizes[-1]
    return smaller(threads // (sort.source.count // length), length // MIN_BUCKET)


def launch_sample_sort(sort: Sort, threads: int) -> Launch:
    source, arguments = row_arguments(sort)
    length = source.sizes[-1]
    kept = sort.values.sizes[-1]
    key = sort_key(leaf(Op.LOAD, 0, source.dtype), sort)
    even_buckets = _even_buckets(sort, threads)
    # The even buckets cover the first samples in sorted order, and one more takes the rest of the row.
    covered = smaller(SAMPLES * kept // length * 9 // 8 + SPARE_SAMPLES, SAMPLES)
    buckets = even_buckets + 1 if covered < SAMPLES else even_buckets
    tasks = source.count // length * buckets
    entry_bytes = candidate_bytes(key.dtype)
    buffers = temporary("buckets", np.dtype(np.uint8), (source.count + tasks * SPARE_ROOM, entry_bytes))
    return Launch(
        SampleSort(Access.in_loop(source), key, sort.indices.dtype),
        {**arguments, "buckets": buckets, "division": [covered, even_buckets], "buffers": buffers},
        reads=sort.reads,
        outputs=(*sort.writes, buffers),
        tasks=tasks,
        nanoseconds=0.2 * tasks * length + 10 * sort.values.count,
        threads=threads,
        worker_bytes=COUNTS_BYTES + (SAMPLES + SPARE_ROOM) * entry_bytes,
        summary=sort,
    )
