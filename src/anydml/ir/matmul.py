"""The matrix product primitive."""

from dataclasses import dataclass

from anydml.ir.view import View


@dataclass(frozen=True)
class Matmul:
    """target[..., n] = sum over k of rows[..., k] * weights[n, k], plus bias[n]."""

    rows: View
    weights: View
    bias: View | None
    target: View

    @property
    def reads(self) -> tuple[View, ...]:
        return (self.rows, self.weights) if self.bias is None else (self.rows, self.weights, self.bias)

    @property
    def writes(self) -> tuple[View, ...]:
        return (self.target,)


def is_transposed(matrix: View) -> bool:
    """Whether its rows lie side by side in memory, and not the elements of a row."""
    return len(matrix.sizes) > 1 and matrix.strides[-2] == 1 and matrix.strides[-1] > 1 and matrix.sizes[-1] > 1
