"""The kernel for a chain of convolutions. A task runs the usual kernels of each in turn, on one band of one image.

Bands of one shape share their launches, and differ only in where their views start.
"""

import textwrap
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.values import I64, POINTER, VOID
from anydml.backends.cpu.convolution import select_convolution
from anydml.backends.cpu.convolution.row_tiles import DepthFirstGroup, narrowed
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import round_up
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import SPATIAL, channels_last_order
from anydml.ir.plan import changing_buffers
from anydml.ir.printer import describe
from anydml.ir.view import COUNTER, Buffer, View, temporary

STEP_WORDS = 3  # the places of a kernel and of its arguments, and its number of tasks


@dataclass(frozen=True)
class DepthFirstTiling(Kernel):
    """It gives its kernels a table of buffers of its own, whose *places* move with the image and the band."""

    def emit_task(self, f: Function, task: Task) -> None:
        places, bands, memory_offset = task.integers("extents")
        image, band = task.number // bands, task.pointer("bands") + 24 * (task.number % bands)
        first_step, end_step, row = (f.load(I64, band + 8 * word) for word in range(3))
        buffers, strides = task.worker_memory(), task.pointer("strides")
        for place in f.range(0, places):
            by_image, by_row = (f.load(I64, strides + 16 * place + 8 * word) for word in range(2))
            f.store(buffers + 8 * place, task.pointer("places", place) + image * by_image + row * by_row)
        f.store(buffers + 8 * _Places.OWN_MEMORY, buffers + memory_offset)
        for step in f.range(first_step, end_step):
            words = task.pointer("steps") + 8 * STEP_WORDS * step
            kernel, arguments = (f.load(POINTER, buffers + 8 * f.load(I64, words + 8 * word)) for word in range(2))
            for number in f.range(0, f.load(I64, words + 16)):
                f.call(kernel, VOID, arguments, buffers, number, 0, 0)


class _Places:
    """What the kernels of all bands point to. Each is an argument, with its bytes for each image and each last row."""

    NULL, OWN_MEMORY = 0, 1

    def __init__(self) -> None:
        self.starts: list[Argument] = [0, 0]
        self.strides: list[Sequence[int]] = [(0, 0), (0, 0)]
        self.of_buffers: dict[Buffer, tuple[int, int]] = {COUNTER: (self.NULL, 0)}  # with an offset in bytes

    def add(self, start: Argument, strides: Sequence[int] = (0, 0)) -> int:
        self.starts.append(start)
        self.strides.append(strides)
        return len(self.starts) - 1

    def moving(self, view: View, step: int) -> View:
        """A stand-in for a view that moves so many rows with each row of the chain's result."""
        by_image, by_row = byte_strides(view, [0, SPATIAL])
        self.of_buffers[buffer := replace(view.buffer)] = self.add(view, (by_image, by_row * step)), 0
        return replace(view, buffer=buffer, offset=0)

    def words(self, argument: Argument) -> tuple[int, int]:
        if not isinstance(argument, View):
            return (self.NULL, argument) if isinstance(argument, int | np.integer) else (self.add(argument), 0)
        if argument.buffer not in self.of_buffers:
            self.of_buffers[argument.buffer] = self.add(replace(argument, offset=0)), 0
        place, start = self.of_buffers[argument.buffer]
        return place, start + argument.offset * argument.dtype.itemsize

    def step(self, launch: Launch) -> list[int]:
        words = [self.words(value) for values in launch.listed_arguments.values() for value in values]
        return [self.add(launch.units[0]), self.add(np.array(words, np.int64)), launch.tasks]


def launch_depth_first(chain: DepthFirstGroup, target: Target, threads: int) -> Iterator[Launch]:
    places, bands, ran, memory = _Places(), [], [], 0
    steps: list[list[int]] = []
    shapes: dict[Hashable, tuple[int, int, int, list[Launch]]] = {}
    shared: dict[Hashable, Launch] = {}
    for band in chain.bands:
        parts = list(map(narrowed, chain.convolutions, band, band[1:]))
        if (shape := (*map(len, band), *(part.window_axes for part in parts))) not in shapes:
            launches = _launches(_detached(parts, places), target, places, shared)
            memory = max(memory, _place_temporaries(launches, places))
            shapes[shape] = len(steps), len(steps) + len(launches), band[-1].start, launches
            steps += map(places.step, launches)
        first_step, end_step, first_row, launches = shapes[shape]
        bands.append([first_step, end_step, band[-1].start - first_row])
        ran += launches

    first, last = chain.convolutions[0], chain.convolutions[-1]
    images, table_bytes = last.target.sizes[0], round_up(8 * len(places.starts), CACHE_LINE)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "extents": [len(places.starts), len(bands), table_bytes],
        "bands": np.array(bands, np.int64),
        "steps": np.array(steps, np.int64),
        "strides": np.array(places.strides, np.int64),
        # A round number of them, so that chains share their code.
        "places": places.starts + [0] * (-len(places.starts) % 128),
    }
    loads = (view for convolution in chain.convolutions for view in convolution.epilogue.loads)
    read = {view.buffer for view in places.starts if isinstance(view, View)}
    weights = (launch.outputs[0] for launch in shared.values() if launch.outputs[0].buffer in read)
    described = textwrap.indent("\n".join(map(describe, chain.convolutions)), "  ")
    yield from shared.values()
    yield Launch(
        DepthFirstTiling(),
        arguments,
        (first.source, *weights, *loads),
        (last.target,),
        images * len(bands),
        images * sum(launch.nanoseconds for launch in ran),
        threads=threads,
        worker_bytes=table_bytes + memory,
        flops=images * sum(launch.flops for launch in ran),
        summary=f"in {len(bands)} bands of each image:\n{described}",
    )


def _detached(parts: Sequence[Convolution], places: _Places) -> list[Convolution]:
    """With temporaries for the edges between them, and stand-ins for the other images."""
    detached: list[Convolution] = []
    step, result = 1, places.moving(parts[-1].target, 1)
    for part in reversed(parts):
        loads = tuple(places.moving(view, step) for view in part.epilogue.loads)
        step, source = step * part.window_axes[0].stride, part.source
        if part is parts[0]:
            source = places.moving(source, step)
        else:
            source = temporary(source.buffer.name, source.dtype, source.sizes, channels_last_order(source))
        result = result.merge(1).split(1, *part.target.sizes[1:SPATIAL])
        detached.insert(0, replace(part, source=source, target=result, epilogue=replace(part.epilogue, loads=loads)))
        result = source
    return detached


def _launches(
    parts: Sequence[Convolution], target: Target, places: _Places, shared: dict[Hashable, Launch]
) -> list[Launch]:
    """Those that a band runs. The others prepare weights, and are `shared` with any band that wants them alike."""
    launches = [launch for part in parts for launch in select_convolution(part, target, 1)]
    moving, same = changing_buffers(launches, tuple(part.source.buffer for part in parts)), dict[Buffer, View]()
    for launch in (launch for launch in launches if launch.outputs[0].buffer not in moving):
        reads = tuple(replace(view, buffer=same.get(view.buffer, view).buffer) for view in launch.reads)
        (output,) = launch.outputs
        same[output.buffer] = shared.setdefault((launch.kernel, reads, output.sizes, output.strides), launch).outputs[0]
    launches = [launch for launch in launches if launch.outputs[0].buffer in moving]
    for buffer in same.keys() & {view.buffer for launch in launches for view in launch.reads}:
        places.of_buffers[buffer] = places.words(replace(same[buffer], offset=0))
    return launches


def _place_temporaries(launches: Sequence[Launch], places: _Places) -> int:
    """In the worker's memory. Returns the bytes that they take."""
    end = 0
    for buffer in (view.buffer for launch in launches for view in launch.writes):
        if buffer not in places.of_buffers:
            places.of_buffers[buffer] = places.OWN_MEMORY, end
            end += round_up(buffer.nbytes, CACHE_LINE)
    return end
