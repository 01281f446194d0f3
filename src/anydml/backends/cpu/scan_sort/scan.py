"""Running sums and products. Each element is read before its result is written, so they may run in place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, LaneStep, prefetch, vector_type, vectors
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.ir.decompositions.scan_sort import scan_accumulator_type
from anydml.ir.expr import FLOAT64, Op, compute_type, identity
from anydml.ir.scan_sort import Scan
from anydml.ir.view import View
from anydml.symbolic import one_instruction

STRIP = 512  # rows that are scanned side by side; their accumulators stay in L1
MIN_STRIP = 32  # so that two threads seldom store to one cache line
MIN_ACROSS = 4
STEPS_AHEAD = 2  # that are prefetched. Chosen by 2,048 steps of 1,024 columns, on Zen 3


@dataclass(frozen=True)
class _ScanKernel(Kernel):
    """The views are the source, then the accumulators' initial values if there are any, then the target."""

    accesses: tuple[Access, ...]
    reduction: Op
    exclusive: bool

    @property
    def dtype(self) -> DType:
        return self.accesses[0].dtype

    def join(self, a: Value, b: Value) -> Value:
        return a + b if self.reduction == Op.SUM else a * b

    def neutral(self, f: Function, lanes: int) -> Value:
        return f.constant(identity(self.reduction, self.dtype), vector_type(scan_accumulator_type(self.dtype), lanes))

    def load(self, view: int, row: Value, step: Value, first: Value, lanes: int, count: Value | None) -> Value:
        access = self.accesses[view]
        value = access.load(access.advance(row, first, step), lanes, step, count)
        return value.to_float("double") if value.type.is_float else value

    def store(self, value: Value, row: Value, step: Value, first: Value, count: Value | None) -> None:
        access = self.accesses[-1]
        element = vector_type(compute_type(self.dtype), 0).element
        access.store(access.advance(row, first, step), value.to_float(element), step, count)


@dataclass(frozen=True)
class ScanAlong(_ScanKernel):
    """Scans each vector in log steps (Hillis-Steele). The carry between vectors then waits for one operation only."""

    def emit_task(self, f: Function, task: Task) -> None:
        lanes = f.target.lanes(scan_accumulator_type(self.dtype))
        if self.reduction == Op.PRODUCT_OF and self.dtype == FLOAT64:
            lanes = 1  # two neighbours could overflow where the running product does not
        sizes = task.integers("sizes")
        strides = task.table("strides", len(self.accesses))
        steps = task.integers("steps")
        length = task.integer("length")
        neutral = self.neutral(f, lanes)

        def shifted(value: Value, distance: int) -> Value:
            return neutral.shuffle(range(lanes - distance, 2 * lanes - distance), value)

        span = task.share(math.prod(sizes[1:], start=sizes[0]))
        for _, (source, *start, target) in walk_grid(f, sizes, task.pointers("views"), strides, span):
            accumulator = f.variable(self.accesses[1].load(start[0], lanes) if start else neutral)
            for (first,), count in vectors(f, length, lanes):
                running = self.load(0, source, steps[0], first, lanes, count)
                for power in range(lanes.bit_length() - 1):
                    running = self.join(running, shifted(running, 1 << power))
                result = self.join(accumulator.value, shifted(running, 1) if self.exclusive else running)
                self.store(result, target, steps[-1], first, count)
                accumulator.value = self.join(accumulator.value, running.shuffle([lanes - 1] * lanes))


@dataclass(frozen=True)
class ScanAcross(_ScanKernel):
    """Each lane has a row of its own, and a strip of rows takes each step together. Limited by memory traffic."""

    is_wide: bool  # With many rows it loads whole vectors of the source, whose float64 accumulators take two each.

    def emit_task(self, f: Function, task: Task) -> None:
        lanes = f.target.lanes(self.dtype if self.is_wide else scan_accumulator_type(self.dtype))
        itemsize = scan_accumulator_type(self.dtype).itemsize
        sizes = task.integers("sizes")
        strides = task.table("strides", len(self.accesses))
        steps = task.integers("steps")
        across = task.integers("across")
        accumulators = task.worker_memory()
        length = task.integer("length")
        strip = task.integer("strip")
        neutral = self.neutral(f, lanes)
        span = task.share(math.prod(sizes[1:], start=sizes[0]))
        for indices, (source, *start, target) in walk_grid(f, sizes, task.pointers("views"), strides, span):
            width = (task.integer("rows") - indices[-1] * strip).minimum(strip)
            for first in f.range(0, width, lanes):
                initial = self.load(1, start[0], across[1], first, lanes, width - first) if start else neutral
                f.store(accumulators + first * itemsize, initial)
            for step in f.range(0, length):
                source_row = source + step * steps[0]
                target_row = target + step * steps[-1]
                for (first,), count in vectors(f, width, lanes):
                    self._prefetch(0, source_row + STEPS_AHEAD * steps[0], first)
                    self._prefetch(-1, target_row + STEPS_AHEAD * steps[-1], first)
                    before = f.load(neutral.type, accumulators + first * itemsize)
                    after = self.join(before, self.load(0, source_row, across[0], first, lanes, count))
                    f.store(accumulators + first * itemsize, after)
                    self.store(before if self.exclusive else after, target_row, across[-1], first, count)

    def _prefetch(self, view: int, row: Value, first: Value) -> None:
        """A strip's next step lies in another page, where the hardware prefetcher does not follow."""
        if (access := self.accesses[view]).step == LaneStep.CONTIGUOUS:
            prefetch(row + first * access.dtype.itemsize, level=1, to_write=view != 0)


@one_instruction
def _strip_rows(outer_count: int, rows: int, threads: int) -> int:
    """Strips are narrower where there would be too few for the threads. No bit of the result depends on them."""
    strips = ceil_div(threads, outer_count)
    return min(round_up(ceil_div(rows, strips), MIN_STRIP), STRIP)


def launch_scan(scan: Scan, views: Sequence[View], is_across: bool, threads: int) -> Launch:
    """The views come from `coalesced_rows`."""
    *sizes, length = views[0].sizes
    rows = sizes[-1]
    strides = [byte_strides(view, range(len(sizes))) for view in views]
    strip = _strip_rows(math.prod(sizes[:-1]), rows, threads)
    kernel: Kernel
    if is_across:
        accesses = [Access.in_loop(view.pick_axes([-2])) for view in views]
        kernel = ScanAcross(tuple(accesses), scan.reduction, scan.exclusive, is_wide=rows >= MIN_STRIP)
        sizes[-1] = ceil_div(rows, strip)
        strides = [[*own[:-1], own[-1] * strip] for own in strides]
    else:
        accesses = list(map(Access.in_loop, views))
        accesses[1:-1] = [Access(view.dtype, LaneStep.BROADCAST) for view in views[1:-1]]
        kernel = ScanAlong(tuple(accesses), scan.reduction, scan.exclusive)
    nanoseconds = 0.4 * views[0].count
    tasks, share = split_work(math.prod(sizes), nanoseconds, threads)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "views": views,
        "sizes": sizes,
        "strides": [stride for own in strides for stride in own],
        "steps": [byte_strides(view, [-1])[0] for view in views],
        "across": [byte_strides(view, [-2])[0] for view in views],
    }
    return Launch(
        kernel,
        {**arguments, "rows": rows, "length": length, "strip": strip, "share": share},
        reads=scan.reads,
        outputs=scan.writes,
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=8 * STRIP if is_across else 0,
        summary=scan,
    )
