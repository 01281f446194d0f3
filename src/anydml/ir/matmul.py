"""The matrix product primitive."""

from collections.abc import Iterator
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

    def rules(self) -> Iterator[tuple[bool, str]]:
        yield self.rows.sizes[:-1] == self.target.sizes[:-1], "each row must have a target"
        yield (
            self.weights.sizes == (self.target.sizes[-1], self.rows.sizes[-1]),
            "the weights must join rows and target",
        )
        yield self.bias is None or self.bias.sizes == self.target.sizes[-1:], "each column must have a bias"

    def lines(self) -> list[str]:
        product = f"{self.target.buffer.name} = {self.rows.buffer.name} @ transposed {self.weights.buffer.name}"
        bias = f" + {self.bias.buffer.name}" if self.bias else ""
        return [f"matmul of {self.rows.sizes} by {self.weights.sizes}", product + bias]


def is_transposed(matrix: View) -> bool:
    """Whether its rows lie side by side in memory, and not the elements of a row."""
    return len(matrix.sizes) > 1 and matrix.strides[-2] == 1 and matrix.strides[-1] > 1 and matrix.sizes[-1] > 1
