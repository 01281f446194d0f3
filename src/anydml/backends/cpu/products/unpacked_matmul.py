"""The matmul kernel for a few rows by weights that change at every dispatch, and so are not packed."""

from collections.abc import Sequence
from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, vector_type, vectors
from anydml.backends.cpu.codegen.values import POINTER
from anydml.backends.cpu.launch import Argument, Kernel, Launch, Task, byte_strides, split_work, walk_grid
from anydml.backends.cpu.products.epilogue import VectorEpilogue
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
from anydml.core.tensor import DType
from anydml.ir.matmul import Matmul, is_transposed
from anydml.symbolic import larger, smaller

MIN_COLUMNS = 32  # for a task, so that no two tasks share a cache line of the weights or of the target
AXPY_SUMS = 1 << 12  # that a task updates again and again, and so must keep in L1 beside the weights
MIN_AXPY_COLUMNS = 192  # shorter segments of the weights' rows are slow to fetch


@dataclass(frozen=True)
class UnpackedMatmul(Kernel):
    """A task takes all the rows and some of the columns. It keeps their sums in the worker's memory."""

    epilogue: VectorEpilogue
    dtype: DType  # of the sums
    bias: Access | None

    def emit_task(self, f: Function, task: Task) -> None:
        dtype = self.dtype
        lanes = f.target.lanes(dtype)
        count, columns, k_size, pitch = task.integers("extents")
        column_stride, stride, bias_step = task.integers("steps")
        first, end = task.share(columns)
        sums = task.worker_memory()
        spare = sums + count * pitch
        views = task.pointers("views")
        sources, targets, *outputs = (spare + count * (pitch + 8 * table) for table in range(1 + len(views)))
        bias = (self.bias, self.bias.advance(task.pointer("bias"), first, bias_step), bias_step) if self.bias else None
        row = f.variable(0)
        grid = task.integers("sizes"), views, task.table("strides", len(views))
        for _, (source, *addresses) in walk_grid(f, *grid, (0, count)):
            own = sums + row.value * pitch
            for table, address in (sources, source), (targets, own), *zip(outputs, addresses, strict=True):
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
            rows = [f.load(POINTER, table + 8 * number) for table in outputs]
            for (at,), left in vectors(f, end - first, lanes):
                value = f.load(vector_type(dtype, lanes), sums + number * pitch + at * dtype.itemsize)
                self.epilogue.emit(value, rows, first + at, task.integers("lane_strides"), left)


def suits_unpacked(matmul: Matmul) -> bool:
    """The rows must be contiguous, and of the accumulators' type."""
    if matmul.k_rank > 1 or matmul.batch or matmul.is_integral or not matmul.has_non_constant_weights:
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
    views = [rows, result, *matmul.epilogue.loads]
    arguments: dict[str, Argument | Sequence[Argument]] = {
        "code": code,
        "views": views,
        "weights": weights,
        "bias": [bias] if bias else [],
        "sizes": result.sizes[:-1],
        "strides": [stride for view in views for stride in byte_strides(view, outer)],
        "lane_strides": [stride for view in views[1:] for stride in byte_strides(view, [-1])],
        "steps": [
            *byte_strides(weights, [0]),
            weight_stride(weights),
            *(byte_strides(bias, [0]) if bias else [0]),
        ],
        "extents": [count, columns, k_size, pitch],
        "share": share,
    }
    return Launch(
        UnpackedMatmul(VectorEpilogue.of(result, matmul.epilogue), dtype, Access.along(bias, -1) if bias else None),
        arguments,
        reads=matmul.reads,
        outputs=(result,),
        tasks=ceil_div(columns, share),
        nanoseconds=nanoseconds,
        threads=threads,
        worker_bytes=count * (2 * pitch + 8 * (1 + len(views))),
        flops=2 * result.count * k_size,
        summary=matmul,
    )
