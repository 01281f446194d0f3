"""A program's shard of the weights in shared memory, and their product with an operand in registers, by `wgmma`.

A product's *columns* are the program's units in all its gates. They are permuted so that a thread gets the sums of four
consecutive units, which it then loads and stores as vectors. Each 16 values of K are stored as the tensor cores read
them without a swizzle: for every 8 columns, two *core matrices* of 8 columns by 8 values.
"""

from collections.abc import Callable, Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.indexing import Access
from anydml.backends.cuda.codegen.instructions import WORD, ptx, warp_mma
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.products.hi_lo_split import LONGEST_HALF_SUM
from anydml.backends.cuda.recurrence.layer import GpuLayer
from anydml.backends.cuda.recurrence.partition import UNIT_GROUP
from anydml.backends.cuda.target import WARP
from anydml.core.layout import ceil_div
from anydml.ir.expr import FLOAT32

VECTOR = 4  # words
CORE_MATRIX = 32  # words
# The operand is loaded a chunk at a time, some chunks ahead of the tensor cores. Chosen on an H200, at 1,024 units.
CHUNK = 8  # unit groups
CHUNKS_AHEAD = 3

Fragment = Sequence[str]  # a thread's four words of 16 rows by one unit group of the operand


class SharedWeights:
    """The weights of one product. `words` are its split weights, and `first_unit` starts the `width` units taken."""

    def __init__(self, k: Builder, layer: GpuLayer, gates: int, words: Access, first_unit: str, width: int) -> None:
        self._k = k
        self._columns = gates * width
        self._groups = ceil_div(layer.hidden, UNIT_GROUP)
        self._group_words = self._columns * UNIT_GROUP // 2
        self._memory = SharedMemory(k, WORD, self._groups * self._group_words, is_dynamic=True)
        count = self._groups * self._group_words // VECTOR
        with k.loop("first", 0, count, k.threads) as first:
            vector = k.let("vector", f"{first} + {k.lanes(k.threads)}")
            column = k.let("column", f"{vector} // 16 % {self._columns // 8} * 8 + {vector} % 8")
            in_group = f"{column} % 8 // 2 * 4 + {column} // 8 % 2 * 2 + {column} % 2"
            unit = f"tl.minimum({first_unit} + {column} % {width} // 16 * 16 + {in_group}, {layer.hidden - 1})"
            word = f"{vector} // {2 * self._columns} * 8 + {vector} // 8 % 2 * {VECTOR}"
            address = k.let("address", words.address(f"{column} // {width} * {layer.hidden} + {unit}", 0, word))
            self._copy(self._memory.locate(f"{vector} * {VECTOR}"), address, k.let("mask", f"{vector} < {count}"))
        if k.target.has_ptx:  # a barrier must follow
            ptx(k, "unused", "cp.async.wait_all; fence.proxy.async.shared::cta;", [WORD], "")

    def _copy(self, location: str, address: str, mask: str) -> None:
        k = self._k
        if k.target.has_ptx:
            ptx(k, "unused", "@$3 cp.async.cg.shared.global [$1], [$2], 16;", [WORD], "rlb", location, address, mask)
            return
        for word in range(VECTOR):
            k.store(f"{location} + {word}", k.load(f"{address} + {word}", WORD, mask), mask)

    def multiply(self, load: Callable[[int], Fragment]) -> list[str]:
        """A thread's sums: for every 8 columns, two of its upper row and two of its lower. `load` takes a group."""
        k = self._k
        chunks = [range(first, min(first + CHUNK, self._groups)) for first in range(0, self._groups, CHUNK)]
        loaded = [list(map(load, chunk)) for chunk in chunks[:CHUNKS_AHEAD]]
        totals: list[str] = []
        sums: list[str] = []
        for number, chunk in enumerate(chunks):
            sums = (self._wgmma if k.target.has_ptx else self._portable)(chunk, loaded[number], sums)
            if number + CHUNKS_AHEAD < len(chunks):
                loaded.append(list(map(load, chunks[number + CHUNKS_AHEAD])))
            if chunk is chunks[-1] or chunk.stop * UNIT_GROUP % LONGEST_HALF_SUM == 0:
                totals = [k.let("sums", f"{a} + {b}") for a, b in zip(totals, sums, strict=True)] if totals else sums
                sums = []
        return totals

    def _wgmma(self, groups: range, fragments: Sequence[Fragment], start: Sequence[str]) -> list[str]:
        """Adds the products of some unit groups to `start`, which is empty for zeros."""
        count = self._columns // 2
        sums = ", ".join(f"${number}" for number in range(count))
        lines = [".reg .b32 low; .reg .b64 matrix;"]
        lines += [f"mov.f32 ${number}, ${count + number};" for number in range(len(start))]
        lines.append("bar.warp.sync -1;")  # or the assembler delays the loads of later chunks
        lines.append("wgmma.fence.sync.aligned;")
        location = count + len(start)
        for number, group in enumerate(groups):
            # A descriptor counts in 16 bytes: the start, and the strides of core matrices along K and the columns.
            offset = group * self._group_words // VECTOR + (CORE_MATRIX // VECTOR << 16)
            lines.append(f"shr.u32 low, ${location}, 4; and.b32 low, low, 0x3FFF; add.u32 low, low, {offset};")
            lines.append(f"mov.b64 matrix, {{low, {2 * CORE_MATRIX // VECTOR}}};")
            words = ", ".join(f"${location + 1 + VECTOR * number + word}" for word in range(VECTOR))
            instruction = f"wgmma.mma_async.sync.aligned.m64n{self._columns}k16.f32.f16.f16"
            lines.append(f"{instruction} {{{sums}}}, {{{words}}}, matrix, {int(bool(start or number))}, 1, 1, 0;")
        lines.append("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;")
        arguments = [*start, self._memory.locate("tl.full([], 0, tl.int32)"), *(w for own in fragments for w in own)]
        kinds = "f" * len(start) + "r" * (len(arguments) - len(start))
        return ptx(self._k, "sums", f"{{ {' '.join(lines)} }}", [FLOAT32] * count, kinds, *arguments)

    def _portable(self, groups: range, fragments: Sequence[Fragment], start: Sequence[str]) -> list[str]:
        k = self._k
        location = self._memory.locate(f"{k.lanes(k.threads)} % {WARP}")
        results: list[str] = []
        for block in range(self._columns // 8):
            sums = start[4 * block : 4 * block + 4] or ["0.0"] * 4
            for group, fragment in zip(groups, fragments, strict=True):
                offsets = (group * self._group_words + (2 * block + half) * CORE_MATRIX for half in (0, 1))
                sums = warp_mma(k, fragment, [self._memory.load(location, offset)[0] for offset in offsets], sums)
            results += sums
        return results
