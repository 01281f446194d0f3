"""Loads, stores and formulas of a recurrent cell, for all the recurrent kernels."""

from collections.abc import Callable, Sequence
from itertools import chain

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.formulas import constant, emit_formulas
from anydml.backends.cuda.codegen.indexing import Access
from anydml.backends.cuda.products.hi_lo_split import HiLoSplit
from anydml.backends.cuda.recurrence import precision_flags
from anydml.backends.cuda.recurrence.activations import FAST_ACTIVATIONS
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.ir.expr import NUMBERS, Expr, Op
from anydml.ir.view import View

Leaves = dict[Op, list[str]]
Splits = Sequence[Sequence[HiLoSplit]]  # the split weights, by product and by cell


class CellViews:
    """Addresses the tensors of one cell of a layer. Each program works out its cell's number at run time."""

    def __init__(self, k: Builder, layer: GpuLayer, number: str) -> None:
        self._k = k
        self._layer = layer
        self._cell = layer.cells[0]
        self._time_strides: dict[str, str] = {}
        self.number = k.let("cell", number) if len(layer.cells) > 1 else "0"
        self.steps = k.count(self._cell.sizes[0], "steps")
        lengths = layer.recurrent.lengths
        states = range(len(self._cell.states))
        self._lengths = Access(k, k.input(lengths, "lengths"), lengths) if lengths else None
        self._initial = [self.optional([cell.states[n].initial for cell in layer.cells]) for n in states]

    def _pick(self, choices: Sequence[str]) -> str:
        picked = choices[0]
        for number, choice in enumerate(choices[1:], 1):
            picked = self._k.let("picked", f"tl.where({self.number} == {number}, {choice}, {picked})")
        return picked

    def access_to(self, views: Sequence[View], writes: bool = False) -> Access:
        """Selects this program's view from `views`, which has one for each cell."""
        add: Callable[[View], str] = self._k.output if writes else self._k.input
        return Access(self._k, self._pick(list(map(add, views))), views[0])

    def optional(self, views: Sequence[View | None], writes: bool = False) -> Access | None:
        return self.access_to([view for view in views if view], writes) if views[0] else None

    def length(self, rows: str, mask: str | None) -> str | None:
        return self._k.let("length", f"{self._lengths.load(rows, mask=mask)}.to(tl.int64)") if self._lengths else None

    def zeros(self, rows: str, units: str) -> str:
        return self._k.let("zeros", f"(({rows} + {units}) * 0).to({type_name(self._cell.dtype)})")

    def initial_states(self, rows: str, units: str, mask: str | None) -> list[str]:
        return [view.load(rows, units, mask=mask) if view else self.zeros(rows, units) for view in self._initial]

    def gate_addresses(self, access: Access, time: str, rows: str, units: str) -> list[str]:
        """The address of each gate's element.

        The time is added last, so that the rest is loop-invariant. Its stride and all larger ones vary with the
        sequence's length. The distance between gates is a constant, which a load adds at no cost.
        """
        k, hidden, view = self._k, self._layer.hidden, access.view
        step = view.strides[0] if view.sizes[0] > 1 else 0
        if access.pointer not in self._time_strides:
            self._time_strides[access.pointer] = k.stride(step, hidden)
        start = access.address(
            0, rows, 0, units, as_stride=lambda s: k.stride(s, hidden) if 0 < step < s else k.integer(s)
        )
        first = k.let("address", f"{start} + {time} * {self._time_strides[access.pointer]}")
        return [f"{first} + {gate * view.strides[2]}" for gate in range(view.sizes[2])]


class CellAccess(CellViews):
    """Adds what a time step needs: the inputs, biases, states and outputs, and the cell's formulas."""

    def __init__(self, k: Builder, layer: GpuLayer, number: str, has_projection: bool = True) -> None:
        """Without `has_projection`, the kernel computes the cell's first input itself, so that is never loaded."""
        super().__init__(k, layer, number)
        cells = layer.cells
        inputs = (cell.inputs if has_projection else cell.inputs[1:] for cell in cells)
        self._is_reverse = self._pick([k.count(cell.reverse, "reverse") for cell in cells])
        self._inputs = [self.access_to(views) for views in zip(*inputs, strict=True)]
        outputs = zip(*(cell.outputs for cell in cells), strict=True)
        self._outputs = [self.access_to([output.view for output in own], writes=True) for own in outputs]
        self.states = Access(k, k.output(layer.states, "states"), layer.states)
        self.flags = Access(k, k.output(layer.flags, "flags"), layer.flags)
        self._biases = [self.optional([cell.products[n].bias for cell in cells]) for n in range(len(layer.gates))]

    def finals(self) -> list[Access | None]:
        cells = self._layer.cells
        return [
            self.optional([cell.states[n].final for cell in cells], writes=True) for n in range(len(self._cell.states))
        ]

    def time(self, step: str) -> str:
        """The time index of a step. In reverse, a row keeps its initial state until this falls below its length."""
        return self._k.let("time", f"tl.where({self._is_reverse} != 0, {self.steps} - 1 - ({step}), {step})")

    def input_addresses(self, time: str, rows: str, units: str) -> list[str]:
        return [address for access in self._inputs for address in self.gate_addresses(access, time, rows, units)]

    def load_inputs(self, time: str, rows: str, units: str, mask: str | None) -> list[str]:
        return [self._k.load(address, self._cell.dtype, mask) for address in self.input_addresses(time, rows, units)]

    def biases(self, product: int, units: str, mask: str | None) -> list[str]:
        view = self._biases[product]
        gates = range(len(self._layer.gates[product]))
        return [view.load(gate, units, mask=mask) if view else self.zeros("0", units) for gate in gates]

    def scales(self, splits: Splits, units: str, mask: str | None) -> list[list[str]]:
        """The scales of the split weights, by product and by sum."""
        return self._by_sum([[split.scales for split in product] for product in splits], units, mask)

    def initial_flags(self, splits: Splits, scales: Sequence[Sequence[str]], units: str, mask: str | None) -> str:
        views = [[split.maxima for split in product] for product in splits]
        maxima = self._by_sum(views, units, mask) if self._layer.is_scaled else []
        return precision_flags.of_weights(self._k, self._layer.is_scaled, [*chain(*scales)], [*chain(*maxima)])

    def _by_sum(self, views: Sequence[Sequence[View]], units: str, mask: str | None) -> list[list[str]]:
        return [
            [access.load(f"{gate * self._layer.hidden} + {units}", mask=mask) for gate in range(count)]
            for access, count in zip(map(self.access_to, views), self._layer.sums, strict=True)
        ]

    def as_gates(self, product: int, sums: list[str]) -> list[str]:
        """One value for each gate. If the gates were added up, the others get minus zero, which is free to add."""
        others = range(len(sums), len(self._layer.gates[product]))
        return sums + [constant(self._k, -0.0, self._cell.dtype) for _ in others]

    def compute(self, roots: Sequence[Expr], leaves: Leaves, known: dict[Expr, str]) -> list[str]:
        return emit_formulas(self._k, roots, lambda node: leaves[node.op][node.index], known, FAST_ACTIVATIONS)

    def results(self, product: int, leaves: Leaves, is_running: str | None, known: dict[Expr, str]) -> list[str]:
        """Computes the next product's operands or, after the last product, the new states."""
        k, products = self._k, self._cell.products
        is_last = product == len(products) - 1
        roots = [state.update for state in self._cell.states] if is_last else products[product + 1].operands
        values = self.compute(roots, leaves, known)
        for number, root in enumerate(roots):
            if root.op in NUMBERS:  # a variable that a loop carries must keep its shape
                values[number] = k.let("result", f"tl.zeros_like({leaves[Op.STATE][0]}) + {values[number]}")
        if not is_running:
            return values
        # Past its length a row keeps its states. Its operands are zero, so that an input's padding reaches no product.
        kept = leaves[Op.STATE] if is_last else ["0"] * len(roots)
        return [k.let("result", f"tl.where({is_running}, {new}, {old})") for new, old in zip(values, kept, strict=True)]

    def outputs(self, leaves: Leaves, is_running: str | None, known: dict[Expr, str]) -> list[str]:
        values = self.compute([value for output in self._cell.outputs for value in output.values], leaves, known)
        return [f"tl.where({is_running}, {value}, 0)" for value in values] if is_running else values

    def output_addresses(self, time: str, rows: str, units: str) -> list[str]:
        return [address for access in self._outputs for address in self.gate_addresses(access, time, rows, units)]

    def store_outputs(self, values: Sequence[str], time: str, rows: str, units: str, mask: str | None) -> None:
        for address, value in zip(self.output_addresses(time, rows, units), values, strict=True):
            self._k.store(address, value, mask)
