"""Tensors of 4-bit integers, which are packed two to a byte, low bits first. Loops see them unpacked to bytes.

The whole buffer is unpacked in memory order, so the tensor's strides still apply, and both unpacking and packing are
contiguous whatever those strides are.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import ml_dtypes
import numpy as np

from anydml.core.layout import extent
from anydml.ir.expr import UINT8, cast
from anydml.ir.program import Program
from anydml.ir.view import View, temporary

_WIDENED = {np.dtype(ml_dtypes.int4): np.dtype(np.int8), np.dtype(ml_dtypes.uint4): UINT8}


def widened(p: Program, view: View) -> View:
    """Unpacks a 4-bit view into one that loops can read. A view of a wider type is returned unchanged."""
    if view.dtype not in _WIDENED:
        return view
    packed, pairs, elements = _unpacking_views(view)
    _unpack(p, packed, pairs, elements.dtype.kind == "i")
    return elements


@contextmanager
def narrowing(p: Program, view: View) -> Iterator[View]:
    """Yields a view for loops to fill with values that fit in 4 bits, and packs it afterwards.

    The 4-bit elements of the buffer that are outside the view keep their values.
    """
    if view.dtype not in _WIDENED:
        yield view
        return
    packed, pairs, elements = _unpacking_views(view)
    if view.count < extent(view.sizes, view.strides):
        _unpack(p, packed, pairs, is_signed=False)
    elif view.count % 2:
        _unpack(p, packed[-1:], pairs[-1:], is_signed=False)
    yield elements
    with p.loop(packed.sizes) as k:
        pair = k.load(pairs)
        k.store(packed, pair & 0x0F | pair >> 4 & 0xF0)


def _unpacking_views(view: View) -> tuple[View, View, View]:
    """The view's bytes, a temporary with 16 bits for each of them, and the view's elements in that."""
    packed = View(view.buffer, UINT8, (view.buffer.nbytes,), (1,))
    pairs = temporary(f"{view.buffer.name} widened", np.dtype(np.uint16), packed.sizes)
    return packed, pairs, replace(view, buffer=pairs.buffer, dtype=_WIDENED[view.dtype])


def _unpack(p: Program, packed: View, pairs: View, is_signed: bool) -> None:
    with p.loop(packed.sizes) as k:
        byte = cast(k.load(packed), pairs.dtype)
        pair = (byte | byte << 4) & 0x0F0F
        k.store(pairs, pair | (pair & 0x0808) * (0xF0 // 0x08) if is_signed else pair)
