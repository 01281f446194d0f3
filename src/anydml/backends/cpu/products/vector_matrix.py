"""One row by a matrix whose columns lie side by side. Each weight is used once, so none is packed."""

from dataclasses import dataclass

from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import Access, Step, vector_type, vectors
from anydml.backends.cpu.launch import Kernel, Launch, Task, byte_strides
from anydml.core.layout import ceil_div, round_up
from anydml.core.tensor import DType
from anydml.ir.expr import compute_type
from anydml.ir.matmul import Matmul, is_transposed

STREAMS = 8  # that are read side by side, and summed before they join the target
FEWEST_COLUMNS = 256  # for a task
MOST_COLUMNS = 4096  # whose sums stay in L1
LONGEST = 1 << 14  # beyond which the sums need blocks of their own


@dataclass(frozen=True)
class VectorMatrixProduct(Kernel):
    """target[n] = sum over k of row[k] * weights[n, k]. Limited by memory, which it reads in long runs."""

    row: DType
    weights: DType

    def emit_task(self, f: Function, task: Task) -> None:
        row, weights, target = Access(self.row, Step.BROADCAST), Access(self.weights), Access(compute_type(self.row))
        lanes, (columns, depth, row_stride, depth_stride) = f.target.lanes(target.dtype), task.integers("extents")
        first, end = task.share(columns)
        sums, whole = task.pointer("target") + first * target.dtype.itemsize, depth - depth % STREAMS
        for (at,), left in vectors(f, end - first, lanes):
            target.store(sums + at * target.dtype.itemsize, f.constant(0, vector_type(target.dtype, lanes)), None, left)
        for start, stop, count in (0, whole, STREAMS), (whole, depth, 1):
            for k in f.range(start, stop, count):
                factors = [row.load(task.pointer("row") + (k + n) * row_stride, lanes) for n in range(count)]
                lines = [
                    task.pointer("weights") + (k + n) * depth_stride + first * self.weights.itemsize
                    for n in range(count)
                ]
                for (at,), left in vectors(f, end - first, lanes):
                    loaded = [weights.load(line + at * self.weights.itemsize, lanes, None, left) for line in lines]
                    total = factors[0] * loaded[0]
                    for factor, weight in zip(factors[1:], loaded[1:], strict=True):
                        total = factor.multiply_add(weight, total)
                    place = sums + at * target.dtype.itemsize
                    target.store(place, target.load(place, lanes, None, left) + total, None, left)


def suits_one_row(matmul: Matmul) -> bool:
    """For a tidied product of floats, with one axis of depth."""
    columns, depth = matmul.weights.sizes[-2:]
    is_one_row = matmul.target.count == columns
    return is_one_row and is_transposed(matmul.weights) and columns >= FEWEST_COLUMNS and depth <= LONGEST


def launch_one_row(matmul: Matmul, threads: int) -> Launch:
    """The target is contiguous, and takes the plain sums."""
    row, weights, target = matmul.rows, matmul.weights, matmul.target
    tasks = round_up(ceil_div(target.count, MOST_COLUMNS), threads)
    share = round_up(max(ceil_div(target.count, tasks), FEWEST_COLUMNS), 32)
    extents = [*weights.sizes, *byte_strides(row, [-1]), *byte_strides(weights, [-1])]
    return Launch(
        VectorMatrixProduct(row.dtype, weights.dtype),
        {"row": row, "weights": weights, "target": target, "extents": extents, "share": share},
        (row, weights),
        (target,),
        ceil_div(target.count, share),
        weights.nbytes / 30,
        threads=threads,
        summary=matmul,
    )
