"""A layer of a single step, as in a cell or a stream: the input projection, a product and the formulas in one kernel.

Limited by the latency of launches and of the L2 cache, so the weights are read where they lie, and nothing is prepared.
Each later product takes one more launch, since it needs all units of its operand.

A final state may be the memory of the initial one, which other programs are still multiplying. So where the first
product is also the last, a second kernel moves that state into place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access, every, power_of_two
from anydml.backends.cuda.launch import Launch, Products
from anydml.backends.cuda.recurrence.cell_access import CellAccess, CellViews
from anydml.backends.cuda.recurrence.gate_sums import GateProduct, emit_gate_sums
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.persistent import MOST_REGISTERS
from anydml.backends.cuda.recurrence.projection_fusion import SingleStep
from anydml.backends.cuda.recurrence.tensor_core_step import StepTile
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32, Expr, Op
from anydml.ir.matmul import Matmul
from anydml.ir.view import View, temporary
from anydml.symbolic import smaller

COPY_WIDTH = 512
COPY_WARPS = 4

# Chosen on an H200, by GRUs of 256 to 1,024 units. The tiles go from the smallest up.
CUDA_CORE_ROWS = 4  # of a tile
CUDA_CORE_TERMS = 1024  # of all a tile's rows, in one K-block
FEW_ELEMENTS = 4096  # of the states. Up to this many, the CUDA cores are faster for more rows too
FLOAT32_TILES = (
    StepTile(height=16, width=8, k_block=128, splits_k=True),
    StepTile(height=16, width=16, k_block=128, splits_k=True),
    StepTile(height=32, width=16, k_block=64, stages=4, splits_k=True),
)
HALF_TILES = (
    StepTile(height=16, width=8, k_block=256, splits_k=True),
    StepTile(height=64, width=8, k_block=128, stages=4),
    StepTile(height=64, width=16, k_block=128, stages=4),
    StepTile(height=64, width=32, k_block=64, stages=4),
)
MOST_FLOAT32_PROGRAMS = 4  # for each multiprocessor. With more, a split into float16 beforehand is faster


def choose_tile(step: SingleStep, target: Target) -> StepTile | None:
    """None for a step so large that the kernels of a whole sequence are faster."""
    layer = GpuLayer(step.recurrent)
    if layer.batch <= CUDA_CORE_ROWS or len(layer.cells) * layer.batch * layer.hidden <= FEW_ELEMENTS:
        height = power_of_two(smaller(layer.batch, CUDA_CORE_ROWS))
        return StepTile(height, width=1, k_block=CUDA_CORE_TERMS // height, warps=1, stages=1)
    is_half = step.projections[0].weights.dtype.itemsize == 2
    smallest, *others = HALF_TILES if is_half else FLOAT32_TILES
    tiles = [smallest, *(tile for tile in others if tile.height < 2 * layer.batch)]
    room = target.multiprocessors * (1 if is_half else 2)  # the split into TF32 leaves a second program time to run
    tile = next((tile for tile in tiles if _programs(layer, tile) <= room), tiles[-1])
    if not is_half and _programs(layer, tile) > MOST_FLOAT32_PROGRAMS * target.multiprocessors:
        return None
    has_tail = any(length % tile.k_block for length in (layer.hidden, step.projections[0].weights.sizes[1]))
    return replace(tile, k_block=tile.k_block // 2) if is_half and has_tail and tile.k_block > 64 else tile


def launch_single_step(step: SingleStep, tile: StepTile, target: Target) -> Iterator[Launch]:
    pairs = list(zip(step.projections, step.recurrent.cells, strict=True))
    for own in [pairs] if step.recurrent.has_equal_formulas else [[pair] for pair in pairs]:
        projections, cells = zip(*own, strict=True)
        yield from _launch_layer(GpuLayer(replace(step.recurrent, cells=cells)), projections, tile, target)


def _launch_layer(layer: GpuLayer, projections: Sequence[Matmul], tile: StepTile, target: Target) -> Iterator[Launch]:
    cell, count = layer.cells[0], len(layer.gates)
    # For later launches: the projection's gates, the gates of all products but the last, and the later operands.
    values = cell.inputs[0].sizes[2] + layer.gates[-1].start + count - 1
    kept = temporary("between products", FLOAT32, (len(layer.cells), values, layer.batch, layer.hidden))
    is_staged = count == 1 and bool(cell.states[0].initial and cell.states[0].final)
    views = [*layer.views, kept, *(view for matmul in projections for view in matmul.reads)]
    for product in range(count):
        k = Builder("single_step", target, _programs(layer, tile), tile.warps, views)
        k.admit_next_kernel()
        _StepProgram(k, layer, tile, kept).emit(product, projections, is_staged)
        weights = [own.products[product].weights for own in layer.cells]
        weights += [] if product else [matmul.weights for matmul in projections]
        products = Products(2 * layer.batch * sum(view.count for view in weights), weights[0].dtype)
        summary = ["the step's next product"] if product else [*projections, layer.recurrent]
        yield k.launch(*summary, stages=tile.stages, registers=MOST_REGISTERS, products=products)
    if is_staged:
        yield _launch_final_state(layer, target)


def _programs(layer: GpuLayer, tile: StepTile) -> int:
    return len(layer.cells) * ceil_div(layer.batch, tile.height) * ceil_div(layer.hidden, tile.width)


class _StepProgram:
    def __init__(self, k: Builder, layer: GpuLayer, tile: StepTile, kept: View) -> None:
        self._k, self._layer, self._tile = k, layer, tile
        shards = k.count(ceil_div(layer.hidden, tile.width))
        tiles = k.count(ceil_div(layer.batch, tile.height))
        self._access = CellAccess(k, layer, f"{k.program} // {shards} // {tiles}", has_projection=False)
        self._first_row = k.let("first", f"{k.program} // {shards} % {tiles} * {tile.height}")
        self._first_unit = k.let("first", f"{k.program} % {shards} * {tile.width}")
        self._rows = k.let("rows", f"{self._first_row} + {k.lanes(tile.height, 0)}")
        self._units = k.let("units", f"{self._first_unit} + {k.lanes(tile.width, 1)}")
        self._is_row = k.let("is_row", f"{self._rows} < {k.count(layer.batch)}")
        self._is_unit = k.let("is_unit", f"{self._units} < {k.integer(layer.hidden)}")
        self._mask = every(self._is_row, self._is_unit)
        self._kept = kept
        self._projected = layer.cells[0].inputs[0].sizes[2]  # gates

    def emit(self, product: int, projections: Sequence[Matmul], is_staged: bool) -> None:
        k, layer, access = self._k, self._layer, self._access
        element = self._rows, self._units
        kept = Access(k, k.output(self._kept), self._kept) if len(layer.gates) > 1 else None
        states = access.initial_states(*element, self._mask)
        other_inputs = access.load_inputs("0", *element, self._mask)
        length = access.length(self._rows, self._is_row)
        earlier = self._projected + layer.gates[product].start if product else 0
        gates = [kept.load(access.number, n, *element, mask=self._mask) for n in range(earlier) if kept]
        gates += self._new_gates(product, projections)
        leaves = {
            Op.INPUT: gates[: self._projected] + other_inputs,
            Op.STATE: states,
            Op.PRODUCT: gates[self._projected :],
        }
        is_running = length and k.let("is_running", f"{length} > 0")
        known: dict[Expr, str] = {}
        results = access.results(product, leaves, is_running, known)
        if kept and product < len(layer.gates) - 1:
            for index, value in [*list(enumerate(gates))[earlier:], (self._operand_index(product + 1), results[0])]:
                kept.store(value, access.number, index, *element, mask=self._mask)
            return
        access.store_outputs(access.outputs(leaves, is_running, known), "0", *element, self._mask)
        k.barrier()  # several threads may read one element of an initial state
        for number, (final, value) in enumerate(zip(access.finals(), results, strict=True)):
            if is_staged and not number:
                access.states.store(value, access.number, 0, 0, *element, mask=self._mask)
            elif final:
                final.store(value, *element, mask=self._mask)

    def _operand_index(self, product: int) -> int:
        return self._projected + self._layer.gates[-1].start + product - 1

    def _new_gates(self, product: int, projections: Sequence[Matmul]) -> list[str]:
        """The gates of the product, after those of the projection if this is the first product."""
        k, layer, access = self._k, self._layer, self._access
        biases = access.biases(product, self._units, self._is_unit)
        if product:
            index = self._operand_index(product)
            operand = access.optional([self._kept[number, index] for number in range(len(layer.cells))])
        else:
            operand = access.optional([cell.states[0].initial for cell in layer.cells])
        terms = [GateProduct(operand, access.access_to([cell.products[product].weights for cell in layer.cells]))]
        if not product:
            by_gate = self._projected, layer.hidden
            weights = access.access_to([matmul.weights.split(0, *by_gate) for matmul in projections])
            terms.insert(0, GateProduct(access.access_to([matmul.rows[0] for matmul in projections]), weights))
            bias = access.optional([matmul.bias and matmul.bias.split(0, *by_gate) for matmul in projections])
            own = (bias.load(gate, self._units, mask=self._is_unit) if bias else "0" for gate in range(self._projected))
            biases = [*own, *biases]
        sums = emit_gate_sums(k, self._tile, terms, self._first_row, self._first_unit, layer.batch)
        return [k.let("gate", f"{total} + {bias}") for total, bias in zip(sums, biases, strict=True)]


def _launch_final_state(layer: GpuLayer, target: Target) -> Launch:
    pieces = ceil_div(layer.batch * layer.hidden, COPY_WIDTH)
    k = Builder("move_state", target, len(layer.cells) * pieces, COPY_WARPS, layer.views)
    k.admit_next_kernel()
    pieces_of_a_cell, hidden = k.count(pieces), k.integer(layer.hidden)
    access = CellViews(k, layer, f"{k.program} // {pieces_of_a_cell}")
    positions = k.let("positions", f"{k.program} % {pieces_of_a_cell} * {COPY_WIDTH} + {k.lanes(COPY_WIDTH)}")
    mask = k.let("mask", f"{positions} < {k.count(layer.batch)} * {hidden}")
    staged = access.access_to([layer.states[number, 0, 0].merge(0) for number in range(len(layer.cells))])
    final = access.optional([cell.states[0].final for cell in layer.cells], writes=True)
    assert final
    final.store(staged.load(positions, mask=mask), f"{positions} // {hidden}", f"{positions} % {hidden}", mask=mask)
    return k.launch("the final state")
