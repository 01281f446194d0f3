"""Formulas that reductions, normalisations and HARDMAX share. A group is the elements that reduce to one result."""

import math
from collections.abc import Sequence

from anydml.core.layout import Sizes
from anydml.core.tensor import DType
from anydml.ir.expr import Expr, is_integer, is_nan, limits, parameter, where
from anydml.ir.loop_builder import LoopBuilder


def group_size(sizes: Sizes, axes: Sequence[int], dtype: DType) -> Expr:
    """The number of elements in a group."""
    return parameter(math.prod(sizes[axis] for axis in axes), dtype)


def position_of_extreme(k: LoopBuilder, x: Expr, axes: Sequence[int], largest: bool, first: bool = True) -> Expr:
    """The row-major position, over the axes, of a group's largest or smallest value. NaN counts as the extreme."""
    is_extreme, position = x.equals(k.max(x) if largest else k.min(x)), k.index(*sorted(axes))
    is_extreme = is_extreme if is_integer(x.dtype) else is_extreme | is_nan(x)
    if first:
        return k.min(where(is_extreme, position, limits(position.dtype)[1]))
    return k.max(where(is_extreme, position, 0))
