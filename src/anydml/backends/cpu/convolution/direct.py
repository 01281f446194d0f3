"""Direct NCHW convolution, for few outputs to a group, as in the last layer of a network that makes an image.

So few outputs would leave most lanes of a matmul idle, so here vectors run along the rows of padded planes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.argument_tables import grid_offsets
from anydml.backends.cpu.codegen.function import Function, Variable
from anydml.backends.cpu.codegen.memory import vector_type
from anydml.backends.cpu.codegen.values import I64, Type, Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.products.epilogue import VectorEpilogue
from anydml.backends.cpu.products.microkernel import K_BLOCK, product_nanoseconds
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div
from anydml.core.tensor import DType
from anydml.ir.convolution import Convolution
from anydml.ir.decompositions.convolutions import CHANNELS, SPATIAL

MAX_VECTORS = 8  # each needs a register for its address


@dataclass(frozen=True)
class DirectConvolution(Kernel):
    """A tile is a few vectors of a row, for all the outputs of a group. At the row's end, the vectors overlap."""

    dtype: DType
    outputs: int
    vectors: int
    epilogue: VectorEpilogue

    def emit_task(self, f: Function, task: Task) -> None:
        row_count, width = task.integers("extents")
        lanes = f.target.lanes(self.dtype)
        starts = task.pointers("views")
        steps = task.integers("lane_strides")
        strides = task.table("strides", len(starts))
        span = task.share(row_count)
        for _, (source, weights, *results) in walk_grid(f, task.integers("sizes"), starts, strides, span):
            for first in f.range(0, width, self.vectors * lanes):
                columns = [(first + vector * lanes).minimum(width - lanes) for vector in range(self.vectors)]
                self._accumulate(f, task, [source + column * self.dtype.itemsize for column in columns], weights)
                for output in f.range(0, self.outputs):
                    rows = [row + output * by for row, by in zip(results, task.integers("by_output"), strict=True)]
                    for vector, column in enumerate(columns):
                        sums = f.load(
                            vector_type(self.dtype, lanes), self._accumulator_address(f, task, output, vector)
                        )
                        self.epilogue.emit(sums, rows, column, steps)

    def _accumulator_address(self, f: Function, task: Task, output: Value | int, vector: int) -> Value:
        return task.worker_memory() + (output * self.vectors + vector) * f.target.vector_bytes

    def _accumulate(self, f: Function, task: Task, pixels: Sequence[Value], weights: Value) -> None:
        terms = task.integer("terms")
        offsets = task.pointer("offsets")
        size = self.dtype.itemsize
        type = vector_type(self.dtype, f.target.lanes(self.dtype))
        for start in f.range(0, terms, K_BLOCK):
            sums: list[list[Variable]] = [
                [f.variable(f.constant(0, type)) for _ in pixels] for _ in range(self.outputs)
            ]
            for term in f.range(start, (start + K_BLOCK).minimum(terms)):
                offset = f.load(I64, offsets + 8 * term)
                values = [f.load(type, pixel + offset) for pixel in pixels]
                for output, own in enumerate(sums):
                    weight = f.load(Type(type.element), weights + (term * self.outputs + output) * size)
                    for total, value in zip(own, values, strict=True):
                        total.value = value.multiply_add(weight.splat(type.lanes), total.value)
            for output, own in enumerate(sums):
                for vector, total in enumerate(own):
                    address = self._accumulator_address(f, task, output, vector)
                    f.store(address, f.load(type, (start > 0).select(address, f.zeros(type.nbytes))) + total.value)


def suits_direct(convolution: Convolution, target: Target) -> bool:
    _, outputs, _, *taps = convolution.weights.sizes
    last = convolution.window_axes[-1]
    lanes = target.lanes(convolution.accumulator_type)
    width = convolution.target.sizes[-1] // last.spacing
    if convolution.is_integral or last.stride != 1 or width < lanes:
        return False
    if math.prod(taps) > 1:
        return 2 * outputs <= lanes
    return outputs <= lanes and width >= 2 * lanes and is_planar_product(convolution)


def is_planar_product(convolution: Convolution) -> bool:
    """Whether it is a 1 x 1 convolution from planes to planes, which needs no staging. A matmul would pack the planes.

    Both add one K-block in the same order, so here the target's layout may decide between them.
    """
    source, result, weights = convolution.source, convolution.target, convolution.weights
    if convolution.has_non_constant_weights or source.dtype != convolution.accumulator_type:
        return False
    if any((axis.start, axis.stride, axis.spacing) != (0, 1, 1) for axis in convolution.window_axes):
        return False
    is_pointwise = math.prod(weights.sizes[SPATIAL:]) == 1 and source.sizes[SPATIAL:] == result.sizes[SPATIAL:]
    return is_pointwise and weights.sizes[CHANNELS] <= K_BLOCK and source.strides[-1] == result.strides[-1] == 1


def launch_direct(convolution: Convolution, target: Target, threads: int) -> Launch:
    """The convolution has no spacing, and reads only inside the source's rows. The weights have their outputs last."""
    source = convolution.source
    weights = convolution.weights
    result = convolution.target
    window_axes = convolution.window_axes
    outputs = weights.sizes[1]
    width = result.sizes[-1]
    lanes = target.lanes(source.dtype)
    max_vectors = min((target.registers - 1) // (outputs + 1), MAX_VECTORS)
    vectors = ceil_div(row_vectors := ceil_div(width, lanes), ceil_div(row_vectors, max_vectors))
    by_image, by_group, by_channel, *by_pixel = byte_strides(source, range(len(source.sizes)))
    by_tap = [
        by_channel,
        *(step * window_axis.dilation for step, window_axis in zip(by_pixel, window_axes, strict=True)),
    ]
    terms = math.prod(weights.sizes[CHANNELS:])

    outer = [0, 1, *range(SPATIAL, len(result.sizes) - 1)]
    views = [result, *convolution.epilogue.loads]
    by_row = [step * window_axis.stride for step, window_axis in zip(by_pixel[:-1], window_axes, strict=False)]
    strides = [by_image, by_group, *by_row, 0, *byte_strides(weights, [0]), *[0] * len(by_row)]
    row_count = result.count // (outputs * width)
    nanoseconds = product_nanoseconds(outputs, row_count * width * terms, lanes)
    tasks, share = split_work(row_count, nanoseconds, threads)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "views": [source[:, :, :, *(window_axis.start for window_axis in window_axes)], weights, *views],
        "sizes": [result.sizes[axis] for axis in outer],
        "strides": strides + [stride for view in views for stride in byte_strides(view, outer)],
        "by_output": [stride for view in views for stride in byte_strides(view, [CHANNELS])],
        "lane_strides": [byte_strides(view, [-1])[0] for view in views],
        "offsets": grid_offsets(weights.sizes[CHANNELS:], by_tap),
        "terms": terms,
        "extents": [row_count, width],
        "share": share,
    }
    return Launch(
        DirectConvolution(source.dtype, outputs, vectors, VectorEpilogue.of(result, convolution.epilogue)),
        arguments,
        reads=convolution.reads,
        outputs=(result,),
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=outputs * vectors * target.vector_bytes,
        flops=2 * result.count * terms,
        summary=convolution,
    )
