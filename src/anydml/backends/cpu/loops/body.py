"""What the loop kernels share: the formulas with their loads and stores, and the grids that they are walked over."""

import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from anydml.backends.cpu.codegen import formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.gathering import Place
from anydml.backends.cpu.codegen.memory import (
    LEAD_BYTES,
    PREFETCHING_BYTES,
    Access,
    Step,
    finish_streaming,
    is_beyond_cache,
    prefetch_vectors,
    strided_slow_paths,
    suits_streaming,
)
from anydml.backends.cpu.codegen.values import Type, Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.loops.splitting import SMALL_LOOP
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import REDUCTIONS, Expr, Op, frontier, walk
from anydml.ir.loop import Loop, stages, varying
from anydml.ir.view import View

PREFETCH_BYTES = 16384  # chosen by the batch-norm gradients on Zen 4
CACHED_ROW_BYTES = 2048  # rows in the cache count as long from here; by those of 37x37 planes, on Zen 3 and a Xeon


@dataclass(frozen=True)
class Body:
    """Views are numbered loads first, then stores."""

    accesses: tuple[Access, ...]
    per_group: tuple[bool, ...]
    values: tuple[Expr, ...]
    vectors: int  # that are worked on at once

    @classmethod
    def of(cls, loop: Loop) -> "Body":
        is_large = is_beyond_cache(*loop.reads, *loop.writes)
        is_far = sum(view.nbytes for view in loop.reads + loop.writes) > PREFETCHING_BYTES
        is_read_once = len({stage for node, stage in stages(loop.values).items() if node in loop.reductions}) < 2
        accesses = [
            replace(Access.in_loop(view, is_far=is_far and is_read_once and _is_one_stream(view)), is_uncached=is_large)
            for view in loop.reads
        ]
        for view in loop.writes:
            is_whole = view.distinct == view.count and view not in loop.indirect_views
            accesses.append(
                Access.in_loop(
                    view, is_large and is_whole and suits_streaming(view, -1), is_far and _is_one_stream(view)
                )
            )
        per_group = tuple(bool(loop.reductions) and loop.is_per_group(view) for view in loop.reads + loop.writes)
        return cls(tuple(accesses), per_group, tuple(loop.values), _vectors_at_once(loop, accesses))

    @property
    def stores(self) -> dict[int, Expr]:
        return dict(enumerate(self.values, len(self.accesses) - len(self.values)))

    @property
    def group_stores(self) -> dict[int, Expr]:
        return {view: value for view, value in self.stores.items() if self.per_group[view]}

    def lanes(self, target: Target) -> int:
        """As many as fill a vector with the widest values that differ from lane to lane."""
        nodes = varying(self.values, [access.step != Step.BROADCAST for access in self.accesses])
        widest = max(node.dtype.itemsize for node in (*nodes, *self.values) if node.op != Op.ITERATE)
        is_plain = all(access.step != Step.STRIDED for access in self.accesses) and not any(self.per_group)
        is_plain &= all(
            node.op not in (Op.GATHER, Op.SCATTER) or not nodes & {*node.args[-2:]} for node in walk(self.values)
        )
        # With AVX2, long chains take a tenth less time on Zen 3 with as many lanes as AVX-512 has.
        vectors = 2 * self.vectors if self.vectors > 1 and target.vector_bytes == 32 else self.vectors
        return vectors * target.vector_bytes // max(widest, 1 if is_plain else 4)

    def passes(self, remembering: bool = False) -> list["Pass"]:
        """One for each time that a group must be walked. They may remember what is costly to compute again."""
        passes = list(self._plain_passes())
        varies, computed_by = varying(self.values, [not alike for alike in self.per_group]), dict[Expr, Pass]()
        for work in passes if remembering else ():
            for node in walk(
                work.roots, lambda node: node in computed_by or node not in varies or node.op == Op.RESULT
            ):
                if node in computed_by:
                    work.recalls.append(node)
                    computed_by[node].remembers.append(node)
                elif node in varies and formulas.is_transcendental(node):
                    computed_by[node] = work
        for work in (work for work in passes if work.remembers):
            work.prepares.extend(passes[-1].stores)
        # One pass asks for the groups to come: that with the most time to spare.
        costliest = max(passes, key=lambda work: formulas.instruction_count(work.roots, work.recalls), default=None)
        return [replace(work, prefetches=work is costliest) for work in passes] if remembering else passes

    def _plain_passes(self) -> Iterator["Pass"]:
        stage, varies = stages(self.values), varying(self.values, [not alike for alike in self.per_group])
        for number in range(max(stage.values()) + 1):
            sums = [node for node in walk(self.values) if node.op in REDUCTIONS and stage[node] == number + 1]
            stores = {v: value for v, value in self.stores.items() if not self.per_group[v] and stage[value] == number}
            roots = [*stores.values(), *(node.args[0] for node in sums)]
            if roots:
                yield Pass(stores, sums, frontier(roots, lambda node: node not in varies))


def _is_one_stream(view: View) -> bool:
    """Its rows are long, or each is soon followed by the next."""
    length, pitch = view.sizes[-1], view.strides[-2] if len(view.sizes) > 1 else 0
    runs_on = length * view.dtype.itemsize >= 4 * LEAD_BYTES or 0 <= pitch <= 1.25 * length
    return view.distinct == view.count and not view.is_counter and view.strides[-1] == 1 and runs_on


def _vectors_at_once(loop: Loop, accesses: Sequence[Access]) -> int:
    """A long chain of dependent instructions leaves the core idle, unless a second runs beside it."""
    nodes, length = list(walk(loop.values)), loop.sizes[-1]
    has_chains = any(node.op == Op.ITERATE or formulas.is_transcendental(node) for node in nodes)
    is_simple = not any(access.is_slow for access in accesses) and not formulas.slow_paths(loop.values)
    wastes_lanes = round_up(length, 32) > 1.1 * round_up(length, 16)
    is_small = math.prod(loop.sizes) < SMALL_LOOP  # where the time to compile matters more
    return 2 if has_chains and is_simple and not wastes_lanes and not is_small else 1


@dataclass(frozen=True)
class LoopKernel(Kernel):
    body: Body


@dataclass(frozen=True)
class Pass:
    stores: dict[int, Expr]
    sums: list[Expr]
    group_values: list[Expr]  # what it needs that is the same all over a group
    remembers: list[Expr] = field(default_factory=list)  # for a later pass
    recalls: list[Expr] = field(default_factory=list)
    prepares: list[int] = field(default_factory=list)  # later stores, whose lines can arrive during its arithmetic
    prefetches: bool = True

    @property
    def roots(self) -> list[Expr]:
        return [*self.stores.values(), *(node.args[0] for node in self.sums)]

    @property
    def loads(self) -> list[int]:
        known = {*self.group_values, *self.recalls}
        return sorted({node.index for node in walk(self.roots, known.__contains__) if node.op == Op.LOAD})


@dataclass(frozen=True)
class Slot:
    """A value for each column, in the worker's memory."""

    start: Value
    type: Type

    def load(self, column: Value | int) -> Value:
        return self.start.function.load(self.type, self.start + column * (self.type.bits // 8))

    def store(self, column: Value | int, value: Value) -> None:
        self.start.function.store(self.start + column * (self.type.bits // 8), value)


class Emitter:
    """Emits a body's formulas for one vector at a time. `row` always holds an address for each view."""

    def __init__(self, f: Function, task: Task, body: Body) -> None:
        self.f, self.task, self.body = f, task, body
        self.lanes = body.lanes(f.target)
        self._lane_strides = task.integers("lane_strides")
        self._leads = task.integers("leads")
        starts, loads = task.pointers("views"), len(body.accesses) - len(body.values)
        # In place, an output's lines have been read anyway, and streaming would only drive them from the cache.
        self._is_apart = {
            view: functools.reduce(operator.and_, (~starts[view].equals(start) for start in starts[:loads]))
            for view in body.stores
            if body.accesses[view].streaming and loads
        }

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
        def load(node: Expr, *place: Value) -> Value:
            view, access = node.index, self.body.accesses[node.index]
            address, stride = self.address(view, row, column), self._lane_strides[view]
            if node.op == Op.LOAD:
                return access.load(address, self.lanes, stride, count)
            return Place(access, address, stride, place[0], place[1], count).load()

        return formulas.emit_formulas(self.f, self.lanes, roots, load, known)

    def run(
        self,
        work: Pass,
        known: dict[Expr, Value],
        row: Sequence[Value],
        column: Value | int = 0,
        count: Value | None = None,
        kept: Mapping[Expr, Slot] = {},
    ) -> list[Value]:
        """Makes the stores, and returns a term for each reduction."""
        known = known | {node: kept[node].load(column) for node in work.recalls}
        self.compute([part for root in work.roots for part in _parts(root)], known, row, column, count)
        for view, root in work.stores.items():
            access, address, stride = (
                self.body.accesses[view],
                self.address(view, row, column),
                self._lane_strides[view],
            )
            value, *place = (known[part] for part in _parts(root))
            if place:
                Place(access, address, stride, place[0], place[1], count).store(value)
            else:
                access.store(address, value, stride, count, self._is_apart.get(view))
        for node in work.remembers:
            kept[node].store(column, known[node])
        return [known[node.args[0]] for node in work.sums]

    def prefetch(self, work: Pass, row: Sequence[Value], column: Value, vectors: int) -> None:
        """Asks for what will be read a while after these vectors."""
        for view in work.prepares:
            if (access := self.body.accesses[view]).step == Step.CONTIGUOUS and not access.streaming:
                prefetch_vectors(self.address(view, row, column), vectors * self.lanes * access.dtype.itemsize)
        for view in work.loads if self._leads and work.prefetches else ():
            access = self.body.accesses[view]
            if access.step == Step.CONTIGUOUS and not self.body.per_group[view] and not access.is_counter:
                ahead = self.address(view, row, column) + self._leads[view]
                prefetch_vectors(ahead, vectors * self.lanes * access.dtype.itemsize)

    def share(self) -> tuple[Value, Value]:
        """This task's span of the grid "outer"."""
        return self.task.share(functools.reduce(operator.mul, self.task.integers("outer_sizes")))

    def walk(
        self, grid: str, starts: Sequence[Value], span: tuple[Value, Value] | None = None
    ) -> Iterator[tuple[list[Value], Value]]:
        """Visits the rows of a grid, or a span of them. Yields each row and its length."""
        sizes, strides = self.task.integers(f"{grid}_sizes"), self.task.table(f"{grid}_strides", len(starts) + 1)
        span = span or (self.f.constant(0), functools.reduce(operator.mul, sizes))
        for _, (*row, column) in walk_grid(self.f, sizes, [*starts, self.f.constant(0)], strides, span):
            yield row, (self.task.integer("length") - column).minimum(self.task.integer("segment"))

    def finish(self) -> None:
        if any(access.streaming for access in self.body.accesses):
            finish_streaming(self.f)


def _parts(root: Expr) -> tuple[Expr, ...]:
    return root.args if root.op == Op.SCATTER else (root,)


def grid_arguments(
    loop: Loop, name: str, axes: Sequence[int], segment: int, blocks: Mapping[int, int] = {}
) -> dict[str, list[int]]:
    """Describes a grid to `Emitter.walk`. Where it has the lanes' axis, that steps by `segment` elements.

    An extra row of strides counts columns, so that the kernel knows how much of a row is left. So does one before
    it for each axis that steps by one of the `blocks`.
    """
    last, views = len(loop.sizes) - 1, loop.reads + loop.writes
    axes = [axis for axis in axes if axis != last or loop.sizes[last] > segment]
    steps = [segment if axis == last else blocks.get(axis, 1) for axis in axes]
    rows = [byte_strides(view, axes) for view in views] + [[int(a == own) for a in axes] for own in (*blocks, last)]
    sizes = [ceil_div(loop.sizes[axis], step) for axis, step in zip(axes, steps, strict=True)]
    strides = [stride * step for row in rows for stride, step in zip(row, steps, strict=True)]
    return {f"{name}_sizes": sizes or [1], f"{name}_strides": strides or [0] * len(rows)}


def prefetch_leads(loop: Loop, next_axis: int | None, width: int) -> dict[str, list[int]]:
    """How far ahead each load prefetches, where a row of `width` elements is followed by the next along an axis.

    Long rows get no leads: the processor's own prefetcher follows those better.
    """
    row_bytes = width * max(view.dtype.itemsize for view in loop.reads + loop.writes)
    longest = PREFETCH_BYTES if is_beyond_cache(*loop.reads, *loop.writes) else CACHED_ROW_BYTES
    if next_axis is None or row_bytes > longest or sum(view.nbytes for view in loop.reads) < PREFETCHING_BYTES:
        return {"leads": []}
    return {"leads": [ceil_div(PREFETCH_BYTES, row_bytes) * byte_strides(view, [next_axis])[0] for view in loop.loads]}


def launch_loop(
    kernel: LoopKernel,
    loop: Loop,
    segment: int,
    more: dict[str, list[int]],
    threads: int,
    worker_bytes: int = 0,
) -> Launch:
    """Tasks share the grid "outer", which is among the `more` arguments."""
    views = loop.reads + loop.writes
    strided = [view for view, access in zip(views, kernel.body.accesses, strict=True) if access.is_slow]
    vectors = math.prod(loop.sizes[:-1]) * ceil_div(loop.sizes[-1], 16)
    nanoseconds = vectors * (0.25 * max(_instructions_per_vector(loop), len(views)) + 10 * len(strided))
    tasks, share = split_work(math.prod(more["outer_sizes"]), nanoseconds, threads)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "views": views,
        "lane_strides": [byte_strides(view, [-1])[0] for view in views],
        "length": loop.sizes[-1],
        "segment": segment,
        "share": share,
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


def _instructions_per_vector(loop: Loop) -> int:
    """Arithmetic on the results of reductions is left out, since it is done once for a whole group."""
    varies = varying(loop.values, [not loop.is_per_group(view) for view in loop.loads])
    once = [node for node, stage in stages(loop.values).items() if stage and node not in varies]
    return formulas.instruction_count(loop.values) - sum(node.op not in REDUCTIONS for node in once)
