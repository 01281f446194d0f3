"""Reads and writes views as NumPy arrays, widening on the way in and rounding on the way out."""

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided

from anydml.core.arrays import Array, flat_bytes
from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT64, is_integer
from anydml.ir.view import Buffer, Role, View


def wide_type(dtype: DType) -> DType:
    return dtype if is_integer(dtype) or dtype == np.bool_ else FLOAT64


class Memory:
    def __init__(self, arrays: dict[Buffer, Array]) -> None:
        """Temporaries are added to `arrays` as they are first written."""
        self._arrays = arrays

    def read(self, view: View) -> Array:
        """A copy, with size 1 on the axes where the view is broadcast."""
        return (_positions(view) if view.is_counter else self._window(view)).astype(wide_type(view.dtype))

    def read_whole(self, view: View) -> Array:
        return np.broadcast_to(self.read(view), view.sizes)

    def gather(self, view: View, displacement: Array, condition: Array) -> Array:
        values = self._flat(view)[np.where(condition, self._indices(view, displacement, condition), 0)]
        return np.where(condition, values.astype(wide_type(view.dtype)), np.zeros((), wide_type(view.dtype)))

    def scatter(self, view: View, values: Array, displacement: Array, condition: Array) -> None:
        indices = self._indices(view, displacement, condition)
        indices, values, condition = (np.broadcast_to(array, view.sizes) for array in (indices, values, condition))
        self._flat(view)[indices[condition]] = _storable(values[condition], self._flat(view).dtype)

    def _indices(self, view: View, displacement: Array, condition: Array) -> Array:
        indices: Array = _positions(view) + displacement
        if np.any(condition & ((indices < 0) | (indices >= len(self._flat(view))))):
            raise IndexError(f"a lowering reaches outside {view.buffer.name}")
        return indices

    def write(self, view: View, values: Array) -> None:
        window = self._window(view)
        values = np.broadcast_to(values, view.sizes)[tuple(slice(size) for size in window.shape)]
        window[...] = _storable(values, window.dtype)

    def _flat(self, view: View) -> Array:
        dtype = wide_type(view.dtype) if view.buffer.role == Role.TEMPORARY else view.dtype
        count = view.buffer.nbytes // view.dtype.itemsize
        if view.buffer not in self._arrays:
            self._arrays[view.buffer] = np.zeros(max(view.buffer.nbytes, count * dtype.itemsize), np.uint8)
        return flat_bytes(self._arrays[view.buffer], count * dtype.itemsize).view(dtype)

    def _window(self, view: View) -> Array:
        flat = self._flat(view)
        shape = [size if stride else 1 for size, stride in zip(view.sizes, view.strides, strict=True)]
        steps = [stride * flat.itemsize for stride in view.strides]
        return as_strided(flat.view(f"u{flat.itemsize}")[view.offset :], shape, steps).view(flat.dtype)


def _positions(view: View) -> Array:
    steps = (np.arange(size if stride else 1) * stride for size, stride in zip(view.sizes, view.strides, strict=True))
    return np.asarray(sum(np.ix_(*steps), start=view.offset))


def _storable(values: Array, dtype: DType) -> Array:
    return _round_to_odd(values) if dtype == ml_dtypes.bfloat16 else values


def _round_to_odd(values: Array) -> Array:
    """Rounds to float32 such that rounding on to bfloat16 equals rounding once. A plain cast would round twice."""
    near = values.astype(np.float32)
    bits = near.view(np.uint32) - (np.abs(near) > np.abs(values))
    return np.where(np.isnan(values) | (near == values), near, (bits | 1).view(np.float32))
