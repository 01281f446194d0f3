"""Arrays in a GPU's memory, and whose they are. This module imports neither PyTorch nor CuPy."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from anydml.backends.device_memory import DeviceArray

if TYPE_CHECKING:
    pass


class Library(enum.Enum):
    """The library that owns an array, which decides how work on the array is ordered."""

    TORCH = enum.auto()  # on PyTorch's current stream
    CUPY = enum.auto()  # on CuPy's current stream
    OTHER = enum.auto()  # through DLPack


@dataclass(eq=False, slots=True)
class GpuArray(DeviceArray):
    library: Library = Library.TORCH


def libraries_of(arrays: Iterable[Any]) -> list[Library]:
    """The library of each of the arrays that lie on a GPU."""
    return [array.library for array in arrays if type(array) is GpuArray]
