"""What the code of a recurrence depends on: its formulas, the form of its weights, and the order of its memory."""

from dataclasses import dataclass

from anydml.backends.cpu.codegen.memory import Access
from anydml.backends.cpu.products.microkernel import MicroKernel
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, compute_type


@dataclass(frozen=True)
class CellFormulas:
    operands: tuple[tuple[Expr, ...], ...]  # for each product
    updates: tuple[Expr, ...]  # for each state
    outputs: tuple[tuple[Expr, ...], ...]


@dataclass(frozen=True)
class PanelLayout:
    """How a product's weights are packed. A panel has one vector of each gate, or else neighbours in a single gate."""

    dtype: DType  # of the packed weights
    gates: int
    operands: int
    vectors: int
    interleaves_gates: bool  # the gates must then share their operand
    together: int = 1  # interleaved panels that are multiplied at once
    has_one_row: bool = False  # the micro-kernel takes one row at a time
    prefetches: bool = False  # the next panel is prefetched while this one is multiplied
    is_in_l2: bool = False

    @property
    def matrices(self) -> int:
        return 1 if self.interleaves_gates else self.gates

    @property
    def width(self) -> int:
        """The vectors of units that one multiplication covers."""
        return self.together if self.interleaves_gates else self.vectors

    @property
    def code(self) -> MicroKernel:
        dtype = compute_type(self.dtype)
        return MicroKernel(
            dtype,
            self.vectors,
            panels=self.together,
            has_one_row=self.has_one_row,
            prefetches=self.prefetches,
            is_in_l2=self.is_in_l2,
            narrow=None if dtype == self.dtype else self.dtype,
        )


@dataclass(frozen=True)
class UnpackedLayout:
    """A product whose weights and bias are read where they lie."""

    gates: int
    operands: int
    bias: Access | None
    skips_first_step: bool  # its operands are zero then


@dataclass(frozen=True)
class RecurrenceLayout:
    """Each row of each cell has a record of *slots*, each as long as the hidden units rounded up to whole vectors.

    The slots are the states for even steps, those for odd steps, and the operands of later products. Each task keeps
    its gates in memory of its own, out of the reach of other cores' prefetchers.
    """

    dtype: DType
    products: tuple[PanelLayout, ...] | tuple[UnpackedLayout, ...]
    # With a projection, the first input is no view. Each task computes its own part of it, a block of steps at a time.
    projection: PanelLayout | None
    input_gates: tuple[int, ...]  # for each input
    variants: tuple[CellFormulas, ...]  # cells with equal formulas share their code
    # The inputs, outputs, initial and final states that exist, by numbered name.
    views: tuple[tuple[str, Access], ...]
    is_ragged: bool
    # With many rows, inputs and outputs are prefetched a row ahead, since a whole step's would stall the core.
    has_many_rows: bool

    @property
    def states(self) -> int:
        return len(self.variants[0].updates)

    @property
    def gates(self) -> list[int]:
        return [panels.gates for panels in self.products]

    @property
    def inputs(self) -> list[tuple[str, int]]:
        """The view and the gate of each input."""
        return [(f"input{number}", gate) for number, gates in enumerate(self.input_gates) for gate in range(gates)]

    @property
    def outputs(self) -> list[tuple[str, int]]:
        outputs = enumerate(self.variants[0].outputs)
        return [(f"output{number}", gate) for number, values in outputs for gate in range(len(values))]

    def operand_slot(self, product: int) -> int:
        return 2 * self.states + sum(panels.operands for panels in self.products[1:product])

    @property
    def slots(self) -> int:
        return self.operand_slot(len(self.products))
