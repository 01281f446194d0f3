"""The kernel for the matmul primitive, with one tile of the target for each program.

Half-precision operands and bytes go to the tensor cores as they are, since their products are exact there. Float32
operands get a hi/lo split into TF32 as they are read, and take three products (3xTF32). `presplit_kernel` handles
operands that were split beforehand.
"""

import math
from collections.abc import Callable

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.floats import INFINITY_BITS, add_outside_tensor_cores, magnitude_bits
from anydml.backends.cuda.codegen.formulas import emit_formulas
from anydml.backends.cuda.codegen.indexing import Access, every, flat_offset, merged, row_offset, total
from anydml.backends.cuda.products.hi_lo_split import LONGEST_HALF_SUM
from anydml.backends.cuda.products.tf32 import tf32_product
from anydml.backends.cuda.products.tilings import CUDA_CORE_K_BLOCK, MatmulTiling
from anydml.core.layout import ceil_div
from anydml.ir.expr import Expr, Op
from anydml.ir.matmul import Matmul, is_transposed
from anydml.ir.view import View

MMA_ROWS = 16  # of a warp's product. Where the rows are a multiple of it, a thread's rows share their masks
Product = Callable[[str, str, str], str]  # multiplies two blocks, and adds an accumulator or "None"


class MatmulTile:
    holds_bias = True  # whether the bias is loaded before the K loop

    def __init__(self, k: Builder, matmul: Matmul, tiling: MatmulTiling, chunk: int | None) -> None:
        """With split-K, `chunk` is the length of a chunk, and each chunk's target follows the previous chunk's."""
        self._k = k
        self._matmul = matmul
        self._k_block = tiling.k_block
        self._shape = [tiling.height, tiling.width]
        (height, width) = self._shape
        (column_count, k_size) = matmul.weights.sizes[-2:]
        views = (matmul.rows, matmul.target)
        row_axes = range(len(matmul.batch), len(matmul.target.sizes) - 1)
        self._has_vectors_of_rows = any(merged(view, row_axes).strides[-1] == 1 for view in views)
        knows_factors = self._has_vectors_of_rows and (chunk or matmul.is_specialized)
        if matmul.is_specialized and matmul.row_count % height and matmul.row_count % MMA_ROWS == 0:
            count = f"({k.count(matmul.row_count // MMA_ROWS)} * {MMA_ROWS})"
        else:
            count = k.stride(matmul.row_count) if knows_factors else k.count(matmul.row_count)
        columns = k.integer(column_count)
        across = k.count(ceil_div(column_count, width))
        tile = k.program
        self._chunk = "0"
        self._batch = "0"
        self._start = "0"
        self._end = self._k_size = k.count(k_size) if chunk and not matmul.is_specialized else k.integer(k_size)
        if chunk:
            self._chunk, tile = self._divide(tile, tiling.count(matmul))
            chunk_size = k.stride(chunk)
            self._start = k.let("start", f"{self._chunk} * {chunk_size}")
            self._end = k.let("end", f"tl.minimum({self._start} + {chunk_size}, {self._end})")
        if matmul.batch:
            self._batch, tile = self._divide(tile, tiling.count(matmul) // math.prod(matmul.batch))
        self._firsts = k.let("first", f"{tile} // {across} * {height}"), k.let("first", f"{tile} % {across} * {width}")
        self._rows = k.let("rows", f"{self._firsts[0]} + {k.lanes(height, 0)}")
        self._columns = k.let("columns", f"{self._firsts[1]} + {k.lanes(width, 1)}")
        self._counts = count, columns
        self._masks = (
            None if matmul.is_specialized and matmul.row_count % height == 0 else f"{self._rows} < {count}",
            None if matmul.is_specialized and column_count % width == 0 else f"{self._columns} < {columns}",
        )
        # Lanes past the end read the last row or column again, which is cheaper than a mask.
        self._read_rows = k.let("rows", f"tl.minimum({self._rows}, {count} - 1)")
        self._read_columns = k.let("columns", f"tl.minimum({self._columns}, {columns} - 1)")
        self._bias = self._load_bias() if self.holds_bias else None

    def _load_bias(self) -> str | None:
        bias = self._matmul.bias
        return Access(self._k, self._k.input(bias), bias).load(self._columns, mask=self._masks[1]) if bias else None

    def _divide(self, number: str, divisor: int) -> list[str]:
        count = self._k.count(divisor)
        return [self._k.let("position", f"{number} {operator} {count}") for operator in ("//", "%")]

    def emit_direct(self, adds_outside: bool) -> None:
        self._finish(self._direct_sums(self._k_block, self._exact_product, adds_outside))

    def emit_one_row(self) -> None:
        """A matrix-vector product on the CUDA cores, since memory is the limit. The row is read as a column."""
        wide = type_name(self._matmul.accumulator_type)

        def product(a: str, b: str, start: str) -> str:
            return f"{start} + tl.sum({a}.to({wide}) * {b}.to({wide}), 0, keep_dims=True)"

        self._finish(self._direct_sums(self._k_block, product, adds_outside=False))

    def emit_integral(self) -> None:
        """For bytes that are held as float16. Float32 holds the sum of 256 of their products exactly."""
        assert self._k_block <= 256
        self._finish(
            self._direct_sums(self._k_block, lambda a, b, c: f"{c} + tl.dot({a}, {b}).to(tl.int32)", adds_outside=False)
        )

    def emit_tf32(self) -> None:
        sums = self._tf32_sums(self._k_block)
        self._finish(sums)
        with self._k.block(f"if {self._is_not_finite(sums)}"):
            self._k.barrier()
            self._finish(self._cuda_core_sums())

    def _tf32_sums(self, k_block: int) -> str:
        return self._direct_sums(k_block, lambda a, b, start: tf32_product(self._k, a, b), adds_outside=True)

    def _is_not_finite(self, sums: str) -> str:
        """Whether a sum is not finite. A hi/lo split makes NaN of an infinity, and of the largest finite numbers."""
        return f"tl.max({magnitude_bits(sums)}) >= 0x{INFINITY_BITS:X}"

    def _cuda_core_sums(self) -> str:
        """The sums in IEEE float32 arithmetic, without tensor cores."""
        is_long = self._chunk != "0" or self._matmul.weights.sizes[-1] > LONGEST_HALF_SUM
        return self._direct_sums(CUDA_CORE_K_BLOCK, self._exact_product, is_long)

    def _exact_product(self, a: str, b: str, start: str) -> str:
        return (
            f'tl.dot({a}, {b}, {start}, input_precision="ieee", out_dtype={type_name(self._matmul.accumulator_type)})'
        )

    def _direct_sums(self, k_block: int, product: Product, adds_outside: bool) -> str:
        k, matmul, rows, weights = self._k, self._matmul, self._matmul.rows, self._matmul.weights
        # A transposed operand is masked and not clamped, so that it can be read as vectors. So is a shape-specialised
        # one: where most lanes are past the end, all programs would queue for the same cache lines.
        masks_rows, masks_columns = (matmul.is_specialized or is_transposed(view) for view in (rows, weights))
        row, row_mask = (self._rows, self._masks[0]) if masks_rows else (self._read_rows, None)
        column, column_mask = (self._columns, self._masks[1]) if masks_columns else (self._read_columns, None)
        row_starts = k.let("starts", f"{self._matrix(k.input(rows), rows)} + ({self._row_offset(rows, row)})")
        column_offset = f"{column} * {k.integer(weights.strides[-2])}"
        column_starts = k.let("starts", f"{self._matrix(k.input(weights), weights)} + {column_offset}")
        is_whole = matmul.is_specialized and weights.sizes[-1] % k_block == 0

        def operand(view: View, rank: int, starts: str, first: str, axis: int, mask: str | None) -> str:
            lanes = k.lanes(k_block, axis)
            address = f"{starts} + {self._k_offsets(view.pick_axes(range(-rank, 0)), first, lanes, k_block)}"
            mask = every(None if is_whole else f"{first} + {lanes} < {self._end}", mask)
            return k.let("operand", f"tl.load({address}{f', mask={mask}, other=0' if mask else ''})")

        def block(first: str, start: str) -> str:
            a = operand(rows, matmul.k_rank, row_starts, first, 1 if self._shape[0] > 1 else 0, row_mask)
            return product(a, operand(weights, 1, column_starts, first, 0, column_mask), start)

        return self._sum(k_block, block, adds_outside)

    def _k_offsets(self, row: View, first: str, lanes: str, k_block: int) -> str:
        """The offsets of a K-block within a row, as terms to add to the row's address one after another."""
        k = self._k
        axes = range(len(row.sizes))
        if len(axes) > 1 and row.sizes[-1] % k_block:  # a K-block straddles taps
            inner = k.let("inner", f"{first} + {lanes}")
            return f"({inner} * 0 + {flat_offset(k, row, axes, inner)})"
        start = flat_offset(k, row, axes, first)
        if len(axes) > 1:  # Triton 3.6 forgets the factors of a scalar's remainder
            start = f"tl.multiple_of({start}, {k.vector_within(k_block, *row.strides[:-1])})"
        return f"{lanes} * {k.integer(row.strides[-1])} + ({start})"

    def _sum(self, k_block: int, block: Callable[[str, str], str], adds_outside: bool) -> str:
        k = self._k
        if not (adds_outside and self._matmul.rows.dtype.itemsize == 2 and self._chunk == "0"):
            return self._sum_between(self._start, self._end, k_block, block, adds_outside)
        # An addition outside the tensor cores stalls them, so they sum the longest stretches that they may.
        sums = self._zeros()
        with k.loop("start", self._start, self._end, LONGEST_HALF_SUM) as start:
            end = f"tl.minimum({start} + {LONGEST_HALF_SUM}, {self._end})"
            k.line(f"{sums} += {self._sum_between(start, end, k_block, block, adds_outside=False)}")
        return sums

    def _zeros(self) -> str:
        return self._k.let("sums", f"tl.zeros({self._shape}, {type_name(self._matmul.accumulator_type)})")

    def _sum_between(
        self, start: str, end: str, k_block: int, block: Callable[[str, str], str], adds_outside: bool
    ) -> str:
        k = self._k
        sums = self._zeros()
        with k.loop("first", start, end, k_block) as first:
            if adds_outside:
                add_outside_tensor_cores(k, sums, block(first, "None"))
            else:
                k.line(f"{sums} = {block(first, sums)}")
        return sums

    def _finish(self, sums: str) -> None:
        k, target, epilogue = self._k, self._matmul.target, self._matmul.epilogue
        if bias := self._bias or self._load_bias():
            sums = k.let("sums", f"{sums} + {bias}")

        def leaf(node: Expr) -> str:
            if node.op == Op.PRODUCT:
                return sums
            view = epilogue.loads[node.index]
            moves = any(view.strides[len(self._matmul.batch) : -1]), bool(view.strides[-1])
            masks = [mask for mask, is_moving in zip(self._masks, moves, strict=True) if is_moving]
            return k.load(self._address(k.input(view), view, *moves), view.dtype, every(*masks))

        value = sums if epilogue.value is None else emit_formulas(k, [epilogue.value], leaf)[0]
        start = k.output(target) + (f" + {self._chunk} * {k.integer(target.count)}" if self._chunk != "0" else "")
        k.store(self._address(start, target), value, every(*self._masks))

    def _address(self, pointer: str, view: View, has_rows: bool = True, has_columns: bool = True) -> str:
        row = self._row_offset(view, self._rows) if has_rows else "0"
        column = f"{self._columns} * {self._k.integer(view.strides[-1])}" if has_columns else "0"
        return f"{self._matrix(pointer, view)} + ({total(row, column)})"

    def _matrix(self, pointer: str, view: View) -> str:
        """The address of this program's matrix in a batch."""
        if not self._matmul.batch:
            return pointer
        offset = flat_offset(self._k, view, range(len(self._matmul.batch)), self._batch, has_vectors=False)
        return f"{pointer} + ({offset})"

    def _row_offset(self, view: View, rows: str) -> str:
        k, matmul = self._k, self._matmul
        axes = range(len(matmul.batch), len(matmul.target.sizes) - 1)
        if matmul.is_specialized or matmul.batch:
            offset = flat_offset(k, view, axes, rows, self._has_vectors_of_rows)
        else:
            offset = row_offset(k, view, rows)
        return f"{rows} * 0 + {offset}"
