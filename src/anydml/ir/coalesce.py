"""Coalescing: merging adjacent axes that walk memory as one axis would, so that kernels see fewer and longer axes."""

from collections.abc import Iterable
from typing import NamedTuple

from anydml.ir.view import View


class Coalesced(NamedTuple):
    views: list[View]
    merged_axes: frozenset[int]  # the original axes that became part of the axis before them

    def kept_axes(self, rank: int) -> list[int]:
        """For each new axis, the outermost of the original axes that it stands for."""
        return [axis for axis in range(rank) if axis not in self.merged_axes]


def coalesce(views: Iterable[View], axes: Iterable[int]) -> Coalesced:
    """Merges each of `axes` with the axis after it, wherever the strides of all the views allow."""
    result = list(views)
    merged_axes = set()
    for axis in sorted(axes, reverse=True):
        if all(view.can_merge(axis) for view in result):
            result = [view.merge(axis) for view in result]
            merged_axes.add(axis + 1)
    return Coalesced(result, frozenset(merged_axes))


def coalesce_from(view: View, first: int) -> View:
    """The view with its axes from `first` to the last merged as far as their strides allow."""
    return coalesce([view], range(first, len(view.sizes) - 1)).views[0]
