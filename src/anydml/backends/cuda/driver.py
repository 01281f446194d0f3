"""The calls of the CUDA driver that load and launch kernels. Triton's launcher is slower, and needs a C compiler."""

import contextlib
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from anydml.backends.cuda.target import require_room
from anydml.backends.cuda.unloading import Unloader

LIBRARY = "libcuda.so.1"

# The values of cuda.h.
ERROR_OUT_OF_MEMORY = 2
ERROR_NOT_READY = 600
DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97
FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0
FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1
FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14
LAUNCH_ATTRIBUTE_COOPERATIVE = 2
LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4
LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6
STREAM_CAPTURE_MODE_RELAXED = 2
STREAM_NON_BLOCKING = 1
STREAM_PER_THREAD = 2


class LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", c_int), ("padding", c_int), ("value", c_int * 16))


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", POINTER(LaunchAttribute)),
        ("attribute_count", c_uint),
    )


SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(c_void_p), c_int),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (POINTER(c_void_p),),
    "cuModuleLoadData": (POINTER(c_void_p), c_char_p),
    "cuModuleGetFunction": (POINTER(c_void_p), c_void_p, c_char_p),
    "cuModuleUnload": (c_void_p,),
    "cuFuncGetAttribute": (POINTER(c_int), c_int, c_void_p),
    "cuFuncSetAttribute": (c_void_p, c_int, c_int),
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": (POINTER(c_int), c_void_p, c_int, c_size_t),
    "cuLaunchKernelEx": (POINTER(LaunchConfig), c_void_p, c_void_p, c_void_p),
    "cuMemcpyHtoDAsync_v2": (c_uint64, c_void_p, c_size_t, c_void_p),
    "cuMemcpyDtoHAsync_v2": (c_void_p, c_uint64, c_size_t, c_void_p),
    "cuStreamCreate": (POINTER(c_void_p), c_uint),
    "cuStreamDestroy_v2": (c_void_p,),
    "cuStreamSynchronize": (c_void_p,),
    "cuStreamIsCapturing": (c_void_p, POINTER(c_int)),
    "cuStreamBeginCapture_v2": (c_void_p, c_int),
    "cuStreamEndCapture": (c_void_p, POINTER(c_void_p)),
    "cuEventCreate": (POINTER(c_void_p), c_uint),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuEventQuery": (c_void_p,),
    "cuEventDestroy_v2": (c_void_p,),
    "cuThreadExchangeStreamCaptureMode": (POINTER(c_int),),
    "cuGraphInstantiateWithFlags": (POINTER(c_void_p), c_void_p, c_uint64),
    "cuGraphDestroy": (c_void_p,),
    "cuGraphLaunch": (c_void_p, c_void_p),
    "cuGraphExecDestroy": (c_void_p,),
}


@functools.cache
def _library() -> ctypes.CDLL:
    cuda = ctypes.CDLL(LIBRARY)
    for name, parameters in SIGNATURES.items():
        function = getattr(cuda, name)
        function.argtypes, function.errcheck = parameters, _check
    cuda.cuInit(0)
    return cuda


def _check(status: int, function: Any, arguments: Any) -> int:
    if status and status != ERROR_NOT_READY:  # which is the answer to a query
        ctypes.CDLL(LIBRARY).cuGetErrorString(status, ctypes.byref(text := c_char_p()))
        kind = MemoryError if status == ERROR_OUT_OF_MEMORY else RuntimeError
        raise kind(f"{function.__name__} failed with CUDA error {status}: {(text.value or b'unknown').decode()}.")
    return status


def _result(kind: Any, function: Any, *arguments: Any) -> int:
    """Calls a function that answers through its first parameter."""
    function(result := kind(), *arguments)
    return int(result.value)


class Context:
    """A GPU's primary context, which PyTorch, CuPy and JAX use too. `with` makes it current and gives the driver."""

    def __init__(self, index: int) -> None:
        self._cuda = cuda = _library()
        self._popped = ctypes.byref(c_void_p())  # never read
        device = _result(c_int, cuda.cuDeviceGet, index)
        self._handle = c_void_p(_result(c_void_p, cuda.cuDevicePrimaryCtxRetain, device))
        attribute = DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
        self.shared_bytes = _result(c_int, cuda.cuDeviceGetAttribute, attribute, device)  # for one program
        self.unloader = Unloader(self)

    def __enter__(self) -> ctypes.CDLL:
        self._cuda.cuCtxPushCurrent_v2(self._handle)
        return self._cuda

    def __exit__(self, *exception: object) -> None:
        self._cuda.cuCtxPopCurrent_v2(self._popped)

    @contextlib.contextmanager
    def outside_capture(self) -> Iterator[ctypes.CDLL]:
        """A context for work outside a stream capture. CUDA would otherwise refuse it, and spoil the capture."""
        with self as cuda:
            cuda.cuThreadExchangeStreamCaptureMode(mode := c_int(STREAM_CAPTURE_MODE_RELAXED))
            try:
                yield cuda
            finally:
                cuda.cuThreadExchangeStreamCaptureMode(mode)

    def leave_captures(self) -> None:
        """Does what `outside_capture` does, for the rest of the calling thread's life."""
        with self as cuda:
            cuda.cuThreadExchangeStreamCaptureMode(c_int(STREAM_CAPTURE_MODE_RELAXED))

    def new_stream(self) -> int:
        with self.outside_capture() as cuda:
            return _result(c_void_p, cuda.cuStreamCreate, STREAM_NON_BLOCKING)

    def is_capturing(self, stream: int) -> bool:
        with self as cuda:
            cuda.cuStreamIsCapturing(stream, status := c_int())
        return bool(status)


class Function:
    """A kernel on the GPU. It is refused if it does not fit there."""

    def __init__(self, context: Context, cubin: bytes, name: str, threads: int, shared_bytes: int) -> None:
        self.context, self.threads, self.shared_bytes = context, threads, shared_bytes
        with context.outside_capture() as cuda:
            module = _result(c_void_p, cuda.cuModuleLoadData, cubin)
            weakref.finalize(self, context.unloader.unused.append, module).atexit = False
            self.handle = _result(c_void_p, cuda.cuModuleGetFunction, module, name.encode())
            declared = _result(c_int, cuda.cuFuncGetAttribute, FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self.handle)
            require_room(name, declared + shared_bytes, context.shared_bytes, "bytes of shared memory")
            most_threads = _result(c_int, cuda.cuFuncGetAttribute, FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, self.handle)
            require_room(name, threads, most_threads, "threads with their registers")
            cuda.cuFuncSetAttribute(self.handle, FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)
            occupancy = cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
            self.programs_per_multiprocessor = _result(c_int, occupancy, self.handle, threads, shared_bytes)

    def allow_large_clusters(self) -> None:
        with self.context.outside_capture() as cuda:
            cuda.cuFuncSetAttribute(self.handle, FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)


class Launcher:
    """Launches a function on one grid. `attributes` maps launch attributes to their values."""

    def __init__(
        self, function: Function, programs: int, parameter_count: int, attributes: dict[int, tuple[int, ...]]
    ) -> None:
        self._function, self._lock = function, threading.Lock()
        listed = [LaunchAttribute(id=key, value=value) for key, value in attributes.items()]
        self._config = LaunchConfig(
            grid=(programs, 1, 1),
            block=(function.threads, 1, 1),
            shared_bytes=function.shared_bytes,
            attributes=(LaunchAttribute * len(listed))(*listed),
            attribute_count=len(listed),
        )
        # Each parameter has a 64-bit word, and a narrower parameter is its low end.
        self._words = (c_int64 * parameter_count)()
        first = ctypes.addressof(self._words)
        self._parameters = (c_void_p * parameter_count)(*range(first, first + 8 * parameter_count, 8))

    def __call__(self, arguments: list[Any], stream: int) -> None:
        """Parameters beyond the arguments are null."""
        if stream:  # the default stream lasts, and cannot be captured
            self._function.context.unloader.note_launch(self._function, stream)
        with self._lock, self._function.context as cuda:  # the driver has copied the words by the time it returns
            self._words[: len(arguments)] = arguments
            self._config.stream = stream
            cuda.cuLaunchKernelEx(self._config, self._function.handle, self._parameters, None)


class Graph:
    """The launches that `enqueue` makes on a stream, recorded once."""

    def __init__(self, context: Context, enqueue: Callable[[int], None]) -> None:
        self._context, self._enqueue = context, enqueue
        self._streams = {0}  # the streams on which the unloader has seen this graph's launches
        with context.outside_capture() as cuda, contextlib.ExitStack() as afterwards:
            afterwards.callback(cuda.cuStreamDestroy_v2, stream := context.new_stream())
            context.unloader.recording_streams.add(stream)
            afterwards.callback(context.unloader.recording_streams.remove, stream)
            cuda.cuStreamBeginCapture_v2(stream, STREAM_CAPTURE_MODE_RELAXED)
            try:
                enqueue(stream)
            finally:
                cuda.cuStreamEndCapture(stream, graph := c_void_p())
                afterwards.callback(cuda.cuGraphDestroy, graph)
            self._handle = c_void_p(_result(c_void_p, cuda.cuGraphInstantiateWithFlags, graph, 0))
        weakref.finalize(self, _destroy_graph, context, self._handle).atexit = False

    def launch(self, stream: int) -> None:
        with self._context as cuda:
            cuda.cuStreamIsCapturing(stream, capturing := c_int())
            if capturing or stream not in self._streams:  # a graph cannot be launched into another's capture
                self._enqueue(stream)
                self._streams.add(stream)
            else:
                cuda.cuGraphLaunch(self._handle, stream)


def _destroy_graph(context: Context, handle: c_void_p) -> None:
    with context.outside_capture() as cuda:
        cuda.cuGraphExecDestroy(handle)  # a launch under way still finishes
