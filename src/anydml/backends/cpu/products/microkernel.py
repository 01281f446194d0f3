"""The one place where matrices are multiplied: some rows by one panel of packed weights.

A panel holds, for each k in turn, a few vectors of weights. A tile of rows keeps its sums in registers while the panel
streams past, so each weight that is loaded serves every row. Limited by multiply-adds from about three rows up, and
below that by how fast the cache delivers the panel. Each sum runs in the same order whatever tile it falls in.

An element of int32 holds four bytes where the processor multiplies those, or else two int16. All their products join
its sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function, Module, Variable
from anydml.backends.cpu.codegen.memory import prefetch_vectors, vector_type
from anydml.backends.cpu.codegen.values import I64, POINTER, VOID, Number, Type, Value
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType

DEPTH_BLOCK = 256  # products summed in a register before they join the total, which bounds the rounding error
PREFETCH_BYTES = 4096  # chosen by the batch-16 GRU on Zen 4
UNROLL, UNROLLED_SUMS = 4, 9  # chosen by the batched GRUs on Zen 3
TILE_ROWS = (1, 2, 3, 4, 6, 8)  # each is compiled, so those that two others make up well are left out


def tile_rows(target: Target, vectors: int) -> int:
    """Registers must hold the sums, a row of the panel and one broadcast element."""
    return max(rows for rows in TILE_ROWS if (rows + 1) * vectors + 1 <= target.registers)


def panel_vectors(target: Target, columns: int, lanes: int) -> int:
    """Of the widths whose tiles fill the registers, that which leaves the fewest lanes idle."""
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
    return 0.3 * max(rows, 2) * weights / lanes


@dataclass(frozen=True)
class MicroKernel(Unit):
    dtype: DType
    vectors: int
    is_indexed: bool = False  # a table says where each element lies in its row, as for the windows of a convolution
    panels: int = 1  # several serve single rows, whose few sums would each wait on its last multiply-add

    def emit(self, module: Module) -> None:
        tables = [POINTER] * self.is_indexed
        f = module.function("main", VOID, POINTER, POINTER, I64, POINTER, POINTER, I64, I64, I64, *tables)
        sources, targets, count, panel, bias, depth, offset, vector_stride = f.parameters[:8]
        most = tile_rows(f.target, self.vectors) if self.panels == 1 else 1
        sizes, done = [rows for rows in TILE_ROWS if rows <= most], f.variable(0)
        with f.loop() as tiles:
            left = count - done.value
            tiles.leave_if(left <= 0)
            size = f.constant(1)
            for rows in sizes[1:]:  # the largest that leaves no single row, which would wait on its weights
                size = (left.equals(rows) | (left > rows + 1)).select(rows, size)
            for rows in f.switch(size, sizes):
                a, c = (
                    [f.load(POINTER, table + 8 * (done.value + row)) for row in range(rows)]
                    for table in (sources, targets)
                )
                places = [[row + offset + vector * vector_stride for vector in range(self.vectors)] for row in c]
                shifts = range(self.panels)
                places = [[place + n * f.target.vector_bytes for n in shifts for place in row] for row in places]
                self._emit_tile(f, a, places, panel, bias, depth)
            done.value += size

    def _emit_tile(
        self, f: Function, rows: Sequence[Value], places: list[list[Value]], panel: Value, bias: Value, depth: Value
    ) -> None:
        type = vector_type(self.dtype, f.target.lanes(self.dtype))
        has_bias, line_bytes = bias.convert("ptrtoint", "i64") > 0, self.vectors * type.nbytes
        starts = [panel, *(panel + depth * (number * line_bytes) for number in range(1, self.panels))]
        unroll = _unroll(f.target, len(rows) * self.vectors)
        for first in f.range(0, depth, DEPTH_BLOCK):
            sums = [[f.variable(f.constant(0, type)) for _ in row] for row in places]
            end = (first + DEPTH_BLOCK).minimum(depth)
            rest = first
            if unroll > 1:
                rest = end - end % unroll
                for k in f.range(first, rest, unroll):
                    self._emit_turn(f, rows, sums, starts, k, unroll)
            for k in f.range(rest, end):
                self._emit_turn(f, rows, sums, starts, k, 1)
            for row_places, own in zip(places, sums, strict=True):
                for vector, (place, total) in enumerate(zip(row_places, own, strict=True)):
                    so_far = (first.equals(0) & has_bias).select(bias + vector * type.nbytes, place)
                    f.store(place, f.load(type, so_far) + total.value)

    def _emit_turn(
        self, f: Function, rows: Sequence[Value], sums: list[list[Variable]], panels: list[Value], k: Value, steps: int
    ) -> None:
        type, size = vector_type(self.dtype, f.target.lanes(self.dtype)), self.dtype.itemsize
        line_bytes = self.vectors * type.nbytes
        lines = [start + k * line_bytes for start in panels]
        if len(rows) > 2:
            prefetch_vectors(lines[0] + PREFETCH_BYTES, steps * line_bytes, _prefetch_level(f.target))
        for step in range(steps):
            parts = range(step * line_bytes, (step + 1) * line_bytes, type.nbytes)
            weights = [f.load(type, line + part) for line in lines for part in parts]
            offset = f.load(I64, f.parameters[-1] + 8 * k + 8 * step) if self.is_indexed else k * size + step * size
            for row, own in zip(rows, sums, strict=True):
                element = f.load(Type(type.element), row + offset).splat(type.lanes)
                for total, weight in zip(own, weights, strict=True):
                    total.value = multiply_add(element, weight, total.value)


def multiply_add(a: Value, b: Value, total: Value) -> Value:
    if a.type.is_float:
        return a.multiply_add(b, total)
    f = a.function
    if f.target.multiplies_bytes:
        quads = (_reinterpreted(x, Type("i8", a.type.nbytes)) for x in (a, b))
        return f.call(f"llvm.x86.avx512.vpdpbusd.{8 * a.type.nbytes}", a.type, total, *quads)
    if not f.target.is_x86:
        return total + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16)
    halves = Type("i16", 2 * a.type.lanes)
    name = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}[halves.nbytes]
    return total + f.call(f"llvm.x86.{name}", a.type, _reinterpreted(a, halves), _reinterpreted(b, halves))


def _reinterpreted(x: Value, type: Type) -> Value:
    return x.function.emit(type, f"bitcast {x} to {type}")


def multiply(
    code: Value,
    sources: Value,
    targets: Value,
    count: Value,
    panel: Value,
    bias: Value,
    depth: Value,
    offset: Number,
    vector_stride: Number,
    *offsets: Value,
) -> None:
    """Calls a micro-kernel on `count` rows, whose addresses the tables `sources` and `targets` list.

    Vector v of a row's result goes to its target plus `offset` plus v * `vector_stride`, in bytes. Where `bias`
    is null, the result is added to what is there. An indexed micro-kernel also takes its table of `offsets`.
    Where it takes several panels, each follows the last in the weights and the bias, and lands one vector further on.
    """
    code.function.call(code, VOID, sources, targets, count, panel, bias, depth, offset, vector_stride, *offsets)
