"""Groups of output rows that a kernel works on together, so that they share each step through the innermost table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from anydml.backends.cpu.codegen.values import Number, Value
from anydml.backends.cpu.launch import Argument, Task, byte_strides
from anydml.backends.cpu.taps.outer_axes import OuterTapsEmitter, Ranges
from anydml.core.layout import ceil_div
from anydml.ir.taps import Taps
from anydml.symbolic import pinned


@dataclass(frozen=True)
class RowGroup:
    """Either neighbouring rows or the same row of several planes.

    Neighbours lie on the innermost outer axis, which has a table. They read some of the same source rows, which then
    come to L1 only once. Planes lie on the outermost axis, which has no table. They share the outer axes' taps too, and
    are taken from far apart, so that each is a sequential stream.
    """

    size: int
    are_neighbours: bool


class GroupPlan(NamedTuple):
    group: RowGroup
    count: int  # type: ignore[assignment]
    spacing: int  # between two members, on their axis
    arguments: dict[str, Argument | Sequence[Argument]]  # which make `OuterTapsEmitter.rows` visit the groups


def plan_groups(taps: Taps, most: int, are_neighbours: bool) -> GroupPlan:
    sizes = list(taps.target.sizes[:-1])
    target_strides = byte_strides(taps.target, range(len(sizes)))
    if not sizes:
        return GroupPlan(RowGroup(1, are_neighbours=False), 1, 0, {"members": [1, 0, 0, 0]})
    axis = -1 if are_neighbours else 0
    length = sizes[axis]
    sizes[axis] = ceil_div(length, most)
    size = pinned(ceil_div(length, sizes[axis]))
    spacing = 1 if are_neighbours else sizes[axis]
    members = [length, spacing, byte_strides(taps.source, [0])[0], target_strides[axis]]
    if are_neighbours:
        target_strides[axis] *= size
    arguments: dict[str, Argument | Sequence[Argument]]
    arguments = {"sizes": sizes, "target_strides": target_strides, "members": members}
    return GroupPlan(RowGroup(size, are_neighbours), math.prod(sizes), spacing, arguments)


class Members:
    """The rows of one group, as the generated code sees them. A missing one is the first row again."""

    def __init__(
        self, emitter: OuterTapsEmitter, task: Task, group: RowGroup, indices: list[Value], source: Value, target: Value
    ) -> None:
        self._emitter, self._indices, self._source, self._target = emitter, indices, source, target
        self._length, self._spacing, self._source_stride, self._target_stride = task.integers("members")
        self._first = indices[-1] * group.size if group.are_neighbours else [*indices, emitter.f.constant(0)][0]

    def distance(self, member: Number) -> Value:
        """From the first member, on their axis."""
        distance = self._spacing * member
        return (distance + self._first < self._length).select(distance, 0)

    def count(self, most: int) -> Value:
        """How many neighbours are not missing."""
        return (self._length - self._first).minimum(most)

    def target(self, member: Number) -> Value:
        return self._target + self.distance(member) * self._target_stride

    def plane_offset(self, member: int) -> Number:
        """How many bytes on from the first plane's source this one's lies."""
        return self.distance(member) * self._source_stride if member else 0

    def locate_neighbour(self, member: Number) -> tuple[Ranges, Value]:
        return self._emitter.locate([*self._indices[:-1], self.distance(member) + self._first], self._source)
