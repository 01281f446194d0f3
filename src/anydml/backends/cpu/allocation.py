"""Memory for tables, packed weights and scratch."""

import ctypes
import mmap

import numpy as np

from anydml.core.alignment import aligned_bytes, writable_address
from anydml.core.arrays import Array
from anydml.core.layout import round_up
from anydml.core.tensor import DType

ALIGNMENT = 128
HUGE_PAGE = 2 << 20
# Small pages land in a cache's sets at random, so that weights which should fit in L2 partly do not.
WORTH_A_HUGE_PAGE = 512 << 10
MAX_IDLE_SCRATCH = 256 << 20


def size_and_alignment(nbytes: int) -> tuple[int, int]:
    alignment = HUGE_PAGE if nbytes >= WORTH_A_HUGE_PAGE else ALIGNMENT
    return round_up(nbytes, alignment), alignment


def aligned_zeros(count: int, dtype: DType | type[np.generic] = np.int64) -> Array:
    # One huge page and the slack for aligning it make 4 MB, from which size NumPy asks the system for huge pages.
    return np.ndarray(count, dtype, aligned_bytes(*size_and_alignment(count * np.dtype(dtype).itemsize)))


def aligned_words(count: int) -> tuple[Array, int]:
    """Zeroed words for a table or a frame, and their address."""
    nbytes, alignment = size_and_alignment(8 * count)
    memory = np.zeros((nbytes + alignment) // 8, np.int64)
    address = writable_address(memory)
    skipped = -address % alignment
    return memory[skipped // 8 : skipped // 8 + count], address + skipped


def ask_for_huge_pages(address: int, nbytes: int) -> None:
    """Asks for huge pages for memory that another library owns, and that is about to be filled.

    Faulting the memory in by small pages takes longer than most kernels.
    """
    if hasattr(mmap, "MADV_HUGEPAGE"):
        _advise(address, nbytes, HUGE_PAGE, mmap.MADV_HUGEPAGE)


def release_pages(memory: Array) -> None:
    """Gives the system the whole pages within a part of an array that will never be read again."""
    if hasattr(mmap, "MADV_DONTNEED"):
        _advise(memory.ctypes.data, memory.nbytes, mmap.PAGESIZE, mmap.MADV_DONTNEED)


def _advise(address: int, nbytes: int, page_bytes: int, advice: int) -> None:
    start = round_up(address, page_bytes)
    end = (address + nbytes) // page_bytes * page_bytes
    ctypes.pythonapi.madvise(ctypes.c_void_p(start), ctypes.c_size_t(max(end - start, 0)), advice)


# All operators share this scratch memory, so that a thousand compiled shapes do not each hold their own.
_idle_scratch: list[Array] = []


def borrow_scratch(nbytes: int) -> Array:
    try:
        scratch = _idle_scratch.pop()
    except IndexError:
        return aligned_zeros(nbytes, np.uint8)
    return scratch if len(scratch) >= nbytes else aligned_zeros(nbytes, np.uint8)


def return_scratch(scratch: Array) -> None:
    if len(scratch) <= MAX_IDLE_SCRATCH:
        _idle_scratch.append(scratch)
