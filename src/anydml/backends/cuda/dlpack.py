"""Reads DLPack capsules. PyTorch's reader drops the read-only flag, and cannot take negative strides."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object
from typing import Any, NamedTuple

import numpy as np

from anydml.core.layout import Sizes, packed_strides
from anydml.core.tensor import DType

# The values of dlpack.h.
GPU_MEMORY = (2, 13)  # kDLCUDA, kDLCUDAManaged
TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
READ_ONLY = 1
LEGACY_DEFAULT_STREAM = 1  # which CUDA calls 0


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class Contents(NamedTuple):
    address: int
    dtype: DType
    shape: Sizes
    strides: Sizes  # in bytes
    writeable: bool


def export(array: Any, stream: int) -> Any:
    """A capsule, which holds the memory for as long as it lives. The stream is made to wait for the array's values."""
    try:
        return array.__dlpack__(stream=stream or LEGACY_DEFAULT_STREAM, max_version=(1, 0))
    except TypeError:  # the protocol's way of saying that it predates versions
        return array.__dlpack__(stream=stream or LEGACY_DEFAULT_STREAM)


def read(capsule: Any) -> Contents:
    if _name_of(capsule) == b"dltensor_versioned":
        versioned = _VersionedTensor.from_address(_pointer_in(capsule, b"dltensor_versioned"))
        tensor, writeable = versioned.tensor, not versioned.flags & READ_ONLY
    else:  # it cannot say whether it may be written, so NumPy too takes it as read-only
        tensor, writeable = _Tensor.from_address(_pointer_in(capsule, b"dltensor")), False
    if tensor.code not in TYPE_CODES or tensor.lanes != 1 or tensor.bits % 8:
        raise BufferError("Its type is none of DirectML's.")
    dtype, shape = np.dtype(f"{TYPE_CODES[tensor.code]}{tensor.bits}"), tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else packed_strides(shape)
    steps = tuple(stride * dtype.itemsize for stride in strides)
    return Contents(tensor.data + tensor.byte_offset, dtype, shape, steps, writeable)
