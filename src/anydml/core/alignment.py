"""Aligned allocation. NumPy itself promises an alignment of only 16 bytes."""

import ctypes

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64

_from_buffer = ctypes.c_char.from_buffer


def aligned_bytes(count: int, alignment: int = CACHE_LINE, zeroed: bool = True) -> NDArray[np.uint8]:
    memory = (np.zeros if zeroed else np.empty)(count + alignment, np.uint8)
    start = -writable_address(memory) % alignment
    return memory[start : start + count]


def writable_address(array: NDArray[np.generic]) -> int:
    """The address of a writable, contiguous array that is not empty. This is quicker than `array.ctypes.data`."""
    return ctypes.addressof(_from_buffer(array))  # type: ignore[arg-type]
