"""The GEMM micro-kernel for shapes that are known only at run time: some rows by one panel of packed weights.

`PackedMatmul`, `Recurrence` and `FusedAttention` call it through a pointer. The shape-specialised kernels inline
`register_tile` instead, and both are built on `inner_loop`.

A panel has a row for each k, of a few vectors of weights. A tile of rows keeps its sums in registers while the panel
streams past, so each weight that is loaded serves every row. It is limited by multiply-adds from about three rows up,
and below that by how fast the cache delivers the panel. Each sum runs in the same order whatever tile it falls in.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function, Module, Variable
from anydml.backends.cpu.codegen.memory import Access, prefetch, prefetch_vectors, vector_type
from anydml.backends.cpu.codegen.values import I64, POINTER, VOID, Number, Value
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.products.inner_loop import add_outer_product, fits_registers
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.symbolic import larger, one_instruction

K_BLOCK = 256  # products summed in a register before they join the total, which bounds the rounding error
PREFETCH_BYTES = 4096  # chosen by the batch-16 GRU on Zen 4
# Tiles with at least UNROLLED_SUMS accumulators are unrolled. Both were chosen by the batched GRUs on Zen 3.
UNROLL = 4
UNROLLED_SUMS = 9
# Each height is compiled, so heights that two others add up to well are left out.
TILE_ROWS = (1, 2, 3, 4, 6, 8)
MIN_TILE_ROWS = 3  # below this, a tile waits on its weights


@one_instruction
@functools.cache
def tile_rows(target: Target, vectors: int) -> int:
    """The height of the tallest tile that fits the registers. A single row needs none for its weights."""
    return max(rows for rows in TILE_ROWS if rows == 1 or fits_registers(target, rows, vectors))


@one_instruction
def panel_vectors(target: Target, columns: int, lanes: int) -> int:
    """A panel's width in vectors: of the widths whose tiles fill the registers, the one with the fewest idle lanes."""
    if columns <= 2 * lanes:
        return ceil_div(columns, lanes)
    choices = (3, 4) if target.registers > 16 else (3, 2)
    return min(choices, key=lambda vectors: round_up(columns, vectors * lanes))


def _prefetch_level(target: Target) -> int:
    """The batch-16 GRU chose L1 on a Skylake Xeon, and L2 on Zen 4."""
    return 1 if target.is_intel else 2


def _unroll(target: Target, sums: int) -> int:
    """With few registers a step is short, so the loop's own instructions count. Each unrolled tile slows compiling."""
    return UNROLL if target.registers <= 16 and sums >= UNROLLED_SUMS else 1


def product_nanoseconds(rows: int, weights: int, lanes: int) -> float:
    return 0.3 * larger(rows, 2) * weights / lanes


@dataclass(frozen=True)
class MicroKernel(Unit):
    dtype: DType
    vectors: int
    is_indexed: bool = False  # a table says where each element lies in its row, as for the windows of a convolution
    # Few rows take several panels at once, since their few sums would each wait for their last multiply-add.
    panels: int = 1
    has_one_row: bool = False  # so no taller tile is compiled
    prefetches: bool = False  # it prefetches what the caller needs next as it goes, since a burst would stall the core
    is_in_l2: bool = False  # the panel is there already, so prefetches would only take the place of loads
    narrow: DType | None = None  # the type of half-precision weights, which are widened as they are loaded

    def emit(self, module: Module) -> None:
        extras = [POINTER, I64] * self.prefetches + [POINTER] * self.is_indexed
        f = module.function("main", VOID, POINTER, POINTER, I64, POINTER, POINTER, I64, I64, I64, *extras)
        sources, targets, count, panel, bias, k_size, offset, vector_stride = f.parameters[:8]
        max_rows = 1 if self.has_one_row else tile_rows(f.target, self.vectors * self.panels)
        sizes = [rows for rows in TILE_ROWS if rows <= max_rows]
        done = f.variable(0)
        upcoming = f.variable(f.parameters[8]) if self.prefetches else None
        with f.loop() as tiles:
            left = count - done.value
            tiles.leave_if(left <= 0)
            size = f.constant(1)
            for rows in sizes[1:]:  # the largest that leaves no tile so low that it would wait on its weights
                size = (left.equals(rows) | (left >= rows + max(min(rows - 1, MIN_TILE_ROWS), 2))).select(rows, size)
            for rows in f.switch(size, sizes):
                a, c = (
                    [f.load(POINTER, table + 8 * (done.value + row)) for row in range(rows)]
                    for table in (sources, targets)
                )
                addresses = [[row + offset + vector * vector_stride for vector in range(self.vectors)] for row in c]
                shifts = range(self.panels)
                addresses = [
                    [address + n * f.target.vector_bytes for n in shifts for address in row] for row in addresses
                ]
                self._emit_tile(f, a, addresses, panel, bias, k_size, upcoming)
            done.value += size

    def _emit_tile(
        self,
        f: Function,
        rows: Sequence[Value],
        addresses: list[list[Value]],
        panel: Value,
        bias: Value,
        k_size: Value,
        upcoming: Variable | None,
    ) -> None:
        type = vector_type(self.dtype, f.target.lanes(self.dtype))
        has_bias = bias.convert("ptrtoint", "i64") > 0
        panel_row_bytes = self.vectors * type.lanes * (self.narrow or self.dtype).itemsize
        starts = [panel, *(panel + k_size * (number * panel_row_bytes) for number in range(1, self.panels))]
        unroll = _unroll(f.target, len(rows) * self.vectors)
        for first in f.range(0, k_size, K_BLOCK):
            sums = [[f.variable(f.constant(0, type)) for _ in row] for row in addresses]
            end = (first + K_BLOCK).minimum(k_size)
            rest = first
            if unroll > 1:
                rest = end - end % unroll
                for k in f.range(first, rest, unroll):
                    self._emit_iteration(f, rows, sums, starts, k, unroll, upcoming)
            for k in f.range(rest, end):
                self._emit_iteration(f, rows, sums, starts, k, 1, upcoming)
            for row_addresses, own in zip(addresses, sums, strict=True):
                for vector, (address, total) in enumerate(zip(row_addresses, own, strict=True)):
                    so_far = (first.equals(0) & has_bias).select(bias + vector * type.nbytes, address)
                    f.store(address, f.load(type, so_far) + total.value)

    def _emit_iteration(
        self,
        f: Function,
        rows: Sequence[Value],
        sums: list[list[Variable]],
        panels: list[Value],
        k: Value,
        steps: int,
        upcoming: Variable | None,
    ) -> None:
        lanes = f.target.lanes(self.dtype)
        size = self.dtype.itemsize
        access = Access(self.narrow or self.dtype)
        vector_bytes = lanes * access.dtype.itemsize
        panel_row_bytes = self.vectors * vector_bytes
        panel_rows = [start + k * panel_row_bytes for start in panels]
        level = _prefetch_level(f.target)
        if len(rows) > 2 and (level == 1 or not self.is_in_l2):
            for panel_row in panel_rows:
                prefetch_vectors(panel_row + PREFETCH_BYTES, steps * panel_row_bytes, level)
        if upcoming:
            prefetch(upcoming.value)
            upcoming.value += f.parameters[9] * steps
        for step in range(steps):
            parts = range(step * panel_row_bytes, (step + 1) * panel_row_bytes, vector_bytes)
            weights = [access.load(panel_row + part, lanes) for panel_row in panel_rows for part in parts]
            offset = f.load(I64, f.parameters[-1] + 8 * k + 8 * step) if self.is_indexed else k * size + step * size
            add_outer_product(sums, (row + offset for row in rows), weights)


def multiply(
    code: Value,
    sources: Value,
    targets: Value,
    *,
    count: Value,
    panel: Value,
    bias: Value,
    k_size: Value,
    offset: Number,
    vector_stride: Number,
    upcoming: Sequence[Value] = (),
    offsets: Sequence[Value] = (),
) -> None:
    """Calls a micro-kernel on `count` rows, whose addresses the tables `sources` and `targets` list.

    Vector v of a row's result goes to its target plus `offset` plus v * `vector_stride`, in bytes. Where `bias`
    is null, the result is added to what is there. An indexed micro-kernel also takes its table of `offsets`.
    Where it takes several panels, each follows the last in the weights and the bias, and lands one vector further on.
    Where it prefetches, `upcoming` has the first address, and how many bytes to advance for each k of each tile.
    """
    arguments = sources, targets, count, panel, bias, k_size, offset, vector_stride, *upcoming, *offsets
    code.function.call(code, VOID, *arguments)
