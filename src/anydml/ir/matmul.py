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
