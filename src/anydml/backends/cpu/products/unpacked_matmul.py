"""The matmul kernel for a few rows by weights that change at every dispatch, and so are not packed."""

from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, vector_type, vectors
from anydml.backends.cpu.codegen.values import POINTER
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.products.microkernel import product_nanoseconds
from anydml.backends.cpu.products.unpacked import (
    multiply_unpacked,
    repays_packing,
    start_sums,
    unpacked_kernel,
    weight_stride,
)
from anydml.backends.cpu.target import Target
from anydml.core.alignment import CACHE_LINE
from anydml.core.layout import ceil_div, round_up
from anydml.ir.epilogue import NO_EPILOGUE
from anydml.ir.expr import compute_type
from anydml.ir.matmul import Matmul, is_transposed
from anydml.symbolic import larger, smaller

MIN_COLUMNS = 32  # for a task, so that no two tasks share a cache line of the weights or of the target
AXPY_SUMS = 1 << 13  # that a task updates again and again, and so must keep in L1
MIN_AXPY_COLUMNS = 192  # shorter segments of the weights' rows are slow to fetch


@dataclass(frozen=True)
class UnpackedMatmul(Kernel):
    """A task takes all the rows and some of the columns. It sums in the worker's memory, and then stores the sums."""

    target: Access
    bias: Access | None

    def emit_task(self, f: Function, task: Task) -> None:
        dtype = compute_type(self.target.dtype)
        lanes = f.target.lanes(dtype)
        count, columns, k_size, pitch = task.integers("extents")
        column_stride, stride, target_step, bias_step = task.integers("steps")
        first, end = task.share(columns)
        sums = task.worker_memory()
        spare = sums + count * pitch
        sources, targets, results = (spare + count * (pitch + 8 * table) for table in range(3))
        bias = (self.bias, self.bias.advance(task.pointer("bias"), first, bias_step), bias_step) if self.bias else None
        row = f.variable(0)
        grid = task.integers("sizes"), task.pointers("views"), task.table("strides", 2)
        for _, (source, result) in walk_grid(f, *grid, (0, count)):
            own = sums + row.value * pitch
            for table, address in (sources, source), (targets, own), (results, result):
                f.store(table + 8 * row.value, address)
            start_sums(own, end - first, dtype, bias)
            row.value += 1
        multiply_unpacked(
            task.pointer("code"),
            sources,
            targets,
            count=count,
            weights=task.pointer("weights") + first * column_stride,
            stride=stride,
            units=end - first,
            k_size=k_size,
            spare=spare,
        )
        for number in f.range(0, count):
            result = f.load(POINTER, results + 8 * number)
            for (at,), left in vectors(f, end - first, lanes):
                value = f.load(vector_type(dtype, lanes), sums + number * pitch + at * dtype.itemsize)
                self.target.store(self.target.advance(result, first + at, target_step), value, target_step, left)


def suits_unpacked(matmul: Matmul) -> bool:
    """The rows must be contiguous, and of the accumulators' type."""
    is_plain = matmul.epilogue == NO_EPILOGUE and matmul.k_rank == 1 and not (matmul.batch or matmul.is_integral)
    if matmul.is_specialized or not (is_plain and matmul.has_non_constant_weights):
        return False
    return bool(unpacked_kernel(matmul.weights)) and not repays_packing(matmul.weights, 1, matmul.row_count)


def launch_unpacked(matmul: Matmul, target: Target, threads: int) -> Launch:
    rows, weights, bias, result = matmul.rows, matmul.weights, matmul.bias, matmul.target
    code = unpacked_kernel(weights)
    assert code
    dtype = matmul.accumulator_type
    count = matmul.row_count
    columns, k_size = weights.sizes
    nanoseconds = product_nanoseconds(count, columns * k_size, target.lanes(dtype))
    share = split_work(columns, nanoseconds, threads)[1]
    if is_transposed(weights):
        widest = larger(AXPY_SUMS // count, MIN_AXPY_COLUMNS)
        share = smaller(larger(share, ceil_div(columns, round_up(ceil_div(columns, widest), threads))), widest)
    share = round_up(share, MIN_COLUMNS)
    pitch = share * dtype.itemsize + CACHE_LINE
    outer = range(len(result.sizes) - 1)
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "code": code,
        "views": [rows, result],
        "weights": weights,
        "bias": [bias] if bias else [],
        "sizes": result.sizes[:-1],
        "strides": [*byte_strides(rows, outer), *byte_strides(result, outer)],
        "steps": [
            *byte_strides(weights, [0]),
            weight_stride(weights),
            *byte_strides(result, [-1]),
            *(byte_strides(bias, [0]) if bias else [0]),
        ],
        "extents": [count, columns, k_size, pitch],
        "share": share,
    }
    return Launch(
        UnpackedMatmul(Access.along(result, -1), Access.along(bias, -1) if bias else None),
        arguments,
        reads=matmul.reads,
        outputs=(result,),
        tasks=ceil_div(columns, share),
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=count * (2 * pitch + 3 * 8),
        flops=2 * result.count * k_size,
        summary=matmul,
    )
