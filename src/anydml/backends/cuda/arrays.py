"""Arrays in a GPU's memory, as the runtime sees them. This module imports neither PyTorch nor CuPy."""

import enum
import math
from dataclasses import dataclass, replace
from types import EllipsisType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from anydml.core.arrays import Array
from anydml.core.layout import Sizes, packed_strides
from anydml.core.tensor import DType

if TYPE_CHECKING:
    from anydml.backends.cuda.card import Card


class Library(enum.Enum):
    """Whose array it is, which decides how work on it is ordered."""

    TORCH = enum.auto()  # on PyTorch's current stream
    CUPY = enum.auto()  # on CuPy's current stream
    OTHER = enum.auto()  # through DLPack


class Flags(NamedTuple):
    writeable: bool
    c_contiguous: bool


@dataclass(eq=False, slots=True)
class GpuArray:
    """Has as much of a NumPy array's interface as the binding rules use, so that one set of rules serves both."""

    card: "Card"
    address: int  # of the first element
    dtype: DType
    shape: Sizes
    strides: Sizes  # in bytes
    source: Any  # the library's own array
    library: Library = Library.TORCH
    writeable: bool = True
    owner: Any = None  # holds the memory, where `source` could let go of it

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def flags(self) -> Flags:
        steps = zip(self.shape, self.strides, packed_strides(self.shape), strict=True)
        is_packed = all(size == 1 or stride == packed * self.itemsize for size, stride, packed in steps)
        return Flags(self.writeable, is_packed or 0 in self.shape)

    def restrided(self, shape: Sizes, strides: Sizes) -> "GpuArray":
        return replace(self, shape=shape, strides=strides)

    def reshape(self, shape: Sizes) -> "GpuArray":
        """To a shape that differs only in its leading 1s."""
        return self.restrided(shape, ((0,) * len(shape) + self.strides)[self.ndim :])

    def copy(self) -> "GpuArray":
        memory = self.card.allocate(self.nbytes)
        strides = tuple(stride * self.itemsize for stride in packed_strides(self.shape))
        copy = GpuArray(self.card, memory.data_ptr(), self.dtype, self.shape, strides, memory)
        copy[...] = self
        return copy

    def __setitem__(self, everything: EllipsisType, source: "GpuArray") -> None:
        """Copies on the card, in the widest pieces to which both arrays are aligned."""
        if 0 in self.shape:
            return
        piece = math.gcd(8, self.itemsize, self.address, source.address, *self._steps(), *source._steps())
        steps = enumerate(zip(self._steps(), source._steps(), strict=True))
        opposed = [axis for axis, (own, other) in steps if (own < 0) != (other < 0)]
        values = source._ascending(piece)
        self._ascending(piece).copy_(values.flip(opposed) if opposed else values)

    def _steps(self) -> list[int]:
        return [stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides, strict=True)]

    def _ascending(self, piece: int) -> Any:
        """A tensor with a last axis for each element's pieces. PyTorch has no negative strides: those are reversed."""
        reaches = [(size - 1) * step for size, step in zip(self.shape, self._steps(), strict=True)]
        start, nbytes = self.address + sum(min(reach, 0) for reach in reaches), sum(map(abs, reaches)) + self.itemsize
        strides = [abs(step) // piece for step in self._steps()]
        memory = self.card.integers_at(start, nbytes // piece, piece)
        return memory.as_strided((*self.shape, self.itemsize // piece), (*strides, 1))

    def to_host(self) -> Array:
        """Waits for the values."""
        result = np.empty(self.shape, self.dtype)
        with self.card.ordered([self]):
            packed = self if self.flags.c_contiguous else self.copy()
            self.card.download(result, packed.address, result.nbytes)
        return result

    def outline(self) -> Any:
        """For np.shares_memory alone, which reads no element. It is no NumPy array, since printing one would crash."""
        layout = {"shape": self.shape, "strides": self.strides, "typestr": f"|V{self.itemsize}"}
        return SimpleNamespace(__array_interface__={**layout, "data": (self.address, True), "version": 3})
