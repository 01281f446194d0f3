"""target = rows @ transposed weights + bias, one tile to a program.

Half-precision operands go to the tensor cores as they are, since their products are exact in float32. Float32
operands are split, and take three products. Nothing here depends on the outermost size, which is a sequence's length.
Transposed rows have that length as their depth instead, and are multiplied in `chunks`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.indexing import Access, every, row_offset
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.products.chunks import chunk_length, launch_adding
from anydml.backends.cuda.products.splitting import (
    LONGEST_HALF_SUM,
    ROW_MAGNITUDE,
    Split,
    add_outside_tensor_cores,
    part_address,
    split_rows,
)
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32, FLOAT64, compute_type
from anydml.ir.matmul import Matmul, is_transposed
from anydml.ir.printer import describe
from anydml.ir.view import View, temporary

# Rows, columns, depth, warps, stages and registers. Chosen on an H100, by the GRU cases of the benchmark.
SMALL_TILE = (64, 64, 32, 4, 3, 128)
HALF_TILE = (128, 128, 64, 4, 3, None)
SPLIT_TILE = (128, 128, 64, 8, 3, None)
LARGE_PRODUCT = 1 << 23  # multiplications for each index of the outermost axis
LARGE_TARGET = 1 << 18  # elements, for a product in chunks
PLAIN_DEPTH = 16

# Where the largest magnitudes of two rows multiply to less, what their parts lose of small elements is below 2^-24.
SAFE_MAGNITUDE = 2.0**14


def select_matmul(matmul: Matmul, target: Target, splits: dict[View, Split]) -> Iterator[Launch]:
    """`splits` supplies the operands that are already split, and collects the new ones."""
    matmul = replace(matmul, rows=_as_if_longer(matmul.rows))
    rows, weights, result, dtype = matmul.rows, matmul.weights, matmul.target, matmul.rows.dtype
    in_chunks = len(rows.sizes) == 2 and is_transposed(rows) and not matmul.bias
    is_large = result.count >= LARGE_TARGET if in_chunks else rows[0].count * weights.sizes[0] >= LARGE_PRODUCT
    large = SPLIT_TILE if dtype == FLOAT32 else HALF_TILE
    height, width, depth, warps, stages, registers = large if is_large and dtype != FLOAT64 else SMALL_TILE
    while (shared_bytes := (height + width) * depth * min(dtype.itemsize, 4) * (stages + 0.25)) > target.shared_bytes:
        depth //= 2
    tiles = ceil_div(math.prod(rows.sizes[:-1]), height) * ceil_div(weights.sizes[0], width)
    room = target.multiprocessors * min(int(target.shared_bytes // shared_bytes), 4)
    chunk = chunk_length(rows.sizes[-1], tiles, room) if in_chunks else None
    chunks = ceil_div(rows.sizes[-1], chunk or rows.sizes[-1])
    operands = (rows, weights) if dtype == FLOAT32 else ()
    for view in operands:
        splits[view], launches = _earlier_split(view, splits) or split_rows(view, target)
        yield from launches
    partials = temporary("partial products", compute_type(dtype), (chunks, *result.sizes)) if chunks > 1 else None
    views = [*matmul.reads, partials or result, *(splits[view].parts for view in operands)]
    k = Builder("matmul", target, chunks * tiles, warps, views)
    tile = _Tile(k, replace(matmul, target=partials[0]) if partials else matmul, height, width, chunk)
    if operands:
        tile.emit_split(splits[rows], splits[weights], depth)
    else:
        in_blocks = result.dtype.itemsize > 2 and (in_chunks or rows.sizes[-1] > LONGEST_HALF_SUM)
        tile.emit_direct(PLAIN_DEPTH if dtype == FLOAT64 else depth, in_blocks)
    yield k.launch(describe(matmul), stages=stages, registers=registers)
    if partials:
        yield launch_adding(partials, result, target)


def _earlier_split(view: View, splits: dict[View, Split]) -> tuple[Split, list[Launch]] | None:
    """Of the same view, or of one that starts with its rows."""
    for other, split in splits.items():
        if other[: view.sizes[0]] == view:
            return split[: math.prod(view.sizes[:-1])], []
    return None


def _as_if_longer(view: View) -> View:
    """Gives axes of size 1 the strides of a packed tensor, so that a single step needs no kernels of its own."""
    strides = list(view.strides)
    for axis in reversed(range(len(strides) - 1)):
        if view.sizes[axis] == 1:
            strides[axis] = strides[axis + 1] * view.sizes[axis + 1]
    return replace(view, strides=tuple(strides))


class _Tile:
    def __init__(self, k: Builder, matmul: Matmul, height: int, width: int, chunk: int | None) -> None:
        """Each chunk's target lies behind that of the one before."""
        self._k, self._matmul, self._shape = k, matmul, [height, width]
        row_count, (column_count, length) = math.prod(matmul.rows.sizes[:-1]), matmul.weights.sizes
        count, columns = k.integer(row_count) if chunk else k.count(row_count), k.integer(column_count)
        across, tile = k.count(ceil_div(column_count, width)), k.program
        self._chunk, self._start, self._end = "0", "0", k.count(length) if chunk else k.integer(length)
        if chunk:
            tiles, span = k.count(k.programs // ceil_div(length, chunk)), k.stride(chunk)
            self._chunk, tile = (k.let("place", f"{k.program} {operator} {tiles}") for operator in ("//", "%"))
            self._start = k.let("start", f"{self._chunk} * {span}")
            self._end = k.let("end", f"tl.minimum({self._start} + {span}, {self._end})")
        self._rows = k.let("rows", f"{tile} // {across} * {height} + {k.lanes(height, 0)}")
        self._columns = k.let("columns", f"{tile} % {across} * {width} + {k.lanes(width, 1)}")
        self._masks = f"{self._rows} < {count}", f"{self._columns} < {columns}"
        # Lanes past the end read the last row or column again, which is cheaper than a mask.
        self._read_rows = k.let("rows", f"tl.minimum({self._rows}, {count} - 1)")
        self._read_columns = k.let("columns", f"tl.minimum({self._columns}, {columns} - 1)")
        self._bias = matmul.bias and Access(k, k.input(matmul.bias), matmul.bias).load(self._read_columns)

    def emit_direct(self, depth: int, in_blocks: bool) -> None:
        k, rows, weights = self._k, self._matmul.rows, self._matmul.weights
        sources = k.input(rows), k.input(weights)
        # A transposed operand is masked after all, so that it can be read as vectors.
        row, row_mask = (self._rows, self._masks[0]) if is_transposed(rows) else (self._read_rows, None)
        column, column_mask = (self._columns, self._masks[1]) if is_transposed(weights) else (self._read_columns, None)

        def block(first: str, start: str) -> str:
            along, down = (k.let("inner", f"{first} + {k.lanes(depth, axis)}") for axis in (1, 0))
            a, b = (
                k.let("operand", f"tl.load({address}, mask={every(f'{inner} < {self._end}', mask)}, other=0)")
                for address, inner, mask in (
                    (self._row_address(sources[0], rows, row, along), along, row_mask),
                    (Access(k, sources[1], weights).address(column, down), down, column_mask),
                )
            )
            return f'tl.dot({a}, {b}, {start}, input_precision="ieee", out_dtype={type_name(compute_type(rows.dtype))})'

        self._finish(self._sum(depth, block, in_blocks))

    def emit_split(self, rows: Split, weights: Split, depth: int) -> None:
        k = self._k
        row_scales = Access(k, k.input(rows.scales), rows.scales).load(self._read_rows)
        column_scales = Access(k, k.input(weights.scales), weights.scales).load(self._read_columns)
        a, b = (Access(k, k.input(split.parts), split.parts) for split in (rows, weights))

        def load(parts: Access, index: str, inner: str) -> list[str]:
            return [k.let("part", f"tl.load({part_address(parts, index, number, inner)})") for number in (0, 1)]

        def block(first: str, start: str) -> str:
            along, down = (k.let("inner", f"{first} + {k.lanes(depth, axis)}") for axis in (1, 0))
            (a_high, a_low), (b_high, b_low) = load(a, self._read_rows, along), load(b, self._read_columns, down)
            return f"tl.dot({a_high}, {b_high}, tl.dot({a_high}, {b_low}, tl.dot({a_low}, {b_high}, {start})))"

        sums = self._sum(depth, block, in_blocks=True)
        self._finish(k.let("sums", f"{sums} * ({row_scales} * {column_scales})"))
        # Huge values, infinities and NaN are multiplied again, on the ordinary cores.
        limit = f"{SAFE_MAGNITUDE / ROW_MAGNITUDE**2!r} / tl.sqrt(tl.cast({self._end} - {self._start}, tl.float32))"
        with k.block(f"if tl.max({row_scales}) * tl.max({column_scales}) >= {limit}"):
            k.barrier()
            is_long = self._chunk != "0" or self._matmul.rows.sizes[-1] > LONGEST_HALF_SUM
            self.emit_direct(PLAIN_DEPTH, in_blocks=is_long)

    def _sum(self, depth: int, block: Callable[[str, str], str], in_blocks: bool) -> str:
        k, dtype = self._k, compute_type(self._matmul.rows.dtype)
        sums = k.let("sums", f"tl.zeros({self._shape}, {type_name(dtype)})")
        with k.loop("first", self._start, self._end, depth) as first:
            if in_blocks:
                add_outside_tensor_cores(k, sums, block(first, "None"))
            else:
                k.line(f"{sums} = {block(first, sums)}")
        return sums

    def _finish(self, sums: str) -> None:
        k, target, sums = self._k, self._matmul.target, f"{sums} + {self._bias}" if self._bias else sums
        start = k.output(target) + (f" + {self._chunk} * {k.integer(target.count)}" if self._chunk != "0" else "")
        k.store(self._row_address(start, target, self._rows, self._columns), sums, every(*self._masks))

    def _row_address(self, pointer: str, view: View, rows: str, columns: str) -> str:
        start = row_offset(self._k, view, rows)
        return f"{pointer} + ({rows} * 0 + {start} + {columns} * {self._k.integer(view.strides[-1])})"
