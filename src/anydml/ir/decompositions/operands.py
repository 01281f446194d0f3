"""Loops that copy the operands of a product into the format that a back end's kernels take."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anydml.core.layout import Interval, Sizes, ceil_div, memory_order, round_up
from anydml.core.tensor import DType
from anydml.ir.expr import INT32, Expr, cast, is_integer, limits
from anydml.ir.loop import Loop
from anydml.ir.loop_builder import Index, LoopBuilder
from anydml.ir.view import View, temporary
from anydml.symbolic import formatted

UINT8 = np.dtype(np.uint8)
INT8 = np.dtype(np.int8)


@dataclass(frozen=True)
class OperandFormat:
    """How an operand is stored. Its channels are the axis that is summed over, and are zero-padded to a `multiple`."""

    dtype: DType
    multiple: int = 1
    # If set, several channels of this type share an element. Of n elements, element c holds channels c, c + n, ...
    channel_type: DType | None = None

    @property
    def channels_per_element(self) -> int:
        return 1 if self.channel_type is None else self.dtype.itemsize // self.channel_type.itemsize

    @property
    def of_weights(self) -> "OperandFormat":
        """The format of the other operand. Processors multiply unsigned bytes by signed ones."""
        return replace(self, channel_type=INT8) if self == QUADS else self

    def channels(self, count: int) -> int:
        """The size of the stored channel axis, for `count` channels."""
        return round_up(ceil_div(count, self.channels_per_element), self.multiple)


PAIRS = OperandFormat(INT32, channel_type=np.dtype(np.int16))
# A byte cannot hold a value less its zero point, so these keep their zero point, and are padded with it.
QUADS = OperandFormat(INT32, channel_type=UINT8)


def centered(k: LoopBuilder, view: View, zero_point: View | None, indices: Sequence[Index] | None = None) -> Expr:
    """Loads an element, or gathers it at `indices` with 0 outside, and subtracts its zero point. Bytes are widened."""
    value = _widened(k, view, zero_point, indices)
    return value - cast(k.load(zero_point), INT32) if zero_point else value


def byte_shift(source: DType, target: DType) -> int:
    """The offset that maps the range of one 8-bit type onto that of another."""
    return int(limits(target)[0] - limits(source)[0])


def _widened(k: LoopBuilder, view: View, zero_point: View | None, indices: Sequence[Index] | None) -> Expr:
    value = k.load(view) if indices is None else k.gather(view, indices, k.load(zero_point) if zero_point else 0)
    return cast(value, INT32) if is_integer(view.dtype) else value


def staged(
    view: View,
    form: OperandFormat,
    *,
    channel_axis: int,
    zero_point: View | None = None,
    order: Sequence[int] | None = None,
    ranges: Sequence[Interval] = (),
) -> tuple[Loop, View]:
    """The loop that copies an operand into a format, and the copy.

    The copy's axes lie in memory in `order`, by default as the operand's do. Of the last axes it holds the indices in
    `ranges`, with zero padding where those lie outside the operand.
    """
    leading = len(view.sizes) - len(ranges)
    copied = [*(Interval(0, size) for size in view.sizes[:leading]), *ranges]
    copied[channel_axis] = Interval(0, form.channels(view.sizes[channel_axis]))
    for axis in range(min(channel_axis, leading)):  # a broadcast axis stays broadcast
        if not view.strides[axis] and not (zero_point and zero_point.sizes[axis] > 1):
            view = view.along(axis, slice(1))
    sizes: Sizes = (*view.sizes[:channel_axis], *(indices.length for indices in copied[channel_axis:]))
    order = memory_order(view.sizes, view.strides) if order is None else order
    copy = temporary(formatted("staged {}", view.buffer.name), form.dtype, sizes, order)
    k = LoopBuilder(sizes)

    def element(source: View, indices: Sequence[Index] | None) -> Expr:
        if form.channel_type is None or form.channel_type.itemsize > 1:
            return centered(k, source, zero_point, indices)
        return _widened(k, source, zero_point, indices) + byte_shift(view.dtype, form.channel_type)

    def channel(first_channel: int) -> Expr:
        starts = [first_channel if axis == channel_axis else indices.start for axis, indices in enumerate(copied)]
        stops = [start + size for start, size in zip(starts, sizes, strict=True)]
        if min(starts) >= 0 and all(stop <= size for stop, size in zip(stops, view.sizes, strict=True)):
            return element(view[tuple(map(slice, starts, stops))], None)
        return element(view, [k.index(axis) + start for axis, start in enumerate(starts)])

    channels = [channel(number * sizes[channel_axis]) for number in range(form.channels_per_element)]
    k.store(copy, _bit_packed(channels))
    return k.build(), copy.broadcast(tuple(indices.length for indices in copied))


def _bit_packed(channels: Sequence[Expr]) -> Expr:
    """Packs several channels into an int32, the first in the lowest bits."""
    if len(channels) == 1:
        return channels[0]
    bits = 32 // len(channels)
    mask = 2**bits - 1
    shifted: list[Expr] = [(channel & mask) << (number * bits) for number, channel in enumerate(channels)]
    return functools.reduce(operator.or_, shifted)
