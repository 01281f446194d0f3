"""The kernel for depth-first tiling. A task runs each convolution's usual kernels in order, on one row tile.

Row tiles of one shape share their launches, and differ only in where their views start.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anydml.backends.cpu.argument_tables import table_of
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.values import I64, POINTER, VOID
from anydml.backends.cpu.convolution import select_convolution
from anydml.backends.cpu.convolution.row_tiles import DepthFirstGroup
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.arrays import Array
from anydml.core.layout import round_up
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import SPATIAL, channels_last_order
from anydml.ir.plan import changing_buffers
from anydml.ir.view import COUNTER, Buffer, View, temporary
from anydml.symbolic import float_sum, formatted, larger, opaque_result

STEP_WORDS = 3  # the indices of a kernel and of its arguments in the pointer table, and its number of tasks


@dataclass(frozen=True)
class DepthFirstTiling(Kernel):
    """Calls the inner kernels with a table of buffers of its own, whose pointers follow the image and the tile."""

    def emit_task(self, f: Function, task: Task) -> None:
        pointers, row_tiles, memory_offset = task.integers("extents")
        image = task.number // row_tiles
        tile = task.pointer("row_tiles") + 24 * (task.number % row_tiles)
        first_step, end_step, row = (f.load(I64, tile + 8 * word) for word in range(3))
        buffers = task.worker_memory()
        strides = task.pointer("strides")
        for index in f.range(0, pointers):
            by_image, by_row = (f.load(I64, strides + 16 * index + 8 * word) for word in range(2))
            f.store(buffers + 8 * index, task.pointer("pointers", index) + image * by_image + row * by_row)
        f.store(buffers + 8 * _PointerTable.OWN_MEMORY, buffers + memory_offset)
        for step in f.range(first_step, end_step):
            words = task.pointer("steps") + 8 * STEP_WORDS * step
            kernel, arguments = (f.load(POINTER, buffers + 8 * f.load(I64, words + 8 * word)) for word in range(2))
            for number in f.range(0, f.load(I64, words + 16)):
                f.call(kernel, VOID, arguments, buffers, number, 0, 0)


class _PointerTable:
    """All that the inner kernels point to.

    Each pointer has a start, which is an argument of the launch, and two strides in bytes: for each image, and for each
    row of the group's result.
    """

    NULL = 0
    OWN_MEMORY = 1

    def __init__(self) -> None:
        self.starts: list[Argument] = [0, 0]
        self.strides: list[Sequence[int]] = [(0, 0), (0, 0)]
        self.of_buffers: dict[Buffer, tuple[int, int]] = {COUNTER: (self.NULL, 0)}  # with an offset in bytes

    def add(self, start: Argument, strides: Sequence[int] = (0, 0)) -> int:
        self.starts.append(start)
        self.strides.append(strides)
        return len(self.starts) - 1

    def moving_view(self, view: View, step: int) -> View:
        """A stand-in for a view that moves on by `step` rows with each row of the group's result."""
        by_image, by_row = byte_strides(view, [0, SPATIAL])
        self.of_buffers[buffer := replace(view.buffer)] = self.add(view, (by_image, by_row * step)), 0
        return replace(view, buffer=buffer, offset=0)

    def words(self, argument: Argument) -> tuple[int, int]:
        if not isinstance(argument, View):
            return (self.NULL, argument) if isinstance(argument, int | np.integer) else (self.add(argument), 0)
        if argument.buffer not in self.of_buffers:
            self.of_buffers[argument.buffer] = self.add(replace(argument, offset=0)), 0
        index, start = self.of_buffers[argument.buffer]
        return index, start + argument.offset * argument.dtype.itemsize

    def step(self, launch: Launch) -> list[int]:
        words = [word for values in launch.listed_arguments.values() for value in values for word in self.words(value)]
        return [self.add(launch.units[0]), self.add(table_of(words)), launch.tasks]


def launch_depth_first(group: DepthFirstGroup, target: Target, threads: int) -> Iterator[Launch]:
    pointers = _PointerTable()
    memory = 0
    nanoseconds = 0.0
    flops = 0
    steps: list[list[int]] = []
    step_bounds = []  # of each shape
    shared: dict[Hashable, Launch] = {}
    for parts, tile_count in group.shapes:
        launches = _launches(_with_tile_buffers(parts, pointers), target, pointers, shared)
        memory = larger(memory, _allocate_temporaries(launches, pointers))
        nanoseconds += tile_count * float_sum(launch.nanoseconds for launch in launches)
        flops += tile_count * sum(launch.flops for launch in launches)
        step_bounds.append((len(steps), len(steps) + len(launches)))
        steps += map(pointers.step, launches)

    first = group.convolutions[0]
    last = group.convolutions[-1]
    images = last.target.sizes[0]
    table_bytes = round_up(8 * len(pointers.starts), CACHE_LINE)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "extents": [len(pointers.starts), group.tile_count, table_bytes],
        "row_tiles": _row_tile_table(group.row_tiles, step_bounds),
        "steps": table_of(steps),
        "strides": table_of(pointers.strides),
        # The count is padded to a round number, so that different groups share the kernel's code.
        "pointers": pointers.starts + [0] * (-len(pointers.starts) % 128),
    }
    loads = (view for convolution in group.convolutions for view in convolution.epilogue.loads)
    read = {view.buffer for view in pointers.starts if isinstance(view, View)}
    weights = (launch.outputs[0] for launch in shared.values() if launch.outputs[0].buffer in read)
    yield from shared.values()
    yield Launch(
        DepthFirstTiling(),
        arguments,
        reads=(first.source, *weights, *loads),
        outputs=(last.target,),
        tasks=images * group.tile_count,
        nanoseconds=images * nanoseconds,
        threads=threads,
        worker_bytes=table_bytes + memory,
        flops=images * flops,
        summary=formatted("in {} row tiles of each image:", group.tile_count),
        summary_parts=group.convolutions,
    )


@opaque_result
def _row_tile_table(row_tiles: Sequence[tuple[int, int]], step_bounds: Sequence[tuple[int, int]]) -> Array:
    """For each row tile: its first step, its end step, and the rows by which its views move."""
    return np.array([(*step_bounds[shape], row) for shape, row in row_tiles], np.int64)


def _with_tile_buffers(parts: Sequence[Convolution], pointers: _PointerTable) -> list[Convolution]:
    """The convolutions, with temporaries for the results between them, and stand-ins for the other tensors."""
    detached: list[Convolution] = []
    step = 1
    result = pointers.moving_view(parts[-1].target, 1)
    for part in reversed(parts):
        loads = tuple(pointers.moving_view(view, step) for view in part.epilogue.loads)
        step = step * part.window_axes[0].stride
        source = part.source
        if part is parts[0]:
            source = pointers.moving_view(source, step)
        else:
            source = temporary(source.buffer.name, source.dtype, source.sizes, channels_last_order(source))
        result = result.merge(1).split(1, *part.target.sizes[1:SPATIAL])
        detached.insert(0, replace(part, source=source, target=result, epilogue=replace(part.epilogue, loads=loads)))
        result = source
    return detached


def _launches(
    parts: Sequence[Convolution], target: Target, pointers: _PointerTable, shared: dict[Hashable, Launch]
) -> list[Launch]:
    """The launches that a row tile runs.

    Launches that only prepare weights go into `shared` instead, once for all the tiles that need the same weights.
    """
    launches = [launch for part in parts for launch in select_convolution(part, target, 1)]
    changing = changing_buffers(launches, tuple(part.source.buffer for part in parts))
    same: dict[Buffer, View] = {}
    for launch in (launch for launch in launches if launch.outputs[0].buffer not in changing):
        reads = tuple(replace(view, buffer=same.get(view.buffer, view).buffer) for view in launch.reads)
        (output,) = launch.outputs
        layout = replace(output, buffer=COUNTER)  # Unlike a tuple of sizes, a view is hashed without pinning them.
        same[output.buffer] = shared.setdefault((launch.kernel, reads, layout), launch).outputs[0]
    launches = [launch for launch in launches if launch.outputs[0].buffer in changing]
    read = {view.buffer for launch in launches for view in launch.reads}
    for buffer in [buffer for buffer in same if buffer in read]:
        pointers.of_buffers[buffer] = pointers.words(replace(same[buffer], offset=0))
    return launches


def _allocate_temporaries(launches: Sequence[Launch], pointers: _PointerTable) -> int:
    """Lays the temporaries out in the worker's memory, and returns the bytes that they take."""
    end = 0
    for buffer in (view.buffer for launch in launches for view in launch.writes):
        if buffer not in pointers.of_buffers:
            pointers.of_buffers[buffer] = pointers.OWN_MEMORY, end
            end += round_up(buffer.nbytes, CACHE_LINE)
    return end
