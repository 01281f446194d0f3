"""Aligned allocation. NumPy itself promises an alignment of only 16 bytes."""

import ctypes

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64


def aligned_bytes(count: int, alignment: int = CACHE_LINE, zeroed: bool = True) -> NDArray[np.uint8]:
    memory = (np.zeros if zeroed else np.empty)(count + alignment, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % alignment  # quicker than memory.ctypes.data
    return memory[start : start + count]
