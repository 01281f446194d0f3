"""The arrays that a session makes: on the host, or on its GPU."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anydml.backends.device_memory import DeviceArray
from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.layout import Sizes, packed_strides
from anydml.core.tensor import DType
from anydml.runtime.device import Device

# Aligning takes a microsecond or two, which a smaller output does not win back. Chosen by GTCRN's state, on Zen 5.
WORTH_ALIGNING = 256 << 10


def allocator(shape: Sizes, dtype: DType, device: Device | None) -> Callable[[], Any]:
    """Makes packed arrays, which lie on the device if that is a GPU. Unlike a tensor's, they may be scalars or bool."""
    if device and device.memory:
        return device.memory.allocator(dtype, shape, tuple(step * dtype.itemsize for step in packed_strides(shape)))
    if (nbytes := math.prod(shape) * dtype.itemsize) < WORTH_ALIGNING:
        return functools.partial(np.empty, shape, dtype)
    return lambda: np.ndarray(shape, dtype, aligned_bytes(nbytes, zeroed=False))


def to_host(array: Array | DeviceArray) -> Array:
    return array.to_host() if isinstance(array, DeviceArray) else array
