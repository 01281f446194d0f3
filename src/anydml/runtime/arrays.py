"""Sees other libraries' arrays as NumPy arrays without a copy, and allocates arrays for tensors."""

import math
import sys
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from anydml.core import layout
from anydml.core.alignment import aligned_bytes
from anydml.core.errors import ValidationError
from anydml.core.tensor import DATA_TYPES, NUMPY_TYPES, TensorDesc, byte_extent, strides_of, type_name
from anydml.ir.plan import Array

BYTES = (bytes, bytearray, memoryview)

_WORTH_ALIGNING = 1 << 16  # bytes; below this, aligning costs more than straddled cache lines do


def to_numpy(value: Any, name: str) -> Array:
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        if not hasattr(value, "__dlpack__"):
            return np.asarray(memoryview(value))
        torch = sys.modules.get("torch")
        return _from_torch(value) if torch and isinstance(value, torch.Tensor) else np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        expected = "an array in host memory, with DLPack or the buffer protocol"
        raise ValidationError(None, name, type(value).__name__, expected, "is bound to a", str(error)) from None


def converter_to_kind_of(value: Any) -> Callable[[Array], Any]:
    """Turns NumPy results into arrays of the library that `value` is from, where it can take them."""
    if isinstance(value, np.ndarray):
        return _unchanged
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return _to_torch
    has_library = hasattr(value, "__array_namespace__") and hasattr(value, "__dlpack__")
    return value.__array_namespace__().from_dlpack if has_library else _unchanged


def _unchanged(array: Array) -> Array:
    return array


def _from_torch(tensor: Any) -> Array:
    torch = sys.modules["torch"]
    if tensor.is_neg():  # DLPack would drop the sign
        raise BufferError("Its negation is still pending: use tensor.resolve_neg().")
    if tensor.dtype == torch.bfloat16 and not tensor.requires_grad:  # beyond NumPy's DLPack
        return np.asarray(np.from_dlpack(tensor.view(torch.uint16)).view(ml_dtypes.bfloat16))
    return np.from_dlpack(tensor)


def _to_torch(array: Array) -> Any:
    torch = sys.modules["torch"]
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.uint16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def is_describable(array: Array) -> bool:
    """Whether DirectML's strides, which are unsigned and count elements, can express the array's."""
    strides = (stride for size, stride in zip(array.shape, array.strides, strict=True) if size > 1)
    return all(stride >= 0 and stride % max(array.itemsize, 1) == 0 for stride in strides)


def describe_array(array: Array, name: str) -> TensorDesc:
    """A single number counts as one dimension of size 1."""
    if array.dtype not in DATA_TYPES:
        raise ValidationError(None, name, type_name(array.dtype), "one of DirectML's types", "has type")
    if array.flags.c_contiguous:
        return TensorDesc(array.dtype, array.shape or (1,))
    return TensorDesc(array.dtype, array.shape, [abs(stride) // array.itemsize for stride in array.strides])


def allocator(tensor: TensorDesc, axes: layout.Sizes | None = None) -> Callable[[], Array]:
    """Makes arrays with the tensor's sizes and strides, on all its axes or only on `axes`. Gaps hold zeros."""
    dtype, nbytes, strides = NUMPY_TYPES[tensor.DataType], byte_extent(tensor), strides_of(tensor)
    axes = tuple(range(len(strides))) if axes is None else axes
    shape = tuple(tensor.Sizes[axis] for axis in axes)
    packed = layout.packed_strides(shape)
    steps = tuple(
        (strides[a] if tensor.Sizes[a] > 1 else p) * dtype.itemsize for a, p in zip(axes, packed, strict=True)
    )
    if nbytes < _WORTH_ALIGNING and steps == tuple(stride * dtype.itemsize for stride in packed):
        return lambda: np.empty(shape, dtype)
    has_gaps = nbytes != dtype.itemsize * math.prod(shape)
    return lambda: np.ndarray(shape, dtype, aligned_bytes(nbytes, zeroed=has_gaps), 0, steps)
