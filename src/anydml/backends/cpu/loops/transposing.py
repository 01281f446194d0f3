"""The loop kernel for inputs that run down the columns of the output, as NCHW does beside NHWC."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anydml.backends.cpu.codegen.function import Function, Module
from anydml.backends.cpu.codegen.memory import Access, LaneStep, prefetch_vectors
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import I64, POINTER, VOID
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.launch import Launch, Task, byte_strides
from anydml.backends.cpu.loops.body import Body, Emitter, GroupPass, LoopKernel, grid_arguments, launch_loop
from anydml.backends.cpu.loops.elementwise import emit_row
from anydml.core.alignment import CACHE_LINE
from anydml.core.tensor import DType
from anydml.ir.expr import compute_type
from anydml.ir.loop import Loop

TILE_ROWS = 32
TILE_COLUMNS = 128
MIN_ROWS = 6  # with fewer, most of each square would be wasted
_PITCH = 8 * TILE_COLUMNS + CACHE_LINE


@dataclass(frozen=True)
class TileTransposer(Unit):
    """Copies a tile to its transpose. It is slow to compile, so all the formulas call one copy of it."""

    dtype: DType

    @classmethod
    def suiting(cls, dtype: DType) -> "TileTransposer":
        """Wide elements are moved as they are, so one type serves for all of a size."""
        return cls(np.dtype(f"f{dtype.itemsize}") if dtype.itemsize >= 4 else dtype)

    def emit(self, module: Module) -> None:
        f = module.function("main", VOID, POINTER, I64, POINTER, I64, I64)
        start, stride, tile, width, height = f.parameters
        source = Matrix(Access(self.dtype), start, stride, prefetch_lead=TILE_ROWS * self.dtype.itemsize)
        target = Matrix(Access(compute_type(self.dtype)), tile, _PITCH)
        copy_transposed(source, target, width, height, f.target.lanes(self.dtype))


@dataclass(frozen=True)
class Transposing(LoopKernel):
    """out[i] = formula(in[i]), a tile at a time. The body reads each input in `transposed` from a copy in L1."""

    transposed: tuple[int, ...]

    def emit_task(self, f: Function, task: Task) -> None:
        emit = Emitter(f, task, self.body)
        strides = task.integers("row_strides")
        tiles = {
            view: task.worker_memory() + number * TILE_ROWS * _PITCH for number, view in enumerate(self.transposed)
        }
        for (*starts, first_row), width in emit.walk("outer", [*task.pointers("views"), f.constant(0)], emit.share()):
            height = (task.integer("rows") - first_row).minimum(TILE_ROWS)
            for position, view in enumerate(self.transposed):
                stride = task.integer("lane_strides", view)
                f.call(task.pointer("transposers", position), VOID, starts[view], stride, tiles[view], width, height)
            for number in f.range(0, height):
                row = [
                    tiles[view] + number * _PITCH if view in tiles else start + number * strides[view]
                    for view, start in enumerate(starts)
                ]
                for view, access in enumerate(self.body.accesses):  # the same row of the next tile
                    if view not in tiles and access.step == LaneStep.CONTIGUOUS and not access.is_counter:
                        prefetch_vectors(row[view] + TILE_ROWS * strides[view], TILE_COLUMNS * access.dtype.itemsize)
                emit_row(emit, GroupPass(self.body.stores, [], []), {}, row, width)
        emit.finish()


def transposable_loads(loop: Loop, axis: int) -> list[int]:
    """The loads that are contiguous along this axis and not along the lanes."""
    return [
        number
        for number, view in enumerate(loop.loads)
        if loop.sizes[axis] >= MIN_ROWS and view.strides[axis] == 1 and view.strides[-1] not in (0, 1)
        if not view.is_counter and view not in loop.indirect_views
    ]


def launch_transposing(loop: Loop, axis: int, threads: int) -> Launch:
    body = Body.of(loop)
    transposed = transposable_loads(loop, axis)
    seen = [
        Access(compute_type(access.dtype))
        if number in transposed
        else replace(access, streaming=False, is_beyond_l2=False)
        for number, access in enumerate(body.accesses)
    ]
    kernel = Transposing(replace(body, accesses=tuple(seen)), tuple(transposed))
    axes = [*(other for other in range(len(loop.sizes)) if other != axis), axis]
    arguments: dict[str, list[Any]] = grid_arguments(loop, "outer", axes, TILE_COLUMNS, {axis: TILE_ROWS})
    arguments["transposers"] = [TileTransposer.suiting(loop.loads[number].dtype) for number in transposed]
    arguments |= {"rows": [loop.sizes[axis]], "leads": []}
    arguments["row_strides"] = [byte_strides(view, [axis])[0] for view in loop.reads + loop.writes]
    return launch_loop(kernel, loop, TILE_COLUMNS, arguments, threads, len(transposed) * TILE_ROWS * _PITCH)
