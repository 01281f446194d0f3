"""Kernels for convolution."""

from collections.abc import Iterator

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.target import Target
from anydml.ir.convolution import Convolution


def select_convolution(convolution: Convolution, target: Target, threads: int) -> Iterator[Launch]:
    raise NotImplementedError
