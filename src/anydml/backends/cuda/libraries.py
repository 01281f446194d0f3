"""Takes the GPU arrays of PyTorch, CuPy, JAX and others without a copy, and gives results back as their kind."""

import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from anydml.backends.cuda import dlpack
from anydml.backends.cuda.arrays import GpuArray, Library, libraries_of
from anydml.backends.device_memory import DeviceArray
from anydml.core.layout import extent
from anydml.core.tensor import DType

if TYPE_CHECKING:
    from anydml.backends.cuda.gpu import Gpu


def _is_instance(value: Any, module: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def gpu_of(value: Any) -> int | None:
    """The number of the GPU that holds an array, or None for anything else."""
    if isinstance(value, np.ndarray):
        return None
    if _is_instance(value, "torch", "Tensor"):
        return int(value.get_device()) if value.is_cuda else None
    if _is_instance(value, "cupy", "ndarray"):
        return int(value.device.id)
    try:
        kind, index = value.__dlpack_device__()
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
        return None
    return int(index) if kind in dlpack.GPU_MEMORY else None


def adopt(value: Any, gpu: "Gpu") -> GpuArray:
    """`value` lies on the GPU, and means no more than its memory holds."""
    if _is_instance(value, "torch", "Tensor"):
        return _from_torch(value, gpu)
    if _is_instance(value, "cupy", "ndarray"):
        return GpuArray(gpu, value.data.ptr, value.dtype, value.shape, value.strides, value, library=Library.CUPY)
    capsule = dlpack.export(value, gpu.current_stream())
    address, dtype, shape, strides, writeable = dlpack.read(capsule)
    writeable &= not _is_instance(value, "jax", "Array")
    return GpuArray(
        gpu, address, dtype, shape, strides, value, writeable=writeable, owner=capsule, library=Library.OTHER
    )


def _from_torch(tensor: Any, gpu: "Gpu") -> GpuArray:
    address, dtype = tensor.data_ptr(), _numpy_type(tensor.dtype)
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    return GpuArray(gpu, address, dtype, tuple(tensor.shape), strides, tensor, owner=tensor.untyped_storage())


@functools.cache
def _numpy_type(torch_type: Any) -> DType:
    return np.dtype(str(torch_type).removeprefix("torch."))


def to_kind_of(model: DeviceArray, result: DeviceArray) -> Any:
    """`result` is from `Gpu.allocator`, so PyTorch's. It stays so if the model's library has no way in."""
    (library,) = libraries_of([model])
    if library is Library.CUPY:
        cupy = sys.modules["cupy"]
        nbytes = extent(result.shape, result.strides) - 1 + result.itemsize
        memory = cupy.cuda.UnownedMemory(result.address, nbytes, result.source, result.memory.index)
        return cupy.ndarray(result.shape, result.dtype, cupy.cuda.MemoryPointer(memory, 0), result.strides)
    if library is Library.OTHER and hasattr(model.source, "__array_namespace__"):
        return model.source.__array_namespace__().from_dlpack(result.source.contiguous())  # JAX has no strides
    return result.source
