"""OrtValue: a tensor, a sequence or an empty optional, which lies on the host or on a GPU."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from anydml.backends import devices
from anydml.backends.device_memory import DeviceArray
from anydml.binding.arrays import address_of, mark_as_written, to_array, to_numpy
from anydml.core.arrays import Array
from anydml.core.values import to_unsigned_tuple
from anydml.onnx.errors import InvalidArgument
from anydml.onnx.execution.memory import allocator, to_host
from anydml.onnx.interface.devices import HOST, OrtDevice, copy_into, dtype_of, find_ort_device, to_device
from anydml.onnx.model.types import Declaration, to_element_type


class OrtValue:
    """A value on one device. The class methods and runs create it."""

    def __init__(self, contents: Any, ort_device: OrtDevice) -> None:
        self._contents = contents
        self._ort_device = ort_device

    @classmethod
    def ortvalue_from_numpy(cls, array: Array, /, device_type: str = "cpu", device_id: int = 0) -> "OrtValue":
        """Wraps an array. On the host, the value shares the array's memory."""
        values = to_numpy(array, "The value")
        ort_device = find_ort_device(device_type, device_id)
        if values.dtype != (native := dtype_of(values.dtype.newbyteorder("="))):
            values = values.astype(native)
        return cls(to_device(values if values.flags.c_contiguous else values.copy(), ort_device.gpu), ort_device)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits as those of a type of the same width, such as bfloat16."""
        if (dtype := dtype_of(onnx_element_type)).itemsize != data.itemsize:
            raise InvalidArgument("The array", verb="has type", actual=data.dtype, expected=f"one as wide as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """Allocates a value that is filled with zeros."""
        ort_device = find_ort_device(device_type, device_id)
        array = allocator(to_unsigned_tuple(shape, "shape"), dtype_of(element_type), ort_device.gpu)()
        if isinstance(array, DeviceArray):
            array.source.zero_()
        else:
            array.fill(0)
        return cls(array, ort_device)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of another library's array, or of a capsule from PyTorch's `to_dlpack`."""
        if type(data).__name__ == "PyCapsule" and "torch" in sys.modules:
            data = sys.modules["torch"].from_dlpack(data)
        ort_device = (
            HOST
            if (name := devices.device_holding(data)) is None
            else find_ort_device("cuda", devices.memory_of(name).index)
        )
        return cls(to_array(data, "The value", ort_device.gpu.memory if ort_device.gpu else None), ort_device)

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray | DeviceArray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._contents, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def device_name(self) -> str:
        return self._ort_device.name

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def element_type(self) -> int:
        """ONNX's number for the element type, which is 0 for an empty sequence."""
        if isinstance(self._contents, list):
            return to_element_type(self._contents[0].dtype) if self._contents else 0
        return to_element_type(self._tensor().dtype)

    def data_type(self) -> str:
        containers = ("seq",) if self.is_tensor_sequence() else ()
        return Declaration("", self.element_type(), containers=containers).type_name

    def data_ptr(self) -> int:
        return address_of(self._tensor())

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def numpy(self) -> Array:
        """The tensor as an array. On the host, the array shares the value's memory."""
        return to_host(self._tensor())

    def update_inplace(self, data: "Array | OrtValue") -> None:
        self._fill(data._tensor() if isinstance(data, OrtValue) else to_numpy(data, "The data"), "The data")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._exportable().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._exportable().__dlpack_device__()

    def _tensor(self) -> Array | DeviceArray:
        if not isinstance(self._contents, np.ndarray | DeviceArray):
            raise InvalidArgument(
                "The OrtValue", actual="a sequence" if self.has_value() else "empty", expected="a tensor"
            )
        return self._contents

    def _fill(self, source: Any, field: str) -> None:
        target = self._tensor()
        actual, expected = (
            f"{x.dtype}{list(x.shape)}" if isinstance(x, np.ndarray | DeviceArray) else "no tensor"
            for x in (source, target)
        )
        if actual != expected:
            raise InvalidArgument(field, actual=actual, expected=f"{expected}, as the memory that is to hold it")
        if not target.flags.writeable:
            raise InvalidArgument(
                field, verb="is bound to", actual="read-only memory", expected="memory that can be written"
            )
        copy_into(target, source)
        if isinstance(target, DeviceArray):
            mark_as_written(target.source)

    def _exportable(self) -> Any:
        array = self._tensor()
        if not isinstance(array, DeviceArray):
            return array
        return array.memory.exportable(array)


def contents_of(value: Any) -> Any:
    """What an OrtValue holds. Anything else stays as it is."""
    return value._contents if isinstance(value, OrtValue) else value
