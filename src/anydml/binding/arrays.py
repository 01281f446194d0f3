"""Sees other libraries' arrays as NumPy or device arrays without a copy, and allocates arrays for tensors."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from anydml.backends.device_memory import DeviceArray, DeviceMemory
from anydml.backends.devices import device_holding
from anydml.binding.int4 import UNPACKED_TYPES, pack
from anydml.binding.plain_arrays import is_torch_tensor, require_plain
from anydml.core import layout
from anydml.core.alignment import aligned_bytes
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.tensor import DATA_TYPES, NUMPY_TYPES, DType, TensorDesc, byte_extent, strides_of, type_name

HostOrDeviceArray: TypeAlias = Array | DeviceArray

_WORTH_ALIGNING = 1 << 16  # bytes; below this, aligning costs more than straddled cache lines do


def to_array(value: Any, name: str, memory: DeviceMemory | None) -> HostOrDeviceArray:
    """An array in host memory, which every device takes, or else in the device's own `memory`."""
    if memory is None or (device := device_holding(value)) is None:
        return to_numpy(value, name)
    if device != memory.name:
        raise on_wrong_device(name, device, memory.name, "Arrays are never moved between GPUs.")
    require_plain(value, name)
    try:
        return memory.adopt(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        expected = "an array whose memory can be shared"
        raise ValidationError(
            name, verb="is bound to a", actual=type(value).__name__, expected=expected, why=str(error)
        ) from None


def on_wrong_device(name: str, device: str | None, wanted: str | None, why: str) -> ValidationError:
    actual, expected = ("in host memory" if where is None else f"on {where}" for where in (device, wanted))
    return ValidationError(name, verb="is bound to", actual=f"an array {actual}", expected=f"one {expected}", why=why)


def to_numpy(value: Any, name: str) -> Array:
    require_plain(value, name)
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        if not hasattr(value, "__dlpack__"):
            return np.asarray(memoryview(value))
        return _from_torch(value) if is_torch_tensor(value) else np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if (device := device_holding(value)) is not None:
            raise on_wrong_device(name, device, None, f"Only Device({device!r}) can take it.") from None
        expected = "an array in host memory, with DLPack or the buffer protocol"
        raise ValidationError(
            name, verb="is bound to a", actual=type(value).__name__, expected=expected, why=str(error)
        ) from None


def mark_as_written(value: Any) -> None:
    """Autograd then refuses a gradient that needs what a PyTorch tensor held before."""
    if is_torch_tensor(value):
        sys.modules["torch"].autograd.graph.increment_version(value)


def converter_to_kind_of(value: Any) -> Callable[[Array], Any]:
    """Turns NumPy results into arrays of the library that `value` is from, where it can take them.

    Only NumPy has arrays of 4-bit types, so the others get those as buffers.
    """
    if isinstance(value, np.ndarray):
        return _unchanged
    if is_torch_tensor(value):
        return _to_torch
    if hasattr(value, "__array_namespace__") and hasattr(value, "__dlpack__"):
        return lambda array: value.__array_namespace__().from_dlpack(_packed(array))
    return _unchanged


def _packed(array: Array) -> Array:
    return pack(array) if array.dtype in UNPACKED_TYPES else array


def _unchanged(array: Array) -> Array:
    return array


def _from_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if tensor.dtype == torch.bfloat16:  # beyond NumPy's DLPack
        return np.asarray(np.from_dlpack(tensor.view(torch.uint16)).view(ml_dtypes.bfloat16))
    return np.from_dlpack(tensor)


def _to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
    return torch.from_numpy(_packed(array))


def address_of(array: HostOrDeviceArray) -> int:
    return array.address if isinstance(array, DeviceArray) else array.ctypes.data


def is_addressable(array: HostOrDeviceArray) -> bool:
    """Unlike a CPU, a GPU reaches an element only at a multiple of its size."""
    return not isinstance(array, DeviceArray) or array.address % array.itemsize == 0


def is_describable(array: HostOrDeviceArray) -> bool:
    """Whether kernels can use it where it lies. DirectML's strides are unsigned and count elements."""
    strides = (stride for size, stride in zip(array.shape, array.strides, strict=True) if size > 1)
    return is_addressable(array) and all(stride >= 0 and stride % max(array.itemsize, 1) == 0 for stride in strides)


def describe_array(array: HostOrDeviceArray, name: str) -> TensorDesc:
    return TensorDesc(*layout_of(array, name))


def layout_of(array: HostOrDeviceArray, name: str) -> tuple[DType, layout.Sizes, layout.Sizes | None]:
    """The type, sizes and strides of its description. A single number counts as one dimension of size 1."""
    if array.dtype not in DATA_TYPES:
        why = "DirectML's truth values are UINT8, so view the array as that." if array.dtype == np.bool_ else ""
        raise ValidationError(
            name, verb="has type", actual=type_name(array.dtype), expected="one of DirectML's types", why=why
        )
    if array.flags.c_contiguous:
        return array.dtype, array.shape or (1,), None
    return array.dtype, array.shape, tuple([abs(stride) // array.itemsize for stride in array.strides])


class Allocation(NamedTuple):
    """How to make an array. Planning works this out, so that a replay gives it for a new shape."""

    dtype: DType
    shape: layout.Sizes
    strides: layout.Sizes  # in bytes
    nbytes: int
    is_packed: bool
    zeroed: bool

    def allocator(self, memory: DeviceMemory | None = None) -> Callable[[], Any]:
        dtype, shape, strides, nbytes, is_packed, zeroed = self
        if memory:
            return memory.allocator(dtype, shape, strides, zeroed)
        if is_packed and nbytes < _WORTH_ALIGNING:
            return functools.partial(np.zeros if zeroed else np.empty, shape, dtype)
        has_gaps = nbytes != dtype.itemsize * math.prod(shape)
        return lambda: np.ndarray(shape, dtype, aligned_bytes(nbytes, zeroed=zeroed or has_gaps), 0, strides)


def allocation_of(
    tensor: TensorDesc, axes: layout.Sizes | None, memory: DeviceMemory | None, zeroed: bool
) -> Allocation:
    """For arrays with the tensor's sizes and strides, on all its axes or only on `axes`. Gaps hold zeros.

    A GPU has no arrays of 4-bit types, so there it gives the buffer.
    """
    dtype, strides = NUMPY_TYPES[tensor.DataType], strides_of(tensor)
    if memory and dtype in UNPACKED_TYPES:
        return allocation_of(TensorDesc("uint8", (byte_extent(tensor),)), None, memory, zeroed)
    nbytes = layout.extent(tensor.Sizes, strides) * dtype.itemsize
    axes = tuple(range(len(strides))) if axes is None else axes
    shape = tuple(tensor.Sizes[axis] for axis in axes)
    packed = layout.packed_strides(shape)
    steps = tuple(strides[a] if tensor.Sizes[a] > 1 else p for a, p in zip(axes, packed, strict=True))
    return Allocation(dtype, shape, tuple(step * dtype.itemsize for step in steps), nbytes, steps == packed, zeroed)


def allocator(tensor: TensorDesc, memory: DeviceMemory | None = None, zeroed: bool = False) -> Callable[[], Any]:
    return allocation_of(tensor, None, memory, zeroed).allocator(memory)
