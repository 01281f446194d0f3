"""Constant tables that launches take as arguments. Each is one instruction of a record, so none pins a size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from anydml.core.arrays import Array
from anydml.symbolic import opaque_result


@opaque_result
def table_of(values: Sequence[Any], dtype: DTypeLike = np.int64) -> Array:
    return np.array(values, dtype)


@opaque_result
def zeros(count: int, dtype: DTypeLike = np.uint8) -> Array:
    return np.zeros(count, dtype)


@opaque_result
def grid_offsets(sizes: Sequence[int], strides: Sequence[int]) -> Array:
    """The offset of each point of a grid, in row-major order."""
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(sizes, strides, strict=True):
        offsets = (offsets[:, None] + np.arange(size) * stride).ravel()
    return offsets
