"""Kernels for attention."""

from collections.abc import Iterator

from anydml.backends.cpu.launch import Launch
from anydml.backends.cpu.target import Target
from anydml.ir.attention import Attention


def select_attention(attention: Attention, target: Target, threads: int) -> Iterator[Launch]:
    raise NotImplementedError
