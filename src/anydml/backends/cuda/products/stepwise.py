"""A recurrence with everything in memory between one product and the next. It takes any size and type.

`launch_stepwise` runs it in one launch for each product of each step. The finishing kernel runs it row by row.
"""

from collections.abc import Callable

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.indexing import Access, every, power_of_two
from anydml.backends.cuda.launch import Launch, Supplied
from anydml.backends.cuda.products.cells import LOW_SCALE, CellAccess, Layer, Splits, first_peak
from anydml.backends.cuda.products.splitting import add_outside_tensor_cores, magnitude_bits
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import Op
from anydml.ir.printer import describe
from anydml.ir.view import temporary

# Chosen on an H100, by the GRU of 2048 units.
UNITS = 16
DEPTH, EXACT_DEPTH = 256, 64  # of a block of weights, with and without splits
WARPS = 4
STAGES = 3


def launch_stepwise(layer: Layer, target: Target, splits: Splits, reason: str) -> Launch:
    """Without `splits`, each program takes a single row."""
    cell, depth = layer.cells[0], DEPTH if splits else EXACT_DEPTH
    height = min(max(power_of_two(layer.batch), 16), 64) if splits else 1
    while (height + UNITS * layer.gates[0].stop) * depth * 4 * STAGES > target.shared_bytes:
        depth //= 2
    across, down = ceil_div(layer.hidden, UNITS), ceil_div(layer.batch, height)
    views = [*layer.views, *(split.parts for product in splits for split in product)]
    k = Builder("recurrence_step", target, len(layer.cells) * down * across, WARPS, views)
    slices, tiles = k.count(across), k.count(down)
    access = CellAccess(k, layer, f"{k.program} // {slices} // {tiles}")
    rows = k.let("rows", f"{k.program} // {slices} % {tiles} * {height} + {k.lanes(height, 0)}")
    units = k.let("units", f"{k.program} % {slices} * {UNITS} + {k.lanes(UNITS, 1)}")
    stepper = Stepper(k, layer, access, rows, height, splits)
    turn, count = k.supplied(Supplied.ROUND), len(cell.products)
    with k.block(f"if {turn} == 0"):
        stepper.emit_start(units)
    for product in range(count):
        with k.block(f"elif ({turn} - 1) % {count} == {product}"):
            stepper.emit_product(product, k.let("step", k.as_index(f"({turn} - 1) // {count}")), units, UNITS, depth)
    slow_path, rounds = f"a launch for each step, since {reason}", 1 + count * cell.inputs.sizes[0]
    return k.launch(describe(layer.recurrent), slow_paths=[slow_path], stages=STAGES, rounds=rounds)


class Stepper:
    """Works on a tile of `height` rows. Without `splits` that is one, multiplied as IEEE 754 says for any values."""

    def __init__(self, k: Builder, layer: Layer, access: CellAccess, rows: str, height: int, splits: Splits) -> None:
        self._k, self._layer, self._access, self._rows, self._height = k, layer, access, rows, height
        self._is_row = k.let("is_row", f"{rows} < {k.count(layer.batch)}")
        products = range(len(layer.gates))
        whole = [[cell.products[n].weights for cell in layer.cells] for n in products]
        self._splits, parts = splits, [[split.parts for split in product] for product in splits]
        self._weights = [access.reach(views) for views in parts or whole]
        if len(products) > 1:  # the gates of all products but the last, then the operands of all but the first
            sizes = (len(layer.cells), layer.gates[-1].start + len(products) - 1, layer.batch, layer.hidden)
            kept = temporary("between products", layer.states.dtype, sizes)
            self._kept = Access(k, k.output(kept), kept)

    def _is_unit(self, units: str) -> str:
        return f"{units} < {self._k.integer(self._layer.hidden)}"

    def emit_start(self, units: str) -> None:
        access, rows, mask = self._access, self._rows, every(self._is_row, self._is_unit(units))
        states, peak = access.initial_states(rows, units, mask), "0"
        for number, state in enumerate(states):
            access.states.store(state, access.number, f"{access.steps} % 2", number, rows, units, mask=mask)
        if self._splits:
            peak = first_peak(self._k, access.scales(self._splits, units, self._is_unit(units)))
            peak = f"tl.maximum({peak}, {magnitude_bits(states[self._layer.first_operand])})"
        access.peaks.store(peak, access.number, rows, units, mask=mask)

    def emit_product(self, product: int, step: str, units: str, width: int, depth: int) -> None:
        k, layer, access, rows = self._k, self._layer, self._access, self._rows
        cell, mask = access.number, every(self._is_row, self._is_unit(units))
        time, before = access.time(step), k.let("before", f"({access.steps} - {step}) % 2")
        operands = layer.gates[-1].start - 1  # that of product n is kept n places after this

        def operand(inner: str) -> str:
            source = self._kept if product else access.states
            place = (operands + product,) if product else (before, layer.first_operand)
            return source.load(cell, *place, rows, inner, mask=every(self._is_row, self._is_unit(inner)))

        sums = (self._multiply_parts if self._splits else self._multiply)(product, operand, units, width, depth)
        biases = access.biases(product, units, self._is_unit(units))
        gates = [k.let("gate", f"{total} + {bias}") for total, bias in zip(sums, biases, strict=True)]
        states = range(len(layer.cells[0].states))
        earlier = [self._kept.load(cell, n, rows, units, mask=mask) for n in range(layer.gates[product].start)]
        leaves = {
            Op.INPUT: access.load_inputs(time, rows, units, mask),
            Op.STATE: [access.states.load(cell, before, number, rows, units, mask=mask) for number in states],
            Op.PRODUCT: earlier + gates,
        }
        length = access.length(rows, self._is_row)
        is_running = length and k.let("is_running", f"{time} < {length}")
        results = access.results(product, leaves, is_running, {})
        is_last = product == len(layer.gates) - 1
        if self._splits:
            peak, sent = access.peaks.load(cell, rows, units, mask=mask), results[layer.first_operand if is_last else 0]
            access.peaks.store(f"tl.maximum({peak}, {magnitude_bits(sent)})", cell, rows, units, mask=mask)
        if not is_last:
            for place, value in zip((*layer.gates[product], operands + product + 1), gates + results, strict=True):
                self._kept.store(value, cell, place, rows, units, mask=mask)
            return
        for number, value in enumerate(results):
            access.states.store(value, cell, f"1 - {before}", number, rows, units, mask=mask)
        access.store_sequences(results, is_running, time, rows, units, mask=mask)

    def _multiply(self, product: int, operand: Callable[[str], str], units: str, width: int, depth: int) -> list[str]:
        k, dtype = self._k, type_name(self._layer.states.dtype)
        sums = [k.let("sums", f"tl.zeros([{depth}, {width}], {dtype})") for _ in self._layer.gates[product]]
        with k.loop("first", 0, k.integer(self._layer.hidden), depth) as first:
            inner = k.let("inner", f"{first} + {k.lanes(depth, 0)}")
            values, mask = operand(inner), every(self._is_unit(units), self._is_unit(inner))
            for gate, total in enumerate(sums):
                weights = self._weights[product].load(gate, units, inner, mask=mask)
                k.line(f"{total} = tl.fma({values}, {weights}, {total})")
        return [k.let("sums", f"tl.sum({total}, 0, keep_dims=True)") for total in sums]

    def _multiply_parts(
        self, product: int, operand: Callable[[str], str], units: str, width: int, depth: int
    ) -> list[str]:
        k, hidden, weights = self._k, self._layer.hidden, self._weights[product]
        _, parts, padded = weights.view.sizes
        shape, share = [k.warps, self._height, width], depth // k.warps  # each warp takes a share of each sum
        sums = [k.let("sums", f"tl.zeros({shape}, tl.float32)") for _ in self._layer.gates[product]]
        starts = k.let("starts", f"{k.lanes(k.warps)}[:, None, None] * {share}")
        with k.loop("first", 0, k.integer(hidden), depth) as first:
            along, down = (k.let("inner", f"{first} + {starts} + {k.lanes(share, axis)}") for axis in (1, 0))
            values, mask = operand(along), every(self._is_unit(units), f"{down} < {k.integer(padded)}")
            high = k.let("high", f"{values}.to(tl.float16)")
            low = k.let("low", f"(({values} - {high}.to(tl.float32)) * {LOW_SCALE}).to(tl.float16)")
            for gate, total in enumerate(sums):
                addresses = (weights.address(f"{gate} * {k.integer(hidden)} + {units}", n, down) for n in range(parts))
                blocks = [k.let("part", f"tl.load({address}, {mask}, 0)") for address in addresses]
                block = f"tl.dot({low}, {blocks[0]}) * {1 / LOW_SCALE}"
                for part in reversed(blocks):
                    block = f"tl.dot({high}, {part}, {block})"
                add_outside_tensor_cores(k, total, block)
        scales = self._access.scales(self._splits, units, self._is_unit(units))[product]
        return [k.let("sums", f"tl.sum({total}, 0) * {scale}") for total, scale in zip(sums, scales, strict=True)]
