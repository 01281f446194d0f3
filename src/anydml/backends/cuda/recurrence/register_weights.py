"""A program's shard of the recurrent weights, held in registers for the whole sequence, and its `mma.sync` products.

Tensors have one element for each thread, so Triton has no layout to choose. `warp_mma` gives the fragments' layout, in
which a lane's number is 4g + t.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access, as_tree
from anydml.backends.cuda.codegen.instructions import (
    HIGH_HALVES,
    LOW_HALVES,
    WORD,
    pick_halves,
    warp_mma,
)
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.products.hi_lo_split import LOW_SCALE
from anydml.backends.cuda.recurrence.exchange import ThreadElement
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import UNIT_GROUP, Partition, Scope
from anydml.backends.cuda.recurrence.precision_flags import LOW_WEIGHT, SampledSum
from anydml.backends.cuda.target import DECLARED_SHARED_BYTES, VECTOR_BYTES, WARP
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32
from anydml.ir.view import View

# The registers of a thread that hold weights and operand fragments, where operands are scaled. Chosen on an H200.
SCALED_REGISTERS = 160

Registers = list[str]
GateWeights = list[list[Registers]]  # by hi/lo part and by unit group along K
# By unit group and by form. The forms are the two parts, or the paired parts and perhaps the high parts alone.
Operand = list[list[Registers]]


class _HiLoSums(NamedTuple):
    """Accumulators: one for high times high parts, and some for high times low parts."""

    high: str
    lows: Sequence[str]


def as_words(parts: View) -> View:
    """Reinterprets pairs of float16 numbers as 32-bit words."""
    *outer, length = parts.sizes
    return replace(parts, dtype=WORD, sizes=(*outer, length // 2), strides=(*(s // 2 for s in parts.strides[:-1]), 1))


class RegisterWeights:
    def __init__(self, k: Builder, layer: GpuLayer, partition: Partition, shard: str, words: Sequence[Access]) -> None:
        """`words` has the split weights of each product."""
        self._k, self._layer, self._partition = k, layer, partition
        warp = k.let("warp", f"{k.lanes(k.threads)} // {WARP}")
        lane = k.let("lane", f"{k.lanes(k.threads)} % {WARP}")
        self._g = k.let("g", f"{lane} // 4")
        self._t = k.let("t", f"{lane} % 4")
        self._values = 2 if partition.is_paired else 4  # accumulator values of a thread, for one unit group
        # The paired operand's high parts can also multiply the weights' low parts in the odd columns. That saves a set
        # of accumulators, for which a wide shard has no registers.
        self._moves_highs = partition.is_paired and partition.m_groups > 1 and words[0].view.sizes[1] > 1
        self._masks = [""] * partition.k_groups
        if partition.scope is Scope.CTA:
            self._first_unit = k.let("unit", f"{warp} * {UNIT_GROUP}")
            self._first_k_group = "0"
            if partition.is_doubled:  # two threads have a row's sums, and take one unit each
                unit = k.let("unit", f"{self._first_unit} + {self._t} % 2 * 8 + {self._g}")
                self.elements = [ThreadElement(k.let("row", f"{self._t} // 2"), unit, "0", 1)]
            else:
                self.elements = [self._element(value, "0", 1) for value in "01"]
        else:
            self._first_unit = k.let("unit", f"{shard} * {partition.m_groups * UNIT_GROUP}")
            self._split_k_over_warps(warp, lane)
        # The row whose scale this thread tracks. The threads of a warp cover all rows.
        self.tracked_row = self.elements[0].row if partition.is_paired else self._g
        self._spilled: dict[str, Callable[[], Registers]] = {}  # by their first register
        self._weights = [
            [[self._load(access, group, gate) for gate in range(len(gates))] for group in range(partition.m_groups)]
            for access, gates in zip(words, layer.gates, strict=True)
        ]

    def _split_k_over_warps(self, warp: str, lane: str) -> None:
        """Each warp multiplies some unit groups along K, and later adds all warps' partial sums for some elements."""
        k = self._k
        k_groups = self._partition.k_groups
        groups = ceil_div(self._layer.hidden, UNIT_GROUP)
        # The last warps move back to stay inside the operand, and hold zero weights where they overlap earlier warps.
        self._first_k_group = k.let("group", f"tl.minimum({warp} * {k_groups}, {groups - k_groups})")
        if groups % k.warps:
            self._masks = [f", {self._first_k_group} + {group} >= {warp} * {k_groups}, 0" for group in range(k_groups)]
        count = self._partition.m_groups * self._values
        self._warp_sums = count * WARP
        self._sums = SharedMemory(k, FLOAT32, max(self._layer.sums) * k.warps * self._warp_sums)
        self._own_address = self._sums.locate(f"{warp} * {self._warp_sums} + {lane}")
        values = [k.let("value", f"({warp} + {first}) % {count}") for first in range(0, count, k.warps)]
        self._addresses = [self._sums.locate(f"{value} * {WARP} + {lane}") for value in values]
        copy = k.let("copy", f"{warp} // {count}")
        self.elements = [self._element(value, copy, ceil_div(k.warps, count)) for value in values]

    def _element(self, value: str, copy: str, copies: int) -> ThreadElement:
        unit = self._k.let("unit", f"{self._first_unit} + {value} // {self._values // 2} * 8 + {self._g}")
        row = self._t if self._partition.is_paired else self._k.let("row", f"{self._t} * 2 + {value} % 2")
        return ThreadElement(row, unit, copy, copies)

    def _load(self, words: Access, group: int, gate: int) -> GateWeights:
        """Loads one gate's fragments for one unit group. Units past the last one repeat its weights."""
        k, hidden = self._k, self._layer.hidden
        column = f"{self._first_k_group} * {UNIT_GROUP // 2} + {self._t} * 2"
        units = [f"tl.minimum({self._first_unit} + {group * UNIT_GROUP + g} + {self._g}, {hidden - 1})" for g in (0, 8)]

        def fragments(part: int) -> Iterator[Registers]:
            starts = [k.let("start", words.address(f"{gate * hidden} + {unit}", part, column)) for unit in units]
            for k_group, mask in enumerate(self._masks):
                addresses = (f"{start} + {k_group * UNIT_GROUP // 2 + word}" for word in (0, 1) for start in starts)
                yield [k.let("weights", f"tl.load({address}{mask})") for address in addresses]

        return [list(fragments(part)) for part in range(words.view.sizes[1])]

    def spill(self) -> None:
        """Spills some weights to the free shared memory, if scaling needs their registers.

        The spilled fragments are evenly spaced, so that each is loaded while the ones before it are multiplied.
        """
        k, partition = self._k, self._partition
        groups = (gates for product in self._weights for gates in product)
        fragments = [
            part[k_group]
            for gates in groups
            for k_group in range(partition.k_groups)
            for gate in gates
            for part in gate
        ]
        excess = len(fragments) + partition.k_groups * partition.operands - SCALED_REGISTERS // 4
        count = min(excess, (DECLARED_SHARED_BYTES - k.declared_bytes) // (VECTOR_BYTES * k.threads))
        if count <= 0:
            return
        memory = SharedMemory(k, WORD, count * 4 * k.threads)
        address = memory.locate(f"{k.lanes(k.threads)} * 4")
        spacing = len(fragments) // count
        for offset, registers in zip(itertools.count(0, 4 * k.threads), fragments[::-spacing][:count]):
            for number, register in enumerate(registers):
                memory.store(address, offset + number, register)
            self._spilled[registers[0]] = functools.partial(memory.load, address, offset, 4)

    @property
    def is_spilled(self) -> bool:
        return bool(self._spilled)

    def operand_index(self, rows: str) -> str:
        """Where a thread's first words lie in an operand. Columns past the tile's `rows` read the last row again."""
        row = f"tl.minimum({self._g} // {self._partition.columns}, {rows} - 1)"
        return self._k.let(
            "index", f"{self._first_k_group} * {self._partition.group_words} + {row} * {UNIT_GROUP} + {self._t} * 4"
        )

    def multiply(self, product: int, receive: Callable[[range], Sequence[str]]) -> list[list[SampledSum]]:
        """Each element's sums, still to be unscaled. A barrier must follow before the next call."""
        weights = self._weights[product]
        count = self._layer.operands[product]
        sums: list[list[list[_HiLoSums]]] = [[] for _ in weights]  # by unit group, gate and value
        for first in range(0, count, self._partition.operands):
            operands = self._operands(receive(numbers := range(first, min(first + self._partition.operands, count))))
            for group_sums, gates in zip(sums, weights, strict=True):
                pairs = (
                    zip(gates[first : numbers.stop], operands, strict=True)
                    if count > 1
                    else itertools.product(gates, operands)
                )
                group_sums += self._group_sums(list(pairs))
                if count > 1:
                    group_sums[:] = [list(map(self._add_gates, zip(*group_sums, strict=True)))]
        if self._partition.scope is Scope.CTA:
            return self._own_sums(sums[0])
        return self._reduce_across_warps(sums)

    def _add_gates(self, gates: Sequence[_HiLoSums]) -> _HiLoSums:
        lows = zip(*(gate.lows for gate in gates), strict=True)
        return _HiLoSums(self._added([gate.high for gate in gates]), list(map(self._added, lows)))

    def _own_sums(self, sums: Sequence[Sequence[_HiLoSums]]) -> list[list[SampledSum]]:
        """For warps that cover all of K.

        The low accumulators serve as samples: they cancel independently of the high.
        """

        def pick(upper: str, lower: str) -> str:
            return self._k.let("sum", f"tl.where({self._t} % 2 == 0, {upper}, {lower})")

        def sampled(own: _HiLoSums) -> SampledSum:
            return SampledSum(self._total(own), [(own.high, 1.0), *((low, LOW_WEIGHT) for low in own.lows)])

        if self._partition.is_doubled:
            sums = [[_HiLoSums(pick(a.high, b.high), list(map(pick, a.lows, b.lows)))] for a, b in sums]
        return [list(map(sampled, values)) for values in zip(*sums, strict=True)]

    def _reduce_across_warps(self, sums: Sequence[Sequence[Sequence[_HiLoSums]]]) -> list[list[SampledSum]]:
        """Adds the warps' partial sums through shared memory.

        They serve as samples, since they cancel independently.
        """
        k = self._k
        gate_sums = self._k.warps * self._warp_sums
        for group, group_sums in enumerate(sums):
            for number, values in enumerate(group_sums):
                for value, own in enumerate(values, group * self._values):
                    self._sums.store(self._own_address, number * gate_sums + value * WARP, self._total(own))
        k.barrier()

        def sampled(address: str, number: int) -> SampledSum:
            shares = [
                self._sums.load(address, number * gate_sums + warp * self._warp_sums)[0] for warp in range(k.warps)
            ]
            quarters = [self._added(shares[n : n + k.warps // 4]) for n in range(0, k.warps, k.warps // 4)]
            return SampledSum(self._added(quarters), [(quarter, 1.0) for quarter in quarters])

        return [[sampled(address, number) for number in range(len(sums[0]))] for address in self._addresses]

    def _operands(self, words: Sequence[str]) -> list[Operand]:
        k = self._k
        k_groups = self._partition.k_groups
        is_even = f"{self._g} % 2 == 0"
        highs, lows = (k.let("selector", f"tl.full([{k.threads}], {s}, tl.int32)") for s in (HIGH_HALVES, LOW_HALVES))
        paired = k.let("selector", f"tl.where({is_even}, {highs}, {lows})")

        def picked(first: int, selector: str) -> Registers:
            return [pick_halves(k, words[i], words[i + 1], selector) for i in (first, first + 2)]

        def forms(first: int) -> list[Registers]:
            if not self._partition.is_paired:
                return [picked(first, highs), picked(first, lows)]
            if not self._moves_highs:
                return [picked(first, paired)]
            moved = [k.let("moved", f"tl.where({is_even}, 0, {word})") for word in picked(first, highs)]
            return [picked(first, paired), moved]

        groups = list(map(forms, range(0, len(words), 4)))
        return [groups[first : first + k_groups] for first in range(0, len(groups), k_groups)]

    def _group_sums(self, gates: Sequence[tuple[GateWeights, Operand]]) -> list[list[_HiLoSums]]:
        """One unit group's accumulators, by gate and by value. The product of two low parts is negligible."""
        k = self._k
        parts = len(gates[0][0])
        is_paired = self._partition.is_paired
        # The products to issue, each as (part of the weights, form of the operand, set of accumulators).
        products = [(0, 0, 0), (0, 1, 1), (1, 0, 1)]
        if is_paired:
            products = [(0, 0, 0), (1, 1, 0) if self._moves_highs else (1, 0, 1)]
        zeros = [k.let("zero", f"tl.zeros([{k.threads}], tl.float32)")] * 4
        sums = [[zeros, zeros] for _ in gates]
        for k_group, part in itertools.product(range(self._partition.k_groups), range(parts)):
            for (weights, operand), own in zip(gates, sums, strict=True):
                fragment = weights[part][k_group]
                fragment = self._spilled[fragment[0]]() if fragment[0] in self._spilled else fragment
                for weights_part, form, which in products:
                    if weights_part == part:
                        own[which] = warp_mma(k, fragment, operand[k_group][form], own[which])
        if is_paired:
            sets = 1 if self._moves_highs else parts
            return [[_HiLoSums(first[n], [first[n + 1], second[n]][:sets]) for n in (0, 2)] for first, second in sums]
        return [[_HiLoSums(high, [low]) for high, low in zip(*own, strict=True)] for own in sums]

    def _total(self, own: _HiLoSums) -> str:
        return self._k.let("sum", f"tl.fma({self._added(own.lows)}, {1 / LOW_SCALE}, {own.high})")

    def _added(self, terms: Sequence[str]) -> str:
        return as_tree(terms, lambda a, b: self._k.let("sum", f"{a} + {b}"))
