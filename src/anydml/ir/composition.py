"""View composition: reading a source as if through a copy that is never made. Fusion and layout choice use it."""

from dataclasses import replace
from typing import NamedTuple

from anydml.core.layout import overlaps_itself
from anydml.ir.view import View


class _CopyAxis(NamedTuple):
    size: int
    stride: int  # in the copy
    source_stride: int


def compose_views(reading: View, copy: View, source: View) -> View | None:
    """The view of `source` that holds what `reading` would find, had `source` been stored in `copy`.

    None if no view does: `reading` may reach what was not stored, or run across axes that `source` keeps apart.
    """
    axes: list[_CopyAxis] = []  # the innermost first
    origin = copy.offset
    source_origin = source.offset
    for axis in sorted(map(_CopyAxis, copy.sizes, copy.strides, source.strides), key=lambda axis: abs(axis.stride)):
        if axis.size == 1 or axis.stride == axis.source_stride == 0:
            continue
        if axis.stride == 0:
            return None
        if axis.stride < 0:
            origin += (axis.size - 1) * axis.stride
            source_origin += (axis.size - 1) * axis.source_stride
            axis = _CopyAxis(axis.size, -axis.stride, -axis.source_stride)
        if axes and _continues(axis, axes[-1]):
            axes[-1] = axes[-1]._replace(size=axes[-1].size * axis.size)
        else:
            axes.append(axis)

    # Express the reader's first element, and one step along each of its axes, in indices of the copy's axes.
    start = _indices(reading.offset - origin, axes)
    if start is None:
        return None
    steps = []
    for stride in reading.steps:
        step = _indices(abs(stride), axes)
        if step is None:
            return None
        steps.append(step if stride > 0 else [-index for index in step])
    # Strides can describe the result only if no index ever carries over into the next axis.
    for number, axis in enumerate(axes):
        extents = [step[number] * (size - 1) for step, size in zip(steps, reading.sizes, strict=True)]
        lowest = start[number] + sum(min(extent, 0) for extent in extents)
        highest = start[number] + sum(max(extent, 0) for extent in extents)
        if lowest < 0 or highest >= axis.size:
            return None

    def source_distance(indices: list[int]) -> int:
        return sum(index * axis.source_stride for index, axis in zip(indices, axes, strict=True))

    strides = tuple(map(source_distance, steps))
    return replace(source, sizes=reading.sizes, strides=strides, offset=source_origin + source_distance(start))


def _continues(outer: _CopyAxis, inner: _CopyAxis) -> bool:
    """Whether the two axes merge into one, both in the copy and in the source."""
    return outer.stride == inner.size * inner.stride and outer.source_stride == inner.size * inner.source_stride


def _indices(distance: int, axes: list[_CopyAxis]) -> list[int] | None:
    """A distance in the copy as an index on each axis, or None if it falls between elements."""
    indices: list[int] = []
    for axis in reversed(axes):
        index, distance = divmod(distance, axis.stride)
        indices.insert(0, index)
    return None if distance else indices


def reads_each_once(reading: View, stored: View) -> bool:
    """Whether `reading`, which must stay within `stored`, reads every stored element exactly once."""
    return reading.count == stored.distinct and not overlaps_itself(reading.sizes, reading.strides)
