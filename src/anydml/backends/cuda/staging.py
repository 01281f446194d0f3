"""Carries the host arrays of a dispatch to the GPU and back."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from anydml.backends.cuda.arrays import GpuArray
from anydml.backends.cuda.gpu import Gpu
from anydml.backends.cuda.launch import Launch
from anydml.core.arrays import Array
from anydml.core.exceptions import ValidationError
from anydml.ir.plan import Plan
from anydml.ir.view import Buffer, Role


class Staging:
    """Each host array has memory of its own on the GPU, so arrays that share host memory need no special care."""

    def __init__(self, gpu: Gpu, plan: Plan[Launch], arrays: Sequence[Array | GpuArray]) -> None:
        self._gpu, self._steps = gpu, plan.steps
        self._on_host: list[tuple[Buffer, Array, int]] = []
        self.memory: list[Any] = []
        self.addresses: list[int] = []  # on the GPU, of every array
        for buffer, array in zip(plan.arguments, arrays, strict=True):
            if isinstance(array, GpuArray):
                self.addresses.append(array.address)
            else:
                self.memory.append(gpu.allocate(buffer.nbytes))
                self.addresses.append(self.memory[-1].data_ptr())
                self._on_host.append((buffer, array, self.addresses[-1]))

    @contextlib.contextmanager
    def transferred(self) -> Iterator[None]:
        """Uploads what is read and, at the end, downloads the outputs. If there are host arrays, it then waits."""
        if self._on_host and self._gpu.is_capturing():
            why = "A CUDA graph is being captured, and cannot wait for a copy."
            name = self._on_host[0][0].name
            raise ValidationError(
                name, verb="is bound to", actual="an array in host memory", expected="one on the GPU", why=why
            )
        read = {view.buffer for step in self._steps for view in step.reads} if self._on_host else ()  # a cache too
        for buffer, array, address in self._on_host:
            if buffer in read or buffer.is_partly_written:
                self._gpu.upload(address, array, buffer.nbytes)
        yield
        for buffer, array, address in self._on_host:
            if buffer.role is Role.OUTPUT:
                self._download(array, address, buffer.nbytes)
        if self._on_host:
            self._gpu.synchronize()

    def _download(self, array: Array, address: int, nbytes: int) -> None:
        if array.nbytes == nbytes:
            self._gpu.download(array, address, nbytes)
        else:  # the gaps between its strides are not ours to write
            self._gpu.download(span := np.empty(nbytes, np.uint8), address, nbytes)
            array[...] = np.ndarray(array.shape, array.dtype, span, 0, array.strides)
