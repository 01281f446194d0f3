"""What the three recurrent kernels share: their working memory, and how a program reaches its cell's tensors."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.formulas import emit_formulas
from anydml.backends.cuda.codegen.indexing import Access
from anydml.backends.cuda.codegen.instructions import WORD
from anydml.backends.cuda.products.gates import QUICK_GATES
from anydml.backends.cuda.products.splitting import ROW_MAGNITUDE, Split
from anydml.ir.expr import Expr, Op
from anydml.ir.recurrent import Cell, Recurrent
from anydml.ir.view import View, temporary

SAFE_WEIGHT = 128  # up to here, what an operand's parts lose of small elements adds less than 2^-24 to a sum
LOW_SCALE = 2.0**11  # of the second float16 part of an operand, which keeps it clear of the subnormal numbers
INFINITY_BITS = 0x7F800000

Leaves = Mapping[Op, Sequence[str]]
Splits = Sequence[Sequence[Split]]  # the weights of each product, for each cell


@dataclass(frozen=True)
class Layer:
    """Cells with equal formulas, which run side by side in one kernel."""

    recurrent: Recurrent

    @property
    def cells(self) -> tuple[Cell, ...]:
        return self.recurrent.cells

    @property
    def batch(self) -> int:
        return self.cells[0].inputs.sizes[1]

    @property
    def hidden(self) -> int:
        return self.cells[0].inputs.sizes[3]

    @property
    def first_operand(self) -> int:
        """The number of the state that the first product takes."""
        return self.cells[0].products[0].operand.index

    @cached_property
    def gates(self) -> list[range]:
        """The numbers of each product's gates."""
        ends = itertools.accumulate((product.weights.sizes[0] for product in self.cells[0].products), initial=0)
        return list(itertools.starmap(range, itertools.pairwise(ends)))

    @cached_property
    def states(self) -> View:
        """(cells, 2, states, B, H): the states before and after a step, in turns. The last step leaves them in 0."""
        sizes = (len(self.cells), 2, len(self.cells[0].states), self.batch, self.hidden)
        return temporary("states", self.cells[0].inputs.dtype, sizes)

    @cached_property
    def peaks(self) -> View:
        """(cells, B, H): the `magnitude_bits` by which the finishing kernel judges whether a row is right."""
        return temporary("peaks", WORD, (len(self.cells), self.batch, self.hidden))

    @property
    def views(self) -> tuple[View, ...]:
        return (*self.recurrent.reads, *self.recurrent.writes, self.states)


def first_peak(k: Builder, scales: Sequence[Sequence[str]]) -> str:
    """A unit's peak is the largest operand that it has sent, or infinite from the start if its weights are huge."""
    is_huge = " | ".join(f"({scale} > {SAFE_WEIGHT / ROW_MAGNITUDE})" for product in scales for scale in product)
    return k.let("peak", f"tl.where({is_huge}, {INFINITY_BITS}, 0)")


class CellAccess:
    """The tensors of the cell whose number a program works out at run time."""

    def __init__(self, k: Builder, layer: Layer, number: str) -> None:
        self._k, self._layer, self._cell = k, layer, layer.cells[0]
        self._time_strides: dict[str, str] = {}
        self.number = k.let("cell", number) if len(layer.cells) > 1 else "0"
        self.steps = k.count(self._cell.inputs.sizes[0], "steps")
        self._is_reverse = self._pick([k.count(cell.reverse, "reverse") for cell in layer.cells])
        self._inputs = self.reach([cell.inputs for cell in layer.cells])
        self.states = Access(k, k.output(layer.states, "states"), layer.states)
        self.peaks = Access(k, k.output(layer.peaks, "peaks"), layer.peaks)
        lengths = layer.recurrent.lengths
        self._lengths = Access(k, k.input(lengths, "lengths"), lengths) if lengths else None
        products, states = range(len(self._cell.products)), range(len(self._cell.states))
        self._biases = [self._optional([cell.products[n].bias for cell in layer.cells]) for n in products]
        self._initial = [self._optional([cell.states[n].initial for cell in layer.cells]) for n in states]
        self.sequences = [self._optional([cell.states[n].sequence for cell in layer.cells], True) for n in states]

    def _pick(self, choices: Sequence[str]) -> str:
        picked = choices[0]
        for number, choice in enumerate(choices[1:], 1):
            picked = self._k.let("picked", f"tl.where({self.number} == {number}, {choice}, {picked})")
        return picked

    def reach(self, views: Sequence[View], writes: bool = False) -> Access:
        """Takes one view for each cell."""
        add: Callable[[View], str] = self._k.output if writes else self._k.input
        return Access(self._k, self._pick(list(map(add, views))), views[0])

    def _optional(self, views: Sequence[View | None], writes: bool = False) -> Access | None:
        return self.reach([view for view in views if view], writes) if views[0] else None

    def finals(self) -> list[Access | None]:
        cells = self._layer.cells
        return [self._optional([cell.states[n].final for cell in cells], True) for n in range(len(self._cell.states))]

    def time(self, step: str) -> str:
        """In reverse, a row keeps its initial state until the time falls below its length."""
        return self._k.let("time", f"tl.where({self._is_reverse} != 0, {self.steps} - 1 - ({step}), {step})")

    def length(self, rows: str, mask: str | None) -> str | None:
        return self._k.let("length", f"{self._lengths.load(rows, mask=mask)}.to(tl.int64)") if self._lengths else None

    def zeros(self, rows: str, units: str) -> str:
        return self._k.let("zeros", f"(({rows} + {units}) * 0).to({type_name(self._cell.inputs.dtype)})")

    def initial_states(self, rows: str, units: str, mask: str | None) -> list[str]:
        return [view.load(rows, units, mask=mask) if view else self.zeros(rows, units) for view in self._initial]

    def input_addresses(self, time: str, rows: str, units: str) -> list[str]:
        """The distance between gates is a constant, which loads add at no cost."""
        first, view = self._at_time(self._inputs, time, rows, 0, units), self._inputs.view
        return [f"{first} + {gate * view.strides[2]}" for gate in range(view.sizes[2])]

    def _at_time(self, access: Access, time: str, *indices: str | int) -> str:
        """The time comes last, so that the rest is worked out once. Its stride and larger ones vary with the length."""
        k, hidden, step = self._k, self._layer.hidden, access.view.strides[0] if access.view.sizes[0] > 1 else 0
        if access.pointer not in self._time_strides:
            self._time_strides[access.pointer] = k.stride(step, hidden)
        start = access.address(0, *indices, as_stride=lambda s: k.stride(s, hidden) if 0 < step < s else k.integer(s))
        return k.let("address", f"{start} + {time} * {self._time_strides[access.pointer]}")

    def load_inputs(self, time: str, rows: str, units: str, mask: str | None) -> list[str]:
        return [
            self._k.load(address, self._inputs.view.dtype, mask) for address in self.input_addresses(time, rows, units)
        ]

    def biases(self, product: int, units: str, mask: str | None) -> list[str]:
        view = self._biases[product]
        gates = range(len(self._layer.gates[product]))
        return [view.load(gate, units, mask=mask) if view else self.zeros("0", units) for gate in gates]

    def scales(self, splits: Splits, units: str, mask: str | None) -> list[list[str]]:
        """For each gate of each product."""
        views = [self.reach([split.scales for split in product]) for product in splits]
        return [
            [view.load(f"{gate * self._layer.hidden} + {units}", mask=mask) for gate in range(len(gates))]
            for view, gates in zip(views, self._layer.gates, strict=True)
        ]

    def results(self, product: int, leaves: Leaves, is_running: str | None, known: dict[Expr, str]) -> list[str]:
        """What follows from a product: the next one's operand, or after the last one the new states."""
        k, products = self._k, self._cell.products
        is_last = product == len(products) - 1
        roots = [state.update for state in self._cell.states] if is_last else [products[product + 1].operand]
        values = emit_formulas(k, roots, lambda node: leaves[node.op][node.index], known, QUICK_GATES)
        kept = leaves[Op.STATE] if is_last else ["0"]  # whatever pads a row's input must not reach the products
        pairs = zip(values, kept, strict=True)
        return (
            [k.let("result", f"tl.where({is_running}, {new}, {old})") for new, old in pairs] if is_running else values
        )

    def store_sequences(
        self, states: Sequence[str], is_running: str | None, time: str, rows: str, units: str, mask: str | None
    ) -> None:
        for view, state in zip(self.sequences, states, strict=True):
            if view:
                value = f"tl.where({is_running}, {state}, 0)" if is_running else state
                self._k.store(self._at_time(view, time, rows, units), value, mask)
