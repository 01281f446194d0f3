"""NumPy arrays, and the memory behind them."""

from typing import Any

from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from anydml.core.layout import round_up

Array = NDArray[Any]


def flat_bits(array: Array, nbytes: int) -> Array:
    """Views the memory from an array's first element on as unsigned integers of the element's size.

    Unlike an array of bfloat16, an array of unsigned integers can be given new strides.
    """
    return as_strided(array.view(f"u{array.itemsize}"), (nbytes // array.itemsize,), (array.itemsize,))


def flat_bytes(array: Array, nbytes: int) -> Array:
    """Views `nbytes` of memory from an array's first element on. They need not be a whole number of elements."""
    return flat_bits(array, round_up(nbytes, array.itemsize)).view("u1")[:nbytes]
