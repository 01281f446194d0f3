"""Packs weights into panels for the micro-kernel: once for constants, and otherwise at each dispatch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from anydml.backends.cpu.argument_tables import zeros
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, prefetch, vector_type
from anydml.backends.cpu.codegen.transposing import Matrix, copy_transposed
from anydml.backends.cpu.codegen.values import Number, Value
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.ir.expr import compute_type
from anydml.ir.matmul import is_transposed
from anydml.ir.view import View, temporary
from anydml.symbolic import formatted

ROWS_AHEAD = 16
ROWS_AT_ONCE = 8


class PackingBlock(NamedTuple):
    """Weights to pack. Vector v of panel p starts at unit p * panel_units + v * vector_units of gate v."""

    source: Value
    packed: Value
    first_panel: Number
    end_panel: Number
    k_size: Value
    vectors: Number
    units: Value
    panel_units: Number
    vector_units: Number
    gate_stride: Number
    unit_stride: Value
    k_stride: Value


@dataclass(frozen=True)
class PackWeights(Kernel):
    """packed[panel, k, vector, lane] = weights[gate, unit, k] in the compute type, or else as they are.

    Lanes past the last unit are cleared, since stray subnormal numbers would slow the products.
    """

    source: Access
    is_transposed: bool  # the source's units lie side by side already, so `source` runs along them and not along k
    stays_narrow: bool = False  # half precision is not widened

    @classmethod
    def suiting(cls, weights: View, stays_narrow: bool = False) -> "PackWeights":
        return cls(Access.along(weights, -2 if is_transposed(weights) else -1), is_transposed(weights), stays_narrow)

    def emit_task(self, f: Function, task: Task) -> None:
        total, panels, *sizes = task.integers("sizes")
        first, end = task.share(total)
        source_bytes, packed_bytes = task.integers("batch_strides")
        for batch in f.range(first // panels, (end + panels - 1) // panels):
            source = task.pointer("source") + batch * source_bytes
            packed = task.pointer("packed") + batch * packed_bytes
            own = (first - batch * panels).maximum(0), (end - batch * panels).minimum(panels)
            self.emit_block(f, PackingBlock(source, packed, *own, *sizes, *task.integers("strides")))

    def emit_block(self, f: Function, block: PackingBlock) -> None:
        dtype = self.source.dtype if self.stays_narrow else compute_type(self.source.dtype)
        lanes = f.target.lanes(dtype)
        vector_bytes = lanes * dtype.itemsize if self.stays_narrow else f.target.vector_bytes
        panel_row_bytes = block.vectors * vector_bytes

        def each_vector() -> Iterator[tuple[Value, Value, Value]]:
            """Yields each vector's address in the source and in the panels, and how many units are left from there."""
            for panel in f.range(block.first_panel, block.end_panel):
                for vector in f.range(0, block.vectors):
                    first_unit = panel * block.panel_units + vector * block.vector_units
                    first = block.source + vector * block.gate_stride + first_unit * block.unit_stride
                    address = block.packed + panel * block.k_size * panel_row_bytes + vector * vector_bytes
                    yield first, address, block.units - first_unit

        if self.is_transposed:
            for first_k in f.range(0, block.k_size, ROWS_AT_ONCE):
                for first, address, left in each_vector():
                    for is_whole in f.either(left >= lanes):
                        for k in f.range(first_k, (first_k + ROWS_AT_ONCE).minimum(block.k_size)):
                            prefetch(first + (k + ROWS_AHEAD) * block.k_stride)
                            vector = self.source.load(
                                first + k * block.k_stride, lanes, None, None if is_whole else left
                            )
                            Access(dtype).store(address + k * panel_row_bytes, vector)
            return
        for first, address, left in each_vector():
            for k in f.range(0, (left < lanes).select(block.k_size, 0)):
                f.store(address + k * panel_row_bytes, f.constant(0, vector_type(dtype, lanes)))
            weights = Matrix(
                self.source,
                first,
                row_stride=block.unit_stride,
                column_stride=block.k_stride,
                prefetch_lead=block.unit_stride * block.panel_units,
            )
            copy_transposed(
                weights, Matrix(Access(dtype), address, panel_row_bytes), left.minimum(lanes), block.k_size, lanes
            )


@dataclass(frozen=True)
class Packed:
    """Weights and biases as the micro-kernel takes them, with the launches that make them."""

    weights: View  # (panels, K, vectors, lanes)
    bias: Argument  # (panels, vectors, lanes)
    launches: list[Launch]

    @property
    def views(self) -> tuple[View, ...]:
        return tuple(launch.outputs[0] for launch in self.launches)


def pack(
    weights: View,
    bias: View | None,
    vectors: int,
    target: Target,
    threads: int,
    together: int = 1,
    dtype: DType | None = None,
) -> Packed:
    """Packs weights and their bias.

    Weights of sizes (units, K) give panels of neighbouring vectors. Weights of sizes (vectors, units, K) give panels
    with one vector of each gate. Panels of zeros pad the count to a multiple of `together`, the number that are
    multiplied at once. `dtype` may keep the weights in their own type. The bias always gets the compute type.
    """
    launches = [pack_batch(weights[(None,)], vectors, target, threads, together, dtype)]
    packed = launches[0].outputs[0][0]
    if bias is None:
        return Packed(packed, zeros(packed[:, 0].count, compute_type(packed.dtype)), launches)
    column = bias[(None, *[slice(None)] * len(bias.sizes), None)]
    launches.append(pack_batch(column, vectors, target, threads, together))
    return Packed(packed, launches[1].outputs[0], launches)


def pack_batch(
    source: View, vectors: int, target: Target, threads: int, together: int = 1, dtype: DType | None = None
) -> Launch:
    """Packs as `pack` does, with a first axis for the batch. The output is (batch, panels, K, vectors, lanes)."""
    lanes = target.lanes(source.dtype)
    batch = source.sizes[0]
    units, k_size = source.sizes[-2:]
    if len(source.sizes) == 4:
        panel_units = lanes
        vector_units = 0
    else:
        source = source[:, None]
        panel_units = vectors * lanes
        vector_units = lanes
    panels = round_up(ceil_div(units, panel_units), together)
    dtype = dtype or compute_type(source.dtype)
    packed = temporary(formatted("packed {}", source.buffer.name), dtype, (batch, panels, k_size, vectors, lanes))
    nanoseconds = 40 * batch * panels * vectors * ceil_div(k_size, lanes)
    tasks, share = split_work(batch * panels, nanoseconds, threads)
    arguments: dict[str, Argument | list[int]] = {
        "source": source,
        "packed": packed,
        "sizes": [batch * panels, panels, k_size, vectors, units, panel_units, vector_units],
        "batch_strides": [*byte_strides(source, [0]), *byte_strides(packed, [0])],
        "strides": byte_strides(source, range(1, 4)),
        "share": share,
    }
    summary = formatted("packs {}, which is done only once where it is a constant", source.buffer.name)
    kernel = PackWeights.suiting(source, stays_narrow=dtype != compute_type(dtype))
    return Launch(
        kernel,
        arguments,
        reads=(source,),
        outputs=(packed,),
        tasks=tasks,
        nanoseconds=nanoseconds,
        threads=threads,
        summary=summary,
    )
