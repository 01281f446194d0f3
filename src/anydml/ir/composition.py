"""Reading through a copy that is never made. Fusion and the choice of layouts both rest on this."""

from dataclasses import replace
from typing import NamedTuple

from anydml.core.layout import overlaps_itself
from anydml.ir.view import View


class _Axis(NamedTuple):
    size: int
    stride: int  # in the copy
    source_stride: int


def compose_views(reading: View, copy: View, source: View) -> View | None:
    """The view of `source` that holds what `reading` would find, had `source` been stored in `copy`.

    None if no view does: `reading` may reach what was not stored, or run across axes that `source` keeps apart.
    """
    axes: list[_Axis] = []  # the innermost first
    origin, source_origin = copy.offset, source.offset
    for axis in sorted(map(_Axis, copy.sizes, copy.strides, source.strides), key=lambda axis: abs(axis.stride)):
        if axis.size == 1 or axis.stride == axis.source_stride == 0:
            continue
        if axis.stride == 0:
            return None
        if axis.stride < 0:
            origin += (axis.size - 1) * axis.stride
            source_origin += (axis.size - 1) * axis.source_stride
            axis = _Axis(axis.size, -axis.stride, -axis.source_stride)
        if axes and axis[1:] == (axes[-1].size * axes[-1].stride, axes[-1].size * axes[-1].source_stride):
            axes[-1] = axes[-1]._replace(size=axes[-1].size * axis.size)
        else:
            axes.append(axis)

    moves = reading.steps
    start, steps = _indices(reading.offset - origin, axes), [_indices(abs(move), axes) for move in moves]
    if start is None or None in steps:
        return None
    signed = [[i if move > 0 else -i for i in step or ()] for move, step in zip(moves, steps, strict=True)]
    for number, axis in enumerate(axes):
        reaches = [step[number] * (size - 1) for step, size in zip(signed, reading.sizes, strict=True)]
        lowest, highest = (start[number] + sum(end(reach, 0) for reach in reaches) for end in (min, max))
        if lowest < 0 or highest >= axis.size:
            return None

    def distance(indices: list[int]) -> int:
        return sum(index * axis.source_stride for index, axis in zip(indices, axes, strict=True))

    strides = tuple(map(distance, signed))
    return replace(source, sizes=reading.sizes, strides=strides, offset=source_origin + distance(start))


def _indices(distance: int, axes: list[_Axis]) -> list[int] | None:
    indices: list[int] = []
    for axis in reversed(axes):
        index, distance = divmod(distance, axis.stride)
        indices.insert(0, index)
    return None if distance else indices


def reads_each_once(reading: View, stored: View) -> bool:
    """Given that it reads nothing else: whether it meets every element that was stored, and none twice."""
    return reading.count == stored.distinct and not overlaps_itself(reading.sizes, reading.strides)
