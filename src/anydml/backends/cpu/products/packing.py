"""Packs weights into panels for the micro-kernel: once for constants, and otherwise at each dispatch."""

from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import compute_type
from anydml.ir.view import View, temporary

MATMUL_VECTORS = 3


@dataclass(frozen=True)
class PackWeights(Kernel):
    """packed[panel, k, vector, lane] = weights[gate, unit, k] in the compute type.

    Lanes past the last unit are left as they are. Their results are never stored.
    """

    source: Access

    def emit_task(self, f: Function, task: Task) -> None:
        lanes = f.target.lanes(self.source.dtype)
        panels, depth, vectors, units, panel_units, vector_units = task.integers("sizes")
        gate_stride, unit_stride, depth_stride = task.integers("strides")
        source, packed = task.pointer("source"), task.pointer("packed")
        packed_access, line_bytes = Access(compute_type(self.source.dtype)), vectors * f.target.vector_bytes
        for panel in f.range(*task.share(panels)):
            for vector in f.range(0, vectors):
                first_unit = panel * panel_units + vector * vector_units
                first = source + vector * gate_stride + first_unit * unit_stride
                weights = Matrix(self.source, first, unit_stride, depth_stride, panel_units * unit_stride)
                lines = Matrix(
                    packed_access, packed + panel * depth * line_bytes + vector * f.target.vector_bytes, line_bytes
                )
                copy_transposed(weights, lines, (units - first_unit).minimum(lanes), depth, lanes)


@dataclass(frozen=True)
class Packed:
    """Weights and biases as the micro-kernel takes them, with the launches that make them."""

    weights: View  # (panels, depth, vectors, lanes)
    bias: Argument  # (panels, vectors, lanes)
    launches: list[Launch]

    @property
    def views(self) -> tuple[View, ...]:
        return tuple(launch.outputs[0] for launch in self.launches)


def pack(weights: View, bias: View | None, target: Target, threads: int) -> Packed:
    """Weights (units, depth) give panels of neighbouring vectors; (gates, units, depth) one vector of each gate."""
    launches = [_launch(weights, target, threads)]
    packed = launches[0].outputs[0]
    if bias is None:
        return Packed(packed, np.zeros(packed[:, 0].count, packed.dtype), launches)
    launches.append(_launch(bias[(*[slice(None)] * len(bias.sizes), None)], target, threads))
    return Packed(packed, launches[1].outputs[0], launches)


def _launch(source: View, target: Target, threads: int) -> Launch:
    lanes, (units, depth) = target.lanes(source.dtype), source.sizes[-2:]
    if len(source.sizes) == 3:
        vectors, panel_units, vector_units = source.sizes[0], lanes, 0
    else:
        source, vectors, panel_units, vector_units = source[(None,)], MATMUL_VECTORS, MATMUL_VECTORS * lanes, lanes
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
    kernel = PackWeights(Access.along(source, -1))
    return Launch(kernel, arguments, (source,), (packed,), tasks, nanoseconds, threads=threads, summary=summary)
