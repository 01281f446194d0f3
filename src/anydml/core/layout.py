"""Arithmetic on sizes and strides, all counted in elements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anydml.symbolic import is_recording, is_symbol

Sizes = tuple[int, ...]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


@dataclass(frozen=True, slots=True)
class Interval:
    """The indices from `start` up to `stop`. Unlike a `range`, it can hold symbols."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


class Progression(NamedTuple):
    """The indices that a slice picks. Unlike a `range`, it can hold symbols."""

    start: int
    length: int
    step: int

    @property
    def last(self) -> int:
        return self.start + (self.length - 1) * self.step


def sliced(key: slice, size: int) -> Progression:
    """What `range(size)[key]` holds."""
    step = 1 if key.step is None else key.step
    if step == 0:
        raise ValueError("slice step cannot be zero")
    lowest, highest = (0, size) if step > 0 else (-1, size - 1)

    def clamped(bound: int) -> int:
        return max(bound + size, lowest) if bound < 0 else min(bound, highest)

    start, stop = (lowest, highest) if step > 0 else (highest, lowest)
    start = start if key.start is None else clamped(key.start)
    stop = stop if key.stop is None else clamped(key.stop)
    return Progression(start, max(ceil_div(stop - start, step), 0), step)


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


def are_equal(first: Sequence[int], second: Sequence[int]) -> bool:
    """`==`, but with symbols compared last, so that a size which happens to equal another leaves no needless guard."""
    if not is_recording() or len(first) != len(second):
        return len(first) == len(second) and tuple(first) == tuple(second)
    pairs = sorted(zip(first, second, strict=True), key=lambda pair: any(map(is_symbol, pair)))
    return all(a == b for a, b in pairs)


def broadcast_sizes(*shapes: Sequence[int]) -> Sizes:
    """As `np.broadcast_shapes`, whose ValueError it raises too, but symbols stay symbols."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if size is result[axis] or size == 1:
                continue
            if size >= 0 and result[axis] == 1:
                result[axis] = size
            elif size != result[axis]:
                raise ValueError("The shapes do not broadcast together.")
    return tuple(result)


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
    return bool((np.diff(np.sort(offsets)) == 0).any())
