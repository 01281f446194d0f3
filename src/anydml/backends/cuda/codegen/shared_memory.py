"""Shared memory that a kernel indexes freely, in inline PTX. The portable form is a part of a temporary buffer.

Only NVIDIA's cards have clusters. Elsewhere the same words travel through global memory.
"""

import numpy as np

from anydml.backends.cuda.codegen.builder import Builder, type_name
from anydml.backends.cuda.codegen.instructions import CONSTRAINTS, WORD, ptx
from anydml.core.tensor import DType
from anydml.ir.view import temporary


class SharedMemory:
    """An array for each program."""

    def __init__(self, k: Builder, dtype: DType, size: int) -> None:
        self._k, self._dtype, self._bits = k, dtype, f"b{8 * dtype.itemsize}"
        if k.target.has_ptx:
            text = f"{{ .shared .align 16 .{self._bits} array[{size}]; mov.u32 $0, array; }}"
            (self._base,) = ptx(k, "shared", text, [WORD], "")
        else:
            pointer = k.output(temporary("shared memory", dtype, (k.programs, size)), "shared")
            self._base = k.let("shared", f"{pointer} + {k.program}.to(tl.int64) * {size}")

    def locate(self, index: str) -> str:
        """The place of an element, for the methods below. They add constant offsets to it at no cost."""
        step = self._dtype.itemsize if self._k.target.has_ptx else 1
        return self._k.let("place", f"{self._base} + ({index}).to(tl.int32) * {step}")

    def store(self, place: str, offset: int, value: str) -> None:
        if self._k.target.has_ptx:
            text = f"st.shared.{self._bits} [$1 + {offset * self._dtype.itemsize}], $2;"
            ptx(self._k, "unused", text, [WORD], "r" + CONSTRAINTS[self._dtype.name], place, value)
        else:
            self._k.store(f"{place} + {offset}", value)

    def load(self, place: str, offset: int = 0, count: int = 1) -> list[str]:
        """Reads `count` neighbours, whose first must lie at a multiple of it."""
        if not self._k.target.has_ptx:
            return [self._k.load(f"{place} + {offset + i}", self._dtype) for i in range(count)]
        results = ", ".join(f"${i}" for i in range(count))
        kind = f"v{count}.{self._bits}" if count > 1 else self._bits
        text = f"ld.shared.{kind} {{{results}}}, [${count} + {offset * self._dtype.itemsize}];"
        return ptx(self._k, "shared", text, [self._dtype] * count, "r", place)

    def start_copy(self, place: str, offset: int, address: str, mask: str) -> None:
        """Copies an element from global memory in the background. Where it is masked, anything may result."""
        if self._k.target.has_ptx:
            size = self._dtype.itemsize
            text = f"@$3 cp.async.ca.shared.global [$1 + {offset * size}], [$2], {size};"
            ptx(self._k, "unused", text, [WORD], "rlb", place, address, mask)
        else:
            self.store(place, offset, self._k.load(address, self._dtype, mask))

    def await_copies(self, unfinished: int) -> None:
        """Ends a batch of copies, and waits until only the thread's latest `unfinished` batches may be under way."""
        if self._k.target.has_ptx:
            ptx(self._k, "unused", f"cp.async.commit_group; cp.async.wait_group {unfinished};", [WORD], "")

    def in_cluster(self, place: str, rank: str) -> str:
        """A pointer to this place in the array of the program that has `rank` in the cluster, for `send_word`."""
        text = "cvt.u64.u32 $0, $1; cvta.shared.u64 $0, $0; mapa.u64 $0, $0, $2;"
        (address,) = ptx(self._k, "remote", text, [np.dtype(np.int64)], "rr", place, rank)
        return self._k.let("remote", f"{address}.to(tl.pointer_type({type_name(self._dtype)}))")


def cluster_barrier(k: Builder) -> None:
    ptx(k, "unused", "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;", [WORD], "")
