"""What the loop kernels share: the formulas with their loads and stores, and the grids that they are walked over."""

import copy
import functools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from anydml.backends.cpu.codegen import formulas
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.gathering import IndirectAccess
from anydml.backends.cpu.codegen.memory import (
    LEAD_BYTES,
    PREFETCHING_BYTES,
    Access,
    LaneStep,
    finish_streaming,
    is_beyond_cache,
    prefetch_vectors,
    strided_slow_paths,
    suits_streaming,
)
from anydml.backends.cpu.codegen.values import Type, Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.loops.peepholes import simplified_values
from anydml.backends.cpu.loops.splitting import SMALL_LOOP, reduces_along_lanes
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.expr import FLOAT32, REDUCTIONS, Expr, Op, frontier, walk
from anydml.ir.loop import Loop, stages, varying
from anydml.ir.view import View
from anydml.symbolic import one_instruction

PREFETCH_BYTES = 16384  # chosen by the batch-norm gradients on Zen 4
# Where the data fits the cache, longer rows are not prefetched. Chosen by the batch-norm gradients on 37x37 planes, on
# Zen 3 and a Xeon.
CACHED_ROW_BYTES = 2048


@dataclass(frozen=True)
class Body:
    """A loop's formulas and accesses. Views are numbered with the loads first, and then the stores."""

    accesses: tuple[Access, ...]
    per_group: tuple[bool, ...]
    values: tuple[Expr, ...]
    vectors: int  # that are worked on at once

    @classmethod
    def of(cls, loop: Loop, target: Target) -> "Body":
        is_large = is_beyond_cache(target, *loop.reads, *loop.writes)
        is_beyond_l2 = sum(view.nbytes for view in loop.reads + loop.writes) > PREFETCHING_BYTES
        is_read_once = len({stage for node, stage in stages(loop.values).items() if node in loop.reductions}) < 2
        accesses = [
            replace(
                Access.in_loop(view, is_beyond_l2=is_beyond_l2 and is_read_once and _is_one_stream(view)),
                is_beyond_l3=is_large,
                is_shared=len(view.sizes) > 1 and view.strides[-2] == 0,
            )
            for view in loop.reads
        ]
        for view in loop.writes:
            is_whole = view.distinct == view.count and view not in loop.indirect_views
            streaming = is_large and is_whole and suits_streaming(view, -1)
            accesses.append(
                Access.in_loop(view, streaming=streaming, is_beyond_l2=is_beyond_l2 and _is_one_stream(view))
            )
        per_group = tuple(bool(loop.reductions) and loop.is_per_group(view) for view in loop.reads + loop.writes)
        vectors = _vectors_at_once(loop, accesses)
        if vectors > 1 and not loop.reductions:
            accesses = [replace(access, is_paced=access.is_beyond_l2) for access in accesses]
        elif _stores_half_lines(loop, accesses) or _narrows_to_bytes(loop, accesses):
            vectors = _vectors_for_size(loop.sizes[-1], math.prod(loop.sizes))
        return cls(tuple(accesses), per_group, tuple(simplified_values(loop)), vectors)

    @property
    def stores(self) -> dict[int, Expr]:
        return dict(enumerate(self.values, len(self.accesses) - len(self.values)))

    @property
    def group_stores(self) -> dict[int, Expr]:
        return {view: value for view, value in self.stores.items() if self.per_group[view]}

    def lanes(self, target: Target) -> int:
        """The lane count at which the widest values that differ from lane to lane fill the vectors."""
        nodes = varying(self.values, [access.step != LaneStep.BROADCAST for access in self.accesses])
        widest = max(node.dtype.itemsize for node in (*nodes, *self.values) if node.op != Op.ITERATE)
        is_plain = all(access.step != LaneStep.STRIDED for access in self.accesses) and not any(self.per_group)
        is_plain &= all(
            node.op not in (Op.GATHER, Op.SCATTER) or not nodes & {*node.args[-2:]} for node in walk(self.values)
        )
        # With AVX2 on Zen 3, long dependency chains take a tenth less time with as many lanes as AVX-512 has.
        vectors = 2 * self.vectors if self.vectors > 1 and target.vector_bytes == 32 else self.vectors
        return vectors * target.vector_bytes // max(widest, 1 if is_plain else 4)

    def passes(self, memoizing: bool = False) -> list["GroupPass"]:
        """The passes over a reduction group. With `memoizing`, transcendental values are saved for later passes."""
        passes = list(self._plain_passes())
        if not memoizing:
            return passes
        varies = varying(self.values, [not alike for alike in self.per_group])
        computed_by: dict[Expr, GroupPass] = {}
        for work in passes:
            for node in walk(
                work.roots, lambda node: node in computed_by or node not in varies or node.op == Op.RESULT
            ):
                if node in computed_by:
                    work.reloads.append(node)
                    computed_by[node].saves.append(node)
                elif node in varies and formulas.is_transcendental(node):
                    computed_by[node] = work
        for work in passes:
            if work.saves:
                work.prefetched_stores.extend(passes[-1].stores)
        # Only the costliest pass prefetches the next groups, since it has the most time to hide the loads behind.
        costliest = max(passes, key=lambda work: formulas.instruction_count(work.roots, work.reloads), default=None)
        return [replace(work, prefetches=work is costliest) for work in passes]

    def _plain_passes(self) -> Iterator["GroupPass"]:
        stage = stages(self.values)
        varies = varying(self.values, [not alike for alike in self.per_group])
        for number in range(max(stage.values()) + 1):
            reductions = [node for node in walk(self.values) if node.op in REDUCTIONS and stage[node] == number + 1]
            stores = {v: value for v, value in self.stores.items() if not self.per_group[v] and stage[value] == number}
            roots = [*stores.values(), *(node.args[0] for node in reductions)]
            if roots:
                yield GroupPass(stores, reductions, frontier(roots, lambda node: node not in varies))


def _is_one_stream(view: View) -> bool:
    """Whether the view is read as one sequential stream: its rows are long, or the gaps between them are small."""
    length = view.sizes[-1]
    pitch = view.strides[-2] if len(view.sizes) > 1 else 0
    is_continuous = 0 <= pitch <= 1.25 * length or length * view.dtype.itemsize >= 4 * LEAD_BYTES
    return view.distinct == view.count and not view.is_counter and view.strides[-1] == 1 and is_continuous


def _vectors_at_once(loop: Loop, accesses: Sequence[Access]) -> int:
    """A long chain of dependent instructions leaves the core idle, unless a second runs beside it."""
    nodes = list(walk(loop.values))
    length = loop.sizes[-1]
    has_long_dependencies = any(
        node.op in (Op.ITERATE, Op.REMAINDER) or formulas.is_transcendental(node) for node in nodes
    )
    is_simple = not any(access.is_slow for access in accesses) and not formulas.slow_paths(loop.values)
    return _vectors_for_size(length, math.prod(loop.sizes)) if has_long_dependencies and is_simple else 1


def _stores_half_lines(loop: Loop, accesses: Sequence[Access]) -> bool:
    """Whether it takes two vectors of float32 to fill a line of the output, and the lanes fix no order of addition."""
    stored = accesses[len(loop.loads) :]
    is_half = any(a.is_half and a.step == LaneStep.CONTIGUOUS and (a.streaming or not loop.reductions) for a in stored)
    is_simple = not loop.indirect_views and all(access.step != LaneStep.STRIDED for access in accesses)
    return is_half and is_simple and not reduces_along_lanes(loop) and not formulas.slow_paths(loop.values)


def _narrows_to_bytes(loop: Loop, accesses: Sequence[Access]) -> bool:
    """Whether floats are quantised. Several vectors are packed into bytes with fewer shuffles than each alone."""
    is_simple = not loop.reductions and not loop.indirect_views and all(a.step != LaneStep.STRIDED for a in accesses)
    return is_simple and any(
        v.op == Op.CAST and v.dtype.itemsize == 1 and v.args[0].dtype == FLOAT32 for v in loop.values
    )


@one_instruction
def _vectors_for_size(length: int, count: int) -> int:
    wastes_lanes = round_up(length, 32) > 1.1 * round_up(length, 16)
    is_small = count < SMALL_LOOP  # where the time to compile matters more
    return 1 if wastes_lanes or is_small else 2


@dataclass(frozen=True)
class LoopKernel(Kernel):
    body: Body


@dataclass(frozen=True)
class GroupPass:
    stores: dict[int, Expr]
    reductions: list[Expr]
    group_values: list[Expr]  # the values that it needs which are the same all over a group
    # Values that it computes and memoizes for a later pass.
    saves: list[Expr] = field(default_factory=list)
    reloads: list[Expr] = field(default_factory=list)
    # A later pass's stores, whose lines can arrive during this pass's arithmetic.
    prefetched_stores: list[int] = field(default_factory=list)
    prefetches: bool = True

    @property
    def roots(self) -> list[Expr]:
        return [*self.stores.values(), *(node.args[0] for node in self.reductions)]

    @property
    def loads(self) -> list[int]:
        known = {*self.group_values, *self.reloads}
        return sorted({node.index for node in walk(self.roots, known.__contains__) if node.op == Op.LOAD})


@dataclass(frozen=True)
class ColumnBuffer:
    """A value for each column, in the worker's memory."""

    start: Value
    type: Type

    def of(self, lanes: int) -> "ColumnBuffer":
        return ColumnBuffer(self.start, Type(self.type.element, lanes))

    def load(self, column: Value | int) -> Value:
        return self.start.function.load(self.type, self.start + column * (self.type.bits // 8))

    def store(self, column: Value | int, value: Value) -> None:
        self.start.function.store(self.start + column * (self.type.bits // 8), value)


class Emitter:
    """Emits a body's formulas for one vector at a time. `row` always holds an address for each view."""

    def __init__(self, f: Function, task: Task, body: Body) -> None:
        self.f = f
        self.task = task
        self.body = body
        self.lanes = body.lanes(f.target)
        self._lane_strides = task.integers("lane_strides")
        self.leads = dict(enumerate(task.integers("leads")))  # the prefetch distance of each view that has one
        starts = task.pointers("views")
        loads = len(body.accesses) - len(body.values)
        # In place, an output's lines have been read anyway, and streaming would only drive them from the cache.
        self._is_apart = {
            view: functools.reduce(operator.and_, (~starts[view].equals(start) for start in starts[:loads]))
            for view in body.stores
            if body.accesses[view].streaming and loads
        }

    def for_edges(self) -> "Emitter":
        """An emitter for the parts of lines that lie beside streamed ones. Its stores are plain.

        Where masks are slow, it stores 16 bytes at a time, so that the edges of an ordinary allocation need none.
        """
        edge = copy.copy(self)
        edge.body = replace(self.body, accesses=tuple(replace(each, streaming=False) for each in self.body.accesses))
        if self.f.target.vector_bytes < 64:
            narrowest = min(access.dtype.itemsize for access in self.body.accesses if access.streaming)
            edge.lanes = min(self.lanes, max(16 // narrowest, 4))
        return edge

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
        def load(node: Expr, *indirection: Value) -> Value:
            view = node.index
            access = self.body.accesses[node.index]
            address = self.address(view, row, column)
            stride = self._lane_strides[view]
            if node.op == Op.LOAD:
                return access.load(address, self.lanes, stride, count)
            return IndirectAccess(access, address, stride, indirection[0], indirection[1], count).load()

        return formulas.emit_formulas(self.f, self.lanes, roots, load, known)

    def run(
        self,
        work: GroupPass,
        known: dict[Expr, Value],
        row: Sequence[Value],
        column: Value | int = 0,
        count: Value | None = None,
        memos: Mapping[Expr, ColumnBuffer] = {},
    ) -> list[Value]:
        """Makes the stores, and returns a term for each reduction."""
        known = known | {node: memos[node].load(column) for node in work.reloads}
        self.compute([part for root in work.roots for part in _parts(root)], known, row, column, count)
        for view, root in work.stores.items():
            access = self.body.accesses[view]
            address = self.address(view, row, column)
            stride = self._lane_strides[view]
            value, *indirection = (known[part] for part in _parts(root))
            if indirection:
                IndirectAccess(access, address, stride, indirection[0], indirection[1], count).store(value)
            else:
                access.store(address, value, stride, count, self._is_apart.get(view))
        for node in work.saves:
            memos[node].store(column, known[node])
        return [known[node.args[0]] for node in work.reductions]

    def prefetch(self, work: GroupPass, row: Sequence[Value], column: Value, vectors: int) -> None:
        """Prefetches what will be touched a while after these vectors."""
        for view in work.prefetched_stores:
            if (access := self.body.accesses[view]).step == LaneStep.CONTIGUOUS and not access.streaming:
                prefetch_vectors(self.address(view, row, column), vectors * self.lanes * access.dtype.itemsize)
        if not (self.leads and work.prefetches):
            return
        for view in (view for view in (*work.loads, *work.stores) if view in self.leads):
            access = self.body.accesses[view]
            is_cached = access.step == LaneStep.CONTIGUOUS and not access.is_counter and not access.streaming
            if is_cached and not (access.is_shared or self.body.per_group[view]):
                ahead = self.address(view, row, column) + self.leads[view]
                prefetch_vectors(ahead, vectors * self.lanes * access.dtype.itemsize)

    def share(self, threads: Value | None = None) -> tuple[Value, Value]:
        """This task's span of the grid "outer". Given the number of `threads`, each takes its spans last first."""
        total = functools.reduce(operator.mul, self.task.integers("outer_sizes"))
        if threads is None:
            return self.task.share(total)
        tasks = (total - 1) // self.task.integer("share") + 1
        own = (tasks - 1) // threads + 1
        position = self.task.number % own
        return self.task.share(total, (self.task.number - position + own).minimum(tasks) - 1 - position)

    def walk(
        self, grid: str, starts: Sequence[Value], span: tuple[Value, Value] | None = None
    ) -> Iterator[tuple[list[Value], Value]]:
        """Visits the rows of a grid, or a span of them. Yields each row and its length."""
        sizes = self.task.integers(f"{grid}_sizes")
        strides = self.task.table(f"{grid}_strides", len(starts) + 1)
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
    """Describes a grid to `Emitter.walk`. The lanes' axis, if the grid has it, steps by `segment` elements.

    After the views' strides come rows of strides that count indices: one for each axis that steps by one of the
    `blocks`, and a last one that counts columns, so that the kernel knows how much of a row is left.
    """
    last = len(loop.sizes) - 1
    views = loop.reads + loop.writes
    axes = [axis for axis in axes if axis != last or loop.sizes[last] > segment]
    steps = [segment if axis == last else blocks.get(axis, 1) for axis in axes]
    rows = [byte_strides(view, axes) for view in views] + [[int(a == own) for a in axes] for own in (*blocks, last)]
    sizes = [ceil_div(loop.sizes[axis], step) for axis, step in zip(axes, steps, strict=True)]
    strides = [stride * step for row in rows for stride, step in zip(row, steps, strict=True)]
    return {f"{name}_sizes": sizes or [1], f"{name}_strides": strides or [0] * len(rows)}


def prefetch_leads(
    loop: Loop, target: Target, next_axis: int | None, width: int, streams: int = 1
) -> dict[str, list[int]]:
    """Each load's prefetch distance, where a row of `width` elements is followed by the next along an axis.

    Streams that are read side by side share the distance. Long rows get none, since the hardware prefetcher follows
    them better.
    """
    row_bytes = width * max(view.dtype.itemsize for view in loop.reads + loop.writes)
    longest = PREFETCH_BYTES if is_beyond_cache(target, *loop.reads, *loop.writes) else CACHED_ROW_BYTES
    if next_axis is None or sum(view.nbytes for view in loop.reads) < PREFETCHING_BYTES or row_bytes > longest:
        return {"leads": []}
    rows = ceil_div(PREFETCH_BYTES // streams, row_bytes)
    return {"leads": [rows * byte_strides(view, [next_axis])[0] for view in loop.loads]}


def launch_loop(
    kernel: LoopKernel,
    loop: Loop,
    segment: int,
    extra_arguments: dict[str, list[int]],
    threads: int,
    worker_bytes: int = 0,
) -> Launch:
    """Tasks share the grid "outer", which is among the `extra_arguments`."""
    views = loop.reads + loop.writes
    strided = [view for view, access in zip(views, kernel.body.accesses, strict=True) if access.is_slow]
    nanoseconds = guess_nanoseconds(loop, kernel.body)
    tasks, share = split_work(math.prod(extra_arguments["outer_sizes"]), nanoseconds, threads)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "views": views,
        "lane_strides": [byte_strides(view, [-1])[0] for view in views],
        "length": loop.sizes[-1],
        "segment": segment,
        "share": share,
        **extra_arguments,
    }
    slow_paths = formulas.slow_paths(loop.values) + strided_slow_paths(strided)
    return Launch(
        kernel,
        arguments,
        reads=loop.reads,
        outputs=loop.writes,
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=worker_bytes,
        summary=loop,
        slow_paths=slow_paths,
    )


def guess_nanoseconds(loop: Loop, body: Body) -> float:
    vectors = math.prod(loop.sizes[:-1]) * ceil_div(loop.sizes[-1], 16)
    strided = sum(access.is_slow for access in body.accesses)
    return vectors * (0.25 * max(_instructions_per_vector(loop), len(body.accesses)) + 10 * strided)


def _instructions_per_vector(loop: Loop) -> int:
    """Arithmetic on the results of reductions is left out, since it is done once for a whole group."""
    varies = varying(loop.values, [not loop.is_per_group(view) for view in loop.loads])
    once = [node for node, stage in stages(loop.values).items() if stage and node not in varies]
    return formulas.instruction_count(loop.values) - sum(node.op not in REDUCTIONS for node in once)
