"""Blocks of half-precision rows in shared memory, and their products by `wgmma`, in inline PTX for Hopper.

A block is stored as *panels* of 64 columns, with the 128-byte swizzle: the vectors of each row of a panel are permuted
by the row's number modulo 8. The tensor cores can read such a block along either axis, so keys and values share it.
"""

from collections.abc import Callable, Sequence

from anydml.backends.cuda.codegen.builder import Builder
from anydml.backends.cuda.codegen.instructions import WORD, ptx, ptx_type
from anydml.backends.cuda.codegen.shared_memory import SharedMemory
from anydml.backends.cuda.target import LINE_BYTES, VECTOR_BYTES, WARP
from anydml.core.tensor import DType

WARPGROUP_THREADS = 4 * WARP
VECTOR = 8  # elements
PANEL = 64  # columns
SWIZZLE_BYTES = 8 * LINE_BYTES  # after which the pattern repeats. A block is aligned to it
SWIZZLE_MODE = 1 << 30  # in a descriptor's upper word
K_STEP = 16  # of one `wgmma`


class SwizzledBlocks:
    """`count` blocks, each of `rows` by `columns`. One warpgroup copies a block, and any may multiply it."""

    def __init__(self, k: Builder, dtype: DType, count: int, rows: int, columns: int) -> None:
        self._k, self._dtype, self._rows, self._columns = k, dtype, rows, columns
        self._panel_bytes = rows * LINE_BYTES
        self._bytes = columns // PANEL * self._panel_bytes
        memory = SharedMemory(k, WORD, (count * self._bytes + SWIZZLE_BYTES) // WORD.itemsize, is_dynamic=True)
        start = memory.locate("tl.full([], 0, tl.int32)")
        self._start = k.let("blocks", f"({start} + {SWIZZLE_BYTES - 1}) & {-SWIZZLE_BYTES}")
        # A thread copies the same vector of one row in each pass.
        vectors = columns // VECTOR
        self.pass_rows = WARPGROUP_THREADS // vectors
        thread = k.let("thread", f"tl.arange(0, {k.threads}) % {WARPGROUP_THREADS}")
        self.copied_row = k.let("row", f"{thread} // {vectors}")
        self.copied_column = k.let("column", f"{thread} % {vectors} * {VECTOR}")
        self._copied_offset = self._offset(self.copied_row, self.copied_column)

    def location(self, number: str) -> str:
        return self._k.let("block", f"{self._start} + tl.cast({number}, tl.int32) * {self._bytes}")

    def _offset(self, row: str, column: str) -> str:
        """In bytes, of the vector that starts at `column`."""
        vector = f"(({column} % {PANEL} // {VECTOR}) ^ ({row} % 8))"
        offset = f"{column} // {PANEL} * {self._panel_bytes} + {row} * {LINE_BYTES} + {vector} * {VECTOR_BYTES}"
        return self._k.let("offset", f"({offset}).to(tl.int32)")

    def start_copy(self, block: str, rows: int, source: Callable[[str], tuple[str, str]], is_aligned: str) -> None:
        """Copies `rows` rows. Given the first row of a pass, `source` gives each thread's address and mask.

        Masked rows are not read, and become zeros. Rows that are not aligned are copied an element at a time, at once.
        """
        k = self._k
        location = k.let("location", f"{block} + {self._copied_offset}")
        with k.block(f"if {is_aligned}"):
            for first in range(0, rows, self.pass_rows):
                address, mask = source(str(first))
                copy = f"cp.async.cg.shared.global [$1 + {first * LINE_BYTES}], [$2], {VECTOR_BYTES}, skips;"
                text = f"{{ .reg .pred skips; not.pred skips, $3; {copy} }}"
                ptx(k, "unused", text, [WORD], "rlb", location, address, mask)
        with k.block("else"), k.loop("element", k.count(rows // self.pass_rows * VECTOR)) as element:
            ptx(k, "unused", r".pragma \"nounroll\";", [WORD], "")
            row = k.let("row", f"{element} // {VECTOR} * {self.pass_rows}")
            address, mask = source(row)
            value = f"tl.load({address} + {element} % {VECTOR}, {mask}, 0).to(tl.int16, bitcast=True)"
            target = f"{location} + ({row} * {LINE_BYTES} + {element} % {VECTOR} * 2).to(tl.int32)"
            ptx(k, "unused", "st.shared.b16 [$1], $2;", [WORD], "rh", target, value)

    def await_copies(self) -> None:
        """Waits for the thread's own copies. After the next barrier, the tensor cores may read them."""
        ptx(self._k, "unused", "cp.async.wait_all; fence.proxy.async.shared::cta;", [WORD], "")

    def load_fragments(self, block: str) -> list[str]:
        """Each warp's 16 rows of a block, as the words of a left operand."""
        k = self._k
        thread = k.let("thread", f"tl.arange(0, {k.threads})")
        row = k.let("row", f"{thread} // {WARP} * 16 + {thread} % 16")
        words = []
        for first in range(0, self._columns, K_STEP):
            offset = self._offset(row, k.let("column", f"{first} + {thread} % {WARP} // 16 * {VECTOR}"))
            text = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {$0, $1, $2, $3}, [$4];"
            words += ptx(k, "fragment", text, [WORD] * 4, "r", f"{block} + {offset}")
        return words

    def product_with_rows(self, sums: Sequence[str], left: Sequence[str], block: str) -> str:
        """PTX that starts `sums = left @ transposed block`. The arguments are operands of that PTX."""
        starts = (first // PANEL * self._panel_bytes + first % PANEL * 2 for first in range(0, self._columns, K_STEP))
        return self._product(sums, left, block, list(starts), is_along_columns=False)

    def product_with_columns(self, sums: Sequence[str], left: Sequence[str], block: str) -> str:
        """Likewise, for `sums += left @ block`."""
        starts = range(0, self._rows * LINE_BYTES, K_STEP * LINE_BYTES)
        return self._product(sums, left, block, starts, is_along_columns=True)

    def _product(
        self, sums: Sequence[str], left: Sequence[str], block: str, starts: Sequence[int], is_along_columns: bool
    ) -> str:
        half = ptx_type(self._dtype.name)
        instruction = f"wgmma.mma_async.sync.aligned.m64n{2 * len(sums)}k16.f32.{half}.{half} {{{', '.join(sums)}}}"
        # A descriptor counts in 16 bytes: the start, the stride of the panels, and the stride of each 8 rows.
        lines = [f".reg .b32 start, low; .reg .b64 matrix; bfe.u32 start, {block}, 4, 14;"]
        for number, start in enumerate(starts):
            lines.append(f"add.u32 low, start, {start // 16 + (self._panel_bytes // 16 << 16)};")
            lines.append(f"mov.b64 matrix, {{low, {SWIZZLE_BYTES // 16 + SWIZZLE_MODE}}};")
            words = ", ".join(left[4 * number : 4 * number + 4])
            adds = is_along_columns or number > 0
            lines.append(f"{instruction}, {{{words}}}, matrix, {int(adds)}, 1, 1, {int(is_along_columns)};")
        return f"{{ {' '.join(lines)} wgmma.commit_group.sync.aligned; }}"
