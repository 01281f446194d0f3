"""A recurrence with everything in memory between one product and the next. It takes any size and type.

`launch_stepwise` runs it in one launch for each product of each step. The finishing kernel runs it row by row.
"""

from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.indexing import Access, every, power_of_two
from anydml.backends.cuda.launch import Launch, Supplied
from anydml.backends.cuda.products.cells import CellAccess, Layer
from anydml.backends.cuda.products.splitting import magnitude_bits
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32, Op
from anydml.ir.printer import describe
from anydml.ir.view import temporary

INFINITY_BITS = 0x7F800000
UNITS = 16
DEPTH = 64
WARPS = 4
STAGES = 3


def launch_stepwise(layer: Layer, target: Target, reason: str) -> Launch:
    """In float32 the products are three of TF32. An infinity can make those NaN, so such rows are marked."""
    cell = layer.cells[0]
    height = min(max(power_of_two(layer.batch), 16), 64) if cell.inputs.dtype == FLOAT32 else 1
    across, down = ceil_div(layer.hidden, UNITS), ceil_div(layer.batch, height)
    k = Builder("recurrence_step", target, len(layer.cells) * down * across, WARPS, layer.views)
    slices, tiles = k.count(across), k.count(down)
    access = CellAccess(k, layer, f"{k.program} // {slices} // {tiles}")
    rows = k.let("rows", f"{k.program} // {slices} % {tiles} * {height} + {k.lanes(height, 0)}")
    units = k.let("units", f"{k.program} % {slices} * {UNITS} + {k.lanes(UNITS, 1)}")
    stepper, turn, count = Stepper(k, layer, access, rows, height), k.supplied(Supplied.ROUND), len(cell.products)
    with k.block(f"if {turn} == 0"):
        stepper.emit_start(units)
    for product in range(count):
        with k.block(f"elif ({turn} - 1) % {count} == {product}"):
            stepper.emit_product(product, k.let("step", k.as_index(f"({turn} - 1) // {count}")), units, UNITS, DEPTH)
    slow_path, rounds = f"a launch for each step, since {reason}", 1 + count * cell.inputs.sizes[0]
    return k.launch(describe(layer.recurrent), slow_paths=[slow_path], stages=STAGES, rounds=rounds)


class Stepper:
    """Works on a tile of `height` rows. A single row is multiplied on the ordinary cores, exactly as IEEE 754 says."""

    def __init__(self, k: Builder, layer: Layer, access: CellAccess, rows: str, height: int) -> None:
        self._k, self._layer, self._access, self._rows, self._height = k, layer, access, rows, height
        self._is_row = k.let("is_row", f"{rows} < {k.count(layer.batch)}")
        products = range(len(layer.gates))
        self._weights = [access.reach([cell.products[n].weights for cell in layer.cells]) for n in products]
        if len(products) > 1:  # the gates of all products but the last, then the operands of all but the first
            sizes = (len(layer.cells), layer.gates[-1].start + len(products) - 1, layer.batch, layer.hidden)
            kept = temporary("between products", layer.states.dtype, sizes)
            self._kept = Access(k, k.output(kept), kept)

    def _is_unit(self, units: str) -> str:
        return f"{units} < {self._k.integer(self._layer.hidden)}"

    def emit_start(self, units: str) -> None:
        access, rows, mask = self._access, self._rows, every(self._is_row, self._is_unit(units))
        for number, state in enumerate(access.initial_states(rows, units, mask)):
            access.states.store(state, access.number, f"{access.steps} % 2", number, rows, units, mask=mask)
        access.peaks.store("0", access.number, rows, units, mask=mask)

    def emit_product(self, product: int, step: str, units: str, width: int, depth: int) -> None:
        k, layer, access, rows = self._k, self._layer, self._access, self._rows
        cell, mask = access.number, every(self._is_row, self._is_unit(units))
        time, before = access.time(step), k.let("before", f"({access.steps} - {step}) % 2")
        operands = layer.gates[-1].start - 1  # that of product n is kept n places after this
        if product:
            sums = self._multiply(product, self._kept, (cell, operands + product), units, width, depth)
        else:
            state = (cell, before, layer.cells[0].products[0].operand.index)
            sums = self._multiply(product, access.states, state, units, width, depth)
        biases = access.biases(product, units, self._is_unit(units))
        gates = [k.let("gate", f"{total} + {bias}") for total, bias in zip(sums, biases, strict=True)]
        states = range(len(layer.cells[0].states))
        leaves = {
            Op.INPUT: access.load_inputs(time, rows, units, mask),
            Op.STATE: [access.states.load(cell, before, number, rows, units, mask=mask) for number in states],
            Op.PRODUCT: [self._kept.load(cell, n, rows, units, mask=mask) for n in range(layer.gates[product].start)]
            + gates,
        }
        length = access.length(rows, self._is_row)
        is_running = length and k.let("is_running", f"{time} < {length}")
        results = access.results(product, leaves, is_running, {})
        if product < len(layer.gates) - 1:
            for place, value in zip((*layer.gates[product], operands + product + 1), gates + results, strict=True):
                self._kept.store(value, cell, place, rows, units, mask=mask)
            return
        for number, value in enumerate(results):
            access.states.store(value, cell, f"1 - {before}", number, rows, units, mask=mask)
        access.store_sequences(results, is_running, time, rows, units, mask=mask)

    def _multiply(
        self, product: int, source: Access, place: Sequence[str | int], units: str, width: int, depth: int
    ) -> list[str]:
        k, weights, is_single = self._k, self._weights[product], self._height == 1
        shape, dtype = [depth if is_single else self._height, width], type_name(self._layer.states.dtype)
        sums = [k.let("sums", f"tl.zeros({shape}, {dtype})") for _ in self._layer.gates[product]]
        with k.loop("first", 0, k.integer(self._layer.hidden), depth) as first:
            along, down = (k.let("inner", f"{first} + {k.lanes(depth, axis)}") for axis in (int(not is_single), 0))
            operand = source.load(*place, self._rows, along, mask=every(self._is_row, self._is_unit(along)))
            for gate, total in enumerate(sums):
                block = weights.load(gate, units, down, mask=every(self._is_unit(units), self._is_unit(down)))
                precision = "tf32x3" if k.target.has_ptx else "ieee"
                dot = f'tl.dot({operand}, {block}, {total}, input_precision="{precision}")'
                k.line(f"{total} = tl.fma({operand}, {block}, {total})" if is_single else f"{total} = {dot}")
        if is_single:
            return [k.let("sums", f"tl.sum({total}, 0, keep_dims=True)") for total in sums]
        is_wild = " | ".join(f"({magnitude_bits(total)} >= {INFINITY_BITS})" for total in sums)
        mask = every(is_wild, self._is_row, self._is_unit(units))
        self._access.peaks.store(str(INFINITY_BITS), self._access.number, self._rows, units, mask=mask)
        return sums
