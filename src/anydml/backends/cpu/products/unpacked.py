"""The micro-kernels for a few rows by weights that are read where they lie, since packing them would not be repaid.

`Recurrence` and `UnpackedMatmul` call them through a pointer. Each fetches every weight once, so with one row it is
limited by memory. The order of a sum depends only on K, and never on the other rows and units of the call.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function, Module
from anydml.backends.cpu.codegen.memory import Access, LaneStep, prefetch_vectors, vector_type, vectors
from anydml.backends.cpu.codegen.values import I64, POINTER, VOID, Value, concatenate
from anydml.backends.cpu.jit import Unit
from anydml.backends.cpu.launch import byte_strides
from anydml.backends.cpu.products.inner_loop import fits_registers
from anydml.backends.cpu.products.microkernel import K_BLOCK
from anydml.core.tensor import DType
from anydml.ir.expr import compute_type
from anydml.ir.matmul import is_transposed
from anydml.ir.view import View
from anydml.symbolic import one_instruction

DOT_UNITS = 4  # rows of weights that are read side by side
DOT_ROWS = (1, 2, 4)  # the heights of the tiles
AXPY_VECTORS = 2  # of each row of weights. As many such rows as fill half the registers stay there while the rows pass
PREFETCH_ROWS = 8
# The cost of unpacked weights is counted in rows. These were chosen by GRUs of 16 to 1,024 units on Zen 5.
ROWS_PER_PASS = 2  # what each pass over the weights adds
PACKING_ROWS = 34  # what packing costs
K_PER_ROW = 4  # each row needs a K this much longer, or adding the lanes of its dot products costs more than packing
# Packing fewer weights takes at most 3 µs on Sapphire Rapids, which seldom repays compiling more kernels. One frame of
# a stream is the exception, since packing would be most of its time.
MIN_WEIGHTS = 1 << 14


@dataclass(frozen=True)
class UnpackedMicroKernel(Unit):
    """targets[row][n] += sum over k of sources[row][k] * weights[n, k]. Only the weights may be in half precision."""

    weights: DType

    def emit(self, module: Module) -> None:
        self.emit_body(module.function("main", VOID, POINTER, POINTER, I64, POINTER, I64, I64, I64, POINTER))

    def emit_body(self, f: Function) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class DotProducts(UnpackedMicroKernel):
    """For weights that are contiguous along K. Vectors run along K too, and their lanes are added at the end."""

    def emit_body(self, f: Function) -> None:
        sources, targets, count, weights, stride, units, k_size, _ = f.parameters
        heights = [rows for rows in DOT_ROWS if fits_registers(f.target, rows, DOT_UNITS)]
        for unit in f.range(0, units, DOT_UNITS):
            weight_rows = [weights + (unit + number).minimum(units - 1) * stride for number in range(DOT_UNITS)]
            done = f.constant(0)
            for height in reversed(heights):
                end = count - (count - done) % height
                for first in f.range(done, end, height):
                    rows, results = (
                        [f.load(POINTER, table + 8 * (first + row)) for row in range(height)]
                        for table in (sources, targets)
                    )
                    results = [row + unit * compute_type(self.weights).itemsize for row in results]
                    self._emit_tile(f, rows, weight_rows, results, k_size)
                done = end

    def _emit_tile(
        self, f: Function, rows: list[Value], weight_rows: list[Value], results: list[Value], k_size: Value
    ) -> None:
        dtype = compute_type(self.weights)
        lanes = f.target.lanes(dtype)
        for first in f.range(0, k_size, K_BLOCK * lanes):
            sums = [[f.variable(f.constant(0, vector_type(dtype, lanes))) for _ in weight_rows] for _ in rows]
            for (at,), left in vectors(f, (k_size - first).minimum(K_BLOCK * lanes), lanes):
                addresses = [row + (first + at) * self.weights.itemsize for row in weight_rows]
                loaded = [Access(self.weights).load(address, lanes, None, left) for address in addresses]
                for row, own in zip(rows, sums, strict=True):
                    factor = Access(dtype).load(row + (first + at) * dtype.itemsize, lanes, None, left)
                    for total, weight in zip(own, loaded, strict=True):
                        total.value = factor.multiply_add(weight, total.value)
            for address, own in zip(results, sums, strict=True):
                totals = _lane_totals([total.value for total in own])
                f.store(address, f.load(totals.type, address) + totals)


def _lane_totals(parts: Sequence[Value]) -> Value:
    """A vector with the sum of each part's lanes. Two parts share each shuffle and addition."""
    width = parts[0].type.lanes
    while width > 1:
        width //= 2
        pairs: list[tuple[Value, Value | None]] = [*zip(parts[::2], parts[1::2], strict=False)] or [(parts[0], None)]
        low = [lane for lane in range(parts[0].type.lanes * min(len(parts), 2)) if not lane & width]
        parts = [a.shuffle(low, b) + a.shuffle([lane + width for lane in low], b) for a, b in pairs]
    return concatenate(parts)


@dataclass(frozen=True)
class Axpy(UnpackedMicroKernel):
    """For weights that are contiguous along the units. It adds multiples of a few of their rows at a time.

    The sums of a K-block wait in the spare memory, in the order in which they are visited.
    """

    def emit_body(self, f: Function) -> None:
        _, targets, count, _, _, units, k_size, spare = f.parameters
        dtype = compute_type(self.weights)
        type = vector_type(dtype, f.target.lanes(dtype))
        most = f.target.registers // 2 // AXPY_VECTORS
        for first in f.range(0, k_size, K_BLOCK):
            for at in f.range(0, (units + type.lanes - 1) // type.lanes * count):
                f.store(spare + at * type.nbytes, f.constant(0, type))
            end = (first + K_BLOCK).minimum(k_size)
            whole = end - end % most
            for start, stop, depth in (first, whole, most), (whole, end, 1):
                for k in f.range(start, stop, depth):
                    for columns, left in vectors(f, units, type.lanes, AXPY_VECTORS):
                        self._emit_strip(f, k, depth, columns, left)
            for columns, _ in vectors(f, units, type.lanes, AXPY_VECTORS):
                for row in f.range(0, count):
                    target = f.load(POINTER, targets + 8 * row)
                    for column, address in zip(columns, self._sum_addresses(f, columns, row), strict=True):
                        result = target + column * dtype.itemsize
                        f.store(result, f.load(type, result) + f.load(type, address))

    def _sum_addresses(self, f: Function, columns: list[Value], row: Value) -> list[Value]:
        count, spare = f.parameters[2], f.parameters[-1]
        strip = spare + columns[0] * count * compute_type(self.weights).itemsize
        first = strip + row * (len(columns) * f.target.vector_bytes)
        return [first + number * f.target.vector_bytes for number in range(len(columns))]

    def _emit_strip(self, f: Function, k: Value, depth: int, columns: list[Value], left: Value | None) -> None:
        sources, _, count, weights, stride, *_ = f.parameters
        dtype = compute_type(self.weights)
        lanes = f.target.lanes(dtype)
        size = self.weights.itemsize
        starts = [weights + (k + number) * stride + columns[0] * size for number in range(depth)]
        offsets = range(0, len(columns) * lanes * size, lanes * size)
        loaded = [[Access(self.weights).load(start + at, lanes, None, left) for start in starts] for at in offsets]
        for start in starts:
            prefetch_vectors(start + PREFETCH_ROWS * stride, offsets.stop, level=1)
        for row in f.range(0, count):
            source = f.load(POINTER, sources + 8 * row) + k * dtype.itemsize
            factors = [Access(dtype, LaneStep.BROADCAST).load(source + n * dtype.itemsize, lanes) for n in range(depth)]
            for address, own in zip(self._sum_addresses(f, columns, row), loaded, strict=True):
                total = f.load(own[0].type, address)
                for factor, weight in zip(factors, own, strict=True):
                    total = factor.multiply_add(weight, total)
                f.store(address, total)


def unpacked_kernel(weights: View) -> UnpackedMicroKernel | None:
    """The micro-kernel for weights of sizes (..., units, K), unless they are contiguous along neither axis."""
    if is_transposed(weights):
        return Axpy(weights.dtype)
    return DotProducts(weights.dtype) if Access.along(weights, -1).step == LaneStep.CONTIGUOUS else None


def weight_stride(weights: View) -> int:
    """The bytes between the weights' contiguous rows."""
    return byte_strides(weights, [-1 if is_transposed(weights) else -2])[0]


def repays_packing(weights: View, passes: int, rows: int) -> bool:
    """Whether to pack weights that change at every dispatch, where each pass multiplies them by `rows` rows."""
    if weights.count < MIN_WEIGHTS and (rows > 1 or passes > 1):
        return True
    return _repays_packing(is_transposed(weights), weights.sizes[-1], passes, rows)


@one_instruction
def _repays_packing(is_axpy: bool, k_size: int, passes: int, rows: int) -> bool:
    limit = PACKING_ROWS if is_axpy else min(PACKING_ROWS, max(k_size // K_PER_ROW, 1 + ROWS_PER_PASS))
    return passes * (rows + ROWS_PER_PASS) > limit


def multiply_unpacked(
    code: Value,
    sources: Value,
    targets: Value,
    *,
    count: Value,
    weights: Value,
    stride: Value,
    units: Value,
    k_size: Value,
    spare: Value,
) -> None:
    """Calls a micro-kernel on `count` rows, whose addresses the tables `sources` and `targets` list.

    `stride` is the `weight_stride`. A target needs room for its units and a cache line more, and `spare` for all the
    targets' units in whole vectors.
    """
    code.function.call(code, VOID, sources, targets, count, weights, stride, units, k_size, spare)


def start_sums(target: Value, units: Value, dtype: DType, bias: tuple[Access, Value, Value] | None) -> None:
    """Fills a target with zeros, or with a bias, which is given as its access, its address and its stride in bytes."""
    f = target.function
    lanes = f.target.lanes(dtype)
    for (unit,), left in vectors(f, units, lanes):
        value = f.constant(0, vector_type(dtype, lanes))
        if bias:
            access, start, stride = bias
            value = access.load(access.advance(start, unit, stride), lanes, stride, left)
        f.store(target + unit * dtype.itemsize, value)
