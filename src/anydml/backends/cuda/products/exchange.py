"""How the programs of a group pass each operand to one another.

An element travels as one word: its float16 value, and below that what this lost in rounding, times 2^11. The last
bit is a tag, so a reader waits on the data itself, with no flag and no fence, and no value can be taken for a signal.

Steps use two slots in turn, and the tag changes each time that a slot is used. Nobody can be two steps ahead, since
each step needs everybody's share of the one before.
"""

from collections.abc import Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import WORD, SharedMemory, pack_halves, send_word, wait_for_words
from anydml.backends.cuda.products.cells import Layer
from anydml.backends.cuda.products.sharing import BLOCK, TILE_ROWS, Sharing
from anydml.core.layout import ceil_div
from anydml.ir.view import View, temporary

LOW_SCALE = 2.0**11
BLOCK_WORDS = TILE_ROWS * BLOCK
FRESH = -1  # what fills the mailboxes before a dispatch; the first steps have the tag 0
PATIENCE = 1 << 22  # reads of memory, which take more than a second


def _operand_words(layer: Layer) -> int:
    return ceil_div(layer.hidden, BLOCK) * BLOCK_WORDS


def mailboxes(layer: Layer, sharing: Sharing) -> View:
    """(cells, tiles, 2 slots, products, blocks, rows, units) as one row, then a word that an expired wait zeroes."""
    count = len(layer.cells) * sharing.tiles * 2 * len(layer.gates) * _operand_words(layer)
    return temporary("mailboxes", WORD, (count + BLOCK,))


class Exchange:
    """Through `memory` between programs, or through shared memory where a group is one program."""

    def __init__(self, k: Builder, layer: Layer, memory: View | None) -> None:
        self._k, self._products, self._words = k, len(layer.gates), _operand_words(layer)
        self._memory = memory
        if memory:
            self._pointer = k.output(memory, "mailboxes")
            self._patience = k.let("patience", f"tl.full([{k.threads}], {PATIENCE}, tl.int32)")
        else:  # with room for the warps that have no units
            self._words = k.warps * BLOCK_WORDS
            self._shared = SharedMemory(k, WORD, 2 * self._products * self._words)

    def _start(self, box: str, step: str, product: int) -> str:
        slot = f"{box} * 2 + ({step} & 1)" if self._memory else f"{step} & 1"
        return f"(({slot}) * {self._products} + {product}) * {self._words}"

    def _tag(self, step: str) -> str:
        return f"tl.cast({step} >> 1 & 1, tl.int32)"

    def send(self, box: str, step: str, product: int, row: str, unit: str, value: str, mask: str) -> None:
        k = self._k
        high = k.let("high", f"{pack_halves(k, value, value)}.to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32)")
        word = pack_halves(k, value, k.let("low", f"tl.fma({high}, {-LOW_SCALE}, {value} * {LOW_SCALE})"))
        index = k.let("index", f"{unit} // {BLOCK} * {BLOCK_WORDS} + {row} * {BLOCK} + {unit} % {BLOCK}")
        start = self._start(box, step, product)
        if self._memory:
            send_word(k, f"{self._pointer} + {index} + {start}", f"{word} & -2 | {self._tag(step)}", mask)
        else:
            self._shared.store(self._shared.locate(f"{index} + {start}"), 0, word)

    def receive(self, box: str, step: str, product: int, index: str, blocks: int) -> Sequence[str]:
        """Four words at `index` in each of some blocks."""
        k, offsets = self._k, [block * BLOCK_WORDS for block in range(blocks)]
        start = self._start(box, step, product)
        if not self._memory:
            place = self._shared.locate(f"{index} + {start}")
            return [word for offset in offsets for word in self._shared.load(place, offset, 4)]
        address = k.let("address", f"{self._pointer} + {index} + {start}")
        words, left = wait_for_words(k, address, offsets, k.let("tag", self._tag(step)), self._patience)
        k.line(f"{self._patience} = tl.where({left} > 0, {self._patience}, 0)")  # so that it expires only once
        return words

    def report_expiry(self) -> None:
        if self._memory:
            k, expired = self._k, self._k.output(self._memory[-1:], "expired")
            k.store(f"{expired} + {self._patience} * 0", "0", f"{self._patience} == 0")
