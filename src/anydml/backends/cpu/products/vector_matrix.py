"""GEMV: one row by a matrix whose rows are contiguous. Each weight is used once, so none is packed."""

from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, LaneStep, vector_type, vectors
from anydml.backends.cpu.launch import Kernel, Launch, Task, byte_strides
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.ir.expr import compute_type
from anydml.ir.matmul import Matmul, is_transposed
from anydml.symbolic import larger

STREAMS = 8  # rows of weights that are read side by side, and summed before they join the target
MIN_COLUMNS = 256  # for a task
MAX_COLUMNS = 4096  # whose sums stay in L1
MAX_K = 1 << 14  # with a larger K, the sums would need K-blocks to bound their rounding error


@dataclass(frozen=True)
class VectorMatrixProduct(Kernel):
    """target[n] = sum over k of row[k] * weights[n, k]. Limited by memory, which it reads in long segments."""

    row: DType
    weights: DType

    def emit_task(self, f: Function, task: Task) -> None:
        row = Access(self.row, LaneStep.BROADCAST)
        weights = Access(self.weights)
        target = Access(compute_type(self.row))
        lanes = f.target.lanes(target.dtype)
        columns, k_size, row_stride, k_stride = task.integers("extents")
        first, end = task.share(columns)
        sums = task.pointer("target") + first * target.dtype.itemsize
        whole = k_size - k_size % STREAMS
        for (at,), left in vectors(f, end - first, lanes):
            target.store(sums + at * target.dtype.itemsize, f.constant(0, vector_type(target.dtype, lanes)), None, left)
        for start, stop, count in (0, whole, STREAMS), (whole, k_size, 1):
            for k in f.range(start, stop, count):
                factors = [row.load(task.pointer("row") + (k + n) * row_stride, lanes) for n in range(count)]
                weight_rows = [
                    task.pointer("weights") + (k + n) * k_stride + first * self.weights.itemsize for n in range(count)
                ]
                for (at,), left in vectors(f, end - first, lanes):
                    loaded = [
                        weights.load(weight_row + at * self.weights.itemsize, lanes, None, left)
                        for weight_row in weight_rows
                    ]
                    total = factors[0] * loaded[0]
                    for factor, weight in zip(factors[1:], loaded[1:], strict=True):
                        total = factor.multiply_add(weight, total)
                    address = sums + at * target.dtype.itemsize
                    target.store(address, target.load(address, lanes, None, left) + total, None, left)


def suits_vector_matrix(matmul: Matmul) -> bool:
    """The matmul must be canonical and of floats, with one axis of K."""
    columns, k_size = matmul.weights.sizes[-2:]
    is_one_row = matmul.target.count == columns
    return is_one_row and is_transposed(matmul.weights) and columns >= MIN_COLUMNS and k_size <= MAX_K


def launch_vector_matrix(matmul: Matmul, threads: int) -> Launch:
    """The target must be contiguous, and the matmul must have no epilogue."""
    row = matmul.rows
    weights = matmul.weights
    target = matmul.target
    tasks = round_up(ceil_div(target.count, MAX_COLUMNS), threads)
    share = round_up(larger(ceil_div(target.count, tasks), MIN_COLUMNS), 32)
    extents = [*weights.sizes, *byte_strides(row, [-1]), *byte_strides(weights, [-1])]
    return Launch(
        VectorMatrixProduct(row.dtype, weights.dtype),
        {"row": row, "weights": weights, "target": target, "extents": extents, "share": share},
        reads=(row, weights),
        outputs=(target,),
        tasks=ceil_div(target.count, share),
        nanoseconds=weights.nbytes / 30,
        threads=threads,
        summary=matmul,
    )
