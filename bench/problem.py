"""An operator with its memory, and the NumPy arrays that CPU cases use. Fresh processes get no PyTorch from here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import anydml as dml

ALIGNMENT = 64


@dataclass(frozen=True)
class Problem:
    """The buffers are flat arrays or tensors, by field name."""

    desc: dml.ops.Operator
    buffers: dict[str, Any]  # bound for each dispatch
    constants: dict[str, Any]  # given to the compiler, in the host's memory
    flags: dml.ExecutionFlags = dml.ExecutionFlags.NONE

    def compile(self, device: dml.Device) -> dml.CompiledOperator:
        return device.compile(self.desc, constants=self.constants, flags=self.flags)

    def bind(self, device: dml.Device) -> Callable[[], None]:
        return self.compile(device).bind(self.buffers)

    def in_numpy(self) -> "Problem":
        """From PyTorch's tensors, over the same memory."""
        buffers, constants = ({name: t.numpy() for name, t in own.items()} for own in (self.buffers, self.constants))
        return Problem(self.desc, buffers, constants, self.flags)


def empty(sizes: Sequence[int], dtype: Any) -> np.ndarray:
    """An aligned array of NaN, so that an element left unwritten shows."""
    memory = np.full(math.prod(sizes) * np.dtype(dtype).itemsize + ALIGNMENT, 0xFF, np.uint8)
    return np.ndarray(sizes, dtype, memory, -memory.ctypes.data % ALIGNMENT)


def aligned(array: np.ndarray) -> np.ndarray:
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy
