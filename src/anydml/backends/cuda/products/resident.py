"""A program's slice of the recurrent weights, held in registers from the first step to the last, and its products.

Tensors have one element for each thread, so Triton has no layout to choose. See `warp_product` for who holds what.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access
from anydml.backends.cuda.codegen.instructions import (
    HIGH_HALVES,
    LOW_HALVES,
    WORD,
    SharedMemory,
    pick_halves,
    warp_product,
)
from anydml.backends.cuda.products.cells import Layer
from anydml.backends.cuda.products.exchange import BLOCK_WORDS, LOW_SCALE
from anydml.backends.cuda.products.sharing import BLOCK, Sharing
from anydml.backends.cuda.target import WARP
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32
from anydml.ir.view import View

Registers = list[str]


@dataclass(frozen=True)
class Element:
    """One of the (row, unit) pairs whose formulas a thread computes."""

    row: str  # in its tile
    unit: str
    is_own: str  # where there are more threads than elements, the others repeat the work and store nothing
    sums: str | None  # its place among the warps' sums


def as_words(parts: View) -> View:
    """Pairs of float16 numbers."""
    *outer, length = parts.sizes
    return replace(parts, dtype=WORD, sizes=(*outer, length // 2), strides=(*(s // 2 for s in parts.strides[:-1]), 1))


class ResidentWeights:
    def __init__(self, k: Builder, layer: Layer, sharing: Sharing, slice_number: str, words: Sequence[Access]) -> None:
        """`words` has the split weights of each product."""
        self._k, self._layer, self._sharing = k, layer, sharing
        thread = k.let("thread", k.lanes(k.threads))
        self._warp, self._lane = k.let("warp", f"{thread} // {WARP}"), k.let("lane", f"{thread} % {WARP}")
        self._g, self._t = k.let("g", f"{self._lane} // 4"), k.let("t", f"{self._lane} % 4")
        self._values = 2 if sharing.is_paired else 4  # that a thread has of a block's sums
        if sharing.is_alone:
            self._first_unit, self._first_block = k.let("unit", f"{self._warp} * {BLOCK}"), "0"
            self._masks = [""] * sharing.depth
        else:
            self._first_unit = k.let("unit", f"{slice_number} * {sharing.width * BLOCK}")
            # The last warps move back to stay inside the operand, and hold zeros for the blocks of those before them.
            own, last = f"{self._warp} * {sharing.depth}", ceil_div(layer.hidden, BLOCK) - sharing.depth
            self._first_block = k.let("block", f"tl.minimum({own}, {last})")
            masks = (k.let("is_own", f"{self._first_block} + {depth} >= {own}") for depth in range(sharing.depth))
            self._masks = [f", {mask}, 0" if ceil_div(layer.hidden, BLOCK) % k.warps else "" for mask in masks]
            self._warp_sums = sharing.width * self._values * WARP
            self._sums = SharedMemory(k, FLOAT32, max(map(len, layer.gates)) * k.warps * self._warp_sums)
            self._own_sums = self._sums.locate(f"{self._warp} * {self._warp_sums} + {self._lane}")
        self._weights = [self._load(access, len(gates)) for access, gates in zip(words, layer.gates, strict=True)]
        count = self._values if sharing.is_alone else ceil_div(sharing.width * self._values, k.warps)
        self.elements = [self._element(number) for number in range(count)]

    def _load(self, words: Access, gates: int) -> list[list[list[list[Registers]]]]:
        """Indexed by block of units, gate, block of the operand, and part."""
        k, hidden = self._k, self._k.integer(self._layer.hidden)
        column = k.let("column", f"{self._first_block} * {BLOCK // 2} + {self._t} * 2")
        depths, parts = range(self._sharing.depth), range(words.view.sizes[1])

        def fragments(block: int, gate: int) -> list[list[Registers]]:
            units = [
                f"tl.minimum({self._first_unit} + {block * BLOCK + 8 * h} + {self._g}, {hidden} - 1)" for h in (0, 1)
            ]
            starts = [
                [k.let("start", words.address(f"{gate} * {hidden} + {u}", part, column)) for u in units]
                for part in parts
            ]
            return [
                [
                    [
                        k.let(
                            "weights",
                            f"tl.load({starts[part][i % 2]} + {depth * BLOCK // 2 + i // 2}{self._masks[depth]})",
                        )
                        for i in range(4)
                    ]
                    for part in parts
                ]
                for depth in depths
            ]

        return [[fragments(block, gate) for gate in range(gates)] for block in range(self._sharing.width)]

    def _element(self, number: int) -> Element:
        k, values = self._k, self._values
        is_alone, count = self._sharing.is_alone, self._sharing.width * values
        wanted = str(number) if is_alone else k.let("value", f"{self._warp} + {number * k.warps}")
        value = k.let("value", f"{wanted} % {count}")
        unit = k.let("unit", f"{self._first_unit} + {value} // {values // 2} * 8 + {self._g}")
        row = self._t if self._sharing.is_paired else k.let("row", f"{self._t} * 2 + {value} % 2")
        place = None if is_alone else self._sums.locate(f"{value} * {WARP} + {self._lane}")
        return Element(row, unit, f"{wanted} < {count}", place)

    def operand_index(self, rows: str) -> str:
        """Where a thread's first words lie in an operand. Columns past the tile's `rows` read the last row again."""
        row = f"tl.minimum({self._g} // {2 if self._sharing.is_paired else 1}, {rows} - 1)"
        return self._k.let("index", f"{self._first_block} * {BLOCK_WORDS} + {row} * {BLOCK} + {self._t} * 4")

    def multiply(self, product: int, words: Sequence[str]) -> list[list[str]]:
        """For each element, the sum for each gate, still to be scaled. A barrier must follow before the next call."""
        k, is_paired = self._k, self._sharing.is_paired
        selectors = (
            [f"tl.where({self._g} % 2 == 0, {HIGH_HALVES}, {LOW_HALVES})"] if is_paired else [HIGH_HALVES, LOW_HALVES]
        )
        operands = []
        for selector in (
            k.let("selector", f"{selector} + tl.zeros([{k.threads}], tl.int32)") for selector in selectors
        ):
            halves = [pick_halves(k, *words[first : first + 2], selector=selector) for first in range(0, len(words), 2)]
            operands.append([halves[first : first + 2] for first in range(0, len(halves), 2)])
        if self._sharing.is_alone:
            return [list(sums) for sums in zip(*self._block_sums(self._weights[product][0], operands), strict=True)]
        gate_sums = k.warps * self._warp_sums
        for block, weights in enumerate(self._weights[product]):
            for gate, sums in enumerate(self._block_sums(weights, operands)):
                for value, total in enumerate(sums, block * self._values):
                    self._sums.store(self._own_sums, gate * gate_sums + value * WARP, total)
        k.barrier()
        gates = range(len(self._layer.gates[product]))
        return [[self._gather(element, gate * gate_sums) for gate in gates] for element in self.elements]

    def _block_sums(self, weights: list[list[list[Registers]]], operands: list[list[Registers]]) -> list[Registers]:
        """For each gate. The small parts go first, while the tensor cores' rounding toward zero costs nothing."""
        k = self._k
        zero = k.let("zero", f"tl.zeros([{k.threads}], tl.float32)")
        sums = [[[zero] * 4 for _ in operands] for _ in weights]
        for part in reversed(range(len(weights[0][0]))):
            for depth in range(self._sharing.depth):
                for gate, totals in enumerate(sums):
                    for half, operand in enumerate(operands[: 1 if part else None]):  # low by low is negligible
                        totals[half] = warp_product(k, weights[gate][depth][part], operand[depth], totals[half])
        pairs = [(totals[0][::2], totals[0][1::2]) if self._sharing.is_paired else totals for totals in sums]
        return [
            [k.let("sum", f"tl.fma({low}, {1 / LOW_SCALE}, {high})") for high, low in zip(*pair, strict=True)]
            for pair in pairs
        ]

    def _gather(self, element: Element, offset: int) -> str:
        assert element.sums
        terms = [self._sums.load(element.sums, offset + warp * self._warp_sums)[0] for warp in range(self._k.warps)]
        while len(terms) > 1:
            terms = [self._k.let("sum", f"{a} + {b}") for a, b in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]
