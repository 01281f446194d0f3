"""Builds the cell of a recurrence."""

from collections.abc import Sequence

from anydml.core.tensor import DType
from anydml.ir.expr import Expr, Op, leaf
from anydml.ir.recurrent import Cell, Output, Product, State
from anydml.ir.view import View


class CellBuilder:
    """One step of a recurrence, written as its equations. See `Cell` for the shapes."""

    def __init__(self, dtype: DType, reverse: bool, linear_in: int | None = None) -> None:
        self._dtype = dtype
        self._reverse = reverse
        self._linear_in = linear_in
        self._inputs: list[View] = []
        self._products: list[Product] = []
        self._states: list[tuple[View | None, View | None]] = []
        self._outputs: list[Output] = []

    def inputs(self, view: View) -> list[Expr]:
        first = sum(earlier.sizes[2] for earlier in self._inputs)
        self._inputs.append(view)
        return [leaf(Op.INPUT, first + gate, self._dtype) for gate in range(view.sizes[2])]

    def state(self, initial: View | None, final: View | None) -> Expr:
        self._states.append((initial, final))
        return leaf(Op.STATE, len(self._states) - 1, self._dtype)

    def product(self, operands: Sequence[Expr], weights: View, bias: View | None) -> list[Expr]:
        first = sum(product.weights.sizes[0] for product in self._products)
        self._products.append(Product(tuple(operands), weights, bias))
        return [leaf(Op.PRODUCT, first + gate, self._dtype) for gate in range(weights.sizes[0])]

    def output(self, view: View, *values: Expr) -> None:
        self._outputs.append(Output(view, values))

    def finish(self, *updates: Expr) -> Cell:
        """The finished cell. `updates` are the next value of each state."""
        states = tuple(State(update, *views) for update, views in zip(updates, self._states, strict=True))
        return Cell(
            inputs=tuple(self._inputs),
            products=tuple(self._products),
            states=states,
            outputs=tuple(self._outputs),
            reverse=self._reverse,
            linear_in=self._linear_in,
        )
