"""The cells that one recurrent kernel runs, and the working memory that it shares with the kernels around it."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anydml.backends.cuda.codegen.instructions import WORD
from anydml.backends.cuda.launch import Products
from anydml.backends.cuda.products.hi_lo_split import PADDING
from anydml.core.layout import round_up
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View, temporary


@dataclass(frozen=True)
class GpuLayer:
    """Cells with equal formulas, such as the two directions of a layer, which run concurrently in one kernel."""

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

    @property
    def padded(self) -> int:
        """The hidden size, padded as the hi/lo split pads its rows."""
        return round_up(self.hidden, PADDING)

    @cached_property
    def operands(self) -> list[int]:
        """The number of operands of each product."""
        return [len(product.operands) for product in self.cells[0].products]

    @cached_property
    def gates(self) -> list[range]:
        """The numbers of each product's gates."""
        ends = itertools.accumulate((product.weights.sizes[0] for product in self.cells[0].products), initial=0)
        return list(itertools.starmap(range, itertools.pairwise(ends)))

    @cached_property
    def sums(self) -> list[int]:
        """The number of accumulators of each product. Gates that have their own operands are added into one."""
        return [len(gates) if count == 1 else 1 for gates, count in zip(self.gates, self.operands, strict=True)]

    @cached_property
    def states(self) -> View:
        """(cells, 2, states, B, H): the states, double-buffered. The last step leaves them in slot 0."""
        sizes = (len(self.cells), 2, len(self.cells[0].states), self.batch, self.hidden)
        return temporary("states", self.cells[0].dtype, sizes)

    @property
    def is_scaled(self) -> bool:
        """Whether operands are scaled before their hi/lo split. Float16 tensors are in range already."""
        return self.cells[0].products[0].weights.dtype != np.float16

    @property
    def operand_parts(self) -> int:
        """The float16 numbers that an operand's element needs. A kernel that has no use for fewer keeps both."""
        return 1 if self.recurrent.allows_half_precision and not self.is_scaled else 2

    @cached_property
    def flags(self) -> View:
        """(cells, B, H): the `precision_flags` of each unit."""
        return temporary("flags", WORD, (len(self.cells), self.batch, self.hidden))

    @cached_property
    def exponents(self) -> View:
        """(cells, B): in a gradient, the exponent of each row's first factor. See `scaling`."""
        return temporary("first exponents", WORD, (len(self.cells), self.batch))

    @cached_property
    def maxima(self) -> View:
        """(cells, 3 slots, B): the largest `magnitude_bits` of each operand, for the per-step kernel.

        They start at 0.
        """
        return temporary("maxima", WORD, (len(self.cells), 3, self.batch))

    @property
    def products(self) -> Products:
        weights = [product.weights for cell in self.cells for product in cell.products]
        return Products(2 * self.cells[0].sizes[0] * self.batch * sum(view.count for view in weights), weights[0].dtype)

    @property
    def views(self) -> tuple[View, ...]:
        return (*self.recurrent.reads, *self.recurrent.writes, self.states)
