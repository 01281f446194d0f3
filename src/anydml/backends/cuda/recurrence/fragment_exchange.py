"""The all-gather of an operand for `shared_persistent`, through the L2 cache and straight into the registers.

An operand is stored as the fragments that `wgmma` takes, so a warp reads 512 consecutive bytes for each unit group. A
warp needs only its own rows, and so waits only for the same warp of each other shard. They count their arrivals in one
word. The operands are too large to be polled themselves, as `exchange` does. They alternate between two slots in the
same way.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import WORD, ptx
from anydml.backends.cuda.recurrence import exchange
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.shared_partition import SharedPartition
from anydml.backends.cuda.recurrence.shared_weights import VECTOR, Fragment
from anydml.backends.cuda.target import LINE_BYTES, WARP
from anydml.ir.view import View, temporary

GROUP_WORDS = WARP * VECTOR  # of a warp's fragments


class ExchangeMemory(NamedTuple):
    fragments: View  # (warps of all tiles, 2 slots, words)
    arrivals: View  # (warps of all tiles, a cache line), which must start as zeros
    statuses: View  # for each program: zero if one of its waits timed out

    @classmethod
    def of(cls, layer: GpuLayer, partition: SharedPartition) -> "ExchangeMemory":
        warps = len(layer.cells) * partition.tiles * partition.warps
        return cls(
            temporary("fragments", WORD, (warps, 2, partition.shards * partition.unit_groups * GROUP_WORDS)),
            temporary("arrivals", WORD, (warps, LINE_BYTES // WORD.itemsize)),
            temporary("statuses", WORD, (partition.programs(layer),)),
        )


class FragmentExchange:
    """`number` counts the products of one tile through all its steps."""

    def __init__(self, k: Builder, partition: SharedPartition, memory: ExchangeMemory, shard: str) -> None:
        self._k, self._partition, self._memory, self._shard = k, partition, memory, shard
        self._pointers = {name: k.output(view, name) for name, view in memory._asdict().items()}
        self._lane = k.let("lane", f"{k.lanes(k.threads)} % {WARP}")
        self._polls = k.let("polls", f"tl.full([{k.threads}], {exchange.MAX_POLLS}, tl.int32)")

    def enter(self, tile_id: str, has_rows: str) -> None:
        """Starts a tile, which `tile_id` numbers among those of all cells."""
        k, memory, lane = self._k, self._memory, self._lane
        warp = k.let("warp", f"{tile_id} * {k.warps} + {k.lanes(k.threads)} // {WARP}")
        self._arrivals = k.let("arrivals", f"{self._pointers['arrivals']} + {warp} * {memory.arrivals.strides[0]}")
        start = k.let("start", f"{self._pointers['fragments']} + {warp} * {memory.fragments.strides[0]}")
        # Threads without rows all read the first thread's words, which saves the traffic.
        self._source = k.let("source", f"{start} + tl.where({has_rows}, {lane} * {VECTOR}, 0)")
        # A thread computes units 4t to 4t + 3 of a group, but multiplies units 2t, 2t + 1, 2t + 8 and 2t + 9.
        word = f"({lane} // 4 * 4 + {lane} % 2 * 2) * {VECTOR} + {lane} // 2 % 2 * 2"
        self._target = k.let(
            "target", f"{start} + {self._shard} * {self._partition.unit_groups * GROUP_WORDS} + {word}"
        )

    def _in_slot(self, address: str, number: str) -> str:
        return self._k.let("address", f"{address} + ({number} & 1) * {self._memory.fragments.strides[1]}")

    def send(self, number: str, groups: Sequence[Sequence[Sequence[str]]]) -> None:
        """For each of the program's unit groups, the two words of the thread's upper row and those of its lower."""
        k, address = self._k, self._in_slot(self._target, number)
        for group, rows in enumerate(groups):
            for pair, words in enumerate(zip(*rows, strict=True)):
                offset = group * GROUP_WORDS + pair * VECTOR
                if k.target.has_ptx:
                    text = f"st.relaxed.gpu.global.v2.b32 [$1 + {offset * WORD.itemsize}], {{$2, $3}};"
                    ptx(k, "unused", text, [WORD], "lrr", address, *words)
                else:
                    for index, word in enumerate(words, offset):
                        k.store(f"{address} + {index}", word)
        is_first = f"{self._lane} == 0"
        if k.target.has_ptx:
            text = "bar.warp.sync -1; @$2 red.release.gpu.global.add.s32 [$1], 1;"
            ptx(k, "unused", text, [WORD], "lb", self._arrivals, is_first)
        else:
            k.barrier()
            k.line(f'tl.atomic_add({self._arrivals}, 1, mask={is_first}, sem="release")')

    def receive(self, number: str) -> Callable[[int], Fragment]:
        """Waits for all shards, and returns a function that loads the fragment of a unit group."""
        k = self._k
        left = self._wait(k.let("expected", f"tl.cast(({number} + 1) * {self._partition.shards}, tl.int32)"))
        k.line(f"{self._polls} = tl.where({left} > 0, {self._polls}, 0)")  # after one timeout, no later wait polls
        address = self._in_slot(self._source, number)

        def load(group: int) -> Fragment:
            offset = group * GROUP_WORDS
            if not k.target.has_ptx:
                return [k.load(f"{address} + {offset + word}", WORD) for word in range(VECTOR)]
            text = f"ld.relaxed.gpu.global.v4.b32 {{$0, $1, $2, $3}}, [$4 + {offset * WORD.itemsize}];"
            return ptx(k, "word", text, [WORD] * VECTOR, "l", address)

        return load

    def _wait(self, expected: str) -> str:
        """Returns the number of polls left. The counts are compared by their difference, since they may wrap."""
        k = self._k
        if not k.target.has_ptx:
            left = k.let("left", f"tl.min({self._polls})")
            with k.block(f"while (tl.min(tl.load({self._arrivals}, volatile=True) - {expected}) < 0) & ({left} > 0)"):
                k.line(f"{left} -= 1")
            k.line(f'tl.atomic_add({self._arrivals}, 0, sem="acquire")')
            return left
        lines = [
            ".reg .pred again; .reg .b32 count; mov.b32 $0, $3;",
            "READ: ld.acquire.gpu.global.b32 count, [$1]; sub.s32 count, count, $2;",
            "setp.lt.s32 again, count, 0; vote.sync.any.pred again, again, -1; setp.gt.and.s32 again, $0, 0, again;",
            "@again sub.s32 $0, $0, 1; @again bra.uni READ;",
        ]
        return ptx(k, "left", f"{{ {' '.join(lines)} }}", [WORD], "lrr", self._arrivals, expected, self._polls)[0]

    def finish(self) -> None:
        self._k.store(f"{self._pointers['statuses']} + {self._k.program}", f"tl.min({self._polls})")
