"""The 4-bit types. A buffer has two elements to a byte, the first in the low bits. An array of ml_dtypes has one."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from anydml.core.arrays import Array, flat_bits
from anydml.core.layout import ceil_div, extent

UNPACKED_TYPES = frozenset(map(np.dtype, (ml_dtypes.int4, ml_dtypes.uint4)))


def pack(array: Array) -> Array:
    """The buffer in which the elements have the array's strides."""
    elements = flat_bits(array, extent(array.shape, array.strides))
    buffer = elements[::2] & 15
    buffer[: len(elements) // 2] |= elements[1::2] << 4
    return buffer


def empty_buffer(array: Array) -> Array:
    return np.zeros(ceil_div(extent(array.shape, array.strides), 2), np.uint8)


def unpack(buffer: Array, array: Array) -> None:
    """Fills the array from a buffer in which the elements have its strides."""
    elements = np.empty(2 * len(buffer), np.uint8)
    np.bitwise_and(buffer, 15, out=elements[::2])
    np.right_shift(buffer, 4, out=elements[1::2])
    array.view(np.uint8)[...] = np.ndarray(array.shape, np.uint8, elements, 0, array.strides)


def taking_unpacked(run: Callable[..., None], input_count: int) -> Callable[..., None]:
    """`run` takes the inputs and then the outputs, and those of 4 bits as buffers. The result takes arrays too."""

    def run_unpacked(*arrays: Any) -> None:
        inputs = [pack(array) if array.dtype in UNPACKED_TYPES else array for array in arrays[:input_count]]
        outputs = [empty_buffer(array) if array.dtype in UNPACKED_TYPES else array for array in arrays[input_count:]]
        run(*inputs, *outputs)
        for buffer, array in zip(outputs, arrays[input_count:], strict=True):
            if buffer is not array:
                unpack(buffer, array)

    return run_unpacked
