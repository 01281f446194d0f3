"""One product of a time step and the formulas after it, on the CUDA cores. States and operands are in memory."""

from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.indexing import Access, every
from anydml.backends.cuda.recurrence.cell_access import CellAccess
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.ir.expr import Expr, Op
from anydml.ir.view import View, temporary


class PlainStep:
    """Computes `width` units of one row, `k_block` weights at a time, in IEEE 754 arithmetic for any values."""

    def __init__(self, k: Builder, layer: GpuLayer, access: CellAccess, rows: str, width: int, k_block: int) -> None:
        self._k = k
        self._layer = layer
        self._access = access
        self._rows = rows
        self._width = width
        self._k_block = k_block
        self._is_row = k.let("is_row", f"{rows} < {k.count(layer.batch)}")
        products = range(len(layer.gates))
        self._weights = [access.access_to(self._weights_of(product)) for product in products]
        if len(products) > 1:  # the gates of all products but the last, then the operands of all but the first
            sizes = (len(layer.cells), layer.gates[-1].start + sum(layer.operands[1:]), layer.batch, layer.hidden)
            kept = temporary("between products", layer.states.dtype, sizes)
            self._kept = Access(k, k.output(kept), kept)

    def _weights_of(self, product: int) -> list[View]:
        return [cell.products[product].weights for cell in self._layer.cells]

    def _is_unit(self, units: str) -> str:
        return f"{units} < {self._k.integer(self._layer.hidden)}"

    def _mask(self, units: str) -> str | None:
        return every(self._is_row, self._is_unit(units))

    def emit_start(self, units: str) -> None:
        access = self._access
        rows = self._rows
        mask = self._mask(units)
        states = access.initial_states(rows, units, mask)
        for number, state in enumerate(states):
            access.states.store(state, access.number, f"{access.steps} % 2", number, rows, units, mask=mask)
        access.flags.store(self._pass_on_first(units, states), access.number, rows, units, mask=mask)

    def _pass_on_first(self, units: str, states: Sequence[str]) -> str:
        """Stores the first product's operands, and returns the initial flags. Here the operands are the states."""
        return "0"

    def emit_product(self, product: int, step: str, units: str) -> None:
        k, layer, access, rows = self._k, self._layer, self._access, self._rows
        cell = access.number
        mask = self._mask(units)
        time = access.time(step)
        before = self._slot_before(step)
        inputs = access.load_inputs(time, rows, units, mask)  # first, since these loads take longest
        biases = access.biases(product, units, self._is_unit(units))
        sums = self._multiply(product, step, units, biases)
        gates = [k.let("gate", f"{total} + {bias}") for total, bias in zip(sums, biases, strict=True)]
        states = range(len(layer.cells[0].states))
        earlier = [self._kept.load(cell, n, rows, units, mask=mask) for n in range(layer.gates[product].start)]
        leaves = {
            Op.INPUT: inputs,
            Op.STATE: [access.states.load(cell, before, number, rows, units, mask=mask) for number in states],
            Op.PRODUCT: earlier + gates,
        }
        length = access.length(rows, self._is_row)
        is_running = length and k.let("is_running", f"{time} < {length}")
        known: dict[Expr, str] = {}
        results = access.results(product, leaves, is_running, known)
        is_last = product == len(layer.gates) - 1
        self._pass_on(product, step, units, results[: layer.operands[0]] if is_last else results)
        if not is_last:
            for index, value in zip(layer.gates[product], gates, strict=True):
                self._kept.store(value, cell, index, rows, units, mask=mask)
            return
        for number, value in enumerate(results):
            access.states.store(value, cell, f"1 - {before}", number, rows, units, mask=mask)
        access.store_outputs(access.outputs(leaves, is_running, known), time, rows, units, mask)

    def _slot_before(self, step: str) -> str:
        return self._k.let("before", f"({self._access.steps} - {step}) % 2")

    def _kept_operand(self, product: int, operand: int) -> int:
        return self._layer.gates[-1].start + sum(self._layer.operands[1:product]) + operand

    def _pass_on(self, product: int, step: str, units: str, operands: Sequence[str]) -> None:
        """Stores the next product's operands. The first product of the next step finds its own among the states."""
        if product == len(self._layer.gates) - 1:
            return
        for number, operand in enumerate(operands):
            index = self._kept_operand(product + 1, number)
            self._kept.store(operand, self._access.number, index, self._rows, units, mask=self._mask(units))

    def _multiply(self, product: int, step: str, units: str, biases: Sequence[str]) -> list[str]:
        k = self._k
        layer = self._layer
        access = self._access
        operands = range(self._layer.operands[product])
        source = self._kept if product else access.states
        indices = [(self._kept_operand(product, n),) if product else (self._slot_before(step), n) for n in operands]
        zeros = f"tl.zeros([{self._k_block}, {self._width}], {type_name(layer.states.dtype)})"
        sums = [k.let("sums", zeros) for _ in layer.gates[product]]
        with k.loop("first", 0, k.integer(layer.hidden), self._k_block) as first:
            inner = k.let("inner", f"{first} + {k.lanes(self._k_block, 0)}")
            values = [source.load(access.number, *at, self._rows, inner, mask=self._mask(inner)) for at in indices]
            mask = every(self._is_unit(units), self._is_unit(inner))
            for gate, total in enumerate(sums):
                weights = self._weights[product].load(gate, units, inner, mask=mask)
                k.line(f"{total} = tl.fma({values[gate % len(values)]}, {weights}, {total})")
        return [k.let("sums", f"tl.sum({total}, 0, keep_dims=True)") for total in sums]
