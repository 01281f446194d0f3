"""What a GPU can do at best, measured with PyTorch's own kernels."""

import functools
from collections.abc import Callable

import torch

from anydml.core.tensor import DType
from anydml.ir.expr import FLOAT64

COPIED_BYTES = 256 << 20  # more than any cache holds
SIDE = 4096  # of the matrices
SAMPLES, CALLS = 3, 8

# The time of a product beside one of half precision, by the bytes of an operand. Float32 takes three such products.
_COST = {1: 0.5, 2: 1, 4: 3}


class Limits:
    def __init__(self, device: torch.device) -> None:
        self._device = device

    @functools.cached_property
    def bytes_per_second(self) -> float:
        """The bandwidth of a copy, counting the bytes read and the bytes written."""
        source = torch.ones(COPIED_BYTES // 4, dtype=torch.float32, device=self._device)
        return 2 * COPIED_BYTES / self._seconds(functools.partial(torch.neg, source, out=torch.empty_like(source)))

    def flops_per_second(self, dtype: DType) -> float:
        return self._float64_peak if dtype == FLOAT64 else self._half_peak / _COST[dtype.itemsize]

    @functools.cached_property
    def _half_peak(self) -> float:
        return self._peak(torch.float16, SIDE)

    @functools.cached_property
    def _float64_peak(self) -> float:
        return self._peak(torch.float64, SIDE // 2)

    def _peak(self, dtype: torch.dtype, side: int) -> float:
        """Zeros would draw less power, and so run faster than any real product."""
        matrix = torch.randn(side, side, dtype=dtype, device=self._device, generator=torch.Generator(self._device))
        return 2 * side**3 / self._seconds(functools.partial(torch.mm, matrix, matrix.T, out=torch.empty_like(matrix)))

    def _seconds(self, call: Callable[[], object]) -> float:
        stream, events = torch.cuda.current_stream(self._device), []
        for _ in range(1 + SAMPLES):
            for _ in range(CALLS):
                call()
            events.append(stream.record_event(torch.cuda.Event(enable_timing=True)))
        stream.synchronize()
        return 1e-3 * float(min(map(torch.cuda.Event.elapsed_time, events, events[1:]))) / CALLS
