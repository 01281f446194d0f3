"""Where ONNX Runtime's devices are, and how arrays get there."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anydml.backends import devices
from anydml.backends.device_memory import DeviceArray
from anydml.core.layout import packed_strides
from anydml.core.tensor import DType
from anydml.core.values import to_unsigned_tuple
from anydml.onnx.errors import InvalidArgument
from anydml.onnx.execution.memory import allocator, to_host
from anydml.onnx.model.types import NARROW_TYPES, to_dtype, to_element_type
from anydml.runtime.device import Device


class OrtDevice(NamedTuple):
    name: str  # "cpu", "cuda" or "dml"
    gpu: Device | None


HOST = OrtDevice("cpu", None)


def find_ort_device(device_type: str, device_id: int) -> OrtDevice:
    """Looks up one of ONNX Runtime's device types. "dml" is the GPU where there is one, and else the host."""
    if device_type not in ("cpu", "cuda", "dml"):
        raise InvalidArgument("device_type", actual=repr(device_type), expected="'cpu', 'cuda' or 'dml'")
    is_gpu = device_type == "cuda" or (device_type == "dml" and devices.has_gpu())
    return OrtDevice(device_type, Device(f"cuda:{device_id or 0}") if is_gpu else None)


def dtype_of(element_type: Any) -> DType:
    """The dtype of a NumPy type, or of ONNX's number for one."""
    try:
        number = element_type if isinstance(element_type, int) else to_element_type(np.dtype(element_type))
    except (KeyError, TypeError, ValueError):
        number = None
    if element_type is None or number is None or (dtype := to_dtype(number, "The value")) in NARROW_TYPES:
        raise InvalidArgument("element_type", actual=element_type, expected="a NumPy or ONNX type of at least 8 bits")
    return dtype


def array_at(address: int, shape: Sequence[int], dtype: DType, ort_device: OrtDevice) -> Any:
    """A packed array over memory that the caller holds."""
    sizes = to_unsigned_tuple(shape, "shape")
    if not (nbytes := math.prod(sizes) * dtype.itemsize):
        return allocator(sizes, dtype, ort_device.gpu)()
    if address <= 0:
        raise InvalidArgument("buffer_ptr", actual=address, expected=f"the address of {nbytes} bytes")
    if ort_device.gpu and ort_device.gpu.memory:
        strides = tuple(stride * dtype.itemsize for stride in packed_strides(sizes))
        return ort_device.gpu.memory.array_at(address, dtype, sizes, strides)
    return np.ndarray(sizes, dtype, memoryview((ctypes.c_byte * nbytes).from_address(address)))


def to_device(value: Any, gpu: Device | None) -> Any:
    """Copies an array, a list of arrays or None to a GPU or to the host, unless it is there already."""
    if isinstance(value, list):
        return [to_device(item, gpu) for item in value]
    if value is None or _memory_of(value) is (gpu.memory if gpu else None):
        return value
    copy_into(target := allocator(value.shape, value.dtype, gpu)(), value)
    return target


def copy_into(target: Any, source: Any) -> None:
    """Copies between arrays of one shape and type, each of which may be on the host or on a GPU."""
    if not isinstance(target, DeviceArray):
        target[...] = to_host(source)
    elif target.nbytes:
        memory = target.memory
        with memory.ordered([array for array in (target, source) if _memory_of(array) is memory]):
            if _memory_of(source) is memory:
                target[...] = source
                return
            values = np.ascontiguousarray(to_host(source))
            packed = target if target.flags.c_contiguous else target.copy()
            memory.upload(packed.address, values, values.nbytes)
            if packed is not target:
                target[...] = packed
            memory.synchronize()


def _memory_of(array: Any) -> Any:
    return array.memory if isinstance(array, DeviceArray) else None
