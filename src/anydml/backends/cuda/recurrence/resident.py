"""A program's slice of the recurrent weights, held in registers from the first step to the last, and its products.

Tensors have one element for each thread, so Triton has no layout to choose. See `warp_product` for who holds what.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access
from anydml.backends.cuda.codegen.instructions import HIGH_HALVES, LOW_HALVES, WORD, pick_halves, warp_product
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.recurrence.cells import LOW_SCALE
from anydml.backends.cuda.recurrence.exchange import Element
from anydml.backends.cuda.recurrence.layer import Layer
from anydml.backends.cuda.recurrence.sharing import BLOCK, Group, Sharing
from anydml.backends.cuda.target import WARP
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32
from anydml.ir.view import View

Registers = list[str]
GateWeights = list[list[Registers]]  # by part and by block of the operand
Operand = list[list[Registers]]  # by block, and by part unless they are paired


def as_words(parts: View) -> View:
    """Pairs of float16 numbers."""
    *outer, length = parts.sizes
    return replace(parts, dtype=WORD, sizes=(*outer, length // 2), strides=(*(s // 2 for s in parts.strides[:-1]), 1))


class ResidentWeights:
    def __init__(self, k: Builder, layer: Layer, sharing: Sharing, slice_number: str, words: Sequence[Access]) -> None:
        """`words` has the split weights of each product."""
        self._k, self._layer, self._sharing = k, layer, sharing
        warp, lane = (k.let("thread", f"{k.lanes(k.threads)} {operator} {WARP}") for operator in ("//", "%"))
        self._g, self._t = k.let("g", f"{lane} // 4"), k.let("t", f"{lane} % 4")
        self._values = 2 if sharing.is_paired else 4  # that a thread has of a block's sums
        self._masks = [""] * sharing.depth
        if sharing.group is Group.ALONE:
            self._first_unit, self._first_block = k.let("unit", f"{warp} * {BLOCK}"), "0"
            if sharing.is_doubled:  # two threads have a row's sums, and take one unit each
                unit = k.let("unit", f"{self._first_unit} + {self._t} % 2 * 8 + {self._g}")
                self.elements = [Element(k.let("row", f"{self._t} // 2"), unit, "0", 1)]
            else:
                self.elements = [self._element(value, "0", 1) for value in "01"]
        else:
            self._first_unit = k.let("unit", f"{slice_number} * {sharing.width * BLOCK}")
            self._share_sums(warp, lane)
        self._weights = [
            [[self._load(access, block, gate) for gate in range(len(gates))] for block in range(sharing.width)]
            for access, gates in zip(words, layer.gates, strict=True)
        ]

    def _share_sums(self, warp: str, lane: str) -> None:
        """Each warp takes some blocks of the operand, and then adds up all the warps' sums for some elements."""
        k, depth, blocks = self._k, self._sharing.depth, ceil_div(self._layer.hidden, BLOCK)
        # The last warps move back to stay inside the operand, and hold zeros for the blocks of those before them.
        self._first_block = k.let("block", f"tl.minimum({warp} * {depth}, {blocks - depth})")
        if blocks % k.warps:
            self._masks = [f", {self._first_block} + {block} >= {warp} * {depth}, 0" for block in range(depth)]
        count = self._sharing.width * self._values
        self._warp_sums = count * WARP
        self._sums = SharedMemory(k, FLOAT32, max(map(len, self._layer.gates)) * k.warps * self._warp_sums)
        self._own_sums = self._sums.locate(f"{warp} * {self._warp_sums} + {lane}")
        values = [k.let("value", f"({warp} + {first}) % {count}") for first in range(0, count, k.warps)]
        self._places = [self._sums.locate(f"{value} * {WARP} + {lane}") for value in values]
        copy = k.let("copy", f"{warp} // {count}")
        self.elements = [self._element(value, copy, ceil_div(k.warps, count)) for value in values]

    def _element(self, value: str, copy: str, copies: int) -> Element:
        unit = self._k.let("unit", f"{self._first_unit} + {value} // {self._values // 2} * 8 + {self._g}")
        row = self._t if self._sharing.is_paired else self._k.let("row", f"{self._t} * 2 + {value} % 2")
        return Element(row, unit, copy, copies)

    def _load(self, words: Access, block: int, gate: int) -> GateWeights:
        """Units past the last one read its weights again."""
        k, hidden = self._k, self._layer.hidden
        column = f"{self._first_block} * {BLOCK // 2} + {self._t} * 2"
        units = [f"tl.minimum({self._first_unit} + {block * BLOCK + g} + {self._g}, {hidden - 1})" for g in (0, 8)]

        def fragments(part: int) -> Iterator[Registers]:
            starts = [k.let("start", words.address(f"{gate * hidden} + {unit}", part, column)) for unit in units]
            for depth, mask in enumerate(self._masks):
                addresses = (f"{start} + {depth * BLOCK // 2 + word}" for word in (0, 1) for start in starts)
                yield [k.let("weights", f"tl.load({address}{mask})") for address in addresses]

        return [list(fragments(part)) for part in range(words.view.sizes[1])]

    def operand_index(self, rows: str) -> str:
        """Where a thread's first words lie in an operand. Columns past the tile's `rows` read the last row again."""
        columns = 4 if self._sharing.is_doubled else 2 if self._sharing.is_paired else 1
        row = f"tl.minimum({self._g} // {columns}, {rows} - 1)"
        return self._k.let(
            "index", f"{self._first_block} * {self._sharing.block_words} + {row} * {BLOCK} + {self._t} * 4"
        )

    def multiply(self, product: int, receive: Callable[[range], Sequence[str]]) -> list[list[str]]:
        """For each element, the sum for each gate, still to be scaled. A barrier must follow before the next call."""
        k, weights, count = self._k, self._weights[product], self._layer.operands[product]
        sums: list[list[Registers]] = [[] for _ in weights]
        for first in range(0, count, self._sharing.operands):
            operands = self._operands(receive(numbers := range(first, min(first + self._sharing.operands, count))))
            for block_sums, gates in zip(sums, weights, strict=True):
                pairs = (
                    zip(gates[first : numbers.stop], operands, strict=True)
                    if count > 1
                    else itertools.product(gates, operands)
                )
                block_sums += self._block_sums(list(pairs))
        if self._sharing.group is Group.ALONE:
            if not self._sharing.is_doubled:
                return [list(values) for values in zip(*sums[0], strict=True)]
            return [[k.let("sum", f"tl.where({self._t} % 2 == 0, {upper}, {lower})") for upper, lower in sums[0]]]
        gate_sums = k.warps * self._warp_sums
        for block, block_sums in enumerate(sums):
            for gate, totals in enumerate(block_sums):
                for value, total in enumerate(totals, block * self._values):
                    self._sums.store(self._own_sums, gate * gate_sums + value * WARP, total)
        k.barrier()
        offsets = [range(gate * gate_sums, (gate + 1) * gate_sums, self._warp_sums) for gate in range(len(weights[0]))]
        return [[self._added([self._sums.load(at, o)[0] for o in gate]) for gate in offsets] for at in self._places]

    def _operands(self, words: Sequence[str]) -> list[Operand]:
        k, depth = self._k, self._sharing.depth
        paired = f"tl.where({self._g} % 2 == 0, {HIGH_HALVES}, {LOW_HALVES})"
        separate = [f"tl.full([{k.threads}], {selector}, tl.int32)" for selector in (HIGH_HALVES, LOW_HALVES)]
        selectors = [k.let("selector", text) for text in ([paired] if self._sharing.is_paired else separate)]
        blocks = [
            [[pick_halves(k, words[i], words[i + 1], selector) for i in (first, first + 2)] for selector in selectors]
            for first in range(0, len(words), 4)
        ]
        return [blocks[first : first + depth] for first in range(0, len(blocks), depth)]

    def _block_sums(self, gates: Sequence[tuple[GateWeights, Operand]]) -> list[Registers]:
        """For each gate. A lone program is limited by how long a product takes, so it sums each part apart."""
        k, parts = self._k, len(gates[0][0])
        chains = parts if self._sharing.group is Group.ALONE else 1
        zeros = [k.let("zero", f"tl.zeros([{k.threads}], tl.float32)")] * 4
        sums = [[[zeros] * chains for _ in range(1 if self._sharing.is_paired else 2)] for _ in gates]
        for depth, part in itertools.product(range(self._sharing.depth), range(parts)):
            for (weights, operand), halves in zip(gates, sums, strict=True):
                operand_parts = operand[depth][: 1 if part else None]  # low by low is too small to count
                for b, totals in zip(operand_parts, halves, strict=False):
                    totals[part % chains] = warp_product(k, weights[part][depth], b, totals[part % chains])
        results = []
        for halves in sums:
            columns = [[self._added(terms) for terms in zip(*totals, strict=True)] for totals in halves]
            pairs = zip(*((columns[0][::2], columns[0][1::2]) if self._sharing.is_paired else columns), strict=True)
            results.append([k.let("sum", f"tl.fma({low}, {1 / LOW_SCALE}, {high})") for high, low in pairs])
        return results

    def _added(self, terms: Sequence[str]) -> str:
        half = len(terms) // 2
        return self._k.let("sum", f"{self._added(terms[:half])} + {self._added(terms[half:])}") if half else terms[0]
