"""Bare kernels that measure what this processor can do: multiply-adds on registers, and moving memory."""

import timeit
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from anydml.backends.cpu.allocation import aligned_zeros
from anydml.backends.cpu.codegen.function import Function
from anydml.backends.cpu.codegen.memory import STREAMING_BYTES, Access, finish_streaming, vector_type
from anydml.backends.cpu.launch import Kernel, Launch, Task
from anydml.backends.cpu.products.inner_loop import multiply_add
from anydml.backends.cpu.target import Target
from anydml.core.arrays import Array
from anydml.core.tensor import DType
from anydml.ir.expr import INT32
from anydml.ir.view import Buffer, Role, View

CHAINS = 12  # dependency chains: enough to hide a multiply-add's latency, and within 16 registers
STREAMS = 4  # one alone would wait on memory
# A call takes about a millisecond, so that starting its threads does not count.
ITERATIONS = 1 << 18
BYTES_PER_THREAD = 1 << 26
CALLS = 5  # of which the quickest counts
MIN_BYTES = 1 << 12  # smaller working sets are no quicker
MAX_BYTES = 1 << 28  # larger working sets are no slower
PAGE_BYTES = 4096


@dataclass(frozen=True)
class MultiplyAdds(Kernel):
    dtype: DType

    def emit_task(self, f: Function, task: Task) -> None:
        type = vector_type(self.dtype, f.target.lanes(self.dtype))
        own = task.pointer("memory") + task.number * PAGE_BYTES
        a, b, *starts = (f.load(type, own + number * type.nbytes) for number in range(2 + CHAINS))
        chains = [f.variable(start) for start in starts]
        for _ in f.range(0, ITERATIONS):
            for chain in chains:
                chain.value = multiply_add(chain.value if self.dtype == INT32 else a, b, chain.value)
        for number, chain in enumerate(chains):
            f.store(own + (2 + number) * type.nbytes, chain.value)


@dataclass(frozen=True)
class MoveMemory(Kernel):
    """Reads each task's share, or with a `store` copies one half of it to the other."""

    store: Access | None

    def emit_task(self, f: Function, task: Task) -> None:
        type = vector_type(INT32, f.target.lanes(INT32))
        share = task.integer("share")
        own = task.pointer("memory") + task.number * share
        span = share // STREAMS
        seen = [f.variable(f.constant(0, type)) for _ in range(STREAMS)]
        for _ in f.range(0, task.integer("passes")):
            for offset in f.range(0, span, type.nbytes):
                addresses = [own + offset + stream * span for stream in range(STREAMS)]
                if self.store:
                    for source, target in zip(addresses[::2], addresses[1::2], strict=True):
                        self.store.store(target, f.load(type, source))
                else:
                    for address, bits in zip(addresses, seen, strict=True):
                        bits.value += f.load(type, address)
        f.store(own, sum((bits.value for bits in seen), f.load(type, own)))  # so that no load is dropped
        finish_streaming(f)


class Limits:
    """The peak arithmetic and bandwidth of all the threads together.

    A shared machine's speed drifts, so each profile measures them again.
    """

    def __init__(self, target: Target, threads: int, bind: Callable[[Launch, Array], Callable[[], None]]) -> None:
        """`bind` loads a launch, on the array that it writes."""
        self._target = target
        self._threads = threads
        self._bind = bind
        self._peaks: dict[DType, float] = {}
        self._bandwidths: dict[int, float] = {}

    def packing(self, dtype: DType) -> int:
        """How many numbers one element of a product's operands holds."""
        if dtype != INT32:
            return 1
        return 4 if self._target.multiplies_bytes else 2

    def flops_per_second(self, dtype: DType) -> float:
        if dtype not in self._peaks:
            flops = 2 * self.packing(dtype) * self._target.lanes(dtype) * CHAINS * ITERATIONS * self._threads
            memory = aligned_zeros(self._threads * PAGE_BYTES, np.uint8)
            self._peaks[dtype] = flops / self._seconds(MultiplyAdds(dtype), memory)
        return self._peaks[dtype]

    def bytes_per_second(self, working_set: int) -> float:
        """The best of reading, copying, and copying by streaming stores, at the power of two below the working set."""
        nbytes = 1 << min(max(working_set, MIN_BYTES), MAX_BYTES).bit_length() - 1
        if nbytes not in self._bandwidths:
            # Five lines more keep the streams out of each other's cache sets.
            share = (nbytes // self._threads // (STREAMS * 64) + 5) * STREAMS * 64
            passes = max(1, BYTES_PER_THREAD // share)
            memory = aligned_zeros(share * self._threads, np.uint8)
            memory.view(np.uint32)[:] = np.arange(memory.size // 4, dtype=np.uint32)  # zeros move faster
            stores = [None, Access(INT32)]
            if nbytes >= STREAMING_BYTES // 2:
                stores.append(Access(INT32, streaming=True))
            seconds = min(self._seconds(MoveMemory(store), memory, share=share, passes=passes) for store in stores)
            self._bandwidths[nbytes] = memory.size * passes / seconds
        return self._bandwidths[nbytes]

    def _seconds(self, kernel: Kernel, memory: Array, **arguments: int) -> float:
        view = View(Buffer("memory", Role.OUTPUT, memory.size), memory.dtype, (memory.size,), (1,))
        launch = Launch(
            kernel,
            {"memory": view, **arguments},
            reads=(),
            outputs=(view,),
            tasks=self._threads,
            nanoseconds=1e9,
            threads=self._threads,
        )
        return min(timeit.repeat(self._bind(launch, memory), number=1, repeat=CALLS))
