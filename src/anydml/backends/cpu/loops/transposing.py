"""The loop kernel for inputs that run down the columns of the output, as NCHW does beside NHWC."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anydml.backends.cpu.codegen.function import Function, Module
from anydml.backends.cpu.codegen.memory import Access, prefetch_vectors, spaced
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import I64, POINTER, VOID, Uniform, Value
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.launch import Launch, Task, byte_strides
from anydml.backends.cpu.loops import accumulators
from anydml.backends.cpu.loops.body import Body, Emitter, GroupPass, LoopKernel, grid_arguments, launch_loop
from anydml.backends.cpu.loops.elementwise import emit_row
from anydml.backends.cpu.loops.splitting import transposable_loads
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, compute_type
from anydml.ir.loop import Loop

# Chosen by the transposes and the batch-norm gradients in mixed layouts, on Zen 5.
TILE_ROWS = 16
TILE_COLUMNS = 128


@dataclass(frozen=True)
class TileTransposer(Unit):
    """Copies a tile to its transpose. It is slow to compile, so all the formulas call one copy of it."""

    dtype: DType

    @classmethod
    def suiting(cls, dtype: DType) -> "TileTransposer":
        """Wide elements are moved as they are, so one type serves for all of a size."""
        return cls(np.dtype(f"f{dtype.itemsize}") if dtype.itemsize >= 4 else dtype)

    def emit(self, module: Module) -> None:
        f = module.function("main", VOID, POINTER, I64, POINTER, I64, I64, I64)
        start, stride, tile, pitch, width, height = f.parameters
        source = Matrix(Access(self.dtype), start, stride)
        target = Matrix(Access(compute_type(self.dtype)), tile, pitch)
        copy_transposed(source, target, width, height, f.target.lanes(self.dtype))


class _TileEmitter(Emitter):
    """Spreads the prefetches of the next tile over this one's rows, so that its reads overlap with the stores."""

    # For each transposed view, the columns of the next tile that this row prefetches: the first one, the stride between
    # them, and the bytes of each.
    next_columns: list[tuple[Value, Value, int]]

    def prefetch(self, work: GroupPass, row: Sequence[Value], column: Value, vectors: int) -> None:
        super().prefetch(work, row, column, vectors)
        for first, stride, nbytes in self.next_columns:
            start = first + column // TILE_ROWS * stride
            for address in spaced(start, stride, ceil_div(vectors * self.lanes, TILE_ROWS)):
                prefetch_vectors(address, nbytes)


@dataclass(frozen=True)
class Transposing(LoopKernel):
    """out[i] = formula(in[i]), a tile at a time. The body reads each input in `transposed` from a copy in L1.

    Where a tile holds whole rows, the body may also reduce them.
    """

    transposed: tuple[tuple[int, int], ...]  # each view's number, and the size of its elements

    def emit_task(self, f: Function, task: Task) -> None:
        emit = _TileEmitter(f, task, self.body)
        strides = task.integers("row_strides")
        lane_strides = task.integers("lane_strides")
        pitch = task.integer("pitch")
        tiles = {view: task.worker_memory() + n * TILE_ROWS * pitch for n, (view, _) in enumerate(self.transposed)}
        for (*starts, first_row), width in emit.walk("outer", [*task.pointers("views"), f.constant(0)], emit.share()):
            rows_left = task.integer("rows") - first_row
            height = rows_left.minimum(TILE_ROWS)
            for position, (view, tile) in enumerate(tiles.items()):
                transposer = task.pointer("transposers", position)
                f.call(transposer, VOID, starts[view], lane_strides[view], tile, pitch, width, height)
            # The next tile is below this one, or else at the top of the next columns.
            leads = [
                (rows_left > TILE_ROWS).select(TILE_ROWS * down, width * along - first_row * down)
                for down, along in zip(strides, lane_strides, strict=True)
            ]
            emit.leads = {view: lead for view, lead in enumerate(leads) if view not in tiles}
            for number in f.range(0, height):
                row = [
                    tiles[view] + number * pitch if view in tiles else start + number * strides[view]
                    for view, start in enumerate(starts)
                ]
                first = number * width // TILE_ROWS
                emit.next_columns = [
                    (starts[view] + leads[view] + first * lane_strides[view], lane_strides[view], TILE_ROWS * itemsize)
                    for view, itemsize in self.transposed
                ]
                self._emit_row(emit, row, width)
        emit.finish()

    def _emit_row(self, emit: Emitter, row: list[Value], width: Value) -> None:
        (work,) = self.body.passes() if self.body.group_stores else [GroupPass(self.body.stores, [], [])]
        results: dict[Expr, Value] = {
            node: Uniform.spread(term.fold(functools.partial(accumulators.join, node)), emit.lanes)
            for node, term in zip(work.reductions, emit_row(emit, work, {}, row, width), strict=True)
        }
        emit.run(GroupPass(self.body.group_stores, [], []), results, row)


def launch_transposing(loop: Loop, axis: int, target: Target, threads: int) -> Launch:
    body = Body.of(loop, target)
    transposed = transposable_loads(loop, axis)
    row_strides = [byte_strides(view, [axis])[0] for view in loop.reads + loop.writes]
    seen = [
        Access(compute_type(access.dtype))
        if number in transposed
        else replace(access, streaming=access.streaming and stride % CACHE_LINE == 0, is_beyond_l2=False)
        for number, (access, stride) in enumerate(zip(body.accesses, row_strides, strict=True))
    ]
    itemsizes = tuple((number, loop.loads[number].dtype.itemsize) for number in transposed)
    kernel = Transposing(replace(body, accesses=tuple(seen)), itemsizes)
    columns = loop.sizes[-1] if loop.reductions else TILE_COLUMNS
    widest = max(seen[number].dtype.itemsize for number in transposed)
    pitch = round_up(columns * widest, 2 * CACHE_LINE) + CACHE_LINE  # an odd number of lines spreads over the sets
    axes = [*(other for other in range(len(loop.sizes)) if other != axis), axis]
    arguments: dict[str, list[Any]] = grid_arguments(loop, "outer", axes, columns, {axis: TILE_ROWS})
    arguments["transposers"] = [TileTransposer.suiting(loop.loads[number].dtype) for number in transposed]
    arguments |= {"rows": [loop.sizes[axis]], "row_strides": row_strides, "pitch": [pitch], "leads": []}
    return launch_loop(kernel, loop, columns, arguments, threads, len(transposed) * TILE_ROWS * pitch)
