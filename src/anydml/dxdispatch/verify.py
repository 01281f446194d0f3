"""Measures how far a device's outputs are from the reference device's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from anydml.binding.int4 import unpack
from anydml.binding.slots import slot_class
from anydml.core.arrays import Array
from anydml.core.tensor import TensorDesc, bit_width


class Difference(NamedTuple):
    error: float
    tensor: str
    position: tuple[int, ...]
    expected: float

    def __str__(self) -> str:
        exact = isinstance(self.error, int)
        where = f" in {self.tensor} at {self.position}, where the reference device gives "
        where += format(self.expected, "d" if exact else "g")
        text = f"largest error {self.error:{'d' if exact else '.3g'}}"
        return text + where if self.error else text


def largest_difference(
    outputs: Mapping[str, TensorDesc], actual: Mapping[str, memoryview], expected: Mapping[str, memoryview]
) -> Difference:
    """Both devices must have started from the same bytes, so that elements which neither writes agree."""
    differences = []
    for name, tensor in outputs.items():
        ours, theirs = (_elements(name, tensor, buffers[name]) for buffers in (actual, expected))
        differences.append(difference(name, ours, theirs))
    return max(differences, key=lambda found: found.error)


def difference(name: str, ours: Array, theirs: Array) -> Difference:
    """The largest difference between two arrays of the same shape and type, which are not empty."""
    shape = ours.shape
    ours = np.atleast_1d(ours)
    theirs = np.atleast_1d(theirs)
    errors = _integer_errors(ours, theirs) if ours.dtype.kind in "biu" else _float_errors(ours, theirs)
    position = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    return Difference(errors[position].item(), name, position if shape else (), theirs[position].item())


def _elements(name: str, tensor: TensorDesc, buffer: memoryview) -> Array:
    slot = slot_class(tensor)(name, tensor, is_output=True, strict=False)
    taken = np.asarray(slot.take(buffer))
    if bit_width(tensor.DataType) >= 8:
        return taken
    unpack(taken, elements := slot.allocate(on_device=False))
    return np.asarray(elements, np.int8)


def _integer_errors(ours: Array, theirs: Array) -> Array:
    """The absolute differences as uint64, since float64 would round those of 64-bit integers."""
    errors: Array = np.maximum(ours, theirs).astype(np.uint64) - np.minimum(ours, theirs).astype(np.uint64)
    return errors


def _float_errors(ours: Array, theirs: Array) -> Array:
    """Equal infinities agree, and so do two NaNs. A NaN on one side only is an infinite error."""
    with np.errstate(all="ignore"):
        ours = ours.astype(np.float64)
        theirs = theirs.astype(np.float64)
        errors: Array = np.abs(ours - theirs)
    errors[np.isnan(errors)] = np.inf
    errors[(ours == theirs) | (np.isnan(ours) & np.isnan(theirs))] = 0
    return errors
