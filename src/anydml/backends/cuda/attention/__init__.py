"""Kernels for attention."""

from collections.abc import Iterator

from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.target import Target
from anydml.ir.attention import Attention


def select_attention(attention: Attention, target: Target) -> Iterator[Launch]:
    raise NotImplementedError
