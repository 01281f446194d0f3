"""Brings the operands of a product into the form that a back end's kernels take, by loops."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from anydml.core.layout import Sizes, ceil_div, memory_order, round_up
from anydml.core.tensor import DType
from anydml.ir.expr import INT32, Expr, cast, is_integer, limits
from anydml.ir.loop_builder import Index, LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary

UINT8, INT8 = np.dtype(np.uint8), np.dtype(np.int8)


@dataclass(frozen=True)
class OperandFormat:
    """The channels of an operand are the axis that is summed. Zeros fill them to a `multiple`."""

    dtype: DType
    multiple: int = 1
    channel_type: DType | None = (
        None  # several share an element. Of n elements, c holds the channels c, c + n and so on
    )

    @property
    def channels_per_element(self) -> int:
        return 1 if self.channel_type is None else self.dtype.itemsize // self.channel_type.itemsize

    @property
    def of_weights(self) -> "OperandFormat":
        """Processors multiply unsigned bytes by signed ones."""
        return replace(self, channel_type=INT8) if self == QUADS else self

    def channels(self, count: int) -> int:
        return round_up(ceil_div(count, self.channels_per_element), self.multiple)


PAIRS = OperandFormat(INT32, channel_type=np.dtype(np.int16))
QUADS = OperandFormat(
    INT32, channel_type=UINT8
)  # too narrow for a difference, so bytes keep their zero point, and it is their padding


def centered(k: LoopBuilder, view: View, zero_point: View | None, indices: Sequence[Index] | None = None) -> Expr:
    """The loop's own element or that at `indices`, less its zero point, and 0 outside the view. Bytes are widened."""
    value = _widened(k, view, zero_point, indices)
    return value - cast(k.load(zero_point), INT32) if zero_point else value


def byte_shift(source: DType, target: DType) -> int:
    """What moves the range of one kind of byte onto that of another."""
    return int(limits(target)[0] - limits(source)[0])


def _widened(k: LoopBuilder, view: View, zero_point: View | None, indices: Sequence[Index] | None) -> Expr:
    value = k.load(view) if indices is None else k.gather(view, indices, k.load(zero_point) if zero_point else 0)
    return cast(value, INT32) if is_integer(view.dtype) else value


def staged(
    p: Program,
    view: View,
    zero_point: View | None,
    form: OperandFormat,
    channel_axis: int,
    order: Sequence[int] | None = None,
    spans: Sequence[range] = (),
) -> View:
    """A copy with its axes in `order`, or else as they are. It holds `spans` of the last axes, filled with zeros."""
    kept = len(view.sizes) - len(spans)
    whole = [*map(range, view.sizes[:kept]), *spans]
    whole[channel_axis] = range(form.channels(view.sizes[channel_axis]))
    for axis in range(min(channel_axis, kept)):  # what is broadcast stays so
        if not view.strides[axis] and not (zero_point and zero_point.sizes[axis] > 1):
            view = view.along(axis, slice(1))
    sizes: Sizes = (*view.sizes[:channel_axis], *map(len, whole[channel_axis:]))
    order = memory_order(view.sizes, view.strides) if order is None else order
    copy = temporary(f"staged {view.buffer.name}", form.dtype, sizes, order)
    with p.loop(sizes) as k:

        def element(indices: Sequence[Index] | None, source: View = view) -> Expr:
            if form.channel_type is None or form.channel_type.itemsize > 1:
                return centered(k, source, zero_point, indices)
            return _widened(k, source, zero_point, indices) + byte_shift(view.dtype, form.channel_type)

        def part(first_channel: int) -> Expr:
            starts = [first_channel if axis == channel_axis else span.start for axis, span in enumerate(whole)]
            stops = [start + size for start, size in zip(starts, sizes, strict=True)]
            if min(starts) >= 0 and all(stop <= size for stop, size in zip(stops, view.sizes, strict=True)):
                return element(None, view[tuple(map(slice, starts, stops))])
            return element([k.index(axis) + start for axis, start in enumerate(starts)])

        k.store(copy, _joined([part(number * sizes[channel_axis]) for number in range(form.channels_per_element)]))
    return copy.broadcast(tuple(map(len, whole)))


def _joined(parts: Sequence[Expr]) -> Expr:
    """In an int32, from its lowest bits up."""
    if len(parts) == 1:
        return parts[0]
    bits = 32 // len(parts)
    placed: list[Expr] = [(part & 2**bits - 1) << number * bits for number, part in enumerate(parts)]
    return functools.reduce(operator.or_, placed)
