"""One GPU: its memory and streams, which are PyTorch's, and the kernels that are loaded on it."""

import collections
import contextlib
import ctypes
import functools
import math
import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterator, MutableMapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

import torch

from anydml.backends.cuda import dlpack, driver, libraries
from anydml.backends.cuda.arrays import GpuArray, Library, libraries_of
from anydml.backends.cuda.clock import launch_clock
from anydml.backends.cuda.compiling import compile_kernel
from anydml.backends.cuda.copying import copy_array
from anydml.backends.cuda.discovery import describe_gpu
from anydml.backends.cuda.launch import Kernel, Launch
from anydml.backends.cuda.limits import Limits
from anydml.backends.cuda.target import VECTOR_BYTES, WARP, Target
from anydml.backends.device_memory import DeviceArray
from anydml.core.arrays import Array
from anydml.core.layout import Sizes, extent, packed_strides
from anydml.core.progress import tracked
from anydml.core.tensor import DType

HIDDEN_PARAMETERS = 2  # Triton appends pointers to global and to profiling scratch, which our kernels do not use
FLAG_PAGE_BYTES = 4096
MOST_COMPILERS = 8  # threads
RECENT_KERNELS = 64  # that stay loaded even if no operator uses them


class Gpu:
    """The CUDA back end's `DeviceMemory`, and its loader of kernels.

    A stream is passed as its CUDA handle. Where none is, work goes on PyTorch's current stream.
    """

    def __init__(self, index: int) -> None:
        gpu = torch.cuda.get_device_properties(index)
        self.index, self.device = index, torch.device("cuda", index)
        self.description = describe_gpu(index)
        self.target = Target(10 * gpu.major + gpu.minor, gpu.multi_processor_count)
        self.limits = Limits(self.device)
        # The public torch.cuda.current_stream() would take up most of a dispatch's time.
        self.current_stream: Callable[[], int] = functools.partial(torch._C._cuda_getCurrentRawStream, index)
        self._context = driver.Context(index)
        self._own_stream = self._as_torch_stream(self._context.new_stream())
        self._context.unloader.lasting_streams.add(self._own_stream.cuda_stream)
        self._functions: MutableMapping[tuple[Kernel, frozenset[int]], driver.Function] = weakref.WeakValueDictionary()
        self._recent: collections.deque[driver.Function] = collections.deque(maxlen=RECENT_KERNELS)
        self._cupy_streams: dict[int, Any] = {}
        self._flag_pages: list[torch.Tensor] = []
        self._unused_flags: list[int] = []
        self._keeper = self._threads(1)

    @property
    def name(self) -> str:
        return f"cuda:{self.index}"

    def _threads(self, count: int) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(count, "anydml", initializer=self._context.leave_captures)

    # Kernels

    def compiling(self) -> contextlib.AbstractContextManager[object]:
        """Compiling sets off the garbage collector. An old CUDA graph freed by that would spoil a capture under way."""
        return self._context.outside_capture()

    def compile_ahead(self, variants: Collection[tuple[Kernel, frozenset[int]]]) -> None:
        """Compiles in parallel what `load` will need. A variant is a kernel and the numbers of its unaligned pointers.

        Unused kernels make room for new ones. Unloading may wait for the GPU, but so may loading.
        """
        if new := [variant for variant in variants if variant not in self._functions]:
            self._context.unloader.collect(self.current_stream())
        if len(new) < 2:
            return
        with self._threads(min(os.cpu_count() or 1, MOST_COMPILERS)) as pool:
            results = pool.map(lambda variant: compile_kernel(variant[0], self.target, variant[1]), new)
            for _ in tracked(new, "generating code"):
                next(results)

    def load(self, launch: Launch, unaligned: frozenset[int]) -> Callable[[list[int], int], None]:
        """A function that launches one round, given the arguments and a stream. It keeps the kernel loaded."""
        if (function := self._functions.get((launch.kernel, unaligned))) is None:
            with self.compiling():
                compiled = compile_kernel(launch.kernel, self.target, unaligned)
            cubin, about = compiled.asm["cubin"], compiled.metadata
            shared_bytes = about.shared + launch.kernel.extra_shared_bytes
            function = driver.Function(self._context, cubin, about.name, about.num_warps * WARP, shared_bytes)
            self._functions[launch.kernel, unaligned] = function
            self._recent.append(function)
        attributes: dict[int, tuple[int, ...]] = {}
        if launch.cluster > 1:
            function.allow_large_clusters()
            attributes[driver.LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION] = (launch.cluster, 1, 1)
        if launch.kernel.dependent_launch and not launch.cooperative:
            attributes[driver.LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION] = (1,)
        if launch.cooperative:
            attributes[driver.LAUNCH_ATTRIBUTE_COOPERATIVE] = (1,)
            if launch.programs > (room := function.programs_per_multiprocessor * self.target.multiprocessors):
                needs = f"The kernel {launch.kernel.name} needs {launch.programs} programs on the GPU at once"
                raise RuntimeError(f"{needs}, and only {room} fit.")
        return driver.Launcher(function, launch.programs, len(launch.arguments) + HIDDEN_PARAMETERS, attributes)

    def record(self, enqueue: Callable[[int], None]) -> Callable[[int], None]:
        """A quicker function that puts the same launches on a stream."""
        return driver.Graph(self._context, enqueue).launch

    def clock(self) -> Callable[[list[int], int], None]:
        """As `load` gives, for a kernel that writes the time in nanoseconds to the address that it takes."""
        return self.load(launch_clock(self.target), frozenset())

    # Memory

    def allocate(self, nbytes: int) -> torch.Tensor:
        """Memory for work on the current stream. It may be dropped as soon as that work is queued."""
        try:
            return torch.empty(nbytes, dtype=torch.uint8, device=self.device)
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def allocator(self, dtype: DType, shape: Sizes, strides: Sizes, zeroed: bool = False) -> Callable[[], GpuArray]:
        """Makes arrays on the current stream. The strides count bytes, and gaps hold zeros."""
        steps = tuple(stride // dtype.itemsize for stride in strides)
        count, torch_type = extent(shape, steps), getattr(torch, dtype.name)
        needs_zeros = zeroed or count != math.prod(shape)

        def allocate() -> GpuArray:
            try:
                tensor = torch.empty_strided(shape, steps, dtype=torch_type, device=self.device)
            except torch.OutOfMemoryError as error:
                raise MemoryError(str(error)) from None
            if needs_zeros:
                tensor.as_strided((count,), (1,)).zero_()
            return GpuArray(self, tensor.data_ptr(), dtype, shape, strides, tensor)

        return allocate

    def adopt(self, value: Any) -> GpuArray:
        return libraries.adopt(value, self)

    def array_at(self, address: int, dtype: DType, shape: Sizes, strides: Sizes) -> GpuArray:
        return GpuArray(self, address, dtype, shape, strides, source=None)

    def to_kind_of(self, model: DeviceArray, result: DeviceArray) -> Any:
        return libraries.to_kind_of(model, result)

    def exportable(self, array: DeviceArray) -> Any:
        if array.source is not None:
            return array.source
        as_bytes = self.integers_at(array.address, array.nbytes, 1)  # The array came from `array_at`.
        return as_bytes.view(getattr(torch, array.dtype.name)).view(array.shape)

    def packed_copy(self, array: DeviceArray) -> GpuArray:
        memory = self.allocate(array.nbytes)
        strides = tuple(stride * array.itemsize for stride in packed_strides(array.shape))
        result = GpuArray(self, memory.data_ptr(), array.dtype, array.shape, strides, memory)
        self.copy(result, array)
        return result

    def copy(self, target: DeviceArray, source: DeviceArray) -> None:
        copy_array(self, target, source)

    def integers_at(self, address: int, count: int, itemsize: int) -> torch.Tensor:
        """A tensor over memory that someone else holds."""
        interface = {"data": (address, False), "shape": (count,), "typestr": f"<i{itemsize}", "version": 2}
        return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device=self.device)

    def upload(self, address: int, array: Array, nbytes: int) -> None:
        """Copies the memory from the array's first element on. It must not change before `synchronize`."""
        with self._context as cuda:
            cuda.cuMemcpyHtoDAsync_v2(address, array.ctypes.data, nbytes, self.current_stream())

    def download(self, array: Array, address: int, nbytes: int) -> None:
        """Fills the memory from the array's first element on, and waits for that."""
        with self._context as cuda:
            cuda.cuMemcpyDtoHAsync_v2(array.ctypes.data, address, nbytes, self.current_stream())
        self.synchronize()

    def new_timeout_flag(self) -> ctypes.c_int32:
        """A zero in host memory that kernels can write. It is never reused, since a kernel may outlive its operator."""
        try:
            return ctypes.c_int32.from_address(self._unused_flags.pop())
        except IndexError:
            self._flag_pages.append(page := self._pinned_zeros(FLAG_PAGE_BYTES))
            # A kernel would be compiled again for a flag at an unaligned address.
            self._unused_flags += range(page.data_ptr(), page.data_ptr() + page.nbytes, VECTOR_BYTES)
            return self.new_timeout_flag()

    def _pinned_zeros(self, nbytes: int) -> torch.Tensor:
        return torch.zeros(nbytes, dtype=torch.uint8, device="cpu").pin_memory()

    # Streams

    def cupy_stream(self) -> int:
        """CuPy's current stream. It is kept for good, since PyTorch's allocator may come back to it at any time."""
        stream = sys.modules["cupy"].cuda.get_current_stream(self.index)
        handle: int = stream.ptr
        self._cupy_streams.setdefault(handle, stream)
        return handle

    def is_capturing(self) -> bool:
        return self._context.is_capturing(self.current_stream())

    def synchronize(self) -> None:
        with self._context as cuda:
            cuda.cuStreamSynchronize(self.current_stream())

    def wait_for(self, stream: int) -> None:
        """Later work on the current stream comes after what that one has been given."""
        torch.cuda.current_stream(self.index).wait_stream(self._as_torch_stream(stream))

    def share(self, memory: Sequence[torch.Tensor], stream: int) -> None:
        """Once dropped, the memory is not reused until the stream has finished what it was given by then.

        Nor is a kernel unloaded until then. This is called before an operator's first work on the current stream.
        """
        torch_stream = self._as_torch_stream(stream)
        for block in memory:
            block.record_stream(torch_stream)
        if self._lasts(stream):
            self._context.unloader.lasting_streams.add(stream)

    def _lasts(self, stream: int) -> bool:
        """Whether the stream lives for good, as PyTorch's own do. PyTorch numbers an external one by its handle."""
        if stream in self._cupy_streams:
            return stream != driver.STREAM_PER_THREAD
        current = torch.cuda.current_stream(self.index)
        return bool(current.cuda_stream == stream and current.stream_id != stream)

    @contextlib.contextmanager
    def aside(self) -> Iterator[None]:
        """Runs set-up work on a stream of our own, outside the caller's capture, and waits for it at the end."""
        with self._context.outside_capture(), torch.cuda.stream(self._own_stream):
            yield
            self.synchronize()

    def ordered(self, arrays: Sequence[DeviceArray]) -> contextlib.AbstractContextManager[None]:
        """Within this, work on the current stream is in order with what the arrays' libraries do before and after."""
        owners = libraries_of(arrays)
        if owners.count(Library.TORCH) == len(owners):
            return contextlib.nullcontext()
        return self._ordered(arrays, owners)

    @contextlib.contextmanager
    def _ordered(self, arrays: Sequence[DeviceArray], owners: Sequence[Library]) -> Iterator[None]:
        torch_stream = torch.cuda.current_stream(self.index)
        stream = self._as_torch_stream(self.cupy_stream()) if Library.CUPY in owners else torch_stream
        spans_streams = Library.TORCH in owners and stream.cuda_stream != torch_stream.cuda_stream
        if spans_streams:
            stream.wait_stream(torch_stream)
        foreign = [array for array, owner in zip(arrays, owners, strict=True) if owner is Library.OTHER]
        capsules = [dlpack.export(array.source, stream.cuda_stream) for array in foreign]
        with torch.cuda.device(self.index), torch.cuda.stream(stream):
            try:
                yield
            finally:
                if spans_streams:
                    torch_stream.wait_stream(stream)
                if capsules and not self.is_capturing():
                    self._keeper.submit(self._hold, capsules, stream.record_event(torch.cuda.Event(blocking=True)))

    def _hold(self, capsules: Sequence[Any], finished: torch.cuda.Event) -> None:
        """Keeps DLPack capsules until our work ends, since their library would otherwise reuse the memory at once."""
        with self._context:
            finished.synchronize()

    def _as_torch_stream(self, stream: int) -> torch.cuda.Stream:
        return (
            torch.cuda.get_stream_from_external(stream, self.index) if stream else torch.cuda.default_stream(self.index)
        )
