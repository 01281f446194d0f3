"""The all-gather of each product's operands among the programs that share a layer's weights.

An element travels as one 32-bit word: its float16 value in the upper half, and its rounding error times 2^11 in the
lower half. The lowest bit is a tag, so a reader polls the data itself, with no flag and no fence, and no value can be
mistaken for a signal.

Products are numbered through all steps. They alternate between two slots, and the tag flips each time that a slot is
reused. No program can be two products ahead of another, since each needs every program's share of the product before.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import WORD, pack_halves, poll_words, send_word
from anydml.backends.cuda.codegen.shared_memory import DoubleBuffer, SharedMemory, cluster_barrier
from anydml.backends.cuda.products.hi_lo_split import LOW_SCALE
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import UNIT_GROUP, Partition
from anydml.core.layout import ceil_div, round_up
from anydml.ir.view import View, temporary

EMPTY_SLOT = -1  # fills the slots before a dispatch; the first operands have the tag 0
MAX_POLLS = 1 << 24  # before a wait times out, which takes from half a second to several


@dataclass(frozen=True)
class ThreadElement:
    """A (row, unit) pair whose formulas a thread computes. With spare threads, several compute the same pair."""

    row: str  # within its batch tile
    unit: str
    copy: str  # this thread's number among those that compute the pair
    copies: int


class OperandValue(NamedTuple):
    """One element of an operand, ready to send."""

    number: str
    sticky: str | None  # a sticky bit, which keeps a tiny number from passing for zero


def exchange_buffer(layer: GpuLayer, partition: Partition) -> View:
    """The slots in global memory, for Scope.GRID: (cells, tiles, 2 slots, operands, unit groups, rows, units), flat."""
    slot_words = max(layer.operands) * ceil_div(layer.hidden, UNIT_GROUP) * partition.group_words
    return temporary("exchange_buffer", WORD, (len(layer.cells) * partition.tiles * 2 * slot_words,))


class Exchange(ABC):
    """Sends and receives operands.

    `tile_id` numbers the batch tiles of all cells, and `number` the products of one tile through all its steps.
    """

    def __init__(self, k: Builder, layer: GpuLayer, partition: Partition, unit_groups: int) -> None:
        self._k = k
        self._partition = partition
        self._operand_words = unit_groups * partition.group_words
        self._words = max(layer.operands) * self._operand_words  # in a slot

    def _encode(self, value: OperandValue) -> str:
        k = self._k
        (number, sticky) = value
        high = f"{pack_halves(k, number, number)}.to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32)"
        word = pack_halves(k, number, k.let("low", f"tl.fma({high}, {-LOW_SCALE}, {number} * {LOW_SCALE})"))
        return k.let("word", f"{word} | {sticky}") if sticky else word

    def _index(self, element: ThreadElement) -> str:
        unit, group_words = element.unit, self._partition.group_words
        return f"({unit} // {UNIT_GROUP} * {group_words} + {element.row} * {UNIT_GROUP} + {unit} % {UNIT_GROUP})"

    def _offsets(self, operands: range) -> list[int]:
        unit_groups = range(self._partition.k_groups)
        return [
            number * self._operand_words + group * self._partition.group_words
            for number in operands
            for group in unit_groups
        ]

    def _slot(self, number: str) -> str:
        return f"({number} & 1) * {self._words}"

    @abstractmethod
    def send(
        self, tile_id: str, number: str, element: ThreadElement, values: Sequence[OperandValue], mask: str
    ) -> None:
        """Sends an element's value in each operand."""

    def expect(self, index: str) -> None:  # noqa: B027
        """Called after the first operands are sent, with the `index` at which they will be received."""

    def advance(self) -> None:  # noqa: B027
        """Called between receiving one product's operands and sending the next product's."""

    @abstractmethod
    def receive(self, tile_id: str, number: str, index: str, operands: range) -> list[str]:
        """For each operand, the four words at `index` in each unit group that the warp multiplies."""


class CtaExchange(Exchange):
    """Exchanges through one program's shared memory, where barriers are enough and no tags are needed."""

    def __init__(self, k: Builder, layer: GpuLayer, partition: Partition) -> None:
        super().__init__(k, layer, partition, k.warps)  # with room for the warps that have no units
        self._shared = SharedMemory(k, WORD, 2 * self._words)
        self._slots = DoubleBuffer(k, self._shared, self._words)

    def send(
        self, tile_id: str, number: str, element: ThreadElement, values: Sequence[OperandValue], mask: str
    ) -> None:
        address = self._slots.location(self._index(element))
        for operand, value in enumerate(values):
            self._shared.store(address, operand * self._operand_words, self._encode(value))

    def expect(self, index: str) -> None:
        self._slots.location(index)

    def receive(self, tile_id: str, number: str, index: str, operands: range) -> list[str]:
        address = self._slots.location(index)
        return [word for offset in self._offsets(operands) for word in self._shared.load(address, offset, 4)]

    def advance(self) -> None:
        self._slots.switch()


class PollingExchange(Exchange):
    """Exchanges between programs, which poll the tags.

    Each program ends by writing its word of `statuses`, which is zero if one of its waits timed out.
    """

    def __init__(self, k: Builder, layer: GpuLayer, partition: Partition, statuses: View) -> None:
        super().__init__(k, layer, partition, ceil_div(layer.hidden, UNIT_GROUP))
        self._status = k.output(statuses, "statuses")
        self._polls = k.let("polls", f"tl.full([{k.threads}], {MAX_POLLS}, tl.int32)")

    def _tag(self, number: str) -> str:
        return self._k.let("tag", f"tl.cast({number} >> 1 & 1, tl.int32)")

    def _send(self, address: str, is_shared: bool, words: Sequence[str], mask: str) -> None:
        for operand, word in enumerate(words):
            send_word(self._k, f"{address} + {operand * self._operand_words}", is_shared, word, mask)

    def _tagged(self, values: Sequence[OperandValue], number: str) -> list[str]:
        return [self._k.let("word", f"{self._encode(value)} & -2 | {self._tag(number)}") for value in values]

    def _wait(self, address: str, is_shared: bool, number: str, operands: range) -> list[str]:
        k = self._k
        tag = self._tag(number)
        words, left = poll_words(k, address, is_shared, self._offsets(operands), tag, self._polls)
        k.line(f"{self._polls} = tl.where({left} > 0, {self._polls}, 0)")  # after one timeout, no later wait polls
        return words

    def finish(self) -> None:
        self._k.store(f"{self._status} + {self._k.program}", f"tl.min({self._polls})")


class ClusterExchange(PollingExchange):
    """Exchanges through distributed shared memory. Each program has its own slots, and a sender writes to all."""

    def __init__(self, k: Builder, layer: GpuLayer, partition: Partition, statuses: View) -> None:
        super().__init__(k, layer, partition, statuses)
        self._shards = partition.shards
        size = round_up(2 * self._words, k.threads)
        self._shared = SharedMemory(k, WORD, size)
        self._targets: dict[ThreadElement, list[str]] = {}  # the copies of an element share the sending
        address = self._shared.locate(k.lanes(k.threads))
        for offset in range(0, size, k.threads):
            self._shared.store(address, offset, f"tl.full([{k.threads}], {EMPTY_SLOT}, tl.int32)")
        cluster_barrier(k)

    def send(
        self, tile_id: str, number: str, element: ThreadElement, values: Sequence[OperandValue], mask: str
    ) -> None:
        words = self._tagged(values, number)
        ranks = [f"({first} + {element.copy}).to(tl.int32)" for first in range(0, self._shards, element.copies)]
        if element not in self._targets:  # the first operand is sent before the loop
            address = self._shared.locate(self._index(element))
            self._targets[element] = [self._shared.in_cluster(address, f"{rank} % {self._shards}") for rank in ranks]
        for rank, target in zip(ranks, self._targets[element], strict=True):
            self._send(f"{target} + {self._slot(number)}", True, words, f"{mask} & ({rank} < {self._shards})")

    def receive(self, tile_id: str, number: str, index: str, operands: range) -> list[str]:
        return self._wait(self._shared.locate(f"{index} + {self._slot(number)}"), True, number, operands)

    def finish(self) -> None:
        super().finish()
        cluster_barrier(self._k)  # a program's shared memory must last while others write to it


class GridExchange(PollingExchange):
    """Exchanges through global memory, and so the L2 cache. `memory` is filled with EMPTY_SLOT before the launch."""

    def __init__(self, k: Builder, layer: GpuLayer, partition: Partition, statuses: View, memory: View) -> None:
        super().__init__(k, layer, partition, statuses)
        self._pointer = k.output(memory, "exchange_buffer")

    def _address(self, tile_id: str, number: str, index: str) -> str:
        return self._k.let(
            "address", f"{self._pointer} + {index} + ({tile_id} * {2 * self._words} + {self._slot(number)})"
        )

    def send(
        self, tile_id: str, number: str, element: ThreadElement, values: Sequence[OperandValue], mask: str
    ) -> None:
        address = self._address(tile_id, number, self._index(element))
        self._send(address, False, self._tagged(values, number), f"{mask} & ({element.copy} == 0)")

    def receive(self, tile_id: str, number: str, index: str, operands: range) -> list[str]:
        return self._wait(self._address(tile_id, number, index), False, number, operands)
