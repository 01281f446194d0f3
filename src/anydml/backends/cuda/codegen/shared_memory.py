"""Shared memory that a kernel indexes freely, in inline PTX. The portable form is a slice of a temporary buffer.

Only NVIDIA's GPUs have clusters. On others, programs exchange the same words through global memory.
"""

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.instructions import CONSTRAINTS, WORD, ptx
from anydml.backends.cuda.target import LINE_BYTES
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT32
from anydml.ir.view import temporary


class SharedMemory:
    """An array in each program's shared memory. Only a dynamic one may exceed DECLARED_SHARED_BYTES."""

    def __init__(self, k: Builder, dtype: DType, size: int, is_dynamic: bool = False) -> None:
        self._k = k
        self._dtype = dtype
        self._bits = f"b{8 * dtype.itemsize}"
        self.step = dtype.itemsize if k.target.has_ptx else 1  # from one element's location to the next
        k.declared_bytes += 0 if is_dynamic else size * dtype.itemsize
        if k.target.has_ptx and is_dynamic:
            # Triton's share comes first, and its size is not known yet. It must not be empty, or it has no name.
            k.extra_shared_bytes += size * dtype.itemsize + LINE_BYTES
            end = "mov.u32 $0, global_smem; mov.u32 size, %dynamic_smem_size; add.u32 $0, $0, size;"
            start = f"sub.u32 $0, $0, {k.extra_shared_bytes - LINE_BYTES}; and.b32 $0, $0, {-LINE_BYTES};"
            (self._base,) = ptx(k, "shared", f"{{ .reg .b32 size; {end} {start} }}", [WORD], "")
        elif k.target.has_ptx:
            text = f"{{ .shared .align 16 .{self._bits} array[{size}]; mov.u32 $0, array; }}"
            (self._base,) = ptx(k, "shared", text, [WORD], "")
        else:
            pointer = k.output(temporary("shared memory", dtype, (k.programs, size)), "shared")
            self._base = k.let("shared", f"{pointer} + {k.program}.to(tl.int64) * {size}")

    def locate(self, index: str) -> str:
        """The location of an element, for the methods below. They add constant offsets to it at no cost."""
        return self._k.let("location", f"{self._base} + ({index}).to(tl.int32) * {self.step}")

    def store(self, location: str, offset: int, *values: str) -> None:
        """Writes consecutive elements, aligned to their count."""
        if not self._k.target.has_ptx:
            for i, value in enumerate(values):
                self._k.store(f"{location} + {offset + i}", value)
            return
        count = len(values)
        operands = ", ".join(f"${2 + i}" for i in range(count))
        kind = f"v{count}.{self._bits}" if count > 1 else self._bits
        text = f"st.shared.{kind} [$1 + {offset * self._dtype.itemsize}], {{{operands}}};"
        ptx(self._k, "unused", text, [WORD], "r" + CONSTRAINTS[self._dtype.name] * count, location, *values)

    def load(self, location: str, offset: int = 0, count: int = 1) -> list[str]:
        """Reads `count` consecutive elements, aligned to `count`."""
        if not self._k.target.has_ptx:
            return [self._k.load(f"{location} + {offset + i}", self._dtype) for i in range(count)]
        results = ", ".join(f"${i}" for i in range(count))
        kind = f"v{count}.{self._bits}" if count > 1 else self._bits
        text = f"ld.shared.{kind} {{{results}}}, [${count} + {offset * self._dtype.itemsize}];"
        return ptx(self._k, "shared", text, [self._dtype] * count, "r", location)

    def start_copy(self, location: str, offset: int, address: str, mask: str) -> None:
        """Starts an asynchronous copy of an element from global memory. Masked lanes get undefined values."""
        if self._k.target.has_ptx:
            size = self._dtype.itemsize
            text = f"@$3 cp.async.ca.shared.global [$1 + {offset * size}], [$2], {size};"
            ptx(self._k, "unused", text, [WORD], "rlb", location, address, mask)
        else:
            self.store(location, offset, self._k.load(address, self._dtype, mask))

    def await_copies(self, unfinished: int) -> None:
        """Commits a group of copies, and waits until at most the thread's latest `unfinished` groups are pending."""
        if self._k.target.has_ptx:
            ptx(self._k, "unused", f"cp.async.commit_group; cp.async.wait_group {unfinished};", [WORD], "")

    def in_cluster(self, location: str, rank: str) -> str:
        """A pointer to `location` in the array of the cluster's program number `rank`, for `send_word`."""
        text = "cvt.u64.u32 $0, $1; cvta.shared.u64 $0, $0; mapa.u64 $0, $0, $2;"
        (address,) = ptx(self._k, "remote", text, [np.dtype(np.int64)], "rr", location, rank)
        return self._k.let("remote", f"{address}.to(tl.pointer_type({type_name(self._dtype)}))")


class DoubleBuffer:
    """Locations in one of two slots. `switch` moves all of them to the other slot, at one addition each."""

    def __init__(self, k: Builder, memory: SharedMemory, slot_size: int) -> None:
        self._k, self._memory = k, memory
        self._locations: dict[str, str] = {}
        self._distance = k.let("distance", f"tl.full([], {slot_size * memory.step}, tl.int32)")

    def location(self, index: str) -> str:
        """The first call for an index must come before any loop, and before the first `switch`."""
        if index not in self._locations:
            self._locations[index] = self._memory.locate(index)
        return self._locations[index]

    def switch(self) -> None:
        for location in self._locations.values():
            self._k.line(f"{location} += {self._distance}")
        self._k.line(f"{self._distance} = -{self._distance}")


def cluster_barrier(k: Builder) -> None:
    ptx(k, "unused", "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;", [WORD], "")


class ClusterSum:
    """A reduce-scatter in a cluster: adds up a float32 tile from each program, in order. Each gets some of the rows.

    A program writes its partial sums to the shared memory of the program that adds them. They lie there in panels of 8
    columns, so that a warp's accumulator fragment goes to consecutive words.
    """

    def __init__(self, k: Builder, height: int, width: int, programs: int, rank: str) -> None:
        self._k = k
        self._height = height
        self._width = width
        self._programs = programs
        self._rank = rank
        self.share = height // programs
        self._memory = SharedMemory(k, FLOAT32, height * width)
        ptx(k, "unused", "barrier.cluster.arrive.relaxed.aligned;", [WORD], "")

    def total(self, sums: str) -> str:
        k = self._k
        share = self.share
        part = self.share * self._width
        even, odd = k.let_several("sums", 2, f"tl.split(tl.reshape({sums}, [{self._height}, {self._width // 2}, 2]))")
        rows = f"tl.arange(0, {self._height})[:, None]"
        location = self._memory.locate(f"{self._rank} * {part} + {self._pairs(f'{rows} % {share}')}")
        ptx(k, "unused", "barrier.cluster.wait.aligned;", [WORD], "")  # all have started, so their memory exists
        send = (
            ".reg .b32 remote; mapa.shared::cluster.u32 remote, $1, $2; st.shared::cluster.v2.f32 [remote], {$3, $4};"
        )
        ptx(k, "unused", f"{{ {send} }}", [WORD], "rrff", location, f"{rows} // {share}", even, odd)
        cluster_barrier(k)
        location = self._memory.locate(self._pairs(f"tl.arange(0, {share})[:, None]"))
        parts = [self._memory.load(location, rank * part, count=2) for rank in range(self._programs)]
        even, odd = map(" + ".join, zip(*parts, strict=True))
        return k.let("sums", f"tl.reshape(tl.join({even}, {odd}), [{share}, {self._width}])")

    def _pairs(self, rows: str) -> str:
        pairs = f"tl.arange(0, {self._width // 2})[None, :]"
        return f"{pairs} // 4 * {8 * self.share} + {rows} * 8 + {pairs} % 4 * 2"
