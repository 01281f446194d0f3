"""A stand-in for a GPU. Its memory is the host's, and its kernels run in Triton's interpreter."""

import contextlib
import ctypes
import functools
import math
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import ml_dtypes
import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

import anydml as dml
from anydml.backends.cuda import discovery
from anydml.backends.cuda.compiling import triton_function
from anydml.backends.cuda.gpu import Gpu
from anydml.backends.cuda.target import Target
from tests.support.gpu import lent_memory

UNWRITTEN = 0xFF  # fills new memory: NaN in every float type

_running = threading.Lock()  # the interpreter patches triton.language, so it runs one launch at a time
_program = threading.local()


def interpreted_device(multiprocessors=8, at_once=True):
    """Without `at_once`, the programs of a cooperative launch run one after another, so that their waits expire."""
    with mock.patch.object(discovery, "open_gpu", return_value=InterpretedGpu(multiprocessors, at_once)):
        return dml.Device("cuda")


class InterpretedGpu(Gpu):
    """Work is done as soon as it is given, so there are no streams to order."""

    def __init__(self, multiprocessors, at_once):
        self.index, self.device, self.description = 0, torch.device("cpu"), "Triton's interpreter"
        self.target, self.at_once = Target("gfx1100", multiprocessors), at_once
        self.limits = SimpleNamespace(bytes_per_second=1e12, flops_per_second=lambda dtype: 1e12)
        self._functions, self._flag_pages, self._unused_flags = {}, [], []

    def compiling(self):
        return contextlib.nullcontext()

    def compile_ahead(self, variants):
        pass

    def clock(self):
        return lambda arguments, stream: setattr(ctypes.c_int64.from_address(*arguments), "value", time.monotonic_ns())

    def load(self, launch, unaligned):
        if (launch.kernel, unaligned) not in self._functions:
            self._functions[launch.kernel, unaligned] = triton_function(launch.kernel).rewrite()
        assert not launch.cooperative or launch.programs * launch.kernel.warps <= 8 * self.target.multiprocessors
        assert len(launch.arguments) == len(launch.kernel.parameter_types)
        function = self._functions[launch.kernel, unaligned]
        return lambda arguments, stream: _run(function, launch, arguments, launch.cooperative and self.at_once)

    def record(self, enqueue):
        return enqueue

    def allocate(self, nbytes):
        return _known(super().allocate(nbytes).fill_(UNWRITTEN))

    def allocator(self, dtype, shape, strides, zeroed=False):
        def allocate(new=super().allocator(dtype, shape, strides, zeroed)):  # noqa: B008
            _known((array := new()).source)
            return array

        return allocate

    def integers_at(self, address, count, itemsize):
        assert address % itemsize == 0
        memory = (ctypes.c_byte * (count * itemsize)).from_address(address)
        return torch.from_numpy(np.frombuffer(memory, f"i{itemsize}"))

    def upload(self, address, array, nbytes):
        ctypes.memmove(address, array.ctypes.data, nbytes)

    def download(self, array, address, nbytes):
        ctypes.memmove(array.ctypes.data, address, nbytes)

    def _pinned_zeros(self, nbytes):
        return self.allocate(nbytes).zero_()

    def current_stream(self):
        return 0

    def is_capturing(self):
        return False

    def synchronize(self):
        pass

    def share(self, memory, stream):
        pass

    def aside(self):
        return contextlib.nullcontext()

    def ordered(self, arrays):
        return contextlib.nullcontext()


def _known(tensor):
    storage = tensor.untyped_storage()
    lent_memory[key := object()] = storage.data_ptr(), storage.data_ptr() + storage.nbytes()
    weakref.finalize(storage, lent_memory.pop, key)
    return tensor


def _run(function, launch, arguments, at_once):
    typed = list(zip(arguments, launch.kernel.parameter_types, strict=True))
    blocks = list(lent_memory.values())
    pointers = [value for value, kind in typed if kind.startswith("*")]
    reachable = {(start, end) for start, end in blocks if any(start <= pointer < end for pointer in pointers)}

    def run_program(number):
        _program.number, _program.reachable, _program.has_company = number, reachable, at_once
        with np.errstate(all="ignore"):
            function(*(_scalar(value, kind) for value, kind in typed))

    # Triton would patch the language again, slowly and for good, at each call of one kernel function by another.
    with _running, contextlib.ExitStack() as afterwards:
        afterwards.callback(interpreter._patch_lang(function).restore)
        afterwards.callback(interpreter._patch_lang(tl.sum.fn).restore)
        afterwards.enter_context(mock.patch.object(interpreter, "_patch_lang", lambda function: None))
        tl.tensor.__index__ = lambda scalar: int(scalar.handle.data.item())  # that of Triton 3.6 fails in NumPy 2.4
        interpreter.interpreter_builder.set_grid_dim(launch.programs, 1, 1)
        if at_once:
            with ThreadPoolExecutor(launch.programs) as pool:
                list(pool.map(run_program, range(launch.programs)))
        else:
            for number in range(launch.programs):
                run_program(number)


def _scalar(value, kind):
    triton_type = tl.str_to_ty(kind, None)
    data = np.array([value], interpreter._get_np_dtype(triton_type))
    assert not triton_type.is_ptr() or value % max(triton_type.element_ty.primitive_bitwidth // 8, 1) == 0
    return tl.tensor(TensorHandle(data, triton_type), triton_type)


# It would spend most of its time on overflow checks whose results it never reads, and on building one table.
interpreter.interpreter_builder.options = interpreter.InterpreterOptions(sanitize_overflow=False)
_numpy_type = functools.cache(interpreter._get_np_dtype)
interpreter._get_np_dtype = lambda kind: np.dtype(np.uint64) if kind.scalar.is_ptr() else _numpy_type(kind.scalar)

# What follows makes the interpreter behave as a GPU does.


def _replaces(name):
    """The new method takes the old one in place of `self`."""

    def replace(method):
        original = getattr(InterpreterBuilder, name)
        setattr(InterpreterBuilder, name, lambda self, *arguments: method(original.__get__(self), *arguments))

    return replace


@_replaces("create_get_program_id")
def _program_id(original, axis):
    return TensorHandle(np.array([0 if axis else _program.number], np.int32), tl.int32)


def _check_bounds(pointers, mask):
    addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
    size, outside = max(pointers.get_element_ty().primitive_bitwidth // 8, 1), np.ones(addresses.shape, bool)
    for start, end in _program.reachable:
        outside &= (addresses < start) | (addresses > end - size)
    assert not outside.any(), f"the addresses {addresses[outside]} are outside the buffers {_program.reachable}"
    assert not (addresses % size).any(), "an address is no multiple of its element's size"


@_replaces("create_masked_load")
def _load(original, pointers, mask, other, *options):
    _check_bounds(pointers, mask)
    if options[-1] and _program.has_company:
        time.sleep(0.001)  # it is volatile, so the program is waiting for another
    if other is None:  # a GPU leaves anything in the lanes that are masked off
        dtype = interpreter._get_np_dtype(pointers.get_element_ty())
        anything = np.frombuffer(bytes([UNWRITTEN]) * dtype.itemsize, dtype)[0]
        other = TensorHandle(np.full(pointers.data.shape, anything), pointers.get_element_ty())
    return original(pointers, mask, other, *options)


@_replaces("create_masked_store")
def _store(original, pointers, values, mask, *options):
    _check_bounds(pointers, mask)
    return original(pointers, values, mask, *options)


def _values(handle):
    return handle.data.view(ml_dtypes.bfloat16) if handle.dtype.scalar == tl.bfloat16 else handle.data


@_replaces("cast_impl")
def _cast(original, source, target):
    if target.scalar == tl.bfloat16:
        return TensorHandle(_values(source).astype(ml_dtypes.bfloat16).view(np.uint16), tl.bfloat16)
    if source.dtype.scalar == tl.bfloat16:
        return TensorHandle(_values(source).astype(interpreter._get_np_dtype(target)), target.scalar)
    return original(source, target)


@_replaces("create_dot")
def _dot(original, a, b, *rest):
    a, b = (TensorHandle(_values(x).astype(np.float32), tl.float32) if x.dtype.is_bf16() else x for x in (a, b))
    return original(a, b, *rest)


def _pairwise_sum(operation, terms):
    """NumPy adds along an outer axis one term after another, which is less exact than a GPU's tree."""
    data = terms.handle.data.ravel() if operation.axis is None else np.moveaxis(terms.handle.data, operation.axis, 0)
    while len(data) > 1:
        data = data[::2] + data[1::2]
    return operation.to_tensor(
        np.sum(
            data if operation.axis is None else np.moveaxis(data, 0, operation.axis),
            operation.axis,
            keepdims=operation.keep_dims,
        ),
        terms.dtype,
    )


def _pairwise(operation, tiles):
    """The interpreter would call the joining function for one pair of numbers at a time."""
    axis, kinds = operation.axis, [tile.dtype for tile in tiles]
    parts = [tile.handle.data.ravel() if axis is None else np.moveaxis(tile.handle.data, axis, 0) for tile in tiles]
    while len(parts[0]) > 1:
        pairs = [(part[first::2], kind) for first in (0, 1) for part, kind in zip(parts, kinds, strict=True)]
        results = operation.combine_fn.fn(*(operation.to_tensor(*pair) for pair in pairs))
        parts = [result.handle.data for result in (results if isinstance(results, tuple) else [results])]
    shape = [1 if axis in (None, own) else size for own, size in enumerate(tiles[0].handle.data.shape)]
    parts = [part.reshape(shape) if operation.keep_dims else part[0] for part in parts]
    return [operation.to_tensor(part, kind) for part, kind in zip(parts, kinds, strict=True)]


interpreter.ReduceOps.sum = _pairwise_sum
interpreter.ReduceOps.generic_reduce = _pairwise


@_replaces("binary_op")
def _binary(original, a, b, function):
    """The interpreter gives a comparison the type of its operands, and so spreads a scalar one as numbers."""
    result = original(a, b, function)
    return TensorHandle(result.data, tl.int1) if result.data.dtype == np.bool_ else result


def _from_libm(name, c_type, dtype):
    function = ctypes.CFUNCTYPE(c_type, c_type, c_type, c_type)((name, ctypes.CDLL("libm.so.6")))
    return np.vectorize(function, otypes=[dtype])


@_replaces("create_fma")
def _fma(original, x, y, z, exact=_from_libm("fma", ctypes.c_double, np.float64)):  # noqa: B008
    if z.data.dtype == np.float64:
        return TensorHandle(exact(x.data, y.data, z.data), z.dtype.scalar)
    # The product is exact in float64. Rounding the sum to odd there keeps the second rounding from mattering.
    product, addend = x.data.astype(np.float64) * y.data, z.data.astype(np.float64)
    total = product + addend
    error = (product - (total - (part := total - product))) + (addend - part)
    moves = np.isfinite(total) & (error != 0) & (total.view(np.int64) % 2 == 0)
    odd = np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)
    return TensorHandle(odd.astype(z.data.dtype), z.dtype.scalar)


def _in_float64(function):
    def stand_in(x, *others):
        x, *others = tl.broadcast(x, *others) if others else [x]
        assert x.dtype in (tl.float32, tl.float64) and all(other.dtype == x.dtype for other in others)
        result = function(*(operand.handle.data.astype(np.float64) for operand in (x, *others)))
        return tl.tensor(TensorHandle(result.astype(x.handle.data.dtype), x.dtype), x.type)

    return stand_in


def _count_bits(x):
    assert x.dtype in (tl.int32, tl.int64)
    counts = np.bitwise_count(x.handle.data.view(f"u{x.handle.data.itemsize}")).astype(np.int32)
    return tl.tensor(TensorHandle(counts, tl.int32), tl.block_type(tl.int32, x.shape) if x.shape else tl.int32)


for _name in (
    *("exp", "exp2", "expm1", "log", "log2", "log1p", "rint", "floor", "sqrt", "fmod", "pow", "atan2"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
):
    setattr(libdevice, _name, _in_float64(getattr(np, _name)))
for _name in "erf", "erfc":
    setattr(libdevice, _name, _in_float64(np.vectorize(getattr(math, _name), otypes=[np.float64])))
libdevice.popc = _count_bits
