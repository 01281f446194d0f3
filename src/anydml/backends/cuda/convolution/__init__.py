"""Kernels for convolution."""

from collections.abc import Iterator

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.target import Target
from anydml.ir.convolution import Convolution


def select_convolution(convolution: Convolution, target: Target) -> Iterator[Launch]:
    raise NotImplementedError
