"""Brings the operands of a product into the form that a back end's kernels take, by loops."""

from collections.abc import Sequence
from dataclasses import dataclass

from anydml.core.layout import Sizes, ceil_div, memory_order, round_up
from anydml.core.tensor import DType
from anydml.ir.expr import INT32, Expr, cast, is_integer
from anydml.ir.loop_builder import Index, LoopBuilder
from anydml.ir.program import Program
from anydml.ir.view import View, temporary


@dataclass(frozen=True)
class Form:
    """The channels of an operand are the axis that is summed. Zeros fill them to a `multiple`."""

    dtype: DType
    multiple: int = 1
    is_paired: bool = False  # channel c holds two int16 in an int32, from the channels c and c + half

    def channels(self, count: int) -> int:
        return round_up(ceil_div(count, 2) if self.is_paired else count, self.multiple)


PAIRS = Form(INT32, is_paired=True)


def centred(k: LoopBuilder, view: View, zero_point: View | None, indices: Sequence[Index] | None = None) -> Expr:
    """The loop's own element or that at `indices`, less its zero point, and 0 outside the view. Bytes are widened."""
    zero = k.load(zero_point) if zero_point else None
    value = k.load(view) if indices is None else k.gather(view, indices, 0 if zero is None else zero)
    if not is_integer(view.dtype):
        return value
    return cast(value, INT32) if zero is None else cast(value, INT32) - cast(zero, INT32)


def staged(
    p: Program,
    view: View,
    zero_point: View | None,
    form: Form,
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

        def element(first_channel: int) -> Expr:
            starts = [first_channel if axis == channel_axis else span.start for axis, span in enumerate(whole)]
            stops = [start + size for start, size in zip(starts, sizes, strict=True)]
            if min(starts) >= 0 and all(stop <= size for stop, size in zip(stops, view.sizes, strict=True)):
                return centred(k, view[tuple(map(slice, starts, stops))], zero_point)
            return centred(k, view, zero_point, [k.index(axis) + start for axis, start in enumerate(starts)])

        k.store(copy, element(0) & 0xFFFF | element(sizes[channel_axis]) << 16 if form.is_paired else element(0))
    return copy.broadcast(tuple(map(len, whole)))
