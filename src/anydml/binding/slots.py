"""A slot is one tensor of a compiled operator. It checks the arrays that are bound to the tensor."""

import itertools
from typing import Any

import numpy as np

from anydml.backends.device_memory import DeviceArray, DeviceMemory
from anydml.binding.arrays import HostOrDeviceArray, address_of, allocator, is_addressable, to_array
from anydml.binding.int4 import pack
from anydml.binding.requirements import requirements_of
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, overlaps_itself
from anydml.core.tensor import NUMPY_TYPES, DType, TensorDesc, bit_width, byte_extent, strides_of, type_name
from anydml.schema.fields import Kind
from anydml.schema.operator import Signature

_BUFFERS = (bytes, bytearray, memoryview)
_RAW_TYPES = (np.dtype(np.uint8), np.dtype("S1"))  # a memoryview's formats "B" and "c"


class Slot:
    """Takes arrays in host memory, and in the device's own `memory` if it has any."""

    def __init__(
        self,
        name: str,
        tensor: TensorDesc,
        *,
        is_output: bool,
        strict: bool,
        memory: DeviceMemory | None = None,
        zeroed: bool = False,
    ) -> None:
        """With `zeroed`, the arrays that it allocates hold zeros."""
        self.name, self.tensor, self.is_output, self._memory = name, tensor, is_output, memory
        self._allocate_on_host = allocator(tensor, zeroed=zeroed)
        self._allocate_on_device = allocator(tensor, memory=memory, zeroed=zeroed) if memory else self._allocate_on_host
        self._dtype = NUMPY_TYPES[tensor.DataType]
        self._strides = tuple(stride * self._dtype.itemsize for stride in strides_of(tensor))
        self.requirements = requirements_of(tensor, strict)

    def allocate(self, on_device: bool) -> Any:
        return self._allocate_on_device() if on_device else self._allocate_on_host()

    def take_constant(self, value: Any) -> Array:
        """The value in host memory, with the tensor's strides."""
        array = self.take(value)
        return np.asarray(self.laid_out(array.to_host() if isinstance(array, DeviceArray) else array))

    def take(self, value: Any) -> HostOrDeviceArray:
        """The value as an array of the tensor's type and sizes. It may still lie differently in memory."""
        array, sizes = to_array(value, self.name, self._memory), self.tensor.Sizes
        if self.is_output:
            require_writable(array, self.name)
        is_buffer = isinstance(value, _BUFFERS)
        if array.dtype != self._dtype and not (is_buffer and array.dtype in _RAW_TYPES):
            why = "Types are never converted silently."
            if is_buffer:
                why += ' To bind the bytes of a memoryview, use view.cast("B").'
            expected = self.tensor.DataType.name
            raise ValidationError(
                self.name, verb="is bound to type", actual=type_name(array.dtype), expected=expected, why=why
            )
        if is_buffer or (array.ndim == 1 and array.flags.c_contiguous):
            return self._over_buffer(array, self._dtype, sizes, self._strides)
        return array if array.shape == sizes else self._as_tensor(array)

    def _as_tensor(self, array: HostOrDeviceArray) -> HostOrDeviceArray:
        sizes = self.tensor.Sizes
        if without_leading_ones(array.shape) != without_leading_ones(sizes):
            why = "An array must have the tensor's sizes, unless it is a flat, contiguous buffer."
            raise ValidationError(
                self.name, verb="is bound to an array of shape", actual=array.shape, expected=sizes, why=why
            )
        return array.reshape(sizes)

    def _over_buffer(self, buffer: HostOrDeviceArray, dtype: DType, sizes: Sizes, strides: Sizes) -> HostOrDeviceArray:
        if not buffer.flags.c_contiguous:
            raise ValidationError(
                self.name, verb="is bound to", actual="a memoryview with gaps", expected="a contiguous one"
            )
        if buffer.nbytes < (needed := self.requirements.least_bytes):
            why = self.requirements.reason_for_size
            raise ValidationError(
                self.name,
                verb="has a buffer of byte size",
                actual=buffer.nbytes,
                expected=f"at least {needed}",
                why=why,
            )
        if isinstance(buffer, DeviceArray):
            return buffer.restrided(sizes, strides)
        return np.ndarray(sizes, dtype, buffer.reshape(-1).view(np.uint8), 0, strides)

    def is_laid_out(self, array: HostOrDeviceArray) -> bool:
        steps = zip(array.shape, array.strides, self._strides, strict=True)
        return is_addressable(array) and all(size == 1 or seen == wanted for size, seen, wanted in steps)

    def require_laid_out(self, array: HostOrDeviceArray) -> None:
        if not is_addressable(array):
            raise self._misaligned(array, array.itemsize, "A GPU needs that, and bind() never copies.")
        if not self.is_laid_out(array):
            strides = tuple(stride // array.itemsize for stride in array.strides)
            why = "bind() never copies. Give these strides in the description, or call the operator instead."
            raise ValidationError(
                self.name, verb="is bound with strides", actual=strides, expected=strides_of(self.tensor), why=why
            )

    def require_aligned(self, array: HostOrDeviceArray) -> None:
        alignment = self.requirements.alignment
        if alignment > 1 and address_of(array) % alignment:
            raise self._misaligned(array, alignment)

    def _misaligned(self, array: HostOrDeviceArray, alignment: int, why: str = "") -> ValidationError:
        actual = f"{address_of(array) % alignment} bytes past a multiple of {alignment}"
        return ValidationError(
            self.name, verb="starts at an address", actual=actual, expected=f"a multiple of {alignment}", why=why
        )

    def laid_out(self, array: HostOrDeviceArray) -> HostOrDeviceArray:
        """The array if it has the tensor's strides, and otherwise a copy that does."""
        if self.is_laid_out(array):
            return array
        if isinstance(array, DeviceArray):
            return self._copy_on_device(array)
        copy: Array = self.allocate(on_device=False)
        copy[...] = array
        bits = f"u{array.itemsize}"
        if overlaps_itself(copy.shape, copy.strides) and not np.array_equal(copy.view(bits), array.view(bits)):
            why = f"The strides {self.tensor.Strides} give those elements one address."
            raise ValidationError(
                self.name, verb="holds", actual="differing values", expected="equal ones where it is broadcast", why=why
            )
        return copy

    def _copy_on_device(self, array: DeviceArray) -> DeviceArray:
        """Comparing values would mean waiting for the GPU, so the array must be broadcast where the tensor is."""
        steps = zip(array.shape, array.strides, self._strides, strict=True)
        distinct = tuple(size if seen or wanted else 1 for size, seen, wanted in steps)
        if overlaps_itself(distinct, self._strides):
            strides = tuple(stride // array.itemsize for stride in array.strides)
            why = "A GPU array is not searched for repeated values. Broadcast it likewise, or pass a flat buffer."
            raise ValidationError(
                self.name, verb="is bound with strides", actual=strides, expected=strides_of(self.tensor), why=why
            )
        copy: DeviceArray = self.allocate(on_device=True)
        copy.restrided(distinct, copy.strides)[...] = array.restrided(distinct, array.strides)
        return copy


class Int4Slot(Slot):
    """A tensor of 4-bit elements. It takes its buffer as flat bytes, or its elements in an array of ml_dtypes."""

    def take_constant(self, value: Any) -> Array:
        array = super().take_constant(value)
        return array if array.dtype == np.uint8 else pack(array)

    def take(self, value: Any) -> HostOrDeviceArray:
        array = to_array(value, self.name, self._memory)
        if self.is_output:
            require_writable(array, self.name)
        if array.dtype == self._dtype:
            return self._as_tensor(array)
        is_flat = array.dtype == np.uint8 and array.ndim == 1 and array.flags.c_contiguous
        if not is_flat and not (isinstance(value, _BUFFERS) and array.dtype in _RAW_TYPES):
            actual = f"{type_name(array.dtype)} of shape {array.shape}"
            expected = f"flat, contiguous UINT8 with two elements to a byte, or an array of ml_dtypes.{self._dtype}"
            raise ValidationError(self.name, verb="is bound to", actual=actual, expected=expected)
        return self._over_buffer(array, np.dtype(np.uint8), (byte_extent(self.tensor),), (1,))

    def is_laid_out(self, array: HostOrDeviceArray) -> bool:
        return array.dtype == np.uint8 or super().is_laid_out(array)

    def require_laid_out(self, array: HostOrDeviceArray) -> None:
        if array.dtype != np.uint8:
            why = "bind() never copies, and that type has one element to a byte. Pack it, or call the operator instead."
            raise ValidationError(
                self.name, verb="is bound to", actual=f"ml_dtypes.{array.dtype}", expected="flat UINT8", why=why
            )

    def require_aligned(self, array: HostOrDeviceArray) -> None:
        if array.dtype == np.uint8:
            super().require_aligned(array)


def slot_class(tensor: TensorDesc) -> type[Slot]:
    return Int4Slot if bit_width(tensor.DataType) < 8 else Slot


def require_writable(array: HostOrDeviceArray, name: str) -> None:
    flags = array.flags
    if not flags.writeable:
        raise ValidationError(
            name, verb="is bound to", actual="read-only memory", expected="memory that can be written"
        )
    if not flags.c_contiguous and overlaps_itself(array.shape, array.strides):
        raise ValidationError(
            name, verb="is bound to", actual="an array that overlaps itself", expected="an address for each element"
        )


def without_leading_ones(shape: Sizes) -> Sizes:
    return tuple(itertools.dropwhile(lambda size: size == 1, shape))


def slots_of(desc: Signature, strict: bool, memory: DeviceMemory | None) -> dict[str, Slot]:
    """The inputs and then the outputs, each in DirectML's order."""
    slots = {}
    for kind in Kind.INPUT, Kind.OUTPUT:
        for name, tensor in desc.tensors(kind).items():
            is_output = kind is Kind.OUTPUT
            zeroed = is_output and desc.is_partly_written(name)
            slots[name] = slot_class(tensor)(
                name, tensor, is_output=is_output, strict=strict, memory=memory, zeroed=zeroed
            )
    return slots
