"""The matrix product primitive."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.epilogue import NO_EPILOGUE, Epilogue
from anydml.ir.expr import INT32, compute_type
from anydml.ir.view import View

# For the two operands of a product of bytes. Each has its operand's rank, and size 1 on the axes that are summed.
ZeroPoints = tuple[View | None, View | None]


@dataclass(frozen=True)
class Matmul:
    """target[*batch, ..., n] = epilogue(sum over k of rows[*batch, ..., k] * weights[*batch, n, k], plus bias[n]).

    The batch has any number of axes, or none. In the rows, k counts through the last `k_rank` axes, so that
    they can be the windows of a convolution.
    """

    rows: View
    weights: View
    bias: View | None
    target: View
    epilogue: Epilogue = NO_EPILOGUE
    k_rank: int = 1
    is_integral: bool = False  # the operands hold bytes, less their zero points. The sums are exact, and wrap in int32
    zero_points: ZeroPoints = (None, None)
    is_specialized: bool = False  # kernels may be specialised for this row count, and need not serve any other
    has_non_constant_weights: bool = False  # set by the compiler: such weights cannot be packed ahead of time

    @property
    def reads(self) -> tuple[View, ...]:
        return tuple(filter(None, (self.rows, self.weights, self.bias, *self.zero_points, *self.epilogue.loads)))

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)

    @property
    def batch(self) -> Sizes:
        return self.weights.sizes[:-2]

    @property
    def row_count(self) -> int:
        """The number of rows in each product of the batch."""
        return math.prod(self.target.sizes[len(self.batch) : -1])

    @property
    def accumulator_type(self) -> DType:
        return INT32 if self.is_integral else compute_type(self.rows.dtype)

    def with_outer_axes(self, change: Callable[[View], View]) -> "Matmul":
        """Rearranges the axes that the rows share with the target. The weights are left as they are."""
        return replace(
            self, rows=change(self.rows), target=change(self.target), epilogue=self.epilogue.with_axes(change)
        )

    def rules(self) -> Iterator[tuple[bool, str]]:
        *outer, columns = self.target.sizes
        yield self.rows.sizes[: -self.k_rank] == tuple(outer), "each row must have a target"
        weight_sizes = (*outer[: len(self.batch)], columns, math.prod(self.rows.sizes[-self.k_rank :]))
        yield self.weights.sizes == weight_sizes, "the weights must fit rows and target"
        yield self.bias is None or self.bias.sizes == (columns,), "each column must have a bias"
        yield (
            self.bias is None or not (self.is_specialized or self.batch),
            "in general a bias is a part of the epilogue",
        )
        yield all(view.sizes == self.target.sizes for view in self.epilogue.loads), "an epilogue is pointwise"

    def text_lines(self) -> list[str]:
        product = f"{self.target.buffer.name} = {self.rows.buffer.name} @ transposed {self.weights.buffer.name}"
        bias = f" + {self.bias.buffer.name}" if self.bias else ""
        return [f"matmul of {self.rows.sizes} by {self.weights.sizes}", product + bias, *self.epilogue.text_lines()]


def is_transposed(matrix: View) -> bool:
    """Whether the matrix is column-major: adjacent elements in memory belong to adjacent rows."""
    return len(matrix.sizes) > 1 and matrix.strides[-2] == 1 and matrix.strides[-1] > 1 and matrix.sizes[-1] > 1
