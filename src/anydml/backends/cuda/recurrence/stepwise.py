"""A recurrence in one launch for each product of each step. It takes any size and type.

Limited by the L2 cache, from which each step reads all the weights, and the whole operand once for each slice of units.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.floats import add_outside_tensor_cores, magnitude_bits
from anydml.backends.cuda.codegen.indexing import Access, power_of_two
from anydml.backends.cuda.launch import Launch, Supplied
from anydml.backends.cuda.products.splitting import LONGEST_HALF_SUM, PADDING
from anydml.backends.cuda.recurrence.cells import LOW_SCALE, CellAccess, Splits, first_peak
from anydml.backends.cuda.recurrence.layer import Layer
from anydml.backends.cuda.recurrence.stepper import Stepper
from anydml.backends.cuda.target import Target
from anydml.core.layout import ceil_div, round_up
from anydml.ir.printer import describe
from anydml.ir.view import View, temporary


@dataclass(frozen=True)
class Tile:
    height: int  # rows
    width: int  # units
    depth: int  # weights of each unit that are taken at a time
    warps: int = 4
    stages: int = 3
    shares_sums: bool = False  # each warp takes a share of the depth, and not of the rows

    def programs(self, layer: Layer) -> int:
        return len(layer.cells) * ceil_div(layer.batch, self.height) * ceil_div(_padded(layer), self.width)


# Chosen on an H100, by GRUs of 2048 units.
EXACT_TILE = Tile(1, 16, 64)
LOW_TILE = Tile(32, 16, 256, shares_sums=True)
HALF_TILES = (Tile(64, 32, 64), Tile(64, 16, 128, stages=4))
SPLIT_TILES = (Tile(128, 32, 64, warps=8), *HALF_TILES)


def launch_stepwise(layer: Layer, target: Target, splits: Splits, reason: str) -> Launch:
    """Without `splits`, the arithmetic is ordinary, and each program takes a single row."""
    tile = _choose_tile(layer, target, splits[0][0].parts.sizes[1]) if splits else EXACT_TILE
    operands = _operand_parts(layer) if splits else None
    views = [*layer.views, *(split.parts for product in splits for split in product), *filter(None, [operands])]
    k = Builder("recurrence_step", target, tile.programs(layer), tile.warps, views)
    slices, tiles = k.count(ceil_div(_padded(layer), tile.width)), k.count(ceil_div(layer.batch, tile.height))
    access = CellAccess(k, layer, f"{k.program} // {slices} // {tiles}")
    rows = k.let("rows", f"{k.program} // {slices} % {tiles} * {tile.height} + {k.lanes(tile.height, 0)}")
    units = k.let("units", f"{k.program} % {slices} * {tile.width} + {k.lanes(tile.width, 1)}")
    if operands:
        stepper: Stepper = _SplitStepper(k, layer, access, rows, tile, splits, operands)
    else:
        stepper = Stepper(k, layer, access, rows, tile.width, tile.depth)
    turn, count = k.supplied(Supplied.ROUND), len(layer.gates)
    with k.block(f"if {turn} == 0"):
        stepper.emit_start(units)
    for product in range(count):
        with k.block(f"elif ({turn} - 1) % {count} == {product}"):
            stepper.emit_product(product, k.let("step", k.as_index(f"({turn} - 1) // {count}")), units)
    slow_path, rounds = f"a launch for each step, since {reason}", 1 + count * layer.cells[0].sizes[0]
    return k.launch(
        describe(layer.recurrent), slow_paths=[slow_path], stages=tile.stages, rounds=rounds, products=layer.products
    )


def _padded(layer: Layer) -> int:
    return round_up(layer.hidden, PADDING)


def _operand_parts(layer: Layer) -> View:
    """(cells, 2 slots, operands, B, 2 parts, padded H). Products use the slots in turn."""
    sizes = (len(layer.cells), 2, max(layer.operands), layer.batch, 2, _padded(layer))
    return temporary("operands", np.dtype(np.float16), sizes)


def _choose_tile(layer: Layer, target: Target, parts: int) -> Tile:
    """The largest that keeps most of the card busy."""
    if layer.batch <= LOW_TILE.height:
        tile = replace(LOW_TILE, height=max(power_of_two(layer.batch), 16))
    else:
        tiles = [tile for tile in (HALF_TILES if parts == 1 else SPLIT_TILES) if tile.height < 2 * layer.batch]
        tile = next((tile for tile in tiles if 4 * tile.programs(layer) >= 3 * target.multiprocessors), tiles[-1])
    lines = 2 * tile.height * max(layer.operands) + parts * tile.width * max(map(len, layer.gates))
    while 2 * lines * tile.depth * (tile.stages + 0.25) > target.shared_bytes:
        tile = replace(tile, depth=tile.depth // 2)
    return tile


class _SplitStepper(Stepper):
    """Multiplies a tile of rows on the tensor cores. Each operand is stored as two float16 parts."""

    def __init__(
        self, k: Builder, layer: Layer, access: CellAccess, rows: str, tile: Tile, splits: Splits, operands: View
    ) -> None:
        self._splits, self._tile = splits, tile
        super().__init__(k, layer, access, rows, tile.width, tile.depth)
        self._operands, self._scaling = Access(k, k.output(operands), operands), access.scaling(rows, self._is_row)

    def _weights_of(self, product: int) -> list[View]:
        return [split.parts for split in self._splits[product]]

    def _pass_on_first(self, units: str, states: Sequence[str]) -> str:
        peak = first_peak(self._k, self._access.scales(self._splits, units, self._is_unit(units)))
        return self._store_parts("0", units, states[: self._layer.operands[0]], peak)

    def _slot(self, product: int, step: str) -> str:
        return self._k.let("slot", f"({step} * {len(self._layer.gates)} + {product}) % 2")

    def _pass_on(self, product: int, step: str, units: str, operands: Sequence[str]) -> None:
        peaks, place, mask = self._access.peaks, (self._access.number, self._rows, units), self._mask(units)
        peak = self._store_parts(self._slot(product + 1, step), units, operands, peaks.load(*place, mask=mask))
        peaks.store(peak, *place, mask=mask)

    def _store_parts(self, slot: str, units: str, operands: Sequence[str], peak: str) -> str:
        """Returns the peak that they raise."""
        k, cell = self._k, self._access.number
        for number, operand in enumerate(operands):
            values = k.let("operand", f"tl.where({self._is_unit(units)}, {self._scaling.apply(operand)}, 0)")
            high = k.let("high", f"{values}.to(tl.float16)")
            for part, value in enumerate([high, f"({values} - {high}.to(tl.float32)) * {LOW_SCALE}"]):
                self._operands.store(value, cell, slot, number, self._rows, part, units, mask=self._is_row)
            peak = k.let("peak", f"tl.maximum({peak}, {magnitude_bits(values)})")
        return peak

    def _multiply(self, product: int, step: str, units: str) -> list[str]:
        k, layer, tile, weights = self._k, self._layer, self._tile, self._weights[product]
        _, parts, padded = weights.view.sizes
        shape, share, starts = [tile.height, tile.width], tile.depth, "0"
        if tile.shares_sums:
            shape, share = [tile.warps, *shape], tile.depth // tile.warps
            starts = k.let("starts", f"{k.lanes(tile.warps)}[:, None, None] * {share}")
        highs, lows = ([k.let("sums", f"tl.zeros({shape}, tl.float32)") for _ in layer.gates[product]] for _ in "hl")
        # Lanes past the end read the last row or unit again, which is cheaper than a mask.
        rows = k.let("rows", f"tl.minimum({self._rows}, {k.count(layer.batch)} - 1)")
        columns = k.let("columns", f"tl.minimum({units}, {k.integer(layer.hidden)} - 1)")
        place, numbers = (self._access.number, self._slot(product, step)), range(layer.operands[product])

        def load(access: Access, *indices: str | int) -> str:
            masking = f", {indices[-1]} < {k.integer(padded)}, 0" if padded % tile.depth else ""
            return k.let("part", f"tl.load({access.address(*indices)}{masking})")

        with k.loop("first", 0, k.integer(padded), tile.depth) as first:
            along, down = (k.let("inner", f"{first} + {starts} + {k.lanes(share, axis)}") for axis in (1, 0))
            operands = [[load(self._operands, *place, n, rows, part, along) for part in (0, 1)] for n in numbers]
            for gate, (high_sums, low_sums) in enumerate(zip(highs, lows, strict=True)):
                high, low = operands[gate % len(operands)]
                blocks = [load(weights, f"{gate * layer.hidden} + {columns}", number, down) for number in range(parts)]
                k.line(f"{low_sums} = tl.dot({low}, {blocks[0]}, {low_sums})")
                if parts == 1 and padded * share <= LONGEST_HALF_SUM * tile.depth:
                    k.line(f"{high_sums} = tl.dot({high}, {blocks[0]}, {high_sums})")
                else:
                    start = f"tl.dot({high}, {blocks[1]})" if parts == 2 else None
                    add_outside_tensor_cores(k, high_sums, f"tl.dot({high}, {blocks[0]}, {start})")
        sums = [f"tl.fma({low}, {1 / LOW_SCALE}, {high})" for high, low in zip(highs, lows, strict=True)]
        scales = self._access.scales(self._splits, units, self._is_unit(units))[product]
        added = (f"tl.sum({total}, 0)" if tile.shares_sums else total for total in sums)
        return [
            k.let("sums", f"{total} * {self._scaling.undo(scale)}") for total, scale in zip(added, scales, strict=True)
        ]
