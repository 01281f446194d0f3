"""One product of a time step for a tile of rows, on the tensor cores. Operands are stored as a hi/lo split."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.floats import add_outside_tensor_cores, magnitude_bits
from anydml.backends.cuda.codegen.indexing import Access, as_tree, every
from anydml.backends.cuda.products.hi_lo_split import LONGEST_HALF_SUM, LOW_SCALE, split_hi_lo
from anydml.backends.cuda.products.tilings import SMALLEST_SIDE
from anydml.backends.cuda.recurrence import precision_flags, scaling
from anydml.backends.cuda.recurrence.cell_access import CellAccess, Splits
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.plain_step import PlainStep
from anydml.backends.cuda.recurrence.precision_flags import LOW_WEIGHT, UNDERFLOW, SampledSum, TermBound
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32
from anydml.ir.view import View, temporary


@dataclass(frozen=True)
class StepTile:
    height: int  # rows
    width: int  # units
    k_block: int  # weights of each unit that are taken at a time
    warps: int = 4
    stages: int = 3
    splits_k: bool = False  # the warps divide K among them, and not the rows

    def programs(self, layer: GpuLayer) -> int:
        return len(layer.cells) * ceil_div(layer.batch, self.height) * ceil_div(layer.padded, self.width)


def operand_parts(layer: GpuLayer) -> View:
    """(cells, 2 slots, operands, B, parts, padded H). Successive products alternate between the slots."""
    sizes = (len(layer.cells), 2, max(layer.operands), layer.batch, layer.operand_parts, layer.padded)
    return temporary("operands", np.dtype(np.float16), sizes)


class TensorCoreStep(PlainStep):
    """For float16 layers, whose operands need no scaling. `number` counts the products through all steps."""

    def __init__(
        self, k: Builder, layer: GpuLayer, access: CellAccess, rows: str, tile: StepTile, splits: Splits, operands: View
    ) -> None:
        self._splits, self._tile = splits, tile
        super().__init__(k, layer, access, rows, tile.width, tile.k_block)
        self._operands = Access(k, k.output(operands), operands)
        # Lanes past the end read the last row or unit again, which is cheaper than a mask.
        self._read_rows = k.let("rows", f"tl.minimum({rows}, {k.count(layer.batch)} - 1)")

    def _weights_of(self, product: int) -> list[View]:
        return [split.hi_lo for split in self._splits[product]]

    def _number(self, product: int, step: str) -> str:
        return self._k.let("number", f"{step} * {len(self._layer.gates)} + {product}")

    def _pass_on_first(self, units: str, states: Sequence[str]) -> str:
        k = self._k
        access = self._access
        is_unit = self._is_unit(units)
        first = access.initial_flags(self._splits, access.scales(self._splits, units, is_unit), units, is_unit)
        self._flags = k.let("flags", f"tl.broadcast_to({first}, {[self._tile.height, self._tile.width]})")
        self._store("0", units, self._cleared(units, states[: self._layer.operands[0]]))
        return self._flags

    def _pass_on(self, product: int, step: str, units: str, operands: Sequence[str]) -> None:
        access = self._access
        self._store(self._number(product + 1, step), units, self._cleared(units, operands))
        # Few units ever have flags, so this seldom touches memory.
        index = (access.number, self._rows, units)
        mask = every(self._mask(units), f"{self._flags} != 0")
        access.flags.store(f"{access.flags.load(*index, mask=mask)} | {self._flags}", *index, mask=mask)

    def _cleared(self, units: str, operands: Sequence[str]) -> list[str]:
        return [self._k.let("operand", f"tl.where({self._is_unit(units)}, {operand}, 0)") for operand in operands]

    def _store(self, number: str, units: str, operands: Sequence[str]) -> None:
        self._store_parts(number, units, operands)
        for operand in operands:
            precision_flags.flag_overflow(self._k, self._flags, operand)

    def _store_parts(self, number: str, units: str, operands: Sequence[str]) -> None:
        for which, operand in enumerate(operands):
            for part, value in enumerate(split_hi_lo(self._k, operand)[: self._layer.operand_parts]):
                index = self._access.number, f"{number} % 2", which, self._rows, part, units
                self._operands.store(value, *index, mask=self._is_row)

    def _multiply(self, product: int, step: str, units: str, biases: Sequence[str]) -> list[str]:
        k = self._k
        sums = self._stored_sums(product, self._number(product, step), units)
        self._flags = k.let("flags", f"tl.zeros({[self._tile.height, self._tile.width]}, tl.int32)")
        pairs = zip(sums, self._scales(product, units), strict=True)
        return self._access.as_gates(product, [k.let("sums", f"{own.total} * {scale}") for own, scale in pairs])

    def _scales(self, product: int, units: str) -> list[str]:
        return self._access.scales(self._splits, units, self._is_unit(units))[product]

    def _load(self, access: Access, *indices: str | int) -> str:
        padded = self._layer.padded
        masking = f", {indices[-1]} < {self._k.integer(padded)}, 0" if padded % self._tile.k_block else ""
        return self._k.let("part", f"tl.load({access.address(*indices)}{masking})")

    def _stored_sums(self, product: int, number: str, units: str) -> list[SampledSum]:
        def load_parts(which: int, along: str) -> list[str]:
            index = self._access.number, f"{number} % 2", which, self._read_rows
            return [self._load(self._operands, *index, part, along) for part in range(self._layer.operand_parts)]

        return self._sums(product, units, load_parts, self._tile)

    def _sums(
        self, product: int, units: str, load_parts: Callable[[int, str], Sequence[str]], tile: StepTile
    ) -> list[SampledSum]:
        """The product's sums. `load_parts` takes an operand's number and indices along K, and returns its parts."""
        k = self._k
        layer = self._layer
        weights = self._weights[product]
        _, parts, padded = weights.view.sizes
        shape = [tile.height, tile.width]
        share = tile.k_block
        starts = "0"
        if tile.splits_k:
            shape = [tile.warps, *shape]
            share = tile.k_block // tile.warps
            starts = k.let("starts", f"{k.lanes(tile.warps)}[:, None, None] * {share}")
        highs = [k.let("highs", f"tl.zeros({shape}, tl.float32)") for _ in range(layer.sums[product])]
        lows = [k.let("lows", f"tl.zeros({shape}, tl.float32)") for _ in range(layer.sums[product])]
        columns = k.let("columns", f"tl.minimum({units}, {k.integer(layer.hidden)} - 1)")
        is_short = parts == 1 and layer.operands[product] * padded * share <= LONGEST_HALF_SUM * tile.k_block
        with k.loop("first", 0, k.integer(padded), tile.k_block) as first:
            along, down = (k.let("inner", f"{first} + {starts} + {k.lanes(share, axis)}") for axis in (1, 0))
            operands = [load_parts(which, along) for which in range(layer.operands[product])]
            for gate in range(len(layer.gates[product])):
                high, *low = operands[gate % len(operands)]
                high_sums = highs[gate % len(highs)]
                low_sums = lows[gate % len(lows)]
                blocks = [self._load(weights, f"{gate * layer.hidden} + {columns}", n, down) for n in range(parts)]
                if low:
                    k.line(f"{low_sums} = tl.dot({low[0]}, {blocks[0]}, {low_sums})")
                if parts == 2:
                    k.line(f"{low_sums} = tl.dot({high}, {blocks[1]}, {low_sums})")
                if is_short:
                    k.line(f"{high_sums} = tl.dot({high}, {blocks[0]}, {high_sums})")
                else:
                    add_outside_tensor_cores(k, high_sums, f"tl.dot({high}, {blocks[0]})")
        return list(map(self._sum, highs, lows))

    def _sum(self, high: str, low: str) -> SampledSum:
        k = self._k
        total = k.let("sums", f"tl.fma({low}, {1 / LOW_SCALE}, {high})")
        known = k.let("known", f"tl.fma(tl.abs({low}), {LOW_WEIGHT}, tl.abs({high}))")
        if self._tile.splits_k and not self._layer.is_scaled:
            total = k.let("sums", f"tl.sum({total}, 0)")
        elif self._tile.splits_k:
            total, known = k.let_several("sums", 2, f"tl.split(tl.sum(tl.join({total}, {known}), 0))")
        return SampledSum(total, [(known, 1.0)])


class ScaledTensorCoreStep(TensorCoreStep):
    """Adds delayed `scaling`. Each operand is also kept in float32, to be split again if its factor was wrong."""

    def __init__(
        self, k: Builder, layer: GpuLayer, access: CellAccess, rows: str, tile: StepTile, splits: Splits, operands: View
    ) -> None:
        super().__init__(k, layer, access, rows, tile, splits, operands)
        unsplit = temporary("float32 operands", FLOAT32, operands[:, :, :, :, 0].sizes)
        exponents = temporary("exponents", layer.maxima.dtype, (len(layer.cells), 2, layer.batch))
        self._unsplit, self._exponents, self._maxima = (
            Access(k, k.output(view), view) for view in (unsplit, exponents, layer.maxima)
        )

    def _pass_on_first(self, units: str, states: Sequence[str]) -> str:
        self._exponent = scaling.first_exponent(self._k, self._layer, self._access.number, self._read_rows)
        return super()._pass_on_first(units, states)

    def _store(self, number: str, units: str, operands: Sequence[str]) -> None:
        """All programs of these rows store the same exponents, and clear the maxima for the next operand."""
        k = self._k
        cell = self._access.number
        rows = self._rows
        largest = "0"
        factor = scaling.factor_of(k, self._exponent)
        self._store_parts(number, units, [k.let("scaled", f"{operand} * {factor}") for operand in operands])
        for which, operand in enumerate(operands):
            self._unsplit.store(operand, cell, f"{number} % 2", which, rows, units, mask=self._is_row)
            k.line(f"{self._flags} |= {precision_flags.of_scaled(k, operand, factor)}")
            largest = k.let("largest", f"tl.maximum({magnitude_bits(operand)}, {largest})")
        self._exponents.store(self._exponent, cell, f"{number} % 2", rows, mask=self._is_row)
        self._maxima.store("0", cell, f"({number} + 1) % 3", rows, mask=self._is_row)
        address = self._maxima.address(cell, f"{number} % 3", rows)
        k.line(f'tl.atomic_max({address}, tl.max({largest}, 1, keep_dims=True), {self._is_row}, sem="relaxed")')

    def _multiply(self, product: int, step: str, units: str, biases: Sequence[str]) -> list[str]:
        k = self._k
        cell = self._access.number
        number = self._number(product, step)
        exponent = self._exponents.load(cell, f"{number} % 2", self._read_rows)
        maximum = self._maxima.load(cell, f"{number} % 3", self._read_rows)
        sums = self._stored_sums(product, number, units)
        self._exponent, fails = scaling.next_exponent(k, exponent, scaling.max_exponent_of(k, maximum, exponent))
        length = k.let("length", f"tl.cast({k.integer(self._layer.hidden)}, tl.float32)")
        known = [own.samples[0][0] for own in sums]

        def retry_if_failed() -> None:
            with k.block(f"if tl.max({fails}.to(tl.int32)) != 0"):
                k.line(f"{exponent} = tl.where({fails}, {self._exponent}, {exponent})")
                for old, new in zip(sums, self._recomputed_sums(product, number, units, exponent), strict=True):
                    # These sums are in another order, which must not change the bits of the tile's other rows.
                    k.line(f"{old.total} = tl.where({fails}, {new.total}, {old.total})")
                    k.line(f"{old.samples[0][0]} = {new.samples[0][0]}")

        if self._tile.splits_k:  # each warp's partial sum is a sample, which is enough for the bound
            retry_if_failed()
        else:
            small_sum = precision_flags.of_bound(
                k, as_tree(known, functools.partial(precision_flags.smaller_bound, k)), length
            )
            with k.block(f"if tl.max(({fails} | ({small_sum} != 0) & ({maximum} != 0)).to(tl.int32)) != 0"):
                retry_if_failed()
                self._add_first_terms(product, number, units, exponent, known)
        scales = self._scales(product, units)
        factor = scaling.factor_of(k, exponent)
        bound = TermBound(k, scales, biases).of(sums, factor)
        small_sum = precision_flags.of_bound(k, bound, length)
        has_errors = scaling.has_errors(scaling.max_exponent_of(k, maximum, exponent).value)
        # The senders' UNDERFLOW flags say nothing of an operand that was split again.
        self._flags = k.let("flags", f"tl.where({has_errors}, {small_sum}, 0) | tl.where({fails}, {UNDERFLOW}, 0)")
        inverse = scaling.inverse_of(k, factor)
        totals = [k.let("sums", f"{own.total} * {scale} * {inverse}") for own, scale in zip(sums, scales, strict=True)]
        return self._access.as_gates(product, totals)

    def _split_again(self, number: str, exponent: str, which: int, along: str) -> Sequence[str]:
        k = self._k
        operand = self._load(self._unsplit, self._access.number, f"{number} % 2", which, self._read_rows, along)
        return split_hi_lo(k, k.let("scaled", f"{operand} * {scaling.factor_of(k, exponent)}"))

    def _recomputed_sums(self, product: int, number: str, units: str, exponent: str) -> list[SampledSum]:
        k_block = SMALLEST_SIDE * (self._tile.warps if self._tile.splits_k else 1)  # the least, to save registers
        load_parts = functools.partial(self._split_again, number, exponent)
        return self._sums(product, units, load_parts, replace(self._tile, k_block=k_block))

    def _add_first_terms(self, product: int, number: str, units: str, exponent: str, known: Sequence[str]) -> None:
        """Tightens the bound by the magnitudes of the first terms. Among so many sums, some cancel in both samples."""
        k, layer = self._k, self._layer
        along, down = (k.lanes(2 * SMALLEST_SIDE, axis) for axis in (1, 0))
        columns = k.let("columns", f"tl.minimum({units}, {k.integer(layer.hidden)} - 1)")
        operands = [self._split_again(number, exponent, which, along)[0] for which in range(layer.operands[product])]
        for gate in range(len(layer.gates[product])):
            weights = self._load(self._weights[product], f"{gate * layer.hidden} + {columns}", 0, down)
            k.line(f"{known[gate % len(known)]} += tl.dot(tl.abs({operands[gate % len(operands)]}), tl.abs({weights}))")
