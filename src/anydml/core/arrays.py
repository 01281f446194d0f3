"""NumPy arrays, and the memory behind them."""

from typing import Any

from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from anydml.core.layout import round_up

Array = NDArray[Any]


def flat_bits(array: Array, nbytes: int) -> Array:
    """The memory from an array's first element on, as unsigned integers. Unlike bfloat16, those can be restrided."""
    return as_strided(array.view(f"u{array.itemsize}"), (nbytes // array.itemsize,), (array.itemsize,))


def flat_bytes(array: Array, nbytes: int) -> Array:
    """As `flat_bits`, for any number of bytes."""
    return flat_bits(array, round_up(nbytes, array.itemsize)).view("u1")[:nbytes]
