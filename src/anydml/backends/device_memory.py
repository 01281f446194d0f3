"""Memory that is not the host's, such as a GPU's. The layers above the back ends know it only through these types."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from types import EllipsisType, SimpleNamespace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from anydml.core.arrays import Array
from anydml.core.layout import Sizes, packed_strides
from anydml.core.tensor import DType


class DeviceMemory(Hashable, Protocol):
    """One device's memory, and the queue in which work on it is ordered. Strides count bytes."""

    @property
    def name(self) -> str:
        """As `Device` takes it, such as "cuda:0"."""

    @property
    def index(self) -> int:
        """The device's number among those of its kind."""

    # Arrays in and out

    def adopt(self, value: Any) -> "DeviceArray":
        """Another library's array that lies in this memory, without a copy."""

    def array_at(self, address: int, dtype: DType, shape: Sizes, strides: Sizes) -> "DeviceArray":
        """An array over memory that the caller holds."""

    def allocator(
        self, dtype: DType, shape: Sizes, strides: Sizes, zeroed: bool = False
    ) -> Callable[[], "DeviceArray"]:
        """A function that makes such arrays. Gaps between the elements always hold zeros."""

    def to_kind_of(self, model: "DeviceArray", result: "DeviceArray") -> Any:
        """An array from `allocator`, as an array of the library that `model` was adopted from."""

    def exportable(self, array: "DeviceArray") -> Any:
        """An object with DLPack for a packed array."""

    # Copies

    def packed_copy(self, array: "DeviceArray") -> "DeviceArray": ...

    def copy(self, target: "DeviceArray", source: "DeviceArray") -> None:
        """Copies between arrays of one shape and type, with any strides."""

    def upload(self, address: int, array: Array, nbytes: int) -> None:
        """Copies the host memory from the array's first element on. That must not change before `synchronize`."""

    def download(self, array: Array, address: int, nbytes: int) -> None:
        """Fills the host memory from the array's first element on, and waits for that."""

    # The order of work

    def ordered(self, arrays: Sequence["DeviceArray"]) -> AbstractContextManager[None]:
        """Inside this context, our work is in order with what the arrays' own libraries do before and after."""

    def wait_for(self, queue: int) -> None:
        """Makes later work wait for what another queue has been given. `queue` is the device's own handle for it."""

    def synchronize(self) -> None:
        """Waits until the queued work has ended."""

    def is_capturing(self) -> bool:
        """Whether work is being recorded for later replays rather than run."""


class Flags(NamedTuple):
    writeable: bool
    c_contiguous: bool


@dataclass(eq=False, slots=True)
class DeviceArray:
    """Has as much of a NumPy array's interface as the binding rules use, so that one set of rules serves both."""

    memory: DeviceMemory
    address: int  # of the first element
    dtype: DType
    shape: Sizes
    strides: Sizes  # in bytes
    source: Any  # the other library's own array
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

    def restrided(self, shape: Sizes, strides: Sizes) -> Self:
        return replace(self, shape=shape, strides=strides)

    def reshape(self, shape: Sizes) -> Self:
        """The new shape may differ only in its leading 1s."""
        return self.restrided(shape, ((0,) * len(shape) + self.strides)[self.ndim :])

    def copy(self) -> "DeviceArray":
        return self.memory.packed_copy(self)

    def __setitem__(self, everything: EllipsisType, source: "DeviceArray") -> None:
        self.memory.copy(self, source)

    def to_host(self) -> Array:
        """Waits for the values."""
        result = np.empty(self.shape, self.dtype)
        with self.memory.ordered([self]):
            packed = self if self.flags.c_contiguous else self.copy()
            self.memory.download(result, packed.address, result.nbytes)
        return result

    def outline(self) -> Any:
        """For np.shares_memory alone, which reads no element. It is no NumPy array, since printing one would crash."""
        layout = {"shape": self.shape, "strides": self.strides, "typestr": f"|V{self.itemsize}"}
        return SimpleNamespace(__array_interface__={**layout, "data": (self.address, True), "version": 3})
