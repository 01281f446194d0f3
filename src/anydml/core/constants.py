"""Immutable copies of constants."""

from anydml.core.arrays import Array, flat_bytes


def shared_constant(array: Array, nbytes: int) -> Array:
    """The `nbytes` from the array's first element on, as bytes that never change."""
    return flat_bytes(array, nbytes).copy()
