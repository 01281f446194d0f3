"""Runs a description on flat buffers that show any stray read or write."""

import ctypes
import mmap

import numpy as np

from anydml import TensorDesc
from anydml.schema.fields import Kind
from tests.support.gpu import Mirror
from tests.support.layouts import is_four_bit, numpy_type, pack, pick, strides_of, unpack

GUARD_BYTES = 256
POISON = 0xFF  # NaN in every float type: it surrounds inputs, and fills outputs until they are written
FENCE = 0xA5  # surrounds outputs, and differs from POISON so that copying one guard on to another shows

# An input may also touch a page that cannot be read, where reading too far stops the process.
OUTPUT_PLACEMENTS = ("aligned", "aligned", "one element on", "odd address")
INPUT_PLACEMENTS = (*OUTPUT_PLACEMENTS, "ending a page", "ending a page", "starting a page")

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _memory_between_unreadable_pages(nbytes):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, (nbytes // page + 3) * page), np.uint8)
    for edge in memory[:page], memory[-page:]:
        assert _mprotect(edge.ctypes.data, page, 0) == 0
    return memory[page:-page]


class GuardedBuffer:
    """`flat` is the buffer to bind, which ends at the last element. `elements` sees it through the strides."""

    def __init__(self, tensor, placement="aligned", filler=FENCE):
        dtype, strides = numpy_type(tensor), strides_of(tensor)
        count = 1 + sum((size - 1) * stride for size, stride in zip(tensor.Sizes, strides, strict=True))
        self.memory = _memory_between_unreadable_pages(count * dtype.itemsize + 3 * GUARD_BYTES)
        self.memory[:] = filler
        start = {
            "aligned": GUARD_BYTES,
            "one element on": GUARD_BYTES + dtype.itemsize,
            "odd address": GUARD_BYTES + 3,
            "starting a page": 0,
            "ending a page": len(self.memory) - count * dtype.itemsize,
        }[placement]
        steps = [stride * dtype.itemsize for stride in strides]
        self.flat = np.ndarray(count, dtype, self.memory, start)
        self.elements = np.ndarray(tensor.Sizes, dtype, self.memory, start, steps)
        self._bits = self.elements.view(f"u{dtype.itemsize}")
        self._filler = filler

    def write(self, values):
        assert (values.dtype, values.shape) == (self.elements.dtype, self.elements.shape)
        self.elements[...] = values

    def fill_elements(self, byte):
        self._bits[...] = int.from_bytes(bytes([byte]) * self._bits.itemsize)

    def take_result(self, name):
        """The elements, after a check that nothing round or between them was written."""
        result = self.elements.copy()
        self.fill_elements(self._filler)
        self._check_untouched(name)
        return result

    def _check_untouched(self, name):
        stray = np.flatnonzero(self.memory != self._filler) - (self.flat.ctypes.data - self.memory.ctypes.data)
        assert not len(stray), f"{name} was written outside its elements, at the bytes {stray} of {self.flat.nbytes}"


class GuardedInt4Buffer(GuardedBuffer):
    """A guarded buffer of a 4-bit type. `flat` holds the packed bytes, and values are passed as ml_dtypes arrays."""

    def __init__(self, tensor, placement="aligned", filler=FENCE):
        self._tensor, strides = tensor, strides_of(tensor)
        last = sum((size - 1) * stride for size, stride in zip(tensor.Sizes, strides, strict=True))
        super().__init__(TensorDesc("uint8", (last // 2 + 1,)), placement, filler)

    def _unpacked(self):
        """Every 4-bit value of the buffer, and a view of those that are the tensor's elements."""
        halves = unpack(self.flat, np.uint8)
        return halves, np.ndarray(self._tensor.Sizes, np.uint8, halves, 0, strides_of(self._tensor))

    def write(self, values):
        assert (values.dtype, values.shape) == (numpy_type(self._tensor), self._tensor.Sizes)
        halves, elements = self._unpacked()
        elements[...] = values.view(np.uint8)
        self.flat[:] = pack(halves)

    def fill_elements(self, byte):
        self.write(np.full(self._tensor.Sizes, byte & 15, np.uint8).view(numpy_type(self._tensor)))

    def take_result(self, name):
        halves, elements = self._unpacked()
        result = elements.copy().view(numpy_type(self._tensor))
        fences = unpack(np.full_like(self.flat, self._filler), np.uint8)
        elements[...] = np.ndarray(elements.shape, np.uint8, fences, 0, elements.strides)
        self.flat[:] = pack(halves)
        self._check_untouched(name)
        return result


def guarded_buffer(tensor, placement="aligned", filler=FENCE):
    return (GuardedInt4Buffer if is_four_bit(numpy_type(tensor)) else GuardedBuffer)(tensor, placement, filler)


def run(device, desc, inputs, rng=None, *, constants=(), in_place=None):
    """Compiles and dispatches once. `constants` names those of the inputs that are given at compile time."""
    op = device.compile(desc, constants={name: inputs[name] for name in constants})
    return dispatch(op, desc, {name: inputs[name] for name in inputs if name not in constants}, rng, in_place=in_place)


def dispatch(op, desc, inputs, rng=None, *, in_place=None):
    """Returns the outputs. With `rng`, alignments are random. `in_place` maps outputs to the inputs they replace."""
    in_place = in_place or {}
    buffers, outputs = {}, desc.tensors(Kind.OUTPUT)
    gpu = getattr(op.executable, "_gpu", None)
    print(desc)  # pytest shows this, and the placements, for a test that fails

    def allocate(name, placements, filler):
        placement = pick(rng, placements) if rng else "aligned"
        if gpu and placement == "odd address":  # A GPU cannot access a misaligned element.
            placement = "one element on"
        print(f"{name}: {placement}")
        return guarded_buffer(desc.tensor(name), placement, filler)

    for name, values in inputs.items():
        buffers[name] = allocate(name, INPUT_PLACEMENTS, FENCE if name in in_place.values() else POISON)
        buffers[name].write(values)
    for name in outputs:
        if name in in_place:
            buffers[name] = buffers[in_place[name]]
        else:
            buffers[name] = allocate(name, OUTPUT_PLACEMENTS, FENCE)
            buffers[name].fill_elements(POISON)

    before = {name: buffers[name].memory.copy() for name in inputs if name not in in_place.values()}
    if gpu:
        mirrors = {buffer: Mirror(gpu, buffer.memory) for buffer in buffers.values()}
        op.bind({name: mirrors[buffer].view(buffer.flat) for name, buffer in buffers.items()})()
        for mirror in mirrors.values():
            mirror.bring_back()
    else:
        op.bind({name: buffer.flat for name, buffer in buffers.items()})()
    for name, memory in before.items():
        assert np.array_equal(buffers[name].memory, memory), f"the input {name} was written"
    return {name: buffers[name].take_result(name) for name in outputs}
