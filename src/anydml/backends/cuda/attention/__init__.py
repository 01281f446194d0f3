"""Kernels for attention."""

from collections.abc import Iterator

from anydml.backends.cuda.attention.kernel import launch_attention
from anydml.backends.cuda.attention.merging import PartialAttention, launch_merging
from anydml.backends.cuda.attention.ping_pong import launch_ping_pong
from anydml.backends.cuda.attention.tiling import choose_tile, ping_pong_tile
from anydml.backends.cuda.launch import Launch
from anydml.backends.cuda.target import Target
from anydml.ir.attention import Attention


def select_attention(attention: Attention, target: Target) -> Iterator[Launch]:
    if tile := ping_pong_tile(attention, target):
        yield launch_ping_pong(attention, tile, target)
        return
    tile = choose_tile(attention, target)
    partials = PartialAttention.of(attention, tile.chunks) if tile.chunks > 1 else None
    yield launch_attention(attention, tile, partials, target)
    if partials:
        yield launch_merging(attention, partials, target)
