"""Buffers, and the strided views through which primitives reach them."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anydml.core import layout
from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.expr import compute_type
from anydml.symbolic import Unchanging, is_recording


class Role(enum.StrEnum):
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    TEMPORARY = enum.auto()  # never seen by the user, so a back end may keep it in a wider type
    EDGE = enum.auto()  # between the nodes of a graph: never seen either, but a node may reinterpret its bytes
    COUNTER = enum.auto()  # no memory at all: each element is its own position


_INTERNAL_ROLES = (Role.TEMPORARY, Role.EDGE)


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    role: Role
    nbytes: int
    is_partly_written: bool = False  # an output that keeps some of what it held

    @property
    def is_internal(self) -> bool:
        """Whether the memory is the plan's own."""
        return self.role in _INTERNAL_ROLES


class _CounterBuffer(Buffer, Unchanging):
    """There is only one, which a replay must not renew."""


# Indices are loads from views of this, so they follow every rearrangement of a loop's axes.
COUNTER: Buffer = _CounterBuffer("index", Role.COUNTER, 0)


@dataclass(frozen=True)
class View:
    """Element `index` lies at `offset + dot(index, strides)` in the buffer, counted in elements of `dtype`."""

    buffer: Buffer
    dtype: DType
    sizes: Sizes
    strides: Sizes
    offset: int = 0

    def __hash__(self) -> int:
        if is_recording():  # Hashing a size would pin it. Comparing sizes leaves guards instead.
            return hash((self.buffer, self.dtype, len(self.sizes)))
        return hash((self.buffer, self.dtype, self.sizes, self.strides, self.offset))

    @property
    def count(self) -> int:
        return math.prod(self.sizes)

    @property
    def distinct(self) -> int:
        """The number of elements, where broadcast ones count once."""
        return math.prod(size for size, stride in zip(self.sizes, self.strides, strict=True) if stride)

    @property
    def steps(self) -> Sizes:
        """The strides, with 0 on the axes of size 1, whose strides never matter."""
        return tuple(stride if size > 1 else 0 for size, stride in zip(self.sizes, self.strides, strict=True))

    @property
    def nbytes(self) -> int:
        return 0 if self.is_counter else self.distinct * self.dtype.itemsize

    @property
    def is_counter(self) -> bool:
        return self.buffer is COUNTER

    def as_bits(self) -> "View":
        """The same elements as unsigned integers. Not for a temporary of floats, which may be kept wider."""
        return replace(self, dtype=np.dtype(f"u{self.dtype.itemsize}"))

    def __getitem__(self, key: int | slice | tuple[int | slice | None, ...]) -> "View":
        """As in NumPy: a number picks, a slice narrows and None adds an axis."""
        axes = iter(zip(self.sizes, self.strides, strict=True))
        kept = []
        offset = self.offset
        for item in key if isinstance(key, tuple) else (key,):
            if item is None:
                kept.append((1, 0))
                continue
            size, stride = next(axes)
            if isinstance(item, slice):
                start, count, step = layout.sliced(item, size)
                kept.append((count, stride * step))
            elif -size <= item < size:
                start = item + size if item < 0 else item
            else:
                raise IndexError(f"index {item} is beyond an axis of size {size}")
            offset += stride * start
        kept.extend(axes)
        return replace(self, sizes=tuple(a[0] for a in kept), strides=tuple(a[1] for a in kept), offset=offset)

    def pick_axes(self, axes: Sequence[int]) -> "View":
        """The given axes in the given order. Axes that are left out stay at index 0."""
        return replace(self, sizes=tuple(self.sizes[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def with_rank(self, rank: int) -> "View":
        """The view with leading axes of size 1 added or dropped."""
        extra = len(self.sizes) - rank
        return self[(0,) * extra] if extra > 0 else self[(None,) * -extra]

    def moved_last(self, axis: int) -> "View":
        return self.pick_axes([*(other for other in range(len(self.sizes)) if other != axis), axis])

    def along(self, axis: int, key: int | slice) -> "View":
        return self[(*[slice(None)] * axis, key)]

    def split(self, axis: int, *sizes: int) -> "View":
        """Cuts one axis into several, outermost first."""
        strides = tuple(stride * self.strides[axis] for stride in layout.packed_strides(sizes))
        return replace(
            self,
            sizes=self.sizes[:axis] + sizes + self.sizes[axis + 1 :],
            strides=self.strides[:axis] + strides + self.strides[axis + 1 :],
        )

    def can_merge(self, axis: int) -> bool:
        """Whether `axis` and the next one walk memory as a single axis would."""
        outer, inner = self.sizes[axis : axis + 2]
        return outer == 1 or inner == 1 or self.strides[axis] == inner * self.strides[axis + 1]

    def merge(self, axis: int) -> "View":
        outer, inner = self.sizes[axis : axis + 2]
        stride = self.strides[axis + 1] if inner > 1 else self.strides[axis]
        return replace(
            self,
            sizes=(*self.sizes[:axis], outer * inner, *self.sizes[axis + 2 :]),
            strides=(*self.strides[:axis], stride, *self.strides[axis + 2 :]),
        )

    def broadcast(self, sizes: Sizes) -> "View":
        """Repeats the axes of size 1 to reach `sizes`."""
        if any(old not in (1, size) for old, size in zip(self.sizes, sizes, strict=True)):
            raise ValueError(f"cannot broadcast {self.sizes} to {sizes}")
        strides = tuple(stride if old > 1 else 0 for old, stride in zip(self.sizes, self.strides, strict=True))
        return replace(self, sizes=sizes, strides=strides)


def temporary(name: str, dtype: DType, sizes: Sizes, order: Sequence[int] | None = None) -> View:
    """A new packed array, with its axes in memory in `order`."""
    buffer = Buffer(name, Role.TEMPORARY, math.prod(sizes) * dtype.itemsize)
    return View(buffer, dtype, sizes, layout.packed_strides(sizes, order))


def temporary_like(name: str, model: View, dtype: DType | None = None) -> View:
    """A temporary with the model's sizes and memory order, and by default its compute type."""
    order = layout.memory_order(model.sizes, model.strides)
    return temporary(name, dtype or compute_type(model.dtype), model.sizes, order)
