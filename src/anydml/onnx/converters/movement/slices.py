"""Concat, Split, Slice and Gather."""

from collections.abc import Sequence

from anydml.core.exceptions import ValidationError
from anydml.core.layout import Sizes, ceil_div
from anydml.ir.expr import INT64
from anydml.onnx.converters import composition
from anydml.onnx.converters.composition import (
    checked_take,
    concatenate,
    distinct_axes,
    integers,
    maximum,
    minimum,
    take,
    where,
)
from anydml.onnx.converters.generators.ranges import arange
from anydml.onnx.evaluation.registry import converts
from anydml.onnx.evaluation.tensor import Tensor, constant, from_elements
from anydml.onnx.model.structure import OnnxNode
from anydml.schema.arguments import to_axis

Integers = Tensor | Sequence[int]

_OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # ONNX Runtime goes as far as it can for these, backwards too


@converts("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    """As in ONNX Runtime, a part without elements need not have the others' shape."""
    return concatenate([part for part in parts if part.size] or parts, axis)


@converts("Split")
def split_node(
    x: Tensor, split: Integers | None = None, *, axis: int = 0, num_outputs: int | None = None, node: OnnxNode
) -> tuple[Tensor, ...]:
    length = x.shape[to_axis(axis, x.rank)]
    count = len(node.outputs)
    sizes = () if split is None else integers(split)
    if num_outputs not in (None, count) or len(sizes) not in (0, count):
        raise ValidationError(
            "The count of parts", actual=len(sizes) or num_outputs, expected=f"that of the outputs, {count}"
        )
    if not sizes:
        if num_outputs is None and length % count:
            raise ValidationError(f"The size on axis {axis}", actual=length, expected=f"a multiple of {count}")
        part = ceil_div(length, count)
        sizes = tuple(min(part, max(length - number * part, 0)) for number in range(count))
    return tuple(composition.split(x, sizes, axis))


@converts("Slice", "DynamicSlice")
def slice_node(
    x: Tensor, starts: Integers, ends: Integers, axes: Integers | None = None, steps: Tensor | None = None
) -> Tensor:
    starts, ends = (bounds if isinstance(bounds, Tensor) else constant(bounds, INT64) for bounds in (starts, ends))
    sliced = distinct_axes(range(starts.size) if axes is None else axes, x.rank)
    strides = (1,) * starts.size if steps is None else integers(steps)
    if 0 in strides or not starts.size == ends.size == len(sliced) == len(strides):
        expected = "one start, end and step other than 0 for each axis"
        raise ValidationError(
            "The starts, ends and steps", verb="are", actual=(starts, ends, strides), expected=expected
        )
    if not starts.is_constant and min(strides) > 0:
        return _moving_window(x, starts.reshape((-1,)), ends.reshape((-1,)), sliced, strides)
    key = [slice(None)] * x.rank
    for axis, first, last, step in zip(sliced, integers(starts), integers(ends), strides, strict=True):
        # Going backwards from before the first element, ONNX takes that element, where Python takes none.
        key[axis] = slice(max(first, -x.shape[axis]), None if last in _OPEN_ENDS else last, step)
    return x[tuple(key)]


def _moving_window(x: Tensor, starts: Tensor, ends: Tensor, axes: Sizes, steps: Sizes) -> Tensor:
    """A slice whose starts are data. Only its sizes are read, so one stage serves every position."""
    sizes = from_elements([x.shape[axis] for axis in axes], (len(axes),), INT64)

    def clamped(bounds: Tensor) -> Tensor:
        return minimum(maximum(where(bounds < 0, bounds + sizes, bounds), 0), sizes)

    firsts = clamped(starts.astype(INT64))
    lengths = integers(maximum(clamped(ends.astype(INT64)) - firsts, 0))
    for number, (axis, length, step) in enumerate(zip(axes, lengths, steps, strict=True)):
        if length == x.shape[axis]:
            x = x.along(axis, slice(None, None, step))
        else:
            x = take(x, arange(length)[::step] + firsts[number], axis)
    return x


@converts("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return checked_take(x, indices, axis)
