"""Measures how far a device's outputs are from the reference device's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from anydml.core.tensor import TensorDesc
from anydml.runtime.binding import Slot


class Difference(NamedTuple):
    error: float
    tensor: str
    position: tuple[int, ...]
    expected: float

    def __str__(self) -> str:
        where = f" in {self.tensor} at {self.position}, where the reference device gives {self.expected:g}"
        return f"largest error {self.error:.3g}" + (where if self.error else "")


def largest_difference(
    outputs: Mapping[str, TensorDesc], actual: Mapping[str, memoryview], expected: Mapping[str, memoryview]
) -> Difference:
    """Equal infinities agree, and so do two NaNs. A NaN on one side only is an infinite error."""
    differences = []
    for name, tensor in outputs.items():
        slot = Slot(name, tensor, is_output=True, strict=False)
        with np.errstate(all="ignore"):
            ours, theirs = (np.asarray(slot.take(buffers[name]), np.float64) for buffers in (actual, expected))
            errors = np.abs(ours - theirs)
        errors[np.isnan(errors)] = np.inf
        errors[(ours == theirs) | (np.isnan(ours) & np.isnan(theirs))] = 0
        position = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        differences.append(Difference(float(errors[position]), name, position, float(theirs[position])))
    return max(differences, key=lambda difference: difference.error)
