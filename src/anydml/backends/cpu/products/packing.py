"""Packs weights into panels for the micro-kernel: once for constants, and otherwise at each dispatch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, prefetch
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import compute_type
from anydml.ir.matmul import is_transposed
from anydml.ir.view import View, temporary

ROWS_AHEAD = 16


@dataclass(frozen=True)
class PackWeights(Kernel):
    """packed[panel, k, vector, lane] = weights[gate, unit, k] in the compute type.

    Lanes past the last unit are left as they are. Their results are never stored.
    """

    source: Access
    is_transposed: bool  # the source's units lie side by side already, so `source` runs along them and not along k

    def emit_task(self, f: Function, task: Task) -> None:
        lanes, vector_bytes = f.target.lanes(self.source.dtype), f.target.vector_bytes
        panels, depth, vectors, units, panel_units, vector_units = task.integers("sizes")
        gate_stride, unit_stride, depth_stride = task.integers("strides")
        source, packed, line_bytes = task.pointer("source"), task.pointer("packed"), vectors * vector_bytes

        def each_vector() -> Iterator[tuple[Value, Value, Value]]:
            """Where it starts in the source and in the panels, and how many units are left from there."""
            for panel in f.range(*task.share(panels)):
                for vector in f.range(0, vectors):
                    first_unit = panel * panel_units + vector * vector_units
                    first = source + vector * gate_stride + first_unit * unit_stride
                    yield first, packed + panel * depth * line_bytes + vector * vector_bytes, units - first_unit

        if self.is_transposed:
            for k in f.range(0, depth):
                for first, place, left in each_vector():
                    prefetch(first + (k + ROWS_AHEAD) * depth_stride)
                    f.store(place + k * line_bytes, self.source.load(first + k * depth_stride, lanes, None, left))
            return
        for first, place, left in each_vector():
            weights = Matrix(self.source, first, unit_stride, depth_stride, panel_units * unit_stride)
            lines = Matrix(Access(compute_type(self.source.dtype)), place, line_bytes)
            copy_transposed(weights, lines, left.minimum(lanes), depth, lanes)


@dataclass(frozen=True)
class Packed:
    """Weights and biases as the micro-kernel takes them, with the launches that make them."""

    weights: View  # (panels, depth, vectors, lanes)
    bias: Argument  # (panels, vectors, lanes)
    launches: list[Launch]

    @property
    def views(self) -> tuple[View, ...]:
        return tuple(launch.outputs[0] for launch in self.launches)


def pack(weights: View, bias: View | None, vectors: int, target: Target, threads: int) -> Packed:
    """Weights (units, depth) give panels of neighbouring vectors; (vectors, units, depth) one vector of each gate."""
    launches = [_launch(weights, vectors, target, threads)]
    packed = launches[0].outputs[0]
    if bias is None:
        return Packed(packed, np.zeros(packed[:, 0].count, packed.dtype), launches)
    launches.append(_launch(bias[(*[slice(None)] * len(bias.sizes), None)], vectors, target, threads))
    return Packed(packed, launches[1].outputs[0], launches)


def _launch(source: View, vectors: int, target: Target, threads: int) -> Launch:
    lanes, (units, depth) = target.lanes(source.dtype), source.sizes[-2:]
    if len(source.sizes) == 3:
        panel_units, vector_units = lanes, 0
    else:
        source, panel_units, vector_units = source[(None,)], vectors * lanes, lanes
    panels = ceil_div(units, panel_units)
    packed = temporary(f"packed {source.buffer.name}", compute_type(source.dtype), (panels, depth, vectors, lanes))
    nanoseconds = 40 * panels * vectors * ceil_div(depth, lanes)
    tasks, share = split_work(panels, nanoseconds, threads)
    arguments: dict[str, Argument | list[int]] = {
        "source": source,
        "packed": packed,
        "sizes": [panels, depth, vectors, units, panel_units, vector_units],
        "strides": byte_strides(source, range(3)),
        "share": share,
    }
    summary = f"packs {source.buffer.name}, which is done only once where it is a constant"
    kernel = PackWeights(Access.along(source, -2 if is_transposed(source) else -1), is_transposed(source))
    return Launch(kernel, arguments, (source,), (packed,), tasks, nanoseconds, threads=threads, summary=summary)
