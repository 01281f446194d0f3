"""The cells that one recurrent kernel runs, and the working memory that it shares with the kernels around it."""

import itertools
from dataclasses import dataclass
from functools import cached_property

from anydml.backends.cuda.codegen.instructions import WORD
from anydml.backends.cuda.launch import Products
from anydml.ir.expr import FLOAT32
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View, temporary


@dataclass(frozen=True)
class Layer:
    """Cells with equal formulas, which run side by side in one kernel."""

    recurrent: Recurrent

    @property
    def cells(self) -> tuple[Cell, ...]:
        return self.recurrent.cells

    @property
    def batch(self) -> int:
        return self.cells[0].sizes[1]

    @property
    def hidden(self) -> int:
        return self.cells[0].sizes[2]

    @cached_property
    def operands(self) -> list[int]:
        """How many each product has."""
        return [len(product.operands) for product in self.cells[0].products]

    @cached_property
    def gates(self) -> list[range]:
        """The numbers of each product's gates."""
        ends = itertools.accumulate((product.weights.sizes[0] for product in self.cells[0].products), initial=0)
        return list(itertools.starmap(range, itertools.pairwise(ends)))

    @cached_property
    def states(self) -> View:
        """(cells, 2, states, B, H): the states before and after a step, in turns. The last step leaves them in 0."""
        sizes = (len(self.cells), 2, len(self.cells[0].states), self.batch, self.hidden)
        return temporary("states", self.cells[0].dtype, sizes)

    @cached_property
    def peaks(self) -> View:
        """(cells, B, H): the `magnitude_bits` by which the finishing kernel judges whether a row is right."""
        return temporary("peaks", WORD, (len(self.cells), self.batch, self.hidden))

    @cached_property
    def factors(self) -> View:
        """(cells, B): in a gradient, what each row's operands are multiplied by before they are split."""
        return temporary("factors", FLOAT32, (len(self.cells), self.batch))

    @property
    def products(self) -> Products:
        weights = [product.weights for cell in self.cells for product in cell.products]
        return Products(2 * self.cells[0].sizes[0] * self.batch * sum(view.count for view in weights), weights[0].dtype)

    @property
    def views(self) -> tuple[View, ...]:
        return (*self.recurrent.reads, *self.recurrent.writes, self.states)
