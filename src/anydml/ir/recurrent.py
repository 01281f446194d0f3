"""The recurrent primitive: cells that step through time, each a list of matrix products and formulas between them.

Sizes are written with T for steps, B for batch rows, G for gates and H for hidden units.
"""

from dataclasses import dataclass

from anydml.ir.expr import Expr, Op, evaluate
from anydml.ir.view import View


@dataclass(frozen=True)
class Product:
    """gate[g][b, h] = sum over k of operand[b, k] * weights[g, h, k], plus bias[g, h]."""

    operand: Expr  # of the input, the states and earlier products; for a cell's first product, a plain state
    weights: View  # (G, H, H)
    bias: View | None  # (G, H)


@dataclass(frozen=True)
class State:
    """A (B, H) value carried from step to step, in the compute type."""

    update: Expr
    initial: View | None  # (B, H); None means zeros
    final: View | None  # (B, H); may be the memory of `initial`
    sequence: View | None  # (T, B, H), with zeros past a row's length


@dataclass(frozen=True)
class Cell:
    """One direction. In reverse, each row starts at its own last step, and results stay at their own time."""

    inputs: View  # (T, B, G, H): all that does not depend on the state, computed beforehand
    products: tuple[Product, ...]
    states: tuple[State, ...]
    reverse: bool

    def stages(self) -> dict[Expr, int]:
        """For each node, the number of the last product that it waits for, or -1."""
        owners = [number for number, product in enumerate(self.products) for _ in range(product.weights.sizes[0])]
        roots = [product.operand for product in self.products] + [state.update for state in self.states]
        found: dict[Expr, int] = {}
        evaluate(roots, lambda node, args: owners[node.index] if node.op == Op.PRODUCT else max([-1, *args]), found)
        return found


@dataclass(frozen=True)
class Recurrent:
    """Independent cells of one shape. They may differ in formulas and direction, and in where their views start."""

    cells: tuple[Cell, ...]
    lengths: View | None  # (B,) of UINT32; a length above T counts as T

    @property
    def reads(self) -> tuple[View, ...]:
        views = [self.lengths]
        for cell in self.cells:
            views += [cell.inputs, *(state.initial for state in cell.states)]
            views += [view for product in cell.products for view in (product.weights, product.bias)]
        return tuple(view for view in views if view is not None)

    @property
    def writes(self) -> tuple[View, ...]:
        views = (view for cell in self.cells for state in cell.states for view in (state.final, state.sequence))
        return tuple(view for view in views if view is not None)
