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
    """The axes from outermost to innermost. Broadcast and unit axes, which have no say, keep their places."""
    moving = [axis for axis, size in enumerate(sizes) if size > 1 and strides[axis]]
    by_stride = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return tuple(next(by_stride) if axis in moving else axis for axis in range(len(sizes)))


def extent(sizes: Sequence[int], strides: Sequence[int]) -> int:
    """The number of elements from the first to the last, gaps included."""
    return 1 + sum((size - 1) * abs(stride) for size, stride in zip(sizes, strides, strict=True))


def overlaps_itself(sizes: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether two indices share an element. Interleaved axes too large to enumerate are taken to."""
    axes = sorted((abs(stride), size) for size, stride in zip(sizes, strides, strict=True) if size > 1)
    reach = 1
    for stride, size in axes:
        if stride < reach:
            break
        reach += (size - 1) * stride
    else:
        return False
    if math.prod(sizes) > 1 << 20:
        return True
    offsets = np.zeros(1, np.int64)
    for stride, size in axes:
        offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
    return len(np.unique(offsets)) < len(offsets)
