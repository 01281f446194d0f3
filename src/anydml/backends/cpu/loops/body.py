"""What the loop kernels share: the formulas with their loads and stores, and the grids that they are walked over."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen import formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import (
    PREFETCHING_BYTES,
    Access,
    Step,
    finish_streaming,
    is_beyond_cache,
    prefetch_vectors,
    strided_slow_paths,
    suits_streaming,
)
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.core.layout import ceil_div
from anydml.ir.expr import Expr, Op, frontier, walk
from anydml.ir.loop import Loop, stages, varying

PREFETCH_BYTES = 16384  # chosen by the batch-norm gradients on Zen 4


@dataclass(frozen=True)
class Body:
    """Views are numbered loads first, then stores."""

    accesses: tuple[Access, ...]
    per_group: tuple[bool, ...]
    values: tuple[Expr, ...]

    @classmethod
    def of(cls, loop: Loop) -> "Body":
        is_large = is_beyond_cache(*loop.reads, *loop.writes)
        accesses = [Access.along(view, -1) for view in loop.reads]
        for view in loop.writes:
            accesses.append(
                Access.along(view, -1, is_large and view.distinct == view.count and suits_streaming(view, -1))
            )
        per_group = tuple(bool(loop.reductions) and loop.is_per_group(view) for view in loop.reads + loop.writes)
        return cls(tuple(accesses), per_group, tuple(loop.values))

    @property
    def stores(self) -> dict[int, Expr]:
        return dict(enumerate(self.values, len(self.accesses) - len(self.values)))

    @property
    def group_stores(self) -> dict[int, Expr]:
        return {view: value for view, value in self.stores.items() if self.per_group[view]}

    def passes(self) -> Iterator["Pass"]:
        """One for each time that a group must be walked."""
        stage, varies = stages(self.values), varying(self.values, [not alike for alike in self.per_group])
        for number in range(max(stage.values()) + 1):
            sums = [node for node in walk(self.values) if node.op == Op.SUM and stage[node] == number + 1]
            stores = {v: value for v, value in self.stores.items() if not self.per_group[v] and stage[value] == number}
            roots = [*stores.values(), *(node.args[0] for node in sums)]
            if roots:
                yield Pass(stores, sums, frontier(roots, lambda node: node not in varies))


@dataclass(frozen=True)
class LoopKernel(Kernel):
    body: Body


@dataclass(frozen=True)
class Pass:
    stores: dict[int, Expr]
    sums: list[Expr]
    group_values: list[Expr]  # what it needs that is the same all over a group

    @property
    def roots(self) -> list[Expr]:
        return [*self.stores.values(), *(node.args[0] for node in self.sums)]

    @property
    def loads(self) -> list[int]:
        return sorted({node.index for node in walk(self.roots, self.group_values.__contains__) if node.op == Op.LOAD})


class Emitter:
    """Emits a body's formulas for one vector at a time. `row` always holds an address for each view."""

    def __init__(self, f: Function, task: Task, body: Body) -> None:
        self.f, self.task, self.body = f, task, body
        self.lanes = min(f.target.lanes(node.dtype) for node in walk(body.values))
        self._lane_strides = task.integers("lane_strides")
        self._leads = task.integers("leads")

    def address(self, view: int, row: Sequence[Value], column: Value | int) -> Value:
        return self.body.accesses[view].advance(row[view], column, self._lane_strides[view])

    def compute(
        self,
        roots: Sequence[Expr],
        known: dict[Expr, Value],
        row: Sequence[Value],
        column: Value | int = 0,
        count: Value | None = None,
    ) -> list[Value]:
        def load(node: Expr) -> Value:
            view = node.index
            return self.body.accesses[view].load(
                self.address(view, row, column), self.lanes, self._lane_strides[view], count
            )

        return formulas.emit_formulas(self.f, self.lanes, roots, load, known)

    def run(
        self,
        work: Pass,
        known: dict[Expr, Value],
        row: Sequence[Value],
        column: Value | int = 0,
        count: Value | None = None,
    ) -> list[Value]:
        """Makes the stores, and returns a term for each sum."""
        values = self.compute(work.roots, dict(known), row, column, count)
        for view, value in zip(work.stores, values, strict=False):
            self.body.accesses[view].store(self.address(view, row, column), value, self._lane_strides[view], count)
        return values[len(work.stores) :]

    def prefetch(self, work: Pass, row: Sequence[Value], column: Value, vectors: int) -> None:
        """Asks for what will be read a while after these vectors."""
        for view in work.loads if self._leads else ():
            access = self.body.accesses[view]
            if access.step == Step.CONTIGUOUS and not self.body.per_group[view]:
                ahead = self.address(view, row, column) + self._leads[view]
                prefetch_vectors(ahead, vectors * self.lanes * access.dtype.itemsize)

    def walk(self, grid: str, starts: Sequence[Value], shared: bool = False) -> Iterator[tuple[list[Value], Value]]:
        """Visits the rows of a grid, or this task's share of them. Yields each row and its length."""
        sizes, strides = self.task.integers(f"{grid}_sizes"), self.task.table(f"{grid}_strides", len(starts) + 1)
        total = math.prod(sizes[1:], start=sizes[0])
        span = self.task.share(total) if shared else (0, total)
        for _, (*row, column) in walk_grid(self.f, sizes, [*starts, self.f.constant(0)], strides, span):
            yield row, (self.task.integer("length") - column).minimum(self.task.integer("segment"))

    def finish(self) -> None:
        if any(access.streaming for access in self.body.accesses):
            finish_streaming(self.f)


def grid_arguments(loop: Loop, name: str, axes: Sequence[int], segment: int) -> dict[str, list[int]]:
    """Describes a grid to `Emitter.walk`. Where it has the lanes' axis, that steps by `segment` elements.

    An extra row of strides counts columns, so that the kernel knows how much of a row is left.
    """
    last, views = len(loop.sizes) - 1, loop.reads + loop.writes
    axes = [axis for axis in axes if axis != last or loop.sizes[last] > segment]
    steps = [segment if axis == last else 1 for axis in axes]
    rows = [*(byte_strides(view, axes) for view in views), [int(axis == last) for axis in axes]]
    sizes = [ceil_div(loop.sizes[axis], step) for axis, step in zip(axes, steps, strict=True)]
    strides = [stride * step for row in rows for stride, step in zip(row, steps, strict=True)]
    return {f"{name}_sizes": sizes or [1], f"{name}_strides": strides or [0] * len(rows)}


def prefetch_leads(loop: Loop, next_axis: int | None, width: int) -> dict[str, list[int]]:
    """How far ahead each load prefetches, where a row of `width` elements is followed by the next along an axis.

    Long rows get no leads: the processor's own prefetcher follows those better.
    """
    row_bytes = width * max(view.dtype.itemsize for view in loop.reads + loop.writes)
    if next_axis is None or row_bytes > PREFETCH_BYTES or sum(view.nbytes for view in loop.reads) < PREFETCHING_BYTES:
        return {"leads": []}
    return {"leads": [ceil_div(PREFETCH_BYTES, row_bytes) * byte_strides(view, [next_axis])[0] for view in loop.loads]}


def launch_loop(
    kernel: LoopKernel,
    loop: Loop,
    outer: Sequence[int],
    segment: int,
    more: dict[str, list[int]],
    threads: int,
    worker_bytes: int = 0,
) -> Launch:
    """Tasks share the grid of the `outer` axes."""
    views = loop.reads + loop.writes
    strided = [view for view, access in zip(views, kernel.body.accesses, strict=True) if access.step == Step.STRIDED]
    vectors = math.prod(loop.sizes[:-1]) * ceil_div(loop.sizes[-1], 16)
    nanoseconds = vectors * (0.25 * formulas.instruction_count(loop.values) + 10 * len(strided))
    grid = grid_arguments(loop, "outer", outer, segment)
    tasks, share = split_work(math.prod(grid["outer_sizes"]), nanoseconds, threads)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "views": views,
        "lane_strides": [byte_strides(view, [-1])[0] for view in views],
        "length": loop.sizes[-1],
        "segment": segment,
        "share": share,
        **grid,
        **more,
    }
    slow_paths = formulas.slow_paths(loop.values) + strided_slow_paths(strided)
    return Launch(
        kernel,
        arguments,
        loop.reads,
        loop.writes,
        tasks,
        nanoseconds,
        threads=threads,
        worker_bytes=worker_bytes,
        summary=loop,
        slow_paths=slow_paths,
    )
