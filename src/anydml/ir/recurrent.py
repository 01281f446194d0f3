"""The recurrent primitive: cells that step through time, each a list of matrix products and formulas between them.

Sizes are written with T for steps, B for batch rows, G for gates and H for hidden units.
"""

from dataclasses import dataclass

from anydml.core.tensor import DType
from anydml.ir.expr import Expr, Op, are_equal, compute_type, evaluate
from anydml.ir.view import View


@dataclass(frozen=True)
class Product:
    """gate[g][b, h] = sum over k of operand[b, k] * weights[g, h, k], plus bias[g, h].

    There is one operand for all the gates. Or there is one for each, and then the cell uses only the gates' sum, which
    has no bias. Operands are formulas of the inputs, the states and earlier products. The operands of a cell's first
    product are the cell's first states, unchanged.
    """

    operands: tuple[Expr, ...]
    weights: View  # (G, H, H)
    bias: View | None  # (G, H)


@dataclass(frozen=True)
class State:
    """A (B, H) value carried from step to step, in the compute type."""

    update: Expr
    initial: View | None  # (B, H); None means zeros
    final: View | None  # (B, H); may be the memory of `initial`


@dataclass(frozen=True)
class Output:
    """Values that are stored at each step, with zeros past a row's length."""

    view: View  # (T, B, G, H)
    values: tuple[Expr, ...]  # for each gate


@dataclass(frozen=True)
class Cell:
    """One direction of a recurrence. In reverse, each row starts at its own last step, and outputs keep their step."""

    inputs: tuple[View, ...]  # each (T, B, G, H): all that does not depend on the state, computed beforehand
    products: tuple[Product, ...]
    states: tuple[State, ...]
    outputs: tuple[Output, ...]
    reverse: bool
    # In a gradient, all operands are linear in the initial states and this one of the inputs, and may be of any size.
    linear_in: int | None = None

    @property
    def sizes(self) -> tuple[int, int, int]:
        """T, B and H."""
        steps, batch, _, hidden = self.inputs[0].sizes
        return steps, batch, hidden

    @property
    def dtype(self) -> DType:
        return compute_type(self.inputs[0].dtype)

    @property
    def starts_without_product(self) -> bool:
        """Whether the first step's first product may be left out: in a gradient, nothing has been passed back yet."""
        operands = self.states[: len(self.products[0].operands)]
        return self.linear_in is not None and not self.products[0].bias and not any(s.initial for s in operands)

    @property
    def formulas(self) -> list[Expr]:
        operands = [operand for product in self.products for operand in product.operands]
        updates = [state.update for state in self.states]
        return operands + updates + [value for output in self.outputs for value in output.values]

    def stages(self) -> dict[Expr, int]:
        """For each node, the number of the last product that it waits for, or -1."""
        owners = [number for number, product in enumerate(self.products) for _ in range(product.weights.sizes[0])]
        found: dict[Expr, int] = {}

        def rule(node: Expr, args: list[int]) -> int:
            return owners[node.index] if node.op == Op.PRODUCT else max(args, default=-1)

        evaluate(self.formulas, rule, found)
        return found

    @property
    def reads(self) -> tuple[View, ...]:
        parameters = (view for product in self.products for view in (product.weights, product.bias))
        return tuple(filter(None, [*self.inputs, *(state.initial for state in self.states), *parameters]))

    @property
    def writes(self) -> tuple[View, ...]:
        return tuple(filter(None, [*(state.final for state in self.states), *(out.view for out in self.outputs)]))


@dataclass(frozen=True)
class Recurrent:
    """Independent cells of one shape. They may differ in formulas and direction, and in where their views start."""

    cells: tuple[Cell, ...]
    lengths: View | None  # (B,) of UINT32; a length above T counts as T
    has_non_constant_weights: bool = False  # set by the compiler: such weights cannot be packed ahead of time
    allows_half_precision: bool = False  # the operands of float16 weights may be rounded to float16

    @property
    def reads(self) -> tuple[View, ...]:
        return tuple(filter(None, [self.lengths, *(view for cell in self.cells for view in cell.reads)]))

    @property
    def writes(self) -> tuple[View, ...]:
        return tuple(view for cell in self.cells for view in cell.writes)

    @property
    def has_equal_formulas(self) -> bool:
        """Whether the cells can share their code and its parameters."""
        return all(are_equal(self.cells[0].formulas, cell.formulas) for cell in self.cells[1:])
