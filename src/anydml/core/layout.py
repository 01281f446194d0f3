"""Arithmetic on sizes and strides, all counted in elements."""

import math
from collections.abc import Sequence

import numpy as np

Sizes = tuple[int, ...]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def packed_strides(sizes: Sequence[int], order: Sequence[int] | None = None) -> Sizes:
    """Strides without gaps, for axes that lie in memory in `order`, outermost first."""
    strides, step = [0] * len(sizes), 1
    for axis in reversed(range(len(sizes)) if order is None else order):
        strides[axis] = step
        step *= sizes[axis]
    return tuple(strides)


def memory_order(sizes: Sequence[int], strides: Sequence[int]) -> Sizes:
    """The axes from outermost to innermost. Broadcast axes and axes of size 1 keep their positions."""
    strided = [axis for axis, size in enumerate(sizes) if size > 1 and strides[axis]]
    by_stride = iter(sorted(strided, key=lambda axis: -abs(strides[axis])))
    return tuple(next(by_stride) if axis in strided else axis for axis in range(len(sizes)))


def extent(sizes: Sequence[int], strides: Sequence[int]) -> int:
    """The number of elements from the first to the last, gaps included."""
    return 1 + sum((size - 1) * abs(stride) for size, stride in zip(sizes, strides, strict=True))


def overlaps_itself(sizes: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether two indices address the same element.

    Interleaved axes are checked by listing every offset. Where there are too many, an overlap is assumed.
    """
    axes = sorted((abs(stride), size) for size, stride in zip(sizes, strides, strict=True) if size > 1)
    inner_extent = 1
    for stride, size in axes:
        if stride < inner_extent:
            break
        inner_extent += (size - 1) * stride
    else:
        return False
    if math.prod(sizes) > 1 << 20:
        return True
    offsets = np.zeros(1, np.int64)
    for stride, size in axes:
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return len(np.unique(offsets)) < len(offsets)
