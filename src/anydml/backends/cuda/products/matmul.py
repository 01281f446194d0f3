"""target = rows @ transposed weights + bias, one tile to a program.

Half-precision operands go to the tensor cores as they are, since their products are exact in float32. Float32
operands are split, and take three products. Nothing here depends on the outermost size, which is a sequence's length.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.indexing import Access, every, row_offset
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.splitting import (
    LONGEST_HALF_SUM,
    ROW_MAGNITUDE,
    Split,
    add_outside_tensor_cores,
    split_rows,
)
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32, FLOAT64, compute_type
from anydml.ir.matmul import Matmul
from anydml.ir.printer import describe
from anydml.ir.view import View

# Rows, columns, depth, warps, stages and registers. Chosen on an H100, by the GRU cases of the benchmark.
SMALL_TILE = (64, 64, 32, 4, 3, 128)
HALF_TILE = (128, 128, 64, 4, 3, None)
SPLIT_TILE = (128, 128, 64, 8, 3, None)
LARGE_PRODUCT = 1 << 23  # multiplications for each index of the outermost axis
PLAIN_DEPTH = 16

# Where the largest magnitudes of two rows multiply to less, what their parts lose of small elements is below 2^-24.
SAFE_MAGNITUDE = 2.0**14


def select_matmul(matmul: Matmul, target: Target, splits: dict[View, Split]) -> Iterator[Launch]:
    """`splits` supplies the operands that are already split, and collects the new ones."""
    matmul = replace(matmul, rows=_as_if_longer(matmul.rows))
    dtype, operands = matmul.rows.dtype, (matmul.rows, matmul.weights)
    for view in operands if dtype == FLOAT32 else ():
        if view not in splits:
            splits[view], launch = split_rows(view, target)
            yield launch
    is_large = math.prod(matmul.rows.sizes[1:]) * matmul.weights.sizes[0] >= LARGE_PRODUCT and dtype != FLOAT64
    large = SPLIT_TILE if dtype == FLOAT32 else HALF_TILE
    height, width, depth, warps, stages, registers = large if is_large else SMALL_TILE
    while (height + width) * depth * min(dtype.itemsize, 4) * (stages + 0.25) > target.shared_bytes:
        depth //= 2
    programs = ceil_div(math.prod(matmul.rows.sizes[:-1]), height) * ceil_div(matmul.weights.sizes[0], width)
    views = [*matmul.reads, *matmul.writes, *(splits[view].parts for view in operands if view in splits)]
    k = Builder("matmul", target, programs, warps, views)
    tile = _Tile(k, matmul, height, width)
    if dtype == FLOAT32:
        tile.emit_split(splits[matmul.rows], splits[matmul.weights], depth)
    else:
        tile.emit_direct(PLAIN_DEPTH if dtype == FLOAT64 else depth)
    yield k.launch(describe(matmul), stages=stages, registers=registers)


def _as_if_longer(view: View) -> View:
    """Gives axes of size 1 the strides of a packed tensor, so that a single step needs no kernels of its own."""
    strides = list(view.strides)
    for axis in reversed(range(len(strides) - 1)):
        if view.sizes[axis] == 1:
            strides[axis] = strides[axis + 1] * view.sizes[axis + 1]
    return replace(view, strides=tuple(strides))


class _Tile:
    def __init__(self, k: Builder, matmul: Matmul, height: int, width: int) -> None:
        self._k, self._matmul, self._shape = k, matmul, [height, width]
        count, columns = k.count(math.prod(matmul.rows.sizes[:-1])), k.integer(matmul.weights.sizes[0])
        across = k.count(ceil_div(matmul.weights.sizes[0], width))
        self._rows = k.let("rows", f"{k.program} // {across} * {height} + {k.lanes(height, 0)}")
        self._columns = k.let("columns", f"{k.program} % {across} * {width} + {k.lanes(width, 1)}")
        self._mask = every(f"{self._rows} < {count}", f"{self._columns} < {columns}")
        # Lanes past the end read the last row or column again, which is cheaper than a mask.
        self._read_rows = k.let("rows", f"tl.minimum({self._rows}, {count} - 1)")
        self._read_columns = k.let("columns", f"tl.minimum({self._columns}, {columns} - 1)")
        self._bias = matmul.bias and Access(k, k.input(matmul.bias), matmul.bias).load(self._read_columns)

    def emit_direct(self, depth: int) -> None:
        k, rows, weights = self._k, self._matmul.rows, self._matmul.weights
        length, sources = rows.sizes[-1], (k.input(rows), k.input(weights))

        def block(first: str, start: str) -> str:
            along, down = (k.let("inner", f"{first} + {k.lanes(depth, axis)}") for axis in (1, 0))
            a, b = (
                k.let("operand", f"tl.load({address}, mask={inner} < {k.integer(length)}, other=0)")
                for address, inner in (
                    (self._row_address(sources[0], rows, self._read_rows, along), along),
                    (Access(k, sources[1], weights).address(self._read_columns, down), down),
                )
            )
            return f'tl.dot({a}, {b}, {start}, input_precision="ieee", out_dtype={type_name(compute_type(rows.dtype))})'

        self._finish(self._sum(length, depth, block, in_blocks=length > LONGEST_HALF_SUM))

    def emit_split(self, rows: Split, weights: Split, depth: int) -> None:
        k, length = self._k, self._matmul.rows.sizes[-1]
        row_scales = Access(k, k.input(rows.scales), rows.scales).load(self._read_rows)
        column_scales = Access(k, k.input(weights.scales), weights.scales).load(self._read_columns)
        a, b = (Access(k, k.input(split.parts), split.parts) for split in (rows, weights))

        def block(first: str, start: str) -> str:
            along, down = (k.let("inner", f"{first} + {k.lanes(depth, axis)}") for axis in (1, 0))
            a_high, a_low = (k.let("part", f"tl.load({a.address(self._read_rows, n, along)})") for n in (0, 1))
            b_high, b_low = (k.let("part", f"tl.load({b.address(self._read_columns, n, down)})") for n in (0, 1))
            return f"tl.dot({a_high}, {b_high}, tl.dot({a_high}, {b_low}, tl.dot({a_low}, {b_high}, {start})))"

        sums = self._sum(length, depth, block, in_blocks=True)
        self._finish(k.let("sums", f"{sums} * ({row_scales} * {column_scales})"))
        # Huge values, infinities and NaN are multiplied again, on the ordinary cores.
        limit = f"{SAFE_MAGNITUDE / ROW_MAGNITUDE**2!r} / tl.sqrt(tl.cast({k.integer(length)}, tl.float32))"
        with k.block(f"if tl.max({row_scales}) * tl.max({column_scales}) >= {limit}"):
            k.barrier()
            self.emit_direct(PLAIN_DEPTH)

    def _sum(self, length: int, depth: int, block: Callable[[str, str], str], in_blocks: bool) -> str:
        k, dtype = self._k, compute_type(self._matmul.rows.dtype)
        sums = k.let("sums", f"tl.zeros({self._shape}, {type_name(dtype)})")
        with k.loop("first", 0, k.integer(length), depth) as first:
            if in_blocks:
                add_outside_tensor_cores(k, sums, block(first, "None"))
            else:
                k.line(f"{sums} = {block(first, sums)}")
        return sums

    def _finish(self, sums: str) -> None:
        k, target, sums = self._k, self._matmul.target, f"{sums} + {self._bias}" if self._bias else sums
        k.store(self._row_address(k.output(target), target, self._rows, self._columns), sums, self._mask)

    def _row_address(self, pointer: str, view: View, rows: str, columns: str) -> str:
        start = row_offset(self._k, view, rows)
        return f"{pointer} + ({rows} * 0 + {start} + {columns} * {self._k.integer(view.strides[-1])})"
